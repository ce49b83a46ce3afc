#include "base/error.h"
#include "cli/live_run.h"
#include "cli/run_action.h"
#include "recorder/session/protocol.h"

namespace backtrail {
namespace {

int execute(const Arguments& arguments) {
  if (arguments.has("-c") == arguments.has("ARGV")) {
    throw Error("exec takes one of -c SCRIPT and -- ARGV...", "for example: backtrail exec last -c 'make test'");
  }
  event::ActionStarted call = arguments.has("-c") ? recorder::script_call(arguments.value("-c"))
                                                  : recorder::program_call(arguments.values("ARGV"));
  call.timeout = arguments.seconds("--timeout").value_or(0);
  if (arguments.has("--atomic")) call.undo = event::Undo::unless_it_succeeds;
  if (arguments.has("--dry-run")) call.undo = event::Undo::always;
  call.stage = arguments.value("--stage");
  return run_action(arguments.store(), find_live_run(arguments), std::move(call));
}

}  // namespace

Command exec_command() {
  return {.name = "exec",
          .summary = "Run one action in a live run",
          .details =
              "Input, output and exit status pass through. 124 means timed out, 125 that backtrail failed, and\n"
              "126 that the policy blocked the action.",
          .example = "backtrail exec \"$run\" --timeout 60 -c 'make test'",
          .parameters = {run_parameter(), option("-c", "SCRIPT", "Run this with bash, in the workspace"),
                         option("--timeout", "S", "Kill the action's whole process tree after S seconds"),
                         flag("--atomic", "Undo its changes to the workspace unless it succeeds"),
                         flag("--dry-run", "Print the diff of its changes to the workspace, and undo them"),
                         option("--stage", "NAME", "Run with the lesser rights of this stage of the policy"),
                         trailing("ARGV", "Run this program, with no shell")},
          .handler = execute,
          .error_status = exit_our_failure};
}

}  // namespace backtrail
