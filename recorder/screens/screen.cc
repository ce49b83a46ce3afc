// Choosing a screen, and watching a stream whose protocol is not known.
#include "recorder/screens/screen.h"

#include <algorithm>

#include "base/text.h"
#include "recorder/gateway/tls.h"
#include "recorder/protocols/dns.h"
#include "recorder/protocols/http.h"
#include "recorder/protocols/mysql_wire.h"
#include "recorder/protocols/postgres.h"
#include "recorder/protocols/redis_wire.h"

namespace backtrail::recorder::screens {
namespace {

/// Redis takes no longer one, unless an earlier command keeps it waiting.
constexpr size_t longest_line = size_t{256} << 10;
constexpr size_t mysql_header = 4;

class OpenScreen final : public Screen {
 public:
  std::optional<Passage> next(std::string_view bytes) override { return Passage{bytes.size()}; }
  std::vector<Claim> worst_case() const override { return {}; }
};

/// By the standards of the most forgiving server.
bool may_be_request_line(std::string line) {
  std::ranges::replace_if(line, [](unsigned char byte) { return std::isspace(byte) != 0; }, ' ');
  const std::vector<std::string_view> words = split(line, ' ');
  if (words.size() < 2) return false;
  const bool has_target = words[1].starts_with('/') || words[1].find("://") != std::string_view::npos;
  return lower_case(words.back()).starts_with("http/") ||
         (has_target && (words[0] == "GET" || line.size() >= longest_line));
}

bool may_be_command(std::string_view word) {
  const auto is_in_name = [](unsigned char byte) {
    return std::isalnum(byte) != 0 || byte == '_' || byte == '.' || byte == '-';
  };
  word = redis::as_compared(word);
  return word.size() >= 3 && !is_digit(word[0]) && word[0] != '-' && std::ranges::all_of(word, is_in_name);
}

/// Redis answers a line that it does not know and reads on, so every line counts until the server proves to be another.
class ChoosingScreen final : public Screen {
 public:
  explicit ChoosingScreen(std::string host) : host_(std::move(host)), awaits_proxy_(!host_.empty()) {}

  std::optional<Passage> next(std::string_view bytes) override {
    if (is_greeted_by_mysql())
      return has_passed_any() ? give_up() : Passage{.successor = make_mysql_screen(from_server_)};
    if (!has_begun_ && bytes.starts_with("\x16\x03")) return read_tls(bytes);
    if (std::shared_ptr<Screen> known = has_begun_ ? nullptr : recognise(bytes)) return Passage{.successor = known};
    // The length that opens a PostgreSQL session may hold a line feed.
    if (!has_begun_ && from_server_.empty() && postgres_protocol.recognise(bytes, {}) == Likeness::too_early)
      return std::nullopt;
    if (may_be_unread_mysql(bytes) && !std::exchange(has_claimed_mysql_, true)) {
      return Passage{0, {unreadable_order(event::Engine::mysql)}};
    }
    const bool is_text =
        bytes[0] >= ' ' || bytes[0] == '\x16' || std::isspace(static_cast<unsigned char>(bytes[0])) != 0;
    if ((has_begun_ || !is_text) && !may_be_redis()) return Passage{.successor = make_open_screen()};
    if (may_be_redis() && redis::begins_array(bytes.substr(0, longest_line))) {
      return Passage{.successor = make_redis_screen()};
    }
    return read_line(bytes);
  }

  void hear_server(std::string_view bytes) override {
    constexpr size_t longest_greeting = 16 << 10;
    from_server_ += bytes.substr(0, longest_greeting - from_server_.size());
    if (!awaits_proxy_) return;
    // What a proxy answers to CONNECT says nothing of the server behind it.
    proxy_answer_ += std::exchange(from_server_, {});
    const size_t end = proxy_answer_.find("\r\n\r\n");
    const std::string_view status = "HTTP/";
    const bool is_answer = proxy_answer_.starts_with(status) || status.starts_with(proxy_answer_);
    if (is_answer && end == std::string::npos && proxy_answer_.size() < longest_greeting) return;
    awaits_proxy_ = false;
    from_server_ = proxy_answer_.substr(is_answer && end != std::string::npos ? end + 4 : 0, longest_greeting);
  }

  std::vector<Claim> worst_case() const override {
    if (is_greeted_by_mysql()) return {unreadable_order(event::Engine::mysql)};
    return {unreadable_request(host_), unreadable_order(event::Engine::postgres),
            unreadable_order(event::Engine::mysql), unreadable_order(event::Engine::redis)};
  }

  bool holds_back() const override { return false; }

  std::string refusal(const std::string& reason) const override {
    return is_command_ ? make_redis_screen()->refusal(reason) : "";
  }

 private:
  bool is_greeted_by_mysql() const { return mysql::recognise_greeting(from_server_) == Likeness::yes; }
  bool may_be_redis() const { return from_server_.empty() || redis::may_begin_reply(from_server_[0]); }
  bool has_passed_any() const { return !passed_.empty(); }

  /// Whether the stream's first packet is numbered as a login is, and the server has not shown itself to be another.
  bool may_be_unread_mysql(std::string_view bytes) const {
    const std::string header = (passed_ + std::string(bytes.substr(0, mysql_header))).substr(0, mysql_header);
    if (header.size() < mysql_header || header.back() != 1 || header.starts_with(std::string(3, '\0'))) return false;
    return mysql::recognise_greeting(from_server_) != Likeness::no;
  }

  /// Redis would stop for good at the zero byte that comes early in a real ClientHello.
  std::optional<Passage> read_tls(std::string_view bytes) const {
    const TlsOpening opening = find_tls_opening(bytes);
    if (opening.state == TlsOpening::State::never || mysql::may_be_login(bytes)) return give_up();
    if (opening.state == TlsOpening::State::perhaps) return std::nullopt;
    Passage passage{0, {unreadable_request(host_)}, make_open_screen()};
    if (opening.is_database) passage.claims.push_back(unreadable_order(event::Engine::postgres));
    return passage;
  }

  std::optional<Passage> read_line(std::string_view bytes) {
    const size_t end = bytes.substr(0, longest_line).find('\n');
    if (end == std::string_view::npos && bytes.size() < longest_line) return std::nullopt;
    const std::string_view line = bytes.substr(0, std::min(end, longest_line));
    if (may_be_request_line(std::string(line))) return Passage{.successor = make_http_screen(host_)};
    if (end == std::string_view::npos) {
      Passage rest{.successor = make_open_screen()};
      const bool may_be_read = has_begun_ && may_be_redis() && line.find('\0') == std::string_view::npos;
      if (may_be_read) rest.claims.push_back(unreadable_order(event::Engine::redis));
      return rest;
    }
    passed_ += bytes.substr(0, std::min(end + 1, mysql_header - passed_.size()));
    Passage passage{end + 1};
    std::vector<std::string> words = redis::inline_words(line);
    has_begun_ = has_begun_ || !words.empty();
    is_command_ = may_be_redis() && !words.empty() && may_be_command(words[0]);
    if (is_command_) passage.claims.emplace_back(redis_order(std::move(words)));
    return passage;
  }

  std::shared_ptr<Screen> recognise(std::string_view bytes) const {
    constexpr size_t telling = 48;
    const std::string_view start = bytes.substr(0, telling);
    if (postgres_protocol.recognise(start, {}) == Likeness::yes) return make_postgres_screen();
    if (recognise_http(start, {}) == Likeness::yes) return make_http_screen(host_);
    if (from_server_.empty() && recognise_dns(start, {}) == Likeness::yes) return make_dns_screen();
    const bool may_greet = !has_passed_any() && mysql::recognise_greeting(from_server_) == Likeness::too_early;
    return may_greet && mysql::may_be_login(start) ? make_mysql_screen(from_server_) : nullptr;
  }

  std::string host_;
  bool awaits_proxy_;
  std::string proxy_answer_;
  std::string from_server_;
  std::string passed_;  ///< The first bytes of the lines that have.
  bool has_claimed_mysql_ = false;
  bool has_begun_ = false;  ///< Whether a line that is not blank has passed.
  bool is_command_ = false;
};

}  // namespace

Passage Screen::give_up() const { return {0, worst_case(), make_open_screen()}; }

std::shared_ptr<Screen> make_screen(std::string host) { return std::make_shared<ChoosingScreen>(std::move(host)); }

std::shared_ptr<Screen> make_open_screen() { return std::make_shared<OpenScreen>(); }

Claim unreadable_request(std::string host) {
  return policy::attempt::Request{.method = "unknown", .host = std::move(host)};
}

Claim unreadable_order(event::Engine engine) { return Order{{.engine = engine, .is_cut = true}}; }

}  // namespace backtrail::recorder::screens
