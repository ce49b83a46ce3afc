#include "store/file_tree.h"

#include "base/overloaded.h"
#include "base/path.h"
#include "store/rename_bounds.h"

namespace backtrail {
namespace {

std::string prefix_of_entries(std::string_view directory) { return join_path(directory, ""); }

}  // namespace

FileTree::FileTree(const std::string& workspace, const Snapshot& snapshot) {
  files_.reserve(snapshot.size());
  for (const SnapshotEntry& entry : snapshot) {
    files_[entry.file].state = entry.state;
    link(entry.path == "." ? workspace : join_path(workspace, entry.path), entry.file);
  }
}

void FileTree::apply(const EventBody& body) {
  std::visit(Overloaded{
                 [&](const event::FileFound& found) {
                   files_[found.file].state = found.state;
                   if (!found.path.empty()) link(found.path, found.file);
                 },
                 [&](const event::FileChanged& changed) { files_[changed.file].state = changed.state; },
                 [&](const event::Linked& linked) { link(linked.path, linked.file); },
                 [&](const event::Unlinked& unlinked) { unlink(unlinked.path); },
                 [&](const event::Renamed& renamed) { rename(renamed); },
                 [](const auto&) {},
             },
             body);
}

ObjectId FileTree::at(std::string_view path) const {
  const auto found = names_.find(path);
  return found == names_.end() ? 0 : found->second;
}

const FileTree::File* FileTree::find(ObjectId file) const {
  const auto found = files_.find(file);
  return found == files_.end() ? nullptr : &found->second;
}

std::vector<FileTree::Entry> FileTree::subtree(std::string_view directory) const {
  std::vector<Entry> entries;
  if (const ObjectId top = at(directory)) entries.push_back({std::string(directory), top});
  const std::string prefix = prefix_of_entries(directory);
  for (auto next = names_.upper_bound(prefix); next != names_.end() && next->first.starts_with(prefix); ++next) {
    entries.push_back({next->first, next->second});
  }
  return entries;
}

std::vector<FileTree::Entry> FileTree::children(std::string_view directory) const {
  std::vector<Entry> entries;
  const std::string prefix = prefix_of_entries(directory);
  auto next = names_.upper_bound(prefix);
  while (next != names_.end() && next->first.starts_with(prefix)) {
    const size_t slash = next->first.find('/', prefix.size());
    if (slash == std::string::npos) {
      entries.push_back({next->first, next->second});
      ++next;
    } else {
      next = names_.lower_bound(next->first.substr(0, slash) + static_cast<char>('/' + 1));  // Past that subtree.
    }
  }
  return entries;
}

void FileTree::link(const std::string& path, ObjectId file) {
  unlink(path);
  names_.emplace(path, file);
  files_[file].names.push_back(path);
}

void FileTree::unlink(const std::string& path) {
  const auto found = names_.find(path);
  if (found == names_.end()) return;
  std::erase(files_[found->second].names, path);
  names_.erase(found);
}

void FileTree::rename(const event::Renamed& renamed) {
  if (is_impossible_exchange(renamed)) return;
  require_modest_rename(*this, renamed);
  const std::vector<Entry> moved = subtree(renamed.from);
  const std::vector<Entry> displaced = subtree(renamed.to);
  for (const Entry& entry : moved) unlink(entry.path);
  for (const Entry& entry : displaced) unlink(entry.path);
  for (const Entry& entry : moved) link(renamed.to + entry.path.substr(renamed.from.size()), entry.file);
  if (!renamed.exchanged) return;
  for (const Entry& entry : displaced) link(renamed.from + entry.path.substr(renamed.to.size()), entry.file);
}

}  // namespace backtrail
