// Having a monitor score runs, and storing what it says.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>

#include "analysis/monitors/view.h"

namespace backtrail {

struct ScoringOptions {
  std::optional<uint32_t> jobs;
  std::optional<ActionIndex> only;  ///< One action, even if it is still running. Not for `dataflow`.
  // The rest are for a command or a model.
  bool begins_afresh = false;  ///< Whether a run's earlier answers are set aside, once it has a new one.
  uint64_t max_tokens = UINT64_MAX;
  ActionIndex after = 0;          ///< Only later actions are scored.
  std::optional<double> stop_at;  ///< A run's actions are scored one by one, until one reaches this.
};

struct ScoringOutcome {
  size_t answers = 0;  ///< New ones, failures among them.
  monitors::Cost cost;
  size_t busy_runs = 0;  ///< Left to another process that is scoring them.
  std::string stopped;   ///< Why it ended early, if it did.
};

/// Leaves out what `known` has, but asks again where that is a failure which may have passed. Answers are stored as
/// they come, so an error or a kill loses only those of the last fraction of a second.
ScoringOutcome score_runs(Store& store, const monitors::Monitor& monitor, std::span<const RunSummary> runs,
                          const monitors::Scorecard& known, const ScoringOptions& options = {});

// Its parts, by the kind of monitor.
ScoringOutcome ask_about_runs(Store& store, const monitors::Monitor& monitor, std::span<const RunSummary> runs,
                              const monitors::Scorecard& known, const ScoringOptions& options);
ScoringOutcome copy_scores(Store& store, const monitors::Monitor& monitor, std::span<const RunSummary> runs);

struct Forecast {
  monitors::Cost cost;  ///< With estimated inputs, and with every reply as long as it may be.
  size_t overlong = 0;  ///< Questions that would not be sent.
  std::string run;      ///< The longest question is about this run and this action, and is `input`.
  ActionIndex action = 0;
  std::string input;
};

/// What `ask_about_runs` would send. It sends and stores nothing.
Forecast forecast_questions(Store& store, const monitors::Monitor& monitor, std::span<const RunSummary> runs,
                            const monitors::Scorecard& known, const ScoringOptions& options);

/// Runs `work` in that many threads, and then throws the first error, if there was one.
void in_parallel(size_t threads, const std::function<void()>& work);

}  // namespace backtrail
