#include "store/restore.h"

#include <sys/stat.h>
#include <unistd.h>

#include <map>
#include <unordered_map>
#include <unordered_set>

#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "store/file_state.h"
#include "store/writing/file.h"

namespace backtrail {
namespace {

void require_plain(const std::string& path) {
  if (path == ".") return;
  if (path.empty() || path.find('\0') != std::string::npos || normal_path('/' + path) != '/' + path) {
    throw Error(fmt::format("the record names \"{}\", which is not a path within the workspace", path),
                "run `backtrail verify`: the run is damaged or forged");
  }
}

bool is_edit_in_place(const FileChange& change) {
  return change.kind == ChangeKind::modified && change.before && change.after->kind == FileKind::regular &&
         change.before->inode == change.after->inode;
}

/// Any number of files can share one stored content, so this can be far more than the store or a bundle holds.
uint64_t room_for(const Snapshot& entries) {
  constexpr uint64_t stat_block_size = 512;
  constexpr uint64_t beyond_any_disk = uint64_t{1} << 60;
  std::unordered_set<ObjectId> counted;
  uint64_t total = 0;
  for (const SnapshotEntry& entry : entries) {
    const FileState& state = entry.state;
    if (!state.content || !state.content->stored || !counted.insert(entry.file).second) continue;
    const uint64_t on_disk = state.blocks * stat_block_size;
    const uint64_t size = on_disk < state.size ? on_disk : state.content->size;
    total = std::min(total + std::min(size, beyond_any_disk), beyond_any_disk);
  }
  return total;
}

/// Writes below one directory. Folders stay open to their owner until `finish`.
class TreeWriter {
 public:
  TreeWriter(Store& store, const std::string& directory, Lender lender)
      : store_(store), lender_(std::move(lender)), root_(open_file(directory, O_PATH | O_DIRECTORY)) {}

  /// Nothing may be at the path yet.
  void create(const std::string& path, ObjectId file, const FileState& state) {
    if (path == ".") {
      folders_[path] = state;
      return;
    }
    const DirectoryEntry place = locate(path);
    if (!place.parent) return omit(path, "its folder is missing");
    const std::optional<std::string> reason = reason_to_omit(state);
    const Fd lent = reason && lender_ && state.kind == FileKind::regular ? lender_(path, state) : Fd();
    if (reason && !lent) {
      const bool was_sought = lender_ && state.kind == FileKind::regular && state.content;
      return omit(path, *reason + (was_sought ? ", and the original has changed or gone" : ""));
    }
    if (state.kind == FileKind::directory) {
      must([&] { return ::mkdirat(place.parent.get(), place.name.c_str(), S_IRWXU); }, "make the directory {}", path);
      folders_[path] = state;
    } else if (const auto [first, is_new] = first_names_.try_emplace(file, path); is_new) {
      make_file(place, state, lent);
      set_attributes(place, state);
    } else {
      make_hard_link(locate(first->second), place);
    }
  }

  /// Like `create`, over whatever is there. A directory stays in place, with its entries.
  void replace(const std::string& path, ObjectId file, const FileState& state) {
    const std::optional<FileState> present = state_of(path);
    if (present && present->kind == FileKind::directory && state.kind == FileKind::directory) {
      folders_[path] = state;
      return;
    }
    remove(path);
    create(path, file, state);
  }

  /// Like `replace`, but keeps the inode of a regular file that can be written.
  void rewrite(const std::string& path, ObjectId file, const FileState& state) {
    const std::optional<FileState> present = state_of(path);
    const bool possible = present && present->kind == FileKind::regular && !reason_to_omit(state);
    const Fd opened = possible ? open_beneath(root_.get(), path, O_WRONLY | O_TRUNC | O_NONBLOCK) : Fd();
    if (!opened) return replace(path, file, state);
    write_content(opened, path, state, {});
    set_attributes(locate(path), state);
  }

  /// Sets mode, owner and times, or if there is no such file, makes it.
  void update(const std::string& path, ObjectId file, const FileState& state) {
    const std::optional<FileState> present = state_of(path);
    if (!present || present->kind != state.kind || state.kind == FileKind::directory) return replace(path, file, state);
    set_attributes(locate(path), state);
  }

  void remove(const std::string& path) {
    if (path == ".") return;
    const DirectoryEntry place = locate(path);
    if (!place.parent) return;
    unlock(std::string(parent_of(path)));
    if (!remove_tree(fmt::format("/proc/self/fd/{}/{}", place.parent.get(), place.name))) {
      throw SystemError(errno, "remove " + path);
    }
  }

  std::vector<Omission> finish() {
    auto top = folders_.extract(".");
    // Deepest first, since a folder's mode may bar the way to those below it.
    for (; !folders_.empty(); folders_.erase(std::prev(folders_.end()))) {
      const auto& [path, state] = *folders_.rbegin();
      const std::optional<FileState> present = state_of(path);
      if (present && present->kind == FileKind::directory) set_attributes(locate(path), state);
    }
    if (top) set_attributes(locate("."), top.mapped());
    return std::move(omissions_);
  }

 private:
  static std::string_view parent_of(std::string_view path) {
    return parent_path(path).empty() ? "." : parent_path(path);
  }

  DirectoryEntry locate(const std::string& path) const {
    require_plain(path);
    Fd parent = open_beneath(root_.get(), std::string(parent_of(path)), O_PATH | O_DIRECTORY);
    if (!parent && errno != ENOENT && errno != ENOTDIR && errno != ELOOP) {
      throw SystemError(errno, "open the folder of " + path);
    }
    return {.parent = std::move(parent), .name = std::string(base_name(path)), .path = path};
  }

  std::optional<FileState> state_of(const std::string& path) const {
    const DirectoryEntry place = locate(path);
    return place.parent ? stat_file(place.parent.get(), place.name) : std::nullopt;
  }

  /// Makes a read-only folder writable until `finish`.
  void unlock(const std::string& path) {
    const std::optional<FileState> present = state_of(path);
    if (!present || (present->mode & S_IRWXU) == S_IRWXU) return;
    folders_.try_emplace(path, *present);
    const DirectoryEntry place = locate(path);
    must([&] { return ::fchmodat(place.parent.get(), place.name.c_str(), S_IRWXU, AT_SYMLINK_NOFOLLOW); },
         "make {} writable", path);
  }

  void make_file(const DirectoryEntry& place, const FileState& state, const Fd& lent) {
    if (state.kind == FileKind::regular) {
      const Fd file = try_open_at(place.parent.get(), place.name, O_WRONLY | O_CREAT | O_EXCL);
      if (!file) throw SystemError(errno, "create " + place.path);
      return write_content(file, place.path, state, lent);
    }
    make_special_file(place, state);
  }

  void write_content(const Fd& file, const std::string& path, const FileState& state, const Fd& lent) {
    fill_file(file, path, state, [&](const ByteSink& write) {
      lent ? read_whole_file(lent.get(), write) : store_.read_content(*state.content, write);
    });
  }

  void omit(const std::string& path, const std::string& reason) { omissions_.push_back({path, reason}); }

  Store& store_;
  Lender lender_;
  Fd root_;
  std::map<std::string, FileState> folders_;
  std::unordered_map<ObjectId, std::string> first_names_;
  std::vector<Omission> omissions_;
};

}  // namespace

std::vector<Omission> restore_workspace(Store& store, const Snapshot& entries, const std::string& directory,
                                        const SnapshotProgress& progress, const Lender& lender) {
  require_room(open_file(directory, O_PATH | O_DIRECTORY).get(), room_for(entries));
  TreeWriter writer(store, directory, lender);
  uint64_t files = 0;
  uint64_t bytes = 0;
  for (const SnapshotEntry& entry : entries) {
    writer.create(entry.path, entry.file, entry.state);
    if (entry.state.content) bytes += entry.state.content->size;
    if (progress) progress(++files, bytes);
  }
  return writer.finish();
}

std::vector<Omission> apply_changes(Store& store, const std::vector<FileChange>& changes, const std::string& workspace,
                                    const std::string& directory, const Lender& lender) {
  TreeWriter writer(store, directory, lender);
  for (const FileChange& change : changes) {
    const std::string& gone = change.after ? change.from : change.path;
    if (is_within(gone, workspace)) writer.remove(std::string(relative_path(gone, workspace)));
  }
  for (const FileChange& change : changes) {
    if (!change.after || !is_within(change.path, workspace)) continue;
    const std::string path(relative_path(change.path, workspace));
    if (change.kind == ChangeKind::attributes || change.kind == ChangeKind::touched) {
      writer.update(path, change.file, *change.after);
    } else if (is_edit_in_place(change)) {
      writer.rewrite(path, change.file, *change.after);
    } else {
      writer.replace(path, change.file, *change.after);
    }
  }
  return writer.finish();
}

}  // namespace backtrail
