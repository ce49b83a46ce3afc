// Whoever may stop a thread from doing what it is about to.
#pragma once

#include "recorder/tracer/call.h"

namespace backtrail::recorder {

class Tracer;

enum class Admission { run, wait, refuse };

/// It has its say before the observer does. A run without a policy has none.
class Sentry {
 public:
  virtual ~Sentry() = default;

  virtual void attach(Tracer& tracer) = 0;
  /// Whether the filter traps this call for the sentry's sake.
  virtual bool traps(int number, const Arguments& arguments) const = 0;
  /// Empty if the call may go on to the observer.
  virtual std::optional<Reply> screen(Thread& thread, const seccomp_data& call) = 0;
  /// The thread has become another program, and is stopped before its first instruction. One that is refused exits
  /// with 126, and about one that waits the sentry is asked again at each Tracer::retry_postponed.
  virtual Admission admit(Thread& thread) = 0;
};

}  // namespace backtrail::recorder
