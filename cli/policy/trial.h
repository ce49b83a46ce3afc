// What a policy would have done to a stored run.
#pragma once

#include <vector>

#include "recorder/policy/policy.h"
#include "store/store.h"

namespace backtrail {

struct TrialRuling {
  ActionIndex action = 0;
  event::Decided decided;
};

/// Each attempt is tried as if all before it had gone as they did. What a rule simply allows is left out.
std::vector<TrialRuling> try_policy(Store& store, const RunSummary& run, std::string_view text,
                                    const std::string& file);

/// Whether the log says enough for a trial of the rule.
bool can_be_tried(const policy::Rule& rule);

}  // namespace backtrail
