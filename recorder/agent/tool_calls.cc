#include "recorder/agent/tool_calls.h"

#include <algorithm>
#include <ranges>

#include "base/error.h"
#include "base/path.h"
#include "recorder/agent/commands.h"
#include "recorder/import/json_document.h"
#include "tools/editing/patch.h"
#include "tools/meaning.h"

namespace backtrail::recorder {
namespace {

std::vector<std::string> paths_in_patch(const std::string& text) {
  std::vector<std::string> paths;
  try {
    for (const tools::FilePatch& file : tools::parse_patch(text)) paths.insert(paths.end(), {file.path, file.moved_to});
  } catch (const Error&) {
    return {};  // The agent will refuse it too.
  }
  return paths;
}

std::vector<std::string> paths_named(AgentKind kind, const event::ActionStarted& call, JsonValue input) {
  const tools::Operation operation = tools::meaning_of(name_of(kind), call).operation;
  const auto* patch = std::get_if<tools::Patch>(&operation);
  std::vector<std::string> paths = patch != nullptr ? paths_in_patch(patch->text) : std::vector<std::string>();
  for (const char* key : {"file_path", "notebook_path", "path"}) paths.emplace_back(input[key].text());
  std::erase(paths, "");
  return paths;
}

}  // namespace

void ToolCalls::hear(const HookMessage& message, const Task& task) {
  switch (message.kind) {
    case HookMessage::Kind::prompt:
      return say(event::Speaker::user, message);
    case HookMessage::Kind::before_call:
      return announce(message.call, message.parent_call, task);
    case HookMessage::Kind::after_call:
      return answer(message);
    case HookMessage::Kind::end_of_turn:
      end_unanswered(message.call.agent);
      return say(event::Speaker::assistant, message);
    case HookMessage::Kind::other:
      return;
  }
}

void ToolCalls::say(event::Speaker speaker, const HookMessage& message) {
  const std::string words =
      fmt::format("{} {} {} {}", actions_.last(), static_cast<int>(speaker), message.call.agent, message.text);
  if (message.text.empty() || std::exchange(last_words_, words) == words) return;
  books_.log.append({}, event::Said{speaker, books_.log.put(message.text), message.call.agent});
}

void ToolCalls::announce(event::ActionStarted call, const std::string& parent, const Task& task) {
  if (!ids_.insert(call.call_id).second && !call.call_id.empty()) return;
  std::erase_if(announced_, [&](const Announced& other) { return other.errand == 0 && other.call.call_id == parent; });
  const std::string directory = call.directory.starts_with('/') ? call.directory : setting_.workspace;
  if (call.directory == setting_.workspace) call.directory.clear();
  Announced& announced = announced_.emplace_back(Announced{std::move(call)});
  if (announced.call.tool == "Bash") return;

  const JsonDocument input(announced.call.arguments);
  announced.pattern = input.root()["pattern"].text();
  for (const std::string& given : paths_named(kind_, announced.call, input.root())) {
    const std::string path = normal_path(join_path(directory, given));
    announced.paths.push_back(path);
    // Folders that it has yet to make cannot be links.
    for (std::string_view known = path; known != "/"; known = parent_path(known)) {
      const std::optional<Location> place = books_.resolver.resolve(task, AT_FDCWD, known, FinalLink::follow);
      if (!place) continue;
      announced.paths.push_back(place->path + path.substr(known.size()));
      break;
    }
  }
  action_of(announced).take(Stream::input, announced.call.arguments);
}

LiveAction& ToolCalls::action_of(Announced& announced) {
  if (announced.errand == 0) {
    LiveAction& action = actions_.add(announced.call);
    announced.errand = action.index();
    action.open(announced.call);
  }
  return *actions_.find(announced.errand);
}

void ToolCalls::answer(const HookMessage& message) {
  const auto is_it = [&](const Announced& one) { return one.call.call_id == message.call.call_id; };
  const auto announced = std::ranges::find_if(announced_, is_it);
  if (announced == announced_.end()) return;  // Its process has told the truth already.
  const bool is_shell_call = announced->errand == 0;
  LiveAction& action = action_of(*announced);
  if (is_shell_call && !message.has_failed) {
    books_.log.append(
        {.action = action.index()},
        event::Gap{"unmatched-call", "its process was not recognised, so its effects are outside any action"});
  }
  action.take(message.has_failed ? Stream::error : Stream::output, message.text);
  end(action, {.exit_code = message.exit_code});
  announced_.erase(announced);
}

ActionIndex ToolCalls::errand_of(const event::ActionStarted& call) const {
  for (const Announced& announced : announced_ | std::views::reverse) {
    if (announced.call.call_id == call.call_id) return announced.errand;
  }
  return 0;
}

void ToolCalls::block(ActionIndex errand) {
  if (std::erase_if(announced_, [&](const Announced& one) { return one.errand == errand; }) > 0)
    end(*actions_.find(errand), {event::Ending::blocked});
}

void ToolCalls::end_unanswered(const std::optional<std::string>& agent) {
  std::erase_if(announced_, [&](Announced& announced) {
    if (agent && announced.call.agent != *agent) return false;
    end(action_of(announced), {announced.has_changed_files ? event::Ending::exited : event::Ending::refused});
    return true;
  });
}

void ToolCalls::end(LiveAction& action, const event::ActionEnded& end) {
  action.close(end);
  actions_.conclude(action);
}

std::optional<event::ActionStarted> ToolCalls::claim(const Spawn& spawn) {
  // Of two alike, the older may be one that was denied, but then it makes no difference to what is run.
  const auto score = [&](const Announced& one) { return one.errand == 0 ? likeness(kind_, spawn, one.call) : 0; };
  const auto best = std::ranges::max_element(announced_, {}, score);
  if (best == announced_.end() || score(*best) == 0) return std::nullopt;
  event::ActionStarted call = std::move(best->call);
  announced_.erase(best);
  return call;
}

ActionIndex ToolCalls::search_by(const Spawn& spawn) const {
  if (base_name(spawn.argv.front()) != "rg") return 0;
  const auto is_for = [&](const Announced& one) {
    return !one.pattern.empty() && std::ranges::count(spawn.argv, one.pattern) > 0;
  };
  const auto found = std::ranges::find_if(announced_, is_for);
  return found == announced_.end() ? 0 : found->errand;
}

bool ToolCalls::names_files() const {
  return std::ranges::any_of(announced_, [](const Announced& one) { return !one.paths.empty(); });
}

ActionIndex ToolCalls::errand_for(const std::string& path, Use use) {
  const auto is_meant = [&](const std::string& named) {
    return path == named || path.starts_with(named + ".tmp") || (use == Use::makes_folder && is_within(named, path));
  };
  for (Announced& announced : announced_ | std::views::reverse) {
    if (std::ranges::none_of(announced.paths, is_meant)) continue;
    announced.has_changed_files = announced.has_changed_files || use != Use::reads;
    return announced.errand;
  }
  return 0;
}

}  // namespace backtrail::recorder
