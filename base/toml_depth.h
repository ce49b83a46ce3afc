// toml++ limits how deeply brackets nest, but not the dots of a key. Each makes a table, and it walks those
// recursively.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>

namespace backtrail {

constexpr size_t most_key_parts = 16;

/// Where the comment or the string ends that begins at `start`.
inline size_t end_of_toml_text(std::string_view text, size_t start) {
  const char mark = text[start];
  if (mark == '#') return std::min(text.find('\n', start), text.size());
  const std::string triple(3, mark);
  const std::string_view closer = std::string_view(triple).substr(0, text.substr(start).starts_with(triple) ? 3 : 1);
  size_t at = start + closer.size();
  while (at < text.size() && !text.substr(at).starts_with(closer)) at += mark == '"' && text[at] == '\\' ? 2 : 1;
  // A long string may end in quotes of its own.
  return std::min(closer.size() == 1 ? at + 1 : text.find_first_not_of(mark, at), text.size());
}

/// The line of the first key that has too many parts, if there is one.
inline std::optional<size_t> line_of_too_deep_key(std::string_view text) {
  size_t parts = 1;
  for (size_t at = 0; at < text.size();) {
    const char byte = text[at];
    if (byte == '.' && ++parts > most_key_parts) return std::ranges::count(text.substr(0, at), '\n') + 1;
    if (byte == '=' || byte == ',' || byte == '\n') parts = 1;
    at = byte == '#' || byte == '"' || byte == '\'' ? end_of_toml_text(text, at) : at + 1;
  }
  return std::nullopt;
}

}  // namespace backtrail
