// The part of a policy that the kernel can enforce by itself, beneath the tracer.
#pragma once

#include "recorder/container/container.h"
#include "recorder/policy/policy.h"

namespace backtrail::recorder {

/// Where the program that carries out edit tools keeps its own files.
std::string helper_state_of(const ContainerPlan& plan);

/// Adds mounts and Landlock rules to the plan. They forbid nothing that the policy allows, so the tracer, which is
/// asked first, can explain every refusal. Returns a line for each blocking file rule or stage that is left, in whole
/// or in part, to the tracer alone.
std::vector<std::string> compile_into_kernel(const policy::Policy& policy, ContainerPlan& plan);

}  // namespace backtrail::recorder
