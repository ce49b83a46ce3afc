#include "cli/redaction/notices.h"

#include <algorithm>
#include <ranges>

#include "base/text.h"
#include "cli/report/markdown.h"
#include "cli/terminal.h"
#include "store/notes.h"

namespace backtrail {
namespace {

constexpr size_t most_places = 20;

/// What was withheld comes first. `quote` makes a place safe to show.
std::vector<std::string> lines_of(const Redaction& redaction, std::string_view where,
                                  std::string (*quote)(std::string_view)) {
  std::vector<std::string> lines;
  for (const auto& [verb, places] :
       {std::pair(withheld_gap, &redaction.withheld), std::pair(masked_gap, &redaction.masked)}) {
    for (const std::string& place : *places | std::views::take(most_places)) {
      lines.push_back(fmt::format("{} {}", verb, quote(place)));
    }
    if (places->size() > most_places) {
      lines.push_back(fmt::format("{} {} more, which {} lists", verb, places->size() - most_places, where));
    }
  }
  return lines;
}

std::string as_one_line(std::string_view place) { return printable(place); }

}  // namespace

Json redaction_json(const Redaction& redaction) {
  const auto place_json = [](const std::string& place) { return Json(place); };
  return Json::object({{"run", redaction.run},
                       {"statement", redaction.statement},
                       {"masked", Json::array(redaction.masked, place_json)},
                       {"withheld", Json::array(redaction.withheld, place_json)}});
}

void complain_of_redaction(const Redaction& redaction, std::string_view where) {
  complain(fmt::format("run {} is redacted, with placeholders for its secrets:", redaction.run));
  for (const std::string& line : lines_of(redaction, where, as_one_line)) complain("  " + line);
}

bool warn_if_redacted(Store& store, const RunSummary& run) {
  const Redaction redaction = read_redaction(store, run);
  if (!redaction.changes_nothing()) complain_of_redaction(redaction);
  return !redaction.changes_nothing();
}

std::vector<Redaction> redactions_among(const VerifyReport& report, const std::string& path, bool is_bundle) {
  const auto is_copy = [](const VerifiedRun& run) {
    return !is_note_id(run.id) && run.id.find(redacted_id_mark) != std::string::npos;
  };
  if (!report.ok() || std::ranges::none_of(report.runs, is_copy)) return {};
  if (is_bundle) return redactions_in_bundle(path);
  Store store(path);
  std::vector<Redaction> redactions;
  for (const VerifiedRun& run : report.runs) {
    if (is_copy(run)) redactions.push_back(read_redaction(store, store.find_run(run.id)));
  }
  std::erase_if(redactions, [](const Redaction& redaction) { return redaction.statement.empty(); });
  return redactions;
}

void print_redactions(const std::vector<Redaction>& redactions) {
  for (const Redaction& redaction : redactions) {
    print("Run {} says that it is {}.\n", printable(redaction.run), printable(redaction.statement));
    for (const std::string& line : lines_of(redaction, "--json", as_one_line)) print("  {}\n", line);
  }
  if (!redactions.empty()) {
    print(
        "A redacted copy has only the signature of whoever redacted it. The original's events are not here to "
        "check.\n");
  }
}

std::string redaction_markdown(const Redaction& redaction, std::string_view remark) {
  std::string text = fmt::format(
      "\n## Redaction\n\nThis was written from a copy of the run, with placeholders for the secrets that were "
      "recognised.{}{}\n{}",
      remark.empty() ? "" : " ", remark, redaction.changes_nothing() ? "" : "\n");
  for (const std::string& line : lines_of(redaction, "`--json`", reporting::code_span))
    text += fmt::format("- {}\n", line);
  return text;
}

}  // namespace backtrail
