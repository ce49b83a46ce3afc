#include "recorder/protocols/http.h"

#include <fmt/core.h>

#include <algorithm>
#include <boost/beast/http/basic_parser.hpp>
#include <deque>
#include <utility>

#include "base/text.h"
#include "recorder/protocols/http_secrets.h"
#include "recorder/protocols/protocols.h"

namespace backtrail::recorder {
namespace {

namespace beast = boost::beast;

constexpr size_t longest_head = size_t{256} << 10;
constexpr size_t most_open_requests_size = size_t{16} << 20;  ///< Bytes, of what is remembered about them.

/// What the decoder needs of a request or a response.
struct Message {
  std::string method;
  std::string target;
  uint32_t status = 0;
  std::string host;
  std::string content_type;
  std::string upgrade;
  uint64_t body_size = 0;
};

/// Reads one message. Beast wants a head or a chunk's framing in one buffer, and gets a body as it comes.
template <bool is_request>
class MessageReader final : public beast::http::basic_parser<is_request> {
 public:
  MessageReader() {
    this->header_limit(longest_head);
    this->body_limit(UINT64_MAX);
  }

  const Message& message() const { return message_; }
  /// Empty unless the message is malformed.
  const std::string& fault() const { return fault_; }
  bool is_in_body() const { return body_left_ > 0; }

  /// Takes a stretch of the body or at most one other line from the front of `bytes`, and returns it.
  std::string_view take(std::string_view& bytes) {
    if (is_in_body()) {
      const std::string_view body = take_front(bytes, body_left_);
      body_left_ -= body.size();
      message_.body_size += body.size();
      parse(body);
      return body;
    }
    const std::string_view line = take_front(bytes, std::min({bytes.find('\n'), bytes.size(), longest_head}) + 1);
    line_ += line;
    if (unparsed_.size() + line_.size() > longest_head) {
      fault_ = "header limit exceeded";
    } else if (line_.ends_with('\n')) {
      unparsed_ += tidied(std::exchange(line_, {}));
      const bool had_head = this->is_header_done();
      unparsed_.erase(0, parse(unparsed_));
      if (!had_head && this->is_header_done() && !this->is_done() && !this->chunked()) {
        body_left_ = this->content_length().value_or(UINT64_MAX);
      }
    }
    return line;
  }

 private:
  using Text = beast::string_view;
  using Failure = beast::error_code;

  /// Clients and servers take a bare line feed, trailing blanks and a status without a reason. Beast does not.
  std::string tidied(std::string line) const {
    const size_t last = line.find_last_not_of(" \t\r\n");
    line.resize(last != std::string::npos ? last + 1 : line.find_first_of("\r\n"));
    const bool lacks_reason = !is_request && message_.status == 0 && line.find(' ') == line.rfind(' ');
    return line + (lacks_reason ? " \r\n" : "\r\n");
  }

  size_t parse(std::string_view bytes) {
    Failure failure;
    const size_t used = this->put(boost::asio::const_buffer(bytes.data(), bytes.size()), failure);
    if (failure && failure != beast::http::error::need_more) fault_ = failure.message();
    return used;
  }

  void on_request_impl(beast::http::verb, Text method, Text target, int, Failure&) override {
    message_.method.assign(method.data(), method.size());
    message_.target.assign(target.data(), target.size());
  }
  void on_response_impl(int status, Text, int, Failure&) override { message_.status = status; }
  void on_field_impl(beast::http::field field, Text, Text value, Failure&) override {
    if (this->is_header_done()) return;
    if (field == beast::http::field::host) message_.host.assign(value.data(), value.size());
    if (field == beast::http::field::content_type) message_.content_type.assign(value.data(), value.size());
    if (field == beast::http::field::upgrade) message_.upgrade.assign(value.data(), value.size());
  }
  void on_header_impl(Failure&) override {}
  void on_body_init_impl(const boost::optional<uint64_t>&, Failure&) override {}
  void on_chunk_header_impl(uint64_t size, Text, Failure&) override { body_left_ = size; }
  size_t on_body_impl(Text body, Failure&) override { return body.size(); }
  size_t on_chunk_body_impl(uint64_t, Text body, Failure&) override { return body.size(); }
  void on_finish_impl(Failure&) override {}

  Message message_;
  std::string fault_;
  std::string line_;
  std::string unparsed_;
  uint64_t body_left_ = 0;
};

/// Follows the client's frames just far enough to find its header blocks.
class Http2Decoder final : public Decoder {
 public:
  explicit Http2Decoder(Report& report) : report_(report), text_(report) {
    report.log(event::Gap{"undecoded", "HTTP/2 is kept as bytes, without its requests' headers", false});
  }

  void feed(Side side, std::string_view bytes) override {
    if (side == Side::server) return report_.keep(side, bytes);
    while (!bytes.empty()) {
      if (payload_left_ == 0) {
        read_frame_header(take_front(bytes, 1).front());
        continue;
      }
      const std::string_view payload = take_front(bytes, payload_left_);
      payload_left_ -= payload.size();
      if (holds_headers_) {
        for (const char byte : payload) text_.hold(http::MaskedText::Secret::plain, byte);
        if (payload_left_ == 0) text_.end_secret();
      } else {
        text_.keep();
        report_.keep(side, payload);
      }
    }
    text_.keep();
  }

  void finish() override {
    text_.end_secret();
    text_.keep();
  }

 private:
  void read_frame_header(char byte) {
    constexpr size_t header_size = 9;
    constexpr char headers = 1;
    constexpr char continuation = 9;
    text_.pass(byte);
    header_ += byte;
    if (header_.size() < header_size) return;
    for (const unsigned char digit : header_.substr(0, 3)) payload_left_ = payload_left_ << 8 | digit;
    holds_headers_ = header_[3] == headers || header_[3] == continuation;
    header_.clear();
  }

  Report& report_;
  http::MaskedText text_;
  std::string header_;
  size_t payload_left_ = http2_preface.size();
  bool holds_headers_ = false;
};

/// The two directions are read apart, since a client may send ahead and a server may answer early. They meet in the
/// queue of exchanges.
class HttpDecoder final : public Decoder {
 public:
  explicit HttpDecoder(Report& report) : report_(report), text_(report) {}

  void feed(Side side, std::string_view bytes) override {
    side == Side::client ? read_requests(bytes) : read_responses(bytes);
    log_finished();
    if (bytes.empty()) return;
    successor_ ? successor_->feed(side, bytes) : report_.keep(side, bytes);
  }

  void finish() override {
    if (request_) end_request();
    text_.end_secret();
    text_.keep();
    if (response_) end_response();
    requests_.mode = responses_.mode = Mode::lost;
    log_finished();
    if (successor_) successor_->finish();
  }

 private:
  enum class Mode { messages, lost, switched };

  struct Direction {
    Mode mode = Mode::messages;
    size_t ended = 0;  ///< In how many of the exchanges its message is over.

    bool is_over_in_first() const { return ended > 0 || mode != Mode::messages; }
  };

  /// The exchange that the direction's current or next message belongs to.
  event::Requested& exchange_of(const Direction& direction) {
    if (direction.ended == exchanges_.size()) {
      exchanges_.emplace_back();
      remembered_ += sizeof(event::Requested);
    }
    return exchanges_[direction.ended];
  }

  /// Leaves in `bytes` what follows a switch of protocols.
  void read_requests(std::string_view& bytes) {
    while (!bytes.empty() && requests_.mode != Mode::switched) {
      if (requests_.mode == Mode::lost) {
        scan_head(take_front(bytes, longest_head));
      } else if (request_) {
        continue_request(bytes);
      } else if (awaits_tunnel()) {
        switch_requests(make_stream_decoder(report_));
      } else if (bytes[0] == '\r' || bytes[0] == '\n') {
        scan_head(take_front(bytes, 1));
      } else {
        begin_request();
      }
    }
  }

  bool awaits_tunnel() const {
    return requests_.ended > responses_.ended && exchanges_[requests_.ended - 1].method == "CONNECT";
  }

  void scan_head(std::string_view bytes) {
    for (const char byte : bytes) head_.scan(byte, text_);
    text_.keep();
  }

  void begin_request() {
    log_finished();
    if (std::exchange(has_begun_, true) && exchanges_.empty() && responses_.mode == Mode::messages)
      report_.mark_fresh();
    exchange_of(requests_).since = report_.moment();
    request_.emplace();
    head_ = {};
  }

  void continue_request(std::string_view& bytes) {
    const bool had_head = request_->is_header_done();
    if (request_->is_in_body()) {
      std::string_view body = request_->take(bytes);
      body_.scan(body, text_);
      text_.keep();
      if (!body.empty()) report_.keep(Side::client, body);
    } else {
      scan_head(request_->take(bytes));
    }
    if (!had_head) exchange_of(requests_).method = request_->message().method;
    if (!had_head && request_->is_header_done()) body_ = http::BodyScanner(request_->message().content_type);
    if (!request_->fault().empty()) {
      lose(requests_, "an HTTP request cannot be read: " + request_->fault());
      end_request();
    } else if (request_->is_done()) {
      text_.end_secret();
      text_.keep();
      end_request();
    }
  }

  void end_request() {
    event::Requested& exchange = exchange_of(requests_);
    exchange.url = http::mask_url(url_of(request_->message()), report_);
    exchange.sent = request_->message().body_size;
    request_.reset();
    ++requests_.ended;
    remembered_ += exchange.method.size() + exchange.url.size();
    if (remembered_ > most_open_requests_size) lose(responses_, "too many HTTP requests await their responses");
  }

  std::string url_of(const Message& request) const {
    if (request.method == "CONNECT") return "tcp://" + request.target;
    if (!request.target.starts_with('/') && request.target != "*") return request.target;
    return fmt::format("{}://{}{}", report_.is_in_tls() ? "https" : "http", request.host,
                       request.target == "*" ? "" : request.target);
  }

  /// Leaves in `bytes` what is no part of a response.
  void read_responses(std::string_view& bytes) {
    const std::string_view all = bytes;
    while (!bytes.empty() && responses_.mode == Mode::messages) {
      if (response_) {
        continue_response(bytes);
      } else if (bytes[0] == '\r' || bytes[0] == '\n') {
        bytes.remove_prefix(1);
      } else if (responses_.ended > requests_.ended) {
        lose(responses_, "an HTTP server sent more responses than it had requests");
      } else {
        response_.emplace();
      }
    }
    if (bytes.size() < all.size()) report_.keep(Side::server, all.substr(0, all.size() - bytes.size()));
  }

  void continue_response(std::string_view& bytes) {
    response_->take(bytes);
    if (!response_->fault().empty()) {
      lose(responses_, "an HTTP response cannot be read: " + response_->fault());
      return end_response();
    }
    if (!response_->is_header_done()) return;
    const std::string& method = exchange_of(responses_).method;
    const uint32_t status = response_->message().status;
    if (status == 101 || (method == "CONNECT" && status / 100 == 2)) return switch_protocols();
    if (status / 100 == 1) return response_.reset();
    if (method == "HEAD" || response_->is_done()) end_response();
  }

  void end_response() {
    event::Requested& exchange = exchange_of(responses_);
    exchange.status = response_->message().status;
    exchange.received = response_->message().body_size;
    response_.reset();
    ++responses_.ended;
  }

  void switch_protocols() {
    const Message response = response_->message();
    end_response();
    responses_.mode = Mode::switched;
    if (requests_.mode != Mode::messages || request_) return;
    if (response.status != 101) return switch_requests(make_stream_decoder(report_));
    switch_requests(lower_case(response.upgrade) == "h2c" ? make_http2_decoder(report_) : nullptr);
  }

  void switch_requests(std::unique_ptr<Decoder> successor) {
    requests_.mode = Mode::switched;
    successor_ = std::move(successor);
  }

  void lose(Direction& direction, const std::string& reason) {
    if (requests_.mode != Mode::lost && responses_.mode != Mode::lost) {
      report_.log(event::Gap{"undecoded", reason, false});
    }
    direction.mode = Mode::lost;
  }

  void log_finished() {
    while (!exchanges_.empty() && requests_.is_over_in_first() && responses_.is_over_in_first()) {
      event::Requested& exchange = exchanges_.front();
      remembered_ -= sizeof exchange + exchange.method.size() + exchange.url.size();
      if (!exchange.method.empty()) report_.log(std::move(exchange));
      exchanges_.pop_front();
      for (Direction* direction : {&requests_, &responses_}) direction->ended -= direction->ended > 0 ? 1 : 0;
    }
  }

  Report& report_;
  std::deque<event::Requested> exchanges_;
  size_t remembered_ = 0;
  bool has_begun_ = false;
  Direction requests_;
  Direction responses_;
  std::optional<MessageReader<true>> request_;
  std::optional<MessageReader<false>> response_;
  http::MaskedText text_;
  http::HeadScanner head_;
  http::BodyScanner body_;
  std::unique_ptr<Decoder> successor_;  ///< After a switch of protocols, unless the new one is kept as bytes.
};

bool is_method(std::string_view word) {
  const std::string lower = lower_case(word);
  for (const std::string_view common : {"get", "head", "post", "put", "patch", "delete", "options"}) {
    if (lower == common) return true;
  }
  return word.size() >= 3 && word.find_first_of("abcdefghijklmnopqrstuvwxyz") == std::string_view::npos;
}

/// What follows the letters, hyphens and underscores that begin `text`.
std::string_view after_word(std::string_view text) {
  const auto is_in_word = [](unsigned char byte) { return std::isalpha(byte) != 0 || byte == '-' || byte == '_'; };
  return {std::ranges::find_if_not(text, is_in_word), text.end()};
}

}  // namespace

// It goes by the method and the start of the target, since a credential may come next.
Likeness recognise_http(std::string_view from_client, std::string_view /*from_server*/) {
  constexpr size_t longest_start = 48;
  if (from_client.size() > longest_start) return Likeness::no;
  from_client.remove_prefix(std::min(from_client.find_first_not_of("\r\n"), from_client.size()));
  std::string_view rest = after_word(from_client);
  const std::string_view method = from_client.substr(0, from_client.size() - rest.size());
  if (rest.empty()) return Likeness::too_early;
  if (take_front(rest, 1) != " " || !is_method(method)) return Likeness::no;
  if (rest.starts_with('/') || (method == "OPTIONS" && rest.starts_with('*'))) return Likeness::yes;
  if (method == "CONNECT" && !rest.empty() && rest[0] != '{') return Likeness::yes;  // NATS says CONNECT too.
  rest = after_word(rest);
  if (rest.starts_with("://")) return Likeness::yes;
  return std::string_view("://").starts_with(rest) ? Likeness::too_early : Likeness::no;
}

std::unique_ptr<Decoder> make_http_decoder(Report& report) { return std::make_unique<HttpDecoder>(report); }

std::unique_ptr<Decoder> make_http2_decoder(Report& report) { return std::make_unique<Http2Decoder>(report); }

}  // namespace backtrail::recorder
