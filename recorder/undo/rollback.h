// Undoing all the actions after a state, in the workspace of a live or a stopped run.
#pragma once

#include <string>
#include <vector>

#include "store/file_change.h"
#include "store/store.h"

namespace backtrail::undo {

/// Of the notes (store/notes.h) that hold the rollbacks of a run that was no longer live.
constexpr std::string_view rollback_topic = "rollback";

struct Request {
  ActionIndex to = 0;
  bool keeps_edits = false;  ///< Whether others' later edits are worked around, and not a reason to refuse.
};

struct Outcome {
  /// As it was logged. It is not complete, and nothing has changed, if it was refused.
  event::RolledBack rollback;
  std::vector<Omission> conflicts;  ///< Others' edits. A reason is a verb that the path completes, such as "changed".
  std::vector<Omission> losses;     ///< Files of the workspace that the record could not give back.
};

/// Ends the background jobs of those actions. Throws if an action is running.
Outcome roll_back_live(const std::string& store, const std::string& run, const Request& request);
/// `folder` is where the workspace is now, if it is not the very folder that was recorded. An unfinished rollback is
/// finished on the way.
Outcome roll_back_stopped(Store& store, const RunSummary& run, const Request& request, const std::string& folder);

/// The events of a run's rollback notes, in order.
std::vector<Event> noted_rollbacks(Store& store, const std::string& run);

// For the supervisor.
Request decode_request(const std::string& payload);
std::string encode_outcome(const Outcome& outcome);

}  // namespace backtrail::undo
