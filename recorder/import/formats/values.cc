#include "recorder/import/formats/values.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <ctime>

#include "base/text.h"

namespace backtrail::transcripts {
namespace {

constexpr double latest_second = 9e9;

Nanoseconds to_nanoseconds_if_sane(double seconds) {
  return seconds > 0 && seconds < latest_second ? std::llround(seconds * 1e6) * 1000 : 0;
}

Nanoseconds from_iso(std::string text) {
  std::ranges::replace(text, 'T', ' ');
  std::tm calendar{};
  const char* rest = ::strptime(text.c_str(), "%Y-%m-%d %H:%M:%S", &calendar);
  if (rest == nullptr) return 0;
  Nanoseconds fraction = 0;
  if (*rest == '.') {
    for (Nanoseconds unit = one_second / 10; is_digit(*++rest); unit /= 10) fraction += (*rest - '0') * unit;
  }
  std::tm zone{};
  ::strptime(rest, "%z", &zone);
  const Nanoseconds whole = ::timegm(&calendar) - zone.tm_gmtoff;
  return whole > 0 && static_cast<double>(whole) < latest_second ? whole * one_second + fraction : 0;
}

}  // namespace

Nanoseconds time_in(JsonValue value) {
  const std::optional<double> number = value.number();
  if (!number) return from_iso(std::string(value.text()));
  return to_nanoseconds_if_sane(*number < latest_second ? *number : *number / 1000);
}

Nanoseconds from_seconds(JsonValue value) { return to_nanoseconds_if_sane(value.number().value_or(0)); }

std::optional<int32_t> exit_code_in(JsonValue value) {
  const std::optional<double> code = value.number();
  if (!code || *code == -1 || !(std::abs(*code) <= INT32_MAX)) return std::nullopt;
  const auto whole = static_cast<int32_t>(*code);
  return whole < 0 ? 128 + -whole % 128 : whole;  // Python gives a signal as its negative.
}

std::string text_in(JsonValue content) {
  const auto is_part = [](JsonValue part) { return part["text"].string() || part["type"].string(); };
  const std::vector<JsonValue> parts =
      content["text"].string() && content["type"] ? std::vector{content} : content.items();
  if (parts.empty() && content.is_array()) return "";
  if (parts.empty() || !std::ranges::all_of(parts, is_part)) return content.spelling();
  std::string text;
  for (const JsonValue part : parts) {
    if (!text.empty() && !text.ends_with('\n')) text += '\n';
    const std::string_view type = part["type"].text();
    if (const auto words = part.first_of({"text", "content"}).string()) {
      text += *words;
    } else {
      const bool is_media =
          has_text(type, "image") || has_text(type, "audio") || is_one_of(type, {"video", "document"});
      text += is_media ? fmt::format("[{}]", type) : part.spelling();
    }
  }
  return text;
}

std::optional<std::string_view> between(std::string_view text, std::string_view open, std::string_view close) {
  const size_t start = text.find(open);
  const size_t end = text.rfind(close);
  if (start == text.npos || end == text.npos || end < start + open.size()) return std::nullopt;
  return text.substr(start + open.size(), end - start - open.size());
}

std::optional<int32_t> number_after(std::string_view text, std::string_view mark) {
  const size_t start = text.find(mark);
  int32_t number = 0;
  if (start == text.npos) return std::nullopt;
  if (std::from_chars(text.begin() + start + mark.size(), text.end(), number).ec != std::errc()) return std::nullopt;
  return number;
}

bool starts_with_any(std::string_view text, std::initializer_list<std::string_view> starts) {
  return std::ranges::any_of(starts, [&](std::string_view start) { return text.starts_with(start); });
}

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

}  // namespace backtrail::transcripts
