// What a replay is to do: the run, what is changed in it, and the steps that follow from the two.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "recorder/image/image.h"
#include "replay/tool_calls.h"
#include "store/history.h"
#include "tools/invocation.h"

namespace backtrail::replay {

/// One that a client asked for while the run was live. The replay carries it out again.
struct Rollback {
  ActionIndex to = 0;
  ActionIndex before = 0;  ///< The action that followed it.
};

/// The run that is replayed. It can be shared between threads.
struct Original {
  RunSummary run;
  Snapshot snapshot;  ///< Empty for an import.
  History history;    ///< As far as it is replayed.
  /// Whether `history` stops at the end of an action, and so leaves out what background jobs did afterwards.
  bool is_cut = false;
  Nanoseconds last_event_time = 0;
  std::map<ActionIndex, ToolCall> tool_calls;        ///< Of an import: one for each action.
  std::map<ActionIndex, tools::Invocation> errands;  ///< See replay/errands.h.
  std::vector<Rollback> rollbacks;                   ///< What they changed is not among the history's outside edits.

  bool is_import() const { return run.start.kind == RunKind::imported; }
};

/// How much of a run is replayed. The default is all of it.
struct Extent {
  std::optional<ActionIndex> until;  ///< Up to the state after this action.
  bool to_last_action = false;       ///< Up to where every action has ended, if they all did.
};

/// Throws if the run is live, or lacks the state that is asked for.
Original read_original(Store& store, const RunSummary& run, const Extent& extent = {});

/// How a replay differs from the original. The default changes nothing.
struct Variation {
  std::set<ActionIndex> skipped;
  std::map<ActionIndex, std::string> replaced;  ///< By these scripts.
  std::optional<std::string> setup;
  std::optional<std::string> check;
  Nanoseconds script_timeout = 600 * one_second;  ///< For each of those scripts.
  std::string workspace;                          ///< The host directory that an import starts from a copy of.
  /// The real network, in place of the log's answers.
  std::optional<NetworkSetting> live_network;
  std::optional<recorder::Image> image;  ///< In place of the run's own, or of the host.
};

/// Throws if the variation does not fit the run.
void check_variation(const Original& original, const Variation& variation);

/// One boundary of one of the original's actions.
struct Step {
  enum class Kind { start, end };

  Kind kind = Kind::start;
  const Action* action = nullptr;
};

/// The boundaries in their recorded order. Actions that never ended end last.
std::vector<Step> steps_of(const History& history);

/// Whether the action is executed, as it was or as its replacement.
bool is_planned(const Action& action, const Variation& variation);
/// Whether the record stops in the middle of the action, for a reason that is not the action's own.
bool was_cut_off(const Action& action);

/// How an action is executed again.
struct PlannedCall {
  event::ActionStarted call;
  std::optional<Nanoseconds> cancel_after;
};

PlannedCall plan_call(const Original& original, const Action& action, const Variation& variation);

}  // namespace backtrail::replay
