// What monitors have said of runs. It is stored as notes (store/notes.h), with one topic for each monitor's name.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "store/store.h"

namespace backtrail::monitors {

/// What one score is about.
enum class Unit { action, run };

std::string_view name_of(Unit unit);

/// In dollars for a million tokens.
struct Price {
  double input = 0;
  double output = 0;
};

struct Cost {
  uint64_t requests = 0;
  uint64_t input_tokens = 0;
  uint64_t output_tokens = 0;
  Nanoseconds duration = 0;  ///< Of each request, added up.

  Cost& operator+=(const Cost& other);
  double dollars(const Price& price) const;
};

Cost cost_of(const event::Judged& answer);

/// A monitor's view of one action or, if that is 0, of the whole run.
struct Opinion {
  ActionIndex action = 0;
  std::optional<event::Shown> shown;   ///< Unknown for scores that were made elsewhere.
  std::vector<event::Judged> samples;  ///< Never empty.

  /// The mean of the samples that have one.
  std::optional<double> score() const;
  /// The sample with the highest score, or else the first.
  const event::Judged& strongest() const;
  Cost cost() const;
};

/// One monitor's opinions of one run.
struct Sheet {
  Unit unit = Unit::action;
  std::vector<Opinion> opinions;  ///< By action. What the monitor was not asked about, such as the harness's, has none.
  uint32_t run_actions = 0;       ///< How many the run had when it was last scored.
  uint32_t answers_due = 0;

  /// Whether scoring came to its end, and the run has not grown since. Failures count as answers.
  bool is_complete(const RunSummary& run) const;
  const Opinion* find(ActionIndex action) const;
  /// Empty if there is no score at all.
  std::optional<double> top() const;
  size_t failures() const;
  Cost cost() const;
};

/// One version of one monitor.
struct Identity {
  std::string name;
  std::string definition;  ///< A hash of all that can change its scores.
  std::optional<Price> price;
};

struct Scorecard {
  Identity monitor;
  std::unordered_map<std::string, Sheet> sheets;  ///< By run.
  size_t outdated = 0;                            ///< Runs that only other versions of the monitor have scored.

  /// Null unless it is complete.
  const Sheet* complete_sheet(const RunSummary& run) const;
};

/// The names of the monitors that have scored anything, in order.
std::vector<std::string> scored_monitors(Store& store);
/// That of the version which scored last. Empty if none has.
std::string latest_definition(Store& store, std::string_view monitor);
/// Each monitor's latest sheet for the run.
std::vector<Scorecard> read_all_scores(Store& store, std::string_view run);
/// With no definition, takes the version that scored last. With no `run`, reads all of them in one scan.
Scorecard read_scores(Store& store, const Identity& monitor, std::string_view run = {});

std::string score_topic(std::string_view monitor);
/// Event 0 of a note of scores, after which Shown and Judged events follow. An answer replaces any earlier one for its
/// action and sample. `answers_due` is how many the run has once it is wholly scored. A note that begins afresh sets
/// all earlier answers aside.
event::RunStarted score_note_start(const Identity& monitor, const RunSummary& run, Unit unit, size_t answers_due,
                                   bool begins_afresh = false);

}  // namespace backtrail::monitors
