#include "cli/mcp/lines.h"

#include <utility>

#include "base/text.h"

namespace backtrail::mcp {

std::vector<Line> LineReader::feed(std::string_view bytes) {
  std::vector<Line> lines;
  if (bytes.empty()) bytes = "\n";
  while (!bytes.empty()) {
    add(take_front(bytes, bytes.find('\n')));
    if (take_front(bytes, 1).empty()) break;
    if (line_.is_too_large || line_.text.find_first_not_of(" \t\r") != std::string::npos) {
      lines.push_back(std::move(line_));
    }
    *this = {};
  }
  return lines;
}

void LineReader::add(std::string_view bytes) {
  if (!line_.is_too_large && line_.text.size() + bytes.size() > largest_message) {
    line_.is_too_large = true;
    add_to_outline(std::exchange(line_.text, {}));
  }
  line_.is_too_large ? add_to_outline(bytes) : void(line_.text += bytes);
}

void LineReader::add_to_outline(std::string_view bytes) {
  constexpr size_t longest_outline = 4096;
  for (const char byte : bytes) {
    if (!in_string_ && depth_ > 0 && (byte == '}' || byte == ']')) --depth_;
    if (depth_ <= 1 && line_.text.size() < longest_outline) line_.text += byte;
    if (!in_string_ && (byte == '{' || byte == '[')) ++depth_;
    if (byte == '"' && !in_escape_) in_string_ = !in_string_;
    in_escape_ = in_string_ && byte == '\\' && !in_escape_;
  }
}

std::string as_line(const Message& message) {
  const std::string& text = message.text();
  const bool is_one_line = text.find_first_of("\r\n") >= text.size() - (text.ends_with('\r') ? 1 : 0);
  return (is_one_line ? text : message.on_one_line()) + '\n';
}

std::optional<Message> outline_of(const Line& line) {
  try {
    return Message(line.text);
  } catch (const Refusal&) {
    return std::nullopt;
  }
}

}  // namespace backtrail::mcp
