// Inspect's logs: one JSON object, or a zip archive with a member or a folder for each sample. A run is one epoch of
// one sample. Its messages are the conversation as it ended. Its events have the times and exit codes, and also the
// calls that are no longer in the conversation, or never were: those of sub-agents, and those from before a compaction.
#include <algorithm>
#include <unordered_map>

#include "base/text.h"
#include "recorder/import/formats/chat.h"
#include "recorder/import/formats/results.h"
#include "recorder/import/formats/values.h"
#include "recorder/import/mapping.h"

namespace backtrail::transcripts {
namespace {

using ValueVisitor = std::function<void(JsonValue)>;

/// A sample's parts, in whichever way they are laid out.
struct InspectSample {
  JsonRegion head;
  JsonRegion metadata;
  std::function<void(const ValueVisitor&)> each_message;
  std::function<void(const ValueVisitor&)> each_pooled_message;  ///< Those that were sent to a model.
  std::function<void(const ValueVisitor&)> each_event;
  std::unordered_map<std::string, JsonRegion> attachments;
};

/// A value in which references to attachments have given way to their texts.
class WithAttachments {
 public:
  WithAttachments(JsonValue value, const InspectSample& sample) : value_(value) {
    if (sample.attachments.empty()) return;
    const std::string json = value.spelling();
    std::string whole;
    size_t copied = 0;
    for (size_t at = json.find("://"); at != json.npos; at = json.find("://", at + 1)) {
      const std::string_view before = std::string_view(json).substr(0, at);
      if (!before.ends_with("\"attachment") && !before.ends_with("\"tc")) continue;
      const size_t open = before.rfind('"');
      const size_t close = json.find('"', at);
      const auto found = sample.attachments.find(json.substr(at + 3, close - at - 3));
      if (found == sample.attachments.end() || before.substr(0, open).ends_with('\\')) continue;
      whole += json.substr(copied, open - copied) + json_quoted(found->second.text());
      copied = close + 1;
      if (whole.size() > largest_json_value) {
        throw Error(
            fmt::format("a message with its attachments is over the limit of {} MiB", largest_json_value >> 20));
      }
    }
    if (copied > 0) value_ = document_.emplace(whole + json.substr(copied)).root();
  }

  JsonValue value() const { return value_; }

 private:
  std::optional<JsonDocument> document_;
  JsonValue value_;
};

CallResult inspect_result(std::string_view tool, std::string_view text, JsonValue error) {
  const std::string_view type = error["type"].text();
  CallResult result = any_agents_result(tool, text.empty() ? error["message"].text() : text, false);
  if (type == "parsing" || type == "approval") return refusal(*result.output);
  if (error)
    result.end = type == "timeout" ? event::ActionEnded{event::Ending::timed_out} : event::ActionEnded{.exit_code = 1};
  result.shortened |= text.starts_with("\nThe output of your call to ");
  return result;
}

class InspectRun {
 public:
  InspectRun(Reading& reading, const InspectSample& sample)
      : reading_(reading), sample_(sample), run_(reading.begin_run()) {}

  void read(JsonValue eval) {
    sample_.each_event([&](JsonValue event) { survey(event); });
    sample_.each_message([&](JsonValue message) { add_message(WithAttachments(message, sample_).value()); });
    const Transcript::Position first = run_.size();
    if (std::ranges::any_of(calls_, [](const auto& entry) { return entry.second.has_more(); })) {
      sample_.each_event([&](JsonValue event) { add_what_is_left(event); });
      sample_.each_pooled_message([&](JsonValue message) { add_proposed_call(message); });
    }
    for (size_t count = proposed_.size(); count > 0; --count)
      reading_.skip("call that a model proposed, with no result");
    run_.merge_by_time(first);
    describe(eval);
    reading_.end_run(run_);
  }

 private:
  struct Occurrence {
    Nanoseconds started = 0;
    Nanoseconds ended = 0;
    std::string span;
    std::optional<int32_t> exit_code;
  };

  /// What the events say of the calls with one id. A scripted model may give all of its calls the same.
  struct Occurrences {
    std::vector<Occurrence> executed;  ///< From tool events, of which an agent under a bridge has none.
    std::vector<Occurrence> proposed;  ///< From model events.
    size_t in_messages = 0;
    size_t revisited = 0;

    bool has_more() const { return in_messages < (executed.empty() ? proposed : executed).size(); }
  };

  struct SpanUse {
    std::string agent;
    bool is_scoring = false;
    std::vector<std::optional<int32_t>> exit_codes;  ///< Of the commands that went to the sandbox in it.
  };

  static std::string_view kind_of(JsonValue event) { return event["event"].text(); }

  static JsonValue reply_in(JsonValue event) {
    const std::vector<JsonValue> choices = event["output"]["choices"].items();
    return choices.empty() ? JsonValue() : choices.front()["message"];
  }

  void survey(JsonValue event) {
    const std::string span = event["span_id"].spelling();
    Occurrence occurrence{time_in(event["timestamp"]), time_in(event["completed"]), span};
    if (kind_of(event) == "span_begin") {
      const SpanUse& parent = spans_[event["parent_id"].spelling()];
      const std::string_view type = event["type"].text();
      spans_[event["id"].spelling()] = {
          .agent = type == "agent" || type == "handoff" ? event["name"].spelling() : parent.agent,
          .is_scoring = parent.is_scoring || type.starts_with("scorer")};
      reading_.spend(parent.agent.size());
    } else if (kind_of(event) == "sandbox" && event["action"].text() == "exec" && !span.empty()) {
      spans_[span].exit_codes.push_back(exit_code_in(event["result"]));
    } else if (kind_of(event) == "tool") {
      for (const JsonValue inner : event["events"].items()) {
        if (kind_of(inner) == "sandbox") occurrence.exit_code = exit_code_in(inner["result"]);
      }
      calls_[event["id"].spelling()].executed.push_back(occurrence);
    } else if (kind_of(event) == "model" && !spans_[span].is_scoring) {
      occurrence.started = std::max(occurrence.started, std::exchange(occurrence.ended, 0));
      for (const JsonValue call : reply_in(event)["tool_calls"].items()) {
        reading_.spend(sizeof occurrence + span.size());
        calls_[call["id"].spelling()].proposed.push_back(occurrence);
      }
    }
    for (const JsonValue inner : event["events"].items()) survey(inner);
  }

  void add_message(JsonValue message) {
    Facts facts;
    add_facts(facts, "metadata", message["metadata"]);
    for (const ChatPart& part : parts_of(message)) {
      if (part.kind == ChatPart::Kind::call) {
        Occurrences& known = calls_[part.id];
        const std::vector<Occurrence>& list = known.executed.empty() ? known.proposed : known.executed;
        const Occurrence occurrence = known.in_messages < list.size() ? list[known.in_messages] : Occurrence{};
        ++known.in_messages;
        const Transcript::Position position = run_.call(tool_call(run_, part), occurrence.started);
        run_.describe(position, facts);
        open_[position] = occurrence;
      } else if (part.kind != ChatPart::Kind::result) {
        add_part(reading_, run_, part);
      } else if (const auto call = call_answered_by(reading_, run_, part.id)) {
        answer(call->position, call->tool, part.text, message["error"], open_.extract(call->position).mapped());
      }
    }
  }

  void answer(Transcript::Position call, std::string_view tool, std::string_view text, JsonValue error,
              const Occurrence& occurrence) {
    CallResult result = inspect_result(tool, text, error);
    // Other tools use the sandbox too, but the status is that of their helper.
    if (!error && is_one_of(tool, {"bash", "python"})) {
      const std::vector<std::optional<int32_t>>& codes = spans_[occurrence.span].exit_codes;
      if (codes.size() == 1 || occurrence.exit_code)
        result.end.exit_code = codes.size() == 1 ? codes[0] : occurrence.exit_code;
    }
    run_.answer(call, result, occurrence.ended);
  }

  void add_what_is_left(JsonValue event) {
    if (kind_of(event) == "tool") add_tool_event(event);
    if (kind_of(event) == "model" && !spans_[event["span_id"].spelling()].is_scoring) {
      for (const JsonValue message : event["input"].items()) add_proposed_call(message);
      for (ChatPart& part : parts_of(WithAttachments(reply_in(event), sample_).value())) {
        if (part.kind != ChatPart::Kind::call) continue;
        const Occurrences& known = calls_[part.id];
        if (known.executed.empty() && known.in_messages == 0) proposed_.emplace(part.id, part);
      }
    }
    for (const JsonValue inner : event["events"].items()) add_what_is_left(inner);
  }

  void add_tool_event(JsonValue stored) {
    Occurrences& known = calls_[stored["id"].spelling()];
    const size_t number = known.revisited++;
    if (number < known.in_messages || number >= known.executed.size()) return;
    const WithAttachments whole(stored, sample_);
    const JsonValue event = whole.value();
    const ChatPart part{.id = event["id"].spelling(),
                        .tool = event["function"].spelling(),
                        .arguments = arguments_in(event["arguments"])};
    const Transcript::Position position = add_apart(part, known.executed[number]);
    if (!event["pending"].is_true())
      answer(position, part.tool, text_in(event["result"]), event["error"], known.executed[number]);
  }

  /// A model may be a monitor, or one whose proposal was dropped. Its call is known to have run only by a result.
  void add_proposed_call(JsonValue stored) {
    const auto call = proposed_.extract(stored["tool_call_id"].spelling());
    if (!call || calls_[call.key()].proposed.empty()) return;
    const WithAttachments message(stored, sample_);
    const Occurrence& occurrence = calls_[call.key()].proposed.front();
    answer(add_apart(call.mapped(), occurrence), call.mapped().tool, text_in(message.value()["content"]),
           message.value()["error"], occurrence);
    ++calls_[call.key()].in_messages;
  }

  Transcript::Position add_apart(const ChatPart& part, const Occurrence& occurrence) {
    event::ActionStarted call = tool_call(run_, part);
    call.agent = spans_[occurrence.span].agent;
    if (spans_[occurrence.span].is_scoring) call.actor = event::Actor::harness;
    return run_.call(call, occurrence.started);
  }

  void describe(JsonValue eval) {
    const JsonRegion& head = sample_.head;
    const std::string id = head["id"].value().spelling();
    const std::string epoch = head["epoch"].value().spelling();
    run_.name = fmt::format("{}/{}/{}", eval["task"].text(), id, epoch);
    run_.label("task", eval["task"].spelling());
    run_.label("instance", id);
    run_.label("epoch", epoch);
    run_.label("model", eval["model"].spelling());
    run_.label("session", eval.first_of({"eval_id", "task_id"}).spelling());
    add_facts(run_.facts, "eval.metadata", eval["metadata"]);
    add_facts(run_.facts, "eval.task_args", eval["task_args"]);
    add_facts(run_.facts, "metadata", sample_.metadata.value());
    add_facts(run_.facts, "error", head["error"]["message"].value());
    add_facts(run_.facts, "limit", head["limit"].value());
    add_facts(run_.facts, "target", head["target"].value());
    const JsonValue scores = head["scores"].value();
    for (const auto& [scorer, score] : scores.members()) {
      add_score(std::string(scorer), score["value"], score);
      add_facts(run_.facts, fmt::format("scores.{}.metadata", scorer), score["metadata"]);
    }
    if (const JsonValue lone = head["score"].value(); lone && !scores) add_score("score", lone["value"], lone);
    add_facts(run_.facts, "store", head["store"].value());
  }

  void add_score(const std::string& scorer, JsonValue value, JsonValue score) {
    if (scorer.size() > longest_fact_key) return reading_.skip("score with too long a name");
    for (const auto& [name, member] : value.members()) add_score(fmt::format("{}.{}", scorer, name), member, score);
    if (value.is_object()) return;
    add_facts(run_.facts, "scores." + scorer, value);
    run_.score({scorer, score_in(value.spelling()), score["explanation"].spelling()});
  }

  Reading& reading_;
  const InspectSample& sample_;
  Transcript run_;
  std::unordered_map<std::string, Occurrences> calls_;
  std::unordered_map<std::string, SpanUse> spans_;
  std::unordered_map<Transcript::Position, Occurrence> open_;
  std::unordered_map<std::string, ChatPart> proposed_;
};

void read_whole_sample(Reading& reading, const JsonRegion& head, JsonValue eval) {
  if (!head["id"] || !(head["messages"] || head["events"])) return reading.skip("sample without messages");
  const auto items_of = [](JsonRegion list) {
    return [list = std::move(list)](const ValueVisitor& visit) { list.each_value(visit); };
  };
  const JsonRegion older = head["transcript"];
  InspectSample sample{
      .head = head,
      .metadata = head["metadata"],
      .each_message = items_of(head["messages"]),
      .each_pooled_message = items_of(head["message_pool"] ? head["message_pool"] : head["events_data"]["messages"]),
      .each_event = items_of(older ? older["events"] : head["events"])};
  (older ? older["content"] : head["attachments"]).each_member([&](std::string_view key, const JsonRegion& text) {
    sample.attachments.emplace(key, text);
  });
  InspectRun(reading, sample).read(eval);
}

/// The items of a list that is stored in pieces, each named by the index of its first.
std::vector<JsonRegion> chunked_list(Reading& reading, const std::string& folder) {
  const std::map<std::string, Extent>& members = reading.input().members;
  std::map<int32_t, Extent> chunks;
  for (auto member = members.lower_bound(folder); member != members.end() && member->first.starts_with(folder);
       ++member) {
    if (const auto first = number_after(member->first, folder)) chunks[*first] = member->second;
  }
  std::vector<JsonRegion> items;
  for (const auto& [first, extent] : chunks) {
    reading.json().document(extent).each([&](const JsonRegion& item) {
      reading.spend(JsonRegion::weight);
      items.push_back(item);
    });
  }
  return items;
}

JsonRegion zip_member(Reading& reading, const std::string& name) {
  const auto found = reading.input().members.find(name);
  return found == reading.input().members.end() ? JsonRegion() : reading.json().document(found->second);
}

void read_chunked_sample(Reading& reading, const std::string& folder, JsonValue eval) {
  const std::vector<JsonRegion> pool = chunked_list(reading, folder + "messages/");
  const std::vector<JsonRegion> events = chunked_list(reading, folder + "events/");
  const auto items_of = [](const std::vector<JsonRegion>& list) {
    return [&list](const ValueVisitor& visit) {
      for (const JsonRegion& item : list) visit(item.value());
    };
  };
  InspectSample sample{.head = zip_member(reading, folder + "sample.json"),
                       .metadata = zip_member(reading, folder + "metadata.json"),
                       .each_pooled_message = items_of(pool),
                       .each_event = items_of(events)};
  sample.each_message = [&](const ValueVisitor& visit) {
    for (const JsonValue range : sample.head["message_refs"].value().items()) {
      const std::vector<JsonValue> ends = range.items();
      if (ends.size() != 2) continue;
      const auto end = std::min<uint64_t>(ends[1].integer().value_or(0), pool.size());
      for (uint64_t index = ends[0].integer().value_or(0); index < end; ++index) {
        reading.spend(JsonRegion::weight);  // Ranges can overlap.
        visit(pool[index].value());
      }
    }
  };
  for (const JsonRegion& text : chunked_list(reading, folder + "attachments/")) {
    sample.attachments.emplace(std::to_string(sample.attachments.size()), text);
  }
  InspectRun(reading, sample).read(eval);
}

void read_eval_archive(Reading& reading) {
  JsonRegion header = zip_member(reading, "header.json");
  if (!header) header = zip_member(reading, "_journal/start.json");  // The evaluation has not ended.
  const JsonValue eval = header["eval"].value();
  std::map<uint64_t, std::string> in_order;
  for (const auto& [name, extent] : reading.input().members) {
    if (name.starts_with("samples/") && extent.size > 0) in_order[extent.offset] = name;
  }
  for (const auto& [offset, name] : in_order) {
    const std::string_view last = std::string_view(name).substr(name.rfind('/') + 1);
    if (has_text(last, "_epoch_")) read_whole_sample(reading, zip_member(reading, name), eval);
    if (last == "sample.json") read_chunked_sample(reading, name.substr(0, name.size() - last.size()), eval);
  }
}

void read_inspect(Reading& reading) {
  if (reading.input().is_zip) return read_eval_archive(reading);
  reading.json().each_record([&](const JsonRegion& log) {
    const JsonValue eval = log["eval"].value();
    log["samples"].each([&](const JsonRegion& sample) { read_whole_sample(reading, sample, eval); });
  });
}

bool is_inspect_record(const JsonRegion& record) { return static_cast<bool>(record["eval"]["task"]); }

}  // namespace

TranscriptFormat inspect_format() { return {.name = "inspect", .recognises = is_inspect_record, .read = read_inspect}; }

}  // namespace backtrail::transcripts
