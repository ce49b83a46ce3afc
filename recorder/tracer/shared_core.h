// Keeps the tracer and a thread on one core while the two do nothing but take turns.
//
// The scheduler wakes each on whichever core is idle, and waking a core costs more than all that is done at a stop,
// above all in a virtual machine. Seccomp has a flag against that, and ptrace has none.
//
// The thread must not notice. So it is released before it asks for its cores, sets them or starts a program, and as
// soon as any other thread stops. What it forks meanwhile gets its own cores.
#pragma once

#include <linux/seccomp.h>
#include <sched.h>
#include <sys/types.h>

#include <optional>

#include "base/poller.h"

namespace backtrail::recorder {

class SharedCore {
 public:
  /// Call these at each trapped call, and at each ptrace stop, of a thread that is traced.
  void on_call(pid_t thread, const seccomp_data& call);
  void on_stop(pid_t thread);
  /// The child has not yet run.
  void on_birth(pid_t creator, pid_t child);
  void release();

  /// The tracer is bound only while it sleeps, so that the threads and programs that it starts are not.
  void before_sleep();
  void after_sleep();
  void watch(Poller& poller);

 private:
  struct Binding {
    int core = 0;
    cpu_set_t threads_cores{};
    cpu_set_t our_cores{};
    Nanoseconds end = 0;
  };

  void turn_to(pid_t thread);
  void bind();

  pid_t thread_ = 0;
  unsigned stops_in_a_row_ = 0;
  std::optional<Binding> binding_;
  cpu_set_t last_released_{};  ///< For the child of a thread that was killed in the middle of its fork.
  bool is_asleep_bound_ = false;
};

}  // namespace backtrail::recorder
