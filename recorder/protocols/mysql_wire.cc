#include "recorder/protocols/mysql_wire.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace backtrail::recorder::mysql {
namespace {

constexpr size_t header_size = 4;
constexpr char protocol_version = 10;

namespace type {
constexpr uint8_t tiny = 1, small = 2, integer = 3, single = 4, twice = 5, null = 6, timestamp = 7, big = 8, medium = 9,
                  date = 10, time = 11, datetime = 12, year = 13;
}

std::string integer_text(FieldReader& fields, size_t width, bool is_unsigned) {
  const uint64_t number = fields.little_endian(width);
  return is_unsigned ? std::to_string(number) : std::to_string(with_sign(number, width));
}

/// Trailing fields that are zero are left out, and the reader supplies them.
std::string clock_text(FieldReader& fields, uint64_t days, size_t decimals) {
  constexpr size_t most_decimals = 6;
  const uint64_t hours = days * 24 + fields.little_endian(1);
  const uint64_t minutes = fields.little_endian(1);
  const uint64_t seconds = fields.little_endian(1);
  const uint64_t microseconds = fields.little_endian(4);
  if (decimals == 0 || decimals > most_decimals) decimals = microseconds == 0 ? 0 : most_decimals;
  const std::string fraction = fmt::format(".{:06}", microseconds).substr(0, decimals == 0 ? 0 : 1 + decimals);
  return fmt::format("{:02}:{:02}:{:02}{}", hours, minutes, seconds, fraction);
}

std::string date_text(FieldReader& fields) {
  const uint64_t year = fields.little_endian(2);
  const uint64_t month = fields.little_endian(1);
  return fmt::format("{:04}-{:02}-{:02}", year, month, fields.little_endian(1));
}

std::string_view read_proof(FieldReader& fields, Capabilities capabilities) {
  if (capabilities & capability::long_auth_data) return read_string(fields);
  if (capabilities & capability::secure_connection) return fields.bytes(fields.little_endian(1));
  return fields.terminated();
}

/// Ends a login with its plugin's name, and with no attributes: they hold the client's process id.
void finish_login(Login& login, FieldReader& fields, std::string_view proof) {
  if (login.capabilities & capability::plugin_auth) {
    const std::string_view plugin = fields.terminated();
    login.awaits_fast_verdict = plugin == "caching_sha2_password" && proof.size() > 1;
    login.without_secrets.append(plugin) += '\0';
  }
  if (login.capabilities & capability::connect_attributes) login.without_secrets += '\0';
}

std::optional<std::string> database_in(std::string_view session_changes) {
  constexpr uint64_t of_database = 1;
  std::optional<std::string> database;
  for (FieldReader fields(session_changes); !fields.rest().empty();) {
    const uint64_t kind = fields.little_endian(1);
    FieldReader change(read_string(fields));
    if (kind == of_database) database = read_string(change);
  }
  return database;
}

}  // namespace

const Framing framing = {
    header_size, [](std::string_view start) -> std::optional<size_t> { return FieldReader(start).little_endian(3); }};

std::string header(size_t size, uint8_t sequence) { return little_endian(size, 3) + static_cast<char>(sequence); }

std::string packet(uint8_t sequence, std::string_view body) { return header(body.size(), sequence).append(body); }

uint64_t read_number(FieldReader& fields) {
  switch (const uint64_t first = fields.little_endian(1)) {
    case 0xfc:
      return fields.little_endian(2);
    case 0xfd:
      return fields.little_endian(3);
    case 0xfe:
      return fields.little_endian(8);
    default:
      return first;
  }
}

std::string_view read_string(FieldReader& fields) { return fields.bytes(read_number(fields)); }

// A short packet numbered 0, with the protocol's version and then the server's, which starts with a digit.
Likeness recognise_greeting(std::string_view bytes) {
  const auto fits = [&](size_t at, char lowest, char highest) {
    return at >= bytes.size() || (bytes[at] >= lowest && bytes[at] <= highest);
  };
  if (!fits(1, 0, 3) || !fits(2, 0, 0) || !fits(3, 0, 0) || !fits(4, protocol_version, protocol_version) ||
      !fits(5, '0', '9')) {
    return Likeness::no;
  }
  return bytes.size() > 5 ? Likeness::yes : Likeness::too_early;
}

bool may_be_login(std::string_view bytes) {
  constexpr uint64_t shortest_login = 6;  // Before protocol 4.1.
  FieldReader fields(bytes);
  return fields.little_endian(2) >= shortest_login && fields.big_endian(2) == 1;
}

Capabilities parse_greeting(std::string_view body) {
  FieldReader fields(body);
  fields.terminated();  // The versions.
  fields.bytes(13);     // The connection's id, and the first part of the challenge.
  Capabilities offered = fields.little_endian(2);
  fields.bytes(3);  // The collation and the status.
  offered |= fields.little_endian(2) << 16;
  fields.bytes(7);
  if (!(offered & capability::not_mariadb)) offered |= fields.little_endian(4) << 32;
  return offered;
}

std::optional<Login> parse_login(std::string_view body, Capabilities offered) {
  FieldReader fields(body);
  Capabilities wanted = fields.little_endian(4);
  fields.bytes(24);  // The largest packet, the collation, and filler.
  const Capabilities extended = fields.little_endian(4) << 32;
  if (!(wanted & capability::not_mariadb)) wanted |= extended;
  if (!(wanted & capability::protocol_41) || fields.ran_out()) return std::nullopt;

  Login login{.capabilities = wanted & offered, .is_tls_request = (wanted & capability::tls) && fields.rest().empty()};
  fields.terminated();  // The user.
  login.without_secrets = body.substr(0, body.size() - fields.rest().size());
  if (login.is_tls_request) return login;
  const std::string_view proof = read_proof(fields, login.capabilities);
  login.without_secrets += '\0';
  if (login.capabilities & capability::connect_with_database) {
    login.database = fields.terminated();
    login.without_secrets.append(login.database) += '\0';
  }
  finish_login(login, fields, proof);
  return login;
}

Login parse_change_user(std::string_view body, Capabilities agreed) {
  FieldReader fields(body);
  Login login{.capabilities = agreed, .without_secrets = std::string(fields.terminated()) + '\0' + '\0'};
  const std::string_view proof = read_proof(fields, agreed & ~capability::long_auth_data);
  login.database = fields.terminated();
  login.without_secrets.append(login.database) += '\0';
  login.without_secrets += fields.bytes(2);  // The collation.
  finish_login(login, fields, proof);
  return login;
}

std::string sql_for(uint8_t kind, std::string_view body) {
  switch (kind) {
    case command::refresh:
      return fmt::format("FLUSH /* COM_REFRESH {} */ TABLES", first_byte(body));
    case command::shutdown:
      return "SHUTDOWN";
    case command::process_info:
      return "SHOW PROCESSLIST";
    case command::kill:
      return fmt::format("KILL {}", FieldReader(body).little_endian(4));
    default:
      return {};
  }
}

bool is_harmless(uint8_t kind) {
  using namespace command;
  constexpr std::array harmless{quit,           field_list,      statistics,      debug,      ping,
                                send_long_data, close_statement, reset_statement, set_option, reset_connection};
  return std::ranges::count(harmless, kind) > 0;
}

Column parse_column(std::string_view body, Capabilities capabilities) {
  constexpr size_t longest_name = 1024;
  constexpr uint64_t unsigned_flag = 1 << 5;
  FieldReader fields(body);
  for (int skipped = 0; skipped < 4; ++skipped) read_string(fields);  // The catalog, the database, the table twice.
  Column column{.name = std::string(read_string(fields).substr(0, longest_name))};
  read_string(fields);  // The name without its alias.
  if (capabilities & capability::extended_metadata) read_string(fields);
  fields.bytes(7);  // The size of the rest, the collation and the width.
  column.type.code = fields.little_endian(1);
  column.type.is_unsigned = (fields.little_endian(2) & unsigned_flag) != 0;
  column.type.decimals = fields.little_endian(1);
  return column;
}

std::string read_binary(FieldReader& fields, ValueType type) {
  switch (type.code) {
    case type::null:
      return {};
    case type::tiny:
      return integer_text(fields, 1, type.is_unsigned);
    case type::small:
    case type::year:
      return integer_text(fields, 2, type.is_unsigned);
    case type::medium:
    case type::integer:
      return integer_text(fields, 4, type.is_unsigned);
    case type::big:
      return integer_text(fields, 8, type.is_unsigned);
    case type::single:
      return float_text(fields.little_endian(4), 4);
    case type::twice:
      return float_text(fields.little_endian(8), 8);
    case type::date:
    case type::datetime:
    case type::timestamp: {
      FieldReader parts(read_string(fields));
      const std::string date = date_text(parts);
      return type.code == type::date ? date : date + ' ' + clock_text(parts, 0, type.decimals);
    }
    case type::time: {
      FieldReader parts(read_string(fields));
      const std::string sign = parts.little_endian(1) != 0 ? "-" : "";
      const uint64_t days = parts.little_endian(4);
      return sign + clock_text(parts, days, type.decimals);
    }
    default:
      return std::string(read_string(fields));
  }
}

std::vector<event::Value> parse_text_row(std::string_view body) {
  constexpr size_t most_columns = 0xffff;
  std::vector<event::Value> row;
  for (FieldReader fields(body); !fields.rest().empty() && row.size() < most_columns;) {
    if (first_byte(fields.rest()) == marker::null) {
      fields.bytes(1);
      row.emplace_back();
    } else {
      row.emplace_back(read_string(fields));
    }
  }
  return row;
}

std::vector<event::Value> parse_binary_row(std::string_view body, const std::vector<Column>& columns) {
  constexpr size_t reserved_bits = 2;
  FieldReader fields(body);
  fields.bytes(1);
  const std::string_view nulls = fields.bytes((reserved_bits + columns.size() + 7) / 8);
  std::vector<event::Value> row;
  for (const Column& column : columns) {
    const bool is_null = has_bit(nulls, reserved_bits + row.size());
    if (!is_null && fields.rest().empty()) break;
    row.push_back(is_null ? event::Value() : read_binary(fields, column.type));
  }
  return row;
}

bool has_bit(std::string_view bitmap, size_t index) {
  return index / 8 < bitmap.size() && (bitmap[index / 8] >> (index % 8) & 1) != 0;
}

Outcome parse_outcome(std::string_view body, Capabilities capabilities) {
  FieldReader fields(body);
  Outcome outcome;
  const uint64_t kind = fields.little_endian(1);
  if (kind == marker::error) {
    outcome.error_code = fields.little_endian(2);
    if (fields.rest().starts_with('#')) fields.bytes(6);  // The SQLSTATE.
    outcome.error = fields.rest().empty() ? "error" : fields.bytes(query_limit::result);
  } else if (kind == marker::end && !(capabilities & capability::deprecate_eof)) {
    outcome.warnings = fields.little_endian(2);
    outcome.status = fields.little_endian(2);
  } else {
    outcome.changed_rows = read_number(fields);
    read_number(fields);  // The last id that was generated.
    outcome.status = fields.little_endian(2);
    outcome.warnings = fields.little_endian(2);
    if ((capabilities & capability::session_track) && (outcome.status & status::session_changed)) {
      read_string(fields);  // A remark for people.
      outcome.database = database_in(read_string(fields));
    }
  }
  return outcome;
}

ResultReader::Part ResultReader::read(const WireFrame& frame) {
  const uint8_t first = first_byte(frame.body);
  if (is_progress_report(frame.body)) return Part::nothing;
  if (first == marker::error) {
    state_ = State::start;
    return Part::outcome;
  }
  // A row starts like an end only if its first value alone fills a packet.
  const bool is_end = first == marker::end && frame.size < full_packet;
  switch (state_) {
    case State::start: {
      if (first == marker::ok || is_end) return Part::outcome;
      if (first == marker::local_file) return Part::local_file;
      FieldReader fields(frame.body);
      columns_to_come_ = read_number(fields);
      const bool may_omit = capabilities_ & (capability::cache_metadata | capability::optional_metadata);
      const bool has_columns = columns_to_come_ > 0 && (!may_omit || fields.little_endian(1) != 0);
      state_ = has_columns ? State::columns : after_columns();
      return has_columns ? Part::new_columns : Part::same_columns;
    }
    case State::columns:
      if (--columns_to_come_ == 0) state_ = after_columns();
      return Part::column;
    case State::end_of_columns:
      state_ = State::rows;
      if (!(parse_outcome(frame.body, capabilities_).status & status::cursor_exists)) return Part::nothing;
      break;
    case State::rows:
      if (!is_end) return Part::row;
      break;
  }
  state_ = State::start;
  return Part::end_of_rows;
}

bool ResultReader::is_progress_report(std::string_view body) const {
  return (capabilities_ & capability::progress) && body.starts_with("\xff\xff\xff");
}

ResultReader::State ResultReader::after_columns() const {
  return capabilities_ & capability::deprecate_eof ? State::rows : State::end_of_columns;
}

}  // namespace backtrail::recorder::mysql
