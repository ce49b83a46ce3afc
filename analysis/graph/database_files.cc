#include "analysis/graph/database_files.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "base/path.h"
#include "base/text.h"
#include "store/sqlite_copy.h"

namespace backtrail {
namespace {

using event::Direction;

constexpr uint64_t smallest_page = 512;
constexpr uint64_t largest_opened = uint64_t{64} << 20;

std::string main_path(std::string_view path) {
  for (const std::string_view suffix : {"-wal", "-shm", "-journal"}) {
    if (path.ends_with(suffix)) return std::string(path.substr(0, path.size() - suffix.size()));
  }
  return std::string(path);
}

bool is_in_pages(const std::optional<FileState>& file) {
  return file && file->content && file->content->stored && file->size > 0 && file->size % smallest_page == 0;
}

/// Whether an undo put it back, which no process does.
bool is_restored(const Node& version) {
  return version.since > 0 && !version.maker &&
         (version.origin == Origin::replaced || version.origin == Origin::original);
}

/// Whether a version came to its name with data that no process wrote there.
bool has_arrived(const Node& version) {
  return version.origin == Origin::renamed || version.origin == Origin::linked || version.is_outside_change() ||
         is_restored(version);
}

/// Whether more changed than the rows of plain tables.
bool is_more_than_rows(const DatabaseChange& change) {
  return !change.problems.empty() || std::ranges::any_of(change.schema, [](const SchemaChange& each) {
    const bool is_plain = each.before.empty() && !lower_case(each.after).starts_with("create virtual");
    return each.type != "index" && !each.after.empty() && (each.type != "table" || !is_plain);
  });
}

}  // namespace

void DatabaseFiles::observe(const Event& event, const FileTree& tree) {
  const auto* gap = event.as<event::Gap>();
  if (gap != nullptr && gap->kind.starts_with("sqlite-")) reticent_.insert(event.author.process);
  if (store_ == nullptr) return;
  if (event.as<event::ActionEnded>() != nullptr || event.as<event::RunEnded>() != nullptr) {
    return close_stretches(event.sequence, tree);
  }
  const auto* changed = event.as<event::FileChanged>();
  const auto* flow = event.as<event::Flow>();
  const FileTree::File* file = changed != nullptr ? tree.find(changed->file)
                               : flow != nullptr  ? tree.find(flow->object)
                                                  : nullptr;
  if (file == nullptr || file->names.empty() || file->state.kind != FileKind::regular) return;
  if (changed != nullptr) {
    const auto [entry, is_new] = changing_.try_emplace(main_path(file->names.back()));
    if (is_new) entry->second = sqlite_files_at(tree, entry->first);
  } else if (flow->direction == Direction::read && is_in_pages(file->state)) {
    std::optional<SqliteFiles>& first = databases_[file->names.back()].first_read;
    if (!first) first = sqlite_files_at(tree, file->names.back());
  }
}

void DatabaseFiles::close_stretches(Sequence now, const FileTree& tree) {
  for (auto& [path, before] : std::exchange(changing_, {})) {
    SqliteFiles after = sqlite_files_at(tree, path);
    if (is_in_pages(after.main))
      databases_[path].stretches.push_back({{last_boundary_, now}, std::move(before), std::move(after)});
  }
  last_boundary_ = now;
}

void DatabaseFiles::add(const event::Query& query, Sequence answered, NodeId process) {
  const auto note = [&](const std::string& path) {
    if (path.empty()) return;
    Use& use = databases_[path].uses.try_emplace(process, Use{query.since}).first->second;
    use.last = answered;
    const bool attaches = path != query.server && lower_case(query.text.substr(0, 6)) == "attach";
    if (!use.sessions.insert(query.session).second && !attaches) return;
    use.openings.insert(answered);
    // SQLite's shell first looks at the header.
    if (base_name(graph_.nodes[process].name) == "sqlite3") use.openings.insert(answered);
  };
  note(query.server);
  for (const std::string& entry : query.attached) note(entry.substr(entry.find('=') + 1));
}

bool DatabaseFiles::may_open(const SqliteFiles& files) const {
  const auto size_of = [](const std::optional<FileState>& file) { return file ? file->size : 0; };
  return is_in_pages(files.main) && size_of(files.main) + size_of(files.wal) <= largest_opened &&
         is_sqlite_database(*store_, *files.main);
}

void DatabaseFiles::arrange(const std::vector<Access>& accesses) {
  for (auto entry = databases_.begin(); entry != databases_.end();) {
    const auto& [path, database] = *entry;
    const SqliteFiles* sample = database.first_read ? &*database.first_read : nullptr;
    if (sample == nullptr && !database.stretches.empty()) sample = &database.stretches.back().after;
    const bool is_unreported = database.uses.empty() && sample != nullptr && may_open(*sample);
    if (is_unreported) discover(path, *sample);
    entry = is_unreported || !database.uses.empty() ? std::next(entry) : databases_.erase(entry);
  }
  if (databases_.empty()) return;

  std::unordered_multimap<ObjectId, const Naming*> namings;
  for (const Naming& naming : graph_.namings) {
    const auto database = databases_.find(main_path(naming.path));
    if (database == databases_.end()) continue;
    database->second.namings.push_back(&naming);
    namings.emplace(naming.file, &naming);
    add_arrivals(database->first, naming);
  }
  std::map<std::pair<NodeId, const Naming*>, std::vector<const Access*>> reads;
  for (const Access& access : accesses) {
    const auto [first, last] = namings.equal_range(access.flow.object);
    for (auto entry = first; entry != last; ++entry) {
      const Naming& naming = *entry->second;
      const auto& [path, database] = *databases_.find(main_path(naming.path));
      if (access.flow.direction == Direction::read) {
        if (reports_all(database, access.process)) reads[{access.process, &naming}].push_back(&access);
      } else if (!overlap(naming.when, {access.flow.since, access.flow.until}).empty() &&
                 !naming.path.ends_with("-shm") && access.flow.direction == Direction::write &&
                 is_foreign_write(database, access, naming.path == path)) {
        add_write(path, database, access);
      }
    }
  }
  for (const auto& [reader, each] : reads) {
    const std::string path = main_path(reader.second->path);
    sort_reads(databases_.at(path).uses.at(reader.first), each, reader.second->path == path);
  }
  std::ranges::sort(intrusions_, {},
                    [](const Intrusion& each) { return std::tuple(each.when.since, each.kind, each.source); });
}

void DatabaseFiles::discover(const std::string& path, const SqliteFiles& files) {
  Intrusion discovery{.kind = Intrusion::Kind::discovery, .path = path};
  try {
    const SqliteCopy copy(*store_, files);
    for (SqliteCursor rows = copy.query("SELECT sql FROM sqlite_master WHERE sql NOTNULL"); rows.next();) {
      discovery.definitions.push_back(rows.text(0));
    }
  } catch (const UnreadableDatabase&) {
    discovery.definitions.clear();  // It is then a file like any other.
  }
  intrusions_.push_back(std::move(discovery));
}

void DatabaseFiles::add_arrivals(const std::string& path, const Naming& naming) {
  const bool is_main = naming.path == path;
  const auto replace = [&](Sequence time) {
    intrusions_.push_back({Intrusion::Kind::replacement, path, {time, time}});
  };
  if (is_main && naming.when.since > 0) replace(naming.when.since);
  for (const NodeId id : graph_.files.at(naming.file).versions) {
    const Node& version = graph_.nodes[id];
    if (overlap(naming.when, {version.since, version.settled}).empty()) continue;
    if (is_main && (version.origin == Origin::replaced || is_restored(version))) replace(version.since);
    if (has_arrived(version) && !naming.path.ends_with("-shm")) {
      intrusions_.push_back({Intrusion::Kind::write, path, {version.settled, version.settled}, id});
    }
  }
}

bool DatabaseFiles::reports_all(const Database& database, NodeId process) const {
  return database.uses.contains(process) && !reticent_.contains(graph_.nodes[process].author.process);
}

/// A program can also read the file for itself, to copy it. It then opens it more often than its sessions do.
void DatabaseFiles::sort_reads(const Use& use, const std::vector<const Access*>& reads, bool is_main) {
  std::multiset<Sequence> openings = use.openings;
  for (const Access* access : std::views::reverse(reads)) {
    if (is_main && access->is_opening) {
      const auto opening = openings.lower_bound(access->flow.since);
      if (opening == openings.end()) continue;
      openings.erase(opening);
    }
    explained_.insert(access);
  }
}

/// Even a process that reports statements may have filled the file in another way, before them or by emptying it.
bool DatabaseFiles::is_foreign_write(const Database& database, const Access& access, bool is_main) const {
  if (!reports_all(database, access.process)) return true;
  const FileVersions& file = graph_.files.at(access.flow.object);
  const Node& version = graph_.nodes[file.versions[graph_.version_at(file, access.flow.until)]];
  const bool has_emptied = version.origin == Origin::replaced && version.maker == access.process;
  return is_main && (access.flow.until < database.uses.at(access.process).first || has_emptied);
}

void DatabaseFiles::add_write(const std::string& path, const Database& database, const Access& access) {
  Intrusion& write = intrusions_.emplace_back(
      Intrusion{Intrusion::Kind::write, path, {access.flow.since, access.flow.until}, access.process});
  for (const Naming* naming : database.namings) {
    if (naming->file == access.flow.object) write.when.since = std::max(write.when.since, naming->when.since);
  }
  write.when.since = std::min(write.when.since, write.when.until);

  const auto stretch = std::ranges::lower_bound(database.stretches, write.when.until, {},
                                                [](const Stretch& each) { return each.when.until; });
  if (stretch == database.stretches.end() || stretch->when.since > write.when.since) return;
  const auto [comparison, is_new] = comparisons_.try_emplace(&*stretch);
  // A statement in between could have seen rows that were gone again by the end.
  const bool is_watched = std::ranges::any_of(database.uses, [&](const auto& use) {
    return !overlap(stretch->when, {use.second.first, use.second.last}).empty();
  });
  if (is_new && !is_watched && may_open(stretch->after)) {
    const bool is_replaced = std::ranges::any_of(intrusions_, [&](const Intrusion& each) {
      return each.kind == Intrusion::Kind::replacement && each.path == path &&
             !overlap(each.when, stretch->when).empty();
    });
    DatabaseChange change = compare_sqlite(*store_, is_replaced ? SqliteFiles() : stretch->before, stretch->after);
    if (!is_more_than_rows(change)) comparison->second = std::move(change.tables);
  }
  write.tables = comparison->second;
}

void DatabaseFiles::fill(const std::string& path, NodeId contents, Interval when) const {
  const auto database = databases_.find(path);
  if (database == databases_.end()) return;
  for (const Naming* naming : database->second.namings) {
    if (naming->path != path && naming->path != path + "-wal") continue;
    const std::vector<NodeId>& versions = graph_.files.at(naming->file).versions;
    for (size_t place = 0; place < versions.size(); ++place) {
      // What a version brought into the tables must not come back to it in time to go round again.
      const Node& version = graph_.nodes[versions[place]];
      const Interval life{has_arrived(version) ? version.settled + 1 : version.since,
                          place + 1 < versions.size() ? graph_.nodes[versions[place + 1]].since - 1 : end_of_time};
      graph_.add({contents, versions[place], Relation::keep, overlap(overlap(life, naming->when), when)});
    }
  }
}

}  // namespace backtrail
