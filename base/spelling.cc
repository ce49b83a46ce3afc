#include "base/spelling.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"

namespace backtrail {

std::string suggestion(std::string_view word, std::span<const std::string_view> choices) {
  const auto distance = [&](std::string_view choice) { return edit_distance(word, choice); };
  const auto nearest = std::ranges::min_element(choices, {}, distance);
  if (nearest == choices.end()) return {};
  if (distance(*nearest) <= 1 + word.size() / 3) return fmt::format("did you mean '{}'?", *nearest);
  std::string list;
  for (const std::string_view choice : choices) (list += list.empty() ? "use one of: " : ", ") += choice;
  return list;
}

}  // namespace backtrail
