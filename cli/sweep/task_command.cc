// What one element of a Slurm job array runs.
#include <unistd.h>

#include <csignal>
#include <optional>

#include "analysis/content/decodings.h"
#include "base/error.h"
#include "base/path.h"
#include "base/poller.h"
#include "base/temporary_folder.h"
#include "cli/command.h"
#include "cli/sweep/slurm.h"
#include "store/format/directory.h"
#include "store/remote/invitations.h"

namespace backtrail {
namespace {

/// Leaves it to none of the programs that tasks start.
remote::Ticket take_job_ticket() {
  const char* hex = ::getenv(sweep::ticket_variable);
  const std::string text = from_hex(hex == nullptr ? "" : hex);
  ::unsetenv(sweep::ticket_variable);
  return remote::parse_ticket(text, "the job's ticket");
}

/// A joined store in the node's scratch space. The replays of other tasks can see into that, but never into /tmp.
class TaskStore {
 public:
  explicit TaskStore(const remote::Ticket& ticket) {
    remote::join_store(keys_.path(), ticket);
    create_store(path());
    for (const char* name : {store_file::public_key, remote::ticket_file}) {
      const std::string link = join_path(path(), name);
      must([&] { return ::symlink(join_path(keys_.path(), name).c_str(), link.c_str()); }, "create {}", link);
    }
  }

  const std::string& path() const { return scratch_.path(); }

 private:
  TemporaryDirectory keys_{"/tmp/backtrail-ticket-"};
  TemporaryDirectory scratch_{join_path(temporary_folder(), "backtrail-task-")};
};

int run_element(const Arguments& arguments) {
  if (!arguments.has("COMMAND") || !arguments.has("--sweep"))
    throw Error("`task` is for the jobs that a sweep submits");
  // Slurm ends a job with SIGTERM, and the joined store should still be removed.
  const Fd interruption = catch_signals({SIGINT, SIGTERM});
  const remote::Ticket ticket = take_job_ticket();
  std::optional<TaskStore> joined;
  if (arguments.value("--host") != remote::own_host_name()) joined.emplace(ticket);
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
      .parameters = {option("--host", "NAME", "Where the store is. Any other host joins it with the job's ticket"),
                     option("--sweep", "ID", "The sweep"), option("--sitting", "ID", "The command that waits for it"),
                     repeated_option("--run", "ID", "A run to work on"),
                     trailing("COMMAND", "What to do with each run")},
      .handler = run_element,
      .hidden = true};
}

}  // namespace backtrail
