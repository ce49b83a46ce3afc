#include "recorder/import/json_document.h"

#include <fmt/core.h>
#include <simdjson.h>

#include <bit>
#include <charconv>

#include "base/json_bounds.h"

namespace backtrail {

namespace dom = simdjson::dom;

struct JsonBridge {
  static JsonValue wrap(dom::element element) {
    JsonValue value;
    if (!element.is_null()) value.element_ = std::bit_cast<JsonValue::Element>(element);
    return value;
  }

  template <typename Type>
  static std::optional<Type> as(const JsonValue& value) {
    Type result{};
    if (!value || std::bit_cast<dom::element>(*value.element_).get(result) != simdjson::SUCCESS) return std::nullopt;
    return result;
  }
};

namespace {

constexpr size_t escape_length = 6;  // \uXXXX

/// Whether `text` starts with the escape of one of the 1,024 surrogates from `first` on.
bool starts_with_surrogate(std::string_view text, unsigned first) {
  if (!text.starts_with("\\u") || text.size() < escape_length) return false;
  unsigned code = 0;
  std::from_chars(text.data() + 2, text.data() + escape_length, code, 16);
  return code >= first && code < first + 0x400;
}

struct Rewrite {
  size_t length;
  std::string_view replacement;
};

Rewrite keep(std::string_view text, size_t length) {
  const std::string_view kept = text.substr(0, length);
  return {kept.size(), kept};
}

Rewrite rewrite_in_string(std::string_view text) {
  const bool high = starts_with_surrogate(text, 0xd800);
  if (high && starts_with_surrogate(text.substr(escape_length), 0xdc00)) return keep(text, 2 * escape_length);
  if (high || starts_with_surrogate(text, 0xdc00)) return {escape_length, "\\ufffd"};
  return keep(text, text[0] == '\\' ? 2 : 1);
}

Rewrite rewrite_outside_string(std::string_view text) {
  for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
    if (text.starts_with(word)) return {word.size(), "null"};
  }
  return keep(text, 1);
}

std::string without_python_extensions(std::string_view text) {
  std::string strict;
  strict.reserve(text.size());
  bool in_string = false;
  while (!text.empty()) {
    const Rewrite rewrite = in_string ? rewrite_in_string(text) : rewrite_outside_string(text);
    if (text[0] == '"') in_string = !in_string;
    strict += rewrite.replacement;
    text.remove_prefix(rewrite.length);
  }
  return strict;
}

template <typename Number>
std::optional<Number> number_in(const JsonValue& value) {
  const std::optional<std::string_view> digits = value.string();
  if (!digits) return JsonBridge::as<Number>(value);
  Number number = 0;
  const auto [end, error] = std::from_chars(digits->begin(), digits->end(), number);
  if (error != std::errc() || end != digits->end()) return std::nullopt;
  return number;
}

std::string describe(simdjson::error_code error) {
  switch (error) {
    case simdjson::UTF8_ERROR:
      return "it is not UTF-8";
    case simdjson::UNCLOSED_STRING:
      return "it ends inside a string";
    case simdjson::TAPE_ERROR:
      return "it is cut short, or a bracket or comma is out of place";
    case simdjson::DEPTH_ERROR:
      return fmt::format("it is nested over {} deep", deepest_json);
    default:
      return simdjson::error_message(error);
  }
}

}  // namespace

bool JsonValue::is_array() const { return JsonBridge::as<dom::array>(*this).has_value(); }

bool JsonValue::is_object() const { return JsonBridge::as<dom::object>(*this).has_value(); }

bool JsonValue::is_true() const { return JsonBridge::as<bool>(*this).value_or(false); }

JsonValue JsonValue::operator[](std::string_view key) const {
  const auto object = JsonBridge::as<dom::object>(*this);
  dom::element member;
  return object && object->at_key(key).get(member) == simdjson::SUCCESS ? JsonBridge::wrap(member) : JsonValue();
}

JsonValue JsonValue::first_of(std::initializer_list<std::string_view> keys) const {
  for (const std::string_view key : keys) {
    if (const JsonValue member = (*this)[key]) return member;
  }
  return {};
}

std::vector<JsonValue> JsonValue::items() const {
  std::vector<JsonValue> items;
  if (const auto array = JsonBridge::as<dom::array>(*this)) {
    for (const dom::element item : *array) items.push_back(JsonBridge::wrap(item));
  }
  return items;
}

std::vector<std::pair<std::string_view, JsonValue>> JsonValue::members() const {
  std::vector<std::pair<std::string_view, JsonValue>> members;
  if (const auto object = JsonBridge::as<dom::object>(*this)) {
    for (const auto [key, value] : *object) members.emplace_back(key, JsonBridge::wrap(value));
  }
  return members;
}

std::optional<std::string_view> JsonValue::string() const { return JsonBridge::as<std::string_view>(*this); }

std::optional<double> JsonValue::number() const { return number_in<double>(*this); }

std::optional<int64_t> JsonValue::integer() const { return number_in<int64_t>(*this); }

std::string JsonValue::spelling() const {
  if (!element_ || string()) return std::string(text());
  return simdjson::to_string(std::bit_cast<dom::element>(*element_));
}

struct JsonDocument::Storage {
  dom::parser parser;
};

JsonDocument::JsonDocument(std::string_view text) : storage_(std::make_unique<Storage>()) {
  // simdjson checks the depth itself, and a short text cannot have too many values.
  if (text.size() > 2 * most_json_values && !is_modest_json(text)) {
    problem_ = fmt::format("it has over {} values, or is nested over {} deep", most_json_values, deepest_json);
    return;
  }
  dom::element root;
  const auto parse = [&](std::string_view json) { return storage_->parser.parse(json.data(), json.size()).get(root); };
  simdjson::error_code error = parse(text);
  if (error != simdjson::SUCCESS) error = parse(without_python_extensions(text));
  if (error == simdjson::SUCCESS) {
    root_ = JsonBridge::wrap(root);
  } else {
    problem_ = describe(error);
    storage_.reset();
  }
}

JsonDocument::~JsonDocument() = default;

std::string json_quoted(std::string_view text) {
  std::string quoted = "\"";
  for (const char byte : text) {
    if (byte == '\n') {
      quoted += "\\n";
    } else if (static_cast<unsigned char>(byte) < ' ') {
      quoted += fmt::format("\\u{:04x}", int{byte});
    } else {
      if (byte == '"' || byte == '\\') quoted += '\\';
      quoted += byte;
    }
  }
  return quoted + '"';
}

}  // namespace backtrail
