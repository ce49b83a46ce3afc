#include "cli/mcp/proxy.h"

#include <algorithm>

#include "cli/mcp/call_record.h"
#include "cli/mcp/screening.h"
#include "cli/terminal.h"

namespace backtrail::mcp {
namespace {

/// A little less than the official clients wait before they send a signal.
constexpr Nanoseconds longest_exit = 1500 * one_millisecond;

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
      if (part.kind() == Message::Kind::notification && part.method() == "tools/call") {
        throw Error("a tools/call without an id cannot be recorded");
      }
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
  const auto earlier = open_.find(request.id());
  const bool is_taken = earlier != open_.end() && !earlier->second.is_cancelled;
  if (is_taken && (is_call || earlier->second.action)) {
    throw Error(fmt::format("the id {} belongs to a request that is still open", request.id()));
  }
  Open entry{.id = std::string(request.json()["id"].bytes()), .is_endless = request.is_request("subscriptions/listen")};
  if (is_call) {
    end_cancelled_calls();
    entry.action.emplace(run_.store(), run_.id(), call_record(RawJson(entry.id), request.params()));
    if (entry.action->is_blocked()) return blocked_answer(entry.id, *entry.action);
    if (options_.gap) entry.action->add(*options_.gap);
    // In the stateless revision, this is what the user or the model said when the server asked.
    entry.action->add(Stream::input, request.params()["inputResponses"].bytes());
  }
  open_.insert_or_assign(request.id(), std::move(entry));
  return std::nullopt;
}

// A server is free to carry on. So the action stays open, and gets the blame, until it answers or the next call begins.
void RecordingProxy::note_cancellation(const std::string& id) {
  const auto found = open_.find(id);
  if (found == open_.end()) return;
  found->second.action ? void(found->second.is_cancelled = true) : void(open_.erase(found));
}

void RecordingProxy::end_cancelled_calls() {
  for (auto entry = open_.begin(); entry != open_.end();) {
    const auto current = entry++;
    if (current->second.is_cancelled) open_.extract(current).mapped().action->finish({event::Ending::cancelled});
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
  bool is_recorded = true;
  std::vector<Message> parts = message.parts();
  for (Message& part : parts) {
    if (part.kind() != Message::Kind::response) continue;
    auto entry = open_.extract(part.id());
    if (entry.empty() || !entry.mapped().action) continue;
    Open& call = entry.mapped();
    try {
      if (options_.has_policy) part = screened(part, *call.action, options_.screens_texts);
      const int status = record_outcome(*call.action, part);
      call.action->finish({call.is_cancelled ? event::Ending::cancelled : event::Ending::exited, status});
    } catch (const Error& error) {
      say(Message::error(call.id, ErrorCode::internal, "the result could not be recorded: " + in_one_sentence(error)));
      is_recorded = false;
    }
  }
  if (!is_recorded) return;
  if (!options_.has_policy) return say(std::move(message));
  if (message.kind() != Message::Kind::batch) return say(std::move(parts.front()));
  std::string batch;
  for (const Message& part : parts) batch += (batch.empty() ? '[' : ',') + part.text();
  say(Message(batch + ']'));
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
