// What a rollback of a stored run has to undo.
#pragma once

#include "recorder/undo/lasting.h"

namespace backtrail::undo {

struct Past {
  /// Of the actions after the state, of what a resident did after it, and of the run's own later rollbacks. The
  /// background jobs of earlier actions are not undone.
  Journal journal;
  FileTree tree;  ///< At the end of the log.
  LastingEffects lasting;
  std::vector<ActionIndex> actions;
  /// The state that the log's last rollback or undo was bound for, if the log ends in the middle of it.
  std::optional<ActionIndex> unfinished;
};

/// Throws if the run has no such state.
Past read_past(Store& store, const RunSummary& run, ActionIndex to);

}  // namespace backtrail::undo
