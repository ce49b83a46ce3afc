// The JSON-RPC messages of the Model Context Protocol, kept as the bytes that were sent.
#pragma once

#include <array>
#include <map>
#include <string>
#include <vector>

#include "base/error.h"
#include "cli/mcp/raw_json.h"

namespace backtrail::mcp {

/// In bytes. A call's arguments must fit in one frame to the supervisor.
constexpr size_t largest_message = size_t{32} << 20;
constexpr size_t largest_batch = 1000;  ///< In messages.

/// The revision in which every request stands alone, and those that begin with `initialize`, newest first.
constexpr std::string_view stateless_revision = "2026-07-28";
constexpr std::array<std::string_view, 4> session_revisions{"2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"};
bool is_session_revision(std::string_view revision);
/// The one revision in which a receiver must take batches.
constexpr std::string_view batching_revision = "2025-03-26";

enum class ErrorCode {
  not_json = -32700,
  invalid_request = -32600,
  unknown_method = -32601,
  invalid_parameters = -32602,
  internal = -32603,
  header_mismatch = -32020,
  missing_capability = -32021,
  unsupported_revision = -32022,
};

/// HTTP's header fields, by name in lower case.
using Headers = std::map<std::string, std::string, std::less<>>;

class Message {
 public:
  enum class Kind { request, notification, response, batch };

  /// Throws a Refusal unless `text` is a message or a batch of them.
  explicit Message(std::string text);
  /// `id` and `result` are JSON.
  static Message answer(std::string_view id, std::string_view result);
  /// `id` is empty if it could not be read.
  static Message error(std::string_view id, ErrorCode code, std::string_view cause, std::string_view data = {});
  static Message cancellation(std::string_view id, std::string_view reason);

  const std::string& text() const { return text_; }
  /// The text, with a blank for each line break. In JSON those can only lie between tokens.
  std::string on_one_line() const;
  Kind kind() const { return kind_; }
  const std::string& method() const { return method_; }
  bool is_request(std::string_view method) const { return kind_ == Kind::request && method_ == method; }
  /// As RawJson::key gives it.
  const std::string& id() const { return id_; }

  // These are views into the message.
  RawJson json() const { return RawJson(text_); }
  RawJson params() const { return json()["params"]; }
  /// The member of `params._meta` that has this name after "io.modelcontextprotocol/".
  RawJson meta(std::string_view name) const;
  /// The id of the request that this cancels, if it is a cancellation.
  RawJson cancelled_id() const;

  /// The messages of a batch, or else this one.
  std::vector<Message> parts() const;
  /// A copy in which `value`, a view into this message, is `replacement`.
  Message with(RawJson value, std::string_view replacement) const;

  /// The Mcp-Param- fields that came with it over HTTP, which a proxy must pass on.
  Headers mirrored;

 private:
  std::string text_;
  Kind kind_ = Kind::batch;
  std::string method_;
  std::string id_;
};

/// Why a message is not accepted, and the error to answer it with.
class Refusal : public Error {
 public:
  Refusal(std::string_view id, ErrorCode code, const std::string& cause, std::string_view data = {})
      : Error(cause), answer_(Message::error(id, code, cause, data)) {}

  const Message& answer() const { return answer_; }

 private:
  Message answer_;
};

/// Throws a Refusal unless the request has all that the stateless revision wants in `_meta`.
void require_stateless_fields(const Message& request);
/// The refusal of a request in a revision that this program does not speak.
Refusal unsupported_revision(std::string_view id, std::string_view revision);
/// All that it speaks, as a JSON array.
std::string supported_revisions();
/// What is said of a message beyond `largest_message`, which `whose` names.
std::string too_large(std::string_view whose);

}  // namespace backtrail::mcp
