// Keeping a call's meaning fixed from the moment that it is judged until the kernel has acted on it.
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "recorder/tracer/tracer.h"

namespace backtrail::recorder {
namespace {

constexpr Nanoseconds longest_halting = 10 * one_second;

bool is_open(int call) { return call == SYS_open || call == SYS_openat || call == SYS_openat2 || call == SYS_creat; }

bool has_ended(const Task& task) { return task.state() == 'Z' || task.state() == 'X'; }

/// Takes the signal, so the caller must look for stops afterwards. False if none came within a millisecond.
bool await_child_signal() {
  sigset_t signals;
  ::sigemptyset(&signals);
  ::sigaddset(&signals, SIGCHLD);
  const timespec patience = to_timespec(one_millisecond);
  return ::sigtimedwait(&signals, nullptr, &patience) > 0;
}

}  // namespace

bool Tracer::halt(Tracee& tracee) {
  // An open changes no memory, and to interrupt one would let go of its end of a FIFO, perhaps for the other's sake.
  const bool is_opening = tracee.completion && tracee.between_stops && is_open(tracee.watched_call);
  if (is_opening || tracee.waiting || tracee.awaits_admission || tracee.awaits_vfork) return false;
  tracee.is_halted = true;
  return ::ptrace(PTRACE_INTERRUPT, tracee.thread.task.id(), nullptr, nullptr) == 0;
}

// The SIGCHLD that reaping sends wakes one thread, and may be taken by another that is coming out of a halt. The first
// would then see its call cut short with no stop at which to repair it, so every thread is given one.
void Tracer::forewarn_parent(const Task& dead) {
  const auto parent = processes_.find(dead.status().value_or(TaskStatus{}).parent);
  if (parent == processes_.end() || parent->second.process.threads.size() < 2) return;
  for (const Thread* thread : parent->second.process.threads) {
    if (thread->attached) halt(tracees_.at(thread->task.id()));
  }
}

// An interrupt would send a queued call to the back, and a busy thread could keep it there for ever.
void Tracer::empty_queues() {
  for (const auto& [action, listener] : listeners_) {
    while (listener->has_call()) {
      has_emptied_queues_ = true;
      if (const Tracee* tracee = receive(action, listener)) postponed_.insert(tracee->thread.task.id());
    }
  }
}

Isolation Tracer::isolate(const Thread& caller, Company company) {
  const auto is_company = [&](const auto& entry) {
    const Process& process = entry.second.thread.process;
    const bool is_kin = &process == &caller.process || process.borrows_memory || caller.process.borrows_memory;
    return &entry.second.thread != &caller && (is_kin || company == Company::everyone);
  };
  if (std::ranges::none_of(tracees_, is_company)) return Isolation::needless;
  empty_queues();
  std::set<pid_t> running;
  for (auto& entry : tracees_) {
    auto& [id, tracee] = entry;
    if (!is_company(entry)) continue;
    if (!tracee.thread.attached) return Isolation::failed;
    if (std::ranges::count(put_by_, id, &Stop::thread) == 0 && halt(tracee)) running.insert(id);
  }
  return await_halts(std::move(running)) ? Isolation::achieved : Isolation::failed;
}

// A thread that was let run has been woken, so if it sleeps again it is past its open. Only the others cost a stop.
void Tracer::finish_opens(const std::function<bool(const Thread&)>& is_at_stake) {
  std::set<pid_t> running;
  for (auto& [id, tracee] : tracees_) {
    if (!tracee.thread.foreseen_path || !tracee.thread.attached || !is_at_stake(tracee.thread)) continue;
    tracee.thread.foreseen_path.reset();
    const char state = tracee.thread.task.state();
    if ((state == 'R' || state == 'D') && halt(tracee)) running.insert(id);
  }
  if (!running.empty()) await_halts(std::move(running));
}

bool Tracer::await_halts(std::set<pid_t> running) {
  for (const Nanoseconds deadline = now(CLOCK_MONOTONIC) + longest_halting; !running.empty();) {
    owes_a_look_ = true;
    if (const std::optional<Stop> stop = next_stop(false)) {
      running.erase(stop->thread);
      put_by_.push_back(*stop);
    } else if (!await_child_signal()) {
      // Nothing reports a main thread that ends before the rest, or a thread that another's exec has replaced.
      std::erase_if(running, [&](pid_t id) { return has_ended(tracees_.at(id).thread.task); });
      if (now(CLOCK_MONOTONIC) > deadline) return false;
    }
  }
  return true;
}

// A main thread's death is not reported while a debugger keeps the others unreaped, nor at all if one of them execs.
std::optional<Tracer::Stop> Tracer::await_stop_or_loss(const Task& task) {
  owes_a_look_ = true;
  for (;;) {
    if (const std::optional<Stop> stop = next_stop(false)) {
      if (stop->thread == task.id()) return stop;
      put_by_.push_back(*stop);
    } else if (!await_child_signal() &&
               (has_ended(task) || task.status().value_or(TaskStatus{}).tracer != ::gettid())) {
      return std::nullopt;
    }
  }
}

// The thread is being stepped, so it cannot get past the end of the call. If it sleeps, it has found its file by then.
void Tracer::await_rest(const Task& task) {
  owes_a_look_ = true;
  for (char state = task.state(); state == 'R' || state == 'D'; state = task.state()) await_child_signal();
}

}  // namespace backtrail::recorder
