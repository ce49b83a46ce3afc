#include "cli/report/drawing.h"

#include <algorithm>
#include <array>
#include <map>
#include <numeric>
#include <ranges>
#include <set>
#include <utility>

#include "analysis/graph/outline.h"
#include "base/error.h"
#include "cli/scan_report.h"
#include "cli/terminal.h"

namespace backtrail::reporting {
namespace {

constexpr size_t most_links = 500'000;
constexpr size_t most_findings = 100;
constexpr size_t most_chain_steps = 100;
/// Stands for no shape, and for the end of time.
constexpr int64_t absent = -1;

int64_t time_number(Sequence time) { return time >= end_of_time ? absent : static_cast<int64_t>(time); }

/// A finding names its ends for people too, and not every such name is a selector.
std::vector<Endpoint> endpoints_of(const Graph& graph, const std::string& selector, Role role) {
  try {
    const Selection selection = selector.empty() ? Selection() : select(graph, selector, role);
    std::vector<Endpoint> endpoints = selection.remarks;
    endpoints.insert(endpoints.end(), selection.endpoints.begin(), selection.endpoints.end());
    return endpoints;
  } catch (const Error&) {
    return {};
  }
}

class Drawing {
 public:
  /// The `named` nodes are drawn on their own, and even if they are scenery.
  Drawing(const Graph& graph, const std::set<NodeId>& named) : graph_(graph), numbers_(graph.nodes.size(), absent) {
    Trace whole{.nodes = std::vector<NodeId>(graph.nodes.size()), .selected = {named.begin(), named.end()}};
    std::iota(whole.nodes.begin(), whole.nodes.end(), 0);
    const std::vector<bool> scenery = find_scenery(graph, whole, Folding::on);
    std::ranges::copy_if(graph.edges, std::back_inserter(whole.edges),
                         [&](const Edge& edge) { return !scenery[edge.from]; });
    link_count_ = whole.edges.size();
    if (link_count_ > most_links) return;

    std::ranges::copy(std::views::keys(graph.actions), std::back_inserter(whole.actions));
    outline_ = outline_of(graph, whole);
    drop_dead_ends();
    for (size_t place = 0; place < outline_.shapes.size(); ++place) {
      if (const ActionIndex action = outline_.shapes[place].action; action != 0) boxes_[action] = place;
    }
    links_ = std::move(whole.edges);
    for (const Edge& link : links_) {
      number(link.from);
      number(link.to);
    }
  }

  Json ends_json(const std::vector<Endpoint>& endpoints) const {
    Json json = Json::array();
    for (const auto& [node, time] : endpoints) {
      if (numbers_[node] != absent) json.push_back(std::vector{numbers_[node], time_number(time)});
    }
    return json;
  }

  Json json() const {
    Json json = Json::object();
    json.set("shapes", Json::array(outline_.shapes, shape_json))
        .set("arrows", Json::array(outline_.arrows, arrow_json))
        .set("nodes", Json::array(nodes_, [&](NodeId id) { return node_json(id); }))
        .set("links", Json::array(links_, [&](const Edge& link) { return link_json(link); }));
    if (link_count_ > most_links) {
      json.set("omitted", fmt::format("This run's graph has {}, and a report holds at most {}. Ask `backtrail why`.",
                                      count_of(link_count_, "edge"), most_links));
    }
    return json;
  }

 private:
  /// The paths that one action both made and took away again, with that action.
  std::set<std::pair<std::string, ActionIndex>> temporary_paths() const {
    std::set<std::pair<std::string, ActionIndex>> paths;
    for (const Naming& naming : graph_.namings) {
      if (naming.folder == 0 || !naming.ending) continue;
      const auto ender = graph_.actions.find(graph_.nodes[*naming.ending].author.action);
      if (ender != graph_.actions.end() && graph_.nodes[ender->second.given].since <= naming.when.since) {
        paths.emplace(naming.path, ender->first);
      }
    }
    return paths;
  }

  /// The deletions that only made way for another file of that name, within one action.
  std::set<NodeId> replacements() const {
    std::set<NodeId> deletions;
    std::map<std::string_view, std::optional<NodeId>> endings;
    for (const Naming& naming : graph_.namings) {
      const std::optional<NodeId> before = std::exchange(endings[naming.path], naming.ending);
      if (!before || graph_.nodes[*before].origin != Origin::deleted) continue;
      const auto ender = graph_.actions.find(graph_.nodes[*before].author.action);
      if (ender != graph_.actions.end() && naming.when.since <= ender->second.ended) deletions.insert(*before);
    }
    return deletions;
  }

  /// What an action printed, and its temporary files, matter here only if they went on or are in a finding.
  void drop_dead_ends() {
    std::vector<bool> matters(outline_.shapes.size());
    for (const Arrow& arrow : outline_.arrows) matters[arrow.from] = true;
    const auto temporary = temporary_paths();
    const std::set<NodeId> replaced = replacements();
    for (const auto& [id, place] : outline_.places) {
      const Node& node = graph_.nodes[id];
      const bool is_passing =
          node.kind == NodeKind::output || replaced.contains(id) || temporary.contains({node.name, node.author.action});
      if (!is_passing || outline_.shapes[place].is_selected) matters[place] = true;
    }
    std::erase_if(outline_.arrows,
                  [&](const Arrow& arrow) { return outline_.shapes[arrow.to].action == 0 && !matters[arrow.to]; });
  }

  void number(NodeId id) {
    if (numbers_[id] != absent) return;
    numbers_[id] = static_cast<int64_t>(nodes_.size());
    nodes_.push_back(id);
  }

  static Json shape_json(const Shape& shape) {
    return shape.action != 0 ? Json::object({{"action", shape.action}}) : Json::object({{"kind", name_of(shape.kind)}});
  }

  static Json arrow_json(const Arrow& arrow) {
    constexpr std::array ties{"enabling", "data", "retyped", "matched"};
    return std::vector<Json>{arrow.from, arrow.to, ties.at(static_cast<size_t>(arrow.tie))};
  }

  /// What is not drawn belongs to the box of its action, and needs no name.
  Json node_json(NodeId id) const {
    const Node& node = graph_.nodes[id];
    if (const auto place = outline_.places.find(id); place != outline_.places.end()) {
      return std::vector<Json>{place->second, node.author.action, 0, label_of(graph_, id)};
    }
    const auto box = boxes_.find(node.author.action);
    const bool is_work =
        node.kind == NodeKind::process || node.kind == NodeKind::statement || node.kind == NodeKind::command;
    return std::vector<int64_t>{box == boxes_.end() ? absent : static_cast<int64_t>(box->second), node.author.action,
                                is_work ? 1 : 0};
  }

  Json link_json(const Edge& link) const {
    return std::vector<int64_t>{numbers_[link.from],          numbers_[link.to], time_number(link.when.since),
                                time_number(link.when.until), link.action,       carries_data(link.relation) ? 1 : 0};
  }

  const Graph& graph_;
  Outline outline_;
  std::map<ActionIndex, size_t> boxes_;
  std::vector<int64_t> numbers_;  ///< By node of the graph: its place in `nodes_`.
  std::vector<NodeId> nodes_;
  std::vector<Edge> links_;
  size_t link_count_ = 0;
};

Json finding_json(const std::string& run, const rules::Finding& finding) {
  const auto step_json = [](const rules::Step& step) {
    return Json::object({{"action", step.action}, {"names", step.names}});
  };
  return Json::object({{"rule", finding.rule},
                       {"severity", name_of(finding.severity)},
                       {"about", finding.about},
                       {"actions", finding.actions},
                       {"causes", finding.causes},
                       {"evidence", name_of(finding.evidence)},
                       {"layers", finding.layers},
                       {"chain", Json::array(finding.chain | std::views::take(most_chain_steps), step_json)},
                       {"command", command_for({.id = run}, finding)}});
}

}  // namespace

Json drawing_json(const Graph& graph, const std::string& run, const std::vector<rules::Finding>& findings) {
  struct Located {
    const rules::Finding& finding;
    std::vector<Endpoint> sources;
    std::vector<Endpoint> sinks;
  };
  std::vector<Located> located;
  std::set<NodeId> named;
  for (const rules::Finding& finding : findings | std::views::take(most_findings)) {
    located.push_back(
        {finding, endpoints_of(graph, finding.source, Role::source), endpoints_of(graph, finding.sink, Role::target)});
    for (const Endpoint& source : located.back().sources) named.insert(source.node);
    for (const Endpoint& sink : located.back().sinks) named.insert(sink.node);
  }
  const Drawing drawing(graph, named);
  const auto located_json = [&](const Located& each) {
    Json json = finding_json(run, each.finding);
    json.set("sources", drawing.ends_json(each.sources)).set("sinks", drawing.ends_json(each.sinks));
    return json;
  };
  Json json = Json::object();
  json.set("graph", drawing.json()).set("findings", Json::array(located, located_json));
  return json;
}

}  // namespace backtrail::reporting
