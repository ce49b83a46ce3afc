// From "data could have gone this way" to "its bytes were seen there". docs/evidence.md gives the rules and limits.
#pragma once

#include "analysis/graph/graph.h"
#include "analysis/graph/selector.h"
#include "analysis/graph/trace.h"

namespace backtrail {

// Each answers as its namesake in trace.h does, with the same nodes, edges and actions. It also reads contents, lists
// the sightings, and marks as matched the edges that lead from one to the next. What an imported run is only inferred
// to have written or sent is no sighting.

/// Looks for the target's bytes upstream. The verdict is `matched` if they are in something that led to it.
Trace weighed_why(const Graph& graph, const Selection& target);
/// Looks for the source's bytes downstream. The verdict is `matched` if they are anywhere else.
Trace weighed_impact(const Graph& graph, const Selection& source);
/// Likewise. The verdict is `matched` if they are in the target.
Trace weighed_path(const Graph& graph, const Selection& source, const Selection& target);
/// Only the verdict that `weighed_path` gives, where `found` is the answer of `path`. Much quicker for a plain copy.
Verdict weighed_verdict(const Graph& graph, const Trace& found, const Selection& source, const Selection& target);

/// Where the source's bytes are downstream, whether they were seen there or are only inferred to be.
std::vector<Sighting> copies_of(const Graph& graph, const Selection& source);

}  // namespace backtrail
