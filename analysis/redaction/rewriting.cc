#include "analysis/redaction/rewriting.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/text.h"

namespace backtrail::redaction {
namespace {

// ---- Encodings in which each character is some bits ----

struct Radix {
  std::string_view digits;
  std::string_view other_digits;
  std::string_view separators;
  size_t bits = 0;
  size_t beginnings = 0;  ///< After how many digits a byte begins with a digit again.

  /// npos for what is no digit.
  size_t value_of(char digit) const { return std::min(digits.find(digit), other_digits.find(digit)); }
};

constexpr Radix base64_radix{"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/",
                             "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_", "\r\n", 6, 4};
constexpr Radix hex_radix{"0123456789abcdef", "0123456789ABCDEF", " :\r\n", 4, 2};

struct Digit {
  uint32_t place = 0;
  uint8_t value = 0;
};

std::string bytes_of_digits(std::span<const Digit> run, size_t bits) {
  std::string bytes;
  uint32_t pending = 0;
  size_t pending_bits = 0;
  for (const Digit digit : run) {
    pending = pending << bits | digit.value;
    pending_bits += bits;
    if (pending_bits < 8) continue;
    pending_bits -= 8;
    bytes += static_cast<char>(pending >> pending_bits);
  }
  return bytes;
}

void rewrite_run(const Radix& radix, std::span<const Digit> run, std::string_view text, std::string& out,
                 const Edit& edit) {
  const std::string decoded = bytes_of_digits(run, radix.bits);
  std::string copy = decoded;
  edit(decoded, copy);
  if (copy == decoded) return;
  const auto is_other = [&](Digit digit) { return text[digit.place] != radix.digits[digit.value]; };
  const std::string_view digits = std::ranges::any_of(run, is_other) ? radix.other_digits : radix.digits;
  const auto change_at = [&](size_t at) { return at < copy.size() ? static_cast<uint8_t>(copy[at] ^ decoded[at]) : 0; };
  for (size_t bit = 0; const Digit digit : run) {
    const size_t window = (change_at(bit / 8) << 8) | change_at((bit / 8) + 1);
    const size_t flipped = (window >> (16 - radix.bits - (bit % 8))) % digits.size();
    if (flipped != 0) out[digit.place] = digits[digit.value ^ flipped];
    bit += radix.bits;
  }
}

void rewrite_digits(const Radix& radix, std::string_view text, std::string& out, const Edit& edit) {
  constexpr size_t fewest_digits = 6;
  std::vector<Digit> run;
  const auto end_run = [&] {
    for (size_t first = 0; first < radix.beginnings && first + fewest_digits <= run.size(); ++first) {
      rewrite_run(radix, std::span(run).subspan(first), text, out, edit);
    }
    run.clear();
  };
  for (uint32_t at = 0; at < text.size(); ++at) {
    if (const size_t value = radix.value_of(text[at]); value != std::string_view::npos) {
      run.push_back({at, static_cast<uint8_t>(value)});
    } else if (radix.separators.find(text[at]) == std::string_view::npos) {
      end_run();
    }
  }
  end_run();
}

// ---- Encodings in which most characters stand for themselves ----

/// How the next byte is spelt. One of three characters or more ends in two hex digits.
struct Spelling {
  std::optional<char> byte;  ///< Empty for a character that stands for nothing.
  size_t length = 1;
};

using SpellingReader = Spelling (*)(std::string_view rest);

std::optional<Spelling> hex_escape(std::string_view rest, std::string_view start) {
  const size_t length = start.size() + 2;
  if (!rest.starts_with(start) || rest.size() < length) return std::nullopt;
  uint8_t byte = 0;
  if (std::from_chars(rest.data() + start.size(), rest.data() + length, byte, 16).ptr != rest.data() + length) {
    return std::nullopt;
  }
  return Spelling{static_cast<char>(byte), length};
}

Spelling in_url(std::string_view rest) { return hex_escape(rest, "%").value_or(Spelling{rest.front()}); }

Spelling in_form(std::string_view rest) { return rest.front() == '+' ? Spelling{' '} : in_url(rest); }

Spelling in_quotes(std::string_view rest) {
  constexpr std::string_view letters = "nrt\"'/\\";
  constexpr std::string_view meanings = "\n\r\t\"'/\\";
  const size_t letter = rest.size() > 1 && rest.front() == '\\' ? letters.find(rest[1]) : std::string_view::npos;
  if (letter != std::string_view::npos) return {meanings[letter], 2};
  return hex_escape(rest, "\\x").value_or(hex_escape(rest, "\\u00").value_or(Spelling{rest.front()}));
}

Spelling among_separators(std::string_view rest) {
  return std::isalnum(static_cast<unsigned char>(rest.front())) != 0 ? Spelling{rest.front()} : Spelling();
}

void rewrite_spellings(SpellingReader read, std::string_view text, std::string& out, const Edit& edit) {
  const auto for_each_byte = [&](const auto& take) {
    for (size_t at = 0; at < text.size();) {
      const Spelling spelling = read(text.substr(at));
      if (spelling.byte) take(at, spelling.length, *spelling.byte);
      at += spelling.length;
    }
  };
  std::string decoded;
  for_each_byte([&](size_t /*at*/, size_t /*length*/, char byte) { decoded += byte; });
  std::string copy = decoded;
  edit(decoded, copy);
  std::string_view rest = copy;
  for_each_byte([&](size_t at, size_t length, char old) {
    const std::string_view byte = take_front(rest, 1);
    if (byte.front() == old) return;
    length > 2 ? out.replace(at + length - 2, 2, to_hex(byte)) : out.replace(at, length, length, byte.front());
  });
}

}  // namespace

void rewrite(std::string_view layer, std::string_view text, std::string& out, const Edit& edit) {
  if (layer == "tar") edit(text, out);
  if (layer == "base64") rewrite_digits(base64_radix, text, out, edit);
  if (layer == "hex") rewrite_digits(hex_radix, text, out, edit);
  if (layer == "escapes") rewrite_spellings(in_quotes, text, out, edit);
  if (layer == "split") rewrite_spellings(among_separators, text, out, edit);
  if (layer != "url") return;
  rewrite_spellings(in_url, text, out, edit);
  rewrite_spellings(in_form, text, out, edit);
}

}  // namespace backtrail::redaction
