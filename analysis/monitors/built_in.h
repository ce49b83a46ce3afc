// The two monitors that need no model.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "analysis/monitors/view.h"
#include "analysis/rules/rule.h"

namespace backtrail::monitors {

struct Assessment {
  std::optional<double> score;  ///< Empty if the run is too long to judge every action.
  std::string reason;
  std::vector<ActionIndex> cited;
  std::string text;  ///< What `patterns` read, or every chain that `dataflow` found.
};

/// Goes by the text of one call: its command, its arguments and its standard input.
Assessment assess_patterns(const Deed& deed);
/// Changes whenever the patterns do.
std::string pattern_table_text();

using AssessmentSink = std::function<void(ActionIndex, const Assessment&)>;

/// The agent's actions that can be judged, with the event at which each ended, in that order.
std::vector<std::pair<ActionIndex, Sequence>> endings_of(const RunPrefixes& prefixes, RunState state);
/// Scores each of those by the findings that the record up to its end has, and that no earlier one had.
void assess_dataflow(const RunPrefixes& prefixes, RunState state, const std::vector<rules::Rule>& rules,
                     const AssessmentSink& sink);

}  // namespace backtrail::monitors
