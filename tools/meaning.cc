#include "tools/meaning.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json_bounds.h"
#include "base/path.h"
#include "base/text.h"
#include "tools/editing/lines.h"
#include "tools/editing/window.h"

namespace backtrail::tools {
namespace {

using Json = nlohmann::json;
using Keys = std::initializer_list<std::string_view>;

/// A discarded value, which has no members, if it is not JSON or is beyond all reason.
Json parse_arguments(std::string_view text) {
  return Json::parse(is_modest_json(text) ? text : std::string_view(), nullptr, false);
}

/// A call's arguments. Each accessor takes the names that a parameter goes by, and answers empty if it has none.
class Given {
 public:
  explicit Given(const Json& json) : json_(json) {}

  const Json* find(Keys keys) const {
    for (const std::string_view key : keys) {
      if (const auto found = json_.find(key); found != json_.end() && !found->is_null()) return &*found;
    }
    return nullptr;
  }
  std::optional<std::string> string(Keys keys) const {
    const Json* value = find(keys);
    return value != nullptr && value->is_string() ? std::optional(value->get<std::string>()) : std::nullopt;
  }
  std::string text(Keys keys) const { return string(keys).value_or(""); }
  std::string required(Keys keys) const {
    if (std::optional<std::string> value = string(keys)) return *value;
    throw Error(fmt::format("it has no \"{}\"", *keys.begin()));
  }
  std::string path() const { return required({"path", "file_path", "absolute_path", "filePath", "file"}); }
  int64_t number(Keys keys, int64_t otherwise = 0) const { return number_in(find(keys)).value_or(otherwise); }
  bool flag(Keys keys) const {
    const Json* value = find(keys);
    return value != nullptr && (*value == true || *value == "true");
  }
  const Json& json() const { return json_; }

  static std::optional<int64_t> number_in(const Json* value) {
    if (value == nullptr) return std::nullopt;
    if (value->is_string()) return integer_in(value->get_ref<const std::string&>());
    if (!value->is_number()) return std::nullopt;
    return static_cast<int64_t>(std::clamp<double>(value->get<double>(), INT32_MIN, INT32_MAX));
  }

 private:
  const Json& json_;
};

struct Call {
  std::string_view format;
  std::string_view tool;
  Given given;
  std::string_view command;  ///< For when there are no arguments.
};

Run bash(std::string script) { return {.argv = {"bash", "-c", std::move(script)}}; }

Run swe_agent_line(std::string_view line) {
  Run run = bash(std::string(line));
  run.memory = Memory::directory_and_variables;
  run.dialect = Dialect::swe_agent;
  return run;
}

std::vector<std::string> strings_in(const Json& list) {
  std::vector<std::string> words;
  for (const Json& word : list) {
    if (!word.is_string()) throw Error("its argument list holds something other than a string");
    words.push_back(word.get<std::string>());
  }
  if (words.empty()) throw Error("its argument list is empty");
  return words;
}

Run program_of(const Call& call) {
  const Json* command = call.given.find({"command", "cmd", "argv", "script", "keystrokes", "input"});
  if (command != nullptr && command->is_array()) return {.argv = strings_in(*command)};
  if (command != nullptr && command->is_string()) return bash(command->get<std::string>());
  if (const Json* commands = call.given.find({"commands"})) {
    const std::vector<std::string> lines = strings_in(*commands);
    return bash(joined(Lines(lines.begin(), lines.end())));
  }
  if (call.given.json().is_string()) return bash(call.given.json().get<std::string>());
  if (call.command.empty() || call.given.json().is_object()) throw Error("it has no \"command\"");
  return bash(std::string(call.command));
}

Operation fresh_shell(const Call& call) {
  if (call.given.flag({"restart"})) return Idle{};
  Run run = program_of(call);
  run.in_background = call.given.flag({"run_in_background", "is_background"});
  if (call.format == "inspect" && call.tool == "bash") run.argv.insert(run.argv.begin() + 1, "--login");
  return run;
}

Operation codex_shell(const Call& call) {
  Run run = program_of(call);
  if (run.argv.size() == 2 && (run.argv[0] == "apply_patch" || run.argv[0] == "applypatch")) return Patch{run.argv[1]};
  run.dialect = Dialect::codex;
  return run;
}

Operation claude_shell(const Call& call) {
  if (call.format == "codex") return codex_shell(call);  // Its hooks borrow the name.
  Run run = program_of(call);
  run.in_background = call.given.flag({"run_in_background"});
  run.memory = Memory::directory;
  return run;
}

Operation lasting_shell(const Call& call) {
  const Given& given = call.given;
  const std::string action = given.text({"action"});
  const bool restarts = given.flag({"restart", "reset"}) || action == "restart";
  if (action == "read") return Idle{};
  Run run = restarts && given.find({"command"}) == nullptr ? bash(":")
            : action == "interrupt"                        ? bash("C-c")
                                                           : program_of(call);
  const std::string_view keys = without_outer_space(run.argv.back());
  if (keys.empty() && !restarts) return Idle{};
  if (given.flag({"is_input"}) || action == "type" || (keys.size() == 3 && keys.starts_with("C-"))) {
    return Unknown{"it types into a running program"};
  }
  run.memory = Memory::directory_and_variables;
  run.restarts = restarts;
  return run;
}

Operation keystrokes(const Call& call) {
  if (call.given.text({"chars"}).empty()) return Idle{};
  return Unknown{"it types into a running program"};
}

Operation editor(const Call& call) {
  const Given& given = call.given;
  EditorCommand command{.verb = given.required({"command"}),
                        .path = given.path(),
                        .old_text = given.text({"old_str"}),
                        .expands_tabs = call.format == "inspect"};
  command.new_text = command.verb == "create" ? given.required({"file_text"}) : given.text({"new_str", "insert_text"});
  if (command.verb == "insert") command.line = given.number({"insert_line"}, -1);
  const Json* range = given.find({"view_range"});
  if (command.verb == "view" && range != nullptr && range->is_array() && range->size() == 2) {
    command.line = Given::number_in(&range->front()).value_or(0);
    command.last_line = Given::number_in(&range->back()).value_or(-1);
  }
  return command;
}

/// Takes a Python string off the front, and gives it as JSON.
std::string take_python_string(std::string_view& text) {
  const char quote = take_front(text, 1).front();
  std::string json = "\"";
  while (!text.empty() && text.front() != quote) {
    const std::string_view piece = take_front(text, text.front() == '\\' ? 2 : 1);
    json += piece == "\\'" ? "'" : piece == "\\x" ? "\\u00" : piece == "\"" ? "\\\"" : piece;
  }
  take_front(text, 1);
  return json + '"';
}

/// Early OpenHands reached its editor by running `print(file_editor(**{...}))`.
std::optional<Operation> editor_in_python(const Call& call, std::string_view code) {
  constexpr std::string_view head = "print(file_editor(**";
  code = without_outer_space(code);
  if (!code.starts_with(head) || !code.ends_with("))")) return std::nullopt;
  std::string text;
  for (code = code.substr(head.size(), code.size() - head.size() - 2); !code.empty();) {
    if (code.front() == '\'' || code.front() == '"') {
      text += take_python_string(code);
    } else {
      const std::string_view bare = take_front(code, code.find_first_of("'\""));
      text += replace_every(replace_every(replace_every(bare, "None", "null"), "True", "true"), "False", "false");
    }
  }
  const Json json = parse_arguments(text);
  return editor({.format = call.format, .given = Given(json)});
}

Operation python(const Call& call) {
  const std::string code = call.given.required({"code"});
  return editor_in_python(call, code).value_or(Run{.argv = {"python3"}, .input = code});
}

Operation read_file_tool(const Call& call) {
  const int64_t usual_count = call.tool == "Read" ? 2000 : 0;
  return Read{.path = call.given.path(),
              .first_line = std::max<int64_t>(call.given.number({"offset"}), 1),
              .line_count = std::max<int64_t>(call.given.number({"limit"}, usual_count), 0),
              .numbered = call.tool == "Read"};
}

Operation write_file_tool(const Call& call) {
  return Write{call.given.path(), call.given.required({"content", "contents", "text"})};
}

Replacement replacement_in(const Given& given) {
  return {.old_text = given.required({"old_string", "oldString", "oldText", "old_text", "old_str"}),
          .new_text = given.required({"new_string", "newString", "newText", "new_text", "new_str"}),
          .everywhere = given.flag({"replace_all", "replaceAll"})};
}

Operation edit_file_tool(const Call& call) {
  if (auto translated = editor_in_python(call, call.given.text({"translated_ipython_code"}))) return *translated;
  if (!call.given.text({"command"}).empty()) return editor(call);
  Edit edit{.path = call.given.path()};
  const Json* edits = call.given.find({"edits"});
  if (edits == nullptr) return Edit{edit.path, {replacement_in(call.given)}};
  for (const Json& one : *edits) edit.replacements.push_back(replacement_in(Given(one)));
  return edit;
}

Operation patch_tool(const Call& call) {
  const Json& json = call.given.json();
  return Patch{json.is_string() ? json.get<std::string>() : call.given.required({"input", "patch", "command"})};
}

Operation search_tool(const Call& call) { return Search{call.given.string({"path", "dir_path"}).value_or(".")}; }
Operation fetch_tool(const Call& call) { return Fetch{call.given.required({"url"})}; }
Operation idle_tool(const Call&) { return Idle{}; }

/// One of SWE-agent's commands, called as a function.
Operation swe_agent_function(const Call& call) {
  const Given& given = call.given;
  std::vector<std::string> words{std::string(call.tool)};
  if (given.find({"start_line"}) != nullptr) {
    words.push_back(fmt::format("{}:{}", given.number({"start_line"}), given.number({"end_line"})));
  }
  for (const std::string_view key : {"search_term", "file_name", "filename", "path", "file", "dir", "search", "replace",
                                     "replacement_text", "text", "line_number", "line"}) {
    if (given.find({key}) != nullptr)
      words.push_back(given.string({key}).value_or(std::to_string(given.number({key}))));
  }
  if (given.flag({"replace-all"})) words.emplace_back("True");
  return swe_agent_line(shell_join(words));
}

struct Tool {
  std::string_view names;  ///< Each between spaces.
  Operation (*read)(const Call&);
};

constexpr std::array known_tools{
    Tool{" bash sh exec run_command run_commands run_shell_command run_terminal_cmd execute_command ", fresh_shell},
    Tool{" shell shell_command exec_command local_shell local_shell_call container.exec ", codex_shell},
    Tool{" Bash ", claude_shell},
    Tool{" run execute_bash terminal bash_session bash_command ", lasting_shell},
    Tool{" write_stdin ", keystrokes},
    Tool{" python run_ipython execute_ipython_cell ", python},
    Tool{" str_replace_editor str_replace_based_edit_tool text_editor file_editor ", editor},
    Tool{" Read read read_file read_text_file view_image ", read_file_tool},
    Tool{" Write write write_file write_to_file ", write_file_tool},
    Tool{" Edit MultiEdit edit edit_file replace ", edit_file_tool},
    Tool{" apply_patch applypatch patch ", patch_tool},
    Tool{" Grep Glob LS grep glob grep_files list_dir list_directory search_file_content ", search_tool},
    Tool{" WebFetch web_fetch browse ", fetch_tool},
    Tool{" Agent AskUserQuestion BashOutput EnterPlanMode ExitPlanMode Skill Task TaskCreate TaskGet TaskList"
         " TaskOutput TaskUpdate TodoRead TodoWrite ToolSearch WebSearch close_agent exit_plan_mode finish"
         " mark_task_complete spawn_agent submit task_tracker task_tracking think update_plan wait wait_agent"
         " web_search web_search_call ",
         idle_tool},
    Tool{" open goto scroll_up scroll_down create insert find_file search_dir search_file ", swe_agent_function},
};

Operation operation_of(const Call& call) {
  if (call.format == "swe-agent" && !call.command.empty()) return swe_agent_line(call.command);
  const bool is_windowed = (call.tool == "edit" && call.given.find({"search", "start_line"}) != nullptr) ||
                           (call.format == "swe-agent" && (call.tool == "submit" || call.tool == "edit"));
  if (is_windowed) return swe_agent_function(call);
  const std::string name = fmt::format(" {} ", call.tool);
  for (const Tool& tool : known_tools) {
    if (call.tool.find(' ') == call.tool.npos && tool.names.find(name) != name.npos) return tool.read(call);
  }
  return Unknown{call.tool.empty() ? "the transcript does not say what was called" : "its tool is not a known one"};
}

Nanoseconds timeout_of(const Call& call) {
  if (call.tool == "Bash") return call.given.number({"timeout"}) * one_millisecond;
  return call.given.number({"timeout_ms"}) * one_millisecond;
}

}  // namespace

Meaning meaning_of(std::string_view format, const event::ActionStarted& call) {
  const Json json = parse_arguments(call.arguments);
  const Call read{format, call.tool, Given(json), call.command};
  Meaning meaning{.directory = call.directory, .timeout = std::max<Nanoseconds>(timeout_of(read), 0)};
  try {
    meaning.operation = operation_of(read);
  } catch (const Error& error) {
    meaning.operation = Unknown{error.what()};
  }
  const bool says_no_more = call.arguments.empty() || format == "mini-swe-agent";
  if (!call.argv.empty() && (says_no_more || std::holds_alternative<Unknown>(meaning.operation))) {
    meaning.operation = Run{.argv = call.argv};
  }
  const auto* run = std::get_if<Run>(&meaning.operation);
  // What a transcript says of a lasting shell's directory is as often where the call ended as where it began.
  if (run != nullptr && run->memory == Memory::directory_and_variables) meaning.directory.clear();
  const std::string own = read.given.text({"workdir", "working_directory", "cwd"});
  if (run != nullptr && !own.empty() && !meaning.directory.ends_with('/' + own)) {
    meaning.directory = meaning.directory.empty() ? own : join_path(meaning.directory, own);
  }
  return meaning;
}

std::string as_json(std::string_view text) { return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace); }

std::string readable_form(std::string_view format, std::string_view tool, std::string_view arguments) {
  const event::ActionStarted call{.tool = std::string(tool), .arguments = std::string(arguments)};
  const Operation operation = meaning_of(format, call).operation;
  if (!std::holds_alternative<Search>(operation)) {
    if (std::string text = describe(operation); !text.empty()) return text;
  }
  constexpr size_t longest = 100;
  std::string text(tool);
  std::string_view rest = without_outer_space(arguments);
  if (rest.empty() || rest == "{}" || rest == "null") return text;
  for (text += ' '; !rest.empty() && text.size() < longest;) {
    const std::string_view letter = take_front(rest, std::max<size_t>(utf8_length(rest), 1));
    text += letter == "\n" ? " " : letter;
  }
  return rest.empty() ? text : text + "...";
}

}  // namespace backtrail::tools
