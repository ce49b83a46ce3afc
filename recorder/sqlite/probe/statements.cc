// Stands in for the functions that prepare, bind and run statements, and that close handles.
#include <link.h>

#include <memory>

#include "recorder/sqlite/probe/execution.h"
#include "recorder/sqlite/probe/registry.h"

namespace backtrail::recorder::sqlite {

const Library real;

Library::Library() {
  ::dlerror();  // A function that is missing is no news for the program.
  const auto find_code = [](dl_phdr_info* object, size_t /*size*/, void* self) {
    auto& library = *static_cast<Library*>(self);
    for (size_t i = 0; i < object->dlpi_phnum; ++i) {
      const ElfW(Phdr)& segment = object->dlpi_phdr[i];
      const uintptr_t start = object->dlpi_addr + segment.p_vaddr;
      if (segment.p_type != PT_LOAD || reinterpret_cast<uintptr_t>(library.step) - start >= segment.p_memsz) continue;
      library.code_begin_ = reinterpret_cast<const unsigned char*>(start);
      library.code_end_ = library.code_begin_ + segment.p_memsz;
    }
    return 0;
  };
  ::dl_iterate_phdr(find_code, this);
}

// A program's callback may end in a jump to SQLite, and so return to the library too. But the library called it through
// a register, and calls its own functions directly or through its offset table.
bool Library::made_call(const void* address) const {
  constexpr int longest_call = 6;
  const auto* next = static_cast<const unsigned char*>(address);
  if (next < code_begin_ + longest_call || next >= code_end_) return false;
  int32_t distance = 0;
  ::memcpy(&distance, next - sizeof distance, sizeof distance);
  const bool is_direct = next[-5] == 0xe8 && distance >= code_begin_ - next && distance < code_end_ - next;
  return is_direct || (next[-6] == 0xff && next[-5] == 0x15);
}

namespace {

/// A statement that the program prepared. Those that the library makes for itself have no entry.
struct Statement {
  Statement() = default;
  Statement(const Statement&) = delete;
  Statement& operator=(const Statement&) = delete;
  ~Statement() {
    std::destroy_n(parameters, parameter_count);
    ::free(parameters);
  }

  sqlite3* handle = nullptr;
  Items* parameters = nullptr;
  int parameter_count = 0;
  bool is_stepping = false;  ///< The library resets a statement in mid-step when the schema has changed.
  Execution execution;
};

constinit Registry<Statement> statements;

void enter(sqlite3* handle, sqlite3_stmt* prepared) {
  const int count = real.bind_parameter_count(prepared);
  Statement* statement = statements.add(prepared);
  void* parameters = statement == nullptr ? nullptr : ::malloc(sizeof(Items) * count + 1);
  if (parameters == nullptr) {
    statements.remove(prepared);
    return tell_unseen("a statement while memory was short");
  }
  statement->handle = handle;
  statement->parameters = static_cast<Items*>(parameters);
  statement->parameter_count = count;
  std::uninitialized_default_construct_n(statement->parameters, count);
}

struct Source {
  const void* text;
  int size;
  Type type;

  /// SQLite stops at a terminator even if it is given a size.
  Datum datum() const {
    const auto* bytes = static_cast<const char*>(text);
    const int width = type == Type::bytes ? 1 : 2;
    int64_t length = 0;
    while (bytes != nullptr && (size < 0 || length + width <= size) &&
           (bytes[length] | bytes[length + width - 1]) != 0) {
      length += width;
    }
    return Datum::text(text, length, type);
  }
};

template <typename Prepare>
int prepare(const void* caller, sqlite3* handle, Source source, sqlite3_stmt** prepared, Prepare call) {
  const int status = call();
  if (status == SQLITE_MISUSE || real.made_call(caller)) return status;
  if (status == SQLITE_OK) {
    if (*prepared != nullptr) enter(handle, *prepared);
    return status;
  }
  const HandleLock lock(handle);
  Execution failure;
  failure.begin(handle, source.datum());
  failure.finish(status);
  return status;
}

/// The value is copied first, since binding may free it.
template <typename Value, typename Bind>
int bind(sqlite3_stmt* prepared, int index, Value value, Bind call) {
  Statement* statement = statements.find(prepared);
  if (statement != nullptr && index >= 1 && index <= statement->parameter_count && !statement->execution.is_running()) {
    size_t room = limit::parameters;
    statement->parameters[index - 1].clear();
    statement->parameters[index - 1].add(Role::parameter, value, room);
  }
  return call();
}

Datum blob(const void* bytes, uint64_t size) {
  return bytes == nullptr || size > INT32_MAX ? Datum() : Datum{Type::bytes, bytes, size};
}

int step(sqlite3_stmt* prepared, Statement& statement) {
  const HandleLock lock(statement.handle);
  Execution& execution = statement.execution;
  if (!execution.is_running()) {
    execution.begin(statement.handle, Datum::text(real.sql(prepared)), statement.parameters, statement.parameter_count);
    execution.ask_leave();
  }
  statement.is_stepping = true;
  const int status = real.step(prepared);
  statement.is_stepping = false;
  const auto name_of = [&](int column) { return real.column_name(prepared, column); };
  if (status == SQLITE_ROW) {
    execution.add_row(real.column_count(prepared), name_of, [&](int i) { return real.column_value(prepared, i); });
    return status;
  }
  if (status == SQLITE_DONE) execution.add_columns(real.column_count(prepared), name_of);
  execution.finish(status);
  return status;
}

/// Null unless the program is leaving a statement that has more rows to give.
Statement* abandoned(sqlite3_stmt* prepared) {
  Statement* statement = statements.find(prepared);
  return statement != nullptr && statement->execution.is_running() && !statement->is_stepping ? statement : nullptr;
}

/// This is when a statement with RETURNING commits.
int cut_short(sqlite3_stmt* prepared, Statement& statement) {
  const HandleLock lock(statement.handle);
  const int status = real.reset(prepared);
  statement.execution.finish(status);
  return status;
}

int close(sqlite3* handle, int (*call)(sqlite3*)) {
  if (handle == nullptr) return call(handle);
  const auto address = reinterpret_cast<uintptr_t>(handle);
  tell({.topic = Topic::closing, .handle = address, .total_changes = uint32_t(real.total_changes(handle))});
  const int status = call(handle);
  tell({.topic = status == SQLITE_OK ? Topic::closed : Topic::kept, .handle = address});
  return status;
}

using Destructor = sqlite3_destructor_type;

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): sqlite3.h has its own style of names.
extern "C" {

int sqlite3_prepare(sqlite3* handle, const char* text, int size, sqlite3_stmt** prepared, const char** rest) {
  return prepare(__builtin_return_address(0), handle, {text, size, Type::bytes}, prepared,
                 [&] { return real.prepare(handle, text, size, prepared, rest); });
}

int sqlite3_prepare_v2(sqlite3* handle, const char* text, int size, sqlite3_stmt** prepared, const char** rest) {
  return prepare(__builtin_return_address(0), handle, {text, size, Type::bytes}, prepared,
                 [&] { return real.prepare_v2(handle, text, size, prepared, rest); });
}

int sqlite3_prepare_v3(sqlite3* handle, const char* text, int size, unsigned flags, sqlite3_stmt** prepared,
                       const char** rest) {
  return prepare(__builtin_return_address(0), handle, {text, size, Type::bytes}, prepared,
                 [&] { return real.prepare_v3(handle, text, size, flags, prepared, rest); });
}

int sqlite3_prepare16(sqlite3* handle, const void* text, int size, sqlite3_stmt** prepared, const void** rest) {
  return prepare(__builtin_return_address(0), handle, {text, size, Type::utf16le}, prepared,
                 [&] { return real.prepare16(handle, text, size, prepared, rest); });
}

int sqlite3_prepare16_v2(sqlite3* handle, const void* text, int size, sqlite3_stmt** prepared, const void** rest) {
  return prepare(__builtin_return_address(0), handle, {text, size, Type::utf16le}, prepared,
                 [&] { return real.prepare16_v2(handle, text, size, prepared, rest); });
}

int sqlite3_prepare16_v3(sqlite3* handle, const void* text, int size, unsigned flags, sqlite3_stmt** prepared,
                         const void** rest) {
  return prepare(__builtin_return_address(0), handle, {text, size, Type::utf16le}, prepared,
                 [&] { return real.prepare16_v3(handle, text, size, flags, prepared, rest); });
}

int sqlite3_bind_null(sqlite3_stmt* prepared, int index) {
  return bind(prepared, index, Datum(), [&] { return real.bind_null(prepared, index); });
}

int sqlite3_bind_int(sqlite3_stmt* prepared, int index, int value) {
  return bind(prepared, index, Datum::number(Type::integer, int64_t{value}),
              [&] { return real.bind_int(prepared, index, value); });
}

int sqlite3_bind_int64(sqlite3_stmt* prepared, int index, sqlite3_int64 value) {
  return bind(prepared, index, Datum::number(Type::integer, value),
              [&] { return real.bind_int64(prepared, index, value); });
}

int sqlite3_bind_double(sqlite3_stmt* prepared, int index, double value) {
  return bind(prepared, index, Datum::number(Type::floating, value),
              [&] { return real.bind_double(prepared, index, value); });
}

int sqlite3_bind_text(sqlite3_stmt* prepared, int index, const char* text, int size, Destructor destroy) {
  return bind(prepared, index, Datum::text(text, size, Type::bytes),
              [&] { return real.bind_text(prepared, index, text, size, destroy); });
}

int sqlite3_bind_text16(sqlite3_stmt* prepared, int index, const void* text, int size, Destructor destroy) {
  return bind(prepared, index, Datum::text(text, size, Type::utf16le),
              [&] { return real.bind_text16(prepared, index, text, size, destroy); });
}

int sqlite3_bind_text64(sqlite3_stmt* prepared, int index, const char* text, sqlite3_uint64 size, Destructor destroy,
                        unsigned char encoding) {
  const Type type = encoding == SQLITE_UTF8 ? Type::bytes : encoding == SQLITE_UTF16BE ? Type::utf16be : Type::utf16le;
  return bind(prepared, index, Datum::text(text, static_cast<int64_t>(size), type),
              [&] { return real.bind_text64(prepared, index, text, size, destroy, encoding); });
}

int sqlite3_bind_blob(sqlite3_stmt* prepared, int index, const void* bytes, int size, Destructor destroy) {
  return bind(prepared, index, blob(bytes, size),
              [&] { return real.bind_blob(prepared, index, bytes, size, destroy); });
}

int sqlite3_bind_blob64(sqlite3_stmt* prepared, int index, const void* bytes, sqlite3_uint64 size, Destructor destroy) {
  return bind(prepared, index, blob(bytes, size),
              [&] { return real.bind_blob64(prepared, index, bytes, size, destroy); });
}

int sqlite3_bind_zeroblob(sqlite3_stmt* prepared, int index, int size) {
  return bind(prepared, index, Datum::number(Type::zeros, int64_t{size}),
              [&] { return real.bind_zeroblob(prepared, index, size); });
}

int sqlite3_bind_zeroblob64(sqlite3_stmt* prepared, int index, sqlite3_uint64 size) {
  return bind(prepared, index, Datum::number(Type::zeros, size),
              [&] { return real.bind_zeroblob64(prepared, index, size); });
}

int sqlite3_bind_value(sqlite3_stmt* prepared, int index, const sqlite3_value* value) {
  return bind(prepared, index, const_cast<sqlite3_value*>(value),
              [&] { return real.bind_value(prepared, index, value); });
}

int sqlite3_bind_pointer(sqlite3_stmt* prepared, int index, void* pointer, const char* type, Destructor destroy) {
  return bind(prepared, index, Datum(), [&] { return real.bind_pointer(prepared, index, pointer, type, destroy); });
}

int sqlite3_clear_bindings(sqlite3_stmt* prepared) {
  Statement* statement = statements.find(prepared);
  for (int i = 0; statement != nullptr && i < statement->parameter_count; ++i) statement->parameters[i].clear();
  return real.clear_bindings(prepared);
}

int sqlite3_step(sqlite3_stmt* prepared) {
  Statement* statement = statements.find(prepared);
  return statement == nullptr || statement->is_stepping ? real.step(prepared) : step(prepared, *statement);
}

int sqlite3_reset(sqlite3_stmt* prepared) {
  Statement* statement = abandoned(prepared);
  return statement == nullptr ? real.reset(prepared) : cut_short(prepared, *statement);
}

int sqlite3_finalize(sqlite3_stmt* prepared) {
  Statement* statement = abandoned(prepared);
  const int outcome = statement == nullptr ? SQLITE_OK : cut_short(prepared, *statement);
  statements.remove(prepared);
  const int status = real.finalize(prepared);
  return outcome != SQLITE_OK ? outcome : status;
}

int sqlite3_close(sqlite3* handle) { return close(handle, real.close); }

int sqlite3_close_v2(sqlite3* handle) { return close(handle, real.close_v2); }

}  // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

}  // namespace backtrail::recorder::sqlite
