#include "recorder/import/formats/chat.h"

#include <algorithm>

#include "base/text.h"
#include "recorder/import/formats/results.h"
#include "recorder/import/formats/values.h"
#include "tools/meaning.h"

namespace backtrail::transcripts {
namespace {

using Kind = ChatPart::Kind;

std::optional<event::Speaker> speaker_named(std::string_view role) {
  if (is_one_of(role, {"system", "developer"})) return event::Speaker::system;
  if (is_one_of(role, {"user", "human"})) return event::Speaker::user;
  if (is_one_of(role, {"assistant", "ai", "model", "agent"})) return event::Speaker::assistant;
  return std::nullopt;
}

bool is_tool_role(std::string_view role) { return is_one_of(role, {"tool", "function", "ipython", "toolResult"}); }

bool is_call_type(std::string_view type) {
  return type.ends_with("_call") || type.ends_with("tool_use") || is_one_of(type, {"tool-call", "toolCall"});
}

bool is_result_type(std::string_view type) {
  return type.ends_with("_call_output") || type.ends_with("tool_result") ||
         is_one_of(type, {"tool_call_response", "tool-result", "tool_search_output"});
}

std::string call_id_in(JsonValue part) {
  return part.first_of({"call_id", "tool_call_id", "tool_use_id", "toolCallId", "toolUseId", "id"}).spelling();
}

ChatPart call_part(JsonValue call) {
  const JsonValue nested = call.first_of({"function", "custom"});
  const JsonValue body = nested.is_object() ? nested : call;
  const std::string_view type = call["type"].text();
  std::string tool = body.first_of({"name", "function", "toolName"}).spelling();
  // A tool that is built into the interface is named by the type, as in web_search_call.
  if (tool.empty()) tool = type.substr(0, type.rfind("_call"));
  const JsonValue input = body.first_of({"arguments", "input", "args", "action", "operation", "code", "queries"});
  const bool is_free_text = input.string() && (type == "custom_tool_call" || call["custom"]);
  return {.kind = Kind::call,
          .id = call_id_in(call),
          .tool = std::move(tool),
          .arguments = is_free_text ? json_quoted(input.text()) : arguments_in(input)};
}

ChatPart result_part(JsonValue result, std::string id) {
  JsonValue content = result.first_of({"content", "output", "response", "result"});
  if (content["content"] && content["success"]) content = content["content"];
  if (content["type"] && content["value"]) content = content["value"];
  return {.kind = Kind::result,
          .text = text_in(content),
          .id = std::move(id),
          .is_error = result.first_of({"is_error", "isError"}).is_true() || result["status"].text() == "error"};
}

class PartCollector {
 public:
  explicit PartCollector(event::Speaker speaker) : speaker_(speaker) {}

  void add_content(JsonValue content) {
    if (content.is_object()) add_block(content);
    if (content.string()) add_words(content.text());
    for (const JsonValue block : content.items()) add_block(block);
  }

  void add_block(JsonValue block) {
    const std::string_view type = block["type"].text();
    if (block.string()) {
      add_words(block.text());
    } else if (is_call_type(type)) {
      add_call(block);
    } else if (is_result_type(type)) {
      parts.push_back(result_part(block, call_id_in(block)));
    } else if (const JsonValue call = block.first_of({"functionCall", "function_call", "toolUse"})) {
      add_call(call);
    } else if (const JsonValue result = block.first_of({"functionResponse", "function_response", "toolResult"})) {
      parts.push_back(result_part(result, call_id_in(result)));
    } else if (is_one_of(type, {"thinking", "reasoning", "redacted_thinking"}) || block["thought"].is_true()) {
      add_reasoning(block);
    } else if (const auto words = block.first_of({"text", "content", "refusal"}).string()) {
      add_words(*words);
    } else {
      parts.push_back({.text = type.empty() ? "unknown content" : fmt::format("{} content", type)});
    }
  }

  void add_call(JsonValue call) {
    parts.push_back(call_part(call));
    // A tool that runs at the provider has its result in the same item.
    if (const JsonValue result = call.first_of({"output", "result", "results"})) {
      parts.push_back({.kind = Kind::result, .text = text_in(result), .id = parts.back().id});
    }
  }

  void add_reasoning(JsonValue block) {
    std::string text =
        block["redacted"].is_true() ? "" : text_in(block.first_of({"thinking", "reasoning", "text", "content"}));
    if (text.empty()) text = text_in(block["summary"]);
    if (text.empty()) return parts.push_back({.text = "hidden reasoning"});
    add(event::Speaker::reasoning, text);
  }

  /// Open models put their reasoning before the reply, in <think> tags.
  void add_words(std::string_view text) {
    constexpr std::string_view open = "<think>";
    constexpr std::string_view close = "</think>";
    const size_t end = speaker_ == event::Speaker::assistant && text.starts_with(open) ? text.find(close) : text.npos;
    if (end == text.npos) return add(speaker_, text);
    add(event::Speaker::reasoning, without_blanks(text.substr(open.size(), end - open.size())));
    add(speaker_, without_blanks(text.substr(end + close.size())));
  }

  void add(event::Speaker speaker, std::string_view text) {
    const bool repeats = !parts.empty() && parts.back().speaker == speaker && without_blanks(parts.back().text) == text;
    if (!text.empty() && !repeats)
      parts.push_back({.kind = Kind::words, .speaker = speaker, .text = std::string(text)});
  }

  std::vector<ChatPart> parts;

 private:
  event::Speaker speaker_;
};

/// LangChain wraps a message's fields, and gives its role as its type.
JsonValue unwrapped(JsonValue message) {
  const JsonValue inner = message.first_of({"kwargs", "data"});
  return !message["role"] && inner["type"] && inner["content"] ? inner : message;
}

}  // namespace

bool is_chat_message(JsonValue value) {
  const JsonValue message = unwrapped(value);
  const std::string_view role = message.first_of({"role", "type"}).text();
  if (speaker_named(role) || is_tool_role(role)) {
    return static_cast<bool>(message.first_of({"content", "parts", "tool_calls", "function_call"}));
  }
  return message["call_id"] ? is_call_type(role) || is_result_type(role) : role == "reasoning" && message["summary"];
}

std::vector<ChatPart> parts_of(JsonValue message) {
  message = unwrapped(message);
  const std::string_view role = message.first_of({"role", "type"}).text();
  const JsonValue content = message.first_of({"content", "parts"});
  const std::optional<event::Speaker> speaker = speaker_named(role);
  PartCollector collector(speaker.value_or(event::Speaker::user));
  if (is_tool_role(role)) {
    const JsonValue id = message.first_of({"tool_call_id", "toolCallId", "call_id"});
    if (!id) collector.add_content(content);
    if (std::ranges::count(collector.parts, Kind::result, &ChatPart::kind) > 0) return std::move(collector.parts);
    const std::vector<JsonValue> ids = message["tool_call_ids"].items();
    return {result_part(message, (ids.empty() ? id : ids.front()).spelling())};
  }
  if (!speaker && !message["role"]) {
    collector.add_block(message);
    return std::move(collector.parts);
  }
  collector.add(event::Speaker::reasoning, without_blanks(message.first_of({"reasoning_content", "reasoning"}).text()));
  collector.add_content(content);
  const size_t in_content = collector.parts.size();
  const JsonDocument quoted(message["tool_calls"].text());  // Data sets often keep them as JSON in a string.
  for (const JsonValue call : (quoted.root() ? quoted.root() : message["tool_calls"]).items()) {
    ChatPart part = call_part(call);
    const auto is_same = [&](const ChatPart& other) { return other.kind == Kind::call && other.id == part.id; };
    if (std::none_of(collector.parts.begin(), collector.parts.begin() + static_cast<ptrdiff_t>(in_content), is_same)) {
      collector.parts.push_back(std::move(part));
    }
  }
  if (message["function_call"]["name"]) collector.add_call(message["function_call"]);
  return std::move(collector.parts);
}

std::string arguments_in(JsonValue input) {
  if (!input.string()) return input.spelling();
  if (input.text().empty()) return "{}";
  return JsonDocument(input.text()).root().is_object() ? std::string(input.text()) : json_quoted(input.text());
}

event::ActionStarted tool_call(const Transcript& run, const ChatPart& part) {
  event::ActionStarted call{.tool = part.tool, .call_id = part.id, .arguments = part.arguments};
  if (!part.arguments.empty()) call.command = tools::readable_form(run.format, part.tool, part.arguments);
  return call;
}

std::optional<Transcript::OpenCall> call_answered_by(Reading& reading, Transcript& run, std::string_view id) {
  std::optional<Transcript::OpenCall> call = run.take_open_call(id);
  if (!call) reading.skip("result without a call");
  return call;
}

std::optional<Transcript::Position> add_part(Reading& reading, Transcript& run, const ChatPart& part,
                                             Nanoseconds time) {
  if (part.kind == Kind::call) return run.call(tool_call(run, part), time);
  if (part.kind == Kind::words) {
    run.say(part.speaker, part.text, time);
  } else if (part.kind == Kind::other) {
    reading.skip(part.text);
  } else if (const auto call = call_answered_by(reading, run, part.id)) {
    run.answer(call->position, any_agents_result(call->tool, part.text, part.is_error), time);
  }
  return std::nullopt;
}

void add_other_facts(Facts& facts, const JsonRegion& object, std::initializer_list<std::string_view> except) {
  object.each_member([&](std::string_view key, const JsonRegion& member) {
    if (!member.is_array() && !is_one_of(key, except)) add_facts(facts, std::string(key), member.value());
  });
}

}  // namespace backtrail::transcripts
