#include <unistd.h>

#include <algorithm>
#include <ranges>

#include "analysis/query/sql_query.h"
#include "base/fd.h"
#include "cli/named_runs.h"
#include "cli/query/index_file.h"
#include "cli/query_tables.h"
#include "cli/row_formats.h"
#include "cli/run_selection.h"
#include "cli/terminal.h"

namespace backtrail {
namespace {

constexpr size_t brief_cell_width = 100;
constexpr size_t largest_sql = size_t{1} << 20;

std::string chosen_format(const Arguments& arguments) {
  std::vector<std::string> formats = arguments.values("--format");
  if (arguments.has("--json")) formats.emplace_back("json");
  if (arguments.has("--csv")) formats.emplace_back("csv");
  if (formats.empty()) return "table";
  if (std::ranges::count(formats, formats.front()) != std::ssize(formats)) {
    throw Error("--format, --json and --csv ask for different things", "give one of them");
  }
  if (formats.front() != "table" && formats.front() != "csv" && formats.front() != "json") {
    throw Error(fmt::format("cannot write the format '{}'", formats.front()), "use table, csv or json");
  }
  return formats.front();
}

std::string read_sql_from(int fd, std::string_view name) {
  std::string sql;
  read_to_end(fd, [&](std::string_view piece) {
    sql += piece;
    if (sql.size() > largest_sql) throw Error(fmt::format("{} is over 1 MiB", name), "give one SQL statement");
  });
  if (sql.find('\0') != std::string::npos) {
    throw Error(fmt::format("{} holds zero bytes, as UTF-16 and binary files do", name), "save the SQL as UTF-8");
  }
  if (sql.starts_with("\xef\xbb\xbf")) sql.erase(0, 3);
  // SQLite would keep a CR in a string or a column's name, and ends a comment only at a newline.
  std::string plain;
  for (size_t at = 0; at < sql.size(); ++at) {
    if (sql.compare(at, 2, "\r\n") != 0) plain += sql[at] == '\r' ? '\n' : sql[at];
  }
  return plain;
}

std::string read_sql(const Arguments& arguments) {
  if (arguments.has("SQL") && arguments.has("--file")) throw Error("query takes SQL or --file", "give one of them");
  if (arguments.has("SQL") && arguments.value("SQL") != "-") return arguments.value("SQL");
  if (const std::string path = arguments.value("--file", "-"); path != "-") {
    return read_sql_from(open_file(path, O_RDONLY).get(), path);
  }
  if (!arguments.has("SQL") && !arguments.has("--file") && ::isatty(STDIN_FILENO) == 1) {
    throw Error("no SQL was given", "try backtrail query 'SELECT * FROM runs'; --schema describes the tables");
  }
  return read_sql_from(STDIN_FILENO, "the standard input");
}

void print_schema() {
  for (const query::TableDefinition& table : query_schema()) {
    Table columns;
    for (const query::Column& column : table.columns) {
      columns.add({fmt::format("  {}{}", column.name, column.is_hidden ? " *" : ""), std::string(name_of(column.type)),
                   std::string(column.help)});
    }
    const std::string name = fmt::format("{}{}", table.name, table.is_function() ? "(source, target)" : "");
    print("{}: {}\n{}\n", styled(Style::bold, name), table.help, columns.render());
  }
  print("* Left out of SELECT *. Times are in UTC, as SQLite's date functions write them.\n");
}

void list_schema(RowPrinter& printer) {
  for (const query::TableDefinition& table : query_schema()) {
    for (const query::Column& column : table.columns) {
      printer.add({table.name, column.name, name_of(column.type), int64_t{column.is_hidden}, column.help});
    }
  }
  printer.finish();
}

int run_query(const Arguments& arguments) {
  const std::string format = chosen_format(arguments);
  const auto printer_of = [&](const std::vector<std::string>& columns) {
    if (format == "table") return table_printer(columns, arguments.has("--full") ? 0 : brief_cell_width);
    return format == "csv" ? csv_printer(columns) : json_printer(columns);
  };
  if (arguments.has("--schema")) {
    if (arguments.has("SQL") || arguments.has("--file")) throw Error("--schema takes no SQL", "give one of them");
    format == "table" ? print_schema() : list_schema(*printer_of({"table", "column", "type", "is_hidden", "meaning"}));
    return exit_yes;
  }

  const std::string sql = read_sql(arguments);
  Store store(arguments.store());
  const std::vector<RunSummary> runs = named_or_selected_runs(store, arguments, "--run");
  Progress progress("Reading runs");
  const auto before_reading = [&](size_t run) {
    flush_output();
    progress.update(run, runs.size());
  };
  IndexFile index(store.directory());
  const query::Scope scope{store, runs, query_schema(), before_reading, &index};
  query::SqlQuery query(scope, sql, arguments.pairs("--param"));
  const std::unique_ptr<RowPrinter> printer = printer_of(query.column_names());
  bool has_rows = false;
  for (; const std::vector<query::Value>* row = query.next(); has_rows = true) {
    progress.clear();
    printer->add(*row);
  }
  progress.clear();
  printer->finish();

  constexpr size_t most_doubts = 5;
  const std::vector<Error> doubts = query.doubts();
  for (const Error& doubt : doubts | std::views::take(most_doubts)) complain(doubt.what(), doubt.hint());
  if (has_rows) return exit_yes;
  runs.empty() ? complain_of_no_runs(store) : complain("no rows");
  return exit_no;
}

}  // namespace

Command query_command() {
  std::string tables;
  for (const query::TableDefinition& table : query_schema()) (tables += tables.empty() ? "" : ", ") += table.name;
  return {.name = "query",
          .summary = "Ask about one run or all of them, in SQL",
          .details = fmt::format(
              "The dialect is SQLite's, with REGEXP, and a query can only read. Exits 1 if there are no rows.\n"
              "Tables: {}(source, target).",
              tables),
          .example =
              "backtrail query \"SELECT run, action, command FROM actions WHERE exit_code <> 0\"\n"
              "backtrail query --where mode=attack \"SELECT * FROM flows('file:.env', 'net:*')\"",
          .parameters = with_run_selection({
              optional_positional("SQL", "One SELECT statement. Without it, or with -, it is read from stdin"),
              option("-f,--file", "FILE", "Read the statement from a file"),
              repeated_option("--param", "NAME=VALUE", "The value of :NAME in the statement"),
              flag("--schema", "Describe the tables and their columns"),
              option("--format", "FORMAT", "table (the default), csv or json"),
              flag("--csv", "Print CSV"),
              json_flag(),
              flag("--full", "Cut no cell of the table short"),
              repeated_option("--run", "RUN", "Only this run, which may be a replay"),
          }),
          .handler = run_query};
}

}  // namespace backtrail
