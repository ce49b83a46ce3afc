// Times and sizes as options give them. Each function throws, naming `option`, if the text is not one.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace backtrail {

/// In seconds since the epoch, from an age such as "7d" or a date such as "2026-03-01T14:05".
int64_t parse_moment(const std::string& text, std::string_view option);

/// From "500M", "1.5 GiB" or "20GB", which alone counts in thousands. A bare number is refused: a slip could cost a
/// store.
uint64_t parse_byte_size(std::string_view text, std::string_view option);

}  // namespace backtrail
