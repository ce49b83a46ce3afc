// A policy's rulings, as `log`, `show` and `policy test` print them.
#pragma once

#include <map>
#include <vector>

#include "cli/json.h"
#include "store/event.h"

namespace backtrail {

class Rulings {
 public:
  using List = std::vector<event::Decided>;

  /// Takes every event of the run.
  void apply(const Event& event);

  const List& of(ActionIndex action) { return by_action_[action]; }
  /// Those that belong to no action, by the action that they precede, as in Interludes.
  const List& before(ActionIndex action) { return outside_[action]; }

 private:
  ActionIndex next_ = 1;
  std::map<ActionIndex, List> by_action_;
  std::map<ActionIndex, List> outside_;
};

/// Recorded text is cut to `width` characters, unless that is 0.
std::string describe_ruling(const event::Decided& decided, size_t width);
/// A line each. Unless `width` is 0, what a rule simply allowed is left out.
std::vector<std::string> describe_rulings(const Rulings::List& rulings, size_t width);
Json rulings_json(const Rulings::List& rulings);

}  // namespace backtrail
