// Stands in for the functions that run statements by themselves, or move data with none.
//
// Whether the library's calls to its own functions reach the probe depends on how it was linked. They are ignored, so
// that every build gives the same record.
#include "recorder/sqlite/probe/execution.h"
#include "recorder/sqlite/probe/registry.h"
#include "recorder/sqlite/sql_text.h"

namespace backtrail::recorder::sqlite {
namespace {

using RowCallback = int (*)(void*, int, char**, char**);

/// A string of the probe's own. It is null if memory ran out.
class Text {
 public:
  Text() = default;
  Text(const Text&) = delete;
  Text& operator=(const Text&) = delete;
  ~Text() { ::free(bytes_); }

  const char* get() const { return bytes_; }
  void assign(const char* text) { assign(text, ::strlen(text)); }
  void assign(const char* text, size_t size) {
    ::free(bytes_);
    bytes_ = static_cast<char*>(::malloc(size + 1));
    if (bytes_ != nullptr) static_cast<char*>(::memcpy(bytes_, text, size))[size] = 0;
  }

 private:
  char* bytes_ = nullptr;
};

/// Moves the first statement of `script` to `statement`. Only a trigger has semicolons of its own.
void take_statement(const char*& script, Text& statement) {
  const char* end = script;
  do {
    end = past_semicolon(end);
    statement.assign(script, end - script);
  } while (*end != 0 && statement.get() != nullptr && real.complete(statement.get()) == 0);
  for (script = end; is_blank(*script);) ++script;
}

int execute_one(sqlite3* handle, const char* text, RowCallback callback, void* context, char** error) {
  struct Listener {
    Execution execution;
    RowCallback callback;
    void* context;
  } listener{{}, callback, context};
  const RowCallback listen = [](void* self, int count, char** cells, char** names) {
    auto& [execution, forward, argument] = *static_cast<Listener*>(self);
    if (cells != nullptr) {
      execution.add_row(count, [&](int i) { return names[i]; }, [&](int i) { return Datum::text(cells[i]); });
    }
    return forward == nullptr ? 0 : forward(argument, count, cells, names);
  };
  if (*first_token(text) == 0) return real.exec(handle, text, callback, context, error);
  listener.execution.begin(handle, Datum::text(text));
  listener.execution.ask_leave();
  const int status = real.exec(handle, text, listen, &listener, error);
  listener.execution.finish(status);
  return status;
}

/// Reports a call as the statement that would do the same, with the call's name in a comment.
template <typename... Values>
void begin_as(Execution& execution, sqlite3* handle, const Items* parameter, const char* format, Values... values) {
  char* text = real.mprintf(format, values...);
  execution.begin(handle, Datum::text(text), parameter, parameter == nullptr ? 0 : 1);
  real.free(text);
}

struct Blob {
  sqlite3* handle = nullptr;
  Text database;
  Text table;
  Text column;
  sqlite3_int64 row = 0;
};

constinit Registry<Blob> blobs;

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): sqlite3.h has its own style of names.
extern "C" {

int sqlite3_exec(sqlite3* handle, const char* script, RowCallback callback, void* context, char** error) {
  if (handle == nullptr || script == nullptr || real.made_call(__builtin_return_address(0))) {
    return real.exec(handle, script, callback, context, error);
  }
  const HandleLock lock(handle);
  Text statement;
  int status = SQLITE_OK;
  do {
    const char* rest = script;
    take_statement(script, statement);
    if (statement.get() == nullptr) return execute_one(handle, rest, callback, context, error);
    status = execute_one(handle, statement.get(), callback, context, error);
  } while (status == SQLITE_OK && *script != 0);
  return status;
}

int sqlite3_get_table(sqlite3* handle, const char* script, char*** table, int* rows, int* columns, char** error) {
  if (handle == nullptr || script == nullptr) return real.get_table(handle, script, table, rows, columns, error);
  const HandleLock lock(handle);
  Execution execution;
  execution.begin(handle, Datum::text(script));
  execution.ask_leave();
  int height = 0;
  int width = 0;
  const int status = real.get_table(handle, script, table, &height, &width, error);
  for (ptrdiff_t row = 1; row <= height; ++row) {
    char** cells = *table;
    execution.add_row(
        width, [&](int i) { return cells[i]; }, [&](int i) { return Datum::text(cells[row * width + i]); });
  }
  execution.finish(status);
  if (rows != nullptr) *rows = height;
  if (columns != nullptr) *columns = width;
  return status;
}

int sqlite3_blob_open(sqlite3* handle, const char* database, const char* table, const char* column, sqlite3_int64 row,
                      int flags, sqlite3_blob** opened) {
  const int status = real.blob_open(handle, database, table, column, row, flags, opened);
  if (status != SQLITE_OK || real.made_call(__builtin_return_address(0))) return status;
  Blob* blob = blobs.add(*opened);
  if (blob == nullptr) {
    tell_unseen("a blob while memory was short");
    return status;
  }
  blob->handle = handle;
  blob->database.assign(database == nullptr ? "main" : database);
  blob->table.assign(table);
  blob->column.assign(column);
  blob->row = row;
  return status;
}

int sqlite3_blob_reopen(sqlite3_blob* opened, sqlite3_int64 row) {
  if (Blob* blob = blobs.find(opened)) blob->row = row;
  return real.blob_reopen(opened, row);
}

int sqlite3_blob_read(sqlite3_blob* opened, void* bytes, int size, int offset) {
  const Blob* blob = blobs.find(opened);
  if (blob == nullptr) return real.blob_read(opened, bytes, size, offset);
  const HandleLock lock(blob->handle);
  Execution execution;
  begin_as(execution, blob->handle, nullptr,
           R"(SELECT substr("%w", %lld, %d) FROM "%w"."%w" WHERE rowid = %lld /* sqlite3_blob_read */)",
           blob->column.get(), offset + 1LL, size, blob->database.get(), blob->table.get(), blob->row);
  const int status = execution.ask_leave() ? real.blob_read(opened, bytes, size, offset) : SQLITE_AUTH;
  if (status == SQLITE_OK) {
    execution.add_row(
        1, [&](int) { return blob->column.get(); }, [&](int) { return Datum::text(bytes, size, Type::bytes); });
  }
  execution.finish(status);
  return status;
}

int sqlite3_blob_write(sqlite3_blob* opened, const void* bytes, int size, int offset) {
  const Blob* blob = blobs.find(opened);
  if (blob == nullptr || size < 0) return real.blob_write(opened, bytes, size, offset);
  const HandleLock lock(blob->handle);
  Items written;
  written.add(Role::parameter, Datum::text(bytes, size, Type::bytes));
  const char* column = blob->column.get();
  Execution execution;
  begin_as(execution, blob->handle, &written,
           R"(UPDATE "%w"."%w" SET "%w" = substr("%w", 1, %d) || ? || substr("%w", %lld) WHERE rowid = %lld)"
           " /* sqlite3_blob_write */",
           blob->database.get(), blob->table.get(), column, column, offset, column, offset + 1LL + size, blob->row);
  const int status = execution.ask_leave() ? real.blob_write(opened, bytes, size, offset) : SQLITE_AUTH;
  execution.finish(status);
  return status;
}

int sqlite3_blob_close(sqlite3_blob* opened) {
  blobs.remove(opened);
  return real.blob_close(opened);
}

sqlite3_backup* sqlite3_backup_init(sqlite3* target, const char* target_name, sqlite3* source,
                                    const char* source_name) {
  sqlite3_backup* backup = real.backup_init(target, target_name, source, source_name);
  if (backup == nullptr || real.made_call(__builtin_return_address(0))) return backup;
  tell_unseen("the backup interface");
  const char* file = real.db_filename(target, target_name);
  const HandleLock lock(source);
  Execution execution;
  begin_as(execution, source, nullptr, R"(VACUUM "%w" INTO %Q /* sqlite3_backup_init */)",
           source_name == nullptr ? "main" : source_name, file == nullptr || *file == 0 ? ":memory:" : file);
  execution.finish(SQLITE_OK);
  return backup;
}

unsigned char* sqlite3_serialize(sqlite3* handle, const char* database, sqlite3_int64* size, unsigned flags) {
  tell_unseen("sqlite3_serialize");
  return real.serialize(handle, database, size, flags);
}

int sqlite3_deserialize(sqlite3* handle, const char* database, unsigned char* bytes, sqlite3_int64 size,
                        sqlite3_int64 capacity, unsigned flags) {
  tell_unseen("sqlite3_deserialize");
  return real.deserialize(handle, database, bytes, size, capacity, flags);
}

int sqlite3session_create(sqlite3* handle, const char* database, sqlite3_session** session) {
  tell_unseen("the session extension");
  return real.session_create(handle, database, session);
}

}  // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

}  // namespace backtrail::recorder::sqlite
