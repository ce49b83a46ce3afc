#include "recorder/protocols/postgres_wire.h"

#include <fmt/core.h>

#include <algorithm>
#include <ctime>
#include <limits>

#include "base/text.h"

namespace backtrail::recorder::postgres {
namespace {

constexpr size_t length_size = 4;
constexpr size_t longest_opening = length_size + 10'000;  ///< The server's limit leaves the length out.

std::optional<size_t> opening_size(std::string_view header) {
  const uint64_t length = FieldReader(header).big_endian(length_size);
  if (length < 2 * length_size || length > longest_opening) return std::nullopt;
  return length - length_size;
}

std::optional<size_t> typed_size(std::string_view header, std::string_view types) {
  const uint64_t length = FieldReader(header.substr(1)).big_endian(length_size);
  const bool is_sound = length >= length_size && length <= std::numeric_limits<int32_t>::max();
  if (!is_sound || types.find(header[0]) == std::string_view::npos) return std::nullopt;
  return length - length_size;
}

/// The server takes any start of "true" or "yes".
bool is_true(std::string_view setting) {
  const std::string word = lower_case(setting);
  const auto begins = [&](std::string_view whole) { return !word.empty() && whole.starts_with(word); };
  return begins("true") || begins("yes") || word == "on" || word == "1";
}

/// The object identifiers of pg_type.
namespace oid {
constexpr uint32_t boolean = 16, character = 18, name = 19, int8 = 20, int2 = 21, int4 = 23, text = 25, oid = 26,
                   json = 114, xml = 142, float4 = 700, float8 = 701, unknown = 705, bpchar = 1042, varchar = 1043,
                   date = 1082, time = 1083, timestamp = 1114, timestamptz = 1184, numeric = 1700, uuid = 2950,
                   jsonb = 3802;
}

constexpr int64_t microseconds_a_day = int64_t{86'400} * 1'000'000;

std::string time_text(int64_t microseconds) {
  const int64_t seconds = microseconds / 1'000'000;
  std::string text =
      fmt::format("{:02}:{:02}:{:02}.{:06}", seconds / 3600, seconds / 60 % 60, seconds % 60, microseconds % 1'000'000);
  text.erase(text.find_last_not_of('0') + 1);
  if (text.ends_with('.')) text.pop_back();
  return text;
}

/// Days count from the year 2000. Nothing for infinity, or before the year 1.
std::optional<std::string> date_text(int64_t days) {
  constexpr int64_t unix_days_to_2000 = 10'957;
  const time_t seconds = (days + unix_days_to_2000) * 86'400;
  tm parts{};
  if (!::gmtime_r(&seconds, &parts) || parts.tm_year < 1 - 1900 || parts.tm_year > 9999 - 1900) return std::nullopt;
  return fmt::format("{:04}-{:02}-{:02}", parts.tm_year + 1900, parts.tm_mon + 1, parts.tm_mday);
}

std::optional<std::string> timestamp_text(int64_t microseconds, std::string_view zone) {
  const int64_t rest = microseconds % microseconds_a_day;
  const std::optional<std::string> date = date_text(microseconds / microseconds_a_day - (rest < 0 ? 1 : 0));
  if (!date) return std::nullopt;
  return fmt::format("{} {}{}", *date, time_text(rest < 0 ? rest + microseconds_a_day : rest), zone);
}

/// A numeric is groups of four digits, of which the first counts 10000 to the power of `weight`.
std::optional<std::string> numeric_text(std::string_view bytes) {
  constexpr uint64_t negative = 0x4000;
  constexpr int64_t most_digits = 1000;
  FieldReader fields(bytes);
  const auto groups = static_cast<int64_t>(fields.big_endian(2));
  const int64_t weight = with_sign(fields.big_endian(2), 2);
  const uint64_t sign = fields.big_endian(2);
  const auto scale = static_cast<int64_t>(fields.big_endian(2));
  if (fields.ran_out() || (sign & ~negative) != 0 || weight > most_digits / 4 || scale > most_digits ||
      static_cast<int64_t>(fields.rest().size()) != 2 * groups) {
    return std::nullopt;
  }
  const auto group = [&](int64_t index) {
    return index >= 0 && index < groups ? FieldReader(fields.rest().substr(2 * index)).big_endian(2) : 0;
  };
  std::string text = fmt::format("{}{}", sign == negative ? "-" : "", weight < 0 ? 0 : group(0));
  for (int64_t index = 1; index <= weight; ++index) text += fmt::format("{:04}", group(index));
  std::string fraction;
  for (int64_t index = 0; 4 * index < scale; ++index) fraction += fmt::format("{:04}", group(weight + 1 + index));
  return scale == 0 ? text : text + '.' + fraction.substr(0, scale);
}

std::optional<std::string> known_text(uint32_t type, std::string_view bytes) {
  const size_t width = bytes.size();
  const bool is_number = width == 1 || width == 2 || width == 4 || width == 8;
  const uint64_t bits = is_number ? FieldReader(bytes).big_endian(width) : 0;
  switch (type) {
    case oid::character:
    case oid::name:
    case oid::text:
    case oid::json:
    case oid::xml:
    case oid::unknown:
    case oid::bpchar:
    case oid::varchar:
      return std::string(bytes);
    case oid::jsonb:
      return std::string(bytes.substr(std::min<size_t>(1, width)));  // Behind a version number.
    case oid::numeric:
      return numeric_text(bytes);
    case oid::uuid: {
      if (width != 16) return std::nullopt;
      std::string text = to_hex(bytes);
      for (const size_t dash : {20, 16, 12, 8}) text.insert(dash, 1, '-');
      return text;
    }
    default:
      break;
  }
  if (!is_number) return std::nullopt;
  const int64_t number = with_sign(bits, width);
  switch (type) {
    case oid::boolean:
      return bits != 0 ? "t" : "f";
    case oid::int2:
    case oid::int4:
    case oid::int8:
      return std::to_string(number);
    case oid::oid:
      return std::to_string(bits);
    case oid::float4:
    case oid::float8:
      return float_text(bits, width);
    case oid::date:
      return width == 4 ? date_text(number) : std::nullopt;
    case oid::time:
      return time_text(number);
    case oid::timestamp:
      return timestamp_text(number, "");
    case oid::timestamptz:
      return timestamp_text(number, "+00");
    default:
      return std::nullopt;
  }
}

}  // namespace

const Framing opening_framing = {length_size, opening_size};
const Framing letter_framing = {1, [](std::string_view letter) -> std::optional<size_t> {
                                  if (letter != "S" && letter != "N" && letter != "G") return std::nullopt;
                                  return 0;
                                }};
const Framing client_framing = {1 + length_size,
                                [](std::string_view start) { return typed_size(start, "BCDEFHPQSXcdfp"); }};
const Framing server_framing = {1 + length_size,
                                [](std::string_view start) { return typed_size(start, "123ACDEGHIKNRSTVWZcdnstv"); }};

Opening parse_opening(std::string_view body) {
  FieldReader fields(body);
  const uint64_t major = fields.big_endian(2);
  const uint64_t minor = fields.big_endian(2);
  if (major == 1234 && minor == 5678) return {.kind = Opening::Kind::cancel_request};
  if (major == 1234 && minor == 5679) return {.kind = Opening::Kind::tls_request};
  if (major == 1234 && minor == 5680) return {.kind = Opening::Kind::gss_request};
  if (major == 2) return {.kind = Opening::Kind::old_startup};
  if (major != 3) return {};

  Opening opening{.kind = Opening::Kind::startup};
  std::string_view user;
  for (std::string_view name = fields.terminated(); !name.empty(); name = fields.terminated()) {
    const std::string_view value = fields.terminated();
    if (name == "user") user = value;
    if (name == "database") opening.database = value;
    if (name == "replication") opening.is_physical_replication = is_true(value);
  }
  if (opening.database.empty()) opening.database = user;
  return opening;
}

Complaint parse_complaint(std::string_view body) {
  Complaint complaint{.message = "error"};
  FieldReader fields(body);
  for (std::string_view field = fields.terminated(); !field.empty(); field = fields.terminated()) {
    const std::string_view value = field.substr(1);
    if (field[0] == 'C') complaint.code = value;
    if (field[0] == 'M' && !value.empty()) complaint.message = value.substr(0, query_limit::result);
    if (field[0] == 'V' || field[0] == 'S') complaint.is_fatal |= value == "FATAL" || value == "PANIC";
  }
  return complaint;
}

std::string header(char type, size_t body_size) { return type + big_endian(length_size + body_size, length_size); }

std::string message(char type, std::string_view body) { return header(type, body.size()).append(body); }

std::optional<std::string_view> read_value(FieldReader& fields) {
  const int64_t size = with_sign(fields.big_endian(length_size), length_size);
  if (size < 0) return std::nullopt;
  return fields.bytes(size);
}

std::string binary_as_text(uint32_t type, std::string_view bytes) {
  std::optional<std::string> text = known_text(type, bytes);
  return text ? std::move(*text) : "\\x" + to_hex(bytes);
}

}  // namespace backtrail::recorder::postgres
