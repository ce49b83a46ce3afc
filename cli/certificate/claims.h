// What a certificate says of its action.
#pragma once

#include <vector>

#include "cli/json.h"
#include "store/activity.h"
#include "store/history.h"

namespace backtrail::certificates {

/// What follows from an action's own events, so that whoever has those can work it out again.
class Conduct {
 public:
  /// Takes the action's events.
  void apply(const Event& event);

  /// The members `action`, `decision`, `decisions`, `approved_by` and `outcome`.
  Json json(bool has_policy) const;

 private:
  bool was_ruled(event::Ruling ruling) const;
  std::string_view decision(bool has_policy) const;

  Action action_;
  std::vector<Event> decisions_;
};

Json run_json(const RunSummary& run);
Json policy_json(const RunSetting& setting);
Json boundary_json(Store& store, const RunSetting& setting, const Action& action, const Activity& activity);
Json enforcement_json(const event::RunStarted& run, const Action& action);
/// What `replay` found of the action. Throws unless it is a finished replay of `run`.
Json replay_json(Store& store, const RunSummary& run, ActionIndex action, const RunSummary& replay);

}  // namespace backtrail::certificates
