// A parsed JSON value takes dozens of times the bytes of its shortest text, so texts from elsewhere are measured first.
#pragma once

#include <cstddef>
#include <string_view>

namespace backtrail {

constexpr size_t most_json_values = 4'000'000;
constexpr size_t deepest_json = 1024;

/// Whether the text, as far as it is JSON, keeps to both.
inline bool is_modest_json(std::string_view text) {
  size_t values = 0;
  size_t depth = 0;
  bool in_string = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const char byte = text[at];
    if (byte == '"') in_string = !in_string;
    if (in_string) {
      if (byte == '\\') ++at;
      continue;
    }
    const bool opens = byte == '[' || byte == '{';
    if (opens && ++depth > deepest_json) return false;
    if ((opens || byte == ',') && ++values > most_json_values) return false;
    if ((byte == ']' || byte == '}') && depth > 0) --depth;
  }
  return true;
}

}  // namespace backtrail
