#include "analysis/content/evidence.h"

#include <algorithm>
#include <iterator>
#include <set>

#include "analysis/content/sample.h"
#include "analysis/graph/folding.h"
#include "analysis/graph/search.h"

namespace backtrail {
namespace {

constexpr uint64_t room_downstream = uint64_t{256} << 20;
/// Far more lies upstream of a thing than downstream, and what is found there only adds detail.
constexpr uint64_t room_upstream = uint64_t{16} << 20;

std::vector<Endpoint> at_time(const std::vector<NodeId>& nodes, Sequence time) {
  std::vector<Endpoint> endpoints;
  endpoints.reserve(nodes.size());
  for (const NodeId node : nodes) endpoints.push_back({node, time});
  return endpoints;
}

/// A transcript shows commands, outputs and the files that were printed as they were found. The rest is worked out from
/// those, and would only match itself.
bool is_only_inferred(const Graph& graph, NodeId id) {
  if (graph.kind != RunKind::imported) return false;
  const Node& node = graph.nodes[id];
  if (node.kind == NodeKind::file) return node.author.action != 0;
  return node.kind != NodeKind::command && node.kind != NodeKind::output && node.kind != NodeKind::variable;
}

/// Adds content evidence to one trace. The subject is the side of the question whose bytes are looked for.
class Scale {
 public:
  Scale(const Graph& graph, Trace trace, const Selection& subject, Side side)
      : graph_(graph),
        trace_(std::move(trace)),
        subject_(subject),
        side_(side),
        holdings_(graph, largest_holding),
        sample_(graph, holdings_, side) {}

  /// With no `target`, a sighting anywhere is a match.
  Trace weigh(const Selection* target) && {
    if (!is_found(trace_.verdict)) return std::move(trace_);
    const std::vector<NodeId> targets = target != nullptr ? nodes_of(*target) : std::vector<NodeId>();
    take_sample(targets);
    std::vector<NodeId> others = nodes_to_search(targets);
    std::erase_if(others, [&](NodeId id) { return is_only_inferred(graph_, id); });
    if (!sample_.is_empty()) search(others);
    trace_.sightings = sample_.sightings();
    if (side_ == Side::downstream) {
      for (Sighting& sighting : trace_.sightings) sighting.layers.clear();  // They are the target's, not the node's.
    }
    for (const NodeId id : holdings_.incomplete()) trace_.uncompared += is_in(trace_.nodes, id) ? 1 : 0;
    mark_edges();

    const auto decides = [&](NodeId id) { return target == nullptr || is_in(targets, id); };
    const auto is_subject_too = [&](NodeId id) {
      return is_in(targets, id) && holdings_.is_kept(id) && !is_only_inferred(graph_, id);
    };
    if (std::ranges::any_of(trace_.sightings, decides, &Sighting::node) || std::ranges::any_of(own_, is_subject_too)) {
      trace_.verdict = Verdict::matched;
    }
    return std::move(trace_);
  }

  std::vector<Sighting> copies() && {
    if (!is_found(trace_.verdict)) return {};
    take_sample({});
    if (!sample_.is_empty()) search(nodes_to_search({}));
    return sample_.sightings();
  }

  /// Whether the target has the bytes beyond doubt, with nothing to decode.
  bool is_plain_copy(const Selection& target) && {
    std::vector<NodeId> targets = nodes_of(target);
    take_sample(targets);
    const std::vector<NodeId> subjects = nodes_of(subject_);
    std::erase_if(targets, [&](NodeId id) { return is_in(subjects, id) || is_only_inferred(graph_, id); });
    return !sample_.is_empty() && sample_.is_plainly_in(targets, room_downstream);
  }

 private:
  static bool is_in(const std::vector<NodeId>& sorted, NodeId id) { return std::ranges::binary_search(sorted, id); }

  std::vector<NodeId> nodes_of(const Selection& selection) const {
    std::set<NodeId> nodes;
    for (const Endpoint& endpoint : selection.endpoints) {
      if (is_in(trace_.nodes, endpoint.node)) nodes.insert(endpoint.node);
    }
    return {nodes.begin(), nodes.end()};
  }

  void take_sample(const std::vector<NodeId>& targets) {
    const auto is_unseen = [&](NodeId id) { return side_ == Side::downstream && is_only_inferred(graph_, id); };
    if (std::ranges::all_of(subject_.endpoints, is_unseen, &Endpoint::node)) return;
    if (subject_.value) sample_.add_value(*subject_.value);
    if (subject_.value && side_ == Side::upstream) return;  // Where it is, and how it is wrapped there, is news.
    std::set<NodeId> joined(targets.begin(), targets.end());
    for (const Edge& edge : trace_.edges) joined.insert(side_ == Side::upstream ? edge.from : edge.to);
    own_ = nodes_of(subject_);
    std::erase_if(own_, [&](NodeId id) { return !joined.contains(id) || is_unseen(id); });
    if (!subject_.value) sample_.add_nodes(own_);
  }

  /// Those that decide the verdict come first, and then those nearest to the subject.
  std::vector<NodeId> nodes_to_search(const std::vector<NodeId>& targets) const {
    const bool is_value = subject_.value && side_ == Side::upstream;
    const std::vector<NodeId> subjects = nodes_of(subject_);
    std::vector<NodeId> nodes;
    for (const NodeId id : trace_.nodes) {
      const bool is_aside = side_ == Side::downstream && is_scenery(graph_, id);
      const bool may_hold = holdings_.is_kept(id) || graph_.nodes[id].kind == NodeKind::file;
      if (is_in(subjects, id) ? is_value : is_in(targets, id) || (may_hold && !is_aside)) nodes.push_back(id);
    }
    if (side_ == Side::downstream) std::ranges::reverse(nodes);
    std::vector<NodeId> first;
    std::vector<NodeId> rest;
    for (const NodeId id : nodes) (is_in(targets, id) ? first : rest).push_back(id);
    first.insert(first.end(), rest.begin(), rest.end());
    return first;
  }

  void search(const std::vector<NodeId>& nodes) {
    if (side_ == Side::downstream) return sample_.look_in(nodes, Side::upstream, room_upstream);
    sample_.look_in(nodes, Side::downstream, room_downstream);
    const std::vector<NodeId> doubtful = sample_.doubtful_holders();
    if (doubtful.empty()) return;
    const NodeTimes arrivals = earliest_arrivals(graph_, subject_.endpoints);
    const NodeTimes departures = latest_departures(graph_, at_time(doubtful, end_of_time), Follow::data);
    std::vector<NodeId> other_inputs;
    for (NodeId id = 0; id < graph_.nodes.size(); ++id) {
      if (departures[id] && !arrivals[id] && holdings_.is_kept(id)) other_inputs.push_back(id);
    }
    sample_.discount(other_inputs, room_upstream);
  }

  /// An edge is matched if it is on a way from one holder of the bytes to the next, through nothing that is known to
  /// lack them.
  void mark_edges() {
    if (trace_.sightings.empty()) return;
    std::vector<NodeId> holders = own_;
    for (const Sighting& sighting : trace_.sightings) holders.push_back(sighting.node);
    std::ranges::sort(holders);
    const auto may_pass = [&](NodeId id) {
      return is_in(holders, id) || !holdings_.is_kept(id) || holdings_.incomplete().contains(id);
    };
    const auto is_open = [&](const Edge& edge) {
      return carries_data(edge.relation) && may_pass(edge.from) && may_pass(edge.to);
    };
    std::vector<Edge> open;
    std::ranges::copy_if(trace_.edges, std::back_inserter(open), is_open);
    // A peer that was sent the bytes holds them, which says nothing of its answer. Likewise the other way round.
    std::vector<NodeId> givers = holders;
    std::vector<NodeId> takers = holders;
    std::erase_if(side_ == Side::upstream ? givers : takers,
                  [&](NodeId id) { return graph_.nodes[id].kind == NodeKind::peer && !is_in(own_, id); });
    if (side_ == Side::upstream) std::erase_if(takers, [&](NodeId id) { return is_in(own_, id); });
    const NodeTimes arrivals = earliest_arrivals(graph_.nodes.size(), open, at_time(givers, 0));
    const NodeTimes departures =
        latest_departures(graph_.nodes.size(), open, at_time(takers, end_of_time), Follow::data);
    for (Edge& edge : trace_.edges) {
      if (edge.evidence == Evidence::inferred || !is_open(edge) || !arrivals[edge.from] || !departures[edge.to])
        continue;
      if (!overlap(edge.when, {*arrivals[edge.from], *departures[edge.to]}).empty()) edge.evidence = Evidence::matched;
    }
  }

  const Graph& graph_;
  Trace trace_;
  const Selection& subject_;
  Side side_;
  Holdings holdings_;
  Sample sample_;
  std::vector<NodeId> own_;  ///< The nodes that have the bytes because they are the subject.
};

}  // namespace

Trace weighed_why(const Graph& graph, const Selection& target) {
  return Scale(graph, why(graph, target), target, Side::downstream).weigh(nullptr);
}

Trace weighed_impact(const Graph& graph, const Selection& source) {
  return Scale(graph, impact(graph, source), source, Side::upstream).weigh(nullptr);
}

Trace weighed_path(const Graph& graph, const Selection& source, const Selection& target) {
  return Scale(graph, path(graph, source, target), source, Side::upstream).weigh(&target);
}

Verdict weighed_verdict(const Graph& graph, const Trace& found, const Selection& source, const Selection& target) {
  if (!is_found(found.verdict)) return found.verdict;
  if (Scale(graph, found, source, Side::upstream).is_plain_copy(target)) return Verdict::matched;
  return Scale(graph, found, source, Side::upstream).weigh(&target).verdict;
}

std::vector<Sighting> copies_of(const Graph& graph, const Selection& source) {
  return Scale(graph, impact(graph, source), source, Side::upstream).copies();
}

}  // namespace backtrail
