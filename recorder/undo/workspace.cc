#include "recorder/undo/workspace.h"

#include <sys/stat.h>

#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "store/file_state.h"

namespace backtrail::undo {
namespace {

using recorder::Identity;

/// Leads to the very file that is pinned, whatever has become of its name.
std::string pinned_path(const Fd& pinned) { return fmt::format("/proc/self/fd/{}", pinned.get()); }

}  // namespace

Workspace::Workspace(Fd root, std::string path, const std::string& run)
    : root_(std::move(root)), path_(std::move(path)), parking_(join_path(path_, ".backtrail-undo-" + run)) {}

Workspace::~Workspace() {
  for (const auto& [identity, unlocked] : unlocked_) ::chmod(pinned_path(unlocked.folder).c_str(), unlocked.mode);
}

Fd Workspace::open_folder(const std::string& path, int access) {
  const auto reach = [&] {
    if (path == path_) return duplicate(root_.get());
    return open_beneath(root_.get(), std::string(relative_path(path, path_)), O_PATH | O_DIRECTORY);
  };
  Fd folder = reach();
  if (!folder && errno == EACCES && open_folder(std::string(parent_path(path)), X_OK)) folder = reach();
  if (!folder && errno != ENOENT && errno != ENOTDIR && errno != ELOOP) throw SystemError(errno, "open " + path);
  if (!folder || ::faccessat(folder.get(), ".", access, AT_EACCESS) == 0 || errno != EACCES) return folder;
  const FileState state = stat_file(folder.get(), "").value();
  if (::chmod(pinned_path(folder).c_str(), state.mode | S_IRWXU) == 0) {
    unlocked_.try_emplace(Identity(state), Unlocked{duplicate(folder.get()), state.mode});
  }
  return folder;
}

DirectoryEntry Workspace::entry_at(const std::string& path, int access) {
  if (path.find('\0') != std::string::npos || normal_path(path) != path || !is_within(path, path_)) {
    throw Error(fmt::format("the record names \"{}\", which is not a path within the workspace", path),
                "run `backtrail verify`: the run is damaged or forged");
  }
  if (path == path_) return {open_folder(path, X_OK), ".", path};
  return {open_folder(std::string(parent_path(path)), access), std::string(base_name(path)), path};
}

DirectoryEntry Workspace::entry_to_change(const std::string& path) {
  DirectoryEntry entry = entry_at(path, W_OK | X_OK);
  if (!entry.parent) throw SystemError(errno, "open the folder of " + path);
  return entry;
}

std::optional<FileState> Workspace::look(const std::string& path) {
  const DirectoryEntry entry = entry_at(path, X_OK);
  std::optional<FileState> state = entry.parent ? stat_file(entry.parent.get(), entry.name) : std::nullopt;
  if (!state && entry.parent && errno != ENOENT) throw SystemError(errno, "look at " + path);
  const auto unlocked = state ? unlocked_.find(Identity(*state)) : unlocked_.end();
  if (unlocked != unlocked_.end()) state->mode = unlocked->second.mode;
  return state;
}

std::vector<std::string> Workspace::list(const std::string& folder) {
  const Fd readable = reopen_for_reading(open_folder(folder, R_OK | X_OK).get());
  if (!readable) throw SystemError(errno, "list " + folder);
  return list_directory(readable.get());
}

Fd Workspace::open(const std::string& path, const FileState& seen, int flags) {
  const DirectoryEntry entry = entry_at(path, X_OK);
  const Fd pinned = try_open_at(entry.parent.get(), entry.name, O_PATH | O_NOFOLLOW);
  const std::optional<FileState> state = pinned ? stat_file(pinned.get(), "") : std::nullopt;
  if (!state || state->kind != FileKind::regular || Identity(*state) != Identity(seen)) {
    throw Error(fmt::format("{} was replaced while it was being put back", path));
  }
  const std::string link = pinned_path(pinned);
  if (Fd file = try_open_at(AT_FDCWD, link, flags | O_NONBLOCK)) return file;
  int error = errno;
  if (error == EACCES && ::chmod(link.c_str(), S_IRUSR | S_IWUSR) == 0) {
    Fd file = try_open_at(AT_FDCWD, link, flags | O_NONBLOCK);
    error = errno;
    ::chmod(link.c_str(), state->mode);
    if (file) return file;
  }
  throw SystemError(error, "open " + path);
}

void Workspace::give_attributes(const std::string& path, const FileState& state) {
  const DirectoryEntry entry = entry_at(path, X_OK);
  const std::optional<FileState> present = stat_file(entry.parent.get(), entry.name);
  if (!present || present->kind != state.kind) throw Error(fmt::format("{} has gone", path));
  const auto attributes = [](const FileState& each) { return std::tie(each.mode, each.uid, each.gid, each.modified); };
  if (attributes(*present) != attributes(state)) set_attributes(entry, state);
  unlocked_.erase(Identity(*present));
}

}  // namespace backtrail::undo
