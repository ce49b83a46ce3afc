// One command on many runs: here or on a cluster, retried where it was lost, and resumed where it was interrupted.
#pragma once

#include <optional>

#include "cli/command.h"
#include "cli/sweep/task.h"

namespace backtrail::sweep {

/// `parameters`, and --executor, --sbatch, --listen and --retries. The command declares RUN..., the options that select
/// runs, --jobs and --force.
std::vector<Parameter> with_executor_options(std::vector<Parameter> parameters);
bool wants_slurm(const Arguments& arguments);

/// `words`, and those of `options` that the user gave, with their values.
std::vector<std::string> with_given_options(std::vector<std::string> words, const Arguments& arguments,
                                            std::initializer_list<std::string_view> options);

struct Sweep {
  std::string id;
  std::vector<RunSummary> runs;
  Results results;     ///< A run that has none was lost every time, or not reached.
  size_t resumed = 0;  ///< How many results an earlier sitting left.
  size_t retried = 0;
  int signal = 0;  ///< That interrupted it.

  bool is_complete() const;
};

/// `jobs` is how many tasks may run at once. Until the sweep is complete, the same command goes on with it.
Sweep carry_out(Store& store, const Arguments& arguments, std::vector<RunSummary> runs, std::vector<std::string> words,
                std::optional<size_t> jobs);

}  // namespace backtrail::sweep
