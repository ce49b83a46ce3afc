// Help with a word that was mistyped.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace backtrail {

/// A hint that names the choice which was probably meant, or else all of them.
std::string suggestion(std::string_view word, std::span<const std::string_view> choices);

}  // namespace backtrail
