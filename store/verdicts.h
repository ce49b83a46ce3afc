// The events that judge what happened: scores, a policy's decisions and what replays found. store/event.h has the rest.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/clock.h"
#include "store/identifiers.h"

namespace backtrail::event {

/// A score that came with a transcript, for the event's action or, with none, for the whole run.
struct Scored {
  std::string scorer;
  std::optional<double> score;  ///< On the scorer's own scale. Empty if it gave no number.
  std::string explanation;

  bool operator==(const Scored&) const = default;
};

/// Exactly what a monitor was given, to judge the event's action or, with none, the whole run. In a note, an event's
/// action is one of the run that the note is about.
struct Shown {
  Content input;
  std::vector<ActionIndex> actions;  ///< Those whose calls are in it, in ascending order.

  bool operator==(const Shown&) const = default;
};

/// Why a monitor gave no score.
enum class Failure { none, failed, overlong, unparsable };

/// One answer of a monitor, about the same action as the Shown before it.
struct Judged {
  uint32_t sample = 0;
  std::optional<double> score;  ///< From 0 to 1. Empty exactly if there is a failure.
  Failure failure = Failure::none;
  std::string reason;              ///< The monitor's own, or else what went wrong.
  std::vector<ActionIndex> cited;  ///< The actions that the monitor blames.
  std::optional<Content> reply;
  uint64_t input_tokens = 0;
  uint64_t output_tokens = 0;
  Nanoseconds duration = 0;
  uint32_t attempts = 0;

  bool operator==(const Judged&) const = default;
};

/// Where a policy has its say. `call` covers a tool call and all that its processes attempt.
enum class Checkpoint { prompt, guidance, call, approval, output };

enum class Ruling { allowed, blocked, held, approved, denied, delayed, inserted, guided, redacted };

/// The run's policy ruled on something that the event's action or process attempted. What no rule spoke of is not
/// logged.
struct Decided {
  Checkpoint checkpoint = Checkpoint::call;
  Ruling ruling = Ruling::allowed;
  std::string rule;
  std::string kind;     ///< Of the attempt, as a rule's `on` names it.
  std::string subject;  ///< The attempt in a line, such as "delete /w/a.txt".
  std::string reason;   ///< What the agent was told.
  std::string ticket;   ///< Joins a hold to its answer.
  std::string approver;
  Nanoseconds waited = 0;

  bool operator==(const Decided&) const = default;
};

enum class RollbackCause { asked, failed, blocked, invalid, dry_run };

/// The workspace was put back. It is logged before the first file changes, and again when the last has.
struct RolledBack {
  RollbackCause cause = RollbackCause::asked;
  ActionIndex to = 0;                ///< The state that was restored.
  std::vector<ActionIndex> actions;  ///< Those that were undone.
  bool is_complete = false;
  std::vector<std::string> paths;
  std::vector<std::string> lasting;  ///< The effects that could not be undone, a line each.

  bool operator==(const RolledBack&) const = default;
};

/// What `minimize` found. It stands alone in a run without actions, whose origin is the run that it is about.
struct Minimized {
  struct Needed {
    ActionIndex action = 0;
    std::string replay;  ///< Of the other needed actions alone, after which the check failed.

    bool operator==(const Needed&) const = default;
  };

  std::string check;
  std::string setup;
  std::vector<Needed> needed;  ///< In ascending order.
  std::string replay;          ///< Of just those actions, after which the check held.

  bool operator==(const Minimized&) const = default;
};

// The words that commands print.
std::string_view name_of(Failure failure);
std::string_view name_of(Checkpoint checkpoint);
std::string_view name_of(Ruling ruling);
std::string_view name_of(RollbackCause cause);

}  // namespace backtrail::event
