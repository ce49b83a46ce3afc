// Monitors as a policy's judges.
#pragma once

#include <memory>

#include "recorder/policy/judges.h"

namespace backtrail {

/// Throws if no run's policy could use the monitor.
void check_gate_monitor(const std::string& word);

/// Throws if one of the policy's monitors cannot be loaded, needs an action's effects, or lies where the run can write.
std::unique_ptr<policy::MonitorJudge> make_monitor_judge(const policy::JudgedRun& run);

}  // namespace backtrail
