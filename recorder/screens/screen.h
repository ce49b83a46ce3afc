// Screens cut what a client sends into passages, and say what each would have the server do, before it gets them.
//
// A decoder may lose the thread and carry on. A screen that does so claims that anything may follow.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "recorder/policy/attempt.h"

namespace backtrail::recorder::screens {

/// A longer statement is not waited for, and counts as unreadable.
constexpr size_t longest_statement = size_t{64} << 20;

/// SQL, or a Redis command. `query.is_cut` says that it cannot be read.
struct Order {
  event::Query query;
  bool is_judged = false;  ///< Whether statement rules have had their say, so that only its data is still in question.
};

/// A Connection is one that a proxy is asked to make, or a lookup. A Request may lack its host, or its host's port.
using Claim = std::variant<policy::attempt::Request, policy::attempt::Connection, Order>;

class Screen;

struct Passage {
  size_t size = 0;
  std::vector<Claim> claims;
  std::shared_ptr<Screen> successor;  ///< If another screen is to take what follows.
};

class Screen {
 public:
  virtual ~Screen() = default;

  /// The passage that begins `bytes`, which are never empty. Nothing, if it takes more of them to tell.
  virtual std::optional<Passage> next(std::string_view bytes) = 0;
  virtual void hear_server(std::string_view /*bytes*/) {}

  /// What bytes that cannot be read may ask for. If nothing, there is no need to show it any.
  virtual std::vector<Claim> worst_case() const = 0;
  /// Whether the start of a passage may be kept from the server. An unknown protocol may be waiting for its answer.
  virtual bool holds_back() const { return true; }
  /// How the server would refuse the last passage. Empty if the protocol has no way to.
  virtual std::string refusal(const std::string& /*reason*/) const { return {}; }

  /// Claims the worst, and lets all the rest pass unread.
  Passage give_up() const;
};

/// Goes by a stream's first bytes. `host` is where a tunnel leads, and otherwise empty.
std::shared_ptr<Screen> make_screen(std::string host = {});
/// Claims nothing.
std::shared_ptr<Screen> make_open_screen();

std::shared_ptr<Screen> make_http_screen(std::string host);
std::shared_ptr<Screen> make_postgres_screen();
std::shared_ptr<Screen> make_mysql_screen(std::string_view from_server);
std::shared_ptr<Screen> make_redis_screen();
std::shared_ptr<Screen> make_dns_screen();

/// Whether it is HOST:PORT or [HOST]:PORT.
bool has_port(std::string_view host);

Claim unreadable_request(std::string host);
Claim unreadable_order(event::Engine engine);
Order redis_order(std::vector<std::string> words);

/// The names that a DNS query asks about, in lower case. None if it is no query.
std::vector<std::string> names_asked(std::string_view message);
/// The answer to such a query that says that there is no such name.
std::string no_such_name(std::string_view message);

}  // namespace backtrail::recorder::screens
