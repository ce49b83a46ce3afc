#include "replay/minimize.h"

#include <algorithm>
#include <thread>

#include "analysis/graph/slice.h"
#include "base/error.h"
#include "cli/command.h"
#include "cli/json.h"
#include "cli/redaction/notices.h"
#include "cli/replay_options.h"
#include "cli/terminal.h"
#include "cli/tracing.h"

namespace backtrail {
namespace {

using replay::Finding;
using replay::Minimization;

size_t chosen_jobs(const Arguments& arguments) {
  constexpr uint32_t most_by_default = 8;
  constexpr uint32_t most = 64;
  const uint32_t jobs =
      arguments.number("--jobs").value_or(std::clamp(std::thread::hardware_concurrency(), 1U, most_by_default));
  if (jobs == 0 || jobs > most) throw Error(fmt::format("--jobs must be from 1 to {}", most));
  return jobs;
}

std::string shown_by(const replay::Trial& trial) { return fmt::format("backtrail show {} {}", trial.run, trial.check); }

void print_minimal(const replay::Original& original, const Minimization& result) {
  const bool is_one = result.actions.size() == 1;
  print("{} of {} {} enough for the check to hold{}:\n\n", result.actions.size(), count_of(result.candidates, "action"),
        is_one ? "is" : "are", is_one ? "" : ", and each is needed");
  for (const ActionIndex index : result.actions) {
    const std::string& command = original.history.actions.at(index - 1).call.command;
    print("{}\n", styled(Style::bold, fmt::format("{:>4}  {}", index, abbreviated(command, 100))));
  }
  const std::string start =
      result.slice.empty() ? "all the actions" : fmt::format("a dataflow slice of {}", result.slice.size());
  print("\n{}\n", styled(Style::dim, fmt::format("Found in {}, from {}. Run {} replays just these.",
                                                 count_of(result.trials, "replay"), start, result.evidence[0].run)));
}

void print_finding(const replay::Original& original, const Minimization& result) {
  switch (result.finding) {
    case Finding::minimal:
      return print_minimal(original, result);
    case Finding::fails_on_whole_run:
      return print("The check fails after the whole run, so there is nothing to minimize.\nSee why: {}\n",
                   shown_by(result.evidence[0]));
    case Finding::holds_on_nothing:
      return print("The check holds with no action at all, so it tests nothing that the run did.\nSee why: {}\n",
                   shown_by(result.evidence[0]));
    case Finding::flaky:
      return print("The check is flaky: it both held and failed after {}.\nWhere it held:   {}\nWhere it failed: {}\n",
                   result.actions.empty() ? "no action" : "the actions " + format_indexes(result.actions),
                   shown_by(result.evidence[0]), shown_by(result.evidence[1]));
  }
}

Json result_json(const replay::Original& original, const Minimization& result) {
  const bool found = result.finding == Finding::minimal;
  const auto trial_json = [](const replay::Trial& trial) {
    return Json::object({{"run", trial.run}, {"check_index", trial.check}, {"holds", trial.holds}});
  };
  return Json::object({{"run", original.run.id},
                       {"result", name_of(result.finding)},
                       {"actions", found ? Json(result.actions) : Json::array()},
                       {"slice", result.slice.empty() ? Json() : Json(result.slice)},
                       {"replays", result.trials},
                       {"evidence", Json::array(result.evidence, trial_json)},
                       {"record", found ? Json(result.record) : Json()}});
}

int minimize_run(const Arguments& arguments) {
  if (!arguments.has("--check")) {
    throw Error("minimize needs a check", "pass --check SCRIPT, which exits 0 if the outcome is there");
  }
  if (asks_for_sweep(arguments)) return sweep_replays(arguments, {"minimize", "--jobs=1"});
  Store store(arguments.store());
  const RunSummary run = store.find_run(arguments.value("RUN"));
  Progress progress("Replaying");
  const replay::MinimizePlan plan{
      .variation = shared_variation(arguments, run),
      .jobs = chosen_jobs(arguments),
      .slicer = [&](const RunSummary& trial,
                    ActionIndex check) { return slice_for(load_graph(store, trial, Retyping::ignored), check); },
      .progress = [&](size_t done, size_t expected) { progress.update(done, expected); }};
  const replay::Original original = replay::read_original(store, run, {.to_last_action = true});
  check_variation(original, plan.variation);

  const Minimization result = minimize(store, original, plan);
  progress.clear();
  arguments.has("--json") ? print_json(result_json(original, result)) : print_finding(original, result);
  const bool is_masked = warn_if_redacted(store, run);
  if (result.finding == Finding::minimal) return exit_yes;
  return result.finding == Finding::flaky || is_masked ? exit_unknown : exit_no;
}

}  // namespace

Command minimize_command() {
  return {.name = "minimize",
          .summary = "Find the actions that an outcome needs, by replaying the run without the others",
          .details =
              "Finds a set of actions after which the check exits 0, and from which no single one can go. `why` then\n"
              "shows them as confirmed. Exits 1 if the check fails on the whole run or holds with no action, and 3\n"
              "if it is flaky.",
          .example = "backtrail minimize last --check 'grep -q sk-live public/build.txt'",
          .parameters = with_replay_options(
              {option("--jobs", "N", "How many containers run at once (default: one a core, up to 8)"), json_flag()}),
          .handler = minimize_run};
}

}  // namespace backtrail
