#include "recorder/tracer/shared_core.h"

#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <utility>

#include "recorder/tracer/x86_64.h"

// Every call here may be refused, as for a thread that has died. That costs only speed.
namespace backtrail::recorder {
namespace {

constexpr unsigned stops_before_binding = 8;
/// The scheduler then chooses afresh, in case the core has become a busy one.
constexpr Nanoseconds longest_binding = 20 * one_millisecond;

/// A `clone` is trapped only where ptrace might not report it, and `ptrace` where a debugger takes a thread over.
/// Once a thread is another user's, we may lack the right to release it.
constexpr std::array calls_that_release{
    SYS_sched_getaffinity, SYS_sched_setaffinity, SYS_execve, SYS_execveat, SYS_clone, SYS_ptrace, SYS_setuid,
    SYS_setreuid,          SYS_setresuid};

/// Empty on failure.
cpu_set_t cores_of(pid_t thread) {
  cpu_set_t cores{};
  ::sched_getaffinity(thread, sizeof cores, &cores);
  return cores;
}

bool set_cores(pid_t thread, const cpu_set_t& cores) { return ::sched_setaffinity(thread, sizeof cores, &cores) == 0; }

cpu_set_t only_core(int core) {
  cpu_set_t cores{};
  CPU_SET(core, &cores);
  return cores;
}

}  // namespace

void SharedCore::on_call(pid_t thread, const seccomp_data& call) {
  turn_to(thread);
  if (!is_native(call) || std::ranges::count(calls_that_release, call.nr) > 0) release();
}

void SharedCore::on_stop(pid_t thread) {
  turn_to(thread);
  if (++stops_in_a_row_ == stops_before_binding) bind();
}

void SharedCore::on_birth(pid_t creator, pid_t child) {
  release();
  if (const cpu_set_t inherited = cores_of(child); CPU_COUNT(&inherited) != 1) return;
  const cpu_set_t creators = cores_of(creator);
  set_cores(child, CPU_COUNT(&creators) > 0 ? creators : last_released_);
}

void SharedCore::release() {
  stops_in_a_row_ = 0;
  const std::optional<Binding> binding = std::exchange(binding_, std::nullopt);
  if (!binding) return;
  last_released_ = binding->threads_cores;
  const cpu_set_t present = cores_of(thread_);  // Somebody outside the run may have set them since.
  if (CPU_COUNT(&present) == 1 && CPU_ISSET(binding->core, &present)) set_cores(thread_, binding->threads_cores);
}

void SharedCore::before_sleep() { is_asleep_bound_ = binding_ && set_cores(0, only_core(binding_->core)); }

void SharedCore::after_sleep() {
  if (!binding_) return;
  if (std::exchange(is_asleep_bound_, false)) set_cores(0, binding_->our_cores);
  if (now(CLOCK_MONOTONIC) >= binding_->end) release();
}

void SharedCore::watch(Poller& poller) {
  if (!binding_) return;
  poller.wake_at(binding_->end);
  poller.around_sleep([this] { before_sleep(); }, [this] { after_sleep(); });
}

void SharedCore::turn_to(pid_t thread) {
  if (thread != thread_) release();
  thread_ = thread;
}

void SharedCore::bind() {
  const Binding binding{.core = ::sched_getcpu(),
                        .threads_cores = cores_of(thread_),
                        .our_cores = cores_of(0),
                        .end = now(CLOCK_MONOTONIC) + longest_binding};
  const bool may_run_here = binding.core >= 0 && CPU_ISSET(binding.core, &binding.threads_cores);
  if (may_run_here && CPU_COUNT(&binding.our_cores) > 0 && set_cores(thread_, only_core(binding.core))) {
    binding_ = binding;
  }
}

}  // namespace backtrail::recorder
