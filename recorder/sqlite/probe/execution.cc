#include "recorder/sqlite/probe/execution.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

namespace backtrail::recorder::sqlite {
namespace {

/// The name of a handle's Nth database, not counting "temp". Null past the last.
const char* database_name(sqlite3* handle, int number) {
  if (real.db_name == nullptr) return number == 0 ? "main" : nullptr;
  return real.db_name(handle, number == 0 ? 0 : number + 1);
}

}  // namespace

uint64_t tell(Report report, const void* payload, size_t size) {
  report.payload = reinterpret_cast<uintptr_t>(payload);
  report.payload_size = size;
  return std::max(::syscall(SYS_lseek, report_descriptor, &report, 0), 0L);
}

void tell_unseen(const char* how) { tell({.topic = Topic::unseen}, how, ::strlen(how)); }

Datum Datum::text(const void* text, int64_t size, Type type) {
  if (text == nullptr) return {};
  if (size >= 0) return {type, text, static_cast<size_t>(size)};
  const auto* bytes = static_cast<const char*>(text);
  if (type == Type::bytes) return Datum::text(bytes);
  size_t length = 0;
  while (bytes[length] != 0 || bytes[length + 1] != 0) length += 2;
  return {type, text, length};
}

Items::~Items() { ::free(data_); }

void Items::add(Role role, Datum datum, size_t& room) {
  const bool is_number = datum.type == Type::integer || datum.type == Type::floating || datum.type == Type::zeros;
  const ItemHeader header{role, datum.type, static_cast<uint32_t>(is_number ? datum.size : std::min(datum.size, room))};
  const size_t end = size_ + sizeof header + header.size;
  if (end > capacity_) {
    void* larger = ::realloc(data_, 2 * end);
    if (larger == nullptr) {
      is_cut_ = true;
      return;
    }
    data_ = static_cast<char*>(larger);
    capacity_ = 2 * end;
  }
  ::memcpy(data_ + size_, &header, sizeof header);
  if (header.size > 0) ::memcpy(data_ + size_ + sizeof header, datum.bytes, header.size);
  size_ = end;
  is_cut_ = is_cut_ || header.size < datum.size;
  room -= std::min(room, std::max<size_t>(header.size, 1));
}

void Items::add(Role role, Datum datum) {
  size_t room = 2 * (limit::text + 1);  // Enough for the recorder to see that it is too long, in any encoding.
  add(role, datum, room);
}

void Items::add(Role role, sqlite3_value* value, size_t& room) {
  const int type = value == nullptr ? SQLITE_NULL : real.value_type(value);
  if (type == SQLITE_NULL) return add(role, Datum(), room);
  if (type == SQLITE_INTEGER) return add(role, Datum::number(Type::integer, real.value_int64(value)), room);
  if (type == SQLITE_FLOAT) return add(role, Datum::number(Type::floating, real.value_double(value)), room);
  sqlite3_value* copy = real.value_dup(value);
  const void* bytes = copy == nullptr ? nullptr : type == SQLITE_TEXT ? real.value_text(copy) : real.value_blob(copy);
  add(role, {Type::bytes, bytes, bytes == nullptr ? 0 : static_cast<size_t>(real.value_bytes(copy))}, room);
  is_cut_ = is_cut_ || copy == nullptr;
  real.value_free(copy);
}

void Items::clear() {
  size_ = 0;
  is_cut_ = false;
}

Datum Items::first() const {
  if (size_ == 0) return {};
  ItemHeader header;
  ::memcpy(&header, data_, sizeof header);
  return {header.type, data_ + sizeof header, header.size};
}

void Execution::begin(sqlite3* handle, Datum text, const Items* parameters, int count) {
  handle_ = handle;
  rows_ = 0;
  room_ = limit::result;
  has_more_ = false;
  add_files();
  unsent_.add(Role::text, text);
  size_t room = limit::parameters;
  for (int i = 0; i < count; ++i) {
    has_more_ = has_more_ || room == 0 || parameters[i].is_cut();
    if (room > 0) unsent_.add(Role::parameter, parameters[i].first(), room);
  }
  send(Topic::begin);
}

// Only SQLite can set a handle's error. Given an authoriser, it prepares a statement anew before running it.
bool Execution::ask_leave() {
  is_refused_ = must_ask_ && tell({.topic = Topic::leave,
                                   .handle = reinterpret_cast<uintptr_t>(handle_),
                                   .statement = reinterpret_cast<uintptr_t>(this)}) == 0;
  if (!is_refused_) return true;
  if (real.set_authorizer == nullptr) ::abort();
  real.set_authorizer(
      handle_, [](void*, int, const char*, const char*, const char*, const char*) { return SQLITE_DENY; }, nullptr);
  return false;
}

void Execution::finish(int status) {
  constexpr int primary_code = 0xff;
  if (status != SQLITE_OK && status != SQLITE_DONE) {
    const bool is_explained = real.errcode(handle_) == (status & primary_code);
    unsent_.add(Role::error, Datum::text(is_explained ? real.errmsg(handle_) : real.errstr(status)));
  }
  if (is_refused_) real.set_authorizer(handle_, nullptr, nullptr);
  is_refused_ = false;
  send(Topic::finish);
  handle_ = nullptr;
}

void Execution::add_files() {
  for (int number = 0; const char* name = database_name(handle_, number); ++number) {
    unsent_.add(Role::database, Datum::text(name));
    unsent_.add(Role::file, Datum::text(real.db_filename(handle_, name)));
  }
}

void Execution::send(Topic topic) {
  uint64_t wanted = tell({.topic = topic,
                          .in_transaction = real.get_autocommit(handle_) == 0,
                          .has_more = has_more_ || unsent_.is_cut(),
                          .lists_attached = real.db_name != nullptr,
                          .handle = reinterpret_cast<uintptr_t>(handle_),
                          .statement = reinterpret_cast<uintptr_t>(this),
                          .count = rows_,
                          .changes = static_cast<uint32_t>(real.changes(handle_)),
                          .total_changes = static_cast<uint32_t>(real.total_changes(handle_))},
                         unsent_.data(), unsent_.size());
  unsent_.clear();
  must_ask_ = (wanted & must_ask_leave) != 0;
  wanted &= ~must_ask_leave;
  for (int number = 0; wanted >> number != 0; ++number) {
    const char* name = database_name(handle_, number);
    if ((wanted >> number & 1) != 0 && name != nullptr) tell_schema(handle_, name, number);
  }
}

}  // namespace backtrail::recorder::sqlite
