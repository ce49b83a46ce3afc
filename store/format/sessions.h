// The folders of live runs. Each is locked for as long as its recorder lives, so one that nobody has locked is litter.
#pragma once

#include <string>

#include "base/fd.h"

namespace backtrail {

/// Makes the run's folder, and returns its lock.
Fd make_session_directory(const std::string& store, const std::string& run);

/// Removes the folders of recorders that have died. Many processes may call this at once.
void clear_dead_sessions(const std::string& store);

}  // namespace backtrail
