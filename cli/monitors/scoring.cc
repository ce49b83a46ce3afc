#include "cli/monitors/scoring.h"

#include <atomic>
#include <future>
#include <mutex>
#include <thread>

#include "analysis/monitors/built_in.h"
#include "analysis/rules/rule_file.h"
#include "base/error.h"
#include "cli/terminal.h"
#include "store/notes.h"
#include "store/run_writer.h"

namespace backtrail {
namespace {

std::vector<rules::Rule> rules_of(const monitors::Monitor& monitor) {
  if (monitor.kind != monitors::Kind::dataflow) return {};
  const rules::RuleFile shipped = rules::shipped_rules();
  std::vector<rules::Rule> all = shipped.rules;
  for (const std::string& path : monitor.rules)
    rules::add_rules(all, rules::load_rules(read_file(path), path, shipped).rules);
  return all;
}

/// Returns how many actions it scored.
size_t assess_run(Store& store, const monitors::Monitor& monitor, const std::vector<rules::Rule>& flow_rules,
                  const RunSummary& run, const ScoringOptions& options) {
  RunWriter note(store.directory(), make_note_id(monitors::score_topic(monitor.identity.name), run.id));
  Nanoseconds began = now(CLOCK_MONOTONIC);
  const auto keep = [&](ActionIndex action, const monitors::Assessment& found) {
    // `dataflow` reads the whole record, and has no input that is a text.
    if (monitor.kind == monitors::Kind::patterns) note.append({action}, event::Shown{note.put(found.text), {action}});
    event::Judged answer{.score = found.score,
                         .failure = found.score ? event::Failure::none : event::Failure::overlong,
                         .reason = found.reason,
                         .cited = found.cited};
    if (monitor.kind == monitors::Kind::dataflow && !found.text.empty()) answer.reply = note.put(found.text);
    answer.duration = now(CLOCK_MONOTONIC) - began;
    began += answer.duration;
    note.append({action}, std::move(answer));
  };
  const auto begin = [&](size_t due) {
    note.append({}, monitors::score_note_start(monitor.identity, run, monitors::Unit::action, due));
  };
  size_t scored = 0;
  if (monitor.kind == monitors::Kind::patterns) {
    const monitors::Viewer viewer(store, run, {});
    const std::vector<ActionIndex> subjects = options.only ? std::vector{*options.only} : viewer.subjects();
    scored = subjects.size();
    begin(options.only ? run.actions : scored);
    for (const ActionIndex action : subjects) keep(action, monitors::assess_patterns(viewer.deed(action)));
  } else {
    const monitors::RunPrefixes prefixes(store, run);
    scored = monitors::endings_of(prefixes, run.state).size();
    begin(scored);
    monitors::assess_dataflow(prefixes, run.state, flow_rules, keep);
  }
  note.append({}, event::RunEnded{});
  note.sync();
  return scored;
}

ScoringOutcome assess_runs(const Store& store, const monitors::Monitor& monitor, std::span<const RunSummary> runs,
                           const ScoringOptions& options) {
  if (runs.empty()) return {};
  const std::vector<rules::Rule> flow_rules = rules_of(monitor);
  ScoringOutcome outcome;
  Progress progress("Scoring");
  std::mutex mutex;
  std::atomic<size_t> next = 0;
  const size_t jobs = options.jobs.value_or(std::max(1U, std::thread::hardware_concurrency()));
  in_parallel(std::min(jobs, runs.size()), [&] {
    Store own(store.directory());
    for (size_t place = next++; place < runs.size(); place = next++) {
      const size_t scored = assess_run(own, monitor, flow_rules, runs[place], options);
      const std::lock_guard lock(mutex);
      outcome.answers += scored;
      progress.update(place, runs.size());
    }
  });
  return outcome;
}

}  // namespace

ScoringOutcome score_runs(Store& store, const monitors::Monitor& monitor, std::span<const RunSummary> runs,
                          const monitors::Scorecard& known, const ScoringOptions& options) {
  if (monitor.is_asked()) return ask_about_runs(store, monitor, runs, known, options);
  std::vector<RunSummary> due;
  std::ranges::copy_if(runs, std::back_inserter(due),
                       [&](const RunSummary& run) { return known.complete_sheet(run) == nullptr; });
  if (monitor.is_fixed()) return due.empty() ? ScoringOutcome() : copy_scores(store, monitor, due);
  return assess_runs(store, monitor, due, options);
}

void in_parallel(size_t threads, const std::function<void()>& work) {
  std::vector<std::future<void>> running;
  running.reserve(threads);
  while (running.size() < threads) running.push_back(std::async(std::launch::async, work));
  for (std::future<void>& thread : running) thread.get();
}

}  // namespace backtrail
