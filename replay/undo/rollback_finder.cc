#include "replay/undo/rollback_finder.h"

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
