#include "recorder/agent/hooks.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "base/fd.h"
#include "base/path.h"
#include "recorder/import/json_document.h"
#include "tools/meaning.h"

namespace backtrail::recorder {
namespace {

struct HookEvent {
  std::string_view name;
  HookMessage::Kind kind;
  bool is_claudes_only = false;
};

constexpr auto hook_events = std::to_array<HookEvent>({
    {"UserPromptSubmit", HookMessage::Kind::prompt},
    {"PreToolUse", HookMessage::Kind::before_call},
    {"PostToolUse", HookMessage::Kind::after_call},
    {"PostToolUseFailure", HookMessage::Kind::after_call, true},
    {"Stop", HookMessage::Kind::end_of_turn},
    {"SubagentStop", HookMessage::Kind::end_of_turn},
});

std::string hook_settings(AgentKind kind, JsonValue existing) {
  std::map<std::string_view, std::vector<std::string>> groups;
  for (const auto& [event, list] : existing["hooks"].members()) {
    for (const JsonValue group : list.items()) groups[event].push_back(group.spelling());
  }
  for (const HookEvent& event : hook_events) {
    if (event.is_claudes_only && kind != AgentKind::claude_code) continue;
    // A policy may hold a call for long, and an agent goes ahead once a hook has timed out.
    groups[event.name].emplace_back(
        R"({"hooks":[{"type":"command","command":"/bin/sh -c : backtrail hook","timeout":2000000}]})");
  }
  std::vector<std::string> members;
  members.reserve(groups.size());
  for (const auto& [event, list] : groups) members.push_back(fmt::format("\"{}\":[{}]", event, fmt::join(list, ",")));
  return fmt::format("{{\"hooks\":{{{}}}}}\n", fmt::join(members, ","));
}

/// Both agents begin a result with the status, where they give one.
int exit_code_in(std::string_view text, int otherwise) {
  for (const std::string_view opening : {"Exit code: ", "Exit code "}) {
    if (!text.starts_with(opening)) continue;
    std::from_chars(text.data() + opening.size(), text.data() + text.size(), otherwise);
    break;
  }
  return otherwise;
}

void read_result(JsonValue root, HookMessage& message) {
  message.has_failed = static_cast<bool>(root["error"]);
  const JsonValue response = root[message.has_failed ? "error" : "tool_response"];
  const JsonValue file = response["file"]["content"];
  if (response) message.text = (file.string() ? file : response).spelling();
  message.exit_code = exit_code_in(file.string() ? "" : message.text, message.has_failed ? 1 : 0);
}

}  // namespace

std::map<std::string, std::string> hook_files(AgentKind kind) {
  if (kind == AgentKind::other) return {};
  const std::string path =
      kind == AgentKind::codex ? "/etc/codex/hooks.json" : "/etc/claude-code/managed-settings.d/backtrail.json";
  const Fd file = try_open_at(AT_FDCWD, path, O_RDONLY);
  const JsonDocument existing(file ? read_to_end(file.get()) : "{}");
  return {{path, hook_settings(kind, existing.root())}};
}

bool is_hook_command(const std::vector<std::string>& argv) {
  return argv.size() >= 2 && argv.back() == "hook" && base_name(argv[argv.size() - 2]) == "backtrail";
}

std::optional<HookMessage> parse_hook(AgentKind kind, const std::string& text) {
  const JsonDocument document(text);
  const JsonValue root = document.root();
  if (root.members().empty()) return std::nullopt;
  const auto* event = std::ranges::find(hook_events, root["hook_event_name"].text(), &HookEvent::name);
  HookMessage message{.kind = event == hook_events.end() ? HookMessage::Kind::other : event->kind};
  event::ActionStarted& call = message.call;
  message.event = root["hook_event_name"].text();
  call.agent = root["agent_id"].text();
  if (message.kind == HookMessage::Kind::prompt) message.text = root["prompt"].text();
  if (message.kind == HookMessage::Kind::end_of_turn) message.text = root["last_assistant_message"].text();
  if (message.kind != HookMessage::Kind::before_call && message.kind != HookMessage::Kind::after_call) return message;

  call.tool = root["tool_name"].text();
  call.call_id = root["tool_use_id"].text();
  call.directory = root["cwd"].text();
  call.arguments = root["tool_input"] ? root["tool_input"].spelling() : "{}";
  call.command = tools::readable_form(name_of(kind), call.tool, call.arguments);
  message.parent_call = root["parent_tool_use_id"].text();
  if (message.kind == HookMessage::Kind::after_call) read_result(root, message);
  return message;
}

}  // namespace backtrail::recorder
