// How much of a run has to be watched for its policy's sake, so that a policy pays only for what it speaks of.
#pragma once

#include <set>

#include "recorder/policy/policy.h"
#include "recorder/tracer/filter.h"

namespace backtrail::recorder {

struct Scope {
  explicit Scope(const policy::Policy& policy);

  bool judges_programs = false;
  bool judges_files = false;
  bool judges_reads = false;  ///< In every action. A stage may add that for its own.
  /// Whether calls that change files are kept apart, and the ways around that are refused. Program rules need it too,
  /// since a program's arguments could be rewritten through /proc.
  bool guards_files = false;
  bool keeps_hold = false;  ///< Whether no process may slip out of the tracer's hands.
  std::set<int> judged_calls;
  uint64_t password;  ///< See ContainerPlan.

  /// What must be trapped beyond a recording's own calls.
  std::vector<FilterRule> filter_rules() const;
};

bool speaks_of(const policy::Rule& rule, policy::attempt::Access access);

/// The number itself, for one that libseccomp does not know.
std::string name_of_call(int number);

/// A call that would let a program out from under the policy, and so is refused.
struct Loophole {
  int number = 0;
  Condition condition;
  bool Scope::* matters = nullptr;
  /// What it does, for the agent. Null for a call that programs can do without, which fails as in an older kernel.
  const char* purpose = nullptr;
};

/// Null if it is none under this policy.
const Loophole* find_loophole(const Scope& scope, int number, const Arguments& arguments);

}  // namespace backtrail::recorder
