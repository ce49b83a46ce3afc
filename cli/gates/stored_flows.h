// What flow rules would have been asked in a run that is over, by its graph.
#pragma once

#include <utility>
#include <vector>

#include "analysis/graph/graph.h"
#include "recorder/policy/policy.h"

namespace backtrail {

/// Each with the action that took the last step, or 0 if that was outside any, in the order of those.
std::vector<std::pair<ActionIndex, policy::attempt::Flow>> stored_flows(Graph graph, const policy::Policy& policy);

}  // namespace backtrail
