#include "cli/mcp/proxy.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "cli/mcp/call_record.h"
#include "cli/mcp/screening.h"
#include "cli/terminal.h"

namespace backtrail::mcp {
namespace {

/// A little less than the official clients wait before they send a signal.
constexpr Nanoseconds longest_exit = 1500 * one_millisecond;

/// Whether a parser could take the member's name for `wanted`. Go's ignores case, by Unicode's rules, and one written
/// in C stops at a zero byte.
bool may_be_named(std::string name, std::string_view wanted) {
  constexpr std::string_view long_s = "\xc5\xbf";
  for (size_t at = 0; (at = name.find(long_s, at)) != std::string::npos && at < wanted.size();) {
    name.replace(at, long_s.size(), "s");
  }
  return lower_case(name.substr(0, name.find('\0'))) == wanted;
}

/// Throws if parsers could differ over which value one of those members has.
void require_one_reading(RawJson object, std::initializer_list<std::string_view> names) {
  std::set<std::string_view> seen;
  for (const auto& [given, value] : object.members()) {
    for (const std::string_view name : names) {
      if (!may_be_named(given, name) || (given == name && seen.insert(name).second)) continue;
      throw Error(fmt::format("the message's '{}' is repeated, or is spelt in another way", name));
    }
  }
}

/// Throws unless the message is a call for every server just if it is one for us, and then the same.
void require_plain_call(const Message& message) {
  if (message.is_request("tools/call")) {
    require_one_reading(message.json(), {"id", "params"});
    return require_one_reading(message.params(), {"name", "arguments"});
  }
  if (message.method() == "tools/call") throw Error("a tools/call without an id cannot be recorded");
  for (const auto& [name, value] : message.json().members()) {
    if (!may_be_named(name, "method") || !value) continue;
    if (!value.string() || may_be_named(value.text(), "tools/call")) {
      throw Error("a server could take the message for a tools/call, which it is not plainly");
    }
  }
}

/// The response, or an error if clients could differ over its outcome.
Message plain_response(const Message& response, std::string_view id) {
  try {
    require_one_reading(response.json(), {"id", "result", "error"});
    if (response.json()["result"] && response.json()["error"]) throw Error("it has both a result and an error");
    return response;
  } catch (const Error& error) {
    return Message::error(id, ErrorCode::internal, fmt::format("the server's answer is unclear: {}", error.what()));
  }
}

}  // namespace

void RecordingProxy::watch(Poller& poller, bool is_heard) {
  server_->watch(poller, is_heard);
  if (give_up_at_) poller.wake_at(*give_up_at_);
}

bool RecordingProxy::has_finished() const {
  return server_->has_finished() || (give_up_at_ && now(CLOCK_MONOTONIC) >= *give_up_at_);
}

bool RecordingProxy::is_in_call() const {
  return std::ranges::any_of(open_,
                             [](const auto& entry) { return entry.second.action && !entry.second.is_cancelled; });
}

void RecordingProxy::send(const Message& message) {
  if (options_.is_serial && message.is_request("tools/call") && (is_in_call() || !held_.empty())) {
    return held_.push_back(message);
  }
  const std::string cancelled = message.cancelled_id().key();
  if (std::erase_if(held_, [&](const Message& call) { return call.id() == cancelled; }) == 0) forward(message);
}

// What cannot be recorded is not passed on. Nor then is the rest of its batch.
void RecordingProxy::forward(const Message& message) {
  const std::vector<Message> parts = message.parts();
  std::vector<std::string> opened;
  try {
    for (const Message& part : parts) {
      require_plain_call(part);
      if (const RawJson id = part.cancelled_id()) note_cancellation(id.key());
      if (part.kind() != Message::Kind::request) continue;
      if (std::optional<Message> refusal = open(part)) {
        if (message.kind() != Message::Kind::batch) return say(std::move(*refusal));
        throw Error(refusal->json()["result"]["content"].items().front()["text"].text());
      }
      opened.push_back(part.id());
    }
    server_->send(message);
  } catch (const Error& error) {
    const std::string cause = in_one_sentence(error);
    complain(cause);
    for (const std::string& id : opened) fail(open_.extract(id).mapped(), cause, {.ending = event::Ending::refused});
    for (const Message& part : parts) {
      if (part.kind() != Message::Kind::request || std::ranges::count(opened, part.id()) > 0) continue;
      say(Message::error(part.json()["id"].bytes(), ErrorCode::internal, cause));
    }
  }
}

std::optional<Message> RecordingProxy::open(const Message& request) {
  const bool is_call = request.is_request("tools/call");
  if (open_.contains(request.id())) {  // A cancelled one too, whose answer may yet come.
    throw Error(fmt::format("the id {} belongs to a request that is still open", request.id()));
  }
  Open entry{.id = std::string(request.json()["id"].bytes()),
             .is_call = is_call,
             .is_endless = request.is_request("subscriptions/listen")};
  if (is_call) {
    end_cancelled_calls();
    entry.action.emplace(run_.store(), run_.id(), call_record(RawJson(entry.id), request.params()));
    if (entry.action->is_blocked()) return blocked_answer(entry.id, *entry.action);
    if (options_.gap) entry.action->add(*options_.gap);
    // In the stateless revision, this is what the user or the model said when the server asked.
    entry.action->add(Stream::input, request.params()["inputResponses"].bytes());
  }
  open_.emplace(request.id(), std::move(entry));
  return std::nullopt;
}

// A server is free to carry on. So the action stays open, and gets the blame, until it answers or the next call begins.
void RecordingProxy::note_cancellation(const std::string& id) {
  if (const auto found = open_.find(id); found != open_.end()) found->second.is_cancelled = true;
}

void RecordingProxy::end_cancelled_calls() {
  for (auto& [id, request] : open_) {
    if (!request.is_cancelled || !request.action) continue;
    std::exchange(request.action, std::nullopt)->finish({event::Ending::cancelled});
  }
}

void RecordingProxy::advance() {
  for (Message& message : server_->collect()) deliver(std::move(message));
  for (; !held_.empty() && !is_in_call() && !server_->has_finished(); held_.pop_front()) forward(held_.front());
  if (is_closed_ && held_.empty() && !std::exchange(is_server_closed_, true)) server_->close();
  if (server_->has_finished()) {
    if (!is_server_closed_ || server_->exit_code().value_or(0) != 0) complain(server_->fate());
    return abandon(server_->fate() + " before it had answered");
  }
  const auto is_awaited = [](const auto& entry) { return !entry.second.is_endless && !entry.second.is_cancelled; };
  if (is_server_closed_ && !give_up_at_ && std::ranges::none_of(open_, is_awaited)) {
    give_up_at_ = now(CLOCK_MONOTONIC) + longest_exit;
  }
}

void RecordingProxy::deliver(Message message) {
  std::vector<Message> passed;
  bool is_changed = false;
  for (const Message& part : message.parts()) {
    std::optional<Message> outcome = part.kind() == Message::Kind::response ? settle(part) : part;
    is_changed = is_changed || !outcome || outcome->text() != part.text();
    if (outcome) passed.push_back(std::move(*outcome));
  }
  if (!is_changed) return say(std::move(message));
  if (passed.empty()) return;
  if (message.kind() != Message::Kind::batch) return say(std::move(passed.front()));
  std::string batch;
  for (const Message& part : passed) batch += (batch.empty() ? '[' : ',') + part.text();
  say(Message(batch + ']'));
}

// A client may match ids more loosely than we do, and take "1" for 1. So what answers no open request is not passed on.
std::optional<Message> RecordingProxy::settle(const Message& response) {
  const bool is_about_unread_message = !response.json()["id"] && !response.json()["result"];
  if (is_about_unread_message) return plain_response(response, {});
  auto entry = open_.extract(response.id());
  if (entry.empty() || (entry.mapped().is_call && !entry.mapped().action)) {
    complain("the server answered no open request: " + abbreviated(response.text(), 200));
    return std::nullopt;
  }
  Open& call = entry.mapped();
  Message answer = plain_response(response, call.id);
  if (!call.action) return answer;
  try {
    if (options_.has_policy) answer = screened(answer, *call.action, options_.screens_texts);
    const int status = record_outcome(*call.action, answer);
    call.action->finish({call.is_cancelled ? event::Ending::cancelled : event::Ending::exited, status});
    return answer;
  } catch (const Error& error) {
    return Message::error(call.id, ErrorCode::internal, "the result could not be recorded: " + in_one_sentence(error));
  }
}

void RecordingProxy::fail(Open& request, std::string_view cause, event::ActionEnded end) {
  const Message error = Message::error(request.id, ErrorCode::internal, cause);
  try {
    if (request.action && !request.is_cancelled) record_outcome(*request.action, error);
    if (request.action)
      request.action->finish(request.is_cancelled ? event::ActionEnded{event::Ending::cancelled} : end);
  } catch (const Error& failure) {
    complain(failure.what());
  }
  if (!request.is_cancelled) say(error);
}

void RecordingProxy::abandon(std::string_view cause) {
  const event::ActionEnded end =
      server_->has_finished() ? event::ActionEnded{.exit_code = 1} : event::ActionEnded{event::Ending::cancelled};
  for (auto& [id, request] : std::exchange(open_, {})) fail(request, cause, end);
  for (const Message& call : std::exchange(held_, {})) {
    say(Message::error(call.json()["id"].bytes(), ErrorCode::internal, cause));
  }
}

}  // namespace backtrail::mcp
