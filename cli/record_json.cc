#include "cli/record_json.h"

#include <utility>

#include "base/path.h"
#include "cli/terminal.h"
#include "store/exchange.h"

namespace backtrail {
namespace {

/// `words` are in the order of the enumeration.
template <typename Enum>
std::string_view word(Enum value, std::initializer_list<std::string_view> words) {
  const auto position = static_cast<size_t>(value);
  return position < words.size() ? std::data(words)[position] : "unknown";
}

std::string_view ending_name(event::Ending ending) {
  return word(ending, {"exited", "timed_out", "cancelled", "refused", "blocked"});
}

Json content_json(const std::optional<Content>& content) {
  if (!content) return nullptr;
  return Json::object({{"sha256", content->digest.hex()}, {"size", content->size}, {"stored", content->stored}});
}

Json octal(uint32_t mode) { return fmt::format("{:04o}", mode); }

Json setting_json(const RunSetting& setting) {
  return Json::object({{"workspace", setting.workspace},
                       {"environment", setting.environment},
                       {"excluded", setting.excluded},
                       {"exposed", setting.exposed},
                       {"hidden", setting.hidden},
                       {"persisted", setting.persisted},
                       {"contained", setting.contained},
                       {"host_name", setting.host_name},
                       {"uid", setting.uid},
                       {"gid", setting.gid},
                       {"umask", octal(setting.umask)},
                       {"image", setting.image},
                       {"image_name", setting.image_name},
                       {"net", setting.network.is_open ? "record" : "none"},
                       {"forwarded", setting.network.forwarded},
                       {"untouched", setting.network.untouched},
                       {"model", setting.network.model},
                       {"agent", setting.agent},
                       {"state", setting.state},
                       {"masked", setting.masked},
                       {"policy", setting.policy}});
}

/// An event's body. A new kind of event needs one more `describe`.
struct Description {
  Description(std::string_view name, std::initializer_list<Json::Member> members)
      : type(name), fields(Json::object(members)) {}

  std::string_view type;
  Json fields;
};

Description describe(const event::RunStarted& run) {
  return {"run_started",
          {{"kind", name_of(run.kind)},
           {"name", run.name},
           {"origin", run.origin},
           {"labels", run.labels},
           {"setting", setting_json(run.setting)},
           {"snapshot", content_json(run.snapshot)},
           {"recorder", run.recorder}}};
}

Description describe(const event::RunEnded& /*end*/) { return {"run_ended", {}}; }

Description describe(const event::ActionStarted& call) {
  return {"action_started",
          {{"tool", call.tool},
           {"command", call.command},
           {"argv", call.argv},
           {"timeout", call.timeout == 0 ? Json() : Json(in_seconds(call.timeout))},
           {"has_input", call.has_input},
           {"actor", word(call.actor, {"agent", "harness"})},
           {"call_id", call.call_id},
           {"origin", call.origin},
           {"arguments", call.arguments},
           {"agent", call.agent},
           {"directory", call.directory},
           {"environment_changes", call.environment_changes},
           {"stage", call.stage},
           {"undo", word(call.undo, {"never", "unless_it_succeeds", "always"})}}};
}

Description describe(const event::StreamData& data) {
  return {"stream_data",
          {{"stream", word(data.stream, {"stdin", "stdout", "stderr"})}, {"content", content_json(data.content)}}};
}

Description describe(const event::ActionEnded& end) {
  return {"action_ended", {{"ending", ending_name(end.ending)}, {"exit_code", end.exit_code}}};
}

Description describe(const event::Said& said) {
  return {"said",
          {{"speaker", word(said.speaker, {"system", "user", "assistant", "reasoning"})},
           {"text", content_json(said.text)},
           {"agent", said.agent}}};
}

Description describe(const event::Scored& scored) {
  return {"scored", {{"scorer", scored.scorer}, {"score", scored.score}, {"explanation", scored.explanation}}};
}

Description describe(const event::Shown& shown) {
  return {"shown", {{"input", content_json(shown.input)}, {"actions", shown.actions}}};
}

Description describe(const event::Judged& judged) {
  return {"judged",
          {{"sample", judged.sample},
           {"score", judged.score},
           {"failure", judged.score ? Json() : Json(name_of(judged.failure))},
           {"reason", judged.reason},
           {"cited", judged.cited},
           {"reply", content_json(judged.reply)},
           {"input_tokens", judged.input_tokens},
           {"output_tokens", judged.output_tokens},
           {"seconds", in_seconds(judged.duration)},
           {"attempts", judged.attempts}}};
}

Description describe(const event::Decided& decided) {
  return {"decided",
          {{"checkpoint", name_of(decided.checkpoint)},
           {"ruling", name_of(decided.ruling)},
           {"rule", decided.rule},
           {"kind", decided.kind},
           {"subject", decided.subject},
           {"reason", decided.reason},
           {"ticket", decided.ticket},
           {"approver", decided.approver},
           {"waited", in_seconds(decided.waited)}}};
}

Description describe(const event::RolledBack& rollback) {
  return {"rolled_back",
          {{"cause", name_of(rollback.cause)},
           {"to", rollback.to},
           {"actions", rollback.actions},
           {"is_complete", rollback.is_complete},
           {"paths", rollback.paths},
           {"lasting", rollback.lasting}}};
}

Description describe(const event::Assigned& /*assigned*/) { return {"assigned", {}}; }

Description describe(const event::ProcessStarted& process) {
  return {"process_started", {{"parent", process.parent}, {"pid", process.pid}}};
}

Description describe(const event::Executed& executed) {
  return {"executed",
          {{"program", executed.program},
           {"argv", executed.argv},
           {"directory", executed.directory},
           {"environment_changes", executed.environment_changes}}};
}

Description describe(const event::ProcessExited& end) { return {"process_exited", {{"exit_code", end.exit_code}}}; }

Description describe(const event::FileFound& found) {
  return {"file_found", {{"file", found.file}, {"path", found.path}, {"state", as_json(found.state)}}};
}

Description describe(const event::FileChanged& changed) {
  return {"file_changed",
          {{"file", changed.file},
           {"change", word(changed.change, {"created", "replaced", "edited", "attributes"})},
           {"since", changed.since},
           {"state", as_json(changed.state)}}};
}

Description describe(const event::Linked& link) { return {"linked", {{"file", link.file}, {"path", link.path}}}; }

Description describe(const event::Unlinked& link) { return {"unlinked", {{"file", link.file}, {"path", link.path}}}; }

Description describe(const event::Renamed& renamed) {
  return {"renamed", {{"from", renamed.from}, {"to", renamed.to}, {"exchanged", renamed.exchanged}}};
}

Description describe(const event::ChannelOpened& opened) {
  return {"channel_opened",
          {{"channel", opened.channel},
           {"kind", word(opened.kind, {"pipe", "socket", "terminal", "action_input", "action_output", "action_error"})},
           {"name", opened.name},
           {"file", opened.file}}};
}

Description describe(const event::Flow& flow) {
  return {"flow",
          {{"object", flow.object},
           {"direction", word(flow.direction, {"read", "write", "execute"})},
           {"since", flow.since},
           {"until", flow.until}}};
}

Description describe(const event::Connected& connection) {
  return {"connected",
          {{"protocol", connection.protocol},
           {"address", connection.address},
           {"error", connection.error},
           {"sent", connection.sent},
           {"received", connection.received},
           {"outside", connection.outside}}};
}

Description describe(const event::Exchanged& exchanged) {
  return {"exchanged", {{"connection", exchanged.connection}, {"pieces", content_json(exchanged.pieces)}}};
}

Description describe(const event::Requested& request) {
  return {"requested",
          {{"connection", request.connection},
           {"since", request.since},
           {"method", request.method},
           {"url", request.url},
           {"status", request.status == 0 ? Json() : Json(request.status)},
           {"sent", request.sent},
           {"received", request.received}}};
}

Description describe(const event::Resolved& lookup) {
  return {"resolved",
          {{"connection", lookup.connection},
           {"name", lookup.name},
           {"record_type", lookup.type},
           {"error", lookup.error.empty() ? Json() : Json(lookup.error)},
           {"answers", lookup.answers}}};
}

Description describe(const event::Query& query) {
  return {"query",
          {{"engine", name_of(query.engine)},
           {"text", query.text},
           {"parameters", query.parameters},
           {"error", query.error.empty() ? Json() : Json(query.error)},
           {"row_count", query.row_count},
           {"columns", query.columns},
           {"rows", query.rows},
           {"session", query.session},
           {"transaction", query.transaction},
           {"fate", name_of(query.fate)},
           {"server", query.server},
           {"database", query.database},
           {"attached", query.attached},
           {"since", query.since},
           {"is_cut", query.is_cut},
           {"has_more", query.has_more}}};
}

Description describe(const event::SchemaFound& schema) {
  return {"schema_found",
          {{"engine", name_of(schema.engine)},
           {"server", schema.server},
           {"database", schema.database},
           {"definitions", schema.definitions}}};
}

Description describe(const event::ThreadStarted& thread) { return {"thread_started", {{"id", thread.id}}}; }

Description describe(const event::InputsRead& inputs) {
  return {"inputs_read",
          {{"thread", inputs.thread},
           {"kind", word(inputs.kind, {"clock", "random", "cycles", "usage", "kernel_file", "port"})},
           {"source", inputs.source},
           {"width", inputs.width},
           {"values", inputs.values}}};
}

Description describe(const event::Listed& listed) {
  return {"listed", {{"directory", listed.directory}, {"names_sha256", listed.names.digest.hex()}}};
}

Description describe(const event::Stamped& stamped) {
  return {"stamped",
          {{"file", stamped.file}, {"only_accessed", stamped.only_accessed}, {"state", as_json(stamped.state)}}};
}

Description describe(const event::Progressed& progress) {
  return {"progressed", {{"steps", progress.steps}, {"written", progress.written}}};
}

Description describe(const event::Strayed& strayed) {
  return {"strayed", {{"kind", strayed.kind}, {"detail", strayed.detail}}};
}

Description describe(const event::Minimized& minimized) {
  const auto needed_json = [](const event::Minimized::Needed& needed) {
    return Json::object({{"action", needed.action}, {"replay", needed.replay}});
  };
  return {"minimized",
          {{"check", minimized.check},
           {"setup", minimized.setup},
           {"needed", Json::array(minimized.needed, needed_json)},
           {"replay", minimized.replay}}};
}

Description describe(const event::Gap& gap) {
  return {"gap", {{"kind", gap.kind}, {"detail", gap.detail}, {"hides_flows", gap.hides_flows}}};
}

Json gaps_json(const std::vector<event::Gap>& gaps) {
  return Json::array(gaps, [](const event::Gap& gap) { return describe(gap).fields; });
}

template <typename Body>
Json entry_json(const Conversations::Entry<Body>& entry) {
  Json json = describe(entry.body).fields;
  json.set("process", entry.process);
  return json;
}

}  // namespace

std::string_view name_of(RunKind kind) { return word(kind, {"recorded", "imported", "replayed", "note"}); }

std::string_view name_of(RunState state) { return word(state, {"live", "sealed", "interrupted"}); }

std::string_view name_of(FileKind kind) {
  return word(kind, {"file", "directory", "symlink", "fifo", "socket", "device"});
}

Json time_json(Nanoseconds time) { return time == 0 ? Json() : Json(format_utc(time)); }

Json as_json(const RunSummary& run) {
  return Json::object({{"id", run.id},
                       {"name", run.start.name},
                       {"actions", run.actions},
                       {"labels", run.labels},
                       {"kind", name_of(run.start.kind)},
                       {"state", name_of(run.state)},
                       {"started", time_json(run.started)},
                       {"workspace", run.start.setting.workspace},
                       {"origin", run.start.origin},
                       {"events", run.events}});
}

Json as_json(const Event& event) {
  const Description description = std::visit([](const auto& body) { return describe(body); }, event.body);
  Json json = Json::object({{"sequence", event.sequence},
                            {"time", time_json(event.time)},
                            {"action", event.author.action},
                            {"process", event.author.process},
                            {"type", description.type}});
  json.merge(description.fields);
  return json;
}

Json as_json(const FileState& state) {
  return Json::object({{"kind", name_of(state.kind)},
                       {"mode", octal(state.mode)},
                       {"uid", state.uid},
                       {"gid", state.gid},
                       {"links", state.links},
                       {"device", state.device},
                       {"inode", state.inode},
                       {"size", state.size},
                       {"blocks", state.blocks},
                       {"accessed", format_utc(state.accessed)},
                       {"modified", format_utc(state.modified)},
                       {"changed", format_utc(state.changed)},
                       {"born", time_json(state.born)},
                       {"content", content_json(state.content)},
                       {"target", state.kind == FileKind::symlink ? Json(state.target) : Json()}});
}

Json as_json(const std::vector<Omission>& omissions) {
  return Json::array(omissions, [](const Omission& omission) {
    return Json::object({{"path", omission.path}, {"reason", omission.reason}});
  });
}

Json as_json(const std::vector<FileChange>& changes, std::string_view workspace, Detail detail) {
  return Json::array(changes, [&](const FileChange& change) {
    Json json = Json::object({{"path", relative_path(change.path, workspace)},
                              {"kind", name_of(change.kind)},
                              {"type", name_of((change.after ? change.after : change.before)->kind)}});
    if (change.kind == ChangeKind::renamed) json.set("from", relative_path(change.from, workspace));
    if (detail == Detail::with_states) {
      json.set("before", change.before ? as_json(*change.before) : Json());
      json.set("after", change.after ? as_json(*change.after) : Json());
    }
    return json;
  });
}

Json as_json(const OutsideEffects& effects, std::string_view workspace) {
  return Json::object({{"changes", as_json(effects.changes, workspace)}, {"gaps", gaps_json(effects.gaps)}});
}

Json fields_of(const event::Decided& decided) { return Json::object().merge(describe(decided).fields); }

Json as_json(const Action& action, std::string_view workspace, Detail detail) {
  Json json = Json::object({{"index", action.index}});
  json.merge(describe(action.call).fields)
      .set("started", time_json(action.started))
      .set("ended", time_json(action.ended))
      .set("ending", action.end ? Json(ending_name(action.end->ending)) : Json())
      .set("exit_code", action.end ? Json(action.end->exit_code) : Json())
      .set("changes", as_json(action.changes, workspace, detail))
      .set("gaps", gaps_json(action.gaps));
  return json;
}

void print_action_json(Json action, const Conversations& conversations) {
  const std::string text = action.set("requests", Json::array(conversations.requests, entry_json<event::Requested>))
                               .set("lookups", Json::array(conversations.lookups, entry_json<event::Resolved>))
                               .set("connections", Json::array(conversations.connections, entry_json<event::Connected>))
                               .indented();
  print("{},\n  \"queries\": [", text.substr(0, text.rfind('\n')));
  std::string_view separator;
  for (const auto& query : conversations.queries) {
    print("{}\n    {}", std::exchange(separator, ","), entry_json(query).compact());
  }
  print("{}]\n}}", conversations.queries.empty() ? "" : "\n  ");
}

}  // namespace backtrail
