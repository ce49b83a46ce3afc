#include "cli/mcp/toolbox.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/text.h"
#include "cli/json.h"
#include "cli/terminal.h"

namespace backtrail::mcp {
namespace {

constexpr double usual_timeout = 120;  ///< Seconds.
constexpr double longest_timeout = 1e6;
constexpr double usual_line_count = 2000;

struct ToolParameter {
  std::string_view name;
  std::string_view type;  ///< As JSON Schema names it. Numbers must be positive.
  std::string_view description;
  bool is_required = false;
};

struct Tool {
  std::string_view name;
  std::string_view description;
  std::vector<ToolParameter> parameters;
};

const std::vector<Tool>& toolbox() {
  constexpr ToolParameter path{"path", "string", "Absolute, or relative to the workspace.", true};
  static const std::vector<Tool> all{
      {"shell",
       "Runs a bash script, and returns its output and any failure's status. Each call is a fresh shell without input. "
       "Files and background jobs last from call to call; the directory and variables do not.",
       {{"command", "string", "The script.", true},
        {"directory", "string", "Where it begins. The workspace by default."},
        {"timeout", "number", "Seconds until it is killed. 120 by default."}}},
      {"read",
       "Returns lines of a text file.",
       {path,
        {"offset", "integer", "The first line to return, counting from 1."},
        {"limit", "integer", "How many lines to return. 2000 by default."}}},
      {"write",
       "Creates or replaces a file, and creates the folders above it.",
       {path, {"content", "string", "All that the file is to hold.", true}}},
      {"edit",
       "Replaces an exact piece of text in a file. Fails, and changes nothing, unless it occurs exactly once.",
       {path,
        {"old_text", "string", "The text to find, with its indentation.", true},
        {"new_text", "string", "What to put in its place.", true},
        {"replace_all", "boolean", "Replace every occurrence, however many there are."}}},
  };
  return all;
}

Json listing_of(const Tool& tool) {
  Json properties = Json::object();
  Json required = Json::array();
  for (const ToolParameter& parameter : tool.parameters) {
    properties.set(parameter.name, Json::object({{"type", parameter.type}, {"description", parameter.description}}));
    if (parameter.is_required) required.push_back(parameter.name);
  }
  const Json schema = Json::object(
      {{"type", "object"}, {"properties", properties}, {"required", required}, {"additionalProperties", false}});
  const Json hints = Json::object({{"readOnlyHint", tool.name == "read"}, {"openWorldHint", tool.name == "shell"}});
  return Json::object(
      {{"name", tool.name}, {"description", tool.description}, {"inputSchema", schema}, {"annotations", hints}});
}

void check_argument(const ToolParameter& parameter, RawJson value) {
  if (!value && parameter.is_required) throw Error(fmt::format("the argument `{}` is missing", parameter.name));
  const double number = value.number().value_or(0);
  std::string_view wanted;
  if (parameter.type == "string" && !value.string()) wanted = "a string";
  if (parameter.type == "boolean" && !value.boolean()) wanted = "true or false";
  if (parameter.type == "number" && number <= 0) wanted = "a number above 0";
  if (parameter.type == "integer" && (number < 1 || number != std::floor(number))) wanted = "a whole number above 0";
  if (value && !wanted.empty()) throw Error(fmt::format("the argument `{}` must be {}", parameter.name, wanted));
}

void check_arguments(const Tool& tool, RawJson arguments) {
  if (arguments && !arguments.is_object()) throw Error("the arguments must be an object");
  std::string known;
  for (const ToolParameter& parameter : tool.parameters) known.append(known.empty() ? "" : ", ").append(parameter.name);
  for (const auto& member : arguments.members()) {
    if (std::ranges::count(tool.parameters, member.first, &ToolParameter::name) > 0) continue;
    throw Error(fmt::format("{} has no argument `{}`. It takes: {}", tool.name, abbreviated(member.first, 60), known));
  }
  for (const ToolParameter& parameter : tool.parameters) check_argument(parameter, arguments[parameter.name]);
}

int64_t line_argument(RawJson value, double otherwise) {
  return static_cast<int64_t>(std::min<double>(value.number().value_or(otherwise), INT32_MAX));
}

void add_paragraph(std::string& text, std::string_view more) {
  if (!more.empty()) text.append(text.empty() || text.ends_with('\n') ? "" : "\n").append(more);
}

}  // namespace

std::string list_tools() { return Json::array(toolbox(), listing_of).compact(); }

bool is_tool(std::string_view name) { return std::ranges::count(toolbox(), name, &Tool::name) > 0; }

void Excerpt::add(std::string_view bytes) {
  size_ += bytes.size();
  head_ += take_front(bytes, longest_end - head_.size());
  tail_ += bytes;
  if (tail_.size() > longest_end) tail_.erase(0, tail_.size() - longest_end);
}

std::string Excerpt::ends() const {
  if (is_whole()) return beginning();
  return fmt::format("{}\n[{} left out]\n{}", head_, count_of(size_ - 2 * longest_end, "byte"), tail_);
}

ToolUse::ToolUse(std::string_view name, RawJson arguments) {
  const auto tool = std::ranges::find(toolbox(), name, &Tool::name);
  if (tool == toolbox().end()) {
    throw Error(fmt::format("there is no tool '{}'", abbreviated(name, 60)), "there are shell, read, write and edit");
  }
  check_arguments(*tool, arguments);
  const std::string path = arguments["path"].text();
  if (name == "shell") {
    invocation_.call = recorder::script_call(arguments["command"].text());
    invocation_.call.directory = arguments["directory"].text();
    const std::string obstacle = tools::obstacle_to(tools::Run{.argv = invocation_.call.argv});
    if (!obstacle.empty()) throw Error("the command cannot be run: " + obstacle);
  } else if (name == "read") {
    first_line_ = line_argument(arguments["offset"], 1);
    line_count_ = line_argument(arguments["limit"], usual_line_count);
    invocation_ = tools::invoke(tools::Read{path, first_line_, line_count_});
  } else if (name == "write") {
    invocation_ = tools::invoke(tools::Write{path, arguments["content"].text()});
    confirmation_ = fmt::format("Wrote {} to {}.", count_of(invocation_.input.size(), "byte"), path);
  } else {
    const bool everywhere = arguments["replace_all"].boolean().value_or(false);
    invocation_ =
        tools::invoke(tools::Edit{path, {{arguments["old_text"].text(), arguments["new_text"].text(), everywhere}}});
    confirmation_ = fmt::format("Edited {}.", path);
  }
  const double seconds = std::clamp(arguments["timeout"].number().value_or(usual_timeout), 0.001, longest_timeout);
  invocation_.call.timeout = static_cast<Nanoseconds>(seconds * one_second);
  invocation_.call.tool = name;
  invocation_.call.arguments = arguments.bytes();
}

std::string ToolUse::report_lines() const {
  std::string text = output.beginning();
  if (!output.is_whole() && text.find('\n') == std::string::npos) {
    return text + fmt::format("\n[line {} is longer than this: use the shell]", first_line_);
  }
  if (!output.is_whole()) text.resize(text.rfind('\n') + 1);
  const int64_t count = std::ranges::count(text, '\n');
  if (output.is_whole() && count < line_count_) return text;
  return text + fmt::format("[to read on, give offset {}]", first_line_ + count);
}

std::string ToolUse::report(const recorder::ActionResult& result) const {
  const bool has_exited = result.ending == event::Ending::exited;
  if (is_on_a_file() && has_exited) {
    if (result.exit_code != 0) return error.ends();
    std::string text = confirmation_.empty() ? report_lines() : confirmation_;
    if (const std::string guidance = error.ends(); !guidance.empty()) add_paragraph(text, guidance);
    return text;
  }
  std::string text = output.ends();
  if (const std::string errors = error.ends(); !errors.empty()) add_paragraph(text, "[stderr]\n" + errors);
  if (result.ending == event::Ending::timed_out) {
    add_paragraph(text, fmt::format("[timed out after {}]", format_duration(invocation_.call.timeout)));
  } else if (result.ending == event::Ending::blocked) {
    add_paragraph(text, "[blocked by the policy]");
  } else if (!has_exited) {
    add_paragraph(text, "[cancelled, because the run was stopped]");
  } else if (result.exit_code != 0) {
    add_paragraph(text, fmt::format("[exit status {}]", result.exit_code));
  }
  return text;
}

}  // namespace backtrail::mcp
