// What `why`, `impact` and `path` share.
#pragma once

#include <string>
#include <vector>

#include "analysis/graph/graph.h"
#include "analysis/load.h"
#include "cli/command.h"
#include "cli/trace/answer.h"
#include "store/store.h"

namespace backtrail {

/// `positionals`, then the options that choose the reach and the form of the answer.
std::vector<Parameter> tracing_parameters(std::vector<Parameter> positionals);
/// `details`, followed by the forms of selector.
std::string with_selector_help(const std::string& details);

/// Shows a progress bar meanwhile.
Graph load_graph(Store& store, const RunSummary& run, Retyping retyping = Retyping::followed);

/// Says so if the selector matched nothing. Returns whether that makes the question a mistake.
bool report_miss(const Graph& graph, const std::optional<std::string>& selector, const Selection& selection);

/// Has one answer, unless the question is a mistake.
Findings ask_one_run(const Graph& graph, const std::string& run, const Question& question);

/// Prints the answer and returns the exit status. Without a `run`, the question is why a file is as it is on disk.
int answer(const Arguments& arguments, const std::optional<std::string>& run, const Question& question);

}  // namespace backtrail
