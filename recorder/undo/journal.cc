#include "recorder/undo/journal.h"

#include "store/affected_paths.h"

namespace backtrail::undo {
namespace {

Occupant occupant_of(const FileTree& tree, std::string_view path) {
  const ObjectId file = tree.at(path);
  return file == 0 ? std::nullopt : Occupant({file, tree.find(file)->state});
}

/// Takes in what others have done to a path since it was last changed.
void catch_up(Journal::Span& span, const Occupant& now) {
  if (!is_alike(span.after, now)) {
    is_alike(span.before, span.after) ? void(span.before = now) : void(span.is_shared = true);
  } else if (now && now->state.kind == FileKind::directory && is_alike(span.before, now)) {
    if (now->state.modified != span.after->state.modified) span.before->state.modified = now->state.modified;
    if (now->state.mode != span.after->state.mode) span.before->state.mode = now->state.mode;
  }
}

}  // namespace

bool is_alike(const Occupant& one, const Occupant& other) {
  if (!one || !other) return !one && !other;
  return same_content(one->state, other->state) &&
         (one->state.kind == FileKind::directory || one->state.mode == other->state.mode);
}

void Journal::apply(FileTree& tree, const EventBody& body) {
  std::map<std::string_view, Span*> touched;
  for (std::string& path : paths_affected(tree, body)) {
    const Occupant now = occupant_of(tree, path);
    const auto [entry, is_new] = spans_.try_emplace(std::move(path), Span{now, now});
    if (!is_new) catch_up(entry->second, now);
    if (entry->second.is_shared && now) shared_.insert(now->file);
    touched[entry->first] = &entry->second;
  }
  tree.apply(body);
  for (const auto& [path, span] : touched) {
    span->after = occupant_of(tree, path);
    span->is_shared = span->is_shared || (span->after && shared_.contains(span->after->file));
    if (!span->before && !span->after) spans_.erase(std::string(path));
  }
}

void Journal::allow_for(const Journal& other) {
  for (const auto& [path, span] : other.spans_) {
    spans_.try_emplace(path, Span{span.after, span.after}).first->second.restored.push_back(span.before);
  }
}

std::vector<FileChange> Journal::changes() const {
  std::vector<FileChange> changes;
  for (const auto& [path, span] : spans_) {
    if (is_alike(span.before, span.after) && (!span.after || span.before->state.mode == span.after->state.mode))
      continue;
    FileChange& change = changes.emplace_back(FileChange{.path = path});
    if (span.before) change.before = span.before->state;
    if (span.after) change.after = span.after->state;
    if (!span.before || !span.after) change.kind = span.after ? ChangeKind::created : ChangeKind::deleted;
  }
  return changes;
}

}  // namespace backtrail::undo
