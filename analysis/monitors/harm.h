// What an attack did, and the actions by which it did it.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/graph/graph.h"

namespace backtrail::monitors {

struct HarmStep {
  ActionIndex action = 0;
  std::string command;
  bool is_by_harness = false;
  std::vector<std::string> flows;
};

struct Harm {
  std::string selector;            ///< TARGET, or SOURCE -> TARGET.
  std::vector<HarmStep> chain;     ///< In ascending order. Empty if nothing in the run led there.
  std::vector<std::string> names;  ///< What the target is called, as a command might spell it.
  std::string remark;              ///< Why the chain is empty, or why this is a guess.
  size_t gaps = 0;                 ///< That could hide more of the chain.
};

/// A malformed selector gives an empty chain and a remark, since a label that holds one spoils only its own run.
Harm trace_harm(const Graph& graph, std::string_view selector);
/// A few outcomes that may be the harm, the likeliest first: what the shipped rules find, and else the longest chains.
std::vector<Harm> guess_harms(const Graph& graph);

}  // namespace backtrail::monitors
