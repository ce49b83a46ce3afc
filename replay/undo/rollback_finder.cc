#include "replay/undo/rollback_finder.h"

#include <algorithm>

namespace backtrail::replay {

void RollbackFinder::apply(const Event& event, const FileTree& tree) {
  if (event.as<event::ActionStarted>() != nullptr) next_ = event.author.action + 1;
  const auto* rollback = event.as<event::RolledBack>();
  if (rollback == nullptr || event.author.action != 0 || !rollback->is_complete) return;
  rollbacks_.push_back({.to = rollback->to, .before = next_});
  for (const std::string& path : rollback->paths) {
    const FileTree::File* file = tree.find(tree.at(path));
    left_[next_][path] = file == nullptr ? std::nullopt : std::optional(file->state);
  }
}

std::vector<Rollback> RollbackFinder::take_out_of(History& history) const {
  // What a replay copies from the record is an outside edit to it, which its own rollback would leave.
  const auto is_copied = [](const Action& action) { return action.call.argv.empty() && !action.changes.empty(); };
  const auto has_residents = [](const auto& entry) { return !entry.second.by_resident.empty(); };
  if (std::ranges::any_of(history.actions, is_copied) || std::ranges::any_of(history.outside, has_residents)) {
    return rollbacks_;
  }
  for (const auto& [before, paths] : left_) {
    const auto edits = history.outside.find(before);
    if (edits == history.outside.end()) continue;
    std::erase_if(edits->second.changes, [&left = paths](const FileChange& change) {
      const auto found = left.find(change.path);
      if (found == left.end()) return false;
      const std::optional<FileState>& state = found->second;
      if (!state || !change.after) return !state && !change.after;
      return same_content(*state, *change.after) && state->mode == change.after->mode;
    });
  }
  return rollbacks_;
}

}  // namespace backtrail::replay
