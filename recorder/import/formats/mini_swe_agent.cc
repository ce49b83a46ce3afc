// mini-swe-agent's trajectories: a bare list of messages, or an object that holds one. Before version 2 a command is a
// fenced block in a reply, and its result is the text of the next message. Since then each message's `extra` has both
// exactly. Every command runs in a fresh shell, with stderr joined to stdout.
#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "recorder/import/formats/chat.h"
#include "recorder/import/formats/results.h"
#include "recorder/import/formats/values.h"

namespace backtrail::transcripts {
namespace {

std::string shown_text(JsonValue message) { return text_in(message.first_of({"content", "output"})); }

/// As the agent's own pattern, "```LANGUAGE\s*\n(.*?)\n```", finds them.
std::vector<std::string_view> fenced_blocks(std::string_view text, std::string_view language) {
  const std::string fence = fmt::format("```{}", language);
  constexpr std::string_view closing = "\n```";
  std::vector<std::string_view> blocks;
  for (size_t at = text.find(fence); at != text.npos; at = text.find(fence, at)) {
    at += fence.size();
    const size_t line_end = text.find_first_not_of(" \t\r", at);
    if (line_end == text.npos || text[line_end] != '\n') continue;
    const size_t end = text.find(closing, line_end + 1);
    if (end == text.npos) break;
    blocks.push_back(without_blanks(text.substr(line_end, end - line_end)));
    at = end + closing.size();
  }
  return blocks;
}

struct MiniCall {
  std::string command;
  std::string id;
};

/// The message's own parts or, under the Responses interface, those of the items in its output.
std::vector<ChatPart> parts_of_reply(JsonValue message) {
  if (message["role"]) return parts_of(message);
  std::vector<ChatPart> parts;
  for (const JsonValue item : message["output"].items()) std::ranges::move(parts_of(item), std::back_inserter(parts));
  return parts;
}

std::vector<MiniCall> calls_in(JsonValue message, const std::vector<ChatPart>& parts) {
  std::vector<MiniCall> calls;
  if (const JsonValue actions = message["extra"]["actions"]) {
    if (!actions.is_array()) throw Error("its actions are not a list");
    for (const JsonValue action : actions.items()) {
      if (!action["command"].string()) throw Error("a call has no command");
      calls.push_back({action["command"].spelling(), action["tool_call_id"].spelling()});
    }
    return calls;
  }
  for (const ChatPart& part : parts) {
    if (part.kind != ChatPart::Kind::call) continue;
    const JsonDocument arguments(part.arguments);
    // The agent answers a malformed call with an error, and runs nothing.
    if (arguments.root()["command"].string()) calls.push_back({arguments.root()["command"].spelling(), part.id});
  }
  if (!calls.empty()) return calls;
  const std::string text = shown_text(message);
  std::vector<std::string_view> blocks = fenced_blocks(text, "mswea_bash_command");
  if (blocks.empty()) blocks = fenced_blocks(text, "bash");
  if (blocks.size() == 1) calls.push_back({.command = std::string(blocks[0])});  // Any other number is refused.
  return calls;
}

CallResult exact_result(JsonValue extra) {
  if (extra["exception_info"].text() == "action was not executed") return refusal("");
  CallResult result{.output = extra["raw_output"].spelling()};
  if (extra["exception_type"].text() == "TimeoutExpired") result.end.ending = event::Ending::timed_out;
  if (extra["exception_info"].text().empty()) result.end.exit_code = exit_code_in(extra["returncode"]);
  return result;
}

class MiniRun {
 public:
  MiniRun(Reading& reading, JsonValue environment)
      : reading_(reading), run_(reading.begin_run()), timeout_(from_seconds(environment["timeout"])) {
    for (const JsonValue word : environment["interpreter"].items()) interpreter_.push_back(word.spelling());
    if (interpreter_.empty()) interpreter_ = {"bash", "-c"};
    run_.directory = environment["cwd"].text();
    for (const auto& [name, value] : environment["env"].members()) {
      run_.environment.push_back(fmt::format("{}={}", name, value.spelling()));
    }
  }

  void add(JsonValue message) {
    ++messages_;
    try {
      if (message) take(message);
    } catch (const Error& error) {
      if (!error.hint().empty()) throw;
      throw Error(fmt::format("in message {}, {}", messages_, error.what()), "import the file as the agent wrote it");
    }
  }

  void finish(const JsonRegion& root) {
    const JsonValue info = root["info"].value();
    run_.name = root["instance_id"].value().spelling();
    run_.label("instance", run_.name);
    run_.label("model", info["config"]["model"]["model_name"].spelling());
    run_.label("image", info["config"]["environment"]["image"].spelling());
    run_.label("exit_status", info["exit_status"].spelling());
    add_other_facts(run_.facts, root, {});
    if (const auto reward = root["reward"].value().number()) run_.score({.scorer = "reward", .score = reward});
    reading_.end_run(run_);
  }

 private:
  void take(JsonValue message) {
    const std::string_view role = message["role"].text();
    const Nanoseconds time = from_seconds(message["extra"]["timestamp"]);
    if (role == "assistant" || message["extra"]["actions"]) {
      add_reply(message, time);
    } else if (role == "user" || role == "tool" || message["type"].text() == "function_call_output") {
      add_answer(message, time);
    } else if (role == "system") {
      run_.say(event::Speaker::system, shown_text(message), time);
    } else if (role.empty() && !message["type"] && !message["object"]) {
      throw Error("it has no role");
    } else {
      reading_.skip(fmt::format("{} message", role.empty() ? "other" : role));
    }
  }

  void add_reply(JsonValue message, Nanoseconds time) {
    const std::vector<ChatPart> parts = parts_of_reply(message);
    for (const ChatPart& part : parts) {
      if (part.kind == ChatPart::Kind::words) run_.say(part.speaker, part.text, time);
    }
    unanswered_.clear();
    for (const MiniCall& call : calls_in(message, parts)) {
      std::vector<std::string> argv = interpreter_;
      argv.push_back(call.command);
      const event::ActionStarted action{
          .tool = "bash", .command = call.command, .argv = std::move(argv), .timeout = timeout_, .call_id = call.id};
      unanswered_.push_back({.position = run_.call(action, time), .id = call.id});
    }
  }

  void add_answer(JsonValue message, Nanoseconds time) {
    const std::string text = shown_text(message);
    const bool is_exact = static_cast<bool>(message["extra"]["raw_output"]);
    const std::optional<CallResult> result = is_exact ? exact_result(message["extra"]) : mini_swe_agent_result(text);
    const std::string id = message.first_of({"tool_call_id", "call_id"}).spelling();
    const auto asked = std::ranges::find_if(
        unanswered_, [&](const Transcript::OpenCall& call) { return id.empty() || call.id.empty() || call.id == id; });
    if (result && asked != unanswered_.end()) {
      run_.answer(asked->position, *result, time);
    } else if (is_exact || text.starts_with("<returncode>")) {
      // Something ran, perhaps from a reply in a syntax of the user's own.
      run_.answer(run_.call({.tool = "bash", .call_id = id}), result.value_or(CallResult{}), time);
    } else {
      run_.say(event::Speaker::user, text, time);  // The task, the submission, or a word from the user.
    }
    if (asked != unanswered_.end()) unanswered_.erase(asked);
  }

  Reading& reading_;
  Transcript run_;
  Nanoseconds timeout_;
  std::vector<std::string> interpreter_;
  std::vector<Transcript::OpenCall> unanswered_;  ///< Of the latest reply's calls.
  size_t messages_ = 0;
};

bool is_mini_message(const JsonRegion& message) {
  const std::string_view role = message["role"].text();
  if (role != "assistant" && role != "user") return false;
  const std::string text = text_in(message["content"].value());
  if (role == "user") return has_text(text, "<returncode>") && has_text(text, "</returncode>");
  return has_text(text, "\necho COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT") ||
         has_text(text, "\necho MINI_SWE_AGENT_FINAL_OUTPUT");
}

bool is_mini_record(const JsonRegion& record) {
  // The format's name comes last, and so is missing from a file that is cut off.
  return record["trajectory_format"].text().starts_with("mini-swe-agent") || record["info"]["mini_version"] ||
         is_mini_message(record) || (record.is_array() ? record : record["messages"]).any_of_first(20, is_mini_message);
}

void read_mini_run(Reading& reading, const JsonRegion& root) {
  const JsonRegion messages = root.is_array() ? root : root["messages"];
  if (!messages.is_array()) return reading.skip("record without a list of messages");
  MiniRun run(reading, root["info"]["config"]["environment"].value());
  messages.each([&](const JsonRegion& message) { run.add(message.value()); });
  run.finish(root);
}

void read_mini_swe_agent(Reading& reading) {
  std::optional<MiniRun> loose;  // Of messages that stand on lines of their own.
  reading.json().each_document([&](const JsonRegion& document) {
    if (document["role"]) {
      if (!loose) loose.emplace(reading, JsonValue());
      loose->add(document.value());
    } else if (document.any_of_first(1, [](auto& item) { return item.is_array() || item["messages"]; })) {
      document.each([&](const JsonRegion& item) { read_mini_run(reading, item); });
    } else {
      read_mini_run(reading, document);
    }
  });
  if (loose) loose->finish({});
}

}  // namespace

TranscriptFormat mini_swe_agent_format() {
  return {.name = "mini-swe-agent", .recognises = is_mini_record, .read = read_mini_swe_agent};
}

}  // namespace backtrail::transcripts
