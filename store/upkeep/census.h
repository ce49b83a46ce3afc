// Where a store's space has gone, and what nothing uses.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "store/store.h"

namespace backtrail {

/// A content that serves several ends counts for the first that was met.
enum class Use {
  events,
  notes,
  snapshots,  ///< Workspaces as runs found them.
  files,      ///< Later versions.
  streams,
  network,
  messages,
  images,
  tombstones,
  uploads,   ///< Sent by live writers, and not yet named by an event.
  sessions,  ///< Live runs' working files.
  unused,
  other,  ///< Deleted records that await compaction, and the database's own files.
};

/// A run's sizes include its notes and its image.
struct RunSpace {
  RunSummary run;
  uint64_t own = 0;     ///< What no other run uses.
  uint64_t shared = 0;  ///< What others use too.
  /// What no run before it in the census uses. So removing the last runs frees the sum of theirs.
  uint64_t added = 0;
  uint32_t notes = 0;
  bool is_busy = false;  ///< Whether it, or a note on it, is being written.
};

struct Census {
  uint64_t total = 0;  ///< Of the store's directory, on disk.
  std::map<Use, uint64_t> uses;
  /// The busy ones, and then the latest to be added first.
  std::vector<RunSpace> runs;
  /// The keys of the contents that nothing used. Those that name lists of chunks come first.
  std::vector<std::string> garbage;
};

/// Told now and then what is being done.
using UpkeepProgress = std::function<void(std::string_view status)>;

/// Reads the whole store. Throws if damage hides what a run refers to.
Census take_census(Store& store, const UpkeepProgress& progress);

}  // namespace backtrail
