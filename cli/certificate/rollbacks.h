// The rollbacks that took one action's changes away, or brought them back.
#pragma once

#include <set>

#include "cli/json.h"
#include "store/event.h"

namespace backtrail::certificates {

class Rollbacks {
 public:
  /// A rollback of a run that has stopped is in a note, which no proof covers.
  enum class Source { log, note };

  explicit Rollbacks(ActionIndex action) : action_(action) {}

  /// Takes every event of the run, and then those of its notes. Returns whether this one is listed.
  bool apply(const Event& event, Source source);
  const Json& json() const { return json_; }

 private:
  ActionIndex action_;
  bool is_undone_ = false;
  std::set<ActionIndex> states_without_it_;  ///< The actions that ended while it was undone.
  Json json_ = Json::array();
};

}  // namespace backtrail::certificates
