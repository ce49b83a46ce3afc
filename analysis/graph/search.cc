// Both searches are Dijkstra's algorithm, with "wait for the edge to open" in the place of addition. That is sound
// because arriving earlier never makes one leave later. Going backwards is the same search with time mirrored.
#include "analysis/graph/search.h"

#include <algorithm>
#include <boost/graph/compressed_sparse_row_graph.hpp>
#include <boost/graph/dijkstra_shortest_paths.hpp>

namespace backtrail {
namespace {

constexpr Sequence never = std::numeric_limits<Sequence>::max();

struct Arcs {
  explicit Arcs(size_t most) {
    ends.reserve(most);
    intervals.reserve(most);
  }

  std::vector<std::pair<NodeId, NodeId>> ends;
  std::vector<Interval> intervals;

  void add(NodeId from, NodeId to, Interval when) {
    ends.emplace_back(from, to);
    intervals.push_back(when);
  }
};

Sequence mirrored(Sequence time) { return end_of_time - std::min(time, end_of_time); }

Interval mirrored(Interval when) { return {mirrored(when.until), mirrored(when.since)}; }

Sequence cross(Sequence arrival, Interval edge) {
  return arrival <= edge.until ? std::max(arrival, edge.since) : never;
}

/// `arcs` has one node more than the graph, `origin`, from which the search sets out at time 0.
NodeTimes search(const Arcs& arcs, NodeId origin) {
  using Network =
      boost::compressed_sparse_row_graph<boost::directedS, boost::no_property, Interval, boost::no_property, NodeId>;
  const Network network(boost::edges_are_unsorted_multi_pass, arcs.ends.begin(), arcs.ends.end(),
                        arcs.intervals.begin(), origin + 1);
  const auto index = get(boost::vertex_index, network);
  std::vector<Sequence> arrivals(origin + 1);
  std::vector<boost::default_color_type> colours(origin + 1);
  boost::dijkstra_shortest_paths(
      network, origin, boost::dummy_property_map(), boost::make_iterator_property_map(arrivals.begin(), index),
      get(boost::edge_bundle, network), index, std::less<>(), &cross, never, Sequence{0},
      boost::default_dijkstra_visitor(), boost::make_iterator_property_map(colours.begin(), index));
  NodeTimes times(origin);
  for (NodeId node = 0; node < origin; ++node) {
    if (arrivals[node] != never) times[node] = arrivals[node];
  }
  return times;
}

}  // namespace

NodeTimes earliest_arrivals(size_t node_count, const std::vector<Edge>& edges, const std::vector<Endpoint>& sources) {
  const auto origin = static_cast<NodeId>(node_count);
  Arcs arcs(sources.size() + edges.size());
  for (const Endpoint& source : sources) arcs.add(origin, source.node, {.since = source.time});
  for (const Edge& edge : edges) {
    if (carries_data(edge.relation)) arcs.add(edge.from, edge.to, edge.when);
  }
  return search(arcs, origin);
}

NodeTimes latest_departures(size_t node_count, const std::vector<Edge>& edges, const std::vector<Endpoint>& targets,
                            Follow follow) {
  const auto origin = static_cast<NodeId>(node_count);
  Arcs arcs(targets.size() + edges.size());
  for (const Endpoint& target : targets) arcs.add(origin, target.node, {.since = mirrored(target.time)});
  for (const Edge& edge : edges) {
    if (follow == Follow::data && !carries_data(edge.relation)) continue;
    arcs.add(edge.to, edge.from, mirrored(edge.when));
  }
  NodeTimes times = search(arcs, origin);
  for (std::optional<Sequence>& time : times) {
    if (time) time = mirrored(*time);
  }
  return times;
}

NodeTimes earliest_arrivals(const Graph& graph, const std::vector<Endpoint>& sources) {
  return earliest_arrivals(graph.nodes.size(), graph.edges, sources);
}

NodeTimes latest_departures(const Graph& graph, const std::vector<Endpoint>& targets, Follow follow) {
  return latest_departures(graph.nodes.size(), graph.edges, targets, follow);
}

}  // namespace backtrail
