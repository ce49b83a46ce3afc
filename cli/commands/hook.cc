#include <unistd.h>

#include "base/fd.h"
#include "cli/command.h"
#include "cli/terminal.h"

namespace backtrail {
namespace {

// In a recorded agent, the recorder has read the input before this program starts: see recorder/agent/hooks.h.
int receive_hook(const Arguments& /*arguments*/) {
  bool is_unheard = ::isatty(STDIN_FILENO) != 0;
  if (!is_unheard) read_to_end(STDIN_FILENO, [&](std::string_view) { is_unheard = true; });
  if (is_unheard) complain("this hook call was not recorded", "start the agent with `backtrail record -- AGENT`");
  return exit_yes;
}

}  // namespace

Command hook_command() {
  return {
      .name = "hook",
      .summary = "Receive a hook call from Claude Code or Codex",
      .details =
          "`record -- claude` and `record -- codex` install their own hooks. With --no-container they cannot, so name\n"
          "this command in the agent's settings. Only a policy blocks a call. Outside a recording it stores nothing.",
      .example = "backtrail hook < call.json",
      .handler = receive_hook,
      .error_status = exit_no};  // To both agents, 2 means that the call is to be blocked.
}

}  // namespace backtrail
