#include "cli/report/discretion.h"

#include <algorithm>
#include <cctype>

#include "analysis/content/sample.h"
#include "analysis/graph/trace.h"
#include "base/text.h"

namespace backtrail::reporting {
namespace {

/// A command that made the source holds its bytes, though nothing leads there from the source.
std::vector<Sighting> sightings_in(const Graph& graph, const Selection& source, const std::vector<NodeId>& commands) {
  Holdings holdings(graph, largest_holding);
  Sample sample(graph, holdings, Side::upstream);
  if (source.value) {
    sample.add_value(*source.value);
  } else {
    std::set<NodeId> nodes;
    for (const Endpoint& endpoint : source.endpoints) nodes.insert(endpoint.node);
    sample.add_nodes({nodes.begin(), nodes.end()});
  }
  if (sample.is_empty()) return {};
  sample.look_in(commands, Side::downstream, UINT64_MAX);
  return sample.sightings();
}

/// "GET" or "insert". Empty if the line begins with no such word.
std::string_view verb_of(std::string_view line) {
  constexpr size_t longest_verb = sizeof "savepoint" - 1;
  const std::string_view word = line.substr(0, line.find_first_of(" \t\n;"));
  const auto is_letter = [](unsigned char byte) { return std::isalpha(byte) != 0; };
  return word.size() <= longest_verb && std::ranges::all_of(word, is_letter) ? word : "";
}

}  // namespace

Discretion::Discretion(const Graph& graph, const std::string& source, const std::vector<ActionIndex>& chain)
    : graph_(graph) {
  const Selection selection = select(graph, source, Role::source);
  const NodeTimes arrivals = earliest_arrivals(graph, selection.endpoints);
  std::vector<NodeId> unreached;
  for (const ActionIndex action : chain) {
    const auto found = graph.actions.find(action);
    if (found == graph.actions.end()) continue;
    const NodeId command = found->second.given;
    if (arrivals[command]) {
      commands_.insert(action);
    } else {
      unreached.push_back(command);
    }
  }
  for (const Sighting& seen : sightings_in(graph, selection, unreached)) {
    commands_.insert(graph.nodes[seen.node].author.action);
  }
}

Entry Discretion::censored(ActionIndex action, Topic topic, Entry entry) const {
  entry.body.text.clear();
  if (topic == Topic::changes || entry.label == "connect") return entry;
  entry.note.resize(entry.label == "dns" ? 0 : std::min(entry.note.size(), entry.note.find(':')));
  const std::string_view verb = verb_of(entry.line.text);
  if (!is_spelt_out(action, without_blanks(std::string_view(entry.line.text).substr(verb.size())))) {
    entry.line.text = std::string(verb) + (verb.empty() ? "[withheld]" : " [withheld]");
  }
  return entry;
}

bool Discretion::is_spelt_out(ActionIndex action, std::string_view text) const {
  if (text.empty()) return true;
  return !withholds_command(action) && graph_.actions.at(action).command.find(text) != std::string::npos;
}

}  // namespace backtrail::reporting
