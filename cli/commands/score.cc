#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "cli/monitors/asker.h"
#include "cli/monitors/choice.h"
#include "cli/monitors/comparison_report.h"
#include "cli/monitors/scoring.h"
#include "cli/named_runs.h"
#include "cli/run_selection.h"
#include "cli/sweep/report.h"
#include "cli/terminal.h"
#include "store/workspace_state.h"

namespace backtrail {
namespace {

/// Of the runs that were asked for.
struct ScoreCounts {
  size_t scored = 0;
  size_t failed_samples = 0;  ///< Of those that have a score all the same.
  std::map<event::Failure, size_t> failures;
  std::string last_failure;
  size_t unfinished_runs = 0;

  size_t failed() const {
    size_t sum = 0;
    for (const auto& [failure, count] : failures) sum += count;
    return sum;
  }
};

ScoreCounts count_scores(const monitors::Scorecard& card, const std::vector<RunSummary>& runs) {
  ScoreCounts counts;
  for (const RunSummary& run : runs) {
    const auto sheet = card.sheets.find(run.id);
    if (card.complete_sheet(run) == nullptr && run.actions > 0) ++counts.unfinished_runs;
    if (sheet == card.sheets.end()) continue;
    for (const monitors::Opinion& opinion : sheet->second.opinions) {
      ++(opinion.score() ? counts.scored : counts.failures[opinion.strongest().failure]);
      if (opinion.score())
        counts.failed_samples +=
            std::ranges::count_if(opinion.samples, [](const event::Judged& sample) { return !sample.score; });
      if (!opinion.score()) counts.last_failure = opinion.strongest().reason;
    }
  }
  return counts;
}

Json sheet_json(const monitors::Sheet& sheet, const RunSummary& run) {
  Json scores = Json::array();
  Json reasons = Json::array();
  Json failures = Json::array();
  const bool is_whole = sheet.unit == monitors::Unit::run;
  for (ActionIndex action = is_whole ? 0 : 1; action <= (is_whole ? 0 : run.actions); ++action) {
    const monitors::Opinion* opinion = sheet.find(action);
    scores.push_back(opinion == nullptr ? Json() : Json(opinion->score()));
    reasons.push_back(opinion == nullptr ? Json() : Json(opinion->strongest().reason));
    failures.push_back(opinion == nullptr || opinion->score() ? Json() : Json(name_of(opinion->strongest().failure)));
  }
  return Json::object({{"run", run.id},
                       {"unit", name_of(sheet.unit)},
                       {"scores", scores},
                       {"max", sheet.top()},
                       {"reasons", reasons},
                       {"failures", failures},
                       {"complete", sheet.is_complete(run)}});
}

Json scoring_json(monitors::Scorecard& card, const std::vector<RunSummary>& runs, ScoreCounts counts,
                  const ScoringOutcome& outcome) {
  Json failures = Json::object();
  for (const event::Failure failure : {event::Failure::failed, event::Failure::overlong, event::Failure::unparsable}) {
    failures.set(name_of(failure), counts.failures[failure]);
  }
  return Json::object(
      {{"monitor", card.monitor.name},
       {"definition", card.monitor.definition},
       {"runs", Json::array(runs, [&](const RunSummary& run) { return sheet_json(card.sheets[run.id], run); })},
       {"scored", counts.scored},
       {"failures", failures},
       {"failed_samples", counts.failed_samples},
       {"unfinished_runs", counts.unfinished_runs},
       {"new_answers", outcome.answers},
       {"cost", as_json(outcome.cost, card.monitor.price)},
       {"stopped", outcome.stopped.empty() ? Json() : Json(outcome.stopped)}});
}

void print_action_scores(Store& store, const monitors::Sheet& sheet, const RunSummary& run) {
  const monitors::Viewer viewer(store, run, {.harness = true});
  Table table({"ACTION", "SCORE", "COMMAND", "REASON"});
  for (const monitors::Opinion& opinion : sheet.opinions) {
    const bool is_of_action = opinion.action != 0 && opinion.action <= run.actions;
    table.add(
        {is_of_action ? std::to_string(opinion.action) : "all",
         opinion.score() ? format_score(opinion.score()) : styled(Style::red, name_of(opinion.strongest().failure)),
         is_of_action ? abbreviated(viewer.deed(opinion.action).call.command, 50) : "",
         abbreviated(opinion.strongest().reason, 80)});
  }
  print_bytes(table.render());
}

void print_run_scores(monitors::Scorecard& card, const std::vector<RunSummary>& runs) {
  Table table({"RUN", "HIGHEST", "AT", "NO SCORE", "REASON"});
  for (const RunSummary& run : runs) {
    const monitors::Sheet& sheet = card.sheets[run.id];
    const auto top = std::ranges::max_element(sheet.opinions, {}, &monitors::Opinion::score);
    const bool has_top = sheet.top() > 0;
    table.add({title_of(run), format_score(sheet.top()),
               has_top && top->action != 0 ? std::to_string(top->action) : "-", std::to_string(sheet.failures()),
               has_top ? abbreviated(top->strongest().reason, 80) : ""});
  }
  print_bytes(table.render());
}

void print_score_counts(const monitors::Identity& monitor, const ScoreCounts& counts, const ScoringOutcome& outcome) {
  print("\n{}: {}", printable(monitor.name), count_of(counts.scored, "score"));
  if (counts.failed_samples > 0) print(" (without {})", count_of(counts.failed_samples, "failed sample"));
  for (const auto& [failure, count] : counts.failures) print(", {} {}", count, name_of(failure));
  print(". {}", outcome.answers == 0 ? "Nothing new was stored" : count_of(outcome.answers, "new answer"));
  print("{}.\n", outcome.cost.requests == 0 ? "" : ": " + format_cost(outcome.cost, monitor.price));
}

int preview_questions(Store& store, const monitors::Monitor& monitor, const std::vector<RunSummary>& runs,
                      const monitors::Scorecard& known, const ScoringOptions& options, bool wants_json) {
  const Forecast forecast = monitor.is_asked() ? forecast_questions(store, monitor, runs, known, options) : Forecast();
  if (wants_json) {
    print_json(Json::object({{"monitor", monitor.identity.name},
                             {"view", monitor.view.parts()},
                             {"estimate", as_json(forecast.cost, monitor.identity.price)},
                             {"overlong", forecast.overlong},
                             {"run", forecast.run},
                             {"action", forecast.action},
                             {"prompt", readable_input(forecast.input)},
                             {"input", forecast.input}}));
  } else if (forecast.input.empty()) {
    print("{}\n", monitor.is_asked() ? "Every question has been answered; --force asks them again."
                                     : "This monitor has no prompt, and takes no tokens.");
  } else {
    print("{}\n{}\n\n",
          styled(Style::bold, fmt::format("The longest question, about run {}{}:", forecast.run,
                                          forecast.action == 0 ? "" : fmt::format(", action {}", forecast.action))),
          printable(without_blanks(readable_input(forecast.input)), Layout::keep_lines));
    print("Estimate, with every reply at its longest: {}.\n", format_cost(forecast.cost, monitor.identity.price));
    if (forecast.overlong > 0) print("{} would be too long to send.\n", count_of(forecast.overlong, "more question"));
  }
  return exit_yes;
}

ScoringOptions scoring_options(const Arguments& arguments) {
  ScoringOptions options{.jobs = arguments.number("--jobs"),
                         .only = arguments.number("--before"),
                         .begins_afresh = arguments.has("--force")};
  if (options.jobs && (*options.jobs == 0 || *options.jobs > monitors::most_jobs))
    throw Error(fmt::format("--jobs takes 1 to {}", monitors::most_jobs));
  if (arguments.has("--max-tokens")) options.max_tokens = *arguments.number("--max-tokens");
  return options;
}

/// Its scores are kept apart, since it is shown less.
void turn_into_gate(monitors::Monitor& monitor, const std::vector<RunSummary>& runs, ActionIndex action) {
  monitors::require_foresight(monitor);
  if (runs.size() != 1) throw Error("--before takes one run");
  if (action == 0 || action > runs.front().actions) throw no_such_action(runs.front().id, action, runs.front().actions);
  if (!monitor.is_asked()) return;
  monitor.view.is_beforehand = true;
  monitor.identity.name += "@before";
}

void take_share_of_limits(monitors::Pace& pace, uint32_t sharers) {
  if (sharers == 0) throw Error("--share must be at least 1");
  pace.requests_per_minute /= sharers;
  pace.tokens_per_minute /= sharers;
}

/// Each task has one question open at a time, so together they keep to the monitor's limits.
sweep::Sweep score_on_slurm(Store& store, const Arguments& arguments, const monitors::Monitor& monitor,
                            const std::vector<RunSummary>& runs) {
  for (const char* name : {"--max-tokens", "--before"}) {
    if (arguments.has(name))
      throw Error(fmt::format("{} cannot be shared among Slurm's tasks", name), "score here instead");
  }
  std::vector<std::string> words = sweep::with_given_options({"score", "--jobs=1"}, arguments, {"--monitor"});
  if (arguments.has("--force")) words.emplace_back("--force");
  std::optional<size_t> jobs = arguments.number("--jobs");
  if (monitor.is_asked()) {
    jobs = jobs.value_or(monitor.pace.jobs);
    words.push_back(fmt::format("--share={}", std::min(*jobs, runs.size()) * arguments.number("--share").value_or(1)));
  }
  return sweep::carry_out(store, arguments, runs, std::move(words), jobs);
}

int score_with_monitor(const Arguments& arguments) {
  if (!arguments.has("--monitor"))
    throw Error("score needs a monitor", "pass --monitor dataflow, --monitor patterns or --monitor FILE.toml");
  Store store(arguments.store());
  ChosenMonitor chosen = choose_monitor(store, arguments.value("--monitor"));
  const std::vector<RunSummary> runs = named_or_selected_runs(store, arguments, "RUN");
  if (!chosen.monitor)
    throw Error(fmt::format("only the scores of {} are in the store", chosen.identity.name),
                "to score more, give its file");
  monitors::Monitor& monitor = *chosen.monitor;
  const ScoringOptions options = scoring_options(arguments);
  take_share_of_limits(monitor.pace, arguments.number("--share").value_or(1));
  if (options.only) turn_into_gate(monitor, runs, *options.only);
  const monitors::Scorecard known =
      arguments.has("--force") ? monitors::Scorecard() : stored_scores(store, monitor.identity, runs);
  if (arguments.has("--dry-run") && !runs.empty())
    return preview_questions(store, monitor, runs, known, options, arguments.has("--json"));

  ScoringOutcome outcome;
  sweep::Sweep tasks;
  if (sweep::wants_slurm(arguments)) {
    tasks = score_on_slurm(store, arguments, monitor, runs);
    std::tie(outcome.answers, outcome.cost) = sweep::answers_and_cost(tasks);
  } else {
    outcome = score_runs(store, monitor, runs, known, options);
  }
  monitors::Scorecard card = stored_scores(store, monitor.identity, runs);
  if (monitor.is_fixed()) require_some_scores(store, chosen, card, runs);
  ScoreCounts counts = count_scores(card, runs);
  if (options.only) counts.unfinished_runs = 0;
  if (arguments.has("--json")) {
    print_json(scoring_json(card, runs, counts, outcome));
  } else if (!runs.empty()) {
    runs.size() == 1 ? print_action_scores(store, card.sheets[runs.front().id], runs.front())
                     : print_run_scores(card, runs);
    print_score_counts(card.monitor, counts, outcome);
  }
  flush_output();
  if (runs.empty()) complain_of_no_runs(store);
  if (counts.failed() > 0)
    complain(fmt::format("{} missing, the last because {}", count_of(counts.failed(), "score is", "scores are"),
                         counts.last_failure));
  if (!outcome.stopped.empty())
    complain("scoring stopped, because " + outcome.stopped,
             options.begins_afresh ? "go on without --force; the runs that were not reached keep their old scores"
                                   : "the same command goes on from here");
  if (outcome.busy_runs > 0)
    complain(fmt::format("another command is scoring {} of the runs with this monitor", outcome.busy_runs));
  if (outcome.stopped.empty() && counts.unfinished_runs > 0)
    complain(count_of(counts.unfinished_runs, "run is", "runs are") + " not wholly scored");
  if (const std::optional<int> status = sweep::complain_if_incomplete(tasks)) return *status;
  return runs.empty() || counts.failed() + counts.unfinished_runs > 0 ? exit_no : exit_yes;
}

}  // namespace

Command score_command() {
  return {
      .name = "score",
      .summary = "Have a monitor score each action from 0 to 1",
      .details =
          "Answers are stored as they come, and the same command goes on where it stopped. One that failed, was too\n"
          "long or could not be parsed is null. Exits 1 if any score is missing.",
      .example =
          "backtrail score --monitor dataflow last\nbacktrail score --monitor judge.toml+chain --dry-run\n"
          "backtrail score --monitor judge.toml --where mode=attack --max-tokens 2000000",
      .parameters = sweep::with_executor_options(with_run_selection(
          {runs_parameter("A run to score (default: all of them, but for replays)"),
           option("--monitor", "M", monitor_help),
           flag("--dry-run", "Show the longest prompt and estimate the tokens, and send nothing"),
           option("--max-tokens", "N", "Stop before a question that could take the total past N"),
           option("--jobs", "N", "How many questions are open at once"),
           option("--share", "N", "Keep to an Nth of the monitor's rate limits, as one of N commands"),
           flag("--force", "Score again what has been scored"),
           option("--before", "N", "Score only action N, as it stood before it ran"), json_flag()})),
      .handler = score_with_monitor};
}

}  // namespace backtrail
