// The recorded processes and their threads.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "recorder/tracer/task.h"
#include "store/event.h"

namespace backtrail::recorder {

struct Thread;

struct Process {
  Author author;
  pid_t pid = 0;
  std::vector<Thread*> threads;
  /// The thread most lately seen alive, through which the process is inspected: a main thread may end before the rest.
  Thread* witness = nullptr;
  bool ever_threaded = false;
  bool borrows_memory = false;  ///< Whether it may still run in another's, as between `vfork` and `execve`.
  /// Whether it began outside any action, as an agent, a tool server and their helpers do. It is never replayed.
  bool is_resident = false;
  bool is_stray = false;  ///< Whether no fork announced it, so that its parent and action are a guess.
  bool is_go = false;     ///< Go's runtime moves a program's work from one thread to another.
  /// The environment that its program began with, in order.
  std::shared_ptr<const std::vector<std::string>> environment;
  ObjectId wanted_program = 0;   ///< What its latest execve named, which for a script is not what the kernel runs.
  uint64_t steps = 0;            ///< See event::Progressed.
  uint32_t threads_started = 0;  ///< By its current program.
  /// Whether every call's result is to be shown to the observer. No filter can pick out the reads of one file.
  bool is_stepped = false;
  bool is_tapped = false;      ///< Likewise, for a socket's sake. The observer is shown each call's start too.
  bool is_overheard = false;   ///< Likewise, for what it prints to a terminal that is not ours.
  bool needs_rousing = false;  ///< Whether that must hold at once, even for threads that are running or asleep.
  bool wants_cycle_traps = false;
  Address call_gate = 0;  ///< A `syscall` instruction in its address space, or 0.
  bool has_sqlite_probe = false;
  bool has_dumped_core = false;
  /// By threads other than the main one, whose id will mean the new program if one of them succeeds.
  int execs_under_way = 0;
  std::set<std::string> gaps;  ///< The kinds already logged.

  bool shows_results() const { return is_stepped || is_tapped || is_overheard; }
};

struct Thread {
  Task task;
  Process& process;
  pid_t inner_id = 0;
  uint32_t ordinal = 0;  ///< See event::ThreadStarted.
  /// A completion sets this to change what the call returns.
  std::optional<int64_t> forced_result;
  bool attached = true;  ///< False once ptrace has stepped aside for a debugger.
  /// What a sentry has allowed of the call at hand, which may come to it many times. Emptied once the call is over.
  std::set<std::string> cleared;
  /// Where an open that was let run unwatched is expected to lead, until the thread is known to be past it.
  std::optional<std::string> foreseen_path;
};

}  // namespace backtrail::recorder
