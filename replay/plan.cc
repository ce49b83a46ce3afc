#include "replay/plan.h"

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "recorder/session/protocol.h"
#include "replay/errands.h"
#include "replay/undo/rollback_finder.h"
#include "store/workspace_state.h"
#include "tools/invocation.h"

namespace backtrail::replay {
namespace {

/// An action that waits for what a skipped one would have done must not wait for ever.
Nanoseconds generous_limit(Nanoseconds recorded) { return 30 * one_second + 10 * recorded; }

/// Empty if a transcript does not say.
std::optional<Nanoseconds> recorded_duration(const Original& original, const Action& action) {
  const Nanoseconds ended = action.end ? action.ended : original.last_event_time;
  if (action.started == 0 || ended < action.started) return std::nullopt;
  return ended - action.started;
}

void check_start(const Original& original, const std::string& workspace) {
  if (workspace.empty()) return require_snapshot(original.run);
  if (!original.is_import()) {
    throw Error(fmt::format("run {} has a snapshot of its own workspace", original.run.id),
                "--workspace is for imported runs; --setup SCRIPT changes the files that a replay starts with");
  }
  if (!is_directory(workspace)) {
    throw Error(fmt::format("the workspace {} is not a directory", workspace),
                "name a copy of the project as it was before the agent began");
  }
}

}  // namespace

Original read_original(Store& store, const RunSummary& run, const Extent& extent) {
  const std::optional<ActionIndex> until = extent.until;
  if (run.state == RunState::live) {
    throw Error(fmt::format("run {} is still live", run.id), fmt::format("end it with `backtrail stop {}`", run.id));
  }
  if (until > run.actions) throw no_such_action(run.id, *until, run.actions);
  Original original{.run = run};
  if (run.start.snapshot) original.snapshot = load_snapshot(*run.start.snapshot, store);
  HistoryReader reader(store, run);
  original.is_cut = until == 0;
  // An agent may do the last of its work itself.
  const bool stops_at_last = extent.to_last_action && run.start.setting.agent.empty();
  uint32_t ended = 0;
  RollbackFinder rollbacks;
  store.read_events(run.id, [&](const Event& event) {
    if (original.is_cut) return;
    reader.apply(event);
    rollbacks.apply(event, reader.tree());
    original.last_event_time = event.time;
    if (event.as<event::ActionEnded>() == nullptr) return;
    original.is_cut = event.author.action == until || (++ended == run.actions && stops_at_last);
  });
  if (until && !original.is_cut) {
    throw Error(fmt::format("action {} of run {} has no end, so there is no state after it", *until, run.id),
                "leave out --until to replay all that was recorded");
  }
  original.history = reader.history();
  original.rollbacks = rollbacks.take_out_of(original.history);
  if (original.is_import()) original.tool_calls = translate_calls(store, run, original.history);
  recast_errands(original);
  return original;
}

void check_variation(const Original& original, const Variation& variation) {
  check_start(original, variation.workspace);
  const auto check_index = [&](ActionIndex index) {
    if (index == 0 || index > original.run.actions) throw no_such_action(original.run.id, index, original.run.actions);
    if (index > original.history.actions.size()) {
      throw Error(fmt::format("action {} comes after the point where the replay stops", index), "raise --until");
    }
  };
  for (const ActionIndex index : variation.skipped) check_index(index);
  for (const auto& [index, script] : variation.replaced) {
    check_index(index);
    if (variation.skipped.contains(index)) {
      throw Error(fmt::format("action {} is both skipped and replaced", index), "choose one");
    }
  }
}

std::vector<Step> steps_of(const History& history) {
  std::multimap<Sequence, Step> ordered;
  for (const Action& action : history.actions) {
    ordered.emplace(action.start_sequence, Step{Step::Kind::start, &action});
    ordered.emplace(action.end ? action.end_sequence : UINT64_MAX, Step{Step::Kind::end, &action});
  }
  std::vector<Step> steps;
  steps.reserve(ordered.size());
  for (const auto& [sequence, step] : ordered) steps.push_back(step);
  return steps;
}

bool is_planned(const Action& action, const Variation& variation) {
  if (variation.replaced.contains(action.index)) return true;
  return !action.call.argv.empty() && !variation.skipped.contains(action.index);
}

bool was_cut_off(const Action& action) { return !action.end || action.end->ending == event::Ending::cancelled; }

PlannedCall plan_call(const Original& original, const Action& action, const Variation& variation) {
  PlannedCall planned{.call = action.call};
  event::ActionStarted& call = planned.call;
  const std::optional<Nanoseconds> duration = recorded_duration(original, action);
  if (const auto script = variation.replaced.find(action.index); script != variation.replaced.end()) {
    call = recorder::script_call(script->second);
    if (original.is_import()) call = tools::invoke(tools::Run{call.argv}, {.merges_outputs = true}).call;
    call.has_input = action.call.has_input;
    call.actor = action.call.actor;
    call.undo = action.call.undo;
    call.directory = action.call.directory;
    call.environment_changes = action.call.environment_changes;
    call.timeout = variation.script_timeout;
  } else if (was_cut_off(action) && (duration || !original.is_import())) {
    planned.cancel_after = duration.value_or(0);
  } else if (call.timeout == 0 && action.end && action.end->ending == event::Ending::timed_out && duration > 0) {
    call.timeout = *duration;  // A transcript may tell of a timeout, and not of the limit.
  } else if (call.timeout == 0) {
    call.timeout = duration ? generous_limit(*duration) : variation.script_timeout;
  }
  call.origin = action.index;
  return planned;
}

}  // namespace backtrail::replay
