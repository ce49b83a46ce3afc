#include "cli/tracing.h"

#include <algorithm>
#include <array>

#include "analysis/content/evidence.h"
#include "base/error.h"
#include "cli/across/on_disk.h"
#include "cli/across/questions.h"
#include "cli/terminal.h"
#include "store/minimized.h"
#include "store/store.h"

namespace backtrail {
namespace {

constexpr std::array<std::string_view, 5> formats{"text", "json", "svg", "dot", "prov"};

std::string chosen_format(const Arguments& arguments) {
  const bool wants_json = arguments.has("--json");
  std::string format = arguments.value("--format", wants_json ? "json" : "text");
  if (std::ranges::count(formats, format) == 0) {
    throw Error(fmt::format("cannot write the format '{}'", format), "use text, json, svg, dot or prov");
  }
  if (wants_json && format != "json") throw Error("--json and --format ask for different things", "give one of them");
  return format;
}

/// A finding bears on an answer that holds the last of its actions, which is the one that completed the outcome.
std::vector<event::Minimized> confirmations_of(Store& store, const RunSummary& run, const Trace& trace) {
  std::vector<event::Minimized> findings = load_minimized(store, run);
  std::erase_if(findings, [&](const event::Minimized& found) {
    return found.needed.empty() || !std::ranges::binary_search(trace.actions, found.needed.back().action);
  });
  return findings;
}

/// Returns the exit status.
int present(Store& store, Findings findings, const std::string& format, Folding folding) {
  for (Answer& found : findings.answers) {
    if (!findings.question.source)
      found.confirmations = confirmations_of(store, store.find_run(found.run), found.trace);
  }
  if (format == "json") print_json(trace_json(findings));
  if (format == "prov") print_prov(findings);
  if (format == "dot") print_bytes(trace_dot(findings, folding));
  if (format == "svg") print_svg(trace_dot(findings, folding));
  if (format == "text" && !findings.is_mistake) print_story(findings, folding);
  if (findings.verdict == Verdict::unknown || findings.is_open) return exit_unknown;
  return findings.verdict == Verdict::none ? exit_no : exit_yes;
}

}  // namespace

bool report_miss(const Graph& graph, const std::optional<std::string>& selector, const Selection& selection) {
  if (!selector || !selection.endpoints.empty()) return false;
  if (!selection.hint.empty()) complain(fmt::format("nothing in the run matches '{}'", *selector), selection.hint);
  return !selection.may_be_empty && graph.kind != RunKind::imported;
}

Findings ask_one_run(const Graph& graph, const std::string& run, const Question& question) {
  const Selection source = question.source ? select(graph, *question.source, Role::source) : Selection();
  const Selection target = question.target ? select(graph, *question.target, Role::target) : Selection();
  const bool source_is_wrong = report_miss(graph, question.source, source);
  Findings findings{.question = question, .run = run};
  findings.is_mistake = report_miss(graph, question.target, target) || source_is_wrong;
  if (findings.is_mistake) return findings;

  Answer& found = findings.answers.emplace_back(Answer{.graph = graph, .run = run});
  if (question.source) {
    found.trace = question.target ? weighed_path(graph, source, target) : weighed_impact(graph, source);
  } else {
    found.trace = weighed_why(graph, target);
  }
  for (const Endpoint& endpoint : target.endpoints) found.targets.push_back(endpoint.node);
  findings.verdict = found.trace.verdict;
  return findings;
}

Graph load_graph(Store& store, const RunSummary& run, Retyping retyping) {
  Progress progress("Reading the run");
  return read_graph(store, run, retyping, [&](Sequence done) { progress.update(done, run.events); });
}

std::vector<Parameter> tracing_parameters(std::vector<Parameter> positionals) {
  std::vector<Parameter> parameters = std::move(positionals);
  parameters.push_back(across_runs_flag());
  parameters.push_back(flag("--all", "Name every file: fold neither system files, dependencies nor long lists"));
  parameters.push_back(option("--format", "FORMAT", "text (the default), json, svg, dot or prov (W3C PROV-JSON)"));
  parameters.push_back(json_flag());
  return parameters;
}

std::string with_selector_help(const std::string& details) {
  return details +
         "\n\nSelectors:\n"
         "  file:GLOB, or a bare path   files, or all in a folder; relative to the workspace, or absolute\n"
         "  file:PATH@N                 the file as it stood after action N\n"
         "  file:PATH:LINE              one line of it, or with FIRST-LAST several\n"
         "  db:TABLE, db:TABLE.COLUMN   a table, a column or a Redis key; globs and qualifiers are allowed\n"
         "  proc:GLOB                   processes, by their program's name or path\n"
         "  action:N                    what action N was given and what it returned\n"
         "  net:HOST[:PORT]             a network peer, by name or address; net:* is any outside the run\n"
         "  env:NAME                    a variable given to the run\n"
         "  value:@FILE                 the secret in FILE, wherever it appears, plainly or encoded";
}

int answer(const Arguments& arguments, const std::optional<std::string>& run, const Question& question) {
  const std::string format = chosen_format(arguments);
  const Folding folding = arguments.has("--all") ? Folding::off : Folding::on;
  Store store(arguments.store());
  const std::optional<RunSummary> named = run ? std::optional(store.find_run(*run)) : std::nullopt;
  if (named && named->state == RunState::interrupted) {
    complain(fmt::format("run {} was interrupted", named->id),
             "its record is whole up to the last action that returned, and may lack what came after");
  }
  if (named && !arguments.has("--across-runs")) {
    const Graph graph = load_graph(store, *named);
    return present(store, ask_one_run(graph, named->id, question), format, folding);
  }
  RunSet runs(store, named, [&](const RunSummary& each) { return load_graph(store, each); });
  if (!named) return present(store, ask_about_disk(runs, *question.target), format, folding);
  return present(store, ask_across(runs, runs.timeline().index_of(named->id), question), format, folding);
}

}  // namespace backtrail
