#include "cli/export/atif.h"

#include <algorithm>
#include <array>

#include "cli/json.h"
#include "cli/terminal.h"
#include "recorder/import/json_document.h"
#include "store/history.h"

namespace backtrail {
namespace {

Json atif_time(Nanoseconds time) {
  // Python, in which ATIF's own tools are written, reads no more than microseconds.
  return time == 0 ? Json() : Json(format_utc(time).substr(0, sizeof "2026-03-01T13:05:09.123456" - 1) + 'Z');
}

Json under_our_name(Json value) { return Json::object({{"backtrail", std::move(value)}}); }

Json atif_score(const event::Scored& score) {
  return Json::object({{"scorer", score.scorer}, {"score", score.score}, {"explanation", score.explanation}});
}

/// Adds a member whose value is JSON already.
std::string with_member(const Json& object, std::string_view key, std::string_view json) {
  std::string text = object.compact();
  text.pop_back();
  return fmt::format(R"({},"{}":{}}})", text, key, json);
}

/// ATIF wants an object.
std::string atif_arguments(const event::ActionStarted& call) {
  if (call.arguments.empty()) return Json::object({{"command", call.command}}).compact();
  const JsonDocument arguments(call.arguments);
  if (arguments.root().is_object()) return arguments.root().spelling();
  return Json::object({{"input", arguments.root() ? arguments.root().spelling() : call.arguments}}).compact();
}

class AtifWriter {
 public:
  AtifWriter(Store& store, const RunSummary& run, const ByteSink& sink) : store_(store), run_(run), sink_(sink) {}

  void write() {
    HistoryReader history(store_, run_);
    store_.read_events(run_.id, [&](const Event& event) {
      history.apply(event);
      if (const auto* score = event.as<event::Scored>()) scores_[event.author.action].push_back(*score);
      if (const auto* gap = event.as<event::Gap>(); gap && gap->kind == "damaged-transcript") gaps_.push_back(*gap);
    });
    std::string opening = with_member(head(), "steps", "[");
    opening.pop_back();
    sink_(opening);
    store_.read_events(run_.id, [&](const Event& event) {
      if (const auto* said = event.as<event::Said>()) write_message(*said, event.time);
      if (event.as<event::ActionStarted>() != nullptr) write_action(history.action(event.author.action));
    });
    if (steps_ == 0) write_step(step("system", 0, "").compact());  // There must be one.
    sink_("\n]}\n");
  }

 private:
  Json head() {
    const Labels& labels = run_.labels;
    const auto label = [&](const char* key) { return labels.contains(key) ? Json(labels.at(key)) : Json(); };
    const char* named_by = labels.contains("agent") ? "agent" : "format";
    const auto gap_json = [](const event::Gap& gap) {
      return Json::object({{"kind", gap.kind}, {"detail", gap.detail}});
    };
    Json own = Json::object({{"name", run_.start.name},
                             {"labels", labels},
                             {"workspace", run_.start.setting.workspace},
                             {"scores", Json::array(scores_[0], atif_score)},
                             {"gaps", Json::array(gaps_, gap_json)}});
    // A recording's variables are the caller's own, and often secret.
    if (run_.start.kind == RunKind::imported) own.set("environment", run_.start.setting.environment);
    return Json::object({{"schema_version", "ATIF-v1.7"},
                         {"session_id", run_.id},
                         {"trajectory_id", run_.id},
                         {"agent", Json::object({{"name", labels.contains(named_by) ? label(named_by) : "unknown"},
                                                 {"version", "unknown"},
                                                 {"model_name", label("model")}})},
                         {"extra", under_our_name(std::move(own))}});
  }

  Json step(const char* source, Nanoseconds time, const std::string& agent) {
    Json json = Json::object({{"step_id", ++steps_}, {"source", source}, {"message", ""}});
    if (time != 0) json.set("timestamp", atif_time(time));
    if (!agent.empty()) json.set("extra", under_our_name(Json::object({{"agent", agent}})));
    return json;
  }

  void write_step(const std::string& json) { sink_((steps_ > 1 ? ",\n" : "\n") + json); }

  void write_message(const event::Said& said, Nanoseconds time) {
    constexpr std::array sources{"system", "user", "agent", "agent"};
    Json json = step(sources.at(static_cast<size_t>(said.speaker)), time, said.agent);
    json.set(said.speaker == event::Speaker::reasoning ? "reasoning_content" : "message",
             store_.read_content(said.text));
    write_step(json.compact());
  }

  void write_action(const Action& action) {
    const event::ActionStarted& call = action.call;
    // ATIF's ids must be there and must differ, which an agent's need not.
    const bool keeps_id = !call.call_id.empty() && ids_.insert(call.call_id).second;
    const std::string id = keeps_id ? call.call_id : fmt::format("{}-{}", run_.id, action.index);
    const Json own = Json::object({{"command", call.command},
                                   {"call_id", call.call_id},
                                   {"arguments", call.arguments},
                                   {"argv", call.argv},
                                   {"timeout_ns", call.timeout},
                                   {"directory", call.directory},
                                   {"environment_changes", call.environment_changes},
                                   {"harness", call.actor == event::Actor::harness},
                                   {"scores", Json::array(scores_[action.index], atif_score)}});
    const Json named =
        Json::object({{"tool_call_id", id}, {"function_name", call.tool}, {"extra", under_our_name(own)}});
    Json json = step("agent", action.started, call.agent);
    if (action.end) json.set("observation", Json::object({{"results", Json::array().push_back(result(action, id))}}));
    write_step(with_member(json, "tool_calls", '[' + with_member(named, "arguments", atif_arguments(call)) + ']'));
  }

  Json result(const Action& action, const std::string& id) {
    constexpr std::array endings{"exited", "timed_out", "cancelled", "refused", "blocked"};
    const bool lacks_output =
        std::ranges::count(action.gaps, std::string_view("missing-output"), &event::Gap::kind) > 0;
    const std::string output = action.output.read(store_);
    const Json own = Json::object({{"ending", endings.at(static_cast<size_t>(action.end->ending))},
                                   {"exit_code", action.end->exit_code},
                                   {"ended", atif_time(action.ended)},
                                   {"stderr", action.error.read(store_)},
                                   {"shortened", lacks_output && !output.empty()}});
    return Json::object({{"source_call_id", id},
                         {"content", lacks_output && output.empty() ? Json() : Json(output)},
                         {"extra", under_our_name(own)}});
  }

  Store& store_;
  const RunSummary& run_;
  const ByteSink& sink_;
  std::map<ActionIndex, std::vector<event::Scored>> scores_;
  std::vector<event::Gap> gaps_;
  std::set<std::string> ids_;
  uint64_t steps_ = 0;
};

}  // namespace

void write_atif(Store& store, const RunSummary& run, const ByteSink& sink) { AtifWriter(store, run, sink).write(); }

}  // namespace backtrail
