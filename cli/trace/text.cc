#include "base/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "analysis/graph/story.h"
#include "cli/across/notes.h"
#include "cli/terminal.h"
#include "cli/trace/answer.h"

namespace backtrail {
namespace {

constexpr size_t command_width = 100;
constexpr size_t most_names = 5;
constexpr size_t most_lines = 12;

/// How many of `count` items to show. One more item is shorter than saying that there is one more.
size_t shown_of(size_t count, size_t most, Folding folding) {
  return folding == Folding::off || count <= most + 1 ? count : most;
}

std::string listed(const std::vector<std::string>& names, Style style, Folding folding) {
  const size_t shown = shown_of(names.size(), most_names, folding);
  std::string list;
  for (const std::string& name : names | std::views::take(shown)) {
    list += (list.empty() ? "" : ", ") + styled(style, printable(name));
  }
  return shown == names.size() ? list : list + styled(Style::dim, fmt::format(" and {} more", names.size() - shown));
}

std::string evidence_mark(const Movement& movement) {
  if (movement.evidence < Evidence::matched) return styled(Style::dim, fmt::format("[{}]", name_of(movement.evidence)));
  if (movement.layers.empty()) return styled(Style::red, "[matched]");
  return styled(Style::red, fmt::format("[matched: {}]", fmt::join(movement.layers, " of ")));
}

std::string line_of(const Movement& movement, Folding folding) {
  std::string line;
  for (const std::string& part :
       {listed(movement.inputs, Style::cyan, folding), listed(movement.programs, Style::plain, folding),
        listed(movement.outputs, Style::yellow, folding)}) {
    if (!part.empty()) line += (line.empty() ? "" : styled(Style::dim, " -> ")) + part;
  }
  return line + "  " + evidence_mark(movement);
}

void print_remarks(const std::vector<std::string>& remarks, Folding folding) {
  const size_t shown = shown_of(remarks.size(), most_names, folding);
  for (const std::string& remark : remarks | std::views::take(shown)) {
    print("          {}\n", styled(Style::dim, abbreviated(remark, command_width)));
  }
  if (const size_t rest = remarks.size() - shown; rest > 0) {
    print("          {}\n", styled(Style::dim, fmt::format("and {} more", rest)));
  }
}

void print_chapter(const Answer& answer, const Chapter& chapter, Folding folding) {
  const std::string number = chapter.action == 0 ? "-" : std::to_string(chapter.action);
  print("{}{}\n",
        styled(Style::bold, fmt::format("{:>4}  {}", number, command_of(answer.graph, chapter.action, command_width))),
        answer.is_confirmed(chapter.action) ? styled(Style::green, "  [confirmed]") : "");
  const size_t shown = shown_of(chapter.movements.size(), most_lines, folding);
  for (const Movement& movement : chapter.movements | std::views::take(shown)) {
    print("        {}\n", line_of(movement, folding));
    print_remarks(movement.remarks, folding);
  }
  if (const size_t rest = chapter.movements.size() - shown; rest > 0) {
    print("        {}\n", styled(Style::dim, fmt::format("and {} more lines", rest)));
  }
}

void print_confirmation(const event::Minimized& found) {
  print("\nConfirmed by replays: this check holds after just {} {}, and fails without any one.\n      {}\n",
        found.needed.size() == 1 ? "action" : "actions", format_indexes(actions_of(found)),
        abbreviated(found.check, command_width));
  if (!found.setup.empty()) print("With the setup: {}\n", abbreviated(found.setup, command_width));
}

void print_gaps(const Findings& findings, const Answer& answer, Folding folding) {
  print_gap_list(answer.trace.gaps, findings.timeline == nullptr ? "" : answer.run, folding);
  const size_t count = answer.graph.gaps.size();
  if (findings.verdict == Verdict::none && count > 0) {
    print("The record has {}, in actions that were not seen to touch it.\n", count_of(count, "gap"));
  }
}

/// The files by which a run took over from others.
void print_inheritance(const Findings& findings, const Answer& answer, Folding folding) {
  std::map<size_t, std::set<std::string>> files;
  for (const Crossing& crossing : findings.crossings) {
    if (findings.answers[findings.place_of(crossing.to)].run != answer.run) continue;
    files[findings.place_of(crossing.from)].insert(label_of(answer.graph, crossing.to.version.node) +
                                                   (crossing.changes.empty() ? "" : " (changed since)"));
  }
  for (const auto& [place, names] : files) {
    print("{}\n        {}\n",
          styled(Style::bold, fmt::format("   -  (left by run {})", printable(findings.answers[place].run))),
          listed({names.begin(), names.end()}, Style::cyan, folding));
  }
}

/// Where a source's bytes were seen, the actions that passed them on come first.
void print_chapters(const Answer& answer, std::vector<Chapter> chapters, bool is_ranked, Folding folding) {
  const auto is_matched = [](const Movement& movement) { return movement.evidence == Evidence::matched; };
  const auto has_match = [&](const Chapter& chapter) { return std::ranges::any_of(chapter.movements, is_matched); };
  const auto rest = is_ranked ? std::ranges::stable_partition(chapters, has_match).begin() : chapters.end();
  for (auto chapter = chapters.begin(); chapter != chapters.end(); ++chapter) {
    if (chapter == rest && chapter != chapters.begin()) {
      print("\nAlso on the way, though its bytes were not seen to pass:\n\n");
    }
    if (is_ranked && chapter->movements.size() > most_lines)
      std::ranges::stable_partition(chapter->movements, is_matched);
    print_chapter(answer, *chapter, folding);
  }
}

std::string extent_of(const Sighting& sighting) {
  std::string extent = sighting.is_whole ? "all of it" : count_of(sighting.bytes, "byte") + " of it";
  if (sighting.fields.empty()) return extent;
  return fmt::format("{}, with the value of {}", extent, listed(sighting.fields, Style::plain, Folding::on));
}

/// What the verdict of a `path` rests on.
void print_grounds(const Findings& findings, Folding folding) {
  if (findings.verdict == Verdict::possible) {
    print("\nIts bytes were not seen there. They may be left out, hashed or encrypted, or too plain to recognise.\n");
    const auto is_imported = [](const Answer& answer) { return answer.graph.kind == RunKind::imported; };
    if (std::ranges::any_of(findings.answers, is_imported)) {
      print("What an imported run wrote or sent is only inferred, and never counts as seen.\n");
    }
    uint64_t count = 0;
    for (const Answer& answer : findings.answers) count += answer.trace.uncompared;
    if (count > 0) print("The contents of {} on the way could not be compared in full.\n", count_of(count, "thing"));
    return;
  }
  std::vector<std::string> lines;
  for (const Answer& answer : findings.answers) {
    const std::string run = findings.answers.size() > 1 ? ", in run " + printable(answer.run) : "";
    for (const NodeId id : answer.targets) {
      const Sighting* sighting = sighting_at(answer.trace, id);
      if (sighting == nullptr) continue;
      lines.push_back(
          fmt::format("Seen in {}{}: {}.", printable(label_of(answer.graph, id)), run, extent_of(*sighting)));
    }
  }
  lines.erase(std::ranges::unique(lines).begin(), lines.end());
  const size_t shown = shown_of(lines.size(), most_names, folding);
  if (shown > 0) print("\n");
  for (const std::string& line : lines | std::views::take(shown)) print("{}\n", line);
  if (shown < lines.size()) print("And in {} more.\n", lines.size() - shown);
}

}  // namespace

void print_gap_list(const std::vector<BlindSpot>& gaps, std::string_view run, Folding folding) {
  if (gaps.empty()) return;
  const std::string record = run.empty() ? "the record" : fmt::format("the record of run {}", run);
  print("\n{}\n",
        styled(Style::red, fmt::format("{} in {} could change this answer:", count_of(gaps.size(), "gap"), record)));
  const size_t shown = shown_of(gaps.size(), most_lines, folding);
  for (const BlindSpot& gap : gaps | std::views::take(shown)) {
    print("{:>4}  {}: {}\n", gap.author.action == 0 ? "-" : std::to_string(gap.author.action), printable(gap.kind),
          printable(gap.detail));
  }
  if (shown < gaps.size()) print("      and {} more\n", gaps.size() - shown);
}

void print_story(const Findings& findings, Folding folding) {
  const Question& question = findings.question;
  std::vector<Story> stories;
  stories.reserve(findings.answers.size());
  for (const Answer& answer : findings.answers) {
    const bool has_part = is_found(findings.verdict) && is_found(answer.trace.verdict);
    stories.push_back(has_part ? tell(answer.graph, answer.trace, folding) : Story());
  }
  const auto is_empty = [](const Story& story) { return story.chapters.empty(); };
  print("{}{}\n", findings.headline(), std::ranges::all_of(stories, is_empty) ? '.' : ':');

  size_t folded_files = 0;
  for (size_t place = 0; place < stories.size(); ++place) {
    const Answer& answer = findings.answers[place];
    folded_files += stories[place].folded_files;
    if (is_empty(stories[place])) continue;
    if (findings.timeline != nullptr) print("\nIn {}:\n", findings.title_of(answer));
    print("\n");
    print_inheritance(findings, answer, folding);
    print_chapters(answer, stories[place].chapters, question.source && answer.trace.verdict == Verdict::matched,
                   folding);
  }
  if (is_found(findings.verdict) && question.source && question.target) print_grounds(findings, folding);
  for (const Answer& answer : findings.answers) std::ranges::for_each(answer.confirmations, print_confirmation);
  if (folded_files > 0) {
    const std::string files = count_of(folded_files, "system or dependency file");
    print("\n{}\n", styled(Style::dim, files + " folded; --all names every file."));
  }
  for (const Answer& answer : findings.answers) print_gaps(findings, answer, folding);
  if (findings.timeline != nullptr) {
    print_unrecorded(*findings.timeline, findings.unrecorded,
                     shown_of(findings.unrecorded.size(), most_lines, folding));
  }
}

}  // namespace backtrail
