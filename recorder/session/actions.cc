#include "recorder/session/actions.h"

namespace backtrail::recorder {

// NOLINTBEGIN(performance-unnecessary-value-param): the check does not see the moves through try_emplace.
LiveAction& Actions::add(const event::ActionStarted& call, std::shared_ptr<FrameStream> client) {
  if (has_resident_) {  // What it has done since the last action comes before this one.
    books_.gateway.settle();
    books_.flows.settle();
  }
  sweep_if_affordable();
  ++last_;
  books_.gateway.note_action(last_, call);
  if (books_.gate != nullptr) books_.gate->note_action(last_, call);
  return actions_.try_emplace(last_, last_, call, std::move(client), books_).first->second;
}

LiveAction& Actions::add_resident(const event::ActionStarted& call, std::shared_ptr<FrameStream> client) {
  has_resident_ = true;
  return actions_.try_emplace(0, 0, call, std::move(client), books_).first->second;
}
// NOLINTEND(performance-unnecessary-value-param)

LiveAction* Actions::find(ActionIndex index) {
  const auto found = actions_.find(index);
  return found == actions_.end() ? nullptr : &found->second;
}

void Actions::conclude(LiveAction& action) {
  books_.gateway.settle();
  action.conclude();
  idle_since_ = now(CLOCK_MONOTONIC);
}

void Actions::forget_spent() {
  std::erase_if(actions_, [](const auto& entry) { return entry.second.is_spent(); });
}

// An outside edit is always noticed when an action opens the file, and at the end. Looking before each action as well
// puts it in its true place, and is done if that is quick, or small beside the pause that the agent has just made.
void Actions::sweep_if_affordable() {
  constexpr Nanoseconds cost_of_a_file = 2000;
  const Nanoseconds cost = static_cast<Nanoseconds>(books_.files.swept_files()) * cost_of_a_file;
  if (cost <= one_millisecond || cost <= (now(CLOCK_MONOTONIC) - idle_since_) / 20) books_.files.sweep();
}

}  // namespace backtrail::recorder
