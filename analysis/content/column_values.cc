#include "analysis/content/column_values.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <memory>
#include <unordered_map>

#include "analysis/graph/record.h"
#include "analysis/lineage/effects.h"
#include "analysis/lineage/tokens.h"
#include "base/text.h"
#include "store/sqlite_copy.h"

namespace backtrail {
namespace {

constexpr uint64_t largest_database = uint64_t{64} << 20;
constexpr size_t most_bytes_of_a_column = size_t{4} << 20;

struct Column {
  const TableNodes* table = nullptr;
  std::string_view name;

  bool is_called(std::string_view other) const {
    return name == lineage::any_column || lower_case(name) == lower_case(other);
  }
};

using Columns = std::map<NodeId, Column>;

Columns columns_of(const Graph& graph, std::vector<NodeId> nodes) {
  std::ranges::sort(nodes);
  Columns columns;
  for (const TableNodes& table : graph.tables) {
    for (const ColumnNodes& column : table.columns) {
      if (column.name == lineage::row_set && table.engine != event::Engine::redis) continue;
      for (const NodeId id : column.versions) {
        if (std::ranges::binary_search(nodes, id)) columns[id] = {&table, column.name};
      }
    }
  }
  return columns;
}

void add_value(std::string& lines, std::string_view value) {
  if (!value.empty() && lines.size() < most_bytes_of_a_column) lines.append(value).append(1, '\n');
}

// ---- From queries ----

/// By node and by the name of a column.
using Values = std::map<std::pair<NodeId, std::string>, std::string>;

void add_result(const event::Query& query, NodeId node, const Column& column, Values& values) {
  const bool is_key = query.engine == event::Engine::redis;
  for (const std::vector<event::Value>& row : query.rows) {
    for (size_t place = 0; place < row.size(); ++place) {
      if (!row[place] || !(is_key || (place < query.columns.size() && column.is_called(query.columns[place]))))
        continue;
      add_value(values[{node, is_key ? column.table->name : query.columns[place]}], *row[place]);
    }
  }
}

void read_queries(const Graph& graph, const Columns& columns, Side side, const HoldingSink& sink) {
  struct Use {
    NodeId column = 0;
    bool is_write = false;
  };
  std::unordered_multimap<Sequence, Use> uses;
  for (const Edge& edge : graph.edges) {
    const bool is_write = edge.relation == Relation::write && side == Side::downstream;
    if (!is_write && edge.relation != Relation::read) continue;
    const Node& other = graph.nodes[is_write ? edge.from : edge.to];
    const NodeId column = is_write ? edge.to : edge.from;
    if (other.kind != NodeKind::statement || !columns.contains(column)) continue;
    if (const auto event = graph.statements[other.statement].event) uses.emplace(*event, Use{column, is_write});
  }
  if (uses.empty()) return;
  Values values;
  graph.record->read_events([&](const Event& event) {
    const auto* query = event.as<event::Query>();
    if (query == nullptr) return;
    for (auto [use, last] = uses.equal_range(event.sequence); use != last; ++use) {
      const auto [node, is_write] = use->second;
      if (!is_write) {
        add_result(*query, node, columns.at(node), values);
        continue;
      }
      add_value(values[{node, ""}], query->text);
      for (const event::Value& parameter : query->parameters) add_value(values[{node, ""}], parameter.value_or(""));
    }
  });
  for (auto& [key, lines] : values) sink({key.first, std::move(lines), key.second});
}

// ---- From SQLite's files ----

std::optional<FileState> file_at(const Graph& graph, const std::string& path, Sequence time) {
  for (const Naming& naming : graph.namings) {
    if (naming.path != path || overlap(naming.when, {time, time}).empty()) continue;
    const FileVersions& file = graph.files.at(naming.file);
    const auto content = graph.contents.find(file.versions[graph.version_at(file, time)]);
    if (content == graph.contents.end() || !content->second.stored || content->second.size > largest_database) break;
    return FileState{.size = content->second.size, .content = content->second};
  }
  return std::nullopt;
}

void read_table(const SqliteCopy& copy, NodeId node, const Column& column, const HoldingSink& sink) {
  const std::string table = sql_identifier(column.table->name);
  for (SqliteCursor names = copy.query(fmt::format("PRAGMA table_info({})", table)); names.next();) {
    Holding holding{.node = node, .name = names.text(1)};
    if (!column.is_called(holding.name)) continue;
    SqliteCursor rows = copy.query(fmt::format("SELECT {} FROM {}", sql_identifier(holding.name), table));
    while (holding.bytes.size() < most_bytes_of_a_column && rows.next()) add_value(holding.bytes, rows.text(0));
    sink(holding);
  }
}

void read_files(const Graph& graph, Store& store, const Columns& columns, const HoldingSink& sink) {
  std::map<std::pair<std::string, Sequence>, std::vector<NodeId>> by_copy;
  for (const auto& [node, column] : columns) {
    if (column.table->engine != event::Engine::sqlite) continue;
    by_copy[{column.table->database, graph.nodes[node].origin == Origin::original ? 0 : end_of_time}].push_back(node);
  }
  for (const auto& [key, nodes] : by_copy) {
    const auto& [path, time] = key;
    const SqliteFiles files{.main = file_at(graph, path, time), .wal = file_at(graph, path + "-wal", time)};
    if (!files.main) continue;
    const SqliteCopy copy(store, files);
    for (const NodeId node : nodes) {
      try {
        read_table(copy, node, columns.at(node), sink);
      } catch (const UnreadableDatabase&) {
        continue;  // A view, or a damaged table. What queries returned of it still counts.
      }
    }
  }
}

}  // namespace

void read_column_values(const Graph& graph, const std::vector<NodeId>& nodes, Side side, const HoldingSink& sink) {
  const Columns columns = columns_of(graph, nodes);
  read_queries(graph, columns, side, sink);
  if (Store* store = graph.record->store()) read_files(graph, *store, columns, sink);
}

}  // namespace backtrail
