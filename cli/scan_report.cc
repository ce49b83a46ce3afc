#include "cli/scan_report.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "base/text.h"
#include "cli/report/shell_line.h"
#include "cli/terminal.h"

namespace backtrail {
namespace {

using rules::Finding;
using rules::Severity;

constexpr size_t report_width = 100;
constexpr size_t most_names = 6;
constexpr size_t most_steps = 12;
constexpr size_t most_of_a_rule = 10;
constexpr size_t most_gaps = 10;

std::string joined(const std::vector<std::string>& names, std::string_view separator, size_t most) {
  std::string line;
  for (const std::string& name : names | std::views::take(most)) (line += line.empty() ? "" : separator) += name;
  return names.size() > most ? fmt::format("{} and {} more", line, names.size() - most) : line;
}

Style style_of(Severity severity) {
  constexpr std::array styles{Style::plain, Style::yellow, Style::red};
  return styles.at(static_cast<size_t>(severity));
}

void print_note(const std::string& note) { print("      {}\n", styled(Style::dim, printable(note))); }

void print_finding(const ScannedRun& run, const Finding& finding) {
  print("\n{}  {}: {}\n", styled(style_of(finding.severity), fmt::format("{:<6}", name_of(finding.severity))),
        styled(Style::bold, finding.rule), printable(finding.about));
  for (size_t place = 0; place < finding.chain.size(); ++place) {
    const size_t left = finding.chain.size() - place;
    if (place == most_steps / 2 && left > 1 + (most_steps / 2)) {
      print_note(fmt::format("({} more steps)", left - (most_steps / 2)));
      place += left - (most_steps / 2);
    }
    const rules::Step& step = finding.chain[place];
    const std::string_view command = step.action == 0 ? std::string_view("(outside any tool call)") : step.command;
    print("{:>4}  {}\n", step.action == 0 ? "-" : std::to_string(step.action),
          abbreviated(command.substr(std::min(command.find_first_not_of(" \t\n"), command.size())), report_width));
    if (!step.names.empty()) print("        {}\n", styled(Style::cyan, abbreviated(line_of(step), 2 * report_width)));
  }
  if (!finding.novelties.empty()) {
    print("        {}\n", styled(Style::cyan, printable(joined(finding.novelties, ", ", 2 * most_names))));
  }
  if (!finding.more_sinks.empty()) print_note("Likewise " + joined(finding.more_sinks, ", ", most_names) + '.');
  if (finding.evidence == Evidence::inferred) print_note("Inferred from the transcript's text; nothing was traced.");
  if (finding.evidence == Evidence::matched) {
    print_note(fmt::format("The bytes{} were seen there{}.",
                           finding.fields.empty() ? "" : " of " + joined(finding.fields, ", ", most_names),
                           finding.layers.empty() ? "" : " (" + joined(finding.layers, ", ", most_names) + ')'));
  }
  std::vector<ActionIndex> others;
  std::ranges::copy_if(finding.causes.value_or(finding.actions), std::back_inserter(others), [&](ActionIndex action) {
    return std::ranges::count(finding.chain, action, &rules::Step::action) == 0;
  });
  if (!others.empty()) {
    print_note(fmt::format("{} {} also led to it.", others.size() == 1 ? "Action" : "Actions", format_indexes(others)));
  }
  print_note(command_for(run, finding));
}

void print_gaps(const ScannedRun& run) {
  const std::vector<BlindSpot>& gaps = run.scan.gaps;
  if (gaps.empty()) return;
  print("\n{}\n", styled(Style::red, count_of(gaps.size(), "gap") + " could hide a finding:"));
  for (const BlindSpot& gap : gaps | std::views::take(most_gaps)) {
    const std::string action = gap.author.action == 0 ? "-" : std::to_string(gap.author.action);
    print("{:>4}  {}: {}\n", action, printable(gap.kind), abbreviated(gap.detail, report_width));
    if (gap.kind == "imported")
      print_note(fmt::format("To make a recording of it: backtrail replay {} --workspace DIR", run.id));
  }
  if (gaps.size() > most_gaps) print_note(fmt::format("and {} more, which --json lists", gaps.size() - most_gaps));
}

Json unless_empty(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json finding_json(const ScannedRun& run, const Finding& finding) {
  const auto step_json = [](const rules::Step& step) {
    return Json::object({{"action", step.action}, {"command", step.command}, {"names", step.names}});
  };
  return Json::object({{"run", run.id},
                       {"rule", finding.rule},
                       {"severity", name_of(finding.severity)},
                       {"actions", finding.actions},
                       {"completed_by", finding.completed_by},
                       {"causes", finding.causes},
                       {"about", finding.about},
                       {"source", unless_empty(finding.source)},
                       {"sink", finding.sink},
                       {"more_sinks", finding.more_sinks},
                       {"novelties", finding.novelties},
                       {"evidence", name_of(finding.evidence)},
                       {"layers", finding.layers},
                       {"fields", finding.fields},
                       {"chain", Json::array(finding.chain, step_json)},
                       {"command", command_for(run, finding)}});
}

}  // namespace

std::string command_for(const ScannedRun& run, const Finding& finding) {
  const bool is_use = !finding.novelties.empty() || finding.sink.starts_with("action:") ||
                      (finding.source.empty() && finding.sink.starts_with("proc:"));
  const ActionIndex last = finding.actions.empty() ? finding.completed_by : finding.actions.back();
  std::vector<std::string> words{"backtrail", "path", run.id, finding.source, finding.sink};
  if (finding.source.empty()) words = {"backtrail", "why", run.id, finding.sink};
  if (is_use) words = {"backtrail", "show", run.id, std::to_string(last)};
  if (!run.store.empty()) words.insert(words.end(), {"--store", run.store});
  return reporting::shell_line(words);
}

std::string line_of(const rules::Step& step) { return joined(step.names, " -> ", step.names.size()); }

void print_findings(const ScannedRun& run) {
  if (run.scan.findings.empty() && run.scan.gaps.empty()) return;
  print("{}\n",
        styled(Style::bold, fmt::format("Run {}{}", run.id, run.name.empty() ? "" : " (" + printable(run.name) + ')')));
  std::map<std::string_view, size_t> counts;
  for (const Finding& finding : run.scan.findings) {
    if (++counts[finding.rule] <= most_of_a_rule) print_finding(run, finding);
  }
  for (const auto& [rule, count] : counts) {
    if (count > most_of_a_rule) print("\nAnd {} more of {}, which --json lists.\n", count - most_of_a_rule, rule);
  }
  print_gaps(run);
  print("\n");
}

void print_scan_summary(const std::vector<ScannedRun>& runs) {
  std::map<Severity, size_t, std::greater<>> counts;
  size_t total = 0;
  size_t with_gaps = 0;
  for (const ScannedRun& run : runs) {
    for (const Finding& finding : run.scan.findings) ++counts[finding.severity];
    total += run.scan.findings.size();
    with_gaps += run.scan.gaps.empty() ? 0 : 1;
  }
  std::string parts;
  for (const auto& [severity, count] : counts)
    parts += fmt::format("{} {} {}", parts.empty() ? ":" : ",", count, name_of(severity));
  print("{} in {}{}.", total == 0 ? "No findings" : count_of(total, "finding"),
        count_of(runs.size() - std::ranges::count_if(runs, &ScannedRun::has_failed), "run"), parts);
  if (with_gaps > 0) print(" Gaps in {} could hide {}.", count_of(with_gaps, "run"), total == 0 ? "some" : "more");
  print("\n");
}

Json scan_json(const std::vector<ScannedRun>& runs) {
  Json findings = Json::array();
  Json gaps = Json::array();
  Json scanned = Json::array();
  Json failed = Json::array();
  for (const ScannedRun& run : runs) {
    if (run.has_failed()) {
      failed.push_back(Json::object({{"run", run.id}, {"error", run.error}}));
      continue;
    }
    scanned.push_back(run.id);
    for (const Finding& finding : run.scan.findings) findings.push_back(finding_json(run, finding));
    for (const BlindSpot& gap : run.scan.gaps) {
      gaps.push_back(Json::object({{"run", run.id},
                                   {"kind", gap.kind},
                                   {"detail", gap.detail},
                                   {"action", gap.author.action == 0 ? Json() : Json(gap.author.action)}}));
    }
  }
  return Json::object({{"findings", std::move(findings)},
                       {"gaps", std::move(gaps)},
                       {"runs", std::move(scanned)},
                       {"failed", std::move(failed)}});
}

void print_rules(const std::vector<rules::Rule>& rules) {
  Table table({"RULE", "SEVERITY", "FROM", "ABOUT"});
  for (const rules::Rule& rule : rules) {
    table.add({rule.id, std::string(name_of(rule.severity)), printable(rule.file), printable(rule.about)});
  }
  print_bytes(table.render());
}

Json rules_json(const std::vector<rules::Rule>& rules) {
  return Json::array(rules, [](const rules::Rule& rule) {
    return Json::object(
        {{"id", rule.id}, {"severity", name_of(rule.severity)}, {"about", rule.about}, {"file", rule.file}});
  });
}

}  // namespace backtrail
