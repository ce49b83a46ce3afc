#include "recorder/image/tree_builder.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>

#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "base/text.h"
#include "store/file_state.h"
#include "store/writing/file.h"

namespace backtrail::recorder {
namespace {

constexpr uint64_t most_entries = 4'000'000;
constexpr uint64_t most_bytes = uint64_t{256} << 30;
constexpr int deepest_directory = 256;
constexpr uint64_t large_file = uint64_t{16} << 20;

/// Absolute within the tree.
std::string tree_path(const std::string& spelled) {
  if (spelled.size() >= PATH_MAX) throw Error(fmt::format("a path is over {} bytes long", PATH_MAX - 1));
  const std::vector<std::string_view> names = split(spelled, '/');
  if (std::ranges::count(names, "..") > 0) {
    throw Error(fmt::format("the path {} has .. in it", spelled), "no honest image does: do not trust this one");
  }
  if (std::ranges::any_of(names, [](std::string_view name) { return name.size() > NAME_MAX; })) {
    throw Error(fmt::format("a file's name is over {} bytes long", NAME_MAX));
  }
  return normal_path(spelled);
}

uint64_t inode_of(int directory, const std::string& name = {}) {
  const std::optional<FileState> state = stat_file(directory, name);
  if (!state) throw SystemError(errno, "inspect an unpacked file");
  return state->inode;
}

Fd open_child(int parent, const std::string& name) {
  return try_open_at(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
}

void clear_place(int parent, const std::string& name, const std::string& path) {
  if (!remove_tree(fmt::format("/proc/self/fd/{}/{}", parent, name))) throw SystemError(errno, "replace " + path);
}

/// `name` was made by us as a file of the state's kind, so it is a link only if the state says so.
void set_attributes(int parent, const std::string& name, const FileState& state) {
  const bool owned = ::fchownat(parent, name.c_str(), state.uid, state.gid, AT_SYMLINK_NOFOLLOW) == 0;
  const std::array times{to_timespec(state.modified), to_timespec(state.modified)};
  ::utimensat(parent, name.c_str(), times.data(), AT_SYMLINK_NOFOLLOW);
  if (state.kind == FileKind::symlink) return;
  // A program must not come to run as someone whom the image did not name.
  const mode_t mode = owned || state.kind == FileKind::directory ? state.mode : state.mode & ~(S_ISUID | S_ISGID);
  must([&] { return ::fchmodat(parent, name.c_str(), mode, 0); }, "set the mode of {}", name);
}

}  // namespace

TreeBuilder::TreeBuilder(const std::string& directory, const ImageProgress& progress) : progress_(progress) {
  must([&] { return ::mkdir(directory.c_str(), 0700); }, "make {}", directory);
  root_ = open_file(directory, O_RDONLY | O_DIRECTORY);
  directories_[inode_of(root_.get())] = {};
}

void TreeBuilder::add(const TarEntry& entry, const ByteSource& content) {
  const std::string path = tree_path(entry.path);
  const FileKind kind = entry.same_file.empty() ? entry.state.kind : FileKind::regular;
  count(1, entry.state.size);
  if (path == "/") {
    if (kind != FileKind::directory) throw Error("its root is not a directory");
    directories_.at(inode_of(root_.get())).state = entry.state;
    return;
  }
  const Fd parent = reach_directory(std::string(parent_path(path)));
  const std::string name(base_name(path));
  const bool is_left_out = kind == FileKind::device || kind == FileKind::socket;
  if (!is_left_out) in_layer_.emplace(inode_of(parent.get()), name);
  const std::optional<FileState> before = stat_file(parent.get(), name);
  const bool stays = before && before->kind == FileKind::directory && kind == FileKind::directory;
  if (before && !stays) clear_place(parent.get(), name, path);

  if (!entry.same_file.empty()) {
    make_hard_link(parent.get(), name, entry);
  } else if (kind == FileKind::directory) {
    if (!stays) make_directory(parent.get(), name);
    directories_.at(inode_of(parent.get(), name)).state = entry.state;
  } else if (!is_left_out) {
    make_file(parent.get(), name, entry, content);
  }
}

Fd TreeBuilder::reach_directory(const std::string& path) {
  if (Fd directory = open_in_root(root_.get(), path, O_PATH | O_DIRECTORY)) return directory;
  if (errno != ENOENT || path == "/") throw SystemError(errno, "unpack into " + path);
  const Fd parent = reach_directory(std::string(parent_path(path)));
  const std::string name(base_name(path));
  if (const std::optional<std::string> target = read_link(parent.get(), name)) {
    throw Error(fmt::format("it has files below {}, a link to {}, which it lacks", path, *target));
  }
  count(1, 0);
  make_directory(parent.get(), name);
  return open_child(parent.get(), name);
}

void TreeBuilder::make_directory(int parent, const std::string& name) {
  const int depth = directories_.at(inode_of(parent)).depth + 1;
  if (depth > deepest_directory) throw Error(fmt::format("its folders are over {} deep", deepest_directory));
  must([&] { return ::mkdirat(parent, name.c_str(), 0700); }, "make the folder {}", name);
  directories_[inode_of(parent, name)] = {.depth = depth};
}

void TreeBuilder::make_file(int parent, const std::string& name, const TarEntry& entry, const ByteSource& content) {
  if (entry.state.kind == FileKind::symlink) {
    must([&] { return ::symlinkat(entry.state.target.c_str(), parent, name.c_str()); }, "make {}", entry.path);
  } else if (entry.state.kind == FileKind::fifo) {
    must([&] { return ::mkfifoat(parent, name.c_str(), 0600); }, "make {}", entry.path);
  } else {
    if (entry.state.size > large_file) require_room(parent, entry.state.size);
    const Fd file = try_open_at(parent, name, O_WRONLY | O_CREAT | O_EXCL);
    if (!file) throw SystemError(errno, "make " + entry.path);
    drain(content, [&](std::string_view piece) {
      write_all(file.get(), piece);
      count(0, 0);
    });
  }
  set_attributes(parent, name, entry.state);
}

void TreeBuilder::make_hard_link(int parent, const std::string& name, const TarEntry& entry) const {
  const std::string other = tree_path(entry.same_file);
  const std::string other_name(base_name(other));
  const Fd other_parent = open_in_root(root_.get(), std::string(parent_path(other)), O_PATH | O_DIRECTORY);
  if (!other_parent || ::linkat(other_parent.get(), other_name.c_str(), parent, name.c_str(), 0) != 0) {
    throw SystemError(errno, fmt::format("make {} a hard link to the image's {}", entry.path, other));
  }
}

void TreeBuilder::remove_lower(const std::string& path) {
  const std::string place = tree_path(path);
  const Fd parent = open_in_root(root_.get(), std::string(parent_path(place)), O_PATH | O_DIRECTORY);
  if (parent) prune(parent.get(), std::string(base_name(place)));
}

void TreeBuilder::remove_lower_below(const std::string& directory) {
  const Fd folder = open_in_root(root_.get(), tree_path(directory), O_RDONLY | O_DIRECTORY);
  if (!folder) return;
  for (const std::string& name : list_directory(folder.get())) prune(folder.get(), name);
}

void TreeBuilder::prune(int parent, const std::string& name) {
  count(1, 0);  // Or else each of a million whiteouts could go through a million files.
  const Fd directory = open_child(parent, name);
  if (directory) {
    for (const std::string& child : list_directory(directory.get())) prune(directory.get(), child);
  }
  if (in_layer_.contains({inode_of(parent), name})) return;
  // A directory that is not empty by now holds something of this layer's.
  if (::unlinkat(parent, name.c_str(), directory ? AT_REMOVEDIR : 0) != 0 && errno != ENOENT && errno != ENOTEMPTY) {
    throw SystemError(errno, "remove " + name);
  }
}

void TreeBuilder::finish() { finish_directory(root_.get(), "."); }

void TreeBuilder::finish_directory(int parent, const std::string& name) {
  const Fd directory = open_child(parent, name);
  if (!directory) return;
  for (const std::string& child : list_directory(directory.get())) finish_directory(directory.get(), child);
  set_attributes(parent, name, directories_.at(inode_of(directory.get())).state);
}

void TreeBuilder::count(uint64_t entries, uint64_t bytes) {
  if (entries > most_entries - entries_) throw Error(fmt::format("it has over {} files", most_entries));
  if (bytes > most_bytes - bytes_) throw Error(fmt::format("it unpacks to over {} GiB", most_bytes >> 30));
  entries_ += entries;
  bytes_ += bytes;
  progress_(fmt::format("{} files, {} MiB", entries_, bytes_ >> 20));
}

}  // namespace backtrail::recorder
