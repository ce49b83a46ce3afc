// Telling a run's rollbacks, which a replay repeats, from the outside edits that it copies.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "replay/plan.h"

namespace backtrail::replay {

class RollbackFinder {
 public:
  /// Takes every event, with the files as they stand after it.
  void apply(const Event& event, const FileTree& tree);
  /// Returns them, and removes their changes from the history's outside edits where repeating them is enough.
  std::vector<Rollback> take_out_of(History& history) const;

 private:
  ActionIndex next_ = 1;
  std::vector<Rollback> rollbacks_;
  /// By the action that follows: what they left at each path.
  std::map<ActionIndex, std::map<std::string, std::optional<FileState>>> left_;
};

}  // namespace backtrail::replay
