// A sweep runs one command on each of many runs. A task is that command on one run, and its result is a note about it.
#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "store/store.h"

namespace backtrail::sweep {

/// What the tasks of a sweep have in common.
struct Chore {
  std::string sweep;               ///< Its id, which stays when it is resumed.
  std::string sitting;             ///< New for each command that works on it.
  std::vector<std::string> words;  ///< The command and its options, without the run.
};

struct Result {
  int status = 0;
  std::string summary;  ///< A JSON object: the command's own, without its long parts. Empty after an error.
  std::string error;

  bool is_error() const { return summary.empty(); }
};

/// By run.
using Results = std::map<std::string, Result>;

/// Errors of earlier sittings are left out, so that those tasks are tried again.
Results stored_results(Store& store, const Chore& chore);

/// Lets the one who waits for tasks be interrupted, and show how far they are.
struct Oversight {
  int interruption = -1;  ///< Becomes readable when the tasks should stop.
  std::function<void(size_t finished)> progress;
};

/// Runs the tasks here, `jobs` at once, and stores their results. One that is killed leaves none.
void run_tasks(Store& store, const Chore& chore, std::span<const std::string> runs, size_t jobs,
               const Oversight& oversight = {});

}  // namespace backtrail::sweep
