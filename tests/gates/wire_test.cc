// Connections, lookups, requests and budgets.
#include "tests/gates/gated_site.h"

namespace backtrail {
namespace {

constexpr const char* request_rules = R"(
[[rule]]
id = "no-deletes"
on = "request"
method = ["DELETE"]
outcome = "block"
reason = "ask a person to delete it"

[[rule]]
id = "no-admin"
on = "request"
path = ["/admin"]
outcome = "block"
reason = "that is not for agents"
)";

/// Sends the bytes at one go, and prints all that comes back.
std::string raw_exchange(const std::string& bytes) {
  return fmt::format("exec 3<>/dev/tcp/127.0.0.1/$WEB; printf '{}' > sent; cat sent >&3; cat <&3", bytes);
}

TEST_CASE("Gates: a connection is refused by its address or by a name that led to it, and so is a lookup") {
  NEEDS_CONTAINER;
  GatedSite site;
  site.serve();
  site.start_under(fmt::format(R"(
[[rule]]
id = "barred"
on = "connection"
host = ["127.0.0.1:{}", "*.evil.test", "tracker.test:{}"]
outcome = "block"
reason = "stay at home"
)",
                               site.port("RAW"), site.port("WEB")));
  CHECK(has_text(site.check_stopped("echo > /dev/tcp/127.0.0.1/$RAW", "stay at home"), "Permission denied"));
  CHECK(site.attempt("echo > /dev/tcp/localhost/$RAW").status == 126);
  site.check_stopped("echo a datagram > /dev/udp/127.0.0.1/$RAW", "stay at home");
  CHECK(site.check_stopped("./lookup Data.Evil.test", "look up data.evil.test").starts_with("3\n"));
  CHECK(site.check_passes("curl -sS 127.0.0.1:$WEB/before") == "ok\n");
  CHECK(site.check_passes("./lookup tracker.test") == "0\n");
  site.check_stopped("curl -s 127.0.0.1:$WEB/after", "tracker.test");
  CHECK(site.heard() == "GET /before\nlookup tracker\n");
  site.check_replay();
}

TEST_CASE("Gates: a refused request gets a 403 and never reaches the server, however it is sent") {
  NEEDS_CONTAINER;
  GatedSite site;
  site.serve();
  site.start_under(request_rules);
  const std::string refused = site.check_stopped("curl -si -X DELETE 127.0.0.1:$WEB/user/7");
  CHECK(refused.starts_with("HTTP/1.1 403"));
  CHECK(has_text(site.attempt("curl -s -X DELETE https://127.0.0.1:$TLS/user/7").out, "ask a person to delete it"));
  CHECK(site.check_stopped("curl -so /dev/null -o /dev/null -o /dev/null -w '%{http_code} %{num_connects},' "
                           "https://127.0.0.1:$TLS/{one,admin/keys,two}")
            .starts_with("200 1,403 0,200 1,"));
  for (const char* disguise : {"--path-as-is 127.0.0.1:$WEB/a/..//admin/", "127.0.0.1:$WEB/%61dmin?x=1",
                               "-x 127.0.0.1:$WEB http://any.test/admin", "-X delete 127.0.0.1:$WEB/",
                               "-H 'X-HTTP-Method-Override: DELETE' -d x 127.0.0.1:$WEB/"}) {
    CHECK(site.check_stopped(std::string("curl -so /dev/null -w '%{http_code}' ") + disguise).starts_with("403"));
  }
  const std::string pipelined = site.check_stopped(raw_exchange(
      R"(POST /three HTTP/1.1\r\nHost: a\r\nContent-Length: 11\r\n\r\nDELETE /x\r\nDELETE /y HTTP/1.1\r\nHost: a\r\n\r\n)"
      R"(GET /never HTTP/1.1\r\nHost: a\r\n\r\n)"));
  CHECK(pipelined.starts_with("HTTP/1.1 200"));
  CHECK(has_text(pipelined, "ok\nHTTP/1.1 403"));
  CHECK(site.check_passes("curl -sS 127.0.0.1:$WEB/administrator") == "ok\n");
  CHECK(site.heard() == "GET /one\nGET /two\nPOST /three DELETE /x\nGET /administrator\n");
  site.check_replay();
}

TEST_CASE("Gates: what cannot be read is refused where a request rule could apply") {
  NEEDS_CONTAINER;
  GatedSite site;
  site.serve();
  site.start_under(request_rules, {"--no-intercept", "127.0.0.1:" + site.port("TLS")});
  site.check_stopped("curl -sk https://127.0.0.1:$TLS/", "unknown");
  site.check_stopped("curl -s --http2-prior-knowledge 127.0.0.1:$WEB/", "unknown");
  site.check_stopped(raw_exchange(R"(DELETE\t/tabs HTTP/1.0\r\n\r\n)"), "unknown");
  site.check_stopped(
      raw_exchange(R"(POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 0\r\nTransfer-Encoding: chunked\r\n\r\n)"),
      "unknown");
  CHECK(site.heard().empty());
  site.check_passes("echo another protocol > /dev/tcp/127.0.0.1/$RAW");
}

TEST_CASE("Gates: requests to a server of the run's own, or made without a container, are cut off") {
  IN_EACH((std::vector<Mode>{usual_mode(), every_mode().back()}));
  GatedSite site(mode);
  site.serve();
  site.start_under(request_rules + fmt::format(R"(
[[rule]]
id = "barred"
on = "connection"
host = ["127.0.0.1:{}", "evil.test"]
outcome = "block"
reason = "stay at home"
)",
                                               site.port("RAW")));
  site.act(
      "/usr/bin/python3 -um http.server -b 127.0.0.1 0 > own.log 2>&1 &\nuntil grep -q port own.log; do sleep 0.05; "
      "done");
  const std::string own = "127.0.0.1:$(sed -n 's/.* port \\([0-9]*\\).*/\\1/p' own.log)";
  site.check_passes("curl -fsS " + own + "/lookup");
  site.check_stopped("curl -s " + own + "/admin", "not for agents");
  site.check_stopped("curl -s -X DELETE 127.0.0.1:$WEB/", "ask a person");
  site.check_stopped("echo > /dev/tcp/127.0.0.1/$RAW", "stay at home");
  site.check_stopped("./lookup evil.test", "stay at home");
  CHECK(site.check_passes("curl -sS 127.0.0.1:$WEB/fine") == "ok\n");
  CHECK_FALSE(has_text(site.read("project/own.log"), "admin"));
  CHECK(site.heard() == "GET /fine\n");
}

TEST_CASE("Gates: bytes wait for their budget, and a held request for its fallback") {
  NEEDS_CONTAINER;
  GatedSite site;
  site.serve();
  site.start_under(fmt::format(R"(
[[rule]]
id = "slowly"
on = "sending"
host = ["127.0.0.1:{}"]
outcome = "delay"
budget = "100K"
per = "100ms"

[[rule]]
id = "ration"
on = "sending"
host = ["127.0.0.1:{}"]
outcome = "delay"
budget = "1K"
per = "1h"
timeout = "1s"

[[rule]]
id = "ask"
on = "request"
method = ["DELETE"]
outcome = "hold"
timeout = "100ms"
fallback = "allow"
)",
                               site.port("RAW"), site.port("WEB")));
  CHECK(site.check_passes(R"(/usr/bin/python3 -Sc 'import os, socket
peer = socket.create_connection(("127.0.0.1", os.environ["RAW"]))
peer.sendall(bytes(500000)); peer.shutdown(socket.SHUT_WR); print(int(peer.recv(99)))')") == "500000\n");
  CHECK(site.attempt("curl -sS -X DELETE 127.0.0.1:$WEB/later").out == "ok\n");
  site.check_stopped("printf %5000s x | curl -s -d @- 127.0.0.1:$WEB/big", "budget is spent");
  CHECK(site.heard().starts_with("raw 500000\nDELETE /later\n"));
  CHECK_FALSE(has_text(site.heard(), "x"));
  WordSet rulings;
  for (const json& event : site.ask({"events", site.run()})) {
    if (event.at("type") == "decided") rulings.insert(event.at("ruling").get<std::string>());
  }
  CHECK(rulings.contains("held"));
  CHECK(rulings.contains("blocked"));
}

}  // namespace
}  // namespace backtrail
