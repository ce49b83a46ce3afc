// Base64 as in RFC 4648, with padding.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace backtrail {

std::string to_base64(std::string_view bytes);
/// Empty unless `text` is just what `to_base64` writes, so that no two texts stand for the same bytes.
std::optional<std::string> from_exact_base64(std::string_view text);

}  // namespace backtrail
