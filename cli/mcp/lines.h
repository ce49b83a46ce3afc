// The stdio transport's framing: one message a line.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "cli/mcp/message.h"

namespace backtrail::mcp {

struct Line {
  /// Without its line feed. Of one that is too large, only the outermost members, so that its id can still be read.
  std::string text;
  bool is_too_large = false;
};

/// Holds no more than `largest_message` bytes, however long a line is.
class LineReader {
 public:
  /// Returns the lines that `bytes` completes, but for blank ones. No bytes mean the end, which completes the last.
  std::vector<Line> feed(std::string_view bytes);

 private:
  void add(std::string_view bytes);
  void add_to_outline(std::string_view bytes);

  Line line_;
  size_t depth_ = 0;
  bool in_string_ = false;
  bool in_escape_ = false;
};

/// The message and a line feed. It has a carriage return only at its end, since Python and Node take one for the end
/// of a line, and would find a message within a message.
std::string as_line(const Message& message);

/// The outline of a line that was too large, if that is a message.
std::optional<Message> outline_of(const Line& line);

}  // namespace backtrail::mcp
