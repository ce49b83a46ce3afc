#include "recorder/undo/survey.h"

#include <algorithm>
#include <ranges>

#include "base/error.h"
#include "base/path.h"
#include "store/file_state.h"

namespace backtrail::undo {
namespace {

bool is_folder(const Version& version) { return version.state.kind == FileKind::directory; }

Occupant occupant_in(const Arrangement& arrangement, const std::string& path) {
  const auto entry = arrangement.find(path);
  return entry == arrangement.end() ? std::nullopt : Occupant(entry->second);
}

std::set<ObjectId> files_in(const Arrangement& arrangement) {
  std::set<ObjectId> files;
  for (const auto& [path, version] : arrangement) files.insert(version.file);
  return files;
}

/// All that the run, or a rollback of it, may have left at a path.
std::vector<Occupant> own_states(const Journal::Span& span) {
  std::vector<Occupant> states = span.restored;
  states.insert(states.end(), {span.before, span.after});
  return states;
}

class Surveyor {
 public:
  Surveyor(Workspace& workspace, const FileTree& tree, Contents& contents, Attempt attempt)
      : workspace_(workspace), tree_(tree), contents_(contents), is_resumed_(attempt == Attempt::resumed) {}

  Survey survey(const Journal& journal) && {
    for (const auto& [path, span] : journal.spans()) {
      if (!is_within(path, workspace_.path()) || is_within(path, workspace_.parking())) continue;
      spans_[path] = &span;
      for (const Occupant& occupant : own_states(span)) learn(occupant ? occupant->file : 0);
      learn(tree_.at(path));
    }
    learn(tree_.at(workspace_.path()));
    for (const auto& [path, span] : spans_) judge(path, *span, find(path));
    const Version top = find(workspace_.path()).value();
    wanted_.try_emplace(workspace_.path(), top).first->second.file = top.file;
    find_all_in(workspace_.parking());

    find_survivors();
    accept_stand_ins();
    salvage();
    keep_newcomers();
    keep_ways_to_what_is_kept();
    drop_orphans();
    list_changes();
    return std::move(result_);
  }

 private:
  /// Device numbers do not last through a restart.
  using Inode = std::pair<uint64_t, Nanoseconds>;
  static Inode inode_of(const FileState& state) { return {state.inode, state.born}; }

  void learn(ObjectId file) {
    const FileTree::File* known = tree_.find(file);
    if (known != nullptr && !known->names.empty()) numbers_[inode_of(known->state)] = file;
  }

  Occupant look(const std::string& path) {
    std::optional<FileState> state = workspace_.look(path);
    if (!state) return std::nullopt;
    const ObjectId file = numbers_.try_emplace(inode_of(*state), UINT32_MAX - numbers_.size()).first->second;
    if (state->kind != FileKind::regular) return Version{file, *state};
    const FileTree::File* known = tree_.find(file);
    // A file with a key never has its recorded hash, so having been moved must not count against it.
    const bool is_only_moved =
        known != nullptr && is_resumed_ && known->state.size == state->size && known->state.modified == state->modified;
    if (known != nullptr && (is_only_moved || looks_unchanged(known->state, *state))) {
      state->content = known->state.content;
    } else if (const Fd readable = open_if_possible(path, *state)) {
      state->content = hash_file(readable.get());
    }
    return Version{file, *state};
  }

  Fd open_if_possible(const std::string& path, const FileState& state) {
    try {
      return workspace_.open(path, state, O_RDONLY);
    } catch (const Error&) {
      return {};
    }
  }

  Occupant find(const std::string& path) {
    if (found_.contains(path)) return found_.at(path);
    Occupant occupant = look(path);
    if (occupant) found_[path] = *occupant;
    return occupant;
  }

  void find_all_in(const std::string& path) {
    const Occupant occupant = find(path);
    if (!occupant || !is_folder(*occupant)) return;
    for (const std::string& name : workspace_.list(path)) find_all_in(join_path(path, name));
  }

  void judge(const std::string& path, const Journal::Span& span, const Occupant& present) {
    const std::vector<Occupant> states = own_states(span);
    const auto is_present = [&](const Occupant& state) { return is_alike(state, present); };
    const bool is_ours =
        std::ranges::any_of(states, is_present) || (is_resumed_ && is_half_done(path, states, present));
    if (is_present(span.before) || (is_ours && !span.is_shared)) {
      if (span.before) wanted_[path] = *span.before;
      if (span.before && present && is_folder(*present) && is_folder(*span.before)) {
        respect_folder(wanted_[path].state, states, present->state);
      }
      return;
    }
    keep(path);
    if (std::ranges::all_of(states, [&](const Occupant& state) { return is_alike(state, span.before); })) return;
    const char* how = is_ours || (present && span.after) ? "changed" : present ? "created" : "deleted";
    result_.conflicts.push_back({path, how});
  }

  bool is_half_done(const std::string& path, const std::vector<Occupant>& states, const Occupant& present) {
    if (!present) return true;
    const FileTree::File* known = tree_.find(present->file);
    if (known != nullptr && same_content(known->state, present->state)) return true;  // On its way back.
    const Fd file = present->state.kind == FileKind::regular ? open_if_possible(path, present->state) : Fd();
    return std::ranges::any_of(states, [&](const Occupant& state) {
      return state &&
             (same_content(state->state, present->state) || (file && contents_.is_begun_in(file, state->state)));
    });
  }

  /// A mode or a time that somebody else gave a folder stays. An older time would hide their new files from `git`.
  void respect_folder(FileState& wanted, const std::vector<Occupant>& states, const FileState& present) const {
    const auto respect = [&](auto field) {
      const auto has_it = [&](const Occupant& state) { return state && state->state.*field == present.*field; };
      if (!is_resumed_ && std::ranges::none_of(states, has_it)) wanted.*field = present.*field;
    };
    respect(&FileState::mode);
    respect(&FileState::modified);
  }

  void keep(const std::string& path) {
    result_.kept.insert(path);
    const Occupant present = occupant_in(found_, path);
    present ? void(wanted_[path] = *present) : void(wanted_.erase(path));
  }

  void find_survivors() {
    for (const auto& [path, version] : wanted_) {
      const FileTree::File* known = tree_.find(version.file);
      if (known == nullptr || is_folder(version)) continue;
      for (const std::string& name : known->names) {
        if (spans_.contains(name) || !is_within(name, workspace_.path())) continue;
        const Occupant other = look(name);
        if (!is_alike(other, version) || other->file != version.file) continue;
        result_.survivors.try_emplace(version.file, name);
        break;
      }
    }
  }

  /// A folder serves for one that is gone, and so does a file that an earlier rollback made anew.
  void accept_stand_ins() {
    const std::set<ObjectId> living = files_in(found_);
    std::set<ObjectId> needed = files_in(wanted_);
    std::map<ObjectId, ObjectId> stand_ins;
    for (const auto& [path, version] : wanted_) {
      const Occupant present = occupant_in(found_, path);
      if (!present || living.contains(version.file) || result_.survivors.contains(version.file)) continue;
      const bool is_remade = tree_.find(present->file) == nullptr && present->state.links <= version.state.links;
      if (!same_content(present->state, version.state) || !(is_folder(version) || is_remade)) continue;
      if (!stand_ins.contains(version.file) && needed.insert(present->file).second) {
        stand_ins[version.file] = present->file;
      }
    }
    renumber(stand_ins);
  }

  void renumber(const std::map<ObjectId, ObjectId>& numbers) {
    for (auto& [path, version] : wanted_) {
      if (numbers.contains(version.file)) version.file = numbers.at(version.file);
    }
  }

  /// Where the store cannot give a file back, nothing that may be the last of it is removed or overwritten.
  void salvage() {
    std::map<ObjectId, const Version*> movable;
    std::multimap<Digest, const Version*> spare;
    const std::set<ObjectId> needed = files_in(wanted_);
    for (const auto& [path, version] : found_) {
      if (result_.kept.contains(path)) continue;
      movable[version.file] = &version;
      if (version.state.content && !needed.contains(version.file))
        spare.emplace(version.state.content->digest, &version);
    }
    std::map<ObjectId, ObjectId> copies;
    for (auto next = wanted_.begin(); next != wanted_.end();) {
      auto& [path, version] = *next++;
      if (result_.kept.contains(path) || result_.survivors.contains(version.file) || copies.contains(version.file))
        continue;
      const Version* itself = movable.contains(version.file) ? movable.at(version.file) : nullptr;
      if (itself != nullptr && same_content(itself->state, version.state)) continue;
      const std::optional<std::string> obstacle = contents_.obstacle_to(path, version.state);
      if (!obstacle) continue;
      const auto copy = version.state.content ? spare.find(version.state.content->digest) : spare.end();
      if (copy != spare.end()) {
        copies[version.file] = copy->second->file;
        spare.erase(copy);
        continue;
      }
      result_.losses.push_back({path, *obstacle});
      const Occupant present = occupant_in(found_, path);
      if (itself != nullptr) {
        version.state = itself->state;
      } else if (present && present->state.kind == version.state.kind && !needed.contains(present->file)) {
        keep(path);
      } else {
        wanted_.erase(std::string(path));
      }
    }
    renumber(copies);
  }

  /// What others have put into a folder that is to go or to move.
  void keep_newcomers() {
    std::vector<std::string> newcomers;
    for (const auto& [path, version] : found_) {
      const Occupant successor = occupant_in(wanted_, path);
      if (!is_folder(version) || (successor && successor->file == version.file)) continue;
      for (const std::string& name : workspace_.list(path)) {
        if (std::string entry = join_path(path, name); !found_.contains(entry)) newcomers.push_back(std::move(entry));
      }
    }
    for (const std::string& path : newcomers) {
      find(path);
      keep(path);
      result_.conflicts.push_back({path, "created"});
    }
  }

  void keep_ways_to_what_is_kept() {
    for (const auto& [path, version] : found_ | std::views::reverse) {
      const std::string parent(parent_path(path));
      if (!result_.kept.contains(path) || path == workspace_.path() || !found_.contains(parent)) continue;
      const Occupant successor = occupant_in(wanted_, parent);
      keep(parent);
      if (successor && is_folder(*successor)) wanted_[parent].state = successor->state;
      wanted_[parent].state.modified = found_.at(parent).state.modified;
    }
  }

  void drop_orphans() {
    for (auto next = wanted_.begin(); next != wanted_.end();) {
      const std::string path = (next++)->first;
      const std::string parent(parent_path(path));
      const Occupant folder = occupant_in(wanted_, parent);
      if (!spans_.contains(parent) || (folder && is_folder(*folder))) continue;
      wanted_.erase(path);
      result_.conflicts.push_back({path, "removed the folder of"});
    }
  }

  void list_changes() {
    for (const auto& [path, version] : found_) {
      const Occupant successor = occupant_in(wanted_, path);
      const bool is_same = is_alike(version, successor) && version.state.mode == successor->state.mode &&
                           (is_folder(version) || version.state.modified == successor->state.modified);
      if (!is_same && !is_within(path, workspace_.parking())) result_.changed.push_back(path);
    }
    for (const auto& [path, version] : wanted_) {
      if (!found_.contains(path)) result_.changed.push_back(path);
    }
    std::ranges::sort(result_.changed);
  }

  Workspace& workspace_;
  const FileTree& tree_;
  Contents& contents_;
  bool is_resumed_;
  std::map<std::string, const Journal::Span*> spans_;  ///< Those in the workspace.
  std::map<Inode, ObjectId> numbers_;
  Survey result_;
  Arrangement& found_ = result_.found;
  Arrangement& wanted_ = result_.wanted;
};

}  // namespace

Survey take_survey(Workspace& workspace, const Journal& journal, const FileTree& tree, Contents& contents,
                   Attempt attempt) {
  return Surveyor(workspace, tree, contents, attempt).survey(journal);
}

}  // namespace backtrail::undo
