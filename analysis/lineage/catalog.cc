#include "analysis/lineage/catalog.h"

#include <algorithm>

#include "base/text.h"

namespace backtrail::lineage {
namespace {

using event::Engine;

template <typename Value>
void set_entry(std::map<Name, Value>& entries, const Name& name, std::optional<Value> value) {
  if (value) {
    entries.insert_or_assign(name, std::move(*value));
  } else {
    entries.erase(name);
  }
}

template <typename Value>
void change_entry(Session& session, std::map<Name, Value> Catalog::* member, const Name& name,
                  std::optional<Value> value) {
  std::map<Name, Value>& entries = session.catalog_of(name).*member;
  const auto found = entries.find(name);
  session.undo.emplace_back([member, name, old = found == entries.end() ? std::nullopt : std::optional(found->second)](
                                Session& same) { set_entry(same.catalog_of(name).*member, name, old); });
  set_entry(entries, name, std::move(value));
  ++session.shared->changes;
}

/// The first of the places that an unqualified name can mean which is among `entries`.
template <typename Value>
Name search(const Session& session, const std::map<Name, Value>& entries, const std::string& table, const Name* home) {
  const bool is_postgres = session.is(Engine::postgres);
  std::vector<Name> places;
  if (home != nullptr && !home->is_private)
    places.push_back({.realm = home->realm, .schema = home->schema, .table = table});
  if (places.empty() || is_postgres) places.insert(places.begin(), session.place("", table));
  if (is_postgres) {
    for (const std::string& schema : session.search_path) places.push_back(session.place(schema, table));
  }
  for (const auto& [alias, file] : session.attached) places.push_back(session.place(alias, table));
  const auto known = std::ranges::find_if(places, [&](const Name& place) { return entries.contains(place); });
  if (known != places.end()) return *known;
  // A role or a database can have a search path of its own, which no statement shows.
  for (auto entry = entries.lower_bound({.realm = session.database}); is_postgres && entry != entries.end(); ++entry) {
    if (entry->first.realm == session.database && entry->first.table == table) return entry->first;
  }
  return places.front();
}

}  // namespace

const Column* Relation::find(std::string_view column) const {
  const auto found = std::ranges::find(columns, column, &Column::name);
  return found == columns.end() ? nullptr : &*found;
}

Name Session::place(const std::string& qualifier, const std::string& table) const {
  if (qualifier == (is(Engine::sqlite) ? "temp" : "pg_temp")) return {.table = table, .is_private = true};
  if (is(Engine::mysql)) return {.schema = qualifier.empty() ? lower_case(database) : qualifier, .table = table};
  if (is(Engine::postgres)) {
    const std::string first = search_path.empty() ? "public" : search_path.front();
    return {.realm = database, .schema = qualifier.empty() ? first : qualifier, .table = table};
  }
  if (qualifier.empty() || qualifier == "main")
    return {.realm = database, .table = table, .is_private = database.empty()};
  const auto file = attached.find(qualifier);
  if (file != attached.end() && !file->second.empty()) return {.realm = file->second, .table = table};
  return {.schema = qualifier, .table = table, .is_private = true};
}

Name Session::resolve(const std::string& qualifier, const std::string& table, const Name* home) const {
  Name temporary{.table = table, .is_private = true};
  if ((qualifier.empty() || is(Engine::mysql)) && own.relations.contains(temporary)) return temporary;
  if (!qualifier.empty()) return place(qualifier, table);
  for (const auto& [alias, file] : attached) {
    const bool is_in_memory = file.empty() && own.relations.contains(place(alias, table));
    if (is_in_memory && find(place("", table)) == nullptr) return place(alias, table);
  }
  return search(*this, shared->relations, table, home);
}

Name Session::resolve_routine(const std::string& qualifier, const std::string& routine, const Name* home) const {
  return qualifier.empty() ? search(*this, shared->routines, routine, home) : place(qualifier, routine);
}

const Relation* Session::find(const Name& name) const {
  const std::map<Name, Relation>& relations = (name.is_private ? own : *shared).relations;
  const auto found = relations.find(name);
  return found == relations.end() ? nullptr : &found->second;
}

Relation Session::relation(const Name& name) const {
  const Relation* known = find(name);
  return known != nullptr ? *known : Relation{.columns = {{.name = std::string(any_column)}}};
}

void Session::define(const Name& name, std::optional<Relation> relation) {
  change_entry(*this, &Catalog::relations, name, std::move(relation));
}

void Session::define(const Name& name, std::vector<Routine> overloads) {
  change_entry(*this, &Catalog::routines, name, overloads.empty() ? std::nullopt : std::optional(std::move(overloads)));
}

void Session::add_rename(Rename rename) {
  // Ages count these, so one that is taken back stays as a rename of nothing.
  undo.emplace_back([place = shared->renames.size()](Session& same) { same.shared->renames[place] = {}; });
  shared->renames.push_back(std::move(rename));
}

void Session::undo_to(size_t length) {
  for (; undo.size() > length; undo.pop_back()) {
    undo.back()(*this);
    ++shared->changes;
  }
}

}  // namespace backtrail::lineage
