#include "cli/undo/rollbacks.h"

#include <array>

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/record_text.h"
#include "cli/terminal.h"

namespace backtrail {

Json as_json(const event::RolledBack& rollback, std::string_view workspace) {
  const auto relative = [&](const std::string& path) { return Json(relative_path(path, workspace)); };
  return Json::object({{"cause", name_of(rollback.cause)},
                       {"to", rollback.to},
                       {"actions", rollback.actions},
                       {"is_complete", rollback.is_complete},
                       {"paths", Json::array(rollback.paths, relative)},
                       {"lasting", rollback.lasting}});
}

std::string headline_of(const event::RolledBack& rollback) {
  const std::string_view extent = rollback.is_complete ? "" : "partly ";
  if (rollback.cause != event::RollbackCause::asked) {
    constexpr std::array reasons{"", "it failed", "it was blocked", "the validator did not pass", "it was a dry run"};
    return fmt::format("{}undone, since {}", extent, reasons.at(static_cast<size_t>(rollback.cause)));
  }
  const std::string state = rollback.to == 0 ? "its start" : fmt::format("the state after action {}", rollback.to);
  return fmt::format("{}rolled back to {}{}", extent, state,
                     rollback.actions.empty() ? "" : ", which undoes " + format_indexes(rollback.actions));
}

std::vector<std::string> describe_restored(const event::RolledBack& rollback, std::string_view workspace) {
  std::vector<std::string> lines;
  lines.reserve(rollback.paths.size());
  for (const std::string& path : rollback.paths) {
    lines.push_back(line_label("undone") + printable(relative_path(path, workspace)));
  }
  return lines;
}

std::vector<std::string> describe_lasting(const event::RolledBack& rollback) {
  std::vector<std::string> lines;
  lines.reserve(rollback.lasting.size());
  for (const std::string& effect : rollback.lasting) {
    lines.push_back(styled(Style::yellow, line_label("not undone")) + printable(effect));
  }
  return lines;
}

void Rollbacks::apply(const Event& event) {
  const ActionIndex action = event.author.action;
  if (event.as<event::ActionStarted>() != nullptr) next_ = action + 1;
  const auto* changed = event.as<event::FileChanged>();
  const auto* unlinked = event.as<event::Unlinked>();
  if (changed != nullptr || unlinked != nullptr) {
    const ObjectId file = changed != nullptr ? changed->file : unlinked->file;
    if (is_within_one_) restored_[next_].insert(file);
    if (!is_within_one_ && action == 0 && restored_.contains(next_)) restored_.at(next_).erase(file);
  }
  const auto* rollback = event.as<event::RolledBack>();
  if (rollback == nullptr) return;
  if (action != 0) return void(undos_[action] = *rollback);
  std::vector<event::RolledBack>& asked = asked_[next_];
  if (rollback->is_complete && !asked.empty() && !asked.back().is_complete) asked.pop_back();  // Its own beginning.
  asked.push_back(*rollback);
  is_within_one_ = !rollback->is_complete;
}

const event::RolledBack* Rollbacks::undo_of(ActionIndex action) const {
  const auto found = undos_.find(action);
  return found == undos_.end() ? nullptr : &found->second;
}

std::vector<event::RolledBack> Rollbacks::before(ActionIndex action) const {
  const auto found = asked_.find(action);
  return found == asked_.end() ? std::vector<event::RolledBack>() : found->second;
}

Json Rollbacks::members_of(ActionIndex action, bool is_last) const {
  const auto convert = [&](const event::RolledBack& rollback) { return as_json(rollback, workspace_); };
  const event::RolledBack* undo = undo_of(action);
  return Json::object({{"undone", undo == nullptr ? Json() : convert(*undo)},
                       {"rollbacks_before", Json::array(before(action), convert)},
                       {"rollbacks_after", Json::array(before(is_last ? action + 1 : 0), convert)}});
}

OutsideEffects Rollbacks::others_before(ActionIndex action, OutsideEffects effects) const {
  const auto restored = restored_.find(action);
  if (restored == restored_.end()) return effects;
  std::erase_if(effects.changes, [&](const FileChange& change) { return restored->second.contains(change.file); });
  return effects;
}

std::vector<FileChange> undone_changes(Store& store, const RunSummary& run, ActionIndex action) {
  HistoryReader reader(store, run);
  bool is_undone = false;
  store.read_events(run.id, [&](const Event& event) {
    is_undone = is_undone || (event.author.action == action && event.as<event::RolledBack>() != nullptr);
    if (!is_undone) reader.apply(event);
  });
  std::vector<FileChange> changes = reader.action(action).changes;
  if (is_undone) return changes;
  throw Error(fmt::format("action {} of run {} was not undone as it ended", action, run.id), "leave out --undone");
}

}  // namespace backtrail
