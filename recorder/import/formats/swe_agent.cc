// SWE-agent's .traj files. `trajectory` has the steps. `history` repeats them as the chat that the model saw, perhaps
// after a demonstration of another task, and alone has the prompts and the calls' own names and arguments. Every action
// is a line for one lasting shell, to which SWE-agent adds its editor's commands.
#include <algorithm>
#include <deque>

#include "base/text.h"
#include "recorder/import/formats/chat.h"
#include "recorder/import/formats/results.h"
#include "recorder/import/formats/values.h"
#include "tools/editing/window.h"

namespace backtrail::transcripts {
namespace {

CallResult swe_agent_result(std::string_view text) {
  const std::string_view first_line = text.substr(0, text.find('\n'));
  if (text.starts_with("Your bash command contained syntax errors and was NOT executed") ||
      (text.starts_with("Operation '") && text.ends_with("' is not supported by this environment."))) {
    return refusal(text);
  }
  CallResult result{.output = std::string(text), .shortened = has_text(text, "<response clipped>")};
  if (text.ends_with("\nEXECUTION TIMED OUT") ||
      (first_line.starts_with("The command '") && has_text(text, "' was cancelled because it took more than"))) {
    result.end.ending = event::Ending::timed_out;
  }
  return result;
}

/// The prompt under each observation says where the shell stands.
std::string directory_in_prompt(std::string_view text) {
  constexpr std::string_view mark = "(Current directory: ";
  const size_t start = text.rfind(mark);
  if (start == text.npos) return "";
  text.remove_prefix(start + mark.size());
  return std::string(text.substr(0, text.find(")\n")));
}

class SweAgentRun {
 public:
  SweAgentRun(Reading& reading, const JsonRegion& root)
      : reading_(reading), root_(root), run_(reading.begin_run()), has_steps_(root["trajectory"].is_array()) {}

  void read() {
    root_["history"].each_value([&](JsonValue message) { add_message(message); });
    root_["trajectory"].each_value([&](JsonValue step) { add_step(step); });
    describe();
    reading_.end_run(run_);
  }

 private:
  struct Asked {
    std::string action;
    ChatPart call;
  };

  void add_message(JsonValue message) {
    const std::string_view role = message["role"].text();
    if (message["is_demo"].is_true()) return reading_.skip("demonstration message");
    if (role == "assistant") {
      has_replied_ = true;
      Asked asked{.action = std::string(without_blanks(message["action"].text()))};
      for (ChatPart& part : parts_of(message)) {
        if (part.kind == ChatPart::Kind::call) asked.call = std::move(part);
      }
      asked_.push_back(std::move(asked));
      if (!has_steps_) open_ = begin(message);
      return;
    }
    if (has_replied_ && has_steps_) return;
    const std::string text = text_in(message["content"]);
    if (const std::string directory = directory_in_prompt(text); directory.starts_with('/')) directory_ = directory;
    if (const auto call = std::exchange(open_, std::nullopt)) {
      run_.answer(*call, swe_agent_result(std::string_view(text).substr(0, text.rfind("\n(Open file: "))));
    } else {
      run_.say(role == "system" ? event::Speaker::system : event::Speaker::user, text);
    }
  }

  void add_step(JsonValue step) {
    // In 0.x the state is JSON in a string, from before the step. Since then it is an object, from after it.
    const JsonDocument before(step["state"].text());
    const JsonValue after = step["state"]["working_dir"];
    if (before.root()["working_dir"]) directory_ = before.root()["working_dir"].text();
    if (directory_.empty()) directory_ = after.text();
    const std::optional<Transcript::Position> call = begin(step);
    if (call && step["observation"]) run_.answer(*call, swe_agent_result(step["observation"].text()));
    if (after) directory_ = after.text();
  }

  std::optional<Transcript::Position> begin(JsonValue step) {
    run_.say(event::Speaker::assistant, text_in(step.first_of({"thought", "content", "response"})));
    const std::string_view action = without_blanks(step["action"].text());
    const bool gives_up = is_one_of(action, {"exit_cost", "exit_context", "exit_format", "exit_error", "exit_api"});
    if (action.empty() || gives_up) return std::nullopt;
    const std::string_view word = action.substr(0, action.find_first_of(" \t\r\n"));
    const bool is_own = std::ranges::count(tools::swe_agent_commands, word) > 0;
    event::ActionStarted call{
        .tool = is_own ? std::string(word) : "bash", .command = std::string(action), .directory = directory_};
    // Ids repeat, so the chat's copy of the call is found by its text.
    if (const auto asked = std::ranges::find(asked_, action, &Asked::action); asked != asked_.end()) {
      if (!asked->call.tool.empty()) call.tool = asked->call.tool;
      call.call_id = asked->call.id;
      call.arguments = asked->call.arguments;
      asked_.erase(asked_.begin(), asked + 1);
    }
    return run_.call(call);
  }

  void describe() {
    const JsonValue info = root_["info"].value();
    const JsonValue stored = root_["replay_config"].value();
    const JsonDocument quoted(stored.text());
    const JsonValue config = stored.string() ? quoted.root() : stored;
    const JsonValue instance = root_["instance_id"] ? root_["instance_id"].value() : config["problem_statement"]["id"];
    run_.name = instance.spelling();
    run_.label("instance", run_.name);
    run_.label("model", config["agent"]["model"]["name"].spelling());
    run_.label("image", config["env"]["deployment"]["image"].spelling());
    run_.label("commit", config["env"]["repo"]["base_commit"].spelling());
    run_.label("exit_status", info["exit_status"].spelling());
    for (const auto& [name, value] : config["agent"]["tools"]["env_variables"].members()) {
      run_.environment.push_back(fmt::format("{}={}", name, value.spelling()));
    }
    add_other_facts(run_.facts, root_, {"replay_config"});
  }

  Reading& reading_;
  const JsonRegion& root_;
  Transcript run_;
  bool has_steps_;
  bool has_replied_ = false;
  std::deque<Asked> asked_;
  std::optional<Transcript::Position> open_;
  std::string directory_;
};

bool is_swe_agent_record(const JsonRegion& record) {
  const auto is_step = [](const JsonRegion& step) { return step["action"].value().string() && !step["args"]; };
  const auto is_message = [](const JsonRegion& message) {
    return message["role"] && (message["agent"] || message["action"] || message["message_type"]);
  };
  return record["trajectory"].any_of_first(1, is_step) || record["history"].any_of_first(5, is_message);
}

void read_swe_agent(Reading& reading) {
  reading.json().each_record([&](const JsonRegion& record) {
    if (!record["trajectory"] && !record["history"]) return reading.skip("unknown record");
    SweAgentRun(reading, record).read();
  });
}

}  // namespace

TranscriptFormat swe_agent_format() {
  return {.name = "swe-agent", .recognises = is_swe_agent_record, .read = read_swe_agent};
}

}  // namespace backtrail::transcripts
