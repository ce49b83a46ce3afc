#include "recorder/import/script.h"

#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/fd.h"
#include "recorder/import/json_document.h"
#include "recorder/session/protocol.h"
#include "tools/meaning.h"

namespace backtrail {
namespace {

constexpr std::string_view line_blanks = " \t\r";

/// Takes a line off the front, with whichever of LF, CRLF and CR ends it.
std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
  text.remove_prefix(line.size());
  text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<size_t>(text.size(), 1));
  return line;
}

std::string_view trimmed_front(std::string_view line) {
  return line.substr(std::min(line.find_first_not_of(line_blanks), line.size()));
}

/// `{ ls; }` is shell, and `{"command"` is not.
bool looks_like_json(std::string_view line) {
  return line.starts_with('{') && trimmed_front(line.substr(1)).starts_with('"') && !line.ends_with("; }");
}

/// Blank lines, comments, Markdown's code fences and DOS's end-of-file mark.
bool says_nothing(std::string_view line) {
  return line.empty() || line.starts_with('#') || line.starts_with("// ") || line.starts_with("```") || line == "\x1a";
}

/// JSON in another layout must not reach a shell, which would run its fragments.
void require_shell(std::string_view line) {
  const bool opens = line.starts_with('[') || line.starts_with('{');
  const std::string_view rest = trimmed_front(line.substr(1));
  if (opens && (rest.empty() || looks_like_json(rest)))
    throw Error("it begins a JSON array, or an object of many lines");
  if (looks_like_json(line)) throw Error("it is JSON, and the lines before it are not");
}

bool is_continued(std::string_view line) { return (line.size() - (line.find_last_not_of('\\') + 1)) % 2 == 1; }

event::ActionStarted call_from_parameters(const JsonValue& parameters) {
  const JsonValue command = parameters.first_of({"command", "cmd", "argv"});
  event::ActionStarted call;
  if (command.string()) {
    call = recorder::script_call(std::string(command.text()));
  } else {
    std::vector<std::string> argv;
    for (const JsonValue& word : command.items()) {
      if (!word.string()) throw Error("its argument list holds something other than a string");
      argv.emplace_back(word.text());
    }
    if (argv.empty()) throw Error("it has no \"command\"");
    call = recorder::program_call(argv);
  }
  return call;
}

Nanoseconds stated_timeout(const JsonValue& parameters) {
  if (!parameters["timeout"]) return 0;
  const double seconds = parameters["timeout"].number().value_or(0);
  if (!(seconds > 0 && seconds < 1e9)) throw Error("its \"timeout\" is not a positive number of seconds");
  return static_cast<Nanoseconds>(seconds * one_second);
}

/// Empty for a plain command, whatever its tool is called.
std::optional<tools::Invocation> tool_invocation(const std::string& tool, const std::string& arguments) {
  const tools::Meaning meaning = tools::meaning_of({}, {.tool = tool, .arguments = arguments});
  if (std::holds_alternative<tools::Unknown>(meaning.operation)) return std::nullopt;
  const auto* run = std::get_if<tools::Run>(&meaning.operation);
  if (run != nullptr && (tool == "bash" || tool == "exec") && !run->in_background && meaning.directory.empty()) {
    return std::nullopt;
  }
  const std::string obstacle = tools::obstacle_to(meaning.operation);
  tools::Invocation invocation =
      obstacle.empty() ? tools::invoke(meaning.operation, {.directory = meaning.directory}) : tools::decline(obstacle);
  invocation.call.command = tools::readable_form({}, tool, arguments);
  invocation.call.arguments = arguments;
  invocation.call.timeout = meaning.timeout;
  return invocation;
}

/// The parameters may stand in the call itself, or where OpenAI's and Anthropic's interfaces put them.
tools::Invocation call_from_json(std::string_view line) {
  const JsonDocument document(line);
  if (!document.root()) throw Error("it is not one whole JSON object");
  const JsonValue record = document.root();
  const JsonValue function = record["function"] ? record["function"] : record;
  const JsonValue nested = function.first_of({"arguments", "input", "tool_input"});
  const JsonDocument quoted(nested.text());
  const JsonValue parameters = !nested ? function : nested.string() ? quoted.root() : nested;
  const JsonValue tool = function.first_of({"tool", "name", "tool_name"});
  // A custom tool's input is free text.
  std::optional<tools::Invocation> invocation =
      tool_invocation(std::string(tool.text()), parameters ? parameters.spelling() : tools::as_json(nested.text()));
  if (!invocation) invocation = {.call = call_from_parameters(parameters)};
  event::ActionStarted& call = invocation->call;
  if (call.timeout == 0) call.timeout = stated_timeout(parameters);
  if (tool) call.tool = tool.spelling();
  if (const JsonValue id = record.first_of({"call_id", "id"})) call.call_id = id.spelling();
  if (const JsonValue actor = record["actor"]) {
    if (actor.text() != "agent" && actor.text() != "harness")
      throw Error(R"(its "actor" is neither "agent" nor "harness")");
    call.actor = actor.text() == "agent" ? event::Actor::agent : event::Actor::harness;
  }
  return *invocation;
}

std::string read_bytes(const std::string& path) {
  try {
    return path == "-" ? read_to_end(STDIN_FILENO) : read_file(path);
  } catch (const SystemError& error) {
    throw Error(SystemError(error.code(), "read the script " + path).what(), "name a file with one command a line");
  }
}

}  // namespace

std::vector<tools::Invocation> read_script(const std::string& path) {
  const std::string bytes = read_bytes(path);
  if (bytes.find('\0') != std::string::npos) {
    throw Error(fmt::format("the script {} holds zero bytes, as UTF-16 and binary files do", path), "save it as UTF-8");
  }
  std::vector<tools::Invocation> calls;
  std::optional<bool> is_json;
  size_t number = 0;
  for (std::string_view rest = bytes; !rest.empty();) {
    std::string_view line = take_line(rest);
    ++number;
    if (line.starts_with("\xef\xbb\xbf")) line.remove_prefix(3);  // On any line: files get joined with cat.
    line = trimmed_front(line);
    if (says_nothing(line)) continue;
    if (!is_json) is_json = looks_like_json(line);
    try {
      if (!*is_json) require_shell(line);
      std::string command(line);
      for (; !*is_json && is_continued(command) && !rest.empty(); ++number) (command += '\n') += take_line(rest);
      calls.push_back(*is_json ? call_from_json(line) : tools::Invocation{recorder::script_call(command)});
      recorder::encode_call(calls.back().call);  // Refuses what no program can be given.
    } catch (const Error& error) {
      throw Error(fmt::format("line {} of {} is not an action: {}", number, path, error.what()),
                  "write one command a line, or one object a line, such as {\"command\": \"ls\"}");
    }
  }
  if (calls.empty()) throw Error(fmt::format("the script {} holds no command", path), "write one command a line");
  return calls;
}

}  // namespace backtrail
