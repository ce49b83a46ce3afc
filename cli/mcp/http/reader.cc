#include "cli/mcp/http/reader.h"

#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <cctype>
#include <charconv>

#include "base/text.h"

namespace backtrail::mcp {

class HttpReader::Parser {
 public:
  virtual ~Parser() = default;

  virtual void feed(std::string_view bytes) = 0;
  virtual void finish() = 0;
  virtual std::string take_body() = 0;

  State state = State::reading;
  std::optional<HttpHead> head;
};

namespace {

namespace beast = boost::beast;

constexpr size_t longest_head = size_t{64} << 10;

template <bool is_request>
class BeastParser final : public HttpReader::Parser {
 public:
  using State = HttpReader::State;

  BeastParser() {
    parser_.header_limit(longest_head);
    parser_.body_limit(UINT64_MAX);  // A stream of events has no end.
  }

  void feed(std::string_view bytes) override {
    if (state != State::reading) return;
    unparsed_ += bytes;
    std::string_view rest = unparsed_;
    for (beast::error_code failure; state == State::reading && !rest.empty() && !failure;) {
      rest.remove_prefix(parser_.put(boost::asio::const_buffer(rest.data(), rest.size()), failure));
      if (!head && parser_.is_header_done()) copy_head();
      if (parser_.is_done()) state = State::done;
      if (failure && (failure != beast::http::error::need_more || rest.size() > longest_head)) state = State::malformed;
      const uint64_t stated = head ? parser_.content_length().value_or(0) : 0;
      if (std::max(stated, parser_.get().body().size()) > largest_message) state = State::too_large;
    }
    unparsed_.erase(0, unparsed_.size() - rest.size());
  }

  void finish() override {
    if (state != State::reading) return;
    state = head && parser_.need_eof() ? State::done : State::malformed;
  }

  std::string take_body() override { return std::exchange(parser_.get().body(), {}); }

 private:
  static std::string_view viewed(beast::string_view text) { return {text.data(), text.size()}; }

  void copy_head() {
    const auto& message = parser_.get();
    head.emplace();
    if constexpr (is_request) {
      head->method = viewed(message.method_string());
      head->target = viewed(message.target());
    } else {
      head->status = message.result_int();
    }
    for (const auto& field : message) {
      const auto [place, is_new] = head->headers.try_emplace(lower_case(viewed(field.name_string())));
      place->second.append(is_new ? "" : ", ").append(viewed(field.value()));
    }
  }

  beast::http::parser<is_request, beast::http::string_body> parser_;
  std::string unparsed_;
};

}  // namespace

std::string HttpHead::header(std::string_view name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

std::string HttpHead::media_type() const {
  const std::string type = header("content-type");
  return lower_case(without_blanks(type.substr(0, type.find(';'))));
}

HttpReader::HttpReader(Of what) {
  if (what == Of::request) parser_ = std::make_unique<BeastParser<true>>();
  if (what == Of::response) parser_ = std::make_unique<BeastParser<false>>();
}

HttpReader::~HttpReader() = default;
void HttpReader::feed(std::string_view bytes) { parser_->feed(bytes); }
void HttpReader::finish() { parser_->finish(); }
HttpReader::State HttpReader::state() const { return parser_->state; }
const HttpHead* HttpReader::head() const { return parser_->head ? &*parser_->head : nullptr; }
std::string HttpReader::take_body() { return parser_->take_body(); }

std::vector<std::string> EventStreamReader::feed(std::string_view bytes) {
  constexpr size_t room_for_names = 16;
  std::vector<std::string> events;
  while (!bytes.empty()) {
    if (std::exchange(is_after_return_, false) && bytes[0] == '\n') bytes.remove_prefix(1);
    line_ += take_front(bytes, bytes.find_first_of("\r\n"));
    if (line_.size() + data_.size() > largest_message + room_for_names) throw Error(too_large("the server's"));
    if (bytes.empty()) break;
    is_after_return_ = take_front(bytes, 1) == "\r";
    if (!line_.empty()) {
      take_field(std::exchange(line_, {}));
      continue;
    }
    last_id_ = id_;
    if (data_.size() > 1 && (type_.empty() || type_ == "message")) events.push_back(data_.substr(0, data_.size() - 1));
    data_.clear();
    type_.clear();
  }
  return events;
}

void EventStreamReader::take_field(std::string_view line) {
  line = without_byte_order_mark(line);
  const std::string_view name = take_front(line, line.find(':'));
  take_front(line, line.starts_with(": ") ? 2 : 1);
  if (name == "data") data_.append(line) += '\n';
  if (name == "event") type_ = line;
  if (name == "id" && line.find('\0') == line.npos) id_ = line;
  uint32_t milliseconds = 0;
  if (name == "retry" && std::from_chars(line.begin(), line.end(), milliseconds).ec == std::errc()) {
    pause_ = milliseconds * one_millisecond;
  }
}

}  // namespace backtrail::mcp
