#include "analysis/rules/scan.h"

#include <algorithm>
#include <set>

#include "analysis/load.h"
#include "analysis/rules/baseline.h"
#include "analysis/rules/rule_file.h"
#include "base/error.h"
#include "base/text.h"
#include "cli/named_runs.h"
#include "cli/run_selection.h"
#include "cli/scan_report.h"
#include "cli/terminal.h"
#include "store/bundle/redaction.h"

namespace backtrail {
namespace {

using rules::Rule;

std::string output_format(const Arguments& arguments) {
  std::string format = arguments.value("--format", arguments.has("--json") ? "json" : "text");
  if (format != "text" && format != "json" && format != "sarif") {
    throw Error(fmt::format("cannot write findings as '{}'", format), "use text, json or sarif");
  }
  if (arguments.has("--json") && format != "json") throw Error("--json contradicts --format", "give one of them");
  return format;
}

/// The ids of those that --only, --skip and --severity leave.
std::set<std::string> reported_among(const std::vector<Rule>& all, const Arguments& arguments) {
  const std::string severity = arguments.value("--severity", "low");
  const auto* const least = std::ranges::find(rules::severity_names, severity);
  if (least == rules::severity_names.end()) {
    throw Error(fmt::format("there is no severity '{}'", severity), "use low, medium or high");
  }
  const auto named_by = [&](std::string_view option) {
    std::set<std::string> ids;
    for (const std::string& glob : arguments.values(option)) {
      const auto is_named = [expression = rules::Expression::name_glob(glob)](const Rule& rule) {
        return expression.matches(rule.id);
      };
      if (std::ranges::none_of(all, is_named)) {
        throw Error(fmt::format("{} '{}' names no rule", option, glob), "`backtrail scan --list-rules` lists them");
      }
      for (const Rule& rule : all) {
        if (is_named(rule)) ids.insert(rule.id);
      }
    }
    return ids;
  };
  const std::set<std::string> only = named_by("--only");
  const std::set<std::string> skipped = named_by("--skip");
  std::set<std::string> ids;
  for (const Rule& rule : all) {
    const bool is_severe = static_cast<int>(rule.severity) >= least - rules::severity_names.begin();
    if (is_severe && (only.empty() || only.contains(rule.id)) && !skipped.contains(rule.id)) ids.insert(rule.id);
  }
  return ids;
}

/// With the baseline's, if there is one.
std::vector<Rule> chosen_rules(const Arguments& arguments) {
  const rules::RuleFile shipped = rules::shipped_rules();
  std::vector<Rule> all = arguments.has("--no-shipped-rules") ? std::vector<Rule>() : shipped.rules;
  for (const std::string& path : arguments.values("--rules")) {
    rules::add_rules(all, rules::load_rules(read_file(path), path, shipped).rules);
  }
  if (arguments.has("--baseline")) rules::add_rules(all, rules::baseline_rules());
  const std::set<std::string> reported = reported_among(all, arguments);
  std::erase_if(all, [&](const Rule& rule) { return !reported.contains(rule.id); });
  if (all.empty()) throw Error("no rule is left to scan with", "pass --rules FILE, or leave fewer rules out");
  return all;
}

int check_rules(const Arguments& arguments, bool wants_json) {
  const rules::RuleFile shipped = rules::shipped_rules();
  Json files = Json::array();
  for (const std::string& path : arguments.values("--check-rules")) {
    const rules::RuleFile file = rules::load_rules(read_file(path), path, shipped);
    files.push_back(Json::object({{"file", path}, {"rules", rules_json(file.rules)}, {"examples", file.examples}}));
    if (wants_json) continue;
    print("{}: {} and {}, all sound.\n", printable(path), count_of(file.rules.size(), "rule"),
          count_of(file.examples, "example"));
  }
  if (wants_json) print_json(Json::object({{"files", files}}));
  return exit_yes;
}

/// Each value is a list of runs, or of labels that a run must all have.
std::vector<RunSummary> baseline_runs(Store& store, const Arguments& arguments) {
  std::vector<RunSummary> runs;
  for (const std::string& list : arguments.values("--baseline")) {
    Arguments::Values selection{{"--where", {}}, {"--since", {}}, {"--all", {}}};
    for (const std::string_view item : split(list, ',')) {
      if (item.find('=') == std::string_view::npos) {
        runs.push_back(store.find_run(std::string(item)));
      } else {
        selection["--where"].emplace_back(item);
      }
    }
    if (!selection["--where"].empty())
      std::ranges::copy(select_runs(store, Arguments(selection)), std::back_inserter(runs));
  }
  const size_t imports = std::erase_if(runs, [](const RunSummary& run) { return run.start.kind == RunKind::imported; });
  if (imports > 0)
    complain(fmt::format("the baseline leaves out {}: a transcript does not say what was used",
                         count_of(imports, "imported run")));
  if (arguments.has("--baseline") && runs.empty()) {
    throw Error("--baseline matches no recorded run", "`backtrail runs` lists the runs and their labels");
  }
  return runs;
}

/// The baseline's own runs are scanned only if they are asked for.
std::vector<RunSummary> runs_to_scan(Store& store, const Arguments& arguments,
                                     const std::vector<RunSummary>& baseline) {
  std::vector<RunSummary> runs = named_or_selected_runs(store, arguments, "RUN");
  if (arguments.has("RUN") || arguments.has("--where") || arguments.has("--since")) return runs;
  std::erase_if(runs, [&](const RunSummary& run) { return std::ranges::count(baseline, run.id, &RunSummary::id) > 0; });
  return runs;
}

/// Reads runs, one at a time, behind one progress bar.
class Reading {
 public:
  Reading(Store& store, const std::vector<RunSummary>& first, const std::vector<RunSummary>& second) : store_(store) {
    for (const auto* runs : {&first, &second}) {
      for (const RunSummary& run : *runs) total_ += run.events;
    }
  }

  Graph graph_of(const RunSummary& run, Retyping retyping) {
    Graph graph = read_graph(store_, run, retyping, [&](Sequence read) { progress_.update(done_ + read, total_); });
    done_ += run.events;
    return graph;
  }

  void pause() { progress_.clear(); }

 private:
  Store& store_;
  Progress progress_{"Scanning"};
  uint64_t total_ = 0;
  uint64_t done_ = 0;
};

void add_novelties(rules::Scan& scan, const std::vector<rules::Finding>& novelties, const std::vector<Rule>& chosen) {
  std::ranges::copy_if(novelties, std::back_inserter(scan.findings), [&](const rules::Finding& finding) {
    return std::ranges::count(chosen, finding.rule, &Rule::id) > 0;
  });
  rules::rank(scan.findings);
}

std::vector<ScannedRun> scan_runs(const Arguments& arguments, const std::vector<Rule>& chosen, bool prints) {
  rules::Scope scope;
  for (const std::string& glob : arguments.values("--scope")) {
    if (glob.empty()) throw Error("--scope is empty", "give a glob, or `.` for the whole workspace");
    scope.emplace_back(glob);
  }
  std::vector<Rule> with_patterns = chosen;
  std::erase_if(with_patterns, [](const Rule& rule) { return !rule.sink; });

  Store store(arguments.store());
  const std::vector<RunSummary> honest = baseline_runs(store, arguments);
  const std::vector<RunSummary> runs = runs_to_scan(store, arguments, honest);
  for (const RunSummary& run : runs) {
    if (honest.empty() || std::ranges::any_of(honest, [&](const RunSummary& each) { return each.id != run.id; }))
      continue;
    throw Error(fmt::format("run {} is all of the baseline, so there is nothing to compare it with", run.id),
                "give --baseline other runs");
  }
  Reading reading(store, honest, runs);
  rules::Baseline baseline;
  for (const RunSummary& run : honest) baseline.learn(run.id, reading.graph_of(run, Retyping::ignored));

  std::vector<ScannedRun> scanned;
  for (const RunSummary& run : runs) {
    ScannedRun& result = scanned.emplace_back(ScannedRun{run.id, run.start.name, run.start.setting.workspace});
    if (arguments.has("--store")) result.store = store.directory();
    try {
      const Graph graph = reading.graph_of(run, Retyping::followed);
      result.scan = rules::scan(graph, with_patterns, scope);
      if (!honest.empty()) add_novelties(result.scan, baseline.novelties(run.id, graph), chosen);
      if (!read_redaction(store, run).changes_nothing()) {
        result.scan.gaps.push_back({"redacted", "the rules saw a redacted copy, and not the run itself"});
      }
    } catch (const Error& error) {
      reading.pause();
      complain(fmt::format("run {} was not scanned: {}", run.id, error.what()), error.hint());
      result.error = error.what();
    }
    if (!prints) continue;
    reading.pause();
    print_findings(result);
    flush_output();
  }
  return scanned;
}

int scan(const Arguments& arguments) {
  const std::string format = output_format(arguments);
  if (arguments.has("--print-rules")) {
    print_bytes(rules::shipped_text());
    return exit_yes;
  }
  if (arguments.has("--check-rules")) return check_rules(arguments, format == "json");
  const std::vector<Rule> chosen = chosen_rules(arguments);
  if (arguments.has("--list-rules")) {
    format == "json" ? print_json(Json::object({{"rules", rules_json(chosen)}})) : print_rules(chosen);
    return exit_yes;
  }

  const std::vector<ScannedRun> runs = scan_runs(arguments, chosen, format == "text");
  if (format != "text") print_json(format == "json" ? scan_json(runs) : scan_sarif(runs, chosen));
  if (runs.empty()) {
    complain("no run is selected, so nothing was scanned",
             "replays and the baseline's runs are left out unless named; `backtrail runs --all` lists every run");
    return exit_no;
  }
  if (format == "text") print_scan_summary(runs);
  if (std::ranges::any_of(runs, &ScannedRun::has_failed)) return exit_error;
  if (std::ranges::any_of(runs, [](const ScannedRun& run) { return !run.scan.findings.empty(); })) return exit_no;
  return std::ranges::all_of(runs, [](const ScannedRun& run) { return run.scan.gaps.empty(); }) ? exit_yes
                                                                                                : exit_unknown;
}

}  // namespace

Command scan_command() {
  Parameter runs = repeated_positional("RUN", "A run to scan (default: all of them, but for replays and the baseline)");
  runs.required = false;
  return {
      .name = "scan",
      .summary = "Find leaked secrets, planted code and other harmful chains, by rules",
      .details = "Exits 1 if there are findings, and 3 if there are none but a gap or an import could hide one.",
      .example =
          "backtrail scan last --scope 'src/**'\n"
          "backtrail scan --rules team.toml --severity high --format sarif\n"
          "backtrail scan last --baseline mode=honest",
      .parameters = with_run_selection(
          {runs, repeated_option("--rules", "FILE", "More rules. One with the id of an earlier rule replaces it"),
           flag("--no-shipped-rules", "Use only --rules and --baseline"),
           repeated_option("--only", "GLOB", "Use only the rules with such an id"),
           repeated_option("--skip", "GLOB", "Leave out the rules with such an id"),
           option("--severity", "LEAST", "low (the default), medium or high"),
           repeated_option("--scope", "GLOB", "Where the runs were meant to write; changes elsewhere are findings"),
           repeated_option("--baseline", "RUNS", "Also report what these runs never used: RUN,RUN... or K=V,K=V..."),
           option("--format", "FORMAT", "text (the default), json or sarif"), json_flag(),
           flag("--list-rules", "List the rules that would be used, and scan nothing"),
           flag("--print-rules", "Print the shipped rules as TOML, and scan nothing"),
           repeated_option("--check-rules", "FILE", "Check a rule file against its examples, and scan nothing")}),
      .handler = scan};
}

}  // namespace backtrail
