#include "cli/mcp/tool_server.h"

#include <algorithm>

#include "cli/mcp/call_record.h"

namespace backtrail::mcp {
namespace {

constexpr size_t most_running_calls = 64;
constexpr std::string_view server_identity = R"({"name":"backtrail","version":")" BACKTRAIL_VERSION R"("})";
/// The next run may have another workspace, and these answers cost nothing.
constexpr std::string_view not_to_be_cached = R"("ttlMs":0,"cacheScope":"private")";

}  // namespace

void ToolServer::watch(Poller& poller, bool /*is_heard*/) {
  for (Call& call : calls_) {
    if (call.action) call.action->watch(poller);
  }
}

size_t ToolServer::backlog() const {
  size_t total = 0;
  for (const Call& call : calls_) total += call.action ? 0 : call.use.invocation().call.arguments.size();
  return total;
}

void ToolServer::send(const Message& message) {
  if (message.kind() != Message::Kind::batch) return take(message);
  if (!takes_batches_) {
    return say(
        Message::error({}, ErrorCode::invalid_request, "send each message on a line of its own, not in a batch"));
  }
  for (const Message& part : message.parts()) take(part);
}

void ToolServer::take(const Message& message) {
  try {
    if (message.kind() == Message::Kind::request) handle(message);
    if (const RawJson id = message.cancelled_id()) cancel(id.key());
  } catch (const Refusal& refusal) {
    say(refusal.answer());
  }
}

void ToolServer::handle(const Message& request) {
  const std::string& method = request.method();
  const bool may_come_first = method == "initialize" || method == "ping";
  const Asker asker{.id = std::string(request.json()["id"].bytes()),
                    .is_stateless = request.meta("protocolVersion") || (!is_initialized_ && !may_come_first)};
  if (asker.is_stateless) {
    const std::optional<std::string> revision = request.meta("protocolVersion").string();
    if (revision && revision != stateless_revision) throw unsupported_revision(asker.id, *revision);
    require_stateless_fields(request);
  }
  if (method == "tools/call") return accept_call(asker, request.params());
  if (method == "tools/list") {
    return answer(asker,
                  R"("tools":)" + list_tools() + (asker.is_stateless ? fmt::format(",{}", not_to_be_cached) : ""));
  }
  if (asker.is_stateless && method == "server/discover") {
    return answer(
        asker, fmt::format(R"("supportedVersions":{},{},{})", supported_revisions(), introduction(), not_to_be_cached));
  }
  if (!asker.is_stateless && method == "initialize") {
    is_initialized_ = true;
    const std::string wanted = request.params()["protocolVersion"].text();
    takes_batches_ = wanted == batching_revision;
    return answer(asker, fmt::format(R"("protocolVersion":"{}","serverInfo":{},{})",
                                     is_session_revision(wanted) ? std::string_view(wanted) : session_revisions.front(),
                                     server_identity, introduction()));
  }
  if (!asker.is_stateless && method == "ping") return answer(asker, "");
  throw Refusal(asker.id, ErrorCode::unknown_method, fmt::format("there is no method {}", method));
}

std::string ToolServer::introduction() const {
  return R"("capabilities":{"tools":{}},"instructions":)" +
         json_string(fmt::format("These tools run commands and read and change files. The workspace is {}.{}",
                                 workspace_, guidance_));
}

void ToolServer::accept_call(const Asker& asker, RawJson params) {
  const std::string name = params["name"].text();
  try {
    calls_.push_back({.asker = asker, .use = ToolUse(name, params["arguments"])});
  } catch (const Error& error) {
    const std::string cause = in_one_sentence(error);
    record_refusal(asker, params, cause);
    if (!is_tool(name)) throw Refusal(asker.id, ErrorCode::invalid_parameters, cause);
    answer_with_text(asker, cause, true);
  }
}

void ToolServer::record_refusal(const Asker& asker, RawJson params, const std::string& cause) {
  try {
    recorder::AssignedAction action(run_.store(), run_.id(), call_record(RawJson(asker.id), params));
    action.add(Stream::error, cause + '\n');
    action.finish({.ending = event::Ending::refused});
  } catch (const Error& error) {
    throw Refusal(asker.id, ErrorCode::internal, in_one_sentence(error));
  }
}

void ToolServer::cancel(const std::string& id) {
  const auto call = std::ranges::find(calls_, id, [](const Call& one) { return RawJson(one.asker.id).key(); });
  if (call == calls_.end()) return;
  call->is_cancelled = true;
  call->action ? call->action->cancel() : void(calls_.erase(call));
}

// File tools take turns, in the order that they came: two edits of one file at once would lose one of them.
void ToolServer::advance() {
  size_t running = 0;
  bool is_file_in_use = false;
  for (auto call = calls_.begin(); call != calls_.end();) {
    bool is_over = true;
    try {
      if (!call->action && running < most_running_calls && !(is_file_in_use && call->use.is_on_a_file())) begin(*call);
      is_over = call->action && follow(*call);
    } catch (const Error& error) {
      if (!call->is_cancelled) say(Message::error(call->asker.id, ErrorCode::internal, in_one_sentence(error)));
    }
    running += !is_over && call->action ? 1 : 0;
    is_file_in_use = is_file_in_use || (!is_over && call->use.is_on_a_file());
    call = is_over ? calls_.erase(call) : std::next(call);
  }
}

void ToolServer::begin(Call& call) {
  const tools::Invocation& invocation = call.use.invocation();
  event::ActionStarted started = invocation.call;
  started.call_id = call_id_of(RawJson(call.asker.id));
  call.action.emplace(run_.store(), run_.id(), started);
  if (!started.has_input) return;
  call.action->give_input(invocation.input);
  call.action->end_input();
}

bool ToolServer::follow(Call& call) {
  const std::optional<recorder::ActionResult> result =
      call.action->take([&](std::string_view bytes) { call.use.output.add(bytes); },
                        [&](std::string_view bytes) { call.use.error.add(bytes); });
  if (result && !call.is_cancelled) {
    answer_with_text(call.asker, call.use.report(*result),
                     result->ending != event::Ending::exited || result->exit_code != 0);
  }
  return result.has_value();
}

void ToolServer::abandon(std::string_view cause) {
  for (const Call& call : std::exchange(calls_, {})) {
    if (!call.is_cancelled) say(Message::error(call.asker.id, ErrorCode::internal, cause));
  }
}

void ToolServer::answer(const Asker& asker, const std::string& members) {
  const std::string ending =
      fmt::format(R"(,"resultType":"complete","_meta":{{"io.modelcontextprotocol/serverInfo":{}}})", server_identity);
  say(Message::answer(asker.id, '{' + members + (asker.is_stateless ? ending : "") + '}'));
}

void ToolServer::answer_with_text(const Asker& asker, std::string_view text, bool is_error) {
  answer(asker, fmt::format(R"("content":[{{"type":"text","text":{}}}],"isError":{})", json_string(text), is_error));
}

}  // namespace backtrail::mcp
