// Where those who can stop something ask whether to.
#pragma once

#include <string>

#include "recorder/policy/policy.h"

namespace backtrail::policy {

struct Answer {
  enum class Kind {
    allow,
    refuse,
    wait,  ///< Keep it from happening, and ask again: it is held, delayed, or behind an inserted command.
  };

  Kind kind = Kind::allow;
  std::string reason;  ///< For the agent: why it is refused, or else any guidance.
};

/// It logs what it rules, and tells the agent why. Asking again about an attempt that waits logs and charges nothing
/// more.
class Gate {
 public:
  virtual ~Gate() = default;

  virtual Answer ask(const Author& author, const Attempt& attempt) = 0;
  /// Logs a refusal that was made without asking, such as a limit's, and tells the agent as after any other.
  virtual void note_refusal(const Author& author, event::Decided refusal) = 0;

  /// The action is about to begin.
  virtual void note_action(ActionIndex action, const event::ActionStarted& call) = 0;

  virtual const Policy& policy() const = 0;
  /// The lesser rights of the action and its background jobs. Null if it has the run's.
  virtual const Stage* stage_of(ActionIndex action) const = 0;
};

}  // namespace backtrail::policy
