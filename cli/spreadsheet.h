// Keeping recorded text from being a formula in a spreadsheet, in a way that can be undone.
#pragma once

#include <algorithm>
#include <array>
#include <string>
#include <string_view>

#include "base/text.h"

namespace backtrail {

/// Such as -3, -0.5 or -1e-9.
inline bool is_negative_number(std::string_view text) {
  const auto take = [&](std::string_view any) {
    return !text.empty() && any.find(text.front()) != std::string_view::npos && !take_front(text, 1).empty();
  };
  const auto take_digits = [&] { return !take_front(text, text.find_first_not_of("0123456789")).empty(); };
  if (!take("-") || !take_digits() || (take(".") && !take_digits())) return false;
  if (!take("eE")) return text.empty();
  take("+-");
  return take_digits() && text.empty();
}

/// Some spreadsheets trim a cell first, and some take the full-width signs too. Apostrophes are passed over, so that
/// a text's own is never taken for the one that guards it.
inline bool needs_guard(std::string_view text) {
  constexpr auto fillers = std::to_array<std::string_view>({"'", " ", "\t", "\n", "\u00a0", "\u3000", "\ufeff"});
  constexpr auto signs = std::to_array<std::string_view>({"=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20"});
  if (is_negative_number(text)) return false;
  const auto is_next = [&](std::string_view start) { return text.starts_with(start); };
  while (std::ranges::any_of(fillers, is_next)) text.remove_prefix(utf8_length(text));
  return std::ranges::any_of(signs, is_next);
}

inline std::string guarded_cell(std::string text) {
  if (needs_guard(text)) text.insert(0, 1, '\'');
  return text;
}

inline std::string_view unguarded_cell(std::string_view cell) {
  return cell.starts_with('\'') && needs_guard(cell) ? cell.substr(1) : cell;
}

}  // namespace backtrail
