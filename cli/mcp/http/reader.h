// Reading HTTP/1.1 and server-sent events from bytes as they come. Only reader.cc pays for compiling Boost.Beast.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/clock.h"
#include "cli/mcp/message.h"

namespace backtrail::mcp {

struct HttpHead {
  std::string method;
  std::string target;
  unsigned status = 0;
  Headers headers;  ///< The values of a repeated field are joined with commas.

  /// Empty if it is absent. `name` is in lower case.
  std::string header(std::string_view name) const;
  /// The Content-Type in lower case, without parameters.
  std::string media_type() const;
};

/// Reads one request or one response.
class HttpReader {
 public:
  enum class Of { request, response };
  enum class State { reading, done, malformed, too_large };

  explicit HttpReader(Of what);
  ~HttpReader();

  void feed(std::string_view bytes);
  /// The connection has ended, which is how a response of no stated length does.
  void finish();

  State state() const;
  /// Null until it is whole.
  const HttpHead* head() const;
  /// What has come of the body and was not taken yet. More than `largest_message` of it is too large.
  std::string take_body();

  class Parser;

 private:
  std::unique_ptr<Parser> parser_;
};

/// Reads the body of a text/event-stream.
class EventStreamReader {
 public:
  /// Returns the data of each `message` event that `bytes` completes. Throws if one is beyond `largest_message`.
  std::vector<std::string> feed(std::string_view bytes);

  /// From which the stream can be resumed. Empty if it cannot.
  const std::string& last_id() const { return last_id_; }
  /// How long the server wants to be left alone before that.
  std::optional<Nanoseconds> pause() const { return pause_; }

 private:
  void take_field(std::string_view line);

  std::string line_;
  bool is_after_return_ = false;
  std::string type_;
  std::string data_;
  std::string id_;
  std::string last_id_;
  std::optional<Nanoseconds> pause_;
};

}  // namespace backtrail::mcp
