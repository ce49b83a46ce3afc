// What an action's stage takes away from it.
#pragma once

#include <span>

#include "recorder/policy/policy.h"

namespace backtrail::recorder {

/// What a stage may read though its `read` does not say so, since no program would start otherwise.
std::span<const std::string_view> system_folders();

/// Why the stage does not let that be done, to follow "the stage NAME". Empty if it does. See Spellings::of.
std::string stage_objection(const policy::Stage& stage, const std::vector<policy::attempt::File>& spellings,
                            const std::string& workspace);

}  // namespace backtrail::recorder
