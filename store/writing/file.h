// Giving one real file its recorded content and attributes. Nothing here follows a symbolic link.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/fd.h"
#include "store/event.h"

namespace backtrail {

/// A name in an open directory.
struct DirectoryEntry {
  Fd parent;  ///< Empty if the path to it is missing, or leads through a link.
  std::string name;
  std::string path;  ///< For messages.
};

/// Why such a file cannot be made from the store, if it cannot.
std::optional<std::string> reason_to_omit(const FileState& state);

/// Throws if the file system of `directory` has less than `bytes` free, so that a small file that stands for a huge one
/// is refused before it has filled the disk.
void require_room(int directory, uint64_t bytes);

/// Writes what `source` gives into an empty file, from start to end, with holes if the recorded one had any.
void fill_file(const Fd& file, const std::string& path, const FileState& state,
               const std::function<void(const ByteSink&)>& source);
/// Makes a symbolic link, a FIFO or a socket.
void make_special_file(const DirectoryEntry& entry, const FileState& state);
void make_hard_link(const DirectoryEntry& existing, const DirectoryEntry& entry);
/// Mode and times, and the owner as far as the caller may give files away.
void set_attributes(const DirectoryEntry& entry, const FileState& state);

}  // namespace backtrail
