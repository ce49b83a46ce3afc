#include "analysis/content/value_selector.h"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <map>

#include "analysis/content/sample.h"
#include "analysis/graph/folding.h"
#include "analysis/graph/record.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/files.h"
#include "store/bundle/redaction.h"

namespace backtrail {
namespace {

constexpr size_t shortest_value = 4;
constexpr size_t longest_value = size_t{1} << 20;

std::string read_value_file(const std::string& path) {
  if (is_directory(path)) throw Error(fmt::format("{} is a folder", path), "name the file that holds the value");
  const Fd file = open_file(path, O_RDONLY);
  std::string bytes;
  read_to_end(file.get(), [&](std::string_view piece) {
    bytes += piece;
    if (bytes.size() > longest_value) throw Error(fmt::format("{} is over 1 MiB, which is too long for a value", path));
  });
  if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff")) {
    throw Error(fmt::format("{} is in UTF-16, so its bytes are not the value's", path), "save it as UTF-8");
  }
  std::string value(trimmed(bytes).of(bytes));
  for (size_t at = value.find("\r\n"); at != std::string::npos; at = value.find("\r\n", at)) value.erase(at, 1);
  return value;
}

std::vector<NodeId> touched_nodes(const Graph& graph) {
  std::vector<bool> is_touched(graph.nodes.size());
  for (const Edge& edge : graph.edges) is_touched[edge.from] = is_touched[edge.to] = true;
  std::vector<NodeId> nodes;
  for (NodeId id = 0; id < graph.nodes.size(); ++id) {
    const Node& node = graph.nodes[id];
    if (is_touched[id] || node.kind != NodeKind::file || node.origin != Origin::original) nodes.push_back(id);
  }
  return nodes;
}

/// A column's node stands for every moment of its life. If the value was brought there, it counts only from then on.
void drop_filled_columns(const Graph& graph, std::vector<NodeId>& holders) {
  const auto is_filled = [&](NodeId id) {
    return graph.nodes[id].kind == NodeKind::column && graph.nodes[id].origin != Origin::original;
  };
  if (std::ranges::none_of(holders, is_filled)) return;
  std::vector<Endpoint> others;
  for (const NodeId id : holders) {
    if (!is_filled(id)) others.push_back({id, 0});
  }
  const NodeTimes arrivals = earliest_arrivals(graph, others);
  std::erase_if(holders, [&](NodeId id) { return is_filled(id) && arrivals[id]; });
}

bool has_masks(const Graph& graph) {
  Redaction redaction;
  graph.record->read_events([&](const Event& event) { redaction.take(event); });
  return !redaction.changes_nothing();
}

}  // namespace

std::string read_value(std::string_view argument) {
  if (argument.size() < 2 || !argument.starts_with('@')) {
    throw Error("a value is not written on the command line, where other users and the shell's history would see it",
                "put it in a file and write value:@FILE, or pipe it to value:@/dev/stdin");
  }
  // A pipe can be read only once, and one question may be put to many runs.
  static std::map<std::string, std::string, std::less<>> values;
  const std::string path(argument.substr(1));
  if (!values.contains(path)) values[path] = read_value_file(path);
  if (values[path].size() < shortest_value) {
    throw Error(
        fmt::format("the value in {} has fewer than {} bytes, and would be found everywhere", path, shortest_value));
  }
  return values[path];
}

Selection select_value(const Graph& graph, const std::string& value, Role role) {
  Holdings holdings(graph, largest_holding);
  Sample sample(graph, holdings, Side::upstream);
  sample.add_value(value);
  std::vector<NodeId> nodes = touched_nodes(graph);
  sample.look_in(nodes, Side::downstream, UINT64_MAX);
  std::erase_if(nodes, [&](NodeId id) { return graph.nodes[id].kind != NodeKind::peer; });
  sample.look_in(nodes, Side::upstream, UINT64_MAX);

  const std::vector<Sighting> sightings = sample.sightings();
  const bool is_anywhere_whole = std::ranges::any_of(sightings, &Sighting::is_whole);
  std::vector<NodeId> holders;
  for (const Sighting& sighting : sightings) {
    if (is_anywhere_whole ? sighting.is_whole : sighting.has_token) holders.push_back(sighting.node);
  }
  Selection selection{.may_be_empty = true, .value = value};
  const std::array whole_files{sha256(value), sha256(value + '\n')};
  for (const NodeId id : holdings.incomplete()) {
    const auto content = graph.contents.find(id);
    if (content != graph.contents.end() && std::ranges::count(whole_files, content->second.digest) > 0) {
      holders.push_back(id);
    } else if (!is_scenery(graph, id)) {
      selection.unsearched.push_back(id);
    }
  }
  if (role == Role::source) drop_filled_columns(graph, holders);
  for (const NodeId id : holders) selection.endpoints.push_back({id, role == Role::source ? 0 : end_of_time});
  if (holders.empty()) selection.hint = "the value is in nothing that the run was given, read, wrote, printed or sent";
  if (holders.empty() && has_masks(graph)) {
    selection.gaps.push_back({"redacted", "the run is a redacted copy, and the value may have been masked"});
  }
  return selection;
}

}  // namespace backtrail
