#include "analysis/graph/table_selector.h"

#include <fnmatch.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "analysis/lineage/effects.h"
#include "analysis/lineage/tokens.h"
#include "base/path.h"
#include "base/text.h"

namespace backtrail {
namespace {

using event::Engine;
using lineage::any_column;
using lineage::row_set;

/// Every way to write a table's name, the plainest first.
std::vector<std::string> names_of(const Graph& graph, const TableNodes& table) {
  std::vector<std::string> databases{table.database};
  if (table.engine == Engine::sqlite) {
    const std::string_view file = base_name(table.database);
    databases = {std::string(relative_path(table.database, graph.setting.workspace)), std::string(file),
                 std::string(file.substr(0, file.rfind('.'))), table.database, "main"};
  }
  std::vector<std::string> names{table.name};
  if (!table.schema.empty()) names.push_back(table.schema + '.' + table.name);
  for (const std::string& database : databases) {
    if (database.empty()) continue;
    names.push_back(database + '.' + table.name);
    if (!table.schema.empty()) names.push_back(database + '.' + table.schema + '.' + table.name);
  }
  return names;
}

/// Unlike in a path, `*` matches every character.
bool matches(std::string_view pattern, const std::string& name, Engine engine) {
  return pattern == name ||
         ::fnmatch(std::string(pattern).c_str(), name.c_str(), engine == Engine::redis ? 0 : FNM_CASEFOLD) == 0;
}

class TableSelector {
 public:
  TableSelector(const Graph& graph, Role role) : graph_(graph), role_(role) {}

  Selection select(std::string_view pattern) && {
    const size_t dot = pattern.rfind('.');
    for (const TableNodes& table : graph_.tables) {
      if (is_named(table, pattern)) {
        add(table, any_column);
      } else if (dot != std::string_view::npos && table.engine != Engine::redis &&
                 is_named(table, pattern.substr(0, dot))) {
        add(table, pattern.substr(dot + 1));
      }
    }
    if (!selection_.may_be_empty) add_unseen(pattern);
    return std::move(selection_);
  }

 private:
  /// A glob with no dot in it is of the table's own name.
  bool is_named(const TableNodes& table, std::string_view pattern) const {
    if (table.stands_for_all) return false;
    if (matches(pattern, table.name, table.engine)) return true;
    const auto is_match = [&](const std::string& name) { return matches(pattern, name, table.engine); };
    return pattern.find('.') != std::string_view::npos && std::ranges::any_of(names_of(graph_, table), is_match);
  }

  void add(const std::vector<NodeId>& nodes) {
    for (const NodeId id : nodes) selection_.endpoints.push_back({id, role_ == Role::source ? 0 : end_of_time});
  }

  void add(const TableNodes& table, std::string_view wanted) {
    const auto is_wanted = [&](const ColumnNodes& column) {
      return wanted == any_column || column.name == any_column ||
             (column.name != row_set && matches(wanted, column.name, table.engine));
    };
    if (wanted != any_column && std::ranges::none_of(table.columns, is_wanted)) return;
    for (const ColumnNodes& column : table.columns) {
      if (is_wanted(column)) add(role_ == Role::source ? column.versions : column.current);
    }
    add(role_ == Role::source ? table.shared_versions : table.shared_current);
    for (const NodeId id : table.removals) selection_.remarks.push_back({id, end_of_time});
    for (const std::string& server : table.servers) {
      if (std::ranges::count(selection_.servers, server) == 0) selection_.servers.push_back(server);
    }
    selection_.may_be_empty = true;
  }

  /// A name that no statement showed can still be one that a script used, or a connection that was not understood.
  void add_unseen(std::string_view pattern) {
    for (const TableNodes& table : graph_.tables) {
      if (!table.stands_for_all || table.engine == Engine::sqlite) continue;
      const auto is_known = [&](const TableNodes& other) {
        return other.engine == table.engine && !other.shared_versions.empty() && !other.stands_for_all;
      };
      if (table.engine != Engine::redis && std::ranges::any_of(graph_.tables, is_known)) continue;
      add(table, any_column);
    }
    selection_.servers = {"*"};
    selection_.may_be_empty = !graph_.gaps.empty() || !selection_.endpoints.empty();
    selection_.hint = hint_for(pattern);
  }

  std::string hint_for(std::string_view pattern) const {
    constexpr size_t most_suggestions = 5;
    constexpr size_t longest = 200;
    const bool has_dot = pattern.find('.') != std::string_view::npos;
    std::set<std::pair<size_t, std::string>> near;
    const auto offer = [&](const std::string& name) {
      if (name.size() > longest) return;
      near.emplace(edit_distance(lower_case(pattern), lower_case(name)), name);
      if (near.size() > most_suggestions) near.erase(std::prev(near.end()));
    };
    for (const TableNodes& table : graph_.tables) {
      if (table.stands_for_all) continue;
      offer(table.name);
      for (const ColumnNodes& column : table.columns) {
        if (has_dot && column.name != any_column && column.name != row_set) offer(table.name + '.' + column.name);
      }
    }
    if (near.empty()) return "the run was seen to use no table or key; `backtrail log` shows its queries";
    std::string hint = "the nearest names are";
    for (const auto& [distance, name] : near) hint += " db:" + name;
    return hint;
  }

  const Graph& graph_;
  Role role_;
  Selection selection_;
};

}  // namespace

Selection select_tables(const Graph& graph, std::string_view pattern, Role role) {
  return TableSelector(graph, role).select(pattern);
}

void add_tables_of_files(const Graph& graph, Selection& source) {
  std::map<std::string_view, Sequence> files;
  for (const Endpoint& endpoint : graph.tables.empty() ? std::span<const Endpoint>() : source.endpoints) {
    Sequence& since = files.try_emplace(graph.nodes[endpoint.node].name, end_of_time).first->second;
    since = std::min(since, std::max(endpoint.time, graph.nodes[endpoint.node].since));
  }
  for (const TableNodes& table : graph.tables) {
    for (const std::string& path : {table.database, table.database + "-wal"}) {
      const auto file = files.find(path);
      if (table.engine != Engine::sqlite || table.database.empty() || file == files.end()) continue;
      for (const ColumnNodes& column : table.columns) {
        for (const NodeId id : column.versions) source.endpoints.push_back({id, file->second});
      }
    }
  }
}

}  // namespace backtrail
