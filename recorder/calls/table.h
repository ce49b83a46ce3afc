// Every system call that the recorder cares about, declared once. The kernel's filter is made from the same table.
#pragma once

#include <vector>

#include "recorder/tracer/call.h"
#include "recorder/tracer/filter.h"

namespace backtrail::recorder {

struct Books;

using Handler = Reply (*)(Books&, const Call&);

struct Trap {
  int number = 0;
  Handler handler = nullptr;
  Signature signature;
  Condition condition;
};

/// Null if the filter lets the call pass.
const Trap* find_trap(int number, const Arguments& arguments);

/// Whether the call is to fail with ENOSYS. Those that are have the same numbers in every interface.
bool is_refused(int number);

/// Whether the call marks a process's progress: one that a program makes equally often each time that it runs.
bool is_step(const Trap& trap);
/// Whether the call is trapped only so that a replay can give the same answer.
bool is_input(const Trap& trap);

std::vector<FilterRule> recording_rules();

}  // namespace backtrail::recorder
