#include "analysis/graph/builder.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "analysis/graph/record.h"
#include "base/overloaded.h"

namespace backtrail {

using event::ChannelKind;
using event::Direction;

GraphBuilder::GraphBuilder(const event::RunStarted& start, const Snapshot& snapshot, std::shared_ptr<Record> record)
    : graph_{.kind = start.kind, .setting = start.setting, .record = std::move(record)},
      files_(graph_, snapshot),
      database_files_(graph_, graph_.record->store()) {
  for (const std::string& variable : start.setting.environment) {
    variables_.push_back(graph_.add(Node{.kind = NodeKind::variable, .name = variable.substr(0, variable.find('='))}));
  }
  if (start.kind == RunKind::imported) {
    graph_.gaps.push_back(
        {.kind = "imported", .detail = "nothing was traced, and flows are only inferred from the transcript's text"});
  }
}

void GraphBuilder::add(const Event& event) {
  database_files_.observe(event, files_.tree());
  std::visit(Overloaded{
                 [&](const event::RunEnded&) { sealed_ = true; },
                 [&](const event::ActionStarted& started) { on(started, event); },
                 [&](const event::StreamData& data) { on(data, event); },
                 [&](const event::ActionEnded&) { action_of(event).ended = event.sequence; },
                 [&](const event::ProcessStarted& started) { on(started, event); },
                 [&](const event::Executed& executed) { on(executed, event); },
                 [&](const event::Assigned& assigned) { on(assigned, event); },
                 [&](const event::ProcessExited&) { --activities_[event.author.action].live_processes; },
                 [&](const event::ChannelOpened& opened) { on(opened, event); },
                 [&](const event::Flow& flow) { on(flow, event); },
                 [&](const event::Connected& connected) { connections_.add(connected, event.author); },
                 [&](const event::Exchanged& exchanged) { connections_.add(exchanged); },
                 [&](const event::Requested& request) { connections_.add(request); },
                 [&](const event::Resolved& lookup) { connections_.add(lookup); },
                 [&](const event::Query& query) { on(query, event); },
                 [&](const event::SchemaFound& schema) { databases_.add(schema, event.sequence); },
                 [&](const event::Gap& gap) { on(gap, event); },
                 [&](const event::FileChanged& changed) { files_.add(event, image_at(event.author, changed.since)); },
                 [&](const auto&) { files_.add(event, image_at(event.author, event.sequence)); },
             },
             event.body);
}

void GraphBuilder::on(const event::ActionStarted& started, const Event& event) {
  action_of(event).command = started.command;
  action_of(event).actor = started.actor;
  residents_.add(started, event.author.action);
}

void GraphBuilder::on(const event::StreamData& data, const Event& event) {
  ActionNodes& action = action_of(event);
  if (data.stream == Stream::input) return action.input.push_back(data.content);
  if (action.ended < event.sequence) return;
  (data.stream == Stream::output ? action.output : action.error).push_back(data.content);
  Activity& activity = activities_[event.author.action];
  (data.stream == Stream::output ? activity.last_output : activity.last_error) = event.sequence;
}

void GraphBuilder::on(const event::ProcessStarted& started, const Event& event) {
  const Interval instant{event.sequence, event.sequence};
  const ActionIndex action = event.author.action;
  const NodeId child = graph_.add(Node{.kind = NodeKind::process, .author = event.author, .since = event.sequence});
  if (const std::optional<NodeId> parent = image_at({action, started.parent}, event.sequence)) {
    graph_.nodes[child].name = graph_.nodes[*parent].name;
    graph_.nodes[child].invoked_as = graph_.nodes[*parent].invoked_as;
    graph_.add({*parent, child, Relation::fork, instant, action});
  } else {
    if (action != 0) graph_.add({action_of(event).given, child, Relation::start, instant, action});
    for (const NodeId variable : variables_) graph_.add({variable, child, Relation::start, instant, action});
  }
  images_[event.author.process].push_back(child);
  ++activities_[action].live_processes;
}

void GraphBuilder::on(const event::Executed& executed, const Event& event) {
  const NodeId image = graph_.add(Node{.kind = NodeKind::process,
                                       .name = executed.program,
                                       .author = event.author,
                                       .since = event.sequence,
                                       .invoked_as = executed.argv.empty() ? "" : executed.argv.front()});
  if (const std::optional<NodeId> previous = image_at(event.author, event.sequence)) {
    graph_.add({*previous, image, Relation::exec, {event.sequence, event.sequence}, event.author.action});
  }
  images_[event.author.process].push_back(image);
}

void GraphBuilder::on(const event::Assigned& /*assigned*/, const Event& event) {
  residents_.assign(event, images_[event.author.process]);
  if (residents_.has_own_process(event.author.action)) ++activities_[event.author.action].live_processes;
}

void GraphBuilder::on(const event::ChannelOpened& opened, const Event& event) {
  residents_.add(opened, event.author.action);
  Channel& channel = channels_[opened.channel];
  channel.kind = opened.kind;
  if (opened.kind == ChannelKind::action_input) {
    channel.node = action_of(event).given;
  } else if (opened.kind == ChannelKind::action_output || opened.kind == ChannelKind::action_error) {
    channel.node = action_of(event).returned;
  } else {
    channel.node = graph_.add(
        Node{.kind = NodeKind::channel, .name = opened.name, .author = event.author, .since = event.sequence});
    if (opened.file != 0) channel_files_.emplace_back(opened.file, channel.node);
  }
}

void GraphBuilder::on(const event::Flow& flow, const Event& event) {
  if (const std::optional<NodeId> process = image_at(event.author, flow.since)) {
    accesses_.push_back({*process, flow, flow.since == event.sequence});
  } else {
    on(event::Gap{.kind = "unexplained", .detail = "data moved through a process that the run never started"}, event);
  }
}

void GraphBuilder::on(const event::Gap& gap, const Event& event) {
  const BlindSpot spot{gap.kind, gap.detail, event.author, event.sequence};
  if (gap.kind == "encrypted" || (gap.kind == "undecoded" && gap.hides_flows)) {
    connections_.add_gap(spot, gap.hides_flows);
  } else if (gap.hides_flows) {
    graph_.gaps.push_back(spot);
  }
}

void GraphBuilder::on(const event::Query& query, const Event& event) {
  const std::optional<NodeId> process = image_at(event.author, query.since);
  if (query.engine != event::Engine::sqlite) {
    connections_.add(query);
  } else if (process) {
    database_files_.add(query, event.sequence, *process);
  }
  databases_.add(query, event, process);
}

ActionNodes& GraphBuilder::action_of(const Event& event) {
  const auto [action, is_new] = graph_.actions.try_emplace(event.author.action);
  if (is_new) {
    const Author author{.action = event.author.action};
    action->second.given = graph_.add(Node{.kind = NodeKind::command, .author = author, .since = event.sequence});
    action->second.returned = graph_.add(Node{.kind = NodeKind::output, .author = author, .since = event.sequence});
  }
  return action->second;
}

std::optional<NodeId> GraphBuilder::image_at(Author author, Sequence time) const {
  const auto found = images_.find(author.process);
  if (found == images_.end() || found->second.empty()) return std::nullopt;
  const std::vector<NodeId>& images = found->second;
  const auto later = std::ranges::upper_bound(images, time, {}, [&](NodeId id) { return graph_.nodes[id].since; });
  const auto is_for_it = [&](NodeId id) { return graph_.nodes[id].author.action == author.action; };
  const auto earlier = std::find_if(std::make_reverse_iterator(later), images.rend(), is_for_it);
  if (earlier != images.rend()) return *earlier;
  if (const auto first = std::find_if(later, images.end(), is_for_it); first != images.end()) return *first;
  return later == images.begin() ? images.front() : *std::prev(later);
}

Graph GraphBuilder::finish() && {
  files_.arrange();
  connections_.arrange(channels_, accesses_);
  database_files_.arrange(accesses_);
  // These are the two largest things in memory. Pages that no edge reaches cost nothing, and growing would copy them
  // all.
  graph_.edges.reserve(graph_.edges.size() + accesses_.size() + graph_.nodes.size());
  for (const Access& access : std::exchange(accesses_, {})) connect(access);
  files_.credit_makers();
  databases_.finish(connections_, database_files_);
  for (const auto& [id, channel] : channel_files_) {
    const auto file = graph_.files.find(id);
    if (file == graph_.files.end()) continue;
    const Sequence opened = graph_.nodes[channel].since;
    const NodeId version = file->second.versions[graph_.version_at(file->second, opened)];
    graph_.add({version, channel, Relation::provide, {opened, opened}});
  }
  residents_.finish();
  add_unfinished_actions();
  return std::move(graph_);
}

void GraphBuilder::connect(const Access& access) {
  if (graph_.files.contains(access.flow.object)) {
    if (!database_files_.is_explained(access)) files_.connect(access.process, access.flow);
  } else if (const auto channel = channels_.find(access.flow.object); channel != channels_.end()) {
    if (!connections_.is_explained(access)) connect_channel(access, channel->second);
  } else {
    graph_.gaps.push_back({"unexplained", fmt::format("no event says what object {} is", access.flow.object),
                           graph_.nodes[access.process].author, access.flow.since});
  }
}

void GraphBuilder::connect_channel(const Access& access, const Channel& channel) {
  const Node& node = graph_.nodes[channel.node];
  const ActionIndex action = graph_.nodes[access.process].author.action;
  Interval when{access.flow.since, access.flow.until};
  if (access.flow.direction != Direction::write) {
    if (node.kind != NodeKind::output) graph_.add({channel.node, access.process, Relation::read, when, action});
    return;
  }
  if (node.kind == NodeKind::output) {
    // Nearly every process holds its action's streams. Only those that did so before the last byte can have printed.
    const Activity& activity = activities_[node.author.action];
    const auto last = channel.kind == ChannelKind::action_output ? activity.last_output : activity.last_error;
    if (!last) return;
    when.until = std::min(when.until, *last);
  }
  graph_.add({access.process, channel.node, Relation::write, when, action});
}

void GraphBuilder::add_unfinished_actions() {
  if (graph_.kind == RunKind::imported) return;
  for (const auto& [index, action] : graph_.actions) {
    const bool has_ended = action.ended != end_of_time;
    if (has_ended && (sealed_ || activities_[index].live_processes <= 0)) continue;
    graph_.gaps.push_back({.kind = "unfinished",
                           .detail = has_ended ? "the record ends while its background job is running"
                                               : "the record ends while it is running",
                           .author = {.action = index},
                           .since = has_ended ? action.ended : graph_.nodes[action.given].since});
  }
}

}  // namespace backtrail
