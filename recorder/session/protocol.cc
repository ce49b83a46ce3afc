#include "recorder/session/protocol.h"

#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/text.h"

namespace backtrail::recorder {
namespace {

constexpr std::array<std::string_view, 5> ending_names{"exited", "timed_out", "cancelled", "refused", "blocked"};
constexpr std::array<std::string_view, 3> undo_names{"never", "unless_it_succeeds", "always"};

/// Names the socket through its directory's descriptor, since an address holds only 107 bytes of path.
template <typename Call>
Fd reach_socket(const Fd& directory, Call call) {
  Fd socket(must([] { return ::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0); }, "open a socket"));
  sockaddr_un address{.sun_family = AF_UNIX};
  fmt::format("/proc/self/fd/{}/{}", directory.get(), socket_name).copy(address.sun_path, sizeof address.sun_path - 1);
  const int status = retry([&] { return call(socket.get(), reinterpret_cast<sockaddr*>(&address), sizeof address); });
  return status == 0 ? std::move(socket) : Fd();
}

event::ActionStarted read_call(const std::string& payload) {
  const Fields fields(payload);
  event::ActionStarted call{.tool = fields.text("tool"),
                            .command = fields.text("command"),
                            .argv = fields.all("argument"),
                            .timeout = fields.number("timeout_ns"),
                            .has_input = fields.number("has_input") != 0,
                            .actor = fields.text("actor") == "harness" ? event::Actor::harness : event::Actor::agent,
                            .call_id = fields.text("call_id"),
                            .origin = static_cast<ActionIndex>(fields.number("origin")),
                            .arguments = fields.text("tool_input"),
                            .agent = fields.text("agent"),
                            .directory = fields.text("directory"),
                            .environment_changes = fields.all("variable"),
                            .stage = fields.text("stage")};
  if (const std::string undo = fields.text("undo"); !undo.empty()) {
    const auto* name = std::ranges::find(undo_names, undo);
    if (name == undo_names.end()) throw Error(fmt::format("an action cannot be undone '{}'", undo));
    call.undo = static_cast<event::Undo>(name - undo_names.begin());
  }
  if (call.timeout < 0) throw Error("the action's timeout is negative");
  for (const std::string& change : call.environment_changes) {
    if (change.empty() || change[0] == '=') throw Error("a variable of the action has no name");
  }
  return call;
}

}  // namespace

std::string encode_size(TerminalSize size) {
  return Fields().add("rows", size.rows).add("columns", size.columns).payload();
}

std::optional<TerminalSize> decode_size(const std::string& payload) {
  const Fields fields(payload);
  if (fields.text("rows").empty()) return std::nullopt;
  return TerminalSize{static_cast<uint16_t>(fields.number("rows")), static_cast<uint16_t>(fields.number("columns"))};
}

std::string encode_call(const event::ActionStarted& call) {
  Fields fields;
  fields.add("tool", call.tool).add("command", call.command).add_all("argument", call.argv);
  fields.add("timeout_ns", call.timeout).add("has_input", call.has_input ? 1 : 0).add("call_id", call.call_id);
  fields.add("origin", call.origin).add("tool_input", call.arguments).add("agent", call.agent);
  fields.add("directory", call.directory).add_all("variable", call.environment_changes).add("stage", call.stage);
  fields.add("undo", undo_names.at(static_cast<size_t>(call.undo)));
  return fields.add("actor", call.actor == event::Actor::harness ? "harness" : "agent").payload();
}

event::ActionStarted decode_call(const std::string& payload) {
  event::ActionStarted call = read_call(payload);
  if (call.argv.empty()) throw Error("the action names no program");
  return call;
}

event::ActionStarted decode_assignment(const std::string& payload) {
  event::ActionStarted call = read_call(payload);
  if (!call.argv.empty()) throw Error("an action that the resident process carries out cannot name a program");
  return call;
}

std::string encode_end(const event::ActionEnded& end) {
  Fields fields;
  if (end.exit_code) fields.add("exit_code", *end.exit_code);
  return fields.add("ending", ending_names.at(static_cast<size_t>(end.ending))).payload();
}

event::ActionEnded decode_end(const std::string& payload) {
  const Fields fields(payload);
  const auto* ending = std::ranges::find(ending_names, fields.text("ending"));
  if (ending == ending_names.end()) throw Error(fmt::format("an action cannot end as '{}'", fields.text("ending")));
  event::ActionEnded end{static_cast<event::Ending>(ending - ending_names.begin())};
  if (!fields.text("exit_code").empty()) end.exit_code = static_cast<int32_t>(fields.number("exit_code"));
  return end;
}

std::string encode_result(const ActionResult& result) {
  const std::string_view ending = ending_names.at(static_cast<size_t>(result.ending));
  return Fields().add("index", result.index).add("ending", ending).add("exit_code", result.exit_code).payload();
}

ActionResult decode_result(const std::string& payload) {
  const Fields fields(payload);
  const auto* ending = std::ranges::find(ending_names, fields.text("ending"));
  if (ending == ending_names.end()) throw Error("the recorder gave an answer that this client does not understand");
  return {static_cast<ActionIndex>(fields.number("index")), static_cast<event::Ending>(ending - ending_names.begin()),
          static_cast<int>(fields.number("exit_code"))};
}

std::string encode_verdict(const Verdict& verdict) { return (verdict.is_refused ? '-' : '+') + verdict.text; }

Verdict decode_verdict(const std::string& payload) {
  return {!payload.starts_with('+'), payload.substr(payload.empty() ? 0 : 1)};
}

std::string encode_failure(const std::exception& error) {
  const auto* ours = dynamic_cast<const Error*>(&error);
  return Fields().add("cause", error.what()).add("hint", ours == nullptr ? "" : ours->hint().c_str()).payload();
}

void throw_failure(const std::string& payload) {
  throw Error(Fields(payload).text("cause"), Fields(payload).text("hint"));
}

event::ActionStarted script_call(const std::string& script) {
  return {.tool = "bash", .command = script, .argv = {"bash", "-c", script}};
}

event::ActionStarted program_call(const std::vector<std::string>& argv) {
  return {.tool = "exec", .command = shell_join(argv), .argv = argv};
}

Fd connect_to_session(const std::string& directory) {
  const Fd place = try_open_at(AT_FDCWD, directory, O_PATH | O_DIRECTORY);
  return place ? reach_socket(place, ::connect) : Fd();
}

Fd listen_in_session(const std::string& directory) {
  Fd socket = reach_socket(open_file(directory, O_PATH | O_DIRECTORY), ::bind);
  if (!socket) throw SystemError(errno, "make a socket in " + directory);
  must([&] { return ::listen(socket.get(), SOMAXCONN); }, "listen in {}", directory);
  set_nonblocking(socket.get());
  return socket;
}

}  // namespace backtrail::recorder
