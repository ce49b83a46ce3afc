// What Claude Code and Codex tell their hooks.
//
// A run's hook is a command that does nothing. The recorder sees the agent start it, and reads its input while it
// waits, and answers in its place. So the container needs no way out to the recorder, and no tool call can pose as a
// hook.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "recorder/agent/kind.h"

namespace backtrail::recorder {

/// The system-wide files, by path, that install the hooks in a container. The host's own hooks there are kept.
std::map<std::string, std::string> hook_files(AgentKind kind);

bool is_hook_command(const std::vector<std::string>& argv);

struct HookMessage {
  enum class Kind { other, prompt, before_call, after_call, end_of_turn };

  Kind kind = Kind::other;
  std::string event;          ///< The agent's name for it.
  event::ActionStarted call;  ///< Of any message, `agent`. Of a call, all but `argv`.
  std::string parent_call;    ///< The id of a shell call that turned out to be this one.
  std::string text;           ///< The prompt, the call's result or the agent's last words.
  bool has_failed = false;
  int exit_code = 0;
};

/// Empty if the text is no JSON object.
std::optional<HookMessage> parse_hook(AgentKind kind, const std::string& text);

}  // namespace backtrail::recorder
