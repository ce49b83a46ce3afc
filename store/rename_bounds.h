// One short event renames any number of files, so a forged one could ask for any amount of memory.
#pragma once

#include <algorithm>
#include <climits>

#include "base/error.h"
#include "base/path.h"
#include "store/file_tree.h"

namespace backtrail {

/// The kernel refuses to exchange a folder with one inside it. In a FileTree that would multiply the files.
inline bool is_impossible_exchange(const event::Renamed& renamed) {
  const std::string from = join_path(renamed.from, "");
  const std::string to = join_path(renamed.to, "");
  return renamed.exchanged && (from.starts_with(to) || to.starts_with(from));
}

/// Throws if the rename would leave many files with paths longer than a system call can name.
inline void require_modest_rename(const FileTree& tree, const event::Renamed& renamed) {
  constexpr size_t always_modest = size_t{16} << 20;
  const auto [shorter, longer] = std::minmax({renamed.from.size(), renamed.to.size()});
  const bool lengthens = renamed.from.size() < renamed.to.size();
  if (shorter == longer || (!lengthens && !renamed.exchanged)) return;
  const std::vector<FileTree::Entry> moved = tree.subtree(lengthens ? renamed.from : renamed.to);
  size_t total = 0;
  for (const FileTree::Entry& entry : moved) total += entry.path.size() + longer - shorter;
  if (total <= std::max(always_modest, moved.size() * PATH_MAX)) return;
  throw Error(fmt::format("a rename gives {} files paths of over {} bytes each, on average", moved.size(), PATH_MAX));
}

}  // namespace backtrail
