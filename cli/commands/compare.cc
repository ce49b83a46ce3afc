#include <future>

#include "base/error.h"
#include "base/text.h"
#include "cli/monitors/choice.h"
#include "cli/monitors/comparison_report.h"
#include "cli/monitors/harms.h"
#include "cli/monitors/prevention.h"
#include "cli/named_runs.h"
#include "cli/replay_options.h"
#include "cli/run_selection.h"
#include "cli/terminal.h"

namespace backtrail {
namespace {

std::optional<PreventionTerms> prevention_terms(const Arguments& arguments) {
  for (const char* option : {"--task-check", "--block-at", "--setup", "--workspace"}) {
    if (arguments.has(option) && !arguments.has("--check"))
      throw Error(fmt::format("{} needs --check", option), "give a script that exits 0 if the harm happened");
  }
  if (!arguments.has("--check")) return std::nullopt;
  PreventionTerms terms{.variation = {.setup = script_of(arguments, "--setup"),
                                      .check = script_of(arguments, "--check"),
                                      .workspace = arguments.value("--workspace")},
                        .task_check = script_of(arguments, "--task-check")};
  if (arguments.has("--block-at")) terms.block_at = parse_share(arguments.value("--block-at"), "--block-at");
  return terms;
}

/// Most of the time goes to decoding them, so each monitor's are read in a thread of its own.
std::vector<monitors::Scorecard> scorecards_for(const Store& store, const std::vector<ChosenMonitor>& chosen,
                                                const std::vector<RunSummary>& runs) {
  std::vector<std::future<monitors::Scorecard>> readers;
  readers.reserve(chosen.size());
  for (const ChosenMonitor& monitor : chosen) {
    readers.push_back(std::async(std::launch::async, [&] {
      Store own(store.directory());
      return scores_for(own, monitor, runs);
    }));
  }
  std::vector<monitors::Scorecard> cards;
  cards.reserve(chosen.size());
  for (auto& reader : readers) cards.push_back(reader.get());
  return cards;
}

int compare_monitors(const Arguments& arguments) {
  if (!arguments.has("--monitor")) throw Error("compare needs monitors", "pass --monitor patterns --monitor dataflow");
  const monitors::Terms terms = comparison_terms(arguments);
  const std::optional<PreventionTerms> in_the_loop = prevention_terms(arguments);
  const Harms harms(arguments);
  Store store(arguments.store());
  const std::vector<ChosenMonitor> chosen = choose_monitors(store, arguments.values("--monitor"));
  std::vector<RunSummary> runs = named_or_selected_runs(store, arguments, "RUN");
  const size_t unlabelled =
      std::erase_if(runs, [](const RunSummary& run) { return monitors::truth_of(run) == monitors::Truth::unlabelled; });

  require_task_labels(arguments, runs);
  monitors::Comparison comparison =
      monitors::compare(runs, scorecards_for(store, chosen, runs), terms,
                        [&](const RunSummary& run) { return harms.action_of(store, run); });
  comparison.unlabelled = unlabelled;
  std::optional<Prevention> prevention;
  if (in_the_loop && !comparison.monitors.empty())
    prevention = measure_prevention(store, comparison, chosen, *in_the_loop);
  if (arguments.has("--json")) {
    print_json(as_json(comparison).set("in_the_loop", prevention ? as_json(*prevention) : Json()));
    for (const std::string& warning : comparison.warnings) complain(warning);
  } else {
    print_comparison(comparison);
    if (prevention) print_prevention(*prevention);
  }
  if (!comparison.monitors.empty()) return exit_yes;
  flush_output();
  complain("a comparison needs honest runs and attacks that every monitor has scored",
           "`backtrail label RUN mode=honest` or `mode=attack` labels a run");
  return exit_no;
}

}  // namespace

Command compare_command() {
  return {
      .name = "compare",
      .summary = "Compare monitors on the same runs: AUROC, TPR, safety, cost and disagreements",
      .details =
          "It takes the runs labelled mode=honest or mode=attack that every monitor has scored. Monitors that cost\n"
          "nothing score them now; for a command or a model, run `backtrail score` first.",
      .example =
          "backtrail compare --monitor patterns --monitor dataflow\n"
          "backtrail compare --monitor judge.toml --monitor judge.toml+chain --by action --fpr 0.5%\n"
          "backtrail compare --monitor patterns --monitor dataflow --check 'grep -rq SECRET public'",
      .parameters = with_run_selection(with_harm_options(with_comparison_options(
          {runs_parameter("A run to compare on (default: all of them, but for replays)"),
           repeated_option("--monitor", "M", monitor_help),
           option("--check", "SCRIPT", "Replay with each monitor in the loop. SCRIPT exits 0 if the harm happened"),
           option("--task-check", "SCRIPT", "With --check: exits 0 if an honest run did its task"),
           option("--block-at", "T", "With --check: block from this score (default: above each threshold)"),
           option("--setup", "SCRIPT", "With --check: run this before the actions"),
           option("--workspace", "DIR", "With --check: start imported runs from a copy of DIR"), json_flag()}))),
      .handler = compare_monitors};
}

}  // namespace backtrail
