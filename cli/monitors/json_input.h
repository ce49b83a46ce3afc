// Reading JSON from a monitor, which may be of any shape.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

namespace backtrail::json_input {

using Value = nlohmann::json;

/// A discarded value if it is not JSON.
inline Value parse(std::string_view text) { return Value::parse(text, nullptr, false); }

/// What a JSON pointer such as "/usage/input_tokens" leads to, or null.
inline const Value& at(const Value& value, const std::string& pointer) {
  static const Value nothing;
  const Value::json_pointer path(pointer);
  return value.is_structured() && value.contains(path) ? value.at(path) : nothing;
}

inline std::string text_at(const Value& value, const std::string& pointer) {
  return at(value, pointer).is_string() ? at(value, pointer).get<std::string>() : "";
}

inline uint64_t count_at(const Value& value, const std::string& pointer) {
  return at(value, pointer).is_number_unsigned() ? at(value, pointer).get<uint32_t>() : 0;
}

}  // namespace backtrail::json_input
