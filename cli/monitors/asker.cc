#include "cli/monitors/asker.h"

#include <fmt/core.h>

namespace backtrail {

void Response::fail(event::Failure failure, std::string why) {
  answer.failure = failure;
  answer.reason = std::move(why);
}

void Response::give(const monitors::Monitor& monitor, double score, std::string reason) {
  constexpr size_t longest_reason = 8000;  // The reply has all of it.
  answer.score = monitor.scaled(score);
  answer.reason = std::move(reason);
  answer.reason.resize(std::min(answer.reason.size(), longest_reason));
  if (answer.score) return;
  fail(event::Failure::unparsable,
       fmt::format("the score {} is outside the range {} to {}", score, monitor.lowest, monitor.highest));
}

}  // namespace backtrail
