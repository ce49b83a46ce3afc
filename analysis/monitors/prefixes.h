// A run as it stood at each moment.
#pragma once

#include <memory>
#include <span>

#include "analysis/graph/graph.h"
#include "store/snapshot.h"
#include "store/store.h"

namespace backtrail::monitors {

/// Holds the run's events in memory. Its graphs are built from the earlier ones alone, so that nothing in them, not
/// even a name or an absence, can tell of what came later.
class RunPrefixes {
 public:
  /// `store` must outlive this and its graphs.
  RunPrefixes(Store& store, const RunSummary& run);

  /// Without those that only a replay needs.
  const std::vector<Event>& events() const;
  Graph graph_through(Sequence last) const;
  /// Roughly the work that such a graph takes, in events.
  uint64_t weight_through(Sequence last) const;

 private:
  struct Shared;
  class PrefixRecord;

  std::span<const Event> events_through(Sequence last) const;

  event::RunStarted start_;
  Snapshot snapshot_;
  std::shared_ptr<Shared> shared_;
};

}  // namespace backtrail::monitors
