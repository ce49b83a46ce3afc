// A trapped system call, and what its handler can decide.
#pragma once

#include <fcntl.h>

#include <functional>
#include <optional>

#include "recorder/tracer/process.h"

namespace backtrail::recorder {

/// Which arguments of a call play which part, so that one handler serves `rename`, `renameat` and `renameat2`.
struct Signature {
  static constexpr int8_t none = -1;

  int8_t fd = none;  ///< The descriptor acted on, or the directory that `path` starts from.
  int8_t path = none;
  int8_t second_fd = none;
  int8_t second_path = none;
  int8_t flags = none;
  int implied_flags = 0;
};

struct Call {
  Thread& thread;
  int number;
  Arguments arguments;
  Signature signature;
  Address instruction = 0;  ///< The one after the call, where it is known.

  Process& process() const { return thread.process; }
  const Author& author() const { return thread.process.author; }
  int integer(int index) const { return static_cast<int>(arguments.at(index)); }
  int fd() const { return signature.fd == Signature::none ? AT_FDCWD : integer(signature.fd); }
  int second_fd() const { return signature.second_fd == Signature::none ? AT_FDCWD : integer(signature.second_fd); }
  int flags() const {
    return signature.implied_flags | (signature.flags == Signature::none ? 0 : integer(signature.flags));
  }
};

/// A call's return value or negated errno. It is unknown for a thread that a debugger holds, whose calls are seen to
/// begin but not to end; the completion then runs at the thread's next trapped call, or at its exit.
using CallResult = std::optional<int64_t>;
using Completion = std::function<void(CallResult)>;

inline bool failed(CallResult result) { return result && *result < 0; }

enum class Blocking { never, maybe };

/// A handler must bear being called again for the same call: a signal can send it back to the start.
struct Reply {
  enum class Kind { proceed, answer, give, hand_over, postpone };

  Kind kind = Kind::proceed;
  Blocking blocking = Blocking::never;
  Completion completion;
  int64_t value = 0;
  std::shared_ptr<const Fd> file;
  bool is_step = false;  ///< Whether it counts in Process::steps once it is let run.
  /// Whether a watched call that may block has the run to itself, as any other has, until it returns or sleeps.
  bool is_exclusive = false;
  /// Runs at the last moment before a watched call. The completion then runs even if the call is interrupted.
  std::function<void()> preparation;
  /// Whether the call could change what an open finds that has a `foreseen_path`. It then waits until that is over.
  std::function<bool(const Thread& opener)> misleads;
  /// Files of ours that take the place of the thread's descriptors, by number, before the call runs.
  std::vector<std::pair<int, std::shared_ptr<const Fd>>> replacements;

  /// Lets the call run. This costs one stop.
  static Reply proceed(Blocking blocking = Blocking::never) { return {.blocking = blocking}; }
  /// Lets the call run, and calls back before the thread goes on. A call that never blocks costs two stops, and no
  /// other trapped call runs meanwhile. One that may block costs five.
  static Reply watch(Completion completion, Blocking blocking = Blocking::never) {
    return {.blocking = blocking, .completion = std::move(completion)};
  }
  /// Returns a value or a negated errno without running the call.
  static Reply answer(int64_t value) { return {.kind = Kind::answer, .value = value}; }
  /// Returns a new descriptor for our `file` without running the call. `flags` may hold O_CLOEXEC.
  static Reply give(Fd file, int flags) {
    return {.kind = Kind::give, .value = flags & O_CLOEXEC, .file = std::make_shared<Fd>(std::move(file))};
  }
  /// Leaves the thread waiting. The handler is asked again at each Tracer::retry_postponed.
  static Reply postpone() { return {.kind = Kind::postpone}; }
  /// Lets the call run once the tracer has let go of the thread with this inner id.
  static Reply hand_over(pid_t inner_id) { return {.kind = Kind::hand_over, .value = inner_id}; }
};

}  // namespace backtrail::recorder
