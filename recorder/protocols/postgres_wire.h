// PostgreSQL's frontend/backend protocol, version 3: its messages and its binary values.
#pragma once

#include <string>
#include <string_view>

#include "recorder/protocols/sql_wire.h"

namespace backtrail::recorder::postgres {

/// Messages are named by their first byte.
namespace client {
constexpr char bind = 'B', close = 'C', describe = 'D', execute = 'E', function_call = 'F', parse = 'P', query = 'Q',
               sync = 'S', terminate = 'X', copy_done = 'c', copy_data = 'd', copy_fail = 'f', password = 'p';
}
namespace server {
constexpr char parse_complete = '1', bind_complete = '2', close_complete = '3', notification = 'A',
               command_complete = 'C', data_row = 'D', error = 'E', copy_in = 'G', empty_query = 'I', notice = 'N',
               authentication = 'R', parameter_status = 'S', row_description = 'T', function_result = 'V',
               copy_both = 'W', ready = 'Z', copy_data = 'd', no_data = 'n', portal_suspended = 's',
               parameter_description = 't';
}

/// How an authentication message goes on.
enum class Authentication : uint32_t { ok = 0, clear_text = 3, sasl = 10, sasl_continue = 11, sasl_final = 12 };

/// A client's first messages have a length but no type.
extern const Framing opening_framing;
/// The server answers a request for encryption with a single letter.
extern const Framing letter_framing;
extern const Framing client_framing;
extern const Framing server_framing;

struct Opening {
  /// `old_startup` is of protocol 2, which servers before version 14 accept.
  enum class Kind { unknown, old_startup, startup, tls_request, gss_request, cancel_request };

  Kind kind = Kind::unknown;
  std::string database;
  bool is_physical_replication = false;  ///< Such a session takes no SQL. One for logical replication does.
};

Opening parse_opening(std::string_view body);

struct Complaint {
  std::string code;  ///< The SQLSTATE.
  std::string message;
  bool is_fatal = false;
};

Complaint parse_complaint(std::string_view body);

std::string header(char type, size_t body_size);
std::string message(char type, std::string_view body);

/// Of a statement or a portal, as far as the server looks.
inline std::string_view read_name(FieldReader& fields) { return fields.terminated().substr(0, longest_postgres_name); }
/// A value with its length in front. One that runs past the end of the message is cut there.
std::optional<std::string_view> read_value(FieldReader& fields);
/// A value in binary format as psql would print it, or in hexadecimal if its type is not a common one.
std::string binary_as_text(uint32_t type, std::string_view bytes);

}  // namespace backtrail::recorder::postgres
