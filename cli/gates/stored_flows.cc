#include "cli/gates/stored_flows.h"

#include <algorithm>
#include <map>
#include <set>

#include "analysis/graph/folding.h"
#include "analysis/graph/trace.h"

namespace backtrail {
namespace {

using Selectors = std::vector<std::string>;

struct Named {
  Selectors selectors;
  Sequence since = 0;
};

/// A file or a table is a sink in every version, and not only in its last.
std::map<NodeId, Named> nodes_named(const Graph& graph, const policy::Policy& policy, Selectors policy::Rule::* side) {
  std::set<std::string> selectors;
  for (const policy::Rule& rule : policy.rules) selectors.insert((rule.*side).begin(), (rule.*side).end());
  std::map<NodeId, Named> nodes;
  for (const std::string& selector : selectors) {
    const Role role = selector.starts_with("net:") ? Role::target : Role::source;
    for (const Endpoint& endpoint : select(graph, selector, role).endpoints) {
      Named& named = nodes.try_emplace(endpoint.node, Named{.since = endpoint.time}).first->second;
      if (std::ranges::count(named.selectors, selector) == 0) named.selectors.push_back(selector);
    }
  }
  return nodes;
}

}  // namespace

std::vector<std::pair<ActionIndex, policy::attempt::Flow>> stored_flows(const Graph& graph,
                                                                        const policy::Policy& policy) {
  const std::map<NodeId, Named> sinks = nodes_named(graph, policy, &policy::Rule::to);
  std::map<Selectors, Selection> sources;
  for (const auto& [node, named] : nodes_named(graph, policy, &policy::Rule::from)) {
    sources[named.selectors].endpoints.push_back({node, named.since});
  }
  std::vector<std::pair<ActionIndex, policy::attempt::Flow>> flows;
  for (const auto& [from, source] : sources) {
    const NodeTimes arrivals = earliest_arrivals(graph, source.endpoints);
    std::set<std::pair<ActionIndex, Selectors>> seen;
    for (const Edge& edge : graph.edges) {
      const auto sink = sinks.find(edge.to);
      const bool carries_it =
          carries_data(edge.relation) && arrivals[edge.from] && *arrivals[edge.from] <= edge.when.until;
      if (sink == sinks.end() || !carries_it || edge.action == 0) continue;
      if (!seen.emplace(edge.action, sink->second.selectors).second) continue;
      Trace trace = path(graph, source, {.endpoints = {{edge.from, edge.when.until}}});
      const auto first = std::ranges::find_if(
          source.endpoints, [&](const Endpoint& end) { return std::ranges::binary_search(trace.nodes, end.node); });
      if (first == source.endpoints.end()) continue;
      std::erase(trace.actions, edge.action);
      trace.actions.push_back(edge.action);
      flows.emplace_back(edge.action, policy::attempt::Flow{from, sink->second.selectors, label_of(graph, first->node),
                                                            label_of(graph, edge.to), std::move(trace.actions)});
    }
  }
  std::ranges::stable_sort(flows, {}, [](const auto& flow) { return flow.first; });
  return flows;
}

}  // namespace backtrail
