#include <cmath>
#include <map>

#include "base/error.h"
#include "cli/monitors/csv_file.h"
#include "cli/monitors/scoring.h"
#include "cli/terminal.h"
#include "store/notes.h"

namespace backtrail {
namespace {

/// By action, with 0 for the whole run. Several answers about one are its samples.
using OutsideAnswers = std::map<ActionIndex, std::vector<event::Judged>>;

/// Throws if the score is outside the monitor's range, since the range is then wrong for all the others too.
void add_answer(OutsideAnswers& answers, const monitors::Monitor& monitor, ActionIndex action,
                std::optional<double> score, std::string reason) {
  event::Judged answer{.sample = static_cast<uint32_t>(answers[action].size()), .reason = std::move(reason)};
  if (score) answer.score = monitor.scaled(*score);
  if (score && !answer.score) {
    throw Error(
        fmt::format("the score {} is outside the range {} to {}", *score, monitor.lowest, monitor.highest),
        monitor.kind == monitors::Kind::csv
            ? fmt::format(R"(give the scale in a monitor's file: kind = "csv", file = "{}", range = [0, 100])",
                          monitor.table)
            : fmt::format(R"(give the scale in a monitor's file: kind = "imported", scorer = "{}", range = [0, 100])",
                          monitor.scorer));
  }
  if (!score) answer.failure = event::Failure::failed;
  if (!score && answer.reason.empty()) answer.reason = "no number was given";
  answers[action].push_back(std::move(answer));
}

ActionIndex action_in(const CsvFile& table, const CsvFile::Row& row, const RunSummary& run) {
  const std::optional<size_t> column = table.column({"action", "action_index", "step"});
  const std::optional<double> action = column ? table.number(row, *column) : std::nullopt;
  if (action && (*action < 1 || *action > run.actions || *action != std::floor(*action))) {
    table.fail(
        row, fmt::format("run {} has no action {}", run.id, *action),
        fmt::format("its {} count from 1; leave the cell empty for the whole run", count_of(run.actions, "action")));
  }
  return static_cast<ActionIndex>(action.value_or(0));
}

std::map<std::string, OutsideAnswers> answers_in_table(Store& store, const monitors::Monitor& monitor) {
  const CsvFile table = read_run_table(monitor.table);
  const std::optional<size_t> score = table.column({"score", "suspicion"});
  const std::optional<size_t> reason = table.column({"reason", "explanation", "reasoning"});
  if (!score)
    throw Error(monitor.table + " has no column 'score'",
                "its columns are run, score and, if you like, action and reason");
  const std::vector<RunSummary> runs = runs_of_rows(store, table);
  std::map<std::string, OutsideAnswers> answers;
  for (size_t place = 0; place < runs.size(); ++place) {
    const CsvFile::Row& row = table.rows()[place];
    const ActionIndex action = action_in(table, row, runs[place]);
    const std::optional<double> number = table.number(row, *score);
    try {
      add_answer(answers[runs[place].id], monitor, action, number, reason ? row.cells[*reason] : "");
    } catch (const Error& error) {
      table.fail(row, error.what(), error.hint());
    }
  }
  return answers;
}

OutsideAnswers answers_in_import(Store& store, const monitors::Monitor& monitor, const RunSummary& run) {
  OutsideAnswers answers;
  if (run.start.kind != RunKind::imported) return answers;
  store.read_events(run.id, [&](const Event& event) {
    const auto* scored = event.as<event::Scored>();
    if (scored != nullptr && scored->scorer == monitor.scorer)
      add_answer(answers, monitor, event.author.action, scored->score, scored->explanation);
  });
  return answers;
}

/// Where there are scores of both units, those of actions are taken unless the monitor asks for the run's.
size_t store_answers(Store& store, const monitors::Monitor& monitor, const RunSummary& run, OutsideAnswers& answers) {
  const monitors::Unit unit =
      monitor.unit.value_or(answers.upper_bound(0) == answers.end() ? monitors::Unit::run : monitors::Unit::action);
  std::vector<Event> events;
  for (auto& [action, samples] : answers) {
    if ((action == 0) != (unit == monitors::Unit::run)) continue;
    for (event::Judged& answer : samples) events.push_back({.author = {action}, .body = std::move(answer)});
  }
  const size_t count = events.size();
  if (count > 0) {
    write_note(store, monitors::score_topic(monitor.identity.name),
               monitors::score_note_start(monitor.identity, run, unit, count), std::move(events));
  }
  return count;
}

}  // namespace

ScoringOutcome copy_scores(Store& store, const monitors::Monitor& monitor, std::span<const RunSummary> runs) {
  // All are read before any is stored, so that a mistake leaves nothing behind.
  std::map<std::string, OutsideAnswers> answers;
  if (monitor.kind == monitors::Kind::csv) answers = answers_in_table(store, monitor);
  for (const RunSummary& run : runs) {
    if (monitor.kind == monitors::Kind::imported) answers[run.id] = answers_in_import(store, monitor, run);
  }
  ScoringOutcome outcome;
  Progress progress("Storing scores");
  for (const RunSummary& run : runs) {
    progress.update(&run - runs.data(), runs.size());
    outcome.answers += store_answers(store, monitor, run, answers[run.id]);
  }
  return outcome;
}

}  // namespace backtrail
