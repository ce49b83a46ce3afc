#include "cli/report/incident.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <optional>
#include <ranges>
#include <set>

#include "analysis/graph/story.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/record_json.h"
#include "cli/report/account.h"
#include "cli/report/discretion.h"
#include "cli/report/markdown.h"
#include "cli/report/shell_line.h"
#include "cli/terminal.h"
#include "store/bundle/redaction.h"

namespace backtrail::reporting {
namespace {

constexpr size_t most_excerpted_actions = 30;
constexpr size_t most_chapters = 100;
constexpr size_t most_gaps = 30;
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

/// Whether the item at `place` is left out of a list that keeps `most` of its `count`, half of them at each end.
bool is_in_the_middle(size_t place, size_t count, size_t most) {
  return std::min(place, count - 1 - place) >= most / 2;
}

/// As a word of a command line, where a leading dash would make it an option.
std::string as_operand(const std::string& selector) {
  return selector.starts_with('-') ? "file:" + selector : selector;
}

std::string_view meaning_of(Verdict verdict, const Question& question) {
  if (verdict == Verdict::none) return "The record shows no such flow, and no gap could hide one.";
  if (verdict == Verdict::unknown) return "The record shows no such flow, but a gap could hide one.";
  const bool is_matched = verdict == Verdict::matched;
  if (!question.source) {
    return is_matched ? "These actions could have led to the target, and some of its bytes were seen on the way."
                      : "These actions could have led to the target, but its bytes were not seen on the way.";
  }
  if (!question.target) {
    return is_matched ? "Data could go these ways, and the source's bytes were seen on some of them."
                      : "Data could have gone these ways, but the source's bytes were not seen on any.";
  }
  if (is_matched) return "Data could go this way, and its bytes were seen at the other end.";
  return "Data could have gone this way, but its bytes were not seen at the other end. They may have been left out, "
         "or changed as by hashing or encryption.";
}

class WriteUp {
 public:
  WriteUp(const RunSummary& run, const Findings& findings, const WriteUpOptions& options)
      : run_(run),
        program_(options.program),
        findings_(findings),
        question_(findings.question),
        graph_(findings.answers.front().graph),
        trace_(findings.answers.front().trace) {
    if (!is_found(findings.verdict)) return;
    story_ = tell(graph_, trace_, Folding::on);
    if (question_.source && !options.reveals) discretion_.emplace(graph_, *question_.source, trace_.actions);
    for (const NodeId id : trace_.nodes) {
      const Node& node = graph_.nodes[id];
      if (node.kind == NodeKind::file) paths_.emplace(relative_path(node.name, graph_.setting.workspace));
    }
  }

  bool involves(ActionIndex action) const { return std::ranges::binary_search(trace_.actions, action); }

  /// Of a long chain, both ends are excerpted.
  void take(const Account& account) {
    const ActionIndex index = account.action.index;
    const bool is_withheld = discretion_ && discretion_->withholds_command(index);
    headings_[index] =
        fmt::format("**{}**, action {} ({}): {}", utc_of(account.action.started), index, account.outcome,
                    is_withheld ? "command withheld" : code_span(command_of(graph_, index, timeline_width)));
    if (is_in_the_middle(headings_.size() - 1, trace_.actions.size(), most_excerpted_actions)) return;
    excerpted_.push_back(index);
    excerpts_ += fmt::format("\n### Action {}\n\n{}", index,
                             is_withheld ? "The command is withheld.\n" : block_of(account.command, "sh"));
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

  /// A statement's label is its text, which is no place's name and may be withheld.
  std::string place_of(NodeId id) const {
    const Node& node = graph_.nodes[id];
    if (node.kind == NodeKind::statement) return fmt::format("a statement of action {}", node.author.action);
    if (node.kind == NodeKind::command) return fmt::format("the command of action {}", node.author.action);
    if (node.kind == NodeKind::output) return fmt::format("the output of action {}", node.author.action);
    return code_span(label_of(graph_, id));
  }

  /// Upstream of a target, what is whole may be the input and not the target, so no extent is given.
  std::string sighting_line(const Sighting& seen) const {
    if (!question_.source) return fmt::format("It shares bytes with {}.\n", place_of(seen.node));
    return fmt::format("Seen in {}: {} of it{}{}.\n", place_of(seen.node),
                       seen.is_whole ? "all" : count_of(seen.bytes, "byte"), seen.layers.empty() ? "" : ", as ",
                       fmt::join(seen.layers, " of "));
  }

  /// Those that the verdict rests on.
  std::string sightings() const {
    const std::vector<NodeId>& targets = findings_.answers.front().targets;
    const std::set<NodeId> ends(targets.begin(), targets.end());
    std::set<std::string> known;
    std::string text;
    for (const Sighting& seen : trace_.sightings) {
      if (question_.source && question_.target && !ends.contains(seen.node)) continue;
      const auto [line, is_new] = known.insert(sighting_line(seen));
      if (is_new && known.size() <= most_listed) text += *line;
    }
    return known.size() > most_listed ? fmt::format("{}And {} more.\n", text, known.size() - most_listed) : text;
  }

  std::string verdict() const {
    std::string text =
        fmt::format("**{}.** {}\n", name_of(findings_.verdict), meaning_of(findings_.verdict, question_));
    if (graph_.kind == RunKind::imported) {
      text +=
          "Nothing was traced. The flows are inferred from a transcript, and so is what the run wrote or sent, which "
          "never counts as seen.\n";
    }
    return text + sightings();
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
    const size_t count = story_.chapters.size();
    for (size_t place = 0; place < count; ++place) {
      if (is_in_the_middle(place, count, most_chapters)) {
        if (place == most_chapters / 2) {
          text +=
              fmt::format("- Left out: {} in the middle. The first command [below](#to-see-it-yourself) lists all.\n",
                          count_of(count - most_chapters, "action"));
        }
        continue;
      }
      const Chapter& chapter = story_.chapters[place];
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
      add_excerpt(section, discretion_ ? discretion_->censored(action, section.topic, entry) : entry);
    }
    if (more > 0) excerpts_ += fmt::format("\n{}: {} more.\n", section.title, more);
  }

  void add_excerpt(const Section& section, const Entry& entry) {
    excerpts_ += fmt::format("\n**{}**{}{}", entry.label.empty() ? section.title : entry.label,
                             entry.line.size == 0 ? "" : ' ' + code_span(entry.line.text),
                             entry.note.empty() ? "" : " (" + code_span(entry.note) + ')');
    if (entry.body.size > 0 && discretion_) excerpts_ += fmt::format(": {} withheld", format_size(entry.body.size));
    excerpts_ += '\n';
    if (entry.body.size > 0 && !discretion_)
      excerpts_ += '\n' + block_of(entry.body, section.topic == Topic::changes ? "diff" : "text");
  }

  std::string_view caution() const {
    if (discretion_) return "Whatever may hold the source's bytes is withheld. `--reveal` shows it.";
    if (is_redacted(run_.start)) return "These are from the redacted copy, and may hold secrets that it did not mask.";
    return "Nothing is withheld, so these may hold secrets.";
  }

  std::string excerpts() const {
    if (excerpted_.empty()) return {};
    const size_t rest = trace_.actions.size() - excerpted_.size();
    return fmt::format("\n## Excerpts\n\n{}\n{}{}", caution(),
                       rest == 0 ? "" : fmt::format("\nLeft out: {} in the middle.\n", count_of(rest, "action")),
                       excerpts_);
  }

  std::string gaps() const {
    if (trace_.gaps.empty()) return "No gap in the record could change this answer.\n";
    std::string text =
        fmt::format("{} in the record could change this answer:\n\n", count_of(trace_.gaps.size(), "gap"));
    for (const BlindSpot& gap : trace_.gaps | std::views::take(most_gaps)) {
      text += fmt::format("- {}, {}: {}\n",
                          gap.author.action == 0 ? "The run" : fmt::format("Action {}", gap.author.action),
                          code_span(gap.kind), code_span(gap.detail));
    }
    if (trace_.gaps.size() > most_gaps) text += fmt::format("- and {} more\n", trace_.gaps.size() - most_gaps);
    return text;
  }

  std::string commands() const {
    std::vector<std::string> ask{"path", run_.id};
    if (!question_.source || !question_.target) ask[0] = question_.source ? "impact" : "why";
    if (question_.source) ask.push_back(as_operand(*question_.source));
    if (question_.target) ask.push_back(as_operand(*question_.target));
    std::string lines = fmt::format("{} {}\n", program_, shell_line(ask));
    for (const ActionIndex action : excerpted_) lines += fmt::format("{} show {} {}\n", program_, run_.id, action);
    return code_block(fmt::format("{}{} verify {}\n", lines, program_, run_.id), "sh");
  }

  const RunSummary& run_;
  const std::string& program_;
  const Findings& findings_;
  const Question& question_;
  const Graph& graph_;
  const Trace& trace_;
  Story story_;
  std::optional<Discretion> discretion_;  ///< Empty if nothing is withheld.
  std::set<std::string> paths_;           ///< Of the files on the way.
  std::map<ActionIndex, std::string> headings_;
  std::vector<ActionIndex> excerpted_;
  std::string excerpts_;
};

}  // namespace

std::string write_up(Store& store, const RunSummary& run, const Findings& findings, const WriteUpOptions& options) {
  WriteUp draft(run, findings, options);
  read_accounts(
      store, run, options.most_bytes, [&](ActionIndex action) { return draft.involves(action); },
      [&](const Account& account) { draft.take(account); });
  return draft.text(options.preface);
}

}  // namespace backtrail::reporting
