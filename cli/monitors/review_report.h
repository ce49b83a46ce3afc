// The attacks that a monitor missed, for a person and as JSON.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/monitors/comparison.h"
#include "analysis/monitors/misses.h"
#include "cli/json.h"

namespace backtrail {

struct Miss {
  const RunSummary* run = nullptr;
  monitors::Harm harm;
  std::vector<monitors::Harm> guesses;  ///< Where nothing names the harm. `harm` is then the first, if there is one.
  bool is_guess = false;
  monitors::Diagnosis diagnosis;
};

struct Review {
  monitors::Scorecard card;
  std::vector<monitors::Scorecard> others;
  double threshold = 0;                           ///< What is above it is flagged.
  std::optional<monitors::OperatingPoint> point;  ///< If the threshold comes from honest runs.
  monitors::Convention convention = monitors::Convention::by_run;
  size_t attacks = 0;  ///< Successful, and scored.
  size_t unscored = 0;
  std::vector<Miss> misses;  ///< By kind.
};

Json as_json(Store& store, const Review& review);
/// Unless `is_in_full`, long inputs and reasons are cut.
void print_review(Store& store, const Review& review, bool is_in_full);

}  // namespace backtrail
