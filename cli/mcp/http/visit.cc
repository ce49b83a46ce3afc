#include "cli/mcp/http/visit.h"

#include "base/text.h"

namespace backtrail::mcp {
namespace {

constexpr Nanoseconds longest_silence = 15 * one_second;

std::string_view reason_for(unsigned status) {
  static const std::map<unsigned, std::string_view> reasons{{200, "OK"},
                                                            {202, "Accepted"},
                                                            {400, "Bad Request"},
                                                            {401, "Unauthorized"},
                                                            {403, "Forbidden"},
                                                            {404, "Not Found"},
                                                            {405, "Method Not Allowed"},
                                                            {406, "Not Acceptable"},
                                                            {408, "Request Timeout"},
                                                            {413, "Content Too Large"},
                                                            {415, "Unsupported Media Type"},
                                                            {503, "Service Unavailable"}};
  return reasons.at(status);
}

}  // namespace

Visit::Visit(Fd socket, const HttpListener& listener)
    : listener_(listener), wire_(std::move(socket)), due_(now(CLOCK_MONOTONIC) + longest_silence) {}

void Visit::enter(Phase phase) {
  phase_ = phase;
  due_ = now(CLOCK_MONOTONIC) + longest_silence;
  if (phase == Phase::answered) wire_.close();
}

void Visit::watch(Poller& poller, bool is_heard) {
  const bool is_held_back = !is_heard && phase_ <= Phase::body;
  if (is_held_back || backlog() > 0) due_ = now(CLOCK_MONOTONIC) + longest_silence;
  poller.wake_at(due_);
  if (wire_.events(!is_held_back) == 0) return;
  poller.watch(wire_.socket(), wire_.events(!is_held_back), [this](short) {
    wire_.flush();
    // What follows a rejection is read and dropped, or closing would reset the connection and lose the reason.
    const std::string_view bytes = wire_.read();
    if (phase_ <= Phase::body) request_.feed(bytes);
    if (phase_ == Phase::body && !bytes.empty()) enter(Phase::body);
  });
}

bool Visit::take_request() {
  const bool is_due = now(CLOCK_MONOTONIC) >= due_;
  if (is_due && (phase_ == Phase::waiting || phase_ == Phase::streaming)) {
    begin_stream();
    wire_.send(":\n\n");
  }
  if (phase_ == Phase::head && request_.head() != nullptr) {
    enter(Phase::body);
    if (const std::optional<Rejection> rejection = listener_.screen(head())) reject(*rejection);
    const bool is_wanted = phase_ == Phase::body && request_.state() == HttpReader::State::reading;
    if (is_wanted && lower_case(head().header("expect")) == "100-continue") wire_.send("HTTP/1.1 100 Continue\r\n\r\n");
  }
  if (phase_ > Phase::body) return false;
  switch (request_.state()) {
    case HttpReader::State::done:
      enter(Phase::waiting);
      return true;
    case HttpReader::State::malformed:
      reject({400, "this is not an HTTP/1.1 request, or its head is over 64 KiB"});
      break;
    case HttpReader::State::too_large:
      reject({413, too_large("the client's")});
      break;
    case HttpReader::State::reading:
      if (now(CLOCK_MONOTONIC) >= due_) reject({408, "the request did not arrive whole"});
  }
  return false;
}

void Visit::send_head(unsigned status) {
  std::string head = fmt::format("HTTP/1.1 {} {}\r\nconnection: close\r\n", status, reason_for(status));
  for (const auto& [name, value] : headers_) head += fmt::format("{}: {}\r\n", name, value);
  wire_.send(head + "\r\n");
}

void Visit::answer(unsigned status, const Message& message) {
  if (phase_ == Phase::streaming) {
    send_event(message);
  } else if (phase_ != Phase::answered) {
    headers_.insert({{"content-type", "application/json"}, {"content-length", std::to_string(message.text().size())}});
    send_head(status);
    wire_.send(message.text());
  }
  enter(Phase::answered);
}

void Visit::answer(unsigned status) {
  headers_["content-length"] = "0";
  send_head(status);
  enter(Phase::answered);
}

void Visit::reject(const Rejection& rejection) {
  headers_ = rejection.headers;
  answer(rejection.status, Message::error({}, ErrorCode::invalid_request, rejection.cause));
}

void Visit::begin_stream() {
  if (phase_ == Phase::answered) return;
  if (phase_ != Phase::streaming) {
    headers_.insert(
        {{"content-type", "text/event-stream"}, {"cache-control", "no-cache"}, {"x-accel-buffering", "no"}});
    send_head(200);
  }
  enter(Phase::streaming);
}

void Visit::send_event(const Message& message) {
  begin_stream();
  wire_.send(fmt::format("event: message\ndata: {}\n\n", message.on_one_line()));
}

void Visit::end_stream() {
  begin_stream();
  enter(Phase::answered);
}

bool Visit::is_spent() const {
  if (backlog() > 0) return false;
  return wire_.input() != recorder::Wire::Input::open || (phase_ == Phase::answered && now(CLOCK_MONOTONIC) >= due_);
}

}  // namespace backtrail::mcp
