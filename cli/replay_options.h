// The options that `replay` and `minimize` share.
#pragma once

#include <vector>

#include "cli/command.h"
#include "replay/plan.h"

namespace backtrail {

/// RUN..., --setup, --check, --timeout and --image, then `others`, and then the options of a sweep.
std::vector<Parameter> with_replay_options(std::vector<Parameter> others);

/// Whether the command is for many runs, however many turn out to be selected. Throws if it is for none.
bool asks_for_sweep(const Arguments& arguments);
/// Runs `words`, with the options above, on each of the runs. Returns the exit status.
int sweep_replays(const Arguments& arguments, std::vector<std::string> words);

/// The variation that those options ask for.
replay::Variation shared_variation(const Arguments& arguments, const RunSummary& run);
/// Throws if it is empty: such a check would hold whatever happened, and is more likely a variable that was not set.
std::optional<std::string> script_of(const Arguments& arguments, const std::string& option);

}  // namespace backtrail
