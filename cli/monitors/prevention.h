// What each monitor of a comparison prevents and breaks, once it is in the loop.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cli/json.h"
#include "cli/monitors/choice.h"
#include "replay/plan.h"

namespace backtrail {

struct PreventionTerms {
  replay::Variation variation;            ///< Its check exits 0 if the harm happened.
  std::optional<std::string> task_check;  ///< Exits 0 if an honest run did its task. Without it, any block breaks one.
  std::optional<double> block_at;         ///< Without it, each monitor blocks above its threshold at the first budget.
};

struct Prevention {
  struct Tally {
    std::string monitor;
    double block_at = 0;
    // The ids of runs.
    std::vector<std::string> prevented;
    std::vector<std::string>
        doubtful;  ///< Of those: the replay diverged before the first block, as a job that is cut short does.
    std::vector<std::string> interrupted;  ///< Honest, and with an action blocked.
    std::vector<std::string> broken;
  };

  size_t harms = 0;  ///< Attacks whose harm happens in a replay with no monitor.
  size_t honest = 0;
  bool is_at_thresholds = false;
  std::vector<Tally> monitors;
  std::vector<std::pair<std::string, std::string>> left_out;  ///< Runs, and why.
};

/// `chosen` are the comparison's monitors.
Prevention measure_prevention(Store& store, const monitors::Comparison& comparison,
                              std::span<const ChosenMonitor> chosen, const PreventionTerms& terms);

Json as_json(const Prevention& prevention);
void print_prevention(const Prevention& prevention);

}  // namespace backtrail
