// A policy's limits on what one action may use.
#pragma once

#include <map>
#include <set>

#include "base/poller.h"
#include "recorder/policy/gate.h"
#include "recorder/tracer/process.h"

namespace backtrail::recorder {

/// An action that passes one has its processes killed, and the gate is told why. No cgroup is needed, nor root.
class Limits {
 public:
  explicit Limits(policy::Gate& gate) : gate_(gate), most_(gate.policy().limits) {}

  /// The process has yet to run.
  void on_start(Process& process);
  void on_exit(Process& process) { processes_.erase(&process); }

  /// Also weighs the actions, if that is due.
  void watch(Poller& poller);
  /// To be called at each turn of the loop. The action's time counts from the first call, for as long as it is running.
  void check(ActionIndex action, bool is_running);
  /// As many of the bytes that it has printed as it still may. The gate hears of any more at the next `check`.
  std::string_view take_output(ActionIndex action, std::string_view bytes);

  bool has_stopped(ActionIndex action) const { return stopped_.contains(action); }

 private:
  std::vector<Process*> processes_of(ActionIndex action) const;
  void check_memory();
  void kill(ActionIndex action) const;
  void stop(ActionIndex action, const std::string& limit, const std::string& amount, const std::string& advice);

  policy::Gate& gate_;
  policy::Limits most_;
  std::set<Process*> processes_;
  std::map<ActionIndex, Nanoseconds> deadlines_;
  std::map<ActionIndex, uint64_t> printed_;  ///< What was cut off too.
  std::set<ActionIndex> stopped_;
  Nanoseconds next_weighing_ = 0;
};

}  // namespace backtrail::recorder
