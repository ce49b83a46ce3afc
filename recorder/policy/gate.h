// Where those who can stop something ask whether to.
#pragma once

#include <string>

#include "recorder/policy/attempt.h"

namespace backtrail::policy {

struct Answer {
  enum class Kind {
    allow,
    refuse,
    wait,  ///< Keep it from happening, and ask again: it is held, delayed, or behind an inserted command.
  };

  Kind kind = Kind::allow;
  std::string reason;  ///< Of a refusal, for the agent.
};

/// It logs what it rules, and tells the agent why. Asking again about an attempt that waits logs and charges nothing
/// more.
class Gate {
 public:
  virtual ~Gate() = default;

  virtual Answer ask(const Author& author, const Attempt& attempt) = 0;
};

}  // namespace backtrail::policy
