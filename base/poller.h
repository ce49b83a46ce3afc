// One turn of an event loop: say what to wait for, then wait.
#pragma once

#include <poll.h>

#include <functional>
#include <initializer_list>
#include <optional>
#include <vector>

#include "base/clock.h"
#include "base/fd.h"

namespace backtrail {

/// Built on poll and not epoll, because only poll lets the kernel hand a traced thread's CPU straight to its tracer.
class Poller {
 public:
  using Handler = std::function<void(short ready)>;

  void watch(int fd, short events, Handler handler);
  /// Ends the wait at this time of CLOCK_MONOTONIC at the latest.
  void wake_at(Nanoseconds deadline);
  /// The two are called right before and after the next sleep, with no handler between them.
  void around_sleep(std::function<void()> before, std::function<void()> after);

  /// Waits, calls the handlers of the ready descriptors in the order that they were given, and forgets all requests.
  /// A handler must not destroy what a later one uses.
  void wait();

 private:
  std::vector<pollfd> descriptors_;
  std::vector<Handler> handlers_;
  std::optional<Nanoseconds> deadline_;
  std::function<void()> before_sleep_;
  std::function<void()> after_sleep_;
};

/// Blocks the signals in the calling thread and returns a descriptor that is readable while one is pending.
Fd catch_signals(std::initializer_list<int> signals);
/// Takes one pending signal from such a descriptor. Returns 0 if there is none.
int take_signal(int fd);

}  // namespace backtrail
