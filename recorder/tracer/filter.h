// The seccomp filter that brings chosen system calls to the tracer.
#pragma once

#include <linux/filter.h>

#include <cstdint>
#include <vector>

#include "base/fd.h"
#include "recorder/tracer/x86_64.h"

namespace backtrail::recorder {

/// A test of one argument, made in the kernel, that spares the tracer calls that it would wave through.
struct Condition {
  enum class Test { always, unequal, masked_equal };

  Test test = Test::always;
  unsigned argument = 0;
  uint64_t mask = 0;
  uint64_t value = 0;

  bool holds(const Arguments& arguments) const {
    return test == Test::unequal ? arguments.at(argument) != value : (arguments.at(argument) & mask) == value;
  }
};

namespace condition {
constexpr Condition unequal(unsigned argument, uint64_t value) {
  return {Condition::Test::unequal, argument, 0, value};
}
constexpr Condition nonzero(unsigned argument) { return unequal(argument, 0); }
constexpr Condition bits(unsigned argument, uint64_t mask, uint64_t value) {
  return {Condition::Test::masked_equal, argument, mask, value};
}
constexpr Condition flag(unsigned argument, uint64_t bit) { return bits(argument, bit, bit); }
constexpr Condition equal(unsigned argument, uint32_t value) { return bits(argument, UINT32_MAX, value); }
}  // namespace condition

struct FilterRule {
  int number = 0;
  Condition condition;
  int refusal = 0;  ///< If not 0, the call fails with this errno and the tracer never sees it.
};

/// Calls through another architecture's interface are trapped too. Everything else is allowed.
std::vector<sock_filter> compile_filter(const std::vector<FilterRule>& rules);

/// Puts the calling thread and its descendants under the filter, and returns its listener.
Fd install_filter(const std::vector<sock_filter>& filter);

}  // namespace backtrail::recorder
