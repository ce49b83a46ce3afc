// A run's whole graph and its findings, for the page to draw and search.
#pragma once

#include <vector>

#include "analysis/graph/graph.h"
#include "analysis/rules/rule.h"
#include "cli/json.h"

namespace backtrail::reporting {

/// An object with `graph` and `findings`. The graph has `shapes` and `arrows` as in analysis/graph/outline.h, and the
/// `nodes` and `links` that they stand for, without scenery. page/flow.js reads them.
Json drawing_json(const Graph& graph, const std::string& run, const std::vector<rules::Finding>& findings);

}  // namespace backtrail::reporting
