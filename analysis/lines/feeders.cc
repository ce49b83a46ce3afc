#include "analysis/lines/feeders.h"

#include <algorithm>

#include "analysis/graph/folding.h"
#include "analysis/graph/record.h"

namespace backtrail {

Feeders::Feeders(Versions& versions, NodeId version) : versions_(versions), version_(version) {
  files_ = read_for({{version, end_of_time}});
}

std::vector<NodeId> Feeders::read_for(const std::vector<Endpoint>& starts) {
  const Graph& graph = versions_.graph();
  std::vector<NodeId> files;
  versions_.walk_back(starts, [&](const Edge& edge) {
    const NodeKind kind = graph.nodes[edge.from].kind;
    const bool is_plumbing = kind == NodeKind::process || kind == NodeKind::channel;
    if (!carries_data(edge.relation) || edge.relation == Relation::load) return false;
    if (edge.to == version_ && edge.relation == Relation::keep && edge.from == versions_.earlier(version_))
      return false;
    if (!is_plumbing && (kind != NodeKind::file || !versions_.precedes(edge.from, version_))) return false;
    if (onward_.try_emplace(edge.from, edge).second && !is_plumbing) files.push_back(edge.from);
    return is_plumbing;
  });
  std::erase_if(files, [&](NodeId file) { return graph.nodes[file].file_kind != FileKind::regular; });
  std::ranges::stable_sort(files, {}, [&](NodeId file) { return onward_.at(file).when.since; });
  return files;
}

bool Feeders::is_pack(NodeId file) {
  const Graph& graph = versions_.graph();
  if (graph.nodes[file].name.find("/.git/objects/") != std::string::npos) return true;
  if (is_installed(graph, file)) return false;
  const Form form = versions_.form(file);
  return form == Form::binary || (form != Form::text && graph.nodes[file].origin != Origin::original);
}

std::vector<NodeId> Feeders::packs() {
  std::vector<NodeId> packs = files_;
  std::erase_if(packs, [&](NodeId file) { return !is_pack(file); });
  return packs;
}

std::vector<NodeId> Feeders::unpack() {
  constexpr int deepest = 8;  // A rename of a pack counts too.
  std::vector<NodeId> unpacked;
  std::vector<NodeId> level = packs();
  for (int depth = 0; depth < deepest && !level.empty(); ++depth) {
    std::vector<Endpoint> starts;
    starts.reserve(level.size());
    for (const NodeId pack : level) starts.push_back({pack, onward_.at(pack).when.until});
    level = read_for(starts);
    unpacked.insert(unpacked.end(), level.begin(), level.end());
    std::erase_if(level, [&](NodeId file) { return !is_pack(file); });
  }
  return unpacked;
}

std::vector<Edge> Feeders::route_from(NodeId file) const {
  std::vector<Edge> route;
  for (auto next = onward_.find(file); next != onward_.end(); next = onward_.find(next->second.to)) {
    route.push_back(next->second);
  }
  return route;
}

TypedText::TypedText(const Graph& graph, ActionIndex action) : text_(text_of(graph, action)) {
  for (const std::string_view line : text_) lines_.insert(unpadded(line));
}

std::string TypedText::text_of(const Graph& graph, ActionIndex action) {
  const auto found = graph.actions.find(action);
  if (found == graph.actions.end()) return {};
  std::string text = found->second.command + '\n';
  for (const Content& piece : found->second.input) {
    if (piece.stored && text.size() < largest_text) text += graph.record->read(piece, largest_text);
  }
  return text;
}

bool TypedText::holds(std::string_view line) const {
  constexpr size_t longest_searched = 16 << 10;
  line = unpadded(line);
  if (lines_.contains(line)) return true;
  return text_.bytes().size() <= longest_searched && text_.bytes().find(line) != std::string_view::npos;
}

bool is_installed(const Graph& graph, NodeId file) {
  return !folding_folder(graph.nodes[file].name, graph.setting.workspace).empty();
}

}  // namespace backtrail
