// A place in the file system as a recorded thread sees it, and a way for the recorder to reach it.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/fd.h"
#include "store/event.h"

namespace backtrail::recorder {

struct Location {
  /// Absolute, with links resolved. Empty for what has no name, or one too long for the kernel to report.
  std::string path;
  std::shared_ptr<const Fd> directory;
  std::string name;  ///< Relative to `directory`. Empty for that directory itself.
  /// Whether `name` is one of /proc's links to an open file, which `path` then only describes.
  bool is_descriptor = false;
  std::optional<FileState> state;  ///< At the last look. Empty if nothing was there.
  /// Whether the way led through a descriptor or directory of another process, which can swap those unseen.
  bool rests_on_others = false;

  /// The same place, looked at again.
  Location again() const;
  /// An O_PATH descriptor, which goes on meaning this file whatever happens to the name.
  Fd pin() const;
  /// The directory that holds it, newly looked at.
  Location parent() const;
};

/// The place of `path` below `root`, through no links.
Location locate(int root, const std::string& path);
/// The file behind a pinned descriptor.
Location locate(Fd pinned, std::string path);

/// Whether the kernel makes the file up when it is read.
bool is_kernel_view(std::string_view path);

/// One life of an inode. Numbers are used again, but not with the same birth time.
struct Identity {
  uint64_t device = 0;
  uint64_t inode = 0;
  Nanoseconds born = 0;

  explicit Identity(const FileState& state) : device(state.device), inode(state.inode), born(state.born) {}
  auto operator<=>(const Identity&) const = default;

  struct Hash {
    size_t operator()(const Identity& identity) const { return identity.inode * 31 + identity.device; }
  };
};

}  // namespace backtrail::recorder
