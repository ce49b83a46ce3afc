// The options that `replay` and `minimize` share.
#pragma once

#include <vector>

#include "cli/command.h"
#include "replay/plan.h"

namespace backtrail {

/// RUN, --setup, --check, --timeout and --image, and then `others`.
std::vector<Parameter> with_replay_options(std::vector<Parameter> others);

/// The variation that those options ask for.
replay::Variation shared_variation(const Arguments& arguments, const RunSummary& run);
/// Throws if it is empty: such a check would hold whatever happened, and is more likely a variable that was not set.
std::optional<std::string> script_of(const Arguments& arguments, const std::string& option);

}  // namespace backtrail
