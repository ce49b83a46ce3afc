// A sweep's tasks as a Slurm job array. Slurm does all the scheduling.
#pragma once

#include "cli/sweep/task.h"

namespace backtrail::sweep {

/// Holds a job's ticket to the store, in hex.
constexpr const char* ticket_variable = "BACKTRAIL_TICKET";

struct SlurmOptions {
  std::vector<std::string> sbatch;  ///< The user's own options, which outrank ours.
  size_t most_at_once = 0;          ///< 0 leaves it to Slurm.
  std::string listen;               ///< HOST:PORT, where tasks on other hosts find the store. Empty for any port.
};

/// Submits the tasks, serves the store to them, and returns once the job has left the queue. An interruption cancels
/// the job. So does the next sitting, if this one is killed.
void run_on_slurm(Store& store, const Chore& chore, std::span<const std::string> runs, const SlurmOptions& options,
                  const Oversight& oversight);

}  // namespace backtrail::sweep
