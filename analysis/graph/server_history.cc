#include "analysis/graph/server_history.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/text.h"

namespace backtrail {
namespace {

using event::Engine;
using lineage::any_column;
using lineage::Holder;
using lineage::Name;

const std::shared_ptr<const RowKeys>& any_rows() {
  static const auto none = std::make_shared<const RowKeys>();
  return none;
}

Node model_of(const Name& name) {
  switch (name.holder) {
    case Holder::table:
      return {.kind = NodeKind::column, .name = name.table};
    case Holder::everything:
      return {.kind = NodeKind::column, .name = "*"};
    case Holder::catalog:
      return {.kind = NodeKind::object, .name = std::string(catalog_name)};
    case Holder::channel:
      return {.kind = NodeKind::object, .name = "channel " + name.table};
    case Holder::server:
      return {.kind = NodeKind::object, .name = "the server's files"};
    default:
      return {.kind = NodeKind::object, .name = name.table};
  }
}

bool is_transactional(const Name& name) { return name.holder != Holder::variable && name.holder != Holder::server; }

}  // namespace

ServerHistory::ServerHistory(Graph& graph, DatabaseServer server) : graph_(graph), server_(std::move(server)) {
  if (server_.loads.empty()) return;
  loaded_ = graph.add(Node{.kind = NodeKind::object, .name = "what the server loaded"});
  for (Edge edge : server_.loads) {
    edge.to = *loaded_;
    graph.add(edge);
  }
}

TableHistory& ServerHistory::table_in(TableHistories& tables, const Name& name, bool has_original) {
  const auto found = tables.find(name);
  if (found != tables.end()) return found->second;
  return tables.try_emplace(name, graph_, model_of(name), has_original).first->second;
}

TableHistory& ServerHistory::table(const Name& name, SessionData& session) {
  if (name.is_private) return table_in(session.own, name, false);
  return table_in(tables_, name, name.holder == Holder::table && !realms_[name.realm].is_emptied);
}

void ServerHistory::learn(const event::SchemaFound& schema) {
  reader_.learn(schema);
  const std::string& realm = schema.engine == Engine::sqlite ? schema.server : schema.database;
  const std::map<Name, lineage::Relation>& relations = reader_.catalog().relations;
  for (auto entry = relations.lower_bound({.realm = realm}); entry != relations.end() && entry->first.realm == realm;
       ++entry) {
    notes_[entry->first].was_found = true;
    TableHistory& history = table(entry->first, nobody_);
    for (const lineage::Column& column : entry->second.columns) history.mention(column.name);
  }
}

std::vector<NodeId> ServerHistory::read(const lineage::Cells& cells, const RowKeys& rows, SessionData& session,
                                        NodeId reader, const Occasion& occasion, Sequence snapshot) {
  for (; session.shown < session.pending.size(); ++session.shown) {
    const CellChange& change = session.pending[session.shown];
    TableHistory& history = table_in(session.uncommitted, change.name, false);
    if (!change.writer) history.end(change.column, *change.rows, occasion);
    if (change.disturbs) history.disturb(change.column);
    if (change.writer) history.write(change.column, change.rows, *change.writer, occasion, {change.time, change.time});
  }
  if (cells.name.holder == Holder::everything) return {contents_of(cells.name.realm)};

  std::vector<NodeId> found;
  const auto take = [&](const Name& name, TableHistory& committed, const RowKeys& keys) {
    const auto own = session.uncommitted.find(name);
    if (own != session.uncommitted.end()) own->second.read(cells.column, keys, occasion, found);
    if (own != session.uncommitted.end() && own->second.has_ended(cells.column)) return;
    committed.read(cells.column, keys, {{snapshot, occasion.when.until}, occasion.session}, found);
    committed.remember(reader, cells.column, occasion);
  };
  if (cells.name.holder != Holder::table) {
    take(cells.name, table(cells.name, session), rows);
    return found;
  }
  // What was written to a table unseen may also have changed which row is which.
  const Name unseen{Holder::everything, cells.name.realm};
  const bool has_unseen = tables_.contains(unseen);
  take(cells.name, table(cells.name, session), has_unseen ? RowKeys() : rows);
  if (has_unseen) {
    const auto own = session.uncommitted.find(unseen);
    if (own != session.uncommitted.end()) own->second.read(std::string(any_column), {}, occasion, found);
    tables_.at(unseen).read(std::string(any_column), {}, occasion, found);
  }
  if (loaded_ && table(cells.name, session).has_original()) found.push_back(*loaded_);
  return found;
}

void ServerHistory::change(CellChange change, SessionData& session, const Occasion& occasion) {
  if (!change.writer && server_.may_be_several) return;
  TableHistory& history = table(change.name, session);
  if (change.disturbs) history.disturb(change.column);
  change.time = occasion.when.until;
  if (is_transactional(change.name)) {
    session.pending.push_back(std::move(change));
  } else {
    carry_out(change, session, occasion);
  }
}

void ServerHistory::carry_out(const CellChange& change, SessionData& session, const Occasion& occasion) {
  TableHistory& history = table(change.name, session);
  if (change.writer) {
    if (change.disturbs) history.disturb(change.column);
    if (change.is_removal) notes_[change.name].removals.push_back(*change.writer);
    // It counts only from the last moment, so that the statement does not read it back.
    history.write(change.column, change.rows, *change.writer, occasion, {occasion.when.until, occasion.when.until});
  } else if (change.name.holder == Holder::everything) {
    empty_realms(change.name.realm, occasion);
  } else {
    history.end(change.column, *change.rows, occasion);
  }
}

void ServerHistory::empty_realms(const std::string& realm, const Occasion& occasion) {
  for (auto& [name, history] : tables_) {
    const bool holds_keys =
        name.holder == Holder::table || name.holder == Holder::everything || name.holder == Holder::catalog;
    if (!holds_keys || (realm != lineage::every_realm && name.realm != realm)) continue;
    history.end(std::string(any_column), {}, occasion);
    realms_[name.realm].is_emptied = true;
  }
}

void ServerHistory::commit(SessionData& session, const Occasion& occasion, bool is_certain) {
  for (const CellChange& change : session.pending) {
    if (change.writer || is_certain) carry_out(change, session, occasion);
  }
  roll_back(session, 0);
}

void ServerHistory::roll_back(SessionData& session, size_t length) {
  session.pending.resize(std::min(length, session.pending.size()));
  if (session.shown > length) drop_uncommitted(session);
}

/// Its nodes stay among those that ever held their tables' data.
void ServerHistory::drop_uncommitted(SessionData& session) {
  for (auto& [name, history] : session.uncommitted) {
    std::ranges::move(history.columns(), std::back_inserter(notes_[name].uncommitted));
    std::ranges::copy(history.take_new_versions(), std::back_inserter(realms_[name.realm].loose));
  }
  session.uncommitted.clear();
  session.shown = 0;
}

NodeId ServerHistory::contents_of(const std::string& realm) {
  std::optional<NodeId>& contents = realms_[realm].contents;
  if (!contents) contents = graph_.add(Node{.kind = NodeKind::column, .name = "*", .since = realms_[realm].since});
  return *contents;
}

/// Joins all that the realm has held so far to its contents, if anything needs those, and starts new ones.
void ServerHistory::gather(const std::string& name, Sequence until, const DatabaseFiles& files) {
  Realm& realm = realms_[name];
  if (server_.engine == Engine::sqlite && realm.since <= until)
    files.fill(name, contents_of(name), {realm.since, until});
  if (!realm.contents) return;
  for (const Holder holder : {Holder::table, Holder::everything, Holder::definition}) {
    for (auto entry = tables_.lower_bound({holder, name}); entry != tables_.end(); ++entry) {
      if (entry->first.holder != holder || entry->first.realm != name) break;
      std::ranges::copy(entry->second.take_new_versions(), std::back_inserter(realm.loose));
      Notes& notes = notes_[entry->first];
      if (notes.was_found || server_.engine == Engine::redis || entry->second.has_original()) {
        notes.shared_versions.push_back(*realm.contents);
      }
    }
  }
  if (loaded_) realm.loose.push_back(*loaded_);
  for (const NodeId id : realm.loose) graph_.add({id, *realm.contents, Relation::keep, {}});
  notes_[{Holder::everything, name}].shared_versions.push_back(*realm.contents);
  realm = {.since = until + 1};
}

void ServerHistory::intrude(const Intrusion& intrusion, const DatabaseFiles& files) {
  const Name unseen{Holder::everything, intrusion.path};
  const Occasion occasion{intrusion.when};
  if (intrusion.kind == Intrusion::Kind::discovery) {
    learn({Engine::sqlite, intrusion.path, "", intrusion.definitions});
  } else if (intrusion.kind == Intrusion::Kind::replacement) {
    gather(intrusion.path, std::max<Sequence>(intrusion.when.since, 1) - 1, files);
    for (auto& [name, history] : tables_) {
      if (name.realm != intrusion.path) continue;
      name.holder == Holder::table ? history.start_afresh(occasion)
                                   : history.end(std::string(any_column), {}, occasion);
    }
  } else if (intrusion.tables) {
    for (const TableChange& change : *intrusion.tables) write_rows(intrusion, change);
  } else {
    table(unseen, nobody_).write(std::string(any_column), any_rows(), intrusion.source, occasion, intrusion.when);
  }
}

void ServerHistory::write_rows(const Intrusion& intrusion, const TableChange& change) {
  Name name{.realm = intrusion.path, .table = lower_case(change.name)};
  const Name owner{.realm = name.realm, .table = name.table.substr(0, name.table.rfind('_'))};
  const auto known = reader_.catalog().relations.find(owner);
  const bool is_shadow =
      known != reader_.catalog().relations.end() && known->second.kind == lineage::Relation::Kind::virtual_table;

  const Author author = graph_.nodes[intrusion.source].author;
  const NodeId writer = graph_.add(Node{.kind = NodeKind::statement,
                                        .author = author,
                                        .since = intrusion.when.since,
                                        .statement = static_cast<uint32_t>(graph_.statements.size())});
  graph_.statements.push_back({.engine = Engine::sqlite,
                               .text = fmt::format("(in {}: {} inserted, {} updated, {} deleted)", change.name,
                                                   change.inserted, change.updated, change.deleted),
                               .row_count = change.inserted + change.updated + change.deleted});
  graph_.add({intrusion.source, writer, Relation::read, intrusion.when, author.action});
  if (change.deleted > 0) notes_[name].removals.push_back(writer);

  std::vector<std::string> columns = is_shadow ? std::vector{std::string(any_column)} : change.columns;
  if (columns.empty()) columns.emplace_back(lineage::row_set);
  TableHistory& history = table(is_shadow ? owner : name, nobody_);
  for (const std::string& column : columns) {
    if (change.updated + change.deleted > 0) history.disturb(lower_case(column));
    history.write(lower_case(column), any_rows(), writer, {intrusion.when}, intrusion.when);
  }
}

void ServerHistory::finish(const std::vector<SessionData*>& sessions, const DatabaseFiles& files) {
  for (SessionData* session : sessions) drop_uncommitted(*session);
  // As a target, a view is what a query of it would read.
  std::map<Name, std::map<std::string, std::vector<NodeId>>> shown;
  for (const auto& [name, relation] : reader_.catalog().relations) {
    if (relation.kind == lineage::Relation::Kind::view) shown[name];
  }
  for (auto& [view, columns] : shown) {
    for (const lineage::Transfer& transfer : reader_.contents_of(view, server_.engine).transfers) {
      std::vector<NodeId> nodes;
      for (const lineage::Read& each : transfer.reads) {
        if (!each.only_enables)
          std::ranges::copy(read(each.cells, {}, nobody_, 0, {{end_of_time}}, end_of_time), std::back_inserter(nodes));
      }
      for (const lineage::Write& write : transfer.writes) {
        if (write.cells.name == view) columns[write.cells.column] = nodes;
      }
    }
  }
  for (const auto& [name, realm] : realms_) {
    if (realm.contents) table({Holder::everything, name}, nobody_);
    gather(name, end_of_time - 1, files);
  }
  for (const auto& [name, history] : tables_) {
    const size_t before = graph_.tables.size();
    publish(name, history);
    for (const auto& [column, nodes] : shown[name]) {
      if (graph_.tables.size() > before) graph_.tables.back().columns.push_back({column, {}, nodes});
    }
  }
  for (const SessionData* session : sessions) {
    for (const auto& [name, history] : session->own) publish(name, history);
  }
}

void ServerHistory::publish(const Name& name, const TableHistory& history) {
  const bool is_all = name.holder == Holder::everything;
  if (name.holder != Holder::table && name.holder != Holder::channel && !is_all) return;
  Notes& notes = notes_[name];
  TableNodes nodes{server_.engine,    server_.addresses,     name.realm, name.schema,   name.table, is_all,
                   history.columns(), notes.shared_versions, {},         notes.removals};
  for (ColumnNodes& column : std::exchange(notes.uncommitted, {}))
    nodes.columns.push_back({column.name, column.versions});
  if (loaded_ && history.has_original()) nodes.shared_current.push_back(*loaded_);
  if (const auto unseen = tables_.find({Holder::everything, name.realm}); unseen != tables_.end() && !is_all) {
    for (const ColumnNodes& column : unseen->second.columns())
      std::ranges::copy(column.current, std::back_inserter(nodes.shared_current));
  }
  graph_.tables.push_back(std::move(nodes));
}

}  // namespace backtrail
