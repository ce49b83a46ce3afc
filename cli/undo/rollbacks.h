// Undone actions and rollbacks, as commands show them.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "cli/json.h"
#include "store/history.h"

namespace backtrail {

/// Paths within `workspace` are made relative to it.
Json as_json(const event::RolledBack& rollback, std::string_view workspace);

// These are safe to put on a terminal.
/// "rolled back to the state after action 2, which undoes 3-5", or "undone, since it failed".
std::string headline_of(const event::RolledBack& rollback);
std::vector<std::string> describe_restored(const event::RolledBack& rollback, std::string_view workspace);
std::vector<std::string> describe_lasting(const event::RolledBack& rollback);

/// Gathers those of one run.
class Rollbacks {
 public:
  explicit Rollbacks(std::string workspace) : workspace_(std::move(workspace)) {}

  /// Takes every event of the run, and then those of its notes.
  void apply(const Event& event);

  /// The undo with which the action ended. Null if it was kept.
  const event::RolledBack* undo_of(ActionIndex action) const;
  /// Those that were asked for between the action and the one before it.
  std::vector<event::RolledBack> before(ActionIndex action) const;
  /// The members that an action's object gets. `is_last` adds the rollbacks that follow it.
  Json members_of(ActionIndex action, bool is_last) const;
  /// Without the changes that those rollbacks made.
  OutsideEffects others_before(ActionIndex action, OutsideEffects effects) const;

 private:
  std::string workspace_;
  ActionIndex next_ = 1;
  std::map<ActionIndex, event::RolledBack> undos_;
  std::map<ActionIndex, std::vector<event::RolledBack>> asked_;
  bool is_within_one_ = false;
  std::map<ActionIndex, std::set<ObjectId>> restored_;  ///< The files that a rollback was the last to change.
};

/// What the action had changed when it was undone. Throws if it was not.
std::vector<FileChange> undone_changes(Store& store, const RunSummary& run, ActionIndex action);

}  // namespace backtrail
