// What one element of a Slurm job array runs.
#include <unistd.h>

#include <csignal>
#include <optional>

#include "base/error.h"
#include "base/path.h"
#include "base/poller.h"
#include "base/temporary_folder.h"
#include "cli/command.h"
#include "cli/sweep/task.h"
#include "store/remote/invitations.h"

namespace backtrail {
namespace {

int run_element(const Arguments& arguments) {
  if (!arguments.has("COMMAND") || !arguments.has("--sweep"))
    throw Error("`task` is for the jobs that a sweep submits");
  // Slurm ends a job with SIGTERM, and the joined store should still be removed.
  const Fd interruption = catch_signals({SIGINT, SIGTERM});
  std::optional<TemporaryDirectory> joined;
  if (arguments.value("--host") != remote::own_host_name()) {
    joined.emplace(join_path(temporary_folder(), "backtrail-task-"));
    remote::join_store(joined->path(), remote::parse_ticket(read_to_end(STDIN_FILENO), "the job's ticket"));
  }
  Store store(joined ? joined->path() : arguments.store());
  const sweep::Chore chore{arguments.value("--sweep"), arguments.value("--sitting"), arguments.values("COMMAND")};
  sweep::run_tasks(store, chore, arguments.values("--run"), 1, {.interruption = interruption.get()});
  return exit_yes;
}

}  // namespace

Command task_command() {
  return {
      .name = "task",
      .summary = "Run some tasks of a sweep, and store their results",
      .example = "backtrail replay --where mode=attack --executor slurm",
      .parameters = {option("--host", "NAME", "Where the store is. Any other host joins it with a ticket on stdin"),
                     option("--sweep", "ID", "The sweep"), option("--sitting", "ID", "The command that waits for it"),
                     repeated_option("--run", "ID", "A run to work on"),
                     trailing("COMMAND", "What to do with each run")},
      .handler = run_element,
      .hidden = true};
}

}  // namespace backtrail
