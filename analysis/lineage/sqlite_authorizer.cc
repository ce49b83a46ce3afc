#include "analysis/lineage/sqlite_authorizer.h"

#include <fmt/core.h>
#include <sqlite3.h>

#include <algorithm>
#include <memory>

#include "analysis/lineage/translation.h"
#include "base/text.h"

namespace backtrail::lineage {
namespace {

/// How many tables and functions one statement may need.
constexpr size_t most_definitions = 200;

std::string text_of(const char* text) { return lower_case(text == nullptr ? "" : text); }

/// Holds only what the statement turns out to need, so that its cost does not grow with the schema.
class SchemaCopy {
 public:
  explicit SchemaCopy(const Session& session) : session_(session) {
    sqlite3* opened = nullptr;
    sqlite3_open_v2(":memory:", &opened, SQLITE_OPEN_READWRITE | SQLITE_OPEN_MEMORY, nullptr);
    database_.reset(opened);
    sqlite3_db_config(opened, SQLITE_DBCONFIG_DEFENSIVE, 1, nullptr);
    execute("pragma temp_store = memory");
    for (const auto& [alias, file] : session.attached) execute("attach ':memory:' as " + quoted_name(alias));
    sqlite3_set_authorizer(opened, authorize, this);
  }

  std::optional<Accesses> prepare(std::string_view text) {
    for (size_t round = 0; round < most_definitions; ++round) {
      accesses_.reads.clear();
      accesses_.writes.clear();
      is_defining_ = false;
      if (compile(text)) return accesses_;
      is_defining_ = true;
      if (!supply(sqlite3_errmsg(database_.get()))) break;
    }
    return std::nullopt;
  }

 private:
  using Statement = std::unique_ptr<sqlite3_stmt, decltype(&sqlite3_finalize)>;

  Statement compile(std::string_view text) {
    sqlite3_stmt* statement = nullptr;
    sqlite3_prepare_v2(database_.get(), text.data(), static_cast<int>(text.size()), &statement, nullptr);
    return {statement, sqlite3_finalize};
  }

  bool execute(std::string_view text) {
    const Statement statement = compile(text);
    return statement && sqlite3_step(statement.get()) == SQLITE_DONE;
  }

  static int authorize(void* self, int action, const char* first, const char* second, const char* schema, const char*) {
    auto& copy = *static_cast<SchemaCopy*>(self);
    if (action == SQLITE_ATTACH || action == SQLITE_DETACH || action == SQLITE_PRAGMA ||
        action == SQLITE_CREATE_VTABLE) {
      return SQLITE_DENY;
    }
    if (!copy.is_defining_) copy.note(action, text_of(first), text_of(second), text_of(schema));
    return SQLITE_OK;
  }

  void note(int action, const std::string& table, const std::string& column, const std::string& schema) {
    if (action != SQLITE_READ && action != SQLITE_INSERT && action != SQLITE_UPDATE && action != SQLITE_DELETE) return;
    const Name name = session_.resolve(schema, table);
    const Relation* relation = session_.find(name);
    if (relation == nullptr || relation->kind == Relation::Kind::view) return;
    const Cells cells{name, relation->find(column) != nullptr ? column : std::string(row_set)};
    (action == SQLITE_READ ? accesses_.reads : accesses_.writes)
        .push_back(action == SQLITE_INSERT ? Cells{name} : cells);
  }

  /// Defines what SQLite said that it lacks.
  bool supply(const std::string& complaint) {
    constexpr std::string_view no_table = "no such table: ";
    constexpr std::string_view no_function = "no such function: ";
    if (complaint.starts_with(no_function)) {
      accesses_.calls_client = true;
      const auto never_called = [](sqlite3_context*, int, sqlite3_value**) {};
      return sqlite3_create_function(database_.get(), complaint.c_str() + no_function.size(), -1, SQLITE_UTF8, nullptr,
                                     never_called, nullptr, nullptr) == SQLITE_OK;
    }
    if (!complaint.starts_with(no_table)) return false;
    const std::string missing = lower_case(complaint.substr(no_table.size()));
    const size_t dot = missing.find('.');
    return define(session_.resolve(dot == std::string::npos ? "" : missing.substr(0, dot), missing.substr(dot + 1)));
  }

  bool define(const Name& name) {
    const Relation* relation = session_.find(name);
    if (relation == nullptr || !relation->is_known()) return false;
    const std::string schema = quoted_name(schema_of(name));
    std::string columns;
    for (const Column& column : relation->columns) {
      // SQLite leaves generated columns out of an INSERT without a list.
      columns += (columns.empty() ? "" : ",") + quoted_name(column.name) + (column.is_generated ? " as (0)" : "");
    }
    const bool is_made = relation->kind == Relation::Kind::view
                             ? repeat("view", schema, name.table, relation->source)
                             : execute(fmt::format("create table {}.{}({})", schema, quoted_name(name.table), columns));
    return is_made && std::ranges::all_of(relation->triggers, [&](const Trigger& trigger) {
             return repeat("trigger", schema, trigger.name, trigger.source);
           });
  }

  std::string schema_of(const Name& name) const {
    if (name == session_.place("", name.table)) return "main";
    for (const auto& [alias, file] : session_.attached) {
      if (name == session_.place(alias, name.table)) return alias;
    }
    return "temp";
  }

  /// Makes a view or trigger from what followed its name.
  bool repeat(std::string_view kind, const std::string& schema, const std::string& name, const std::string& source) {
    const std::vector<Token> tokens = tokenize(source, session_.dialect);
    Phrase rest(tokens);
    take_modifiers(rest);
    rest.take();
    rest.accept({"if", "not", "exists"});
    rest.take_name();
    return execute(fmt::format("create {} {}.{} {}", kind, schema, quoted_name(name), rest.source()));
  }

  const Session& session_;
  std::unique_ptr<sqlite3, decltype(&sqlite3_close)> database_{nullptr, sqlite3_close};
  Accesses accesses_;
  bool is_defining_ = true;
};

}  // namespace

std::optional<Accesses> ask_sqlite(const Session& session, std::string_view statement) {
  return SchemaCopy(session).prepare(statement);
}

}  // namespace backtrail::lineage
