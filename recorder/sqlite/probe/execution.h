// Reporting one run of a statement.
#pragma once

#include <cstring>

#include "recorder/sqlite/probe/library.h"
#include "recorder/sqlite/report.h"

namespace backtrail::recorder::sqlite {

/// Returns the recorder's answer, or 0 if there is no recorder.
uint64_t tell(Report report, const void* payload = nullptr, size_t size = 0);
/// `how` completes "a program used ...".
void tell_unseen(const char* how);
/// Reports sqlite_master as the handle's database `name` has it committed. `number` is the file's place in `begin`.
void tell_schema(sqlite3* handle, const char* name, int number);

/// A value that someone else owns.
struct Datum {
  Type type = Type::null;
  const void* bytes = nullptr;
  size_t size = 0;

  static Datum text(const char* text) { return text == nullptr ? Datum() : Datum{Type::bytes, text, ::strlen(text)}; }
  /// A negative size means "up to the terminator".
  static Datum text(const void* text, int64_t size, Type type);
  template <typename Number>
  static Datum number(Type type, const Number& number) {
    return {type, &number, sizeof number};
  }
};

/// Items, as a payload holds them.
class Items {
 public:
  Items() = default;
  Items(const Items&) = delete;
  Items& operator=(const Items&) = delete;
  ~Items();

  /// Keeps at most `room` bytes of it, and takes them from there.
  void add(Role role, Datum datum, size_t& room);
  void add(Role role, Datum datum);
  /// Reads the value without converting it, which the program could notice.
  void add(Role role, sqlite3_value* value, size_t& room);
  void clear();

  const char* data() const { return data_; }
  size_t size() const { return size_; }
  /// Null if there is none.
  Datum first() const;
  bool is_cut() const { return is_cut_; }

 private:
  char* data_ = nullptr;
  size_t size_ = 0;
  size_t capacity_ = 0;
  bool is_cut_ = false;
};

/// The caller holds the handle's lock.
class Execution {
 public:
  /// Each of `parameters` holds one item, or none for NULL.
  void begin(sqlite3* handle, Datum text, const Items* parameters = nullptr, int count = 0);
  /// Asks the run's policy, if it has one. After a refusal, SQLite itself fails any statement until `finish`.
  bool ask_leave();
  bool is_running() const { return handle_ != nullptr; }

  /// `name_of` and `cell_of` take a column's number. They are not called once enough rows are kept.
  template <typename NameOf, typename CellOf>
  void add_row(int columns, NameOf name_of, CellOf cell_of) {
    add_columns(columns, name_of);
    if (++rows_ > limit::rows || room_ == 0) {
      has_more_ = true;
      return;
    }
    for (int i = 0; i < columns; ++i) unsent_.add(i == 0 ? Role::first_cell : Role::cell, cell_of(i), room_);
    // The first row goes at once, since a program that wants only that one may never come back.
    if (rows_ == 1 || unsent_.size() >= batch_size) send(Topic::rows);
  }

  template <typename NameOf>
  void add_columns(int columns, NameOf name_of) {
    size_t room = limit::text;
    for (int i = 0; i < columns && rows_ == 0; ++i) unsent_.add(Role::column, Datum::text(name_of(i)), room);
  }

  /// `status` is what SQLite returned.
  void finish(int status);

 private:
  static constexpr size_t batch_size = 4096;

  void add_files();
  void send(Topic topic);

  sqlite3* handle_ = nullptr;
  Items unsent_;
  uint64_t rows_ = 0;
  size_t room_ = 0;
  bool has_more_ = false;
  bool must_ask_ = false;
  bool is_refused_ = false;
};

}  // namespace backtrail::recorder::sqlite
