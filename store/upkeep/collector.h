// Giving back the space that nothing uses. docs/store.md says why that is safe beside live recorders.
#pragma once

#include <optional>
#include <vector>

#include "store/upkeep/census.h"

namespace backtrail {

/// Which runs must go. A busy one never does.
struct Retention {
  std::optional<Nanoseconds> added_before;
  /// For the whole store but its live sessions' folders. The oldest runs go until it is met.
  std::optional<uint64_t> most_bytes;
};

struct Collection {
  std::vector<RunSummary> removed;  ///< Oldest first.
  uint64_t before = 0;              ///< The store's size on disk.
  uint64_t after = 0;
  uint64_t sessions = 0;  ///< How much of `after` is in live sessions' folders.
};

/// May be killed at any point: every run that has no tombstone stays whole, and the next collection finishes the job.
Collection collect_garbage(Store& store, const Retention& retention, const UpkeepProgress& progress);
/// What `collect_garbage` would do, with an estimate of the size that it would leave.
Collection forecast_collection(Store& store, const Retention& retention, const UpkeepProgress& progress);

}  // namespace backtrail
