#include "recorder/policy/prerequisites.h"

#include <algorithm>

#include "recorder/policy/matching.h"

namespace backtrail::policy {

Prerequisites::Prerequisites(const Policy& policy, FileTree tree) : tree_(std::move(tree)) {
  for (const Rule& rule : policy.rules) {
    if (!rule.unless_after.empty()) progress_.try_emplace(&rule);
  }
}

void Prerequisites::observe(const Event& event) {
  if (progress_.empty()) return;
  if (const auto* executed = event.as<event::Executed>()) {
    const Attempt program = attempt::Program{.path = executed->program, .argv = executed->argv};
    for (auto& [rule, progress] : progress_) {
      const auto is_met = [&](const Conditions& conditions) { return meets(conditions, program); };
      if (std::ranges::any_of(rule->unless_after, is_met)) progress.running.insert(event.author.process);
    }
  } else if (const auto* exited = event.as<event::ProcessExited>()) {
    for (auto& [rule, progress] : progress_) {
      if (progress.running.erase(event.author.process) > 0) progress.is_fulfilled = exited->exit_code == 0;
    }
  } else if (const auto* changed = event.as<event::FileChanged>()) {
    const FileTree::File* file = tree_.find(changed->file);
    if (file != nullptr && changed->change != event::Change::attributes && changed->state.kind != FileKind::directory) {
      for (const std::string& name : file->names) note_change(name);
    }
  } else if (const auto* linked = event.as<event::Linked>()) {
    note_change(linked->path);
  } else if (const auto* unlinked = event.as<event::Unlinked>()) {
    note_change(unlinked->path);
  } else if (const auto* renamed = event.as<event::Renamed>()) {
    for (const FileTree::Entry& entry : tree_.subtree(renamed->from)) {
      note_change(entry.path);
      note_change(renamed->to + entry.path.substr(renamed->from.size()));
    }
  }
  tree_.apply(event.body);
}

bool Prerequisites::is_fulfilled(const Rule& rule) const { return progress_.at(&rule).is_fulfilled; }

void Prerequisites::note_change(std::string_view path) {
  for (auto& [rule, progress] : progress_) {
    if (covers(rule->unchanged, path)) progress = {};
  }
}

}  // namespace backtrail::policy
