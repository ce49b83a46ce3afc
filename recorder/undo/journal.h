// What some actions changed, with what it takes to put that back.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "store/file_change.h"
#include "store/file_tree.h"

namespace backtrail::undo {

struct Version {
  ObjectId file = 0;
  FileState state;
};

/// What is at a path. Empty if nothing is.
using Occupant = std::optional<Version>;

/// Whether putting one in the other's place would lose nobody's work. Times do not count, and any two folders are
/// alike.
bool is_alike(const Occupant& one, const Occupant& other);

/// Its size follows the paths that were changed, and not the tree or the number of events.
class Journal {
 public:
  struct Span {
    Occupant before;
    Occupant after;
    /// What earlier rollbacks, which are not in the run's own log, may have left there.
    std::vector<Occupant> restored;
    /// Whether somebody else changed it between two of these changes, so that `after` holds their work.
    bool is_shared = false;
  };

  /// Applies an event that is to be undone to `tree`. The others' go to the tree directly.
  void apply(FileTree& tree, const EventBody& body);
  /// Allows for `other`, over the same events, having been undone in whole or in part.
  void allow_for(const Journal& other);

  /// By absolute path, within the workspace and outside it.
  const std::map<std::string, Span>& spans() const { return spans_; }
  /// The net changes of content, kind and mode, sorted by path. A move is a deletion and a creation.
  std::vector<FileChange> changes() const;

 private:
  std::map<std::string, Span> spans_;
  std::set<ObjectId> shared_;  ///< The files that hold others' work, under whatever name.
};

}  // namespace backtrail::undo
