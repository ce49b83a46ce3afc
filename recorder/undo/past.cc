#include "recorder/undo/past.h"

#include "store/workspace_state.h"

namespace backtrail::undo {

Past read_past(Store& store, const RunSummary& run, ActionIndex to) {
  if (to > run.actions) throw no_such_action(run.id, to, run.actions);
  Past past{.tree = tree_at(store, run, 0)};
  bool is_reached = to == 0;
  store.read_events(run.id, [&](const Event& event) {
    const Author& author = event.author;
    if (const auto* rollback = event.as<event::RolledBack>()) {
      past.unfinished = rollback->is_complete ? std::nullopt : std::optional(rollback->to);
    }
    const bool is_runs_own = author.action == 0 && (author.process != 0 || past.unfinished);
    const bool is_undone = author.action > to || (is_reached && is_runs_own);
    is_undone ? past.journal.apply(past.tree, event.body) : past.tree.apply(event.body);
    if (author.action > to) past.lasting.note(event);
    if (author.action > to && event.as<event::ActionStarted>() != nullptr) past.actions.push_back(author.action);
    is_reached = is_reached || (author.action == to && event.as<event::ActionEnded>() != nullptr);
  });
  if (!is_reached) {
    throw Error(fmt::format("action {} of run {} has no end, so there is no state after it", to, run.id),
                fmt::format("`--to {}` undoes that action too", to - 1));
  }
  return past;
}

}  // namespace backtrail::undo
