// What a table is. Its declaration to SQLite, its rows, `query --schema` and the hints for mistakes all come from this.
#pragma once

#include <concepts>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "analysis/query/facts.h"

namespace backtrail::query {

struct Cell {
  Cell() = default;
  Cell(std::integral auto number) : value(static_cast<int64_t>(number)) {}
  Cell(double number) : value(number) {}
  Cell(std::string text) : value(std::move(text)) {}
  Cell(std::string_view text) : value(std::string(text)) {}
  Cell(StreamContent content) : value(std::move(content)) {}
  template <typename Value>
  Cell(const std::optional<Value>& maybe) : Cell(maybe ? Cell(*maybe) : Cell()) {}

  std::variant<std::monostate, int64_t, double, std::string, StreamContent> value;
};

enum class Type {
  integer,
  real,
  text,
  content,  ///< Text that stays in the store until a row's value is needed. Its cells are StreamContent.
};

/// As SQL declares it.
constexpr std::string_view name_of(Type type) {
  return type == Type::integer ? "INTEGER" : type == Type::real ? "REAL" : "TEXT";
}

struct Column {
  std::string_view name;
  Type type = Type::text;
  std::string_view help;
  std::function<Cell(const Fact&)> get;
  bool is_hidden = false;  ///< Whether `SELECT *` leaves it out.
};

/// A bit for each column of a table, which therefore has fewer than 32.
using ColumnSet = uint32_t;

constexpr ColumnSet only(size_t column) { return ColumnSet{1} << column; }

constexpr size_t run_column = 0;
constexpr size_t verdict_column = 1;  ///< Of a table of flows.

struct TableDefinition {
  std::string_view name;
  std::string_view help;
  size_t kind = 0;              ///< Of the facts that are its rows. No two tables share one.
  std::vector<Column> columns;  ///< The first is the run's id. A table of flows ends with its two arguments.

  bool is_function() const { return kind == kind_of<FlowAnswer>; }
};

using Schema = std::vector<TableDefinition>;

/// Remembers between queries which values a column, named as "files.path", has in each run.
class ValueIndex {
 public:
  virtual ~ValueIndex() = default;

  /// True only if the run is known to have no row with that value.
  virtual bool rules_out(std::string_view column, const RunSummary& run, std::string_view value) = 0;
  /// `values` are all that the run has there.
  virtual void learn(std::string_view column, const RunSummary& run, const std::vector<std::string>& values) = 0;
};

/// What a query ranges over. All of it must outlive the query.
struct Scope {
  Store& store;
  const std::vector<RunSummary>& runs;
  const Schema& schema;
  std::function<void(size_t run)> before_reading;  ///< Told before the events of one of `runs` are read.
  ValueIndex* index = nullptr;
};

}  // namespace backtrail::query
