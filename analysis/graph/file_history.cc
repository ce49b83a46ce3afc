#include "analysis/graph/file_history.h"

#include <algorithm>
#include <ranges>
#include <tuple>
#include <utility>

#include "base/overloaded.h"
#include "base/path.h"
#include "store/rename_bounds.h"

namespace backtrail {
namespace {

using event::Change;
using event::Direction;

bool changes_content(const Node& version) {
  return version.origin == Origin::created || version.origin == Origin::replaced || version.origin == Origin::edited;
}

Origin origin_of(Change change) {
  if (change == Change::created) return Origin::created;
  return change == Change::replaced ? Origin::replaced : Origin::edited;
}

uint32_t permission_for(Direction direction) {
  if (direction == Direction::read) return 0444;
  return direction == Direction::write ? 0222 : 0111;
}

uint32_t newly_permitted(uint32_t before, uint32_t after) {
  uint32_t granted = 0;
  for (const uint32_t bits : {0444U, 0222U, 0111U}) {
    if ((before & bits) == 0) granted |= after & bits;
  }
  return granted;
}

}  // namespace

FileHistory::FileHistory(Graph& graph, const Snapshot& snapshot)
    : graph_(graph), tree_(graph.setting.workspace, snapshot) {
  const std::string& workspace = graph.setting.workspace;
  for (const SnapshotEntry& entry : snapshot) {
    add_original(entry.file, entry.path == "." ? workspace : join_path(workspace, entry.path), entry.state);
  }
}

void FileHistory::add(const Event& event, std::optional<NodeId> maker) {
  const Node begun{.author = event.author, .since = event.sequence, .settled = event.sequence, .maker = maker};
  std::visit(Overloaded{
                 [&](const event::FileFound& found) { on(found, begun); },
                 [&](const event::FileChanged& changed) { rollback_ ? restore(changed, begun) : on(changed, begun); },
                 [&](const event::Linked& linked) { on(linked, begun); },
                 [&](const event::Unlinked& unlinked) { on(unlinked, begun); },
                 [&](const event::Renamed& renamed) { on(renamed, begun); },
                 [&](const event::RolledBack& rollback) {
                   rollback_ = rollback.is_complete ? std::nullopt : std::optional(rollback);
                 },
                 [](const auto&) {},
             },
             event.body);
  tree_.apply(event.body);
}

void FileHistory::on(const event::FileFound& found, const Node& begun) {
  if (tree_.at(found.path) == found.file) {
    const NodeId first = graph_.files.at(found.file).versions.front();
    if (graph_.nodes[first].origin == Origin::original) note_content(first, found.state);
    return;
  }
  end_name(found.path, begun.since, std::nullopt);
  add_original(found.file, found.path, found.state);
}

void FileHistory::on(const event::FileChanged& changed, Node begun) {
  const bool is_known = graph_.files.contains(changed.file);
  begun.since = std::min(changed.since, begun.settled);
  begun.file_kind = changed.state.kind;
  begun.mode = changed.state.mode;
  // A folder's entries are files of their own, and a device keeps nothing of what is written to it.
  if (is_known && (changed.change == Change::attributes || changed.state.kind != FileKind::regular)) {
    change_permissions(changed, std::move(begun));
    return;
  }

  File& file = files_[changed.file];
  if (std::exchange(file.is_blank, false)) {
    Node& blank = graph_.nodes[graph_.files.at(changed.file).versions.back()];
    const bool fills_it = changed.change == Change::edited || begun.since <= blank.settled;
    if (fills_it && blank.author.action == begun.author.action) {
      blank.settled = begun.settled;
      note_content(graph_.files.at(changed.file).versions.back(), changed.state);
      return;
    }
  }
  begun.origin = origin_of(changed.change);
  note_content(add_version(changed.file, std::move(begun)), changed.state);
  graph_.files.at(changed.file).link_target = changed.state.target;
  file.is_blank = changed.change != Change::edited && changed.state.size == 0;
}

/// What a rollback puts back is the work of whoever made it, and holds whatever had gone into it.
void FileHistory::restore(const event::FileChanged& changed, const Node& begun) {
  const bool is_back = std::exchange(files_[changed.file].is_back, false);
  if (changed.change == Change::attributes && !is_back) return;
  const std::optional<NodeId> source = version_restored_by(changed);
  if (!source) return on(changed, begun);
  const Node& old = graph_.nodes[*source];
  const NodeId version =
      add_version(changed.file, {.author = old.author,
                                 .since = begun.since,
                                 .settled = begun.settled,
                                 .origin = old.origin == Origin::original ? old.origin : Origin::replaced,
                                 .file_kind = changed.state.kind,
                                 .mode = changed.state.mode});
  note_content(version, changed.state);
  graph_.files.at(changed.file).link_target = changed.state.target;
  graph_.add({*source, version, Relation::keep, {begun.since, begun.since}});
}

std::optional<NodeId> FileHistory::version_restored_by(const event::FileChanged& changed) const {
  const std::optional<Content>& content = changed.state.content;
  const auto is_kept = [&](NodeId id) {
    return !std::ranges::binary_search(rollback_->actions, graph_.nodes[id].author.action);
  };
  const auto holds_it = [&](NodeId id) {
    return content && graph_.contents.contains(id) && graph_.contents.at(id).digest == content->digest;
  };
  std::optional<NodeId> source;
  const auto file = graph_.files.find(changed.file);
  if (file == graph_.files.end()) {  // It had to be made anew while the old one lives on.
    for (const auto& [id, held] : graph_.contents) {
      if (holds_it(id) && is_kept(id)) source = std::max(id, source.value_or(id));
    }
    return source;
  }
  bool is_same = !content;
  for (const NodeId id : file->second.versions) {
    if (graph_.contents.contains(id)) is_same = holds_it(id);  // A new name holds what the last version did.
    if (is_same && is_kept(id)) source = id;
  }
  return source;
}

void FileHistory::change_permissions(const event::FileChanged& changed, Node begun) {
  const FileState& before = tree_.find(changed.file)->state;
  const FileState& after = changed.state;
  if (std::tie(before.mode, before.uid, before.gid) == std::tie(after.mode, after.uid, after.gid)) return;
  const std::vector<std::string>& names = tree_.find(changed.file)->names;
  if (!names.empty()) begun.name = names.back();
  begun.origin = Origin::permissions;
  const NodeId change = add_deed(std::move(begun));
  graph_.files.at(changed.file).permissions.push_back(change);
  if (const uint32_t granted = newly_permitted(before.mode, after.mode)) {
    files_[changed.file].grants.emplace_back(change, granted);
  }
}

void FileHistory::on(const event::Linked& linked, Node begun) {
  const auto known = graph_.files.find(linked.file);
  if (known == graph_.files.end()) return;
  end_name(linked.path, begun.since, std::nullopt);
  const bool is_first_name = files_[linked.file].namings.empty();
  begin_name(linked.path, linked.file, tree_.at(parent_path(linked.path)), begun.since);
  if (rollback_) return void(files_[linked.file].is_back = !is_first_name);
  const Node& first = graph_.nodes[known->second.versions.front()];
  if (is_first_name && first.author.action == begun.author.action) return;  // Part of creating the file.
  begun.origin = Origin::linked;
  begun.name = linked.path;
  begun.file_kind = first.file_kind;
  add_version(linked.file, std::move(begun));
}

void FileHistory::on(const event::Unlinked& unlinked, Node begun) {
  const FileTree::File* file = tree_.find(unlinked.file);
  if (file == nullptr) return;
  const Sequence time = begun.since;
  begun.origin = Origin::deleted;
  begun.name = unlinked.path;
  begun.file_kind = file->state.kind;
  end_name(unlinked.path, time, add_deed(std::move(begun)));
}

void FileHistory::on(const event::Renamed& renamed, const Node& begun) {
  if (is_impossible_exchange(renamed)) return;
  require_modest_rename(tree_, renamed);
  std::vector<FileTree::Entry> arrivals;
  const auto move = [&](const std::string& from, const std::string& to) {
    for (const FileTree::Entry& entry : tree_.subtree(from)) {
      if (!graph_.files.contains(entry.file)) continue;
      Node version = begun;
      version.origin = Origin::renamed;
      version.name = to + entry.path.substr(from.size());
      version.file_kind = tree_.find(entry.file)->state.kind;
      arrivals.push_back({version.name, entry.file});
      end_name(entry.path, begun.since, add_version(entry.file, std::move(version)));
    }
  };
  move(renamed.from, renamed.to);
  if (renamed.exchanged) move(renamed.to, renamed.from);
  for (const FileTree::Entry& arrival : arrivals) {
    end_name(arrival.path, begun.since, std::nullopt);
    const auto folder = live_names_.find(std::string(parent_path(arrival.path)));  // Parents arrive first.
    begin_name(arrival.path, arrival.file, folder == live_names_.end() ? 0 : graph_.namings[folder->second].file,
               begun.since);
  }
}

void FileHistory::add_original(ObjectId file, const std::string& path, const FileState& state) {
  if (!graph_.files.contains(file)) {
    note_content(add_version(file, {.name = path, .file_kind = state.kind, .mode = state.mode}), state);
    graph_.files.at(file).link_target = state.target;
  }
  if (!path.empty()) begin_name(path, file, 0, 0);
}

NodeId FileHistory::add_version(ObjectId file, Node node) {
  const bool is_new_name = node.origin == Origin::renamed || node.origin == Origin::linked;
  const NodeId version = is_new_name ? add_deed(std::move(node)) : graph_.add(std::move(node));
  graph_.files[file].versions.push_back(version);
  files_[file].is_blank = false;
  return version;
}

void FileHistory::note_content(NodeId version, const FileState& state) {
  if (state.content) {
    graph_.contents[version] = *state.content;
  } else {
    graph_.contents.erase(version);
  }
}

/// Adds a node that a process brought about without putting any of its own data there.
NodeId FileHistory::add_deed(Node node) {
  const NodeId id = graph_.add(std::move(node));
  const Node& deed = graph_.nodes[id];
  if (deed.maker) graph_.add({*deed.maker, id, Relation::perform, {deed.since, deed.settled}, deed.author.action});
  return id;
}

void FileHistory::begin_name(const std::string& path, ObjectId file, ObjectId folder, Sequence time) {
  live_names_[path] = graph_.namings.size();
  files_[file].namings.push_back(graph_.namings.size());
  graph_.namings.push_back({.path = path, .file = file, .folder = folder, .when = {.since = time}});
}

void FileHistory::end_name(const std::string& path, Sequence time, std::optional<NodeId> ending) {
  const auto live = live_names_.extract(path);
  if (!live) return;
  Naming& naming = graph_.namings[live.mapped()];
  naming.when.until = std::max<Sequence>(time, 1) - 1;
  naming.ending = ending;
}

void FileHistory::arrange() {
  std::vector<ObjectId> changed;
  for (auto& [id, file] : graph_.files) {
    if (file.versions.size() == 1 && graph_.nodes[file.versions[0]].origin == Origin::original) continue;
    std::ranges::sort(file.versions, {},
                      [&](NodeId version) { return std::pair(graph_.nodes[version].since, version); });
    changed.push_back(id);
  }
  std::ranges::sort(changed);  // So that a run always gives the same edges in the same order.
  for (const ObjectId id : changed) {
    name_versions(id);
    join_versions(graph_.files.at(id));
  }
  written_.resize(graph_.nodes.size());
}

/// A version goes by the newest name that its file had when it began, or else by the nearest in time.
void FileHistory::name_versions(ObjectId file) {
  const std::vector<size_t>& namings = files_[file].namings;
  if (namings.empty()) return;
  std::vector<const Naming*> begun{&graph_.namings[namings.front()]};
  size_t next = 1;
  for (const NodeId id : graph_.files.at(file).versions) {
    Node& version = graph_.nodes[id];
    for (; next < namings.size() && graph_.namings[namings[next]].when.since <= version.since; ++next) {
      begun.push_back(&graph_.namings[namings[next]]);
    }
    while (begun.size() > 1 && begun.back()->when.until < version.since) begun.pop_back();
    if (version.name.empty()) version.name = begun.back()->path;
    if (version.origin != Origin::edited) join_to_folder(id, *begun.back());
  }
}

void FileHistory::join_to_folder(NodeId version, const Naming& naming) {
  const auto folder = graph_.files.find(naming.folder);
  if (folder == graph_.files.end()) return;
  const Sequence time = std::max(graph_.nodes[version].since, naming.when.since);
  const NodeId holder = folder->second.versions[graph_.version_at(folder->second, time)];
  if (graph_.nodes[holder].origin != Origin::original) graph_.add({holder, version, Relation::contain, {time, time}});
}

/// These edges never close, because a writer may go on filling a version after it has been renamed.
void FileHistory::join_versions(const FileVersions& file) {
  for (size_t place = 1; place < file.versions.size(); ++place) {
    const Node& version = graph_.nodes[file.versions[place]];
    Edge edge{file.versions[place - 1], file.versions[place], Relation::keep, {.since = version.since}};
    if (version.origin == Origin::renamed || version.origin == Origin::linked) {
      edge.relation = version.origin == Origin::renamed ? Relation::rename : Relation::link;
      edge.action = version.author.action;
      if (graph_.contents.contains(edge.from)) graph_.contents.emplace(edge.to, graph_.contents.at(edge.from));
    } else if (version.origin != Origin::edited) {
      continue;
    }
    graph_.add(edge);
  }
}

void FileHistory::connect(NodeId process, const event::Flow& flow) {
  if (flow.direction == Direction::write) {
    connect_writer(process, flow);
  } else {
    connect_reader(process, flow);
  }
  for (const auto& [change, granted] : std::views::reverse(files_[flow.object].grants)) {
    if (graph_.nodes[change].since > flow.since || (granted & permission_for(flow.direction)) == 0) continue;
    graph_.add({change, process, Relation::permit, {flow.since, flow.since}});
    break;
  }
}

/// A reader sees the version that it opened and all content that follows. Later names mean nothing to it.
void FileHistory::connect_reader(NodeId process, const event::Flow& flow) {
  const FileVersions& file = graph_.files.at(flow.object);
  size_t place = graph_.version_at(file, flow.since);
  if (graph_.nodes[file.versions[place]].file_kind == FileKind::directory) return;
  const Relation relation = flow.direction == Direction::execute ? Relation::load : Relation::read;
  Edge edge{file.versions[place], process, relation, {flow.since, flow.until}, graph_.nodes[process].author.action};
  for (++place; place < file.versions.size(); ++place) {
    const Node& next = graph_.nodes[file.versions[place]];
    if (next.since > flow.until) break;
    if (!changes_content(next)) continue;
    edge.when.until = next.since - 1;
    graph_.add(edge);
    edge.from = file.versions[place];
    edge.when = {next.since, flow.until};
  }
  graph_.add(edge);
}

void FileHistory::connect_writer(NodeId process, const event::Flow& flow) {
  const FileVersions& file = graph_.files.at(flow.object);
  for (size_t place = graph_.version_at(file, flow.until) + 1; place-- > 0;) {
    const NodeId id = file.versions[place];
    const Node& version = graph_.nodes[id];
    if (!changes_content(version)) continue;
    if (version.settled < flow.since) break;
    const Interval when = overlap({flow.since, flow.until}, {version.since, version.settled});
    graph_.add({process, id, Relation::write, when, graph_.nodes[process].author.action});
    if (!when.empty()) written_[id] = true;
  }
}

void FileHistory::credit_makers() {
  for (NodeId id = 0; id < written_.size(); ++id) {
    const Node& version = graph_.nodes[id];
    if (written_[id] || !changes_content(version) || !version.maker) continue;
    const Sequence time = std::max(version.since, graph_.nodes[*version.maker].since);
    graph_.add({*version.maker, id, Relation::write, {time, time}, version.author.action});
  }
}

}  // namespace backtrail
