// The client/server protocol of MySQL and MariaDB: its packets, its login and the shape of its replies.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "recorder/protocols/sql_wire.h"

namespace backtrail::recorder::mysql {

/// The upper half is MariaDB's own.
using Capabilities = uint64_t;
namespace capability {
constexpr Capabilities not_mariadb = 1 << 0, connect_with_database = 1 << 3, compress = 1 << 5, protocol_41 = 1 << 9,
                       tls = 1 << 11, secure_connection = 1 << 15, plugin_auth = 1 << 19, connect_attributes = 1 << 20,
                       long_auth_data = 1 << 21, session_track = 1 << 23, deprecate_eof = 1 << 24,
                       optional_metadata = 1 << 25, compress_zstd = 1 << 26, query_attributes = 1 << 27,
                       progress = 1ULL << 32, extended_metadata = 1ULL << 35, cache_metadata = 1ULL << 36;
}

namespace status {
constexpr uint16_t in_transaction = 1 << 0, more_results = 1 << 3, cursor_exists = 1 << 6,
                   no_backslash_escapes = 1 << 9, session_changed = 1 << 14;
}

/// A request's first byte.
namespace command {
constexpr uint8_t quit = 0x01, init_database = 0x02, query = 0x03, field_list = 0x04, refresh = 0x07, shutdown = 0x08,
                  statistics = 0x09, process_info = 0x0a, kill = 0x0c, debug = 0x0d, ping = 0x0e, change_user = 0x11,
                  binlog_dump = 0x12, prepare = 0x16, execute = 0x17, send_long_data = 0x18, close_statement = 0x19,
                  reset_statement = 0x1a, set_option = 0x1b, fetch = 0x1c, binlog_dump_gtid = 0x1e,
                  reset_connection = 0x1f, bulk_execute = 0xfa;
}

/// A reply's first byte.
namespace marker {
constexpr uint8_t ok = 0x00, null = 0xfb, local_file = 0xfb, end = 0xfe, error = 0xff;
}

constexpr Dialect usual_dialect = {.is_mysql = true, .has_backslash_escapes = true};

extern const Framing framing;
/// A packet of this size is continued by the next.
constexpr size_t full_packet = 0xff'ff'ff;

std::string header(size_t size, uint8_t sequence);
std::string packet(uint8_t sequence, std::string_view body);
inline uint8_t sequence_of(const WireFrame& frame) { return frame.header.back(); }
inline uint8_t first_byte(std::string_view body) { return FieldReader(body).little_endian(1); }

/// Tells the frames that start a payload from those that carry one on.
class PayloadStarts {
 public:
  bool follow(const WireFrame& frame) {
    if (!frame.is_first()) return false;
    return !std::exchange(is_continued_, frame.size == full_packet);
  }

 private:
  bool is_continued_ = false;
};

/// The "length-encoded" forms.
uint64_t read_number(FieldReader& fields);
std::string_view read_string(FieldReader& fields);

/// Judges by a server's first bytes.
Likeness recognise_greeting(std::string_view bytes);
/// Judges by a client's first bytes. One can log in without waiting for the greeting.
bool may_be_login(std::string_view bytes);
Capabilities parse_greeting(std::string_view body);

/// A handshake response, or a change of user.
struct Login {
  Capabilities capabilities = 0;  ///< Those that both sides have.
  bool is_tls_request = false;
  std::string database;
  bool awaits_fast_verdict = false;  ///< A caching_sha2_password client reads one more packet before the outcome.
  std::string without_secrets;       ///< The packet, less its proof of the password and its attributes.
};

/// Nothing, if the protocol is older than MySQL 4.1.
std::optional<Login> parse_login(std::string_view body, Capabilities offered);
Login parse_change_user(std::string_view body, Capabilities agreed);

/// The SQL that does what a command such as COM_PROCESS_KILL does. Empty for any other. `body` follows its first byte.
std::string sql_for(uint8_t kind, std::string_view body);
/// Whether a command that is no statement is known to leave the data alone.
bool is_harmless(uint8_t kind);

struct ValueType {
  uint8_t code = 0;
  bool is_unsigned = false;
  uint8_t decimals = 0;  ///< Of a column's seconds.
};

struct Column {
  std::string name;
  ValueType type;
};

Column parse_column(std::string_view body, Capabilities capabilities);
/// A value of the binary protocol, as the text protocol would send it.
std::string read_binary(FieldReader& fields, ValueType type);
std::vector<event::Value> parse_text_row(std::string_view body);
std::vector<event::Value> parse_binary_row(std::string_view body, const std::vector<Column>& columns);
bool has_bit(std::string_view bitmap, size_t index);

/// How one result ended.
struct Outcome {
  uint16_t error_code = 0;
  std::string error;  ///< Empty if it succeeded. Only then are the rest known.
  uint64_t changed_rows = 0;
  uint16_t status = 0;
  uint16_t warnings = 0;
  std::optional<std::string> database;  ///< If the server says that it changed.
};

/// Of an OK, EOF or ERR packet.
Outcome parse_outcome(std::string_view body, Capabilities capabilities);

/// Says what each payload of a reply is.
class ResultReader {
 public:
  enum class Part { nothing, local_file, new_columns, same_columns, column, row, end_of_rows, outcome };

  explicit ResultReader(Capabilities capabilities) : capabilities_(capabilities) {}

  /// `end_of_rows` and `outcome` end a result, and are for parse_outcome.
  Part read(const WireFrame& frame);
  /// For a reply that has no columns in front.
  void expect_rows() { state_ = State::rows; }
  bool is_progress_report(std::string_view body) const;

 private:
  enum class State { start, columns, end_of_columns, rows };

  State after_columns() const;

  Capabilities capabilities_;
  State state_ = State::start;
  uint64_t columns_to_come_ = 0;
};

}  // namespace backtrail::recorder::mysql
