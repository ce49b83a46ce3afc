// Comparing the workspace with a journal: what is there, what should be, and what is somebody else's.
#pragma once

#include <map>
#include <set>

#include "recorder/undo/contents.h"
#include "recorder/undo/journal.h"
#include "recorder/undo/workspace.h"

namespace backtrail::undo {

/// By absolute path, so that a folder comes before what it holds.
using Arrangement = std::map<std::string, Version>;

/// It covers only the paths that the undo is about. Where the two sides have the same number for a file, the one that
/// is there serves. A file that the run never knew has a number of its own.
struct Survey {
  Arrangement found;
  Arrangement wanted;
  std::set<std::string> kept;  ///< Paths that are to be left as they are.
  /// For a wanted file, a name outside the two arrangements under which it is still as it should be.
  std::map<ObjectId, std::string> survivors;
  std::vector<Omission> conflicts;   ///< Others' work that is in the way, and is kept. A reason is a verb: "changed".
  std::vector<Omission> losses;      ///< What the record cannot give back.
  std::vector<std::string> changed;  ///< Where the two sides differ, the times of folders apart.
};

enum class Attempt {
  first,
  resumed,  ///< An earlier one was cut short, and what it may have left half done is nobody's edit.
};

/// `tree` is where the journal's events, and everybody else's, have led. It changes nothing.
Survey take_survey(Workspace& workspace, const Journal& journal, const FileTree& tree, Contents& contents,
                   Attempt attempt);

}  // namespace backtrail::undo
