#include "analysis/content/passwords.h"

#include <algorithm>
#include <array>
#include <string>

#include "analysis/content/distinction.h"
#include "base/text.h"

namespace backtrail {
namespace {

constexpr size_t shortest_password = 4;
constexpr size_t longest_password = 64;

bool is_decimal_digit(char c) { return c >= '0' && c <= '9'; }
bool is_word_byte(char c) {
  return is_decimal_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || static_cast<uint8_t>(c) >= 0x80;
}

bool names_a_password(std::string_view name) {
  constexpr std::array<std::string_view, 7> endings{"password", "passwd", "passphrase", "secret",
                                                    "_pass",    "_pwd",   "_pin"};
  const std::string lower = lower_case(name);
  // In lower case, these are mostly a lexer's and a dictionary's.
  if (name.ends_with("TOKEN") || name.ends_with("_KEY")) return true;
  return lower == "pin" || std::ranges::any_of(endings, [&](std::string_view end) { return lower.ends_with(end); });
}

/// Whether it only says where a password is, or that there is none.
bool stands_for_a_password(std::string_view value, bool is_quoted) {
  constexpr std::array<std::string_view, 12> words{"true", "false", "none",     "null",     "string",    "bytes",
                                                   "text", "test",  "required", "optional", "undefined", "redacted"};
  if (std::ranges::count(words, lower_case(value)) > 0 || names_a_password(value)) return true;
  if (value.find_first_of("$/<{") == 0) return true;
  if (is_quoted) return false;
  return value.find_first_of(std::ranges::any_of(value, is_decimal_digit) ? "([" : "([._|=") != std::string_view::npos;
}

/// With no quotes, a passphrase goes on to the end of its line, or to a comment.
std::string_view rest_of_setting(std::string_view text) {
  text = text.substr(0, 2 * longest_password);
  return text.substr(0, std::min(text.find_first_of("\r\n\t,;\"'"), text.find(" #")));
}

bool is_mixed_word(std::string_view text) {
  constexpr size_t shortest = 6;
  return text.size() >= shortest && std::ranges::all_of(text, is_word_byte) &&
         std::ranges::any_of(text, is_decimal_digit) && !std::ranges::all_of(text, is_decimal_digit);
}

}  // namespace

bool names_a_setting(std::string_view name) {
  constexpr std::array<std::string_view, 5> words{"pass", "secret", "token", "key", "credential"};
  const std::string lower = lower_case(name);
  return std::ranges::none_of(name, [](char c) { return c >= 'a' && c <= 'z'; }) ||
         std::ranges::any_of(words, [&](std::string_view word) { return lower.find(word) != std::string::npos; });
}

std::vector<std::string_view> passwords_in(std::string_view text) {
  std::vector<std::string_view> passwords;
  const auto add = [&](std::string_view value) {
    while (!value.empty() && !is_word_byte(value.front())) value.remove_prefix(1);
    while (!value.empty() && !is_word_byte(value.back())) value.remove_suffix(1);
    if (value.size() >= shortest_password && value.size() <= longest_password) passwords.push_back(value);
  };
  if (const std::string_view all = trimmed(text).of(text); is_mixed_word(all)) add(all);
  for (const Field& field : fields_in(text)) {
    if (field.value.size() > 2 * longest_password || !names_a_password(field.name)) continue;
    const bool is_quoted = text[field.value.begin - 1] == '"' || text[field.value.begin - 1] == '\'';
    const std::string_view value = field.value.of(text);
    const std::string_view line = rest_of_setting(text.substr(field.value.begin));
    // A blank ends the value where more settings follow, and the password of a URL ends at its host.
    const bool ends_early =
        is_quoted || line.find('=') != std::string_view::npos || text.substr(field.value.end).starts_with('@');
    if (!stands_for_a_password(value, is_quoted)) add(ends_early ? value : line);
  }
  return passwords;
}

void for_each_possible_password(std::string_view text, const std::function<void(std::string_view)>& sink) {
  for (size_t begin = 0; begin < text.size(); ++begin) {
    const bool follows_an_option = begin >= 3 && text[begin - 2] == '-' && !is_word_byte(text[begin - 3]);
    if (!is_word_byte(text[begin]) || (begin > 0 && is_word_byte(text[begin - 1]) && !follows_an_option)) continue;
    const size_t last = std::min(text.size(), begin + longest_password);
    for (size_t end = begin + 1; end <= last && text[end - 1] != '\n'; ++end) {
      const bool ends_a_word = is_word_byte(text[end - 1]) && (end == text.size() || !is_word_byte(text[end]));
      if (ends_a_word && end - begin >= shortest_password) sink(text.substr(begin, end - begin));
    }
  }
}

}  // namespace backtrail
