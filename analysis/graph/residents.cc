#include "analysis/graph/residents.h"

#include <algorithm>

#include "analysis/graph/selector.h"
#include "store/agent_state.h"

namespace backtrail {

void Residents::add(const event::ActionStarted& call, ActionIndex action) {
  if (call.argv.empty() && graph_.kind != RunKind::imported) errands_.insert(action);
}

void Residents::add(const event::ChannelOpened& opened, ActionIndex action) {
  if (opened.file == 0 || opened.kind < event::ChannelKind::action_input) return;
  (opened.kind == event::ChannelKind::action_input ? listeners_ : printers_).emplace(opened.file, action);
}

void Residents::assign(const Event& event, std::vector<NodeId>& images) {
  const ActionIndex action = event.author.action;
  const auto is_for_it = [&](NodeId image) { return graph_.nodes[image].author.action == action; };
  if (images.empty() || (action != 0 && std::ranges::any_of(images, is_for_it))) return;
  const Interval instant{event.sequence, event.sequence};
  Node node = graph_.nodes[images.back()];
  node.author = event.author;
  node.since = event.sequence;
  if (has_own_process(action)) node.name = node.invoked_as = "";  // It is the agent no longer, and no program yet.
  const NodeId image = graph_.add(std::move(node));

  if (errands_.contains(action)) errands_run_.insert(action);
  if (has_own_process(action)) {
    beginnings_.erase(event.author.process);
  } else {
    const NodeId beginning = beginnings_.try_emplace(event.author.process, images.back()).first->second;
    // A server may answer with what it loaded at its start. All that an agent loads goes through its model.
    if (graph_.setting.agent.empty()) graph_.add({beginning, image, Relation::fork, instant, action});
  }
  if (const auto call = graph_.actions.find(action); action != 0 && call != graph_.actions.end()) {
    graph_.add({call->second.given, image, Relation::start, instant, action});
  }
  if (!errands_.contains(action)) {
    for (const NodeId variable : variables_) graph_.add({variable, image, Relation::start, instant, action});
  }
  images.push_back(image);
}

void Residents::finish() {
  if (!beginnings_.empty() || !graph_.setting.agent.empty()) forget_own_affairs();
  if (!errands_run_.empty() || !printers_.empty()) join_outputs();
  join_pipelines();
  if (!graph_.setting.agent.empty()) join_model();
}

/// An event loop wakes itself through a pipe, and an agent reads back its own history. Either would carry each call's
/// data into the next.
void Residents::forget_own_affairs() {
  const auto is_resident = [&](const Node& node) {
    return node.kind == NodeKind::process && beginnings_.contains(node.author.process);
  };
  std::set<std::pair<ProcessId, NodeId>> written;
  for (const Edge& edge : graph_.edges) {
    const Node& writer = graph_.nodes[edge.from];
    if (is_resident(writer) && graph_.nodes[edge.to].kind == NodeKind::channel) {
      written.emplace(writer.author.process, edge.to);
    }
  }
  std::erase_if(graph_.edges, [&](const Edge& edge) {
    const Node& from = graph_.nodes[edge.from];
    const Node& to = graph_.nodes[edge.to];
    if (to.kind == NodeKind::process) return written.contains({to.author.process, edge.from});
    return from.kind == NodeKind::process && from.author.action == 0 && to.kind == NodeKind::file &&
           is_agent_state(graph_.setting.state, to.name);
  });
}

/// An errand's result may hold whatever its processes knew. And what is written to an action's output file is output.
void Residents::join_outputs() {
  const auto join = [&](NodeId process, Interval when) {
    const ActionIndex index = graph_.nodes[process].author.action;
    const ActionNodes& action = graph_.actions.at(index);
    graph_.add({process, action.returned, Relation::write, overlap(when, {.until = action.ended}), index});
  };
  std::set<std::pair<ActionIndex, NodeId>> outputs;
  for (const auto& [object, action] : printers_) {
    const auto file = graph_.files.find(object);
    if (file == graph_.files.end()) continue;
    for (const NodeId version : file->second.versions) outputs.emplace(action, version);
  }
  std::vector<Edge> printings;
  for (const Edge& edge : graph_.edges) {
    const Node& writer = graph_.nodes[edge.from];
    if (writer.kind == NodeKind::process && outputs.contains({writer.author.action, edge.to}))
      printings.push_back(edge);
  }
  for (const Edge& edge : printings) join(edge.from, edge.when);
  for (NodeId id = 0; id < graph_.nodes.size(); ++id) {
    const Node& node = graph_.nodes[id];
    if (node.kind == NodeKind::process && errands_run_.contains(node.author.action)) join(id, {.since = node.since});
  }
}

/// An agent may give one command's output pipe to another as its input.
void Residents::join_pipelines() {
  for (const auto& [pipe, listener] : listeners_) {
    const NodeId input = graph_.actions.at(listener).given;
    for (auto [printer, end] = printers_.equal_range(pipe); printer != end; ++printer) {
      graph_.add({graph_.actions.at(printer->second).returned,
                  input,
                  Relation::read,
                  {.since = graph_.nodes[input].since},
                  listener});
    }
  }
}

/// What an action returns goes to the model with the agent's next request.
void Residents::join_model() {
  std::set<NodeId> ends;
  for (const ConnectionNodes& connection : graph_.connections) {
    const auto is_lookup = [](const SeenRequest& request) { return request.is_lookup; };
    if (leads_to_model(graph_, connection) && std::ranges::none_of(connection.requests, is_lookup)) {
      ends.insert(connection.sent);
    }
  }
  std::multimap<Sequence, NodeId> sendings;
  for (const Edge& edge : graph_.edges) {
    if (ends.contains(edge.to)) sendings.emplace(edge.when.until, edge.to);
  }
  for (const auto& [index, action] : graph_.actions) {
    const auto next = sendings.upper_bound(action.ended);
    if (next == sendings.end()) continue;
    // Of connections that were open together, any may have carried it.
    for (auto [sending, end] = sendings.equal_range(next->first); sending != end; ++sending) {
      graph_.add({action.returned, sending->second, Relation::write, {action.ended, sending->first}, index});
    }
  }
}

}  // namespace backtrail
