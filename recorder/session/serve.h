// The supervisor's life from launch to exit.
#pragma once

#include <functional>
#include <memory>

#include "recorder/session/supervisor.h"
#include "recorder/tracer/filter.h"

namespace backtrail::recorder {

/// Stands between the tracer and the recording's own observer, to steer a replay or to find an agent's tool calls.
class Guide : public Observer, public Pacer {};

struct GuidedRun {
  const std::string& store;
  const event::RunStarted& start;
  const std::vector<ActionIndex>& planned;
  bool is_live;  ///< Whether the gateway leads to the real network. If not, the guide gives it a world.
  Books& books;
  Observer& recording;
  Container& container;
};

struct ReplaySupport {
  std::vector<FilterRule> rules;  ///< The calls that only a guide needs to see.
  std::function<std::unique_ptr<Guide>(const GuidedRun&)> make_guide;
};

/// Records the run that `Session::launch` describes, in a process that has no other thread yet. Errors go to whoever
/// is waiting. Returns whether the run ended in good order.
bool serve_session(const ReplaySupport& replay, const policy::Judges& judges);

}  // namespace backtrail::recorder
