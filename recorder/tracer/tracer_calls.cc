// The tracer's seccomp half: trapped calls, and how their results are come by.
#include <sys/wait.h>

#include <algorithm>
#include <csignal>

#include "base/files.h"
#include "recorder/tracer/tracer.h"

namespace backtrail::recorder {
namespace {

bool may_share_pid_namespace(const Task& one, const Task& other) {
  const std::optional<std::string> first = read_link(one.directory()->get(), "ns/pid");
  const std::optional<std::string> second = read_link(other.directory()->get(), "ns/pid");
  return !first || !second || first == second;
}

}  // namespace

Tracer::Tracer(Observer& observer, Sentry* sentry)
    : observer_(observer), sentry_(sentry), child_signals_(catch_signals({SIGCHLD})) {
  if (sentry_ != nullptr) sentry_->attach(*this);
}

void Tracer::follow(ActionIndex action, Fd listener) {
  listeners_[action] = std::make_shared<Listener>(std::move(listener));
}

void Tracer::watch(Poller& poller) {
  if (std::exchange(has_emptied_queues_, false)) poller.wake_at(0);
  shared_core_.watch(poller);
  poller.watch(child_signals_.get(), POLLIN, [this](short) {
    take_signal(child_signals_.get());
    handle_stops();
  });
  for (const auto& entry : listeners_) {
    poller.watch(entry.second->fd(), POLLIN, [this, action = entry.first](short ready) {
      if ((ready & POLLIN) != 0) {
        const std::shared_ptr<Listener>& listener = listeners_.at(action);
        Tracee* tracee = has_emptied_queues_ && !listener->has_call() ? nullptr : receive(action, listener);
        if (tracee != nullptr) dispatch(*tracee, *std::exchange(tracee->waiting, std::nullopt));
      } else if ((ready & POLLHUP) != 0) {  // The action's last process has gone.
        listeners_.erase(action);
      }
    });
  }
  for (const auto& entry : processes_) {
    if (!entry.second.life) continue;
    poller.watch(entry.second.life.get(), POLLIN, [this, pid = entry.first](short) {
      handle_stops();  // They have its status, if its main thread is still ours.
      end_thread(pid, std::nullopt);
    });
  }
}

void Tracer::settle() {
  for (auto& [id, tracee] : tracees_) {
    if (!tracee.thread.attached && tracee.completion) std::exchange(tracee.completion, {})(std::nullopt);
  }
}

Tracer::Tracee* Tracer::receive(ActionIndex action, const std::shared_ptr<Listener>& listener) {
  const std::optional<seccomp_notif> request = listener->receive();
  if (!request) return nullptr;
  const auto id = static_cast<pid_t>(request->pid);
  Tracee* tracee = find(id);
  if (tracee != nullptr && !tracee->thread.attached &&
      !tracee->thread.task.exists()) {  // Its id has been given out again.
    end_thread(id, std::nullopt);
    tracee = nullptr;
  }
  if (tracee == nullptr) {
    Task task(id);
    if (listener->is_waiting(request->id)) tracee = adopt(std::move(task), action);
  }
  if (tracee == nullptr) {
    listener->answer(request->id, -ESRCH);
    return nullptr;
  }

  shared_core_.on_call(id, request->data);
  tracee->thread.process.witness = &tracee->thread;
  tracee->thread.foreseen_path.reset();
  tracee->interruptions.on_call(tracee->thread.task);
  if (!tracee->thread.attached && tracee->completion) std::exchange(tracee->completion, {})(std::nullopt);
  tracee->waiting = {listener, request->id, request->data};
  return tracee;
}

void Tracer::retry_postponed() {
  for (const pid_t id : std::exchange(postponed_, {})) {
    Tracee* tracee = find(id);
    if (tracee != nullptr && tracee->awaits_admission) {
      begin_program(*tracee);
      if (!put_by_.empty()) handle_stops();
    } else if (tracee != nullptr && tracee->waiting) {
      // A thread that we trace keeps its id until we reap it. Another's id may be a stranger's by now.
      const Notification notification = *std::exchange(tracee->waiting, std::nullopt);
      if (tracee->thread.attached || notification.listener->is_waiting(notification.id))
        dispatch(*tracee, notification);
    }
  }
}

void Tracer::dispatch(Tracee& tracee, const Notification& notification) {
  // An answer written to the main thread's memory could land in the program that takes its place.
  const Process& process = tracee.thread.process;
  if (process.execs_under_way > 0 && tracee.thread.task.id() == process.pid) {
    return carry_out(tracee, notification, Reply::postpone());
  }
  std::optional<Reply> ruling = sentry_ == nullptr ? std::nullopt : sentry_->screen(tracee.thread, notification.call);
  carry_out(tracee, notification, ruling ? std::move(*ruling) : observer_.on_call(tracee.thread, notification.call));
  if (std::exchange(owes_a_look_, false)) handle_stops();
}

void Tracer::carry_out(Tracee& tracee, const Notification& notification, Reply reply) {
  if (reply.kind != Reply::Kind::proceed && reply.kind != Reply::Kind::postpone) tracee.thread.cleared.clear();
  rouse(tracee.thread.process);
  for (const auto& [number, file] : std::exchange(reply.replacements, {})) {
    notification.listener->replace(notification.id, number, file->get());
  }
  switch (reply.kind) {
    case Reply::Kind::proceed:
      return run_call(tracee, notification, std::move(reply));
    case Reply::Kind::answer:
      return notification.listener->answer(notification.id, reply.value);
    case Reply::Kind::give:
      if (reply.is_step) ++tracee.thread.process.steps;
      return notification.listener->give(notification.id, reply.file->get(), static_cast<uint32_t>(reply.value));
    case Reply::Kind::hand_over:
      return hand_over(tracee, notification, static_cast<pid_t>(reply.value));
    case Reply::Kind::postpone:
      tracee.waiting = notification;
      postponed_.insert(tracee.thread.task.id());
  }
}

void Tracer::run_call(Tracee& tracee, const Notification& notification, Reply reply) {
  if (reply.misleads) finish_opens(reply.misleads);
  const bool watched = reply.completion && tracee.thread.attached;
  const bool must_step = watched && reply.blocking == Blocking::maybe && !tracee.between_stops;
  const bool is_awaited = watched && reply.blocking == Blocking::never && !(tracee.sent_back && tracee.between_stops);
  if ((must_step || is_awaited) && ::ptrace(PTRACE_INTERRUPT, tracee.thread.task.id(), nullptr, nullptr) != 0) {
    // No stop will come: it has been reaped, or a thread that we do not trace has taken its id by an exec.
    mark_detached(tracee);
    return run_call(tracee, notification, std::move(reply));
  }
  if (must_step) {
    // An interrupt would cut this call short, perhaps after a FIFO's other end has seen it open. So it is sent back
    // unrun, and stepped through when it comes again.
    tracee.sent_back = true;
    return notification.listener->answer(notification.id, restart::always);
  }
  if (reply.is_step) ++tracee.thread.process.steps;
  if (watched && reply.preparation) reply.preparation();
  if (is_awaited) return run_to_completion(tracee, notification, reply);
  if (reply.blocking == Blocking::maybe) {
    tracee.interruptions.may_be_waiting_in(notification.call.nr, arguments_of(notification.call), watched);
  }
  tracee.completion = std::move(reply.completion);
  tracee.watched_call = notification.call.nr;
  tracee.completes_always = static_cast<bool>(reply.preparation);
  tracee.thread.cleared.clear();
  notification.listener->let_run(notification.id);
  if (watched && reply.is_exclusive) await_rest(tracee.thread.task);
}

// The thread has been interrupted, which takes effect on the way out of the call. Waiting for that here puts all
// changes to files in one order, which is the order of the log.
void Tracer::run_to_completion(Tracee& tracee, const Notification& notification, const Reply& reply) {
  const pid_t id = tracee.thread.task.id();
  notification.listener->let_run(notification.id);
  const bool is_shared = static_cast<bool>(processes_.at(tracee.thread.process.pid).life);
  const std::optional<Stop> stop = is_shared ? await_stop_or_loss(tracee.thread.task) : await_stop(id);
  if (stop && WIFSTOPPED(stop->status)) shared_core_.on_stop(id);

  const int signal = stop && WIFSTOPPED(stop->status) ? WSTOPSIG(stop->status) : 0;
  const bool stopped = signal == call_boundary || (signal != 0 && stop->status >> 16 == PTRACE_EVENT_STOP);
  std::optional<Registers> registers = stopped ? Registers::of(id) : std::nullopt;
  tracee.between_stops = false;
  if (!registers) {
    reply.completion(std::nullopt);                   // It was killed, perhaps after the call had done its work.
  } else if (was_interrupted(registers->result())) {  // It blocked after all, as on a lease or a slow file system.
    if (reply.preparation) reply.completion(registers->result());
    registers->set_result(restart::always).store(id);
    tracee.sent_back = true;
  } else {
    reply.completion(registers->result());
    tracee.thread.cleared.clear();
    show_result(tracee, *registers);
  }
  if (registers && (signal == SIGTRAP || signal == call_boundary)) {
    resume(tracee);
  } else if (stop) {
    put_by_.push_back(*stop);
  }
  if (!put_by_.empty()) handle_stops();
}

void Tracer::on_call_boundary(Tracee& tracee) {
  const pid_t id = tracee.thread.task.id();
  __ptrace_syscall_info info{};
  ::ptrace(PTRACE_GET_SYSCALL_INFO, id, sizeof info, &info);
  tracee.between_stops = info.op == PTRACE_SYSCALL_INFO_ENTRY;
  if (tracee.between_stops && tracee.thread.process.is_tapped &&
      is_native({static_cast<int>(info.entry.nr), info.arch})) {
    Call call{tracee.thread, static_cast<int>(info.entry.nr)};
    std::ranges::copy(info.entry.args, call.arguments.begin());
    observer_.on_entry(call);
  }
  if (tracee.between_stops) return;

  const bool was_sent_back = std::exchange(tracee.sent_back, false);
  const Completion completion = std::exchange(tracee.completion, {});
  if (!completion && !was_sent_back && !tracee.thread.process.shows_results()) return;
  std::optional<Registers> registers = Registers::of(id);
  if (!registers) return completion ? completion(std::nullopt) : void();
  if (was_interrupted(registers->result())) return completion && tracee.completes_always ? completion(-EINTR) : void();
  tracee.interruptions.not_waiting();
  if (completion) completion(registers->result());
  show_result(tracee, *registers);
}

void Tracer::show_result(Tracee& tracee, Registers& registers) {
  if (tracee.thread.process.shows_results() && registers.is_64_bit()) {
    observer_.on_result({tracee.thread, registers.call_number(), registers.arguments()}, registers.result());
  }
  const std::optional<int64_t> result = std::exchange(tracee.thread.forced_result, std::nullopt);
  if (result && *result != registers.result()) registers.set_result(*result).store(tracee.thread.task.id());
}

void Tracer::hand_over(Tracee& caller, const Notification& notification, pid_t inner_id) {
  const auto found = std::ranges::find_if(tracees_, [&](const auto& entry) {
    const Thread& thread = entry.second.thread;
    return thread.inner_id == inner_id && may_share_pid_namespace(thread.task, caller.thread.task);
  });
  Tracee* target = caller.thread.inner_id == inner_id ? &caller : found == tracees_.end() ? nullptr : &found->second;
  // Only a stopped thread can be detached, and the caller cannot stop until its call is answered.
  if (target == nullptr || !target->thread.attached ||
      ::ptrace(PTRACE_INTERRUPT, target->thread.task.id(), nullptr, nullptr) != 0) {
    return notification.listener->let_run(notification.id);
  }
  target->leaving = true;
  if (target == &caller) {
    notification.listener->answer(notification.id, restart::always);
  } else {
    target->debuggers.push_back(notification);
  }
}

}  // namespace backtrail::recorder
