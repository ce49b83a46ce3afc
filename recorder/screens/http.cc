// HTTP/1.0 and 1.1, read strictly: where two servers could disagree about a request's end, it is unreadable.
#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <map>

#include "base/path.h"
#include "base/text.h"
#include "recorder/screens/screen.h"

namespace backtrail::recorder::screens {
namespace {

constexpr size_t longest_head = size_t{256} << 10;

bool is_token(std::string_view word) {
  return !word.empty() && std::ranges::all_of(word, [](unsigned char byte) {
    return std::isalnum(byte) != 0 || std::string_view("!#$%&'*+-.^_`|~").find(char(byte)) != std::string_view::npos;
  });
}

std::optional<uint64_t> number_in(std::string_view text, int base) {
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number, base);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

/// Takes a line from the front, and returns it without its ending. Nothing, if it has none yet.
std::optional<std::string_view> take_line(std::string_view& bytes) {
  const size_t end = bytes.find('\n');
  if (end == std::string_view::npos) return std::nullopt;
  const std::string_view line = take_front(bytes, end + 1);
  return line.substr(0, line.ends_with("\r\n") ? end - 1 : end);
}

bool has_controls(std::string_view line) {
  return std::ranges::any_of(line, [](unsigned char byte) { return byte < ' ' && byte != '\t'; });
}

std::string plain_path(std::string_view target) {
  target = target.substr(0, target.find_first_of("?#"));
  std::string path = "/";
  while (!target.empty()) {
    const std::optional<uint64_t> code =
        target[0] == '%' && target.size() >= 3 ? number_in(target.substr(1, 2), 16) : std::nullopt;
    path += code ? static_cast<char>(*code) : target[0];
    target.remove_prefix(code ? 3 : 1);
  }
  std::ranges::replace(path, '\\', '/');
  return normal_path(path);
}

struct Head {
  std::string method;
  std::string target;
  std::map<std::string, std::string> fields;  ///< By name in lower case. Repeats are joined by commas.
  bool repels_redis = false;                  ///< It hangs up at a line whose first word is "Host:".

  std::string field(const std::string& name) const { return fields.contains(name) ? fields.at(name) : ""; }

  bool read_first(std::string_view line) {
    const std::vector<std::string_view> words = split(line, ' ');
    if (words.size() != 3 || !is_token(words[0]) || (words[2] != "HTTP/1.1" && words[2] != "HTTP/1.0")) return false;
    method = words[0];
    target = words[1];
    std::ranges::transform(method, method.begin(), [](unsigned char byte) { return std::toupper(byte); });
    return line.find('\t') == std::string_view::npos &&
           (target[0] == '/' || target == "*" || method == "CONNECT" || target.find("://") != std::string::npos);
  }

  bool read_field(std::string_view line) {
    const size_t colon = line.find(':');
    if (colon == std::string_view::npos || !is_token(line.substr(0, colon))) return false;
    repels_redis |= lower_case(line.substr(0, colon + 2)) == "host: ";
    const auto [entry, is_new] = fields.try_emplace(lower_case(line.substr(0, colon)));
    entry->second.append(is_new ? "" : ",").append(without_blanks(line.substr(colon + 1)));
    return true;
  }

  policy::attempt::Request request() const {
    policy::attempt::Request request{.method = method, .host = lower_case(field("host"))};
    std::string_view path = target;
    if (method == "CONNECT") {
      request.host = lower_case(std::exchange(path, "/"));
    } else if (path[0] != '/' && path != "*") {
      const std::string scheme = lower_case(take_front(path, path.find("://") + 3));
      const std::string_view authority = take_front(path, path.find_first_of("/?#"));
      request.host = lower_case(authority.substr(authority.rfind('@') + 1));
      if (!has_port(request.host)) request.host += scheme == "https://" ? ":443" : ":80";
    }
    request.path = plain_path(path);
    return request;
  }
};

class HttpScreen final : public Screen {
 public:
  explicit HttpScreen(std::string host) : host_(std::move(host)) {}

  std::optional<Passage> next(std::string_view bytes) override {
    if (body_left_ > 0) {
      const size_t size = std::min<uint64_t>(bytes.size(), body_left_);
      body_left_ -= size;
      return Passage{size};
    }
    if (has_switched_ && !is_token(bytes.substr(0, 1))) return Passage{.successor = make_open_screen()};
    const std::string_view window = bytes.substr(0, longest_head);
    std::optional<Passage> passage = place_ == Place::between_requests ? read_head(window) : read_framing(window);
    return passage || bytes.size() < longest_head ? passage : give_up();
  }

  void hear_server(std::string_view bytes) override {
    constexpr std::string_view answer_start = "HTTP/";
    from_server_ += bytes.substr(0, answer_start.size() - from_server_.size());
    is_answered_ = from_server_ == answer_start;
    if (std::exchange(wants_websocket_, false)) has_switched_ = bytes.starts_with("HTTP/1.1 101");
  }

  std::vector<Claim> worst_case() const override {
    if (is_answered_) return {unreadable_request(host_)};
    return {unreadable_request(host_), unreadable_order(event::Engine::redis)};
  }

  std::string refusal(const std::string& reason) const override {
    return fmt::format(
        "HTTP/1.1 403 Forbidden\r\nContent-Type: text/plain; charset=utf-8\r\nContent-Length: {}\r\n"
        "Connection: close\r\n\r\n{}",
        reason.size() + 1, is_head_ ? "" : reason + '\n');
  }

 private:
  enum class Place { between_requests, before_chunk, after_chunk, in_trailer };

  std::optional<Passage> read_head(std::string_view bytes) {
    if (const size_t blanks = bytes.find_first_not_of("\r\n"); blanks > 0)
      return Passage{std::min(blanks, bytes.size())};
    Head head;
    std::string_view rest = bytes;
    while (const std::optional<std::string_view> line = take_line(rest)) {
      if (line->empty()) return begin_request(head, bytes.size() - rest.size());
      if (has_controls(*line) || !(head.method.empty() ? head.read_first(*line) : head.read_field(*line))) {
        return give_up();
      }
    }
    return std::nullopt;
  }

  Passage begin_request(const Head& head, size_t size) {
    const bool has_length = head.fields.contains("content-length");
    const bool is_chunked = head.fields.contains("transfer-encoding");
    const std::optional<uint64_t> length = has_length ? number_in(head.field("content-length"), 10) : 0;
    const bool is_framed =
        is_chunked ? !has_length && lower_case(head.field("transfer-encoding")) == "chunked" : !!length;
    if (!is_framed || head.field("host").find(',') != std::string::npos) return give_up();
    body_left_ = length.value_or(0);
    if (is_chunked) place_ = Place::before_chunk;
    is_head_ = head.method == "HEAD";
    wants_websocket_ = lower_case(head.field("upgrade")) == "websocket";

    policy::attempt::Request request = head.request();
    if (request.host.empty()) request.host = host_;
    Passage passage{size, {request}};
    for (const char* name : {"x-http-method-override", "x-http-method", "x-method-override"}) {
      if (!head.fields.contains(name)) continue;
      passage.claims.emplace_back(policy::attempt::Request{head.field(name), request.host, request.path});
    }
    // Redis would take the body's lines for commands, had it no Host to make it hang up.
    if (!is_answered_ && !head.repels_redis && (is_chunked || body_left_ > 0)) {
      passage.claims.push_back(unreadable_order(event::Engine::redis));
    }
    if (head.method == "CONNECT") passage.successor = make_screen(request.host);
    if (head.target[0] != '/' && head.target != "*") {
      passage.claims.emplace_back(policy::attempt::Connection{"tcp", request.host});
    }
    return passage;
  }

  std::optional<Passage> read_framing(std::string_view bytes) {
    std::string_view rest = bytes;
    const std::optional<std::string_view> line = take_line(rest);
    if (!line) return std::nullopt;
    const size_t size = bytes.size() - rest.size();
    if (has_controls(*line) || size != line->size() + 2 || (place_ == Place::after_chunk && !line->empty())) {
      return give_up();
    }
    if (place_ == Place::before_chunk) {
      const std::optional<uint64_t> chunk = number_in(without_blanks(line->substr(0, line->find(';'))), 16);
      if (!chunk) return give_up();
      body_left_ = *chunk;
      place_ = *chunk == 0 ? Place::in_trailer : Place::after_chunk;
    } else if (line->empty()) {
      place_ = place_ == Place::in_trailer ? Place::between_requests : Place::before_chunk;
    }
    return Passage{size};
  }

  std::string host_;
  std::string from_server_;  ///< Its first bytes.
  Place place_ = Place::between_requests;
  uint64_t body_left_ = 0;
  bool is_head_ = false;
  bool is_answered_ = false;
  bool wants_websocket_ = false;
  bool has_switched_ = false;
};

}  // namespace

bool has_port(std::string_view host) {
  return host.find(':', host.starts_with('[') ? host.find(']') : 0) != std::string_view::npos;
}

std::shared_ptr<Screen> make_http_screen(std::string host) { return std::make_shared<HttpScreen>(std::move(host)); }

}  // namespace backtrail::recorder::screens
