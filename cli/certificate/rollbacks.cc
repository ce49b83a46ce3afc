#include "cli/certificate/rollbacks.h"

#include <algorithm>

#include "cli/record_json.h"

namespace backtrail::certificates {

bool Rollbacks::apply(const Event& event, Source source) {
  if (event.as<event::ActionEnded>() != nullptr && is_undone_) states_without_it_.insert(event.author.action);
  const auto* rollback = event.as<event::RolledBack>();
  if (rollback == nullptr || !rollback->is_complete) return false;
  if (std::ranges::count(rollback->actions, action_) > 0) {
    is_undone_ = true;
  } else {
    // `rollback --to N` also undoes the rollbacks since N, so the action is again as it was then.
    const bool was_undone_then = states_without_it_.contains(rollback->to);
    if (rollback->cause != event::RollbackCause::asked || rollback->to < action_ || was_undone_then == is_undone_)
      return false;
    is_undone_ = was_undone_then;
  }
  json_.push_back(Json::object({{"time", time_json(event.time)},
                                {"effect", is_undone_ ? "undone" : "restored"},
                                {"cause", name_of(rollback->cause)},
                                {"to", rollback->to},
                                {"lasting", rollback->lasting},
                                {"in_log", source == Source::log}}));
  return true;
}

}  // namespace backtrail::certificates
