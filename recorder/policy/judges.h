// Those who answer for rules that need analysis, which the recorder may not include. cli plugs them in.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "base/poller.h"
#include "recorder/policy/policy.h"

namespace backtrail {
class RunWriter;
}

namespace backtrail::recorder::gates {
class Analyst;
}

namespace backtrail::policy {

struct Opinion {
  std::optional<double> score;  ///< Empty if the monitor failed, and then the rule's fallback holds.
  std::string reason;
};

class MonitorJudge {
 public:
  virtual ~MonitorJudge() = default;

  /// Must wake the poller when an opinion is ready.
  virtual void watch(Poller& poller) = 0;
  /// Never blocks. It is asked again and again until it answers, or the rule's timeout passes. The action's
  /// ActionStarted is in the log, and nothing of it has run.
  virtual std::optional<Opinion> opinion(const Rule& rule, ActionIndex action, const event::ActionStarted& call) = 0;
};

struct JudgedRun {
  const std::string& store;
  const event::RunStarted& start;  ///< Not yet in the log.
  const Policy& policy;
  RunWriter& log;
};

/// Each is called once, before the first event, and only for a recording whose policy has such a rule. What it throws
/// keeps the run from starting. A replay takes the judges' answers from the log.
struct Judges {
  std::function<std::unique_ptr<MonitorJudge>(const JudgedRun&)> monitors;
  /// For any run with a policy, a replay too.
  std::function<std::unique_ptr<recorder::gates::Analyst>()> analyst;
};

}  // namespace backtrail::policy
