#include "recorder/container/mounts.h"

#include <sys/mount.h>
#include <sys/stat.h>

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "base/text.h"
#include "store/file_state.h"

namespace backtrail::recorder {
namespace {

struct MountEntry {
  std::string device;
  std::string root;  ///< The folder of the file system that it shows.
  std::string point;
};

/// The kernel writes blanks and backslashes as a backslash and three octal digits.
std::string unescape_mount_path(std::string_view text) {
  std::string path;
  while (!text.empty()) {
    const char next = take_front(text, 1)[0];
    path += next == '\\' ? static_cast<char>(std::stoi(std::string(take_front(text, 3)), nullptr, 8)) : next;
  }
  return path;
}

std::vector<MountEntry> mount_entries() {
  const std::string table = read_file("/proc/self/mountinfo");
  std::vector<MountEntry> entries;
  for (const std::string_view line : split(table, '\n')) {
    const std::vector<std::string_view> words = split(line, ' ');
    if (words.size() > 4)
      entries.push_back({std::string(words[2]), unescape_mount_path(words[3]), unescape_mount_path(words[4])});
  }
  return entries;
}

/// `path`, which lies within `from`, as it would be if that were `to`.
std::string rebased(const std::string& path, const std::string& from, const std::string& to) {
  return normal_path(join_path(to, relative_path(path, from)));
}

}  // namespace

std::vector<std::string> mount_points() {
  std::vector<std::string> points;
  for (MountEntry& entry : mount_entries()) points.push_back(std::move(entry.point));
  return points;
}

std::vector<std::string> paths_to(const std::string& directory) {
  std::vector<std::string> paths{directory};
  const std::optional<FileState> original = stat_file(AT_FDCWD, directory);
  const std::vector<MountEntry> entries = mount_entries();
  for (const MountEntry& holder : entries) {
    if (!original || !holder.root.starts_with('/') || !is_within(directory, holder.point)) continue;
    const std::string inner = rebased(directory, holder.point, holder.root);
    for (const MountEntry& other : entries) {
      if (other.device != holder.device || !is_within(inner, other.root)) continue;
      std::string path = rebased(inner, other.root, other.point);
      const std::optional<FileState> found = stat_file(AT_FDCWD, path);
      const bool is_same = found && found->device == original->device && found->inode == original->inode;
      if (is_same && std::ranges::count(paths, path) == 0) paths.push_back(std::move(path));
    }
  }
  return paths;
}

void mount_new(const char* type, const std::string& target, unsigned long flags, const std::string& options) {
  make_directories(target);
  must([&] { return ::mount(type, target.c_str(), type, flags, options.c_str()); }, "mount {} on {}", type, target);
}

Fd clone_tree(const std::string& source, Access access) {
  Fd tree(
      must([&] { return ::open_tree(AT_FDCWD, source.c_str(), OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE); },
           "show {} in the container", source));
  if (access == Access::read_only) {
    mount_attr change{.attr_set = MOUNT_ATTR_RDONLY};
    must([&] { return ::mount_setattr(tree.get(), "", AT_EMPTY_PATH | AT_RECURSIVE, &change, sizeof change); },
         "make {} read-only", source);
  }
  return tree;
}

void attach_tree(const Fd& tree, const std::string& target) {
  struct stat status{};
  must([&] { return ::fstat(tree.get(), &status); }, "inspect what goes on {}", target);
  if (S_ISDIR(status.st_mode)) {
    make_directories(target);
  } else if (::stat(target.c_str(), &status) != 0) {
    make_directories(std::string(parent_path(target)));
    write_file(target, "");
  }
  constexpr unsigned flags = MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_SYMLINKS;
  must([&] { return ::move_mount(tree.get(), "", AT_FDCWD, target.c_str(), flags); }, "mount on {}", target);
}

}  // namespace backtrail::recorder
