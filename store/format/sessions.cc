#include "store/format/sessions.h"

#include <sys/file.h>

#include <vector>

#include "base/error.h"
#include "base/files.h"
#include "store/layout.h"

namespace backtrail {
namespace {

Fd lock_directory(const std::string& path) {
  Fd directory = open_file(path, O_RDONLY | O_DIRECTORY);
  must([&] { return ::flock(directory.get(), LOCK_EX); }, "lock {}", path);
  return directory;
}

/// Locks the folders of dead sessions, so that the caller alone removes them.
std::vector<std::pair<std::string, Fd>> claim_litter(const std::string& store) {
  const Fd sessions = lock_directory(sessions_directory(store));
  std::vector<std::pair<std::string, Fd>> litter;
  for (const std::string& name : list_directory(sessions.get())) {
    Fd directory = try_open_at(sessions.get(), name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
    if (directory && ::flock(directory.get(), LOCK_EX | LOCK_NB) == 0) litter.emplace_back(name, std::move(directory));
  }
  return litter;
}

}  // namespace

Fd make_session_directory(const std::string& store, const std::string& run) {
  make_directories(sessions_directory(store), 0700);
  // Keeps others from taking the new folder for litter before it is locked.
  const Fd sessions = lock_directory(sessions_directory(store));
  make_directories(session_directory(store, run));
  return lock_directory(session_directory(store, run));
}

void clear_dead_sessions(const std::string& store) {
  if (!is_directory(sessions_directory(store))) return;
  for (const auto& [name, lock] : claim_litter(store)) remove_tree(session_directory(store, name));
}

}  // namespace backtrail
