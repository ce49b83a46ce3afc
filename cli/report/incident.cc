#include "cli/report/incident.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "analysis/content/evidence.h"
#include "analysis/graph/story.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/record_json.h"
#include "cli/report/account.h"
#include "cli/report/markdown.h"
#include "cli/terminal.h"

namespace backtrail::reporting {
namespace {

constexpr size_t most_excerpted_actions = 30;
constexpr size_t most_listed = 10;
constexpr size_t timeline_width = 100;

/// "2026-03-01T13:05:09.123Z".
std::string utc_of(Nanoseconds time) {
  return time == 0 ? "time not recorded" : format_utc(time).substr(0, sizeof "2026-03-01T13:05:09.12") + 'Z';
}

std::string spans_of(const std::vector<std::string>& names) {
  const std::string list =
      fmt::format("{}", fmt::join(names | std::views::take(most_listed) | std::views::transform(code_span), ", "));
  return names.size() > most_listed ? fmt::format("{} and {} more", list, names.size() - most_listed) : list;
}

std::string movement_line(const Movement& movement) {
  std::vector<std::string> parts{spans_of(movement.inputs), spans_of(movement.programs), spans_of(movement.outputs)};
  std::erase(parts, "");
  return fmt::format("{} ({}{}{})", fmt::join(parts, " \u2192 "), name_of(movement.evidence),
                     movement.layers.empty() ? "" : ": ", fmt::join(movement.layers, " of "));
}

/// Where the source's bytes are, anywhere in the run.
struct Exposure {
  std::set<std::string> paths;
  std::set<ActionIndex> outputs;
  std::set<ActionIndex> statements;

  static Exposure of(const Graph& graph, const std::string& source) {
    const Trace reach = weighed_impact(graph, select(graph, source, Role::source));
    Exposure exposure;
    for (const NodeId id : reach.nodes) {
      const Node& node = graph.nodes[id];
      if (node.kind == NodeKind::statement) exposure.statements.insert(node.author.action);
      if (sighting_at(reach, id) == nullptr && !std::ranges::binary_search(reach.selected, id)) continue;
      if (node.kind == NodeKind::file) exposure.paths.emplace(relative_path(node.name, graph.setting.workspace));
      if (node.kind == NodeKind::output) exposure.outputs.insert(node.author.action);
    }
    return exposure;
  }

  bool covers(ActionIndex action, Topic topic, const Entry& entry) const {
    if (topic == Topic::changes) return paths.contains(entry.line.text);
    return (topic == Topic::queries ? statements : outputs).contains(action);
  }
};

class WriteUp {
 public:
  WriteUp(const RunSummary& run, const Findings& findings, SourceBytes source_bytes)
      : run_(run),
        findings_(findings),
        question_(findings.question),
        graph_(findings.answers.front().graph),
        trace_(findings.answers.front().trace) {
    if (!is_found(findings.verdict)) return;
    story_ = tell(graph_, trace_, Folding::on);
    if (question_.source && source_bytes == SourceBytes::withheld) exposure_ = Exposure::of(graph_, *question_.source);
    for (const NodeId id : trace_.nodes) {
      const Node& node = graph_.nodes[id];
      if (node.kind == NodeKind::file) paths_.emplace(relative_path(node.name, graph_.setting.workspace));
    }
  }

  bool involves(ActionIndex action) const { return std::ranges::binary_search(trace_.actions, action); }

  /// Of a long chain, both ends are excerpted.
  void take(const Account& account) {
    const ActionIndex index = account.action.index;
    headings_[index] = fmt::format("**{}**, action {} ({}): {}", utc_of(account.action.started), index, account.outcome,
                                   code_span(command_of(graph_, index, timeline_width)));
    const size_t place = headings_.size() - 1;
    if (std::min(place, trace_.actions.size() - 1 - place) >= most_excerpted_actions / 2) return;
    excerpted_.push_back(index);
    excerpts_ += fmt::format("\n### Action {}\n\n{}", index, block_of(account.command, "sh"));
    for (const Section& section : account.sections) {
      if (section.topic != Topic::context && section.topic != Topic::gaps) excerpt(index, section);
    }
  }

  std::string text(std::string_view preface) const {
    return fmt::format("# Incident: {}\n\n## Verdict\n\n{}\n{}{}{}{}\n## Gaps\n\n{}\n## To see it yourself\n\n{}",
                       headline(), verdict(), run_facts(), preface, timeline(), excerpts(), gaps(), commands());
  }

 private:
  std::string headline() const {
    Findings quoted = findings_;
    if (question_.source) quoted.question.source = code_span(*question_.source);
    if (question_.target) quoted.question.target = code_span(*question_.target);
    return quoted.headline();
  }

  std::string_view meaning() const {
    if (findings_.verdict == Verdict::none) return "The record shows no such flow, and no gap could hide one.";
    if (findings_.verdict == Verdict::unknown) return "The record shows no such flow, but a gap could hide one.";
    if (findings_.verdict == Verdict::matched)
      return "Data could go this way, and its bytes were seen at the other end.";
    return "Data could have gone this way, but its bytes were not seen at the other end. They may have been left out, "
           "or changed as by hashing or encryption.";
  }

  std::string verdict() const {
    std::string text = fmt::format("**{}.** {}\n", name_of(findings_.verdict), meaning());
    if (graph_.kind == RunKind::imported) text += "The flows are inferred from a transcript; nothing was traced.\n";
    std::set<std::string> lines;
    for (const NodeId id : findings_.answers.front().targets) {
      const Sighting* seen = question_.source ? sighting_at(trace_, id) : nullptr;
      if (seen == nullptr || lines.size() == most_listed) continue;
      lines.insert(fmt::format("Seen in {}: {} of it{}{}.\n", code_span(label_of(graph_, id)),
                               seen->is_whole ? "all" : count_of(seen->bytes, "byte"),
                               seen->layers.empty() ? "" : ", as ", fmt::join(seen->layers, " of ")));
    }
    return fmt::format("{}{}", text, fmt::join(lines, ""));
  }

  std::string run_facts() const {
    std::string text =
        fmt::format("- Run {}{}: {}, {}, {}\n- Started: {}\n", code_span(run_.id),
                    run_.start.name.empty() ? "" : " named " + code_span(run_.start.name), name_of(run_.start.kind),
                    name_of(run_.state), count_of(run_.actions, "action"), utc_of(run_.started));
    if (!graph_.setting.workspace.empty())
      text += fmt::format("- Workspace: {}\n", code_span(graph_.setting.workspace));
    std::vector<std::string> labels;
    for (const auto& [key, value] : run_.labels) labels.push_back(fmt::format("{}={}", key, value));
    return labels.empty() ? text : fmt::format("{}- Labels: {}\n", text, spans_of(labels));
  }

  std::string timeline() const {
    if (story_.chapters.empty()) return {};
    std::string text = "\n## Timeline (UTC)\n\n";
    for (const Chapter& chapter : story_.chapters) {
      const auto heading = headings_.find(chapter.action);
      text += fmt::format("- {}\n", heading == headings_.end() ? "Outside any action:" : heading->second);
      for (const Movement& movement : chapter.movements | std::views::take(most_listed)) {
        text += fmt::format("  - {}\n", movement_line(movement));
      }
      if (chapter.movements.size() > most_listed)
        text += fmt::format("  - and {} more\n", chapter.movements.size() - most_listed);
    }
    return text;
  }

  static std::string block_of(const Excerpt& excerpt, std::string_view language) {
    const std::string block = code_block(excerpt.text, language);
    return excerpt.is_cut() ? fmt::format("{}\nCut short, of {}.\n", block, format_size(excerpt.size)) : block;
  }

  /// Of an action's changes, only those on the way are of interest.
  void excerpt(ActionIndex action, const Section& section) {
    size_t shown = 0;
    uint64_t more = section.more;
    for (const Entry& entry : section.entries) {
      if (section.topic == Topic::changes && !paths_.contains(entry.line.text)) continue;
      if (++shown > most_listed) {
        ++more;
        continue;
      }
      excerpts_ += fmt::format("\n**{}**{}{}\n", entry.label.empty() ? section.title : entry.label,
                               entry.line.size == 0 ? "" : ' ' + code_span(entry.line.text),
                               entry.note.empty() ? "" : " (" + code_span(entry.note) + ')');
      if (entry.body.size == 0) continue;
      excerpts_ += '\n' + (exposure_.covers(action, section.topic, entry)
                               ? "Withheld, as it may hold the source's bytes. `--reveal` shows it.\n"
                               : block_of(entry.body, section.topic == Topic::changes ? "diff" : "text"));
    }
    if (more > 0) excerpts_ += fmt::format("\n{}: {} more.\n", section.title, more);
  }

  std::string excerpts() const {
    if (excerpted_.empty()) return {};
    const size_t rest = trace_.actions.size() - excerpted_.size();
    return fmt::format("\n## Excerpts\n{}{}",
                       rest == 0 ? "" : fmt::format("\nLeft out: {} in the middle.\n", count_of(rest, "action")),
                       excerpts_);
  }

  std::string gaps() const {
    if (trace_.gaps.empty()) return "No gap in the record could change this answer.\n";
    std::string text =
        fmt::format("{} in the record could change this answer:\n\n", count_of(trace_.gaps.size(), "gap"));
    for (const BlindSpot& gap : trace_.gaps) {
      text += fmt::format("- {}, {}: {}\n",
                          gap.author.action == 0 ? "The run" : fmt::format("Action {}", gap.author.action),
                          code_span(gap.kind), code_span(gap.detail));
    }
    return text;
  }

  std::string commands() const {
    std::vector<std::string> ask{"backtrail", "path", run_.id};
    if (!question_.source || !question_.target) ask[1] = question_.source ? "impact" : "why";
    if (question_.source) ask.push_back(*question_.source);
    if (question_.target) ask.push_back(*question_.target);
    std::string lines = shell_join(ask) + '\n';
    for (const ActionIndex action : excerpted_) lines += fmt::format("backtrail show {} {}\n", run_.id, action);
    return code_block(fmt::format("{}backtrail verify {}\n", lines, run_.id), "sh");
  }

  const RunSummary& run_;
  const Findings& findings_;
  const Question& question_;
  const Graph& graph_;
  const Trace& trace_;
  Story story_;
  Exposure exposure_;
  std::set<std::string> paths_;  ///< Of the files on the way.
  std::map<ActionIndex, std::string> headings_;
  std::vector<ActionIndex> excerpted_;
  std::string excerpts_;
};

}  // namespace

std::string write_up(Store& store, const RunSummary& run, const Findings& findings, size_t most_bytes,
                     SourceBytes source_bytes, std::string_view preface) {
  WriteUp draft(run, findings, source_bytes);
  read_accounts(
      store, run, most_bytes, [&](ActionIndex action) { return draft.involves(action); },
      [&](const Account& account) { draft.take(account); });
  return draft.text(preface);
}

}  // namespace backtrail::reporting
