#include "recorder/undo/undoer.h"

#include <ranges>

#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "recorder/undo/put_back.h"
#include "store/key_masks.h"

namespace backtrail::undo {
namespace {

Fd open_workspace(int root, const std::string& path) {
  Fd folder = open_beneath(root, path, O_PATH | O_DIRECTORY);
  if (!folder) throw SystemError(errno, "open the workspace " + path);
  return folder;
}

}  // namespace

Undoer::Undoer(recorder::Books& books, int root, Store& store, const RunSetting& setting, const Journal& journal)
    : books_(books),
      root_(root),
      setting_(setting),
      journal_(journal),
      workspace_(open_workspace(root, setting.workspace), setting.workspace, books.log.run()),
      contents_(store, setting),
      survey_(look()) {}

Survey Undoer::look() {
  // So that others' edits are logged as theirs. A folder that shuts us out would look empty.
  for (const auto& [path, span] : journal_.spans()) {
    if (!is_within(path, setting_.workspace)) continue;
    const recorder::Location place = recorder::locate(root_, path);
    if (place.state || !workspace_.look(path)) books_.files.observe(place);
  }
  if (may_hold_masks(setting_)) books_.log.sync();  // The survey will read contents.
  return take_survey(workspace_, journal_, books_.files.tree(), contents_, Attempt::first);
}

void Undoer::announce(Author author, event::RolledBack rollback) {
  author_ = author;
  rollback_ = std::move(rollback);
  rollback_.paths = survey_.changed;
  append();
  books_.log.sync();
}

Outcome Undoer::carry_out(const LastingEffects& lasting) {
  Outcome outcome{.conflicts = survey_.conflicts, .losses = survey_.losses};
  rollback_.lasting = lasting.describe(journal_, survey_, setting_);
  const std::vector<std::string> failures = put_back(workspace_, survey_, contents_);
  if (failures.empty()) {
    enter_restored_files();
  } else {
    for (const std::string& path : survey_.changed) books_.files.observe(recorder::locate(root_, path), author_);
  }
  for (const std::string& failure : failures) {
    rollback_.lasting.push_back("what an error left: " + failure);
    outcome.losses.push_back({setting_.workspace, failure});
  }
  rollback_.is_complete = true;
  append();
  outcome.rollback = rollback_;
  return outcome;
}

void Undoer::enter_restored_files() {
  for (const auto& [path, version] : survey_.found | std::views::reverse) {
    const auto wanted = survey_.wanted.find(path);
    if (wanted == survey_.wanted.end() || wanted->second.file != version.file)
      books_.files.enter_removal(author_, path);
  }
  for (const auto& [path, version] : survey_.wanted) {
    if (survey_.kept.contains(path) && version.state.kind != FileKind::directory) continue;
    const recorder::Location place = recorder::locate(root_, path);
    if (place.state) books_.files.enter_restoration(author_, version.file, place, version.state.content);
  }
}

void Undoer::append() {
  for (auto* texts : {&rollback_.paths, &rollback_.lasting}) {
    for (std::string& text : *texts) books_.log.masks().apply(text);
  }
  books_.log.append(author_, rollback_);
}

}  // namespace backtrail::undo
