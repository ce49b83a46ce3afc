// Follows every thread of every action.
//
// Two kernel interfaces share the work. Seccomp notifications bring the chosen system calls, cheaply, and keep coming
// when a debugger needs ptrace for itself. ptrace follows fork, exec, exit and signals, and reads results.
#pragma once

#include <csignal>
#include <deque>
#include <map>
#include <memory>
#include <set>
#include <unordered_map>

#include "base/poller.h"
#include "recorder/tracer/call.h"
#include "recorder/tracer/interruptions.h"
#include "recorder/tracer/listener.h"
#include "recorder/tracer/sentry.h"
#include "recorder/tracer/shared_core.h"

namespace backtrail::recorder {

/// What the tracer reports to. The tracer knows how to stop threads, and the observer what their calls mean.
class Observer {
 public:
  virtual ~Observer() = default;

  virtual bool traps(int number, const Arguments& arguments) const = 0;
  virtual Reply on_call(Thread& thread, const seccomp_data& call) = 0;
  /// The thread has not yet run, unless a debugger holds it. An action's first thread has no creator.
  virtual void on_start(Thread& thread, Thread* creator) = 0;
  virtual void on_exec(Thread& thread) = 0;
  /// A call of a tapped process is about to run.
  virtual void on_entry(const Call& call) = 0;
  /// A call of a stepped or tapped process has returned.
  virtual void on_result(const Call& call, int64_t result) = 0;
  /// What the thread's `rdtsc` is to give.
  virtual CycleReading on_cycle_read(Thread& thread) = 0;
  /// The process has ended, and its parent cannot know that yet. `signal` is what killed it, or 0.
  virtual void on_death(Process& /*process*/, int /*signal*/) {}
  virtual void on_exit(Process& process, std::optional<int> exit_code) = 0;
};

/// The threads that could change what a call means: those that share the caller's memory, descriptors or working
/// directory, or else all of the run's.
enum class Company { kin, everyone };
enum class Isolation { needless, achieved, failed };

/// Must be used from one thread, with SIGCHLD blocked in all.
class Tracer {
 public:
  Tracer(Observer& observer, Sentry* sentry);

  /// Takes the listener of an action's filter, or with 0 that of the resident process.
  void follow(ActionIndex action, Fd listener);
  void watch(Poller& poller);

  /// Kills every process that the action has, or comes to have.
  void kill(ActionIndex action);
  bool has_processes(ActionIndex action) const;
  /// Whether a thread of the action is running, or waiting only for us.
  bool is_busy(ActionIndex action) const;
  bool has_processes() const { return !processes_.empty(); }
  std::vector<Process*> residents();
  /// Runs the completions that are owed for threads that a debugger holds.
  void settle();
  void retry_postponed();
  /// For the handler of the caller's call. Stops its company until the call is over, or has been put off.
  Isolation isolate(const Thread& caller, Company company);

 private:
  struct Notification {
    std::shared_ptr<Listener> listener;
    uint64_t id = 0;
    seccomp_data call{};
  };

  struct Tracee {
    Thread thread;
    bool sent_back = false;      ///< A call was sent back to its start, to be run between two ptrace stops.
    bool between_stops = false;  ///< The stop before the current call has been seen, so there will be one after it.
    bool is_stepping = false;    ///< It will stop at its next call.
    bool is_roused = false;      ///< It has been interrupted for no other reason.
    bool is_halted = false;      ///< It has been interrupted to isolate another's call.
    bool awaits_vfork = false;   ///< It cannot run without stopping first. Known only where there is a sentry.
    bool awaits_admission = false;
    Completion completion;
    int watched_call = -1;  ///< The number of the call that `completion` is for.
    bool completes_always = false;
    std::optional<Notification> waiting;  ///< Postponed.
    bool traps_cycles = false;
    unsigned cycle_reads = 0;
    Interruptions interruptions;
    bool leaving = false;                      ///< To be detached at its next stop...
    std::vector<Notification> debuggers = {};  ///< ...whereupon these calls may run.
  };

  struct TracedProcess {
    Process process;
    Fd life;  ///< A pidfd, for a process whose exit ptrace may not report.
  };

  static constexpr int call_boundary = SIGTRAP | 0x80;

  struct Stop {
    pid_t thread = 0;
    int status = 0;
  };

  /// Takes a call from the queue, and leaves its thread `waiting`. Null if that has gone.
  Tracee* receive(ActionIndex action, const std::shared_ptr<Listener>& listener);
  void dispatch(Tracee& tracee, const Notification& notification);
  void carry_out(Tracee& tracee, const Notification& notification, Reply reply);
  void run_call(Tracee& tracee, const Notification& notification, Reply reply);
  void run_to_completion(Tracee& tracee, const Notification& notification, const Reply& reply);
  /// Shows the observer a call that has returned, and lets it change the result.
  void show_result(Tracee& tracee, Registers& registers);
  void hand_over(Tracee& caller, const Notification& notification, pid_t inner_id);
  void empty_queues();
  /// Returns whether it will now report a stop.
  static bool halt(Tracee& tracee);
  /// Puts their stops by. Returns false if one of them does not come to a stop.
  bool await_halts(std::set<pid_t> running);
  void finish_opens(const std::function<bool(const Thread&)>& is_at_stake);
  void forewarn_parent(const Task& dead);
  void await_rest(const Task& task);

  std::optional<Stop> next_stop(bool wait);
  /// Other threads' stops are put by until `handle_stops`.
  std::optional<Stop> await_stop(pid_t thread);
  /// Likewise, where a debugger holds another thread of the process. Empty if this one is lost to us.
  std::optional<Stop> await_stop_or_loss(const Task& task);
  void handle_stops();
  void on_stop(const Stop& stop);
  void on_signal(Tracee& tracee, int signal);
  void on_clone(Tracee& creator, bool is_vfork);
  void on_exec(Tracee& leader);
  void begin_program(Tracee& leader);
  void on_call_boundary(Tracee& tracee);
  void repair_interruption(Tracee& tracee, int signal);
  void resume(Tracee& tracee, int signal = 0);
  void rouse(Process& process);

  bool answer_cycle_read(Tracee& tracee);
  void set_cycle_traps(Tracee& tracee, bool trapped);
  bool step_to_call_boundary(pid_t thread);

  Tracee* find(pid_t thread);
  Tracee* adopt(Task task, ActionIndex action);
  enum class Arrival { announced, seized, unattached };
  Tracee& add(Task task, const TaskStatus& status, Thread* creator, ActionIndex action, Arrival arrival);
  void leave_event_stop(Tracee& tracee, int signal);
  void claim_orphans(Tracee& dying);
  void mark_detached(Tracee& tracee);
  void end_thread(pid_t thread, std::optional<int> exit_code);
  void forget(Tracee& tracee);

  Observer& observer_;
  Sentry* sentry_;
  Fd child_signals_;
  SharedCore shared_core_;
  std::map<ActionIndex, std::shared_ptr<Listener>> listeners_;
  std::unordered_map<pid_t, Tracee> tracees_;
  std::map<pid_t, TracedProcess> processes_;
  ProcessId last_process_ = 0;
  std::set<ActionIndex> doomed_;
  std::map<pid_t, int> unclaimed_;  ///< New threads that stopped before their creator reported them, and the signal.
  std::deque<Stop> put_by_;
  std::set<pid_t> postponed_;
  bool has_emptied_queues_ = false;  ///< Since the loop last polled.
  bool owes_a_look_ = false;         ///< For stops, whose signal has been taken.
};

}  // namespace backtrail::recorder
