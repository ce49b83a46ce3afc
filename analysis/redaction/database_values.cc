#include "analysis/redaction/database_values.h"

#include <fmt/core.h>

#include "store/sqlite_copy.h"

namespace backtrail::redaction {
namespace {

void read_chosen_of_table(const SqliteCopy& copy, const std::string& table, const ColumnChoice& is_chosen,
                          const ColumnValueSink& sink) {
  try {
    for (SqliteCursor columns = copy.query("PRAGMA table_info(" + sql_identifier(table) + ")"); columns.next();) {
      const std::string column = columns.text(1);
      if (!is_chosen(table, column)) continue;
      SqliteCursor rows = copy.query(fmt::format("SELECT {} FROM {}", sql_identifier(column), sql_identifier(table)));
      while (rows.next()) sink(column, rows.text(0));
    }
  } catch (const UnreadableDatabase&) {
    return;  // The other tables may be sound.
  }
}

}  // namespace

void read_chosen_columns(Store& store, const SqliteFiles& files, const ColumnChoice& is_chosen,
                         const ColumnValueSink& sink) {
  const SqliteCopy copy(store, files);
  try {
    for (SqliteCursor tables = copy.query("SELECT name FROM sqlite_master WHERE type = 'table'"); tables.next();) {
      read_chosen_of_table(copy, tables.text(0), is_chosen, sink);
    }
  } catch (const UnreadableDatabase&) {
    return;  // Its bytes are still searched for secrets of known forms.
  }
}

}  // namespace backtrail::redaction
