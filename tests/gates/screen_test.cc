// Screens make the same claims however a client splits its bytes.
#include "recorder/screens/screen.h"

#include <fmt/core.h>

#include "recorder/protocols/mysql_wire.h"
#include "recorder/protocols/postgres_wire.h"
#include "tests/support/catch.h"

namespace backtrail::recorder::screens {
namespace {

using namespace std::string_literals;

std::string told(const Claim& claim) {
  if (const auto* order = std::get_if<Order>(&claim)) {
    return order->query.is_cut ? "?" : order->query.text + (order->is_judged ? " (again)" : "");
  }
  if (const auto* onward = std::get_if<policy::attempt::Connection>(&claim)) return "to " + onward->address;
  const auto& request = std::get<policy::attempt::Request>(claim);
  return fmt::format("{} {}{}", request.method, request.host, request.path);
}

void check_claims(std::string_view greeting, std::string_view stream, const std::string& expected) {
  for (const size_t piece : {size_t{1}, size_t{2}, size_t{7}, stream.size()}) {
    std::shared_ptr<Screen> screen = make_screen();
    screen->hear_server(greeting);
    std::string claims;
    std::string unread;
    for (size_t at = 0; at < stream.size(); at += piece) {
      unread += stream.substr(at, piece);
      while (std::optional<Passage> passage = unread.empty() ? std::nullopt : screen->next(unread)) {
        for (const Claim& claim : passage->claims) claims += told(claim) + "; ";
        unread.erase(0, passage->size);
        if (passage->successor) screen = passage->successor;
      }
    }
    INFO("in pieces of " << piece);
    CHECK(claims == expected);
    CHECK(unread.empty());
  }
}

TEST_CASE("Gates: HTTP is screened through chunks and tunnels") {
  check_claims(
      "",
      "\r\nPOST /a HTTP/1.1\r\nHost: H\r\nTransfer-Encoding: chunked\r\n\r\n5;x=y\r\nGET /\r\n0\r\nEnd: 1\r\n\r\n"
      "CONNECT far:80 HTTP/1.1\r\n\r\nput /b/%2e%2e/c?d HTTP/1.0\n\n",
      "POST h/a; CONNECT far:80/; to far:80; PUT far:80/c; ");
  check_claims("", "GET / HTTP/1.1\r\nHost: a\r\nHost: b\r\n\r\nanything", "unknown ; ?; ");
}

TEST_CASE("Gates: PostgreSQL is screened from any opening, and at each run of a prepared statement") {
  constexpr size_t with_line_feed = 0x10a;
  std::string opening = big_endian(with_line_feed, 4) + "\0\3\0\0user\0"s;
  opening.resize(with_line_feed - 2, 'u');
  const std::string bind = postgres::message('B', "\0s\0\0\0\0\0\0\0"s);
  check_claims("", opening + "\0\0"s + postgres::message('P', "s\0TABLE t\0\0\0"s) + bind + bind + "!garbage",
               "TABLE t; TABLE t (again); TABLE t; ?; ");
}

TEST_CASE("Gates: MySQL is screened even if its client does not wait to be greeted") {
  const std::string login = little_endian(mysql::capability::protocol_41, 4) + std::string(28, '\0') + "clerk\0\0"s;
  const std::string stream =
      mysql::packet(1, login) + mysql::packet(0, "\3DROP TABLE t") + mysql::packet(0, "\x17\1\0\0\0"s);
  check_claims(mysql::packet(0, "\n11.4\0"s + std::string(13, 'x') + little_endian(mysql::capability::protocol_41, 2)),
               stream, "DROP TABLE t; ?; ");
  check_claims("", stream, "DROP TABLE t; ?; ");
}

TEST_CASE("Gates: Redis is screened without its passwords, and other protocols are let be") {
  check_claims("", "*2\r\n$4\r\nAUTH\r\n$2\r\npw\r\n*0\r\n*2\r\n$3\r\nDEL\r\n$2\r\na\n\r\nping\r\n",
               "AUTH; DEL a\n; ping; ");
  check_claims("220 mail\r\n", "EHLO here\r\nDATA\r\n", "");
}

TEST_CASE("Gates: an opening that only other versions of PostgreSQL take is unreadable") {
  check_claims("", big_endian(296, 4) + "\0\2\0\0"s + std::string(288, '\0') + "QDROP TABLE t\0"s, "?; ");
  const auto sized = [](size_t width, const std::string& bytes) { return big_endian(bytes.size(), width) + bytes; };
  const auto hello = [&](const std::string& protocol) {
    const std::string extensions = "\0\x10"s + sized(2, sized(2, sized(1, protocol)));
    return "\x16\3\1" + sized(2, "\1" + sized(3, std::string(38, '\0') + sized(2, extensions)));
  };
  check_claims("", hello("postgresql"), "unknown ; ?; ");
  check_claims("", hello("http/1.1"), "unknown ; ");
}

TEST_CASE("Gates: a proxy's answer does not hide the server behind it") {
  const std::shared_ptr<Screen> screen = make_screen("far:6379");
  screen->hear_server("HTTP/1.1 200 OK\r\n");
  screen->hear_server("\r\n");
  const std::vector<Claim> claims = screen->next("FLUSHALL\r\n").value().claims;
  REQUIRE(claims.size() == 1);
  CHECK(told(claims[0]) == "FLUSHALL");
}

}  // namespace
}  // namespace backtrail::recorder::screens
