#include "store/file_change.h"

#include <array>
#include <tuple>

#include "base/overloaded.h"
#include "store/affected_paths.h"
#include "store/rename_bounds.h"

namespace backtrail {
namespace {

using Paths = std::vector<std::string>;

Paths paths_moved(const FileTree& tree, const event::Renamed& renamed) {
  require_modest_rename(tree, renamed);
  Paths paths;
  const auto add = [&](const std::string& from, const std::string& to) {
    for (FileTree::Entry& entry : tree.subtree(from)) {
      paths.push_back(to + entry.path.substr(from.size()));
      paths.push_back(std::move(entry.path));
    }
  };
  add(renamed.from, renamed.to);
  add(renamed.to, renamed.from);
  return paths;
}

std::optional<ChangeKind> classify(const std::optional<FileState>& before, const std::optional<FileState>& after) {
  if (!before) return ChangeKind::created;
  if (!after) return ChangeKind::deleted;
  if (!same_content(*before, *after)) return ChangeKind::modified;
  const auto attributes = [](const FileState& state) { return std::tie(state.mode, state.uid, state.gid); };
  if (attributes(*before) != attributes(*after)) return ChangeKind::attributes;
  if (before->modified != after->modified && after->kind != FileKind::directory) return ChangeKind::touched;
  return std::nullopt;
}

/// Joins the deletion and the creation of one file into a rename.
void pair_renames(std::vector<FileChange>& changes) {
  std::multimap<ObjectId, FileChange*> deletions;
  for (FileChange& change : changes) {
    if (change.kind == ChangeKind::deleted) deletions.emplace(change.file, &change);
  }
  for (FileChange& change : changes) {
    if (change.kind != ChangeKind::created) continue;
    const auto source = deletions.lower_bound(change.file);
    if (source == deletions.end() || source->first != change.file) continue;
    change.kind = ChangeKind::renamed;
    change.from = source->second->path;
    change.before.swap(source->second->before);
    deletions.erase(source);
  }
  std::erase_if(changes, [](const FileChange& change) { return !change.before && !change.after; });
}

}  // namespace

Paths paths_affected(const FileTree& tree, const EventBody& body) {
  return std::visit(Overloaded{
                        [&](const event::FileChanged& changed) {
                          const FileTree::File* file = tree.find(changed.file);
                          return file == nullptr ? Paths() : file->names;
                        },
                        [](const event::Linked& linked) { return Paths{linked.path}; },
                        [](const event::Unlinked& unlinked) { return Paths{unlinked.path}; },
                        [&](const event::Renamed& renamed) { return paths_moved(tree, renamed); },
                        [](const auto&) { return Paths(); },
                    },
                    body);
}

std::string_view name_of(ChangeKind kind) {
  constexpr std::array names{"created", "deleted", "modified", "renamed", "attributes", "touched"};
  return names.at(static_cast<size_t>(kind));
}

bool same_content(const FileState& one, const FileState& other) {
  if (one.kind != other.kind || one.target != other.target) return false;
  if (one.kind != FileKind::regular) return true;
  if (one.content && other.content) return one.content->digest == other.content->digest;
  return one.size == other.size && one.modified == other.modified;
}

void ChangeLedger::apply(const EventBody& body, std::optional<Account> account) {
  if (const auto* found = std::get_if<event::FileFound>(&body); found != nullptr && tree_.find(found->file)) {
    stored_late_[found->file] = found->state;
  }
  const Paths paths = account ? paths_affected(tree_, body) : Paths();
  if (paths.empty()) return tree_.apply(body);

  std::map<std::string, Span>& spans = accounts_[*account];
  for (const std::string& path : paths) spans.try_emplace(path, Span{.before = version_at(path)});
  tree_.apply(body);
  for (const std::string& path : paths) {
    Span& span = spans[path];
    span.after = version_at(path);
    if (!span.before && !span.after) spans.erase(path);
  }
}

std::vector<FileChange> ChangeLedger::changes(Account account) const {
  std::vector<FileChange> changes;
  const auto spans = accounts_.find(account);
  if (spans == accounts_.end()) return changes;
  for (const auto& [path, span] : spans->second) {
    FileChange change{.path = path,
                      .file = span.after ? span.after->file : span.before->file,
                      .before = best_state(span.before),
                      .after = best_state(span.after)};
    if (const std::optional<ChangeKind> kind = classify(change.before, change.after)) {
      change.kind = *kind;
      changes.push_back(std::move(change));
    }
  }
  pair_renames(changes);
  return changes;
}

std::optional<ChangeLedger::Version> ChangeLedger::version_at(std::string_view path) const {
  const ObjectId file = tree_.at(path);
  if (file == 0) return std::nullopt;
  return Version{.file = file, .state = tree_.find(file)->state};
}

std::optional<FileState> ChangeLedger::best_state(const std::optional<Version>& version) const {
  if (!version) return std::nullopt;
  FileState state = version->state;
  const auto stored = stored_late_.find(version->file);
  if (stored != stored_late_.end() && stored->second.content && same_content(state, stored->second)) {
    state.content = stored->second.content;
  }
  return state;
}

}  // namespace backtrail
