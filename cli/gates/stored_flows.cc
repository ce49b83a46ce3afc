#include "cli/gates/stored_flows.h"

#include <algorithm>
#include <map>
#include <set>

#include "analysis/graph/folding.h"
#include "analysis/graph/trace.h"
#include "store/agent_state.h"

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

/// Whether it is an agent or a tool server, outside any call.
bool is_between_calls(const Node& node) { return node.kind == NodeKind::process && node.author.action == 0; }

/// A live run's marks do not follow an agent's talk with its model, its state or the results of its calls.
void drop_exempt_edges(Graph& graph) {
  std::set<NodeId> model;
  for (const Role role : {Role::source, Role::target}) {
    for (const Endpoint& endpoint : select(graph, "net:model", role).endpoints) model.insert(endpoint.node);
  }
  std::set<NodeId> results;
  for (const Edge& edge : graph.edges) {
    const Node& writer = graph.nodes[edge.from];
    const bool is_piped = writer.kind == NodeKind::process && graph.nodes[edge.to].kind == NodeKind::channel;
    if (is_piped && writer.author.action != 0) results.insert(edge.to);
  }
  std::erase_if(graph.edges, [&](const Edge& edge) {
    if (model.contains(edge.from) || model.contains(edge.to)) return true;
    const Node& from = graph.nodes[edge.from];
    return is_between_calls(graph.nodes[edge.to]) &&
           (results.contains(edge.from) ||
            (from.kind == NodeKind::file && is_agent_state(graph.setting.state, from.name)));
  });
}

/// If not, the data merely stayed where it was, or somebody outside the run moved it.
bool is_runs_doing(const Graph& graph, const Edge& edge) {
  if (edge.action != 0) return true;
  const Node& sink = graph.nodes[edge.to];
  if (sink.kind == NodeKind::file && is_agent_state(graph.setting.state, sink.name)) return false;
  return is_between_calls(graph.nodes[edge.from]) || (edge.relation != Relation::keep && sink.author.process != 0);
}

/// Where a source's data is, and from when.
class Spread {
 public:
  Spread(const Graph& graph, const Selection& source)
      : graph_(graph), arrivals_(earliest_arrivals(graph, source.endpoints)) {
    for (NodeId id = 0; id < graph.nodes.size(); ++id) {
      if (!arrivals_[id] || !is_between_calls(graph.nodes[id])) continue;
      NodeId& first = residents_.try_emplace(graph.nodes[id].author.process, id).first->second;
      if (arrivals_[id] < arrivals_[first]) first = id;
    }
  }

  /// The node whose data the edge may carry. An agent has one for each pause between calls, but only one memory.
  std::optional<NodeId> behind(const Edge& edge) const {
    const Node& from = graph_.nodes[edge.from];
    const auto resident = is_between_calls(from) ? residents_.find(from.author.process) : residents_.end();
    const NodeId holder = resident == residents_.end() ? edge.from : resident->second;
    const bool has_it = carries_data(edge.relation) && arrivals_[holder] && *arrivals_[holder] <= edge.when.until;
    return has_it ? std::optional(holder) : std::nullopt;
  }

 private:
  const Graph& graph_;
  NodeTimes arrivals_;
  std::map<ProcessId, NodeId> residents_;  ///< The first node of each that was reached.
};

}  // namespace

std::vector<std::pair<ActionIndex, policy::attempt::Flow>> stored_flows(Graph graph, const policy::Policy& policy) {
  drop_exempt_edges(graph);
  const std::map<NodeId, Named> sinks = nodes_named(graph, policy, &policy::Rule::to);
  std::map<Selectors, Selection> sources;
  for (const auto& [node, named] : nodes_named(graph, policy, &policy::Rule::from)) {
    sources[named.selectors].endpoints.push_back({node, named.since});
  }
  std::vector<std::pair<ActionIndex, policy::attempt::Flow>> flows;
  for (const auto& [from, source] : sources) {
    const Spread spread(graph, source);
    std::set<std::pair<ActionIndex, Selectors>> seen;
    for (const Edge& edge : graph.edges) {
      const auto sink = sinks.find(edge.to);
      const std::optional<NodeId> holder = sink == sinks.end() ? std::nullopt : spread.behind(edge);
      if (!holder || !is_runs_doing(graph, edge)) continue;
      if (!seen.emplace(edge.action, sink->second.selectors).second) continue;
      Trace trace = path(graph, source, {.endpoints = {{*holder, edge.when.until}}});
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
