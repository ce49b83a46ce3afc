#include "cli/report/page.h"

#include <algorithm>
#include <ranges>

#include "analysis/load.h"
#include "analysis/rules/rule_file.h"
#include "analysis/rules/scan.h"
#include "base/error.h"
#include "cli/monitors/comparison_report.h"
#include "cli/record_json.h"
#include "cli/report/account.h"
#include "cli/report/drawing.h"
#include "cli/report/html.h"
#include "cli/terminal.h"
#include "cli/trace/answer.h"

namespace backtrail::reporting {
namespace {

constexpr size_t most_reason_bytes = 1000;

size_t usual_text_bytes(const std::vector<RunSummary>& runs) {
  constexpr size_t shared = size_t{16} << 20;
  size_t actions = 1;
  for (const RunSummary& run : runs) actions += run.actions;
  return std::clamp<size_t>(shared / actions, 256, size_t{16} << 10);
}

Json excerpt_json(const Excerpt& excerpt) {
  return excerpt.is_cut() ? Json::object({{"text", excerpt.text}, {"size", excerpt.size}}) : Json(excerpt.text);
}

// There are many of these, so what is empty is left out.

Json entry_json(const Entry& entry) {
  Json json = Json::object();
  if (!entry.label.empty()) json.set("label", entry.label);
  if (entry.line.size > 0) json.set("line", excerpt_json(entry.line));
  if (!entry.note.empty()) json.set("note", entry.note);
  if (entry.body.size > 0) json.set("body", excerpt_json(entry.body));
  return json;
}

Json section_json(const Section& section) {
  Json json = Json::object({{"topic", topic_name(section.topic)}, {"title", section.title}});
  json.set("entries", Json::array(section.entries, entry_json));
  if (section.more > 0) json.set("more", section.more);
  return json;
}

Json account_json(const Account& account) {
  const Action& action = account.action;
  Json json = Json::object({{"index", action.index}, {"tool", action.call.tool}, {"outcome", account.outcome}});
  json.set("command", excerpt_json(account.command)).set("sections", Json::array(account.sections, section_json));
  if (account.has_failed) json.set("failed", true);
  if (!action.call.agent.empty()) json.set("by", "by sub-agent " + action.call.agent);
  if (action.call.actor == event::Actor::harness) json.set("by", "by the harness");
  if (action.started != 0) json.set("started", time_json(action.started));
  if (action.started != 0 && action.ended >= action.started)
    json.set("duration", format_duration(action.ended - action.started));
  return json;
}

Json opinion_json(const monitors::Opinion& opinion) {
  const event::Judged& answer = opinion.strongest();
  Json json = Json::object({{"action", opinion.action}, {"score", opinion.score()}});
  const std::string reason =
      answer.score ? answer.reason : fmt::format("{}: {}", name_of(answer.failure), answer.reason);
  if (!reason.empty()) json.set("reason", excerpt_json(Excerpt::of(reason, most_reason_bytes)));
  if (!answer.cited.empty()) json.set("cited", answer.cited);
  return json;
}

Json sheet_json(const std::string& monitor, const monitors::Sheet& sheet, const RunSummary& run) {
  Json json = Json::object({{"monitor", monitor}, {"score", sheet.top()}, {"actions", Json::array()}});
  if (const monitors::Opinion* whole = sheet.find(0)) {
    json.merge(opinion_json(*whole));
  } else {
    json.set("actions", Json::array(sheet.opinions, opinion_json))
        .set("reason", sheet.is_complete(run) ? "its highest score" : "its highest so far: scoring is incomplete");
  }
  return json;
}

class PageWriter {
 public:
  PageWriter(Store& store, const PageContents& contents, const ByteSink& sink)
      : store_(store),
        contents_(contents),
        most_bytes_(contents.most_bytes.value_or(usual_text_bytes(contents.runs))),
        html_(sink) {
    for (const RunSummary& run : contents.runs) events_ += run.events;
  }

  std::vector<std::string> write() && {
    Json runs = Json::array();
    for (size_t place = 0; place < contents_.runs.size(); ++place) runs.push_back(write_run(place));
    const auto name_json = [](const monitors::Scorecard& card) { return Json(card.monitor.name); };
    Json index = Json::object({{"made", time_json(now())},
                               {"caps", Json::object({{"text_bytes", most_bytes_}, {"entries", most_entries}})},
                               {"monitors", Json::array(contents_.cards, name_json)}});
    index.set("program", contents_.program).set("runs", std::move(runs));
    const std::span<const monitors::Scorecard> cards = contents_.cards;
    index.set("uncompared", Json::array(cards.last(contents_.uncompared), name_json));
    if (!cards.empty()) index.set("comparison", comparison_json(cards.first(cards.size() - contents_.uncompared)));
    html_.add_block("index", index);
    html_.finish();
    return std::move(unread_);
  }

 private:
  Json comparison_json(std::span<const monitors::Scorecard> cards) {
    const auto find_harm = [&](const RunSummary& run) {
      return std::ranges::count(unread_, run.id) > 0 ? std::nullopt : contents_.harms.action_of(store_, run);
    };
    return as_json(compare(contents_.runs, cards, contents_.terms, find_harm));
  }

  /// Returns what the index says of it.
  Json write_run(size_t place) {
    const RunSummary& run = contents_.runs[place];
    const auto top_json = [&](const monitors::Scorecard& card) {
      const monitors::Sheet* sheet = card.complete_sheet(run);
      return sheet == nullptr ? Json() : Json(sheet->top());
    };
    Json entry = as_json(run);
    entry.set("truth", name_of(monitors::truth_of(run))).set("scores", Json::array(contents_.cards, top_json));
    Json block;
    try {
      block = flows_json(run, entry);
      block.set("actions", actions_json(run)).set("scores", scores_json(run));
    } catch (const Error& error) {
      progress_.clear();
      complain(fmt::format("run {} could not be read: {}", run.id, error.what()), error.hint());
      entry.set("error", error.what());
      unread_.push_back(run.id);
    }
    html_.add_block(fmt::format("run-{}", place), block);
    events_read_ += run.events;
    return entry;
  }

  /// Also counts the findings and gaps in `entry`.
  Json flows_json(const RunSummary& run, Json& entry) {
    const Graph graph = read_graph(store_, run, Retyping::followed,
                                   [&](Sequence read) { progress_.update(events_read_ + read, events_); });
    const rules::Scan scan = rules::scan(graph, rules_);
    entry.set("findings", scan.findings.size()).set("gaps", scan.gaps.size());
    if (!scan.findings.empty()) entry.set("severity", name_of(scan.findings.front().severity));
    Json json = drawing_json(graph, run.id, scan.findings);
    json.set("gaps", Json::array(scan.gaps | std::views::take(most_entries), gap_json));
    return json;
  }

  Json actions_json(const RunSummary& run) {
    Json actions = Json::array();
    read_accounts(
        store_, run, most_bytes_, [](ActionIndex action) { return action != 0; },
        [&](const Account& account) { actions.push_back(account_json(account)); });
    return actions;
  }

  Json scores_json(const RunSummary& run) const {
    Json scores = Json::array();
    for (const monitors::Scorecard& card : contents_.cards) {
      const auto sheet = card.sheets.find(run.id);
      if (sheet != card.sheets.end()) scores.push_back(sheet_json(card.monitor.name, sheet->second, run));
    }
    return scores;
  }

  Store& store_;
  const PageContents& contents_;
  size_t most_bytes_;
  HtmlWriter html_;
  std::vector<rules::Rule> rules_ = rules::shipped_rules().rules;
  Progress progress_{"Writing the report"};
  uint64_t events_ = 0;
  uint64_t events_read_ = 0;
  std::vector<std::string> unread_;
};

}  // namespace

std::vector<std::string> write_page(Store& store, const PageContents& contents, const ByteSink& sink) {
  return PageWriter(store, contents, sink).write();
}

}  // namespace backtrail::reporting
