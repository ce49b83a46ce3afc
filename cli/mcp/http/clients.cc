#include "cli/mcp/http/clients.h"

#include <algorithm>

#include "cli/terminal.h"

namespace backtrail::mcp {
namespace {

constexpr size_t most_visits = 256;  ///< More wait to be accepted.
constexpr size_t most_sessions = 1024;
constexpr size_t most_unprompted = 256;

std::shared_ptr<Visit> if_open(const std::weak_ptr<Visit>& visit) {
  std::shared_ptr<Visit> held = visit.lock();
  return held && held->is_open() ? held : nullptr;
}

RawJson progress_token(const Message& request) { return request.params()["_meta"]["progressToken"]; }

/// The stateless revision gives some errors a status of their own.
unsigned stateless_status(const Message& response, std::string_view method) {
  const double code = response.json()["error"]["code"].number().value_or(0);
  const auto is = [&](ErrorCode candidate) { return code == static_cast<int>(candidate); };
  // A 400 is what has a client fall back on `initialize`, where the server behind us knows nothing newer.
  if (code != 0 && method == "server/discover") return 400;
  if (is(ErrorCode::unknown_method)) return 404;
  return is(ErrorCode::header_mismatch) || is(ErrorCode::missing_capability) || is(ErrorCode::unsupported_revision)
             ? 400
             : 200;
}

}  // namespace

void HttpClients::watch(Poller& poller, bool is_heard) {
  for (const std::shared_ptr<Visit>& visit : visits_) visit->watch(poller, is_heard);
  if (has_finished_ || visits_.size() >= most_visits) return;
  poller.watch(listener_.socket(), POLLIN, [this](short) {
    Fd socket(retry([&] { return ::accept4(listener_.socket(), nullptr, nullptr, SOCK_CLOEXEC); }));
    if (socket) visits_.push_back(std::make_shared<Visit>(std::move(socket), listener_));
  });
}

void HttpClients::advance() {
  for (const std::shared_ptr<Visit>& visit : visits_) {
    if (visit->take_request()) serve(visit);
  }
  for (auto& [id, request] : requests_) {
    if (request.session.empty() && !if_open(request.visit)) cancel(id, request, "the client closed the stream");
  }
  send_unprompted();
  std::erase_if(visits_, [](const std::shared_ptr<Visit>& visit) { return visit->is_spent(); });
}

void HttpClients::serve(const std::shared_ptr<Visit>& visit) {
  if (has_finished_) return visit->reject({503, "the recording has ended"});
  try {
    if (visit->head().method == "POST") return post(visit);
  } catch (const Refusal& refusal) {
    return visit->answer(400, refusal.answer());
  }
  if (!admit_to_session(*visit)) return;
  if (visit->head().method == "DELETE") {
    end_session(visit->head().header("mcp-session-id"));
    has_finished_ = sessions_.empty() && has_session_call_ && !has_stateless_call_;
    return visit->answer(200);
  }
  if (const auto earlier = if_open(std::exchange(sessions_.front().stream, visit))) earlier->end_stream();
  visit->begin_stream();
}

void HttpClients::post(const std::shared_ptr<Visit>& visit) {
  const HttpHead& head = visit->head();
  Message message(visit->take_body());
  if (message.kind() == Message::Kind::batch) return post_batch(message, visit);
  for (const auto& header : head.headers) {
    if (header.first.starts_with(parameter_header_prefix)) message.mirrored.insert(header);
  }
  std::string session;
  const bool is_opening = message.is_request("initialize");
  if (message.meta("protocolVersion") || (head.header("mcp-protocol-version") == stateless_revision && !is_opening)) {
    admit_stateless(message, head);
  } else if (is_opening) {
    if (sessions_.size() >= most_sessions) end_session(std::string(sessions_.back().id));
    session = sessions_.emplace_front(Session{.id = make_secret()}).id;
    visit->add_header("mcp-session-id", session);
  } else if (admit_to_session(*visit)) {
    session = sessions_.front().id;
  } else {
    return;
  }
  if (message.kind() == Message::Kind::request) return pass_request(std::move(message), session, visit);
  message.cancelled_id() ? pass_cancellation(message, session) : say(std::move(message));
  visit->answer(202);
}

// The server gets its messages one by one, and their answers are the events of one stream.
void HttpClients::post_batch(const Message& batch, const std::shared_ptr<Visit>& visit) {
  const std::vector<Message> parts = batch.parts();
  const std::string revision = visit->head().header("mcp-protocol-version");  // Clients of that one send none.
  const auto stands_alone = [](const Message& part) {
    return part.is_request("initialize") || part.meta("protocolVersion");
  };
  if ((!revision.empty() && revision != batching_revision) || std::ranges::any_of(parts, stands_alone)) {
    throw Refusal({}, ErrorCode::invalid_request, "send each message in a request of its own, not in a batch");
  }
  if (!admit_to_session(*visit)) return;
  const std::string session = sessions_.front().id;
  if (std::ranges::count(parts, Message::Kind::request, &Message::kind) == 0) visit->answer(202);
  for (const Message& part : parts) {
    if (part.kind() == Message::Kind::request) {
      visit->begin_stream();
      pass_request(part, session, visit);
    } else {
      part.cancelled_id() ? pass_cancellation(part, session) : say(part);
    }
  }
}

bool HttpClients::is_owed_more(const std::shared_ptr<Visit>& visit) const {
  return std::ranges::any_of(
      requests_, [&](const auto& entry) { return !entry.second.is_cancelled && entry.second.visit.lock() == visit; });
}

void HttpClients::admit_stateless(const Message& message, const HttpHead& head) const {
  if (message.kind() != Message::Kind::request) return;
  mirror_.check(message, head);
  require_stateless_fields(message);
}

bool HttpClients::admit_to_session(Visit& visit) {
  const std::string revision = visit.head().header("mcp-protocol-version");
  const std::string id = visit.head().header("mcp-session-id");
  const auto session = std::ranges::find(sessions_, id, &Session::id);
  if (!revision.empty() && !is_session_revision(revision)) {
    visit.answer(400, unsupported_revision({}, revision).answer());
  } else if (id.empty()) {
    visit.reject({400, "the request has no Mcp-Session-Id: begin with `initialize`, or state a version in _meta"});
  } else if (session == sessions_.end()) {
    visit.reject({404, "there is no such session: begin another with `initialize`"});
  } else {
    sessions_.splice(sessions_.begin(), sessions_, session);
    return true;
  }
  return false;
}

void HttpClients::pass_request(Message message, const std::string& session, const std::shared_ptr<Visit>& visit) {
  Request request{.session = session,
                  .method = message.method(),
                  .own_id = std::string(message.json()["id"].bytes()),
                  .own_token = std::string(progress_token(message).bytes()),
                  .token = progress_token(message).key(),
                  .number = ++request_count_,
                  .visit = visit};
  const auto has_token = [&](const auto& other) { return other.second.token == request.token; };
  request.is_aliased =
      requests_.contains(message.id()) || (!request.token.empty() && std::ranges::any_of(requests_, has_token));
  if (request.is_aliased) {
    const std::string alias = json_string("backtrail-" + make_secret());
    message = message.with(message.json()["id"], alias);
    if (!request.token.empty()) message = message.with(progress_token(message), request.token = alias);
  }
  if (message.is_request("tools/call")) (session.empty() ? has_stateless_call_ : has_session_call_) = true;
  requests_.emplace(message.id(), std::move(request));
  say(std::move(message));
}

// One that names no request of this session goes no further, since it could hit another client's.
void HttpClients::pass_cancellation(const Message& message, const std::string& session) {
  const RawJson cancelled = message.cancelled_id();
  for (auto& [id, request] : requests_) {
    if (request.is_cancelled || request.session != session || RawJson(request.own_id).key() != cancelled.key())
      continue;
    request.is_cancelled = true;
    if (const auto visit = if_open(request.visit); visit && !is_owed_more(visit)) visit->end_stream();
    return say(request.is_aliased ? message.with(cancelled, id) : message);
  }
}

// The request is remembered, so that an answer that comes all the same is not taken for a later one's.
void HttpClients::cancel(const std::string& id, Request& request, std::string_view reason) {
  if (std::exchange(request.is_cancelled, true)) return;
  if (const auto visit = if_open(request.visit)) visit->end_stream();
  say(Message::cancellation(request.is_aliased ? id : request.own_id, reason));
}

void HttpClients::end_session(const std::string& session) {
  for (auto& [id, request] : requests_) {
    if (request.session == session) cancel(id, request, "the client ended its session");
  }
  const auto found = std::ranges::find(sessions_, session, &Session::id);
  if (found == sessions_.end()) return;
  if (const auto stream = if_open(found->stream)) stream->end_stream();
  sessions_.erase(found);
}

void HttpClients::send(const Message& message) {
  for (const Message& part : message.parts()) {
    if (part.kind() == Message::Kind::response) {
      send_response(part);
    } else if (!send_about_request(part)) {
      unprompted_.push_back(part);
      send_unprompted();
    }
  }
}

void HttpClients::send_response(const Message& message) {
  const auto entry = requests_.extract(message.id());
  if (entry.empty()) return complain("the server answered no open request: " + abbreviated(message.text(), 200));
  const Request& request = entry.mapped();
  if (request.method == "tools/list") mirror_.learn(message);
  if (request.method == "initialize" && message.json()["error"]) end_session(request.session);
  const std::shared_ptr<Visit> visit = if_open(request.visit);
  if (!visit) return;
  Message answer = request.is_aliased ? message.with(message.json()["id"], request.own_id) : message;
  if (request.is_aliased && request.method == "subscriptions/listen") {
    const RawJson subscription = answer.json()["result"]["_meta"]["io.modelcontextprotocol/subscriptionId"];
    if (subscription) answer = answer.with(subscription, request.own_id);
  }
  if (is_owed_more(visit)) return visit->send_event(answer);
  visit->answer(request.session.empty() ? stateless_status(message, request.method) : 200, answer);
}

bool HttpClients::send_about_request(const Message& message) {
  const bool is_progress = message.method() == "notifications/progress";
  RawJson reference = is_progress ? message.params()["progressToken"] : message.meta("subscriptionId");
  const bool is_teardown = !reference && message.cancelled_id();
  if (is_teardown) reference = message.cancelled_id();
  const std::string key = reference.key();
  if (key.empty()) return false;
  const auto has_token = [&](const auto& entry) { return entry.second.token == key; };
  const auto found = is_progress ? std::ranges::find_if(requests_, has_token) : requests_.find(key);
  // Any other cancellation is of a request that the server made.
  if (found == requests_.end() || (is_teardown && found->second.method != "subscriptions/listen")) return !is_teardown;
  Request& request = found->second;
  if (const auto visit = if_open(request.visit)) {
    const std::string& own = is_progress ? request.own_token : request.own_id;
    visit->send_event(request.is_aliased ? message.with(reference, own) : message);
    if (is_teardown) visit->end_stream();
  }
  request.is_cancelled = request.is_cancelled || is_teardown;
  return true;
}

// Nothing in such a message says what caused it. The newest open request is the likeliest.
void HttpClients::send_unprompted() {
  if (unprompted_.empty()) return;
  std::shared_ptr<Visit> carrier;
  uint64_t newest = 0;
  for (const auto& [id, request] : requests_) {
    if (request.number < newest || request.method == "subscriptions/listen" || !if_open(request.visit)) continue;
    newest = request.number;
    carrier = request.visit.lock();
  }
  if (!carrier && !sessions_.empty()) carrier = if_open(sessions_.front().stream);
  const size_t kept = carrier || sessions_.empty() ? 0 : most_unprompted;
  for (; unprompted_.size() > kept; unprompted_.pop_front()) {
    if (carrier) {
      carrier->send_event(unprompted_.front());
    } else {
      complain(fmt::format("no client has a stream open for the server's {}", unprompted_.front().method()));
    }
  }
}

void HttpClients::close() {
  has_finished_ = true;
  while (!sessions_.empty()) end_session(std::string(sessions_.front().id));
}

size_t HttpClients::backlog() const {
  size_t total = 0;
  for (const std::shared_ptr<Visit>& visit : visits_) total += visit->backlog();
  return total;
}

}  // namespace backtrail::mcp
