// The kernel's mount calls, with errors that name the place.
#pragma once

#include <string>
#include <vector>

#include "base/fd.h"

namespace backtrail::recorder {

/// Every mount point of the caller's namespace.
std::vector<std::string> mount_points();

/// Every path that leads to a directory without a link: its own, and those through other mounts of its file system.
std::vector<std::string> paths_to(const std::string& directory);

/// Mounts a new file system, making `target` if need be.
void mount_new(const char* type, const std::string& target, unsigned long flags, const std::string& options = {});

enum class Access { read_only, writable };

/// A copy of the mounts at and below `source`, attached nowhere yet.
Fd clone_tree(const std::string& source, Access access);
/// Attaches such a copy, making `target` as a directory or a file if need be.
void attach_tree(const Fd& tree, const std::string& target);

inline void bind_mount(const std::string& source, const std::string& target, Access access) {
  attach_tree(clone_tree(source, access), target);
}

}  // namespace backtrail::recorder
