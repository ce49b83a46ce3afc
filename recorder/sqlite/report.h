// What the probe, inside a recorded program, tells the recorder. Both sides compile this file.
#pragma once

#include <cstddef>
#include <cstdint>

namespace backtrail::recorder::sqlite {

/// A report is `lseek(report_descriptor, ADDRESS, 0)`: a call that SQLite's users are allowed even by their own seccomp
/// filters, on a descriptor that cannot exist.
constexpr int report_descriptor = -0x53514c;

namespace limit {
constexpr size_t text = size_t{1} << 20;
constexpr size_t parameters = size_t{1} << 20;
constexpr size_t result = size_t{64} << 10;
constexpr size_t rows = 1000;
constexpr size_t payload = size_t{8} << 20;  ///< Of one report, and of all the entries of one schema.
constexpr int databases = 62;                ///< Of one handle, so that an answer has a bit for each.
}  // namespace limit

/// In the answer to `begin`: the run has a policy that wants to be asked.
constexpr int64_t must_ask_leave = int64_t{1} << limit::databases;

enum class Topic : uint32_t {
  // The payloads of these are items. The answer has bit N set if the schema of the handle's Nth file is wanted.
  begin,   ///< A statement is about to run: the handle's files, the text and the parameters.
  rows,    ///< Its columns, or its next rows.
  finish,  ///< Its last rows, and its error.

  leave,  ///< May the statement that has begun run? The answer is 1 if so.

  // The payloads of these are plain bytes.
  schema_entry,  ///< The start of a record of sqlite_master.
  schema_rest,   ///< More of that record.
  schema_end,    ///< They were all of the file numbered `count`. The payload is its header, or empty if it has none.
  schema_lost,   ///< They were not.
  unseen,        ///< Data moves without a statement, in the way that the payload says.

  closing,  ///< The handle's address may soon be another's...
  closed,
  kept,  ///< ...or not, since it refused to close.
};

struct Report {
  Topic topic = Topic::begin;
  uint8_t in_transaction = 0;
  uint8_t has_more = 0;
  uint16_t lists_attached = 0;
  uint64_t handle = 0;
  uint64_t statement = 0;
  uint64_t count = 0;          ///< Rows returned.
  uint32_t changes = 0;        ///< As sqlite3_changes.
  uint32_t total_changes = 0;  ///< As sqlite3_total_changes.
  uint64_t payload = 0;        ///< An address.
  uint64_t payload_size = 0;
};

enum class Role : uint16_t { database, file, text, parameter, column, first_cell, cell, error };
enum class Type : uint16_t { null, integer, floating, bytes, utf16le, utf16be, zeros };

/// `size` bytes follow it. Numbers, and the length of `zeros`, take eight.
struct ItemHeader {
  Role role = Role::text;
  Type type = Type::null;
  uint32_t size = 0;
};

}  // namespace backtrail::recorder::sqlite
