// The Agent Trajectory Interchange Format. Version 1 is one object with its steps, and perhaps its sub-agents' objects.
// The draft of version 2 has a line for each trajectory and step. What ATIF has no field for, our own exports keep
// under `extra.backtrail`.
#include <algorithm>

#include "base/error.h"
#include "recorder/import/formats/chat.h"
#include "recorder/import/formats/results.h"
#include "recorder/import/formats/values.h"

namespace backtrail::transcripts {
namespace {

std::vector<std::string> strings_in(JsonValue list) {
  std::vector<std::string> strings;
  for (const JsonValue item : list.items()) strings.push_back(item.spelling());
  return strings;
}

event::Scored exported_score(JsonValue score) {
  return {score["scorer"].spelling(), score["score"].number(), score["explanation"].spelling()};
}

event::ActionStarted exported_call(event::ActionStarted call, JsonValue own) {
  call.command = own["command"].text();
  call.call_id = own["call_id"].text();
  call.arguments = own["arguments"].text();
  call.argv = strings_in(own["argv"]);
  call.timeout = std::max<Nanoseconds>(0, own["timeout_ns"].integer().value_or(0));
  call.directory = own["directory"].text();
  call.environment_changes = strings_in(own["environment_changes"]);
  if (own["harness"].is_true()) call.actor = event::Actor::harness;
  return call;
}

CallResult exported_result(JsonValue result, JsonValue own) {
  const std::string_view ending = own["ending"].text();
  CallResult exported{.error = own["stderr"].spelling(),
                      .end = {.exit_code = exit_code_in(own["exit_code"])},
                      .shortened = own["shortened"].is_true()};
  if (result["content"]) exported.output = text_in(result["content"]);
  if (ending == "timed_out") exported.end.ending = event::Ending::timed_out;
  if (ending == "cancelled") exported.end.ending = event::Ending::cancelled;
  if (ending == "refused") exported.end.ending = event::Ending::refused;
  return exported;
}

event::Speaker speaker_of_step(JsonValue step) {
  const std::string_view source = step["source"].text();
  return source == "agent"  ? event::Speaker::assistant
         : source == "user" ? event::Speaker::user
                            : event::Speaker::system;
}

void describe_agent(Transcript& run, JsonValue agent) {
  run.label("agent", agent["name"].spelling());
  run.label("model", (agent["model_name"] ? agent["model_name"] : agent["model"]["name"]).spelling());
  add_facts(run.facts, "agent", agent);
  if (const JsonValue directory = agent["extra"]["cwd"]) run.directory = directory.text();
}

class AtifV1Run {
 public:
  explicit AtifV1Run(Reading& reading) : reading_(reading), run_(reading.begin_run()) {}

  void read(const JsonRegion& root) {
    const JsonValue own = root["extra"]["backtrail"].value();
    if (own) {
      take_export(own);
    } else {
      // Session ids are often placeholders, and so make poor names.
      describe_agent(run_, root["agent"].value());
      add_other_facts(run_.facts, root, {"agent"});
    }
    add_trajectory(root, 0);
    reading_.end_run(run_);
  }

 private:
  void take_export(JsonValue own) {
    run_.name = own["name"].text();
    run_.directory = own["workspace"].text();
    run_.environment = strings_in(own["environment"]);
    for (const auto& [key, value] : own["labels"].members()) run_.label(std::string(key), value.spelling());
    // What a call means depends on the agent that made it.
    if (own["labels"]["format"]) run_.format = own["labels"]["format"].spelling();
    for (const JsonValue score : own["scores"].items()) run_.score(exported_score(score));
    for (const JsonValue gap : own["gaps"].items())
      run_.gaps.push_back({gap["kind"].spelling(), gap["detail"].spelling()});
  }

  void add_trajectory(const JsonRegion& root, int depth) {
    constexpr int deepest = 64;
    if (depth > deepest) throw Error("its sub-agents are nested too deeply");
    std::map<std::string, JsonRegion> children;
    root["subagent_trajectories"].each([&](const JsonRegion& child) {
      reading_.spend(JsonRegion::weight);
      const std::string id(child["trajectory_id"].text());
      children.emplace(id.empty() || children.contains(id) ? fmt::format("sub-agent-{}", children.size() + 1) : id,
                       child);
    });
    const std::string agent = run_.agent;
    const auto add_child = [&](const auto& child) {
      run_.agent = child.key();
      add_trajectory(child.mapped(), depth + 1);
    };
    root["steps"].each_value([&](JsonValue step) {
      if (step["is_copied_context"].is_true()) return reading_.skip("step copied from earlier context");
      const JsonValue named = step["extra"]["backtrail"]["agent"];
      run_.agent = named ? named.text() : agent;
      add_step(step);
      for (const JsonValue result : step["observation"]["results"].items()) {
        for (const JsonValue reference : result["subagent_trajectory_ref"].items()) {
          const auto child = children.extract(reference["trajectory_id"].spelling());
          child ? add_child(child) : reading_.skip("sub-agent in another file");
        }
      }
    });
    while (!children.empty()) add_child(children.extract(children.begin()));
  }

  void add_step(JsonValue step) {
    const Nanoseconds time = time_in(step["timestamp"]);
    run_.say(event::Speaker::reasoning, step["reasoning_content"].text(), time);
    run_.say(speaker_of_step(step), text_in(step["message"]), time);
    std::vector<Transcript::OpenCall> open;
    for (const JsonValue call : step["tool_calls"].items()) open.push_back(add_call(step, call, time));
    for (const JsonValue result : step["observation"]["results"].items()) {
      const std::string id = result["source_call_id"].spelling();
      const auto call = std::ranges::find_if(open, [&](auto& candidate) { return id.empty() || candidate.id == id; });
      if (call != open.end()) {
        answer(*call, result);
        open.erase(call);
      } else if (const auto earlier = id.empty() ? std::nullopt : run_.take_open_call(id)) {
        answer(*earlier, result);
      } else {
        run_.say(event::Speaker::system, text_in(result["content"]), time);
      }
    }
  }

  Transcript::OpenCall add_call(JsonValue step, JsonValue call, Nanoseconds time) {
    const ChatPart part{.id = call["tool_call_id"].spelling(),
                        .tool = call["function_name"].spelling(),
                        .arguments = arguments_in(call["arguments"])};
    const JsonValue own = call["extra"]["backtrail"];
    event::ActionStarted action = tool_call(run_, part);
    action.directory = step["extra"]["cwd"].text();
    const Transcript::Position position = run_.call(own ? exported_call(action, own) : action, time);
    for (const JsonValue score : own["scores"].items()) run_.score(position, exported_score(score));
    Facts facts;
    add_facts(facts, "extra", step["extra"]);
    add_facts(facts, "extra", call["extra"]);
    if (!own) run_.describe(position, facts);
    return {position, part.id, part.tool};
  }

  void answer(const Transcript::OpenCall& call, JsonValue result) {
    const JsonValue extra = result["extra"];
    if (const JsonValue own = extra["backtrail"]) {
      return run_.answer(call.position, exported_result(result, own), time_in(own["ended"]));
    }
    CallResult answer = any_agents_result(call.tool, text_in(result["content"]), extra["is_error"].is_true());
    if (extra["exit_code"]) answer.end.exit_code = exit_code_in(extra["exit_code"]);
    run_.answer(call.position, answer);
  }

  Reading& reading_;
  Transcript run_;
};

/// The trajectories of version 2. One with ancestors is a sub-agent in the run of the topmost.
class AtifV2Runs {
 public:
  explicit AtifV2Runs(Reading& reading) : reading_(reading) {}

  void add(JsonValue record) {
    const std::string id = record["trajectory_id"].spelling();
    if (const JsonValue trajectory = record["trajectory"]) {
      size_t place = runs_.size();
      for (const JsonValue ancestor : trajectory["ancestor_trajectory_ids"].items()) {
        if (places_.contains(ancestor.spelling())) place = places_.at(ancestor.spelling());
      }
      if (place < runs_.size()) places_.try_emplace(id, place);
      if (Transcript& run = run_of(id); run.agent.empty()) describe_agent(run, trajectory["agent"]);
    } else if (record["step"]) {
      add_step(run_of(id), record["step"]);
    } else if (record && !record["meta"]) {
      reading_.skip(fmt::format("{} record", record["type"].text()));
    }
  }

  void finish() {
    for (Transcript& run : runs_) {
      if (places_.size() > runs_.size()) run.merge_by_time(0);
      reading_.end_scattered_run(run);
    }
  }

 private:
  Transcript& run_of(const std::string& id) {
    const auto [entry, is_new] = places_.try_emplace(id, runs_.size());
    if (is_new) runs_.emplace_back(reading_.begin_run()).name = id;
    Transcript& run = runs_[entry->second];
    run.agent = run.name == id ? "" : id;
    return run;
  }

  void add_step(Transcript& run, JsonValue step) {
    if (step["is_copied_context"].is_true()) return reading_.skip("step copied from earlier context");
    const Nanoseconds time = time_in(step["start_time"]);
    for (const JsonValue part : step["content"].items()) {
      run.say(event::Speaker::reasoning, part["reasoning"]["text"].text(), time);
      run.say(speaker_of_step(step), part["text"].text(), time);
    }
    for (const JsonValue action : step["actions"].items()) {
      const ChatPart part{.id = action["action_id"].spelling(),
                          .tool = action.first_of({"name", "type"}).spelling(),
                          .arguments = arguments_in(action["arguments"])};
      const Nanoseconds started = action["start_time"] ? time_in(action["start_time"]) : time;
      const Transcript::Position position = run.call(tool_call(run, part), started);
      if (!action["output"]) continue;
      run.answer(position, any_agents_result(part.tool, text_in(action["output"]), action["is_error"].is_true()),
                 time_in(action["end_time"]));
    }
  }

  Reading& reading_;
  std::deque<Transcript> runs_;
  std::map<std::string, size_t> places_;  ///< In `runs_`, by trajectory.
};

bool is_atif_record(const JsonRegion& record) {
  return record["schema_version"].text().starts_with("ATIF-") ||
         record["meta"]["schema_version"].text().starts_with("ATIF-");
}

void read_atif(Reading& reading) {
  AtifV2Runs later(reading);
  reading.json().each_record([&](const JsonRegion& record) {
    if (record["steps"]) return AtifV1Run(reading).read(record);
    const std::string_view type = record["meta"]["document_type"].text();
    if (!type.empty() && type != "trajectories") {
      throw Error(fmt::format("it is an ATIF document of {}, and only trajectories are read", type),
                  "have it written as trajectories");
    }
    later.add(record.value());
  });
  later.finish();
}

}  // namespace

TranscriptFormat atif_format() { return {.name = "atif", .recognises = is_atif_record, .read = read_atif}; }

}  // namespace backtrail::transcripts
