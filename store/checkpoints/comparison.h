// Holding runs against checkpoints that were kept where whoever holds the store's key could not reach them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "store/checkpoints/saved.h"
#include "store/verify.h"

namespace backtrail {

/// What has become of a run since a checkpoint.
enum class Standing {
  unchanged,
  grown,
  removed,  ///< With a tombstone that does not contradict the checkpoint.
  gone,     ///< Without one.
  truncated,
  rewritten,
  unsigned_by_its_key,  ///< The checkpoint is damaged or forged, or the run was signed again with another key.
};

std::string_view name_of(Standing standing);

struct CheckpointAudit {
  struct Finding {
    std::string log;
    uint64_t batches = 0;  ///< The checkpoint's.
    Standing standing = Standing::unchanged;
  };

  std::vector<Finding> findings;       ///< One for each checkpoint.
  std::vector<std::string> uncovered;  ///< The runs and notes that had none, if there were any checkpoints.
};

enum class Removals { are_problems, allowed };

/// Adds a problem to `report` for each checkpoint whose run has done anything but grow.
CheckpointAudit hold_against(const std::vector<SavedCheckpoint>& saved, VerifyReport& report, Removals removals);

}  // namespace backtrail
