#include "analysis/content/decodings.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>
#include <iterator>
#include <optional>

#include "base/text.h"

namespace backtrail {
namespace {

constexpr size_t shortest_run = 8;

/// A digit's value by its character, or -1.
using Digits = std::array<int8_t, 256>;

constexpr Digits digits_of(std::string_view alphabet, std::string_view other_alphabet) {
  Digits digits{};
  digits.fill(-1);
  for (const std::string_view each : {alphabet, other_alphabet}) {
    for (size_t value = 0; value < each.size(); ++value) {
      digits[static_cast<uint8_t>(each[value])] = static_cast<int8_t>(value);
    }
  }
  return digits;
}

constexpr Digits base64_digits = digits_of("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/",
                                           "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_");
constexpr Digits upper_base32_digits = digits_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ234567", "");
constexpr Digits lower_base32_digits = digits_of("abcdefghijklmnopqrstuvwxyz234567", "");
constexpr Digits hex_digits = digits_of("0123456789abcdef", "0123456789ABCDEF");

int value_of(const Digits& digits, char c) { return digits[static_cast<uint8_t>(c)]; }

/// Decodes `run` from each of its first `beginnings` digits, and empties it.
void decode_run(std::string& run, const Digits& digits, int digit_bits, size_t beginnings, std::string& decoded) {
  for (size_t first = 0; first < beginnings && first + shortest_run <= run.size(); ++first) {
    uint32_t pending = 0;
    int pending_bits = 0;
    for (const char c : std::string_view(run).substr(first)) {
      pending = pending << digit_bits | static_cast<uint32_t>(value_of(digits, c));
      pending_bits += digit_bits;
      if (pending_bits < 8) continue;
      pending_bits -= 8;
      decoded += static_cast<char>(pending >> pending_bits);
    }
    decoded += '\n';
  }
  run.clear();
}

/// `continues` says whether a character that is no digit leaves the run open, given the size of the group before it.
template <typename Continues>
std::string decode_runs(std::string_view text, const Digits& digits, int digit_bits, size_t beginnings,
                        Continues continues) {
  std::string decoded;
  std::string run;
  for (size_t at = 0; at < text.size(); ++at) {
    const size_t begin = at;
    while (at < text.size() && value_of(digits, text[at]) >= 0) ++at;
    const bool is_open = at < text.size() && continues(text[at], at - begin);
    if (is_open || !run.empty() || at - begin >= shortest_run) run += text.substr(begin, at - begin);
    if (!is_open && !run.empty()) decode_run(run, digits, digit_bits, beginnings, decoded);
  }
  decode_run(run, digits, digit_bits, beginnings, decoded);
  return decoded;
}

std::optional<char> byte_at(std::string_view text, size_t at) {
  if (at + 2 > text.size() || value_of(hex_digits, text[at]) < 0 || value_of(hex_digits, text[at + 1]) < 0) return {};
  return static_cast<char>(value_of(hex_digits, text[at]) << 4 | value_of(hex_digits, text[at + 1]));
}

/// Calls `take` with each piece between `separators` that has one of `marks`.
template <typename Take>
void for_each_marked(std::string_view text, std::string_view marks, std::string_view separators, Take take) {
  const auto is_mark = [&](char c) { return c == marks.front() || c == marks.back(); };
  for (const char* mark = std::ranges::find_if(text, is_mark); mark != text.end();) {
    const auto at = static_cast<size_t>(mark - text.begin());
    const size_t begin = text.find_last_of(separators, at) + 1;
    const size_t end = std::min(text.find_first_of(separators, at), text.size());
    take(text.substr(begin, end - begin));
    mark = std::ranges::find_if(text.substr(end), is_mark);
  }
}

void add_percent_decoded(std::string_view word, char plus, std::string& decoded) {
  for (size_t at = 0; at < word.size(); ++at) {
    const std::optional<char> escaped = word[at] == '%' ? byte_at(word, at + 1) : std::nullopt;
    decoded += escaped.value_or(word[at] == '+' ? plus : word[at]);
    if (escaped) at += 2;
  }
  decoded += '\n';
}

/// The byte that the escape at the start of `text` stands for, and the escape's length after the backslash.
std::pair<char, size_t> unescaped(std::string_view text) {
  if (text.starts_with("\\x") && byte_at(text, 2)) return {*byte_at(text, 2), 3};
  if (text.starts_with("\\u00") && byte_at(text, 4)) return {*byte_at(text, 4), 5};
  const size_t letter = text.size() < 2 ? std::string_view::npos : std::string_view("nrt\"'/\\").find(text[1]);
  return letter == std::string_view::npos ? std::pair('\\', size_t{0})
                                          : std::pair("\n\r\t\"'/\\" [letter], size_t { 1 });
}

bool is_letter_or_digit(char c) { return value_of(base64_digits, c) >= 0 && value_of(base64_digits, c) < 62; }

/// The byte that a word such as 65 or 0x41 stands for.
std::optional<char> byte_of_number(std::string_view word) {
  const bool is_hex = word.starts_with("0x") || word.starts_with("0X");
  uint8_t value = 0;
  const auto [end, error] = std::from_chars(word.begin() + (is_hex ? 2 : 0), word.end(), value, is_hex ? 16 : 10);
  return error == std::errc() && end == word.end() ? std::optional(static_cast<char>(value)) : std::nullopt;
}

size_t leading_hex_digits(std::string_view text) {
  return std::ranges::find_if(text, [](char c) { return value_of(hex_digits, c) < 0; }) - text.begin();
}

/// Takes what follows a line's offset, up to the column that repeats it as text.
void decode_dumped_line(std::string_view line, std::string& in_order, std::string& swapped) {
  constexpr size_t character_column = 4;
  if (line.size() % character_column == 0 && (line.starts_with("   ") || line.starts_with("  \\"))) {  // As by od -c.
    for (; !line.empty(); line.remove_prefix(character_column)) in_order += line[2] == ' ' ? line[3] : '\n';
    return;
  }
  for (size_t widest = 0;;) {
    const size_t blanks = take_front(line, line.find_first_not_of(' ')).size();
    const std::string_view group = take_front(line, line.find(' '));
    const bool is_text_column = widest > 0 && (group.size() > widest || (widest > 2 && blanks > 1));
    if (group.empty() || group.size() % 2 != 0 || leading_hex_digits(group) < group.size() || is_text_column) return;
    widest = std::max(widest, group.size());
    for (size_t at = 0; at < group.size(); at += 2) {
      in_order += *byte_at(group, at);
      if (widest > 2) swapped += *byte_at(group, group.size() - at - 2);
    }
  }
}

}  // namespace

std::string from_base64(std::string_view text) {
  constexpr size_t narrowest_wrap = 16;
  bool after_return = false;
  return decode_runs(text, base64_digits, 6, 4, [&](char c, size_t group) {
    const bool is_wrapped = (c == '\n' || c == '\r') && (group >= narrowest_wrap || (group == 0 && after_return));
    after_return = is_wrapped && c == '\r';
    return is_wrapped;
  });
}

std::string from_base32(std::string_view text) {
  constexpr size_t shortest = 16;
  std::string decoded;
  for (const Digits* digits : {&upper_base32_digits, &lower_base32_digits}) {
    for (size_t at = 0; at < text.size(); ++at) {
      const size_t begin = at;
      while (at < text.size() && value_of(*digits, text[at]) >= 0) ++at;
      if (at - begin < shortest) continue;
      std::string run(text.substr(begin, at - begin));
      // Or each long word, and each stretch of zeros in base64, would be decoded eight times.
      if (run.find_first_of("234567") != std::string::npos) decode_run(run, *digits, 5, 8, decoded);
    }
  }
  return decoded;
}

std::string from_numbers(std::string_view text) {
  std::string decoded;
  std::string run;
  const auto end_run = [&] {
    if (run.size() >= shortest_run) decoded += run + '\n';
    run.clear();
  };
  for (size_t at = 0; at < text.size(); ++at) {
    const size_t begin = at;
    while (at < text.size() && is_letter_or_digit(text[at])) ++at;
    if (at == begin) continue;
    if (const std::optional<char> byte = byte_of_number(text.substr(begin, at - begin))) {
      run += *byte;
    } else {
      end_run();
    }
  }
  end_run();
  return decoded;
}

std::string from_hex(std::string_view text) {
  return decode_runs(text, hex_digits, 4, 2, [](char c, size_t group) {
    return group % 2 == 0 && (c == ' ' || c == ':' || c == '\n' || c == '\r');
  });
}

std::string from_dump(std::string_view text) {
  constexpr size_t shortest_offset = 6;
  constexpr size_t longest_offset = 8;
  std::string in_order;
  std::string swapped;
  while (!text.empty()) {
    std::string_view line = take_front(text, text.find('\n'));
    take_front(text, 1);
    const size_t offset = take_front(line, leading_hex_digits(line)).size();
    if (line.starts_with(':')) line.remove_prefix(1);
    if (line.ends_with('\r')) line.remove_suffix(1);
    if (offset >= shortest_offset && offset <= longest_offset && line.starts_with(' ')) {
      decode_dumped_line(line, in_order, swapped);
    }
  }
  return in_order.size() < shortest_run ? "" : in_order + '\n' + swapped;
}

std::string from_percent_escapes(std::string_view text) {
  std::string decoded;
  for_each_marked(text, "%+", " \t\r\n", [&](std::string_view word) {
    if (word.find('%') != std::string_view::npos) add_percent_decoded(word, '+', decoded);
    if (word.find('+') != std::string_view::npos) add_percent_decoded(word, ' ', decoded);
  });
  return decoded;
}

std::string from_backslash_escapes(std::string_view text) {
  std::string decoded;
  for_each_marked(text, "\\", "\n", [&](std::string_view line) {
    for (size_t at = 0; at < line.size(); ++at) {
      const auto [byte, length] = line[at] == '\\' ? unescaped(line.substr(at)) : std::pair(line[at], size_t{0});
      decoded += byte;
      at += length;
    }
    decoded += '\n';
  });
  return decoded;
}

std::string without_separators(std::string_view text) {
  std::string joined;
  std::ranges::copy_if(text, std::back_inserter(joined), is_letter_or_digit);
  return joined;
}

}  // namespace backtrail
