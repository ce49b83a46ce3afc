// The tracer's ptrace half: threads are born, stopped, handed over and die.
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/error.h"
#include "base/process.h"
#include "recorder/tracer/tracer.h"

namespace backtrail::recorder {
namespace {

constexpr long ptrace_options = PTRACE_O_EXITKILL | PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXEC | PTRACE_O_TRACECLONE |
                                PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK;

/// Threads that do nothing but stop must not keep the loop from its clients and timeouts.
constexpr int most_stops_in_a_turn = 256;

/// The thread id that the current fork or exec stop is about. 0 if the thread has been killed since.
pid_t event_subject(pid_t thread) {
  unsigned long message = 0;
  return ::ptrace(PTRACE_GETEVENTMSG, thread, nullptr, &message) == 0 ? static_cast<pid_t>(message) : 0;
}

/// For a thread whose program has yet to run: its first instructions become an exit.
void turn_away(pid_t thread) {
  const std::optional<Registers> registers = Registers::of(thread);
  bool is_replaced = registers && registers->is_64_bit();
  for (size_t word = 0; is_replaced && word < opcode::exit_with_126.size(); ++word) {
    const Address place = registers->instruction() + word * sizeof(uint64_t);
    is_replaced = ::ptrace(PTRACE_POKETEXT, thread, place, opcode::exit_with_126.at(word)) == 0;
  }
  if (!is_replaced) ::kill(thread, SIGKILL);
}

}  // namespace

void Tracer::kill(ActionIndex action) {
  if (!doomed_.insert(action).second) return;
  for (const auto& [pid, traced] : processes_) {
    if (traced.process.author.action != action) continue;
    // A traced process keeps its pid until we reap it. Another's may already be somebody else's.
    traced.life ? ::syscall(SYS_pidfd_send_signal, traced.life.get(), SIGKILL, nullptr, 0) : ::kill(pid, SIGKILL);
  }
}

bool Tracer::has_processes(ActionIndex action) const {
  return std::ranges::any_of(processes_,
                             [&](const auto& entry) { return entry.second.process.author.action == action; });
}

std::vector<Process*> Tracer::residents() {
  std::vector<Process*> found;
  for (auto& [pid, traced] : processes_) {
    if (traced.process.is_resident) found.push_back(&traced.process);
  }
  return found;
}

bool Tracer::is_busy(ActionIndex action) const {
  const auto is_awake = [&](const auto& entry) {
    const Thread& thread = entry.second.thread;
    return thread.process.author.action == action &&
           std::string_view("RDt").find(thread.task.state()) != std::string_view::npos;
  };
  if (std::ranges::any_of(tracees_, is_awake)) return true;
  // A thread in its queue looks asleep. What a resident starts shares the resident's queue.
  const auto listener = listeners_.find(listeners_.contains(action) ? action : 0);
  return listener != listeners_.end() && listener->second->has_call();
}

// Looks before it reaps, because a dead thread's counters go with it.
std::optional<Tracer::Stop> Tracer::next_stop(bool wait) {
  constexpr int ours = __WALL | __WNOTHREAD;
  siginfo_t info{};
  const int flags = WEXITED | WSTOPPED | WNOWAIT | ours | (wait ? 0 : WNOHANG);
  if (wait) shared_core_.before_sleep();
  const int outcome = retry([&] { return ::waitid(P_ALL, 0, &info, flags); });
  if (wait) shared_core_.after_sleep();
  if (outcome != 0 || info.si_pid == 0) return std::nullopt;
  const bool dead = info.si_code == CLD_EXITED || info.si_code == CLD_KILLED || info.si_code == CLD_DUMPED;
  if (Tracee* tracee = dead ? find(info.si_pid) : nullptr) {
    shared_core_.release();  // Before its id is free.
    tracee->thread.task.remember_traffic();
    Process& process = tracee->thread.process;
    process.has_dumped_core = process.has_dumped_core || info.si_code == CLD_DUMPED;
    if (process.pid == info.si_pid) observer_.on_death(process, info.si_code == CLD_EXITED ? 0 : info.si_status);
    if (process.pid == info.si_pid && sentry_ != nullptr) forewarn_parent(tracee->thread.task);
  }
  Stop stop{.thread = info.si_pid};
  if (retry([&] { return ::waitpid(stop.thread, &stop.status, ours | WNOHANG); }) <= 0) return next_stop(wait);
  return stop;
}

std::optional<Tracer::Stop> Tracer::await_stop(pid_t thread) {
  std::optional<Stop> stop;
  while ((stop = next_stop(true)) && stop->thread != thread) put_by_.push_back(*stop);
  return stop;
}

void Tracer::handle_stops() {
  for (int count = 0; count < most_stops_in_a_turn || !put_by_.empty(); ++count) {
    const std::optional<Stop> stop = put_by_.empty() ? next_stop(false) : put_by_.front();
    if (!stop) return;
    if (!put_by_.empty()) put_by_.pop_front();
    on_stop(*stop);
  }
  ::raise(SIGCHLD);  // Brings the loop back for the rest.
}

void Tracer::on_stop(const Stop& stop) {
  if (!WIFSTOPPED(stop.status)) {
    unclaimed_.erase(stop.thread);
    return end_thread(stop.thread, shell_status(stop.status));
  }
  const int signal = WSTOPSIG(stop.status);
  Tracee* tracee = find(stop.thread);
  if (tracee == nullptr) {
    unclaimed_[stop.thread] = signal;
    return;
  }
  shared_core_.on_stop(stop.thread);
  tracee->thread.process.witness = &tracee->thread;
  tracee->thread.foreseen_path.reset();
  switch (stop.status >> 16) {
    case PTRACE_EVENT_CLONE:
    case PTRACE_EVENT_FORK:
    case PTRACE_EVENT_VFORK:
      on_clone(*tracee, stop.status >> 16 == PTRACE_EVENT_VFORK);
      return resume(*tracee);
    case PTRACE_EVENT_VFORK_DONE:
      tracee->awaits_vfork = false;
      return resume(*tracee);
    case PTRACE_EVENT_EXEC:
      on_exec(*tracee);
      return begin_program(*tracee);
    case PTRACE_EVENT_STOP:
      if (std::exchange(tracee->is_halted, false)) tracee->is_roused = true;
      if (std::exchange(tracee->is_roused, false) || tracee->leaving || signal != SIGTRAP)
        repair_interruption(*tracee, signal == SIGTRAP ? 0 : signal);
      if (tracee->leaving) set_cycle_traps(*tracee, false);
      return leave_event_stop(*tracee, signal);
    default:
      if (signal != call_boundary) return on_signal(*tracee, signal);
      on_call_boundary(*tracee);
      if (!tracee->between_stops && tracee->interruptions.is_moving_rest()) {
        tracee->sent_back = tracee->interruptions.end_rest(tracee->thread.task, !tracee->leaving);
      }
      // This stop took the place of the interrupt's own, which is where a call that it cut short is repaired.
      if (tracee->is_halted && !tracee->between_stops) ::ptrace(PTRACE_INTERRUPT, stop.thread, nullptr, nullptr);
      return resume(*tracee);
  }
}

// Any signal but SIGTRAP means that job control has stopped the process, until SIGCONT. A thread can be born so.
void Tracer::leave_event_stop(Tracee& tracee, int signal) {
  if (signal == SIGTRAP || tracee.leaving) return resume(tracee);
  ::ptrace(PTRACE_LISTEN, tracee.thread.task.id(), nullptr, nullptr);
}

void Tracer::on_signal(Tracee& tracee, int signal) {
  if (signal == SIGSEGV && answer_cycle_read(tracee)) return resume(tracee);
  const Task& task = tracee.thread.task;
  const std::optional<Registers> registers = tracee.leaving ? std::nullopt : Registers::of(task.id());
  if (registers && tracee.interruptions.holds_back(task, *registers, signal)) return resume(tracee);
  repair_interruption(tracee, signal);
  resume(tracee, signal);
}

void Tracer::on_clone(Tracee& creator, bool is_vfork) {
  creator.awaits_vfork = is_vfork && sentry_ != nullptr;
  const pid_t id = event_subject(creator.thread.task.id());
  if (id == 0 || find(id) != nullptr) return;
  Task task(id);
  const std::optional<TaskStatus> status = task.status();
  if (!status || status->tracer == 0) return;  // Killed and reaped before it ever ran.
  Tracee& child =
      add(std::move(task), *status, &creator.thread, creator.thread.process.author.action, Arrival::announced);
  if (is_vfork) child.thread.process.borrows_memory = true;
  if (const auto first_stop = unclaimed_.extract(id)) leave_event_stop(child, first_stop.mapped());
}

// Whichever thread called exec now has the main thread's id, and the others are gone.
void Tracer::on_exec(Tracee& leader) {
  const pid_t former = event_subject(leader.thread.task.id());
  if (Tracee* caller = former == leader.thread.task.id() ? nullptr : find(former)) {
    leader.traps_cycles = caller->traps_cycles;
    leader.thread.task = Task(leader.thread.task.id());
  }
  // Nothing reports the end of the caller's old id, or of threads that a debugger held, as it may have the main one.
  for (const Thread* thread : std::vector(leader.thread.process.threads)) {
    if (thread != &leader.thread) forget(tracees_.at(thread->task.id()));
  }
  shared_core_.release();
  leader.thread.attached = true;
  leader.thread.process.execs_under_way = 0;
  leader.completion = {};
  leader.interruptions = {};
  leader.sent_back = leader.between_stops = leader.awaits_vfork = false;
  leader.waiting.reset();
  leader.thread.cleared.clear();
  leader.thread.process.witness = &leader.thread;
  leader.thread.process.borrows_memory = false;
}

void Tracer::begin_program(Tracee& leader) {
  const Admission admission = sentry_ == nullptr ? Admission::run : sentry_->admit(leader.thread);
  leader.awaits_admission = admission == Admission::wait;
  if (leader.awaits_admission) {
    postponed_.insert(leader.thread.task.id());
    return;
  }
  leader.thread.cleared.clear();
  if (admission == Admission::refuse) {
    turn_away(leader.thread.task.id());
    return resume(leader);
  }
  observer_.on_exec(leader.thread);
  const bool wanted = leader.thread.process.wants_cycle_traps && !leader.leaving;
  leader.cycle_reads = 0;
  if (wanted != leader.traps_cycles && step_to_call_boundary(leader.thread.task.id())) set_cycle_traps(leader, wanted);
  resume(leader);
}

void Tracer::repair_interruption(Tracee& tracee, int signal) {
  const Task& task = tracee.thread.task;
  if (tracee.interruptions.is_moving_rest()) tracee.interruptions.end_rest(task, false);
  const std::optional<Registers> registers = Registers::of(task.id());
  if (!registers) return;
  const bool trapped = observer_.traps(registers->call_number(), registers->arguments()) ||
                       (sentry_ != nullptr && sentry_->traps(registers->call_number(), registers->arguments()));
  tracee.interruptions.repair(task, *registers, signal, trapped);
  if (!tracee.leaving && tracee.interruptions.begin_rest(task, *registers, signal)) tracee.sent_back = true;
}

// A thread that was killed while stopped refuses all of these, and its exit is reported next.
void Tracer::resume(Tracee& tracee, int signal) {
  const bool stepped = tracee.sent_back || tracee.between_stops || tracee.thread.process.shows_results();
  tracee.is_stepping = stepped;
  rouse(tracee.thread.process);
  const auto request = tracee.leaving ? PTRACE_DETACH : stepped ? PTRACE_SYSCALL : PTRACE_CONT;
  if (tracee.leaving) mark_detached(tracee);
  ::ptrace(request, tracee.thread.task.id(), nullptr, static_cast<long>(signal));
  for (const Notification& debugger : std::exchange(tracee.debuggers, {})) debugger.listener->let_run(debugger.id);
}

void Tracer::rouse(Process& process) {
  if (!std::exchange(process.needs_rousing, false)) return;
  for (const Thread* thread : process.threads) {
    Tracee& tracee = tracees_.at(thread->task.id());
    if (tracee.is_stepping || !thread->attached) continue;
    tracee.is_roused = true;
    ::ptrace(PTRACE_INTERRUPT, thread->task.id(), nullptr, nullptr);
  }
}

Tracer::Tracee* Tracer::find(pid_t thread) {
  const auto found = tracees_.find(thread);
  return found == tracees_.end() ? nullptr : &found->second;
}

// A thread that no fork announced: an action's first, one made with CLONE_UNTRACED, or a debugged one's child.
Tracer::Tracee* Tracer::adopt(Task task, ActionIndex action) {
  const pid_t thread = task.id();
  const std::optional<TaskStatus> status = task.status();
  if (!status) return nullptr;
  if (status->process != thread && find(status->process) == nullptr &&
      adopt(Task(status->process), action) == nullptr) {
    return nullptr;
  }
  const auto in_action = [&](const auto& entry) { return entry.second.process.author.action == action; };
  auto relative = processes_.find(status->process == thread ? status->parent : status->process);
  // What a resident starts keeps the resident's listener, even once it belongs to an action.
  if (relative != processes_.end() && action == 0) action = relative->second.process.author.action;
  if (relative == processes_.end()) relative = std::ranges::find_if(processes_, in_action);
  Thread* creator = relative == processes_.end() ? nullptr : relative->second.process.witness;

  const bool debugged = creator != nullptr && !creator->attached;
  const long options = ptrace_options | (sentry_ == nullptr ? 0 : PTRACE_O_TRACEVFORKDONE);
  const bool attached = !debugged && ::ptrace(PTRACE_SEIZE, thread, nullptr, options) == 0;
  if (!attached && creator == nullptr && errno == EPERM && task.exists() && status->tracer == 0) {
    throw Error(SystemError(EPERM, "trace the action").what(), "run `backtrail doctor`, which checks ptrace");
  }
  return &add(std::move(task), *status, creator, action, attached ? Arrival::seized : Arrival::unattached);
}

Tracer::Tracee& Tracer::add(Task task, const TaskStatus& status, Thread* creator, ActionIndex action, Arrival arrival) {
  const pid_t id = task.id();
  const auto [place, is_new] = processes_.try_emplace(status.process);
  Process& process = place->second.process;
  if (is_new) process = {.author = {action, ++last_process_}, .pid = status.process, .is_resident = action == 0};
  Tracee& tracee = tracees_.emplace(id, Tracee{.thread = {std::move(task), process, status.inner_id}}).first->second;
  process.threads.push_back(&tracee.thread);
  process.ever_threaded = process.ever_threaded || !is_new;
  if (is_new) process.witness = &tracee.thread;
  if (is_new) process.is_stray = creator != nullptr && arrival != Arrival::announced;
  if (creator != nullptr) tracee.traps_cycles = find(creator->task.id())->traps_cycles;
  if (arrival == Arrival::announced) shared_core_.on_birth(creator->task.id(), id);
  if (arrival == Arrival::unattached) mark_detached(tracee);
  observer_.on_start(tracee.thread, creator);
  if (doomed_.contains(action)) ::kill(process.pid, SIGKILL);
  return tracee;
}

// A thread that is killed in the middle of a fork never reports it, and the child would stay stopped for ever.
void Tracer::claim_orphans(Tracee& dying) {
  const Process& process = dying.thread.process;
  for (const auto& [id, signal] : std::map(unclaimed_)) {
    Task task(id);
    const std::optional<TaskStatus> status = task.status();
    if (!status) continue;
    const pid_t maker = status->process == id ? status->parent : status->process;
    if (maker != process.pid && processes_.contains(maker)) continue;
    unclaimed_.erase(id);
    Tracee& orphan = add(std::move(task), *status, &dying.thread, process.author.action, Arrival::announced);
    orphan.thread.process.borrows_memory = true;  // Nothing says how it was made.
    leave_event_stop(orphan, signal);
  }
}

void Tracer::mark_detached(Tracee& tracee) {
  shared_core_.release();
  tracee.thread.attached = false;
  tracee.leaving = false;
  tracee.sent_back = tracee.between_stops = false;
  // Any thread can become the main one, by an exec.
  const pid_t pid = tracee.thread.process.pid;
  Fd& life = processes_.at(pid).life;
  if (!life) life = Fd(static_cast<int>(::syscall(SYS_pidfd_open, pid, 0)));
}

void Tracer::end_thread(pid_t thread, std::optional<int> exit_code) {
  Tracee* tracee = find(thread);
  if (tracee == nullptr) return;
  claim_orphans(*tracee);
  Process& process = tracee->thread.process;
  if (!tracee->thread.attached && tracee->completion) std::exchange(tracee->completion, {})(std::nullopt);
  if (thread != process.pid) return forget(*tracee);

  process.witness = &tracee->thread;  // A main thread's death is reported last, and is the process's.
  observer_.on_exit(process, exit_code);
  while (!process.threads.empty()) forget(*find(process.threads.back()->task.id()));
  processes_.erase(thread);
}

void Tracer::forget(Tracee& tracee) {
  for (const Notification& debugger : tracee.debuggers) debugger.listener->let_run(debugger.id);
  Process& process = tracee.thread.process;
  std::erase(process.threads, &tracee.thread);
  if (process.witness == &tracee.thread) process.witness = process.threads.empty() ? nullptr : process.threads.front();
  tracees_.erase(tracee.thread.task.id());
}

}  // namespace backtrail::recorder
