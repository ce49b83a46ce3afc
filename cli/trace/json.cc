#include <algorithm>
#include <map>

#include "base/path.h"
#include "cli/across/notes.h"
#include "cli/trace/answer.h"
#include "store/exchange.h"

namespace backtrail {
namespace {

template <typename Value>
Json unless(const Value& value, const Value& nothing) {
  return value == nothing ? Json() : Json(value);
}

Json node_json(const Graph& graph, const Trace& trace, const std::map<NodeId, const ConnectionNodes*>& connections,
               NodeId id) {
  const Node& node = graph.nodes[id];
  Json json = Json::object({{"id", id},
                            {"kind", name_of(node.kind)},
                            {"name", node.kind == NodeKind::file ? relative_path(node.name, graph.setting.workspace)
                                                                 : std::string_view(node.name)},
                            {"action", unless(node.author.action, 0U)},
                            {"process", unless(node.author.process, 0U)},
                            {"since", node.since},
                            {"selected", std::ranges::binary_search(trace.selected, id)}});
  if (node.kind == NodeKind::file) json.set("origin", name_of(node.origin));
  if (node.kind == NodeKind::statement) {
    const Statement& statement = graph.statements[node.statement];
    json.merge(Json::object({{"name", statement.text},
                             {"engine", name_of(statement.engine)},
                             {"event", statement.event},
                             {"row_count", statement.row_count},
                             {"failed", statement.has_failed}}));
  }
  if (const auto found = connections.find(id); found != connections.end()) {
    json.set("names", found->second->names);
    json.set("requests", Json::array(found->second->requests, [](const SeenRequest& request) { return request.text; }));
  }
  return json;
}

Json edge_json(const Answer& answer, const Edge& edge) {
  return Json::object({{"from", edge.from},
                       {"to", edge.to},
                       {"kind", carries_data(edge.relation) ? "data" : "enabling"},
                       {"relation", name_of(edge.relation)},
                       {"action", unless(edge.action, 0U)},
                       {"since", edge.when.since},
                       {"until", unless(edge.when.until, end_of_time)},
                       {"evidence", name_of(answer.evidence_of(edge))},
                       {"matched", carries_the_bytes(answer.trace, edge)}});
}

Json confirmation_json(const event::Minimized& found) {
  return Json::object({{"check", found.check},
                       {"setup", found.setup.empty() ? Json() : Json(found.setup)},
                       {"actions", actions_of(found)},
                       {"replay", found.replay}});
}

Json sighting_json(const Sighting& sighting) {
  return Json::object({{"node", sighting.node},
                       {"layers", sighting.layers},
                       {"bytes", sighting.bytes},
                       {"whole", sighting.is_whole},
                       {"token", sighting.has_token},
                       {"fields", sighting.fields}});
}

Json answer_json(const Answer& answer) {
  const Graph& graph = answer.graph;
  const Trace& trace = answer.trace;
  std::map<NodeId, const ConnectionNodes*> connections;
  for (const ConnectionNodes& each : graph.connections) connections[each.sent] = connections[each.received] = &each;
  std::vector<Edge> edges = trace.edges;
  std::ranges::stable_partition(edges, [&](const Edge& edge) { return carries_the_bytes(trace, edge); });
  std::vector<ActionIndex> confirmed = trace.actions;
  std::erase_if(confirmed, [&](ActionIndex action) { return !answer.is_confirmed(action); });

  Json document =
      Json::object({{"run", unless(answer.run, {})}, {"verdict", name_of(trace.verdict)}, {"actions", trace.actions}});
  document.set("nodes", Json::array(trace.nodes, [&](NodeId id) { return node_json(graph, trace, connections, id); }));
  document.set("edges", Json::array(edges, [&](const Edge& edge) { return edge_json(answer, edge); }));
  document.set("gaps", Json::array(trace.gaps, gap_json));
  document.set("matched", matched_actions(trace)).set("sightings", Json::array(trace.sightings, sighting_json));
  document.set("uncompared", trace.uncompared);
  document.set("confirmed", confirmed).set("confirmations", Json::array(answer.confirmations, confirmation_json));
  return document;
}

Json crossing_json(const Findings& findings, const Crossing& crossing) {
  const auto end_json = [&](const RunVersion& end) {
    return Json::object({{"run", findings.timeline->runs()[end.run].id}, {"node", end.version.node}});
  };
  return Json::object({{"path", crossing.path},
                       {"from", end_json(crossing.from)},
                       {"to", end_json(crossing.to)},
                       {"exact", crossing.changes.empty()}});
}

}  // namespace

Json gap_json(const BlindSpot& gap) {
  return Json::object({{"kind", gap.kind},
                       {"detail", gap.detail},
                       {"action", unless(gap.author.action, 0U)},
                       {"process", unless(gap.author.process, 0U)},
                       {"since", gap.since}});
}

Json trace_json(const Findings& findings) {
  const auto own = std::ranges::find(findings.answers, findings.run, &Answer::run);
  Json document = own == findings.answers.end() ? answer_json({.graph = {}, .run = findings.run}) : answer_json(*own);
  document.set("verdict", name_of(findings.verdict));
  if (findings.timeline == nullptr) return document;
  Json others = Json::array();
  for (const Answer& answer : findings.answers) {
    if (answer.run != findings.run) others.push_back(answer_json(answer));
  }
  document.set("runs", std::move(others));
  document.set("crossings",
               Json::array(findings.crossings, [&](const Crossing& each) { return crossing_json(findings, each); }));
  document.set("unrecorded", unrecorded_json(*findings.timeline, findings.unrecorded));
  return document;
}

}  // namespace backtrail
