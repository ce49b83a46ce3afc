#pragma once

#include <cstdint>
#include <ctime>

namespace backtrail {

/// A duration, or a time since the Unix epoch.
using Nanoseconds = int64_t;

constexpr Nanoseconds one_millisecond = 1'000'000;
constexpr Nanoseconds one_second = 1'000'000'000;

constexpr Nanoseconds to_nanoseconds(const timespec& time) { return time.tv_sec * one_second + time.tv_nsec; }

constexpr timespec to_timespec(Nanoseconds time) {
  const Nanoseconds fraction = (time % one_second + one_second) % one_second;  // Never negative, even before 1970.
  return {.tv_sec = (time - fraction) / one_second, .tv_nsec = fraction};
}

constexpr double in_seconds(Nanoseconds duration) { return static_cast<double>(duration) / one_second; }

inline Nanoseconds now(clockid_t clock = CLOCK_REALTIME) {
  timespec time{};
  ::clock_gettime(clock, &time);
  return to_nanoseconds(time);
}

}  // namespace backtrail
