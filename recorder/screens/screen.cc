// Choosing a screen, and watching a stream whose protocol is not known.
#include "recorder/screens/screen.h"

#include <algorithm>

#include "base/text.h"
#include "recorder/protocols/dns.h"
#include "recorder/protocols/http.h"
#include "recorder/protocols/mysql_wire.h"
#include "recorder/protocols/postgres.h"
#include "recorder/protocols/redis_wire.h"

namespace backtrail::recorder::screens {
namespace {

/// Redis takes no longer one.
constexpr size_t longest_line = size_t{256} << 10;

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
  const auto is_in_name = [](unsigned char byte) { return std::isalpha(byte) != 0 || byte == '_' || byte == '.'; };
  return word.size() >= 3 && std::ranges::all_of(word, is_in_name);
}

/// A client can log in without waiting for the greeting that shows a server to be MySQL.
bool may_be_mysql_login(std::string_view bytes) {
  constexpr uint64_t shortest_login = 32;
  FieldReader header(bytes);
  return header.little_endian(2) >= shortest_login && header.big_endian(2) == 1 && !header.ran_out();
}

/// Redis answers a line that it does not know and reads on, so every line counts until the server proves to be another.
class ChoosingScreen final : public Screen {
 public:
  explicit ChoosingScreen(std::string host) : host_(std::move(host)) {}

  std::optional<Passage> next(std::string_view bytes) override {
    if (is_greeted_by_mysql())
      return has_passed_any_ ? give_up() : Passage{.successor = make_mysql_screen(from_server_)};
    if (!has_begun_ && bytes.starts_with("\x16\x03"))
      return Passage{0, {unreadable_request(host_)}, make_open_screen()};
    if (std::shared_ptr<Screen> known = has_begun_ ? nullptr : recognise(bytes)) return Passage{.successor = known};
    // The length that opens a PostgreSQL session may hold a line feed.
    if (!has_begun_ && from_server_.empty() && postgres_protocol.recognise(bytes, {}) == Likeness::too_early)
      return std::nullopt;
    const bool is_text =
        bytes[0] >= ' ' || bytes[0] == '\x16' || std::isspace(static_cast<unsigned char>(bytes[0])) != 0;
    if ((has_begun_ || !is_text) && !may_be_redis()) return Passage{.successor = make_open_screen()};
    const size_t end = bytes.substr(0, longest_line).find('\n');
    if (end == std::string_view::npos && bytes.size() < longest_line) return std::nullopt;
    const std::string_view line = bytes.substr(0, std::min(end, longest_line));
    if (may_be_request_line(std::string(line))) return Passage{.successor = make_http_screen(host_)};
    if (end == std::string_view::npos) return Passage{.successor = make_open_screen()};
    if (line.size() > 1 && line[0] == '*' && is_digit(line[1]) && may_be_redis()) {
      return Passage{.successor = make_redis_screen()};
    }
    has_passed_any_ = true;
    Passage passage{end + 1};
    std::vector<std::string> words = redis::inline_words(line);
    has_begun_ = has_begun_ || !words.empty();
    is_command_ = may_be_redis() && !words.empty() && may_be_command(words[0]);
    if (is_command_) passage.claims.emplace_back(redis_order(std::move(words)));
    return passage;
  }

  void hear_server(std::string_view bytes) override {
    constexpr size_t longest_greeting = 1024;
    if (from_server_.size() < longest_greeting) from_server_ += bytes.substr(0, longest_greeting);
  }

  std::vector<Claim> worst_case() const override {
    if (is_greeted_by_mysql()) return {unreadable_order(event::Engine::mysql)};
    return {unreadable_request(host_), unreadable_order(event::Engine::postgres),
            unreadable_order(event::Engine::redis)};
  }

  bool holds_back() const override { return false; }

  std::string refusal(const std::string& reason) const override {
    return is_command_ ? make_redis_screen()->refusal(reason) : "";
  }

 private:
  bool is_greeted_by_mysql() const { return mysql::recognise_greeting(from_server_) == Likeness::yes; }
  bool may_be_redis() const { return from_server_.empty() || from_server_.find_first_of("+-:$*%_") == 0; }

  std::shared_ptr<Screen> recognise(std::string_view bytes) const {
    constexpr size_t telling = 48;
    const std::string_view start = bytes.substr(0, telling);
    if (postgres_protocol.recognise(start, {}) == Likeness::yes) return make_postgres_screen();
    if (recognise_http(start, {}) == Likeness::yes) return make_http_screen(host_);
    if (!from_server_.empty()) return nullptr;
    if (recognise_dns(start, {}) == Likeness::yes) return make_dns_screen();
    return may_be_mysql_login(start) ? make_mysql_screen({}) : nullptr;
  }

  std::string host_;
  std::string from_server_;
  bool has_passed_any_ = false;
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
