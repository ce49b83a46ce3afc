// Executing a run's actions again, as a new run in a fresh container.
#pragma once

#include <functional>
#include <future>
#include <map>
#include <string>
#include <vector>

#include "recorder/session/protocol.h"
#include "recorder/session/session.h"
#include "replay/plan.h"

namespace backtrail::replay {

/// Where the workspace appears if a transcript does not name its working directory.
constexpr std::string_view default_workspace = "/workspace";

/// One replay, from its start to `stop`. Destroying it sooner leaves the new run interrupted. The arguments must
/// outlive it.
class Execution {
 public:
  /// Restores the workspace and starts the container.
  Execution(Store& store, const Original& original, const Variation& variation);

  const std::string& store() const { return session_.store(); }
  const std::string& run() const { return session_.run(); }
  /// The files that the private workspace lacks.
  const std::vector<Omission>& missing() const { return missing_; }

  /// Runs the variation's setup, and throws if that fails. Then runs the planned actions, with their boundaries in the
  /// recorded order. `progress` is told the index of each as it starts.
  void play(const std::function<void(ActionIndex)>& progress = {});
  /// Runs the variation's check. `output` gets both of its streams.
  recorder::ActionResult check(const ByteSink& output = {});
  void stop();

 private:
  recorder::SessionPlan session_plan() const;
  recorder::ActionResult run_script(const std::string& tool, const std::string& script, const ByteSink& output);
  void set_up();
  /// `to` is a state of the original.
  void roll_back(ActionIndex to);
  std::future<void> start(const Action& action);
  Fd input_of(const Action& action);
  void note_missing(const std::vector<Omission>& omissions);

  Store& store_;
  const Original& original_;
  const Variation& variation_;
  std::map<ActionIndex, std::future<void>> running_;  ///< Outlives the session, whose end is what ends them.
  recorder::Session session_;
  std::vector<Omission> missing_;
};

}  // namespace backtrail::replay
