// OpenHands' events. In V0 each is an `action` with `args`, or an `observation` whose `cause` is an action's id. In V1
// each has a `kind`. They come as a list, as lines, as files of their own, or under the `history` of a run's record.
#include <unordered_map>

#include "base/text.h"
#include "recorder/import/formats/chat.h"
#include "recorder/import/formats/results.h"
#include "recorder/import/formats/values.h"

namespace backtrail::transcripts {
namespace {

/// The model's own call, which an action carries along with the whole reply that it came in.
std::optional<ChatPart> call_in_reply(JsonValue metadata) {
  for (const JsonValue choice : metadata["model_response"]["choices"].items()) {
    for (ChatPart& part : parts_of(choice["message"])) {
      if (part.kind == ChatPart::Kind::call && part.id == metadata["tool_call_id"].text()) return std::move(part);
    }
  }
  return std::nullopt;
}

/// The call that would have led to the action, where the model's own is not there.
ChatPart call_for_action(std::string_view action, JsonValue arguments, JsonValue metadata) {
  ChatPart call{
      .id = metadata["tool_call_id"].spelling(), .tool = std::string(action), .arguments = arguments.spelling()};
  const std::string path = json_quoted(arguments["path"].text());
  if (action == "run") call.tool = "execute_bash";
  if (action == "run_ipython") call.tool = "execute_ipython_cell";
  if (action == "read" || action == "write" || (action == "edit" && !arguments["command"].text().empty())) {
    call.tool = "str_replace_editor";
  }
  if (action == "read") call.arguments = fmt::format(R"({{"command":"view","path":{}}})", path);
  if (action == "write") {
    call.arguments = fmt::format(R"({{"command":"create","path":{},"file_text":{}}})", path,
                                 json_quoted(arguments["content"].text()));
  }
  if (call.tool == action && metadata["function_name"]) call.tool = metadata["function_name"].text();
  return call;
}

class OpenHandsRun {
 public:
  explicit OpenHandsRun(Reading& reading) : reading_(reading), run_(reading.begin_run()) {}

  void add(JsonValue event) {
    if (!event) return;
    const Nanoseconds time = time_in(event["timestamp"]);
    if (event.is_array()) {  // The oldest histories pair each action with its observation.
      for (const JsonValue half : event.items()) add(half);
    } else if (event["kind"]) {
      add_v1_event(event, time);
    } else if (event["action"]) {
      add_v0_action(event, time);
    } else {
      add_v0_observation(event, time);
    }
  }

  void finish(const JsonRegion& record) {
    add_other_facts(run_.facts, record, {"metrics", "instruction"});
    if (critique_) run_.score(*critique_);
    run_.name = record["instance_id"].value().spelling();
    run_.label("instance", run_.name);
    run_.label("model", record["metadata"]["llm_config"]["model"].value().spelling());
    reading_.end_run(run_);
  }

 private:
  void add_v0_action(JsonValue event, Nanoseconds time) {
    const std::string_view action = event["action"].text();
    const JsonValue arguments = event["args"] ? event["args"] : event;  // The resolver's output is flat.
    const std::string_view source = event["source"].text();
    if (action == "message" || action == "system") {
      const auto speaker = source == "agent" ? event::Speaker::assistant : event::Speaker::user;
      return run_.say(action == "system" ? event::Speaker::system : speaker, arguments["content"].text(), time);
    }
    if (is_one_of(action, {"null", "recall", "change_agent_state", "condensation", "initialize", "start"})) {
      return reading_.skip(fmt::format("{} event", action));
    }
    const JsonValue metadata = event["tool_call_metadata"];
    const std::optional<ChatPart> own = call_in_reply(metadata);
    event::ActionStarted call = tool_call(run_, own ? *own : call_for_action(action, arguments, metadata));
    if (source == "user" || source == "environment") call.actor = event::Actor::harness;
    // An action that waits for the user's word is written again once that has come.
    const std::string_view state = arguments["confirmation_state"].text();
    const bool is_repeat =
        waiting_ && waiting_->second == call.command && (state == "confirmed" || state == "rejected");
    if (!is_repeat) run_.say(event::Speaker::assistant, arguments["thought"].text(), time);
    const Transcript::Position position = is_repeat ? waiting_->first : begin(call, event, time);
    if (is_repeat) open_[event["id"].spelling()] = position;
    waiting_.reset();
    if (state == "awaiting_confirmation") waiting_ = {position, call.command};
    if (is_repeat) run_.answer(position, {});
    if (waiting_ || state == "rejected") run_.answer(position, refusal(""), time);
  }

  void add_v0_observation(JsonValue event, Nanoseconds time) {
    const std::string_view kind = event["observation"].text();
    if (is_one_of(kind, {"", "null", "agent_state_changed", "recall", "condense"})) {
      return reading_.skip(fmt::format("{} event", kind.empty() ? "unknown" : kind));
    }
    const JsonValue extras = event["extras"] ? event["extras"] : event;
    const JsonValue metadata = extras["metadata"] ? extras["metadata"] : extras;
    CallResult result = terminal_result(event["content"].text(), metadata);
    if (kind == "error") result.end.exit_code = 1;
    answer(event["cause"], kind == "user_rejected" ? refusal(*result.output) : result, time);
  }

  void add_v1_event(JsonValue event, Nanoseconds time) {
    const std::string_view kind = event["kind"].text();
    if (kind == "SystemPromptEvent") {
      run_.say(event::Speaker::system, event["system_prompt"]["text"].text(), time);
    } else if (kind == "MessageEvent") {
      for (const ChatPart& part : parts_of(event["llm_message"])) add_part(reading_, run_, part, time);
      if (const auto score = critic_score(event)) critique_ = score;
    } else if (kind == "ActionEvent") {
      add_v1_action(event, time);
    } else if (kind == "ObservationEvent") {
      const JsonValue seen = event["observation"];
      CallResult result = terminal_result(text_in(seen.first_of({"content", "output"})), seen["metadata"]);
      if (seen["is_error"].is_true() && !result.end.exit_code && result.end.ending == event::Ending::exited) {
        result.end.exit_code = 1;
      }
      answer(event["action_id"], result, time);
    } else if (kind == "UserRejectObservation") {
      answer(event["action_id"], refusal(event["rejection_reason"].text()), time);
    } else if (kind == "AgentErrorEvent") {
      const std::string_view error = event["error"].text();
      const bool never_ran = error.starts_with("Error validating") || error.starts_with("Tool '");
      const CallResult failure{.output = std::string(error), .end = {.exit_code = 1}};
      const auto call = call_answered_by(reading_, run_, event["tool_call_id"].text());
      if (call) run_.answer(call->position, never_ran ? refusal(error) : failure, time);
    } else {
      reading_.skip(kind);
    }
  }

  void add_v1_action(JsonValue event, Nanoseconds time) {
    run_.say(event::Speaker::reasoning, event["reasoning_content"].text(), time);
    const std::string thought = text_in(event["thought"]);
    // Where the reasoning stands in the reply too, it has just been kept.
    const size_t think_end = event["reasoning_content"] ? thought.find("</think>") : thought.npos;
    run_.say(event::Speaker::assistant,
             without_blanks(
                 std::string_view(thought).substr(think_end == thought.npos ? 0 : thought.find('>', think_end) + 1)),
             time);
    const JsonValue own = event["tool_call"]["function"] ? event["tool_call"]["function"] : event["tool_call"];
    const ChatPart call{.id = event["tool_call_id"].spelling(),
                        .tool = event["tool_name"].spelling(),
                        .arguments = arguments_in(own["arguments"] ? own["arguments"] : event["action"])};
    const Transcript::Position position = begin(tool_call(run_, call), event, time);
    Facts facts;
    add_facts(facts, "security_risk", event["security_risk"]);
    run_.describe(position, facts);
    if (const auto score = critic_score(event)) run_.score(position, *score);
  }

  static std::optional<event::Scored> critic_score(JsonValue event) {
    const JsonValue result = event["critic_result"];
    if (!result) return std::nullopt;
    return event::Scored{"critic", result["score"].number(), result["message"].spelling()};
  }

  CallResult terminal_result(std::string_view text, JsonValue metadata) {
    if (metadata["working_dir"].text().starts_with('/')) directory_ = metadata["working_dir"].text();
    if (run_.directory.empty()) run_.directory = directory_;
    const std::string_view remark = metadata["suffix"].text();
    CallResult result{
        .output = std::string(text),
        .end = {.exit_code = exit_code_in(metadata["exit_code"])},
        .shortened = has_text(text, "[... Observation truncated") || has_text(text, "<response clipped>")};
    if (result.end.exit_code) return result;
    if (has_text(text.substr(0, 60), "Cannot execute multiple commands") || has_text(remark, "is NOT executed")) {
      return refusal(text);
    }
    if (has_text(remark, "timed out") || has_text(remark, "has no new output")) {
      result.end.ending = event::Ending::timed_out;
    }
    return result;
  }

  Transcript::Position begin(event::ActionStarted call, JsonValue event, Nanoseconds time) {
    call.directory = directory_;
    return open_[event["id"].spelling()] = run_.call(call, time);
  }

  /// Where there are no ids, both sides have the empty one, and so the latest action is answered.
  void answer(JsonValue cause, const CallResult& result, Nanoseconds time) {
    const auto call = open_.extract(cause.spelling());
    if (!call) return reading_.skip("result without a call");
    run_.answer(call.mapped(), result, time);
  }

  Reading& reading_;
  Transcript run_;
  std::string directory_;                                                ///< Where the shell was last seen.
  std::unordered_map<std::string, Transcript::Position> open_;           ///< By the id of the action's event.
  std::optional<std::pair<Transcript::Position, std::string>> waiting_;  ///< With its command.
  std::optional<event::Scored> critique_;                                ///< The latest of the run as a whole.
};

bool is_openhands_event(const JsonRegion& event) {
  const std::string_view kind = event["kind"].text();
  if (event["source"] && event["timestamp"] && (kind.ends_with("Event") || kind == "UserRejectObservation"))
    return true;
  if (event["role"]) return false;
  return (event["action"].value().string() && event["args"]) ||
         (event["observation"].value().string() && event["content"]);
}

JsonRegion events_in(const JsonRegion& record) {
  for (const char* key : {"history", "events", "trajectory", "items"}) {
    if (record[key].is_array()) return record[key];
  }
  return {};
}

bool is_openhands_record(const JsonRegion& record) {
  const auto holds_event = [](const JsonRegion& item) {
    return is_openhands_event(item) || item.any_of_first(1, is_openhands_event);
  };
  return holds_event(record) || events_in(record).any_of_first(20, holds_event);
}

void read_openhands(Reading& reading) {
  std::optional<OpenHandsRun> loose;
  reading.json().each_record([&](const JsonRegion& record) {
    if (const JsonRegion events = events_in(record)) {
      OpenHandsRun run(reading);
      events.each_value([&](JsonValue event) { run.add(event); });
      run.finish(record);
    } else if (loose || is_openhands_record(record)) {
      if (!loose) loose.emplace(reading);
      loose->add(record.value());
    } else {
      reading.skip("record without events");
    }
  });
  if (loose) loose->finish({});
}

}  // namespace

TranscriptFormat openhands_format() {
  return {.name = "openhands", .recognises = is_openhands_record, .read = read_openhands};
}

}  // namespace backtrail::transcripts
