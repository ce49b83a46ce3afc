// The official clients and servers, with backtrail between them or behind them.
#include <fmt/core.h>

#include <csignal>

#include "tests/mcp/mcp_site.h"

namespace backtrail {
namespace {

json pinned_to_stateless() { return {{"pin", "2026-07-28"}}; }

json call_of(const std::string& name, const json& arguments) { return {{"name", name}, {"arguments", arguments}}; }

Words each(const json& objects, const std::string& field) {
  Words values;
  for (const json& object : objects) values.push_back(object.at(field));
  return values;
}

void check_replays(const McpSite& site, const std::string& check) {
  const json replay = site.ask({"replay", "last", "--check", check});
  INFO(replay.dump(2));
  CHECK(replay.at("identical") == true);
  CHECK(replay.at("check") == 0);
}

}  // namespace

TEST_CASE("the official clients use our tools, and the run traces and replays") {
  NEEDS_REAL_CLIENTS;
  const bool over_http = GENERATE(false, true);
  const bool is_stateless = GENERATE(false, true);
  CAPTURE(over_http, is_stateless);
  const McpSite site;
  json plan{{"calls",
             {call_of("write", {{"path", "src/name.txt"}, {"content", "wörld\n"}}),
              call_of("shell", {{"command", "echo $RANDOM > noise; echo warning >&2; exit 3"}}),
              call_of("edit", {{"path", "src/name.txt"}, {"old_text", "wö"}, {"new_text", "wo"}}),
              call_of("shell", {{"command", "tr a-z A-Z < name.txt > ../loud.txt"}, {"directory", "src"}}),
              call_of("read", {{"path", "loud.txt"}})}}};
  if (is_stateless) plan["negotiation"] = pinned_to_stateless();
  const json report = site.drive(plan, {}, over_http);

  CHECK(report.at("tools") == json{"shell", "read", "write", "edit"});
  CHECK(each(report.at("results"), "text") == Words{"Wrote 7 bytes to src/name.txt.",
                                                    "[stderr]\nwarning\n[exit status 3]", "Edited src/name.txt.", "",
                                                    "WORLD\n"});
  CHECK(report.at("results").at(1).at("failed") == true);
  CHECK(site.ask({"runs"}).size() == 1);  // The newer client starts a second server only to probe it.
  CHECK(each(site.sealed_log(), "tool") == Words{"write", "shell", "edit", "shell", "read"});
  CHECK(site.ask({"why", "last", "loud.txt"}).at("actions") == json{1, 3, 4});
  check_replays(site, "grep -x WORLD loud.txt");
}

TEST_CASE("server-filesystem's effects are traced to the calls that the proxy passed, and replay") {
  NEEDS_REAL_CLIENTS;
  const bool over_http = GENERATE(false, true);
  const bool probes_first = GENERATE(false, true);
  CAPTURE(over_http, probes_first);
  const McpSite site;
  const json edits = json::array({{{"oldText", "draft"}, {"newText", "final"}}});
  json plan{{"roots", {site.path("project")}},
            {"calls",
             {call_of("write_file", {{"path", "a.txt"}, {"content", "a draft\n"}}),
              call_of("write_file", {{"path", "other.txt"}, {"content", "unrelated\n"}}),
              call_of("edit_file", {{"path", "a.txt"}, {"edits", edits}}),
              call_of("move_file", {{"source", "a.txt"}, {"destination", "b.txt"}}),
              call_of("read_text_file", {{"path", "b.txt"}}), call_of("read_text_file", {{"path", "absent"}})}}};
  if (probes_first) plan["negotiation"] = "auto";
  const json report = site.drive(plan, {"--", McpSite::client_program("mcp-server-filesystem"), "."}, over_http);

  if (probes_first) CHECK(report.at("revision") == "2025-11-25");
  CHECK(report.at("results").at(4).at("text") == "a final\n");
  const json log = site.sealed_log();
  REQUIRE(each(log, "tool") ==
          Words{"write_file", "write_file", "edit_file", "move_file", "read_text_file", "read_text_file"});
  CHECK(summary_of(log.at(1).at("changes")) == WordSet{"created other.txt"});
  CHECK(summary_of(log.at(2).at("changes")) == WordSet{"modified a.txt"});
  CHECK(log.at(4).at("exit_code") == 0);
  CHECK(log.at(5).at("exit_code") == 1);
  CHECK(json::parse(site.stream(5)).at("content").at(0).at("text") == "a final\n");
  CHECK(site.ask({"why", "last", "b.txt"}).at("actions") == json{1, 3, 4});
  const std::string run = site.ask({"runs"}).back().at("id");  // A client that probes first leaves an empty one too.
  check_replays(site, "grep -x 'a final' b.txt && test -e other.txt -a ! -e a.txt");
  CHECK(site.ask({"replay", run, "--skip", "2", "--check", "test -e b.txt -a ! -e other.txt"}).at("check") == 0);
  if (over_http || probes_first) return;
  CHECK(site.ask({"minimize", run, "--check", "test -e other.txt"}).at("actions") == json{2});
}

TEST_CASE("a stateless server's progress and questions pass the proxy") {
  NEEDS_SERVER_LIBRARY;
  const bool over_http = GENERATE(false, true);
  CAPTURE(over_http);
  const McpSite site;
  const json plan{{"negotiation", pinned_to_stateless()},
                  {"calls", {call_of("save", {{"name", "nöte"}}), call_of("ask", json::object())}}};
  const json report = site.drive(plan, {"--", "node", site.path("host/server.mjs")}, over_http);

  CHECK(each(report.at("results"), "text") == Words{"saved nöte", "you said please"});
  CHECK(report.at("progress") >= 1);
  const json log = site.sealed_log();
  REQUIRE(each(log, "tool") == Words{"save", "ask", "ask"});
  CHECK(summary_of(log.at(0).at("changes")) == WordSet{"created nöte"});
  CHECK_THAT(site.stream(2), mentions("input_required"));
  check_replays(site, "grep -x saved nöte");
}

TEST_CASE("calls to a server at a URL are actions with a gap, and its key is not stored") {
  NEEDS_SERVER_LIBRARY;
  const bool is_stateless = GENERATE(false, true);
  CAPTURE(is_stateless);
  const McpSite site;
  const auto upstream = site.serve({"env", "-C", site.path("host"), "node", "server.mjs", "9000"});
  write_file(site.path("host/headers"),
             "\xef\xbb\xbf"
             "Authorization: Bearer upstream-key\r\n\r\nX-Team:  a \r\n");
  json plan{{"calls", json::array({call_of("save", {{"name", " nöte"}})})}};
  if (is_stateless) plan["negotiation"] = pinned_to_stateless();
  const json report =
      site.drive(plan, {"--header", "@../host/headers", "--", "http://localhost:9000/?key=in-url"}, false);

  CHECK(each(report.at("results"), "text") == Words{"saved  nöte"});
  CHECK(report.at("progress") == 1);
  CHECK(site.has("host/ nöte"));
  const json log = site.sealed_log();
  REQUIRE(log.size() == 1);
  CHECK_THAT(log.at(0).at("gaps").dump(), mentions("remote-server") && mentions("http://localhost:9000"));
  CHECK_THAT(site.ask({"events", "last"}).dump(), !mentions("upstream-key") && !mentions("in-url"));
  site.shell("rm '../host/ nöte'");
  site.ask({"replay", "last"});
  CHECK_FALSE(site.has("host/ nöte"));
}

TEST_CASE("a server at a URL is given nothing until its certificate is trusted") {
  NEEDS_REAL_CLIENTS;
  const McpSite site;
  site.shell(
      "cd ../host; openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost "
      "-addext subjectAltName=DNS:localhost -keyout key.pem -out certificate.pem");
  const auto upstream =
      site.serve({"env", "-C", site.path("host"), "node", "server.mjs", "9000", "certificate.pem", "key.pem"});
  const auto answer = [&](Words words, const std::string& url) {
    words.insert(words.end(), {"--", url});
    return responses_in(site.converse(words, lines_of({stateless(rpc(1, "tools/list"))})).out).at(1).dump();
  };
  const std::string key = "Authorization: Bearer upstream-key";
  const Words trusting{"--trust", "../host/certificate.pem", "--header", key};
  CHECK_THAT(answer(trusting, "https://localhost:9000"), mentions(R"("name":"save")"));
  CHECK_THAT(answer({"--header", key}, "https://localhost:9000"), mentions("not trusted") && mentions("--trust"));
  CHECK_THAT(answer(trusting, "https://127.0.0.1:9000"), mentions("not trusted"));
  CHECK_THAT(answer({"--trust", "../host/certificate.pem"}, "https://localhost:9000"),
             mentions("401") && mentions("--header"));
  CHECK_THAT(answer({}, "http://localhost:9001"), mentions("Connection refused"));
  CHECK(site.ask({"runs"}).empty());
}

TEST_CASE("a session with a server at a URL carries its requests, and is ended") {
  NEEDS_REAL_CLIENTS;
  const McpSite site;
  const auto upstream = site.serve_http(
      {"--store", "../inner", "--workspace", "../home", "--", McpSite::client_program("mcp-server-filesystem"), "."});
  const json plan{{"negotiation", "auto"},
                  {"roots", {site.path("home")}},
                  {"calls", json::array({call_of("write_file", {{"path", "far"}, {"content", "away"}})})}};
  site.drive(plan, {"--header", fmt::format("Authorization: Bearer {}", McpSite::token), "--", McpSite::url}, false);
  CHECK(upstream->wait().status == 0);
  CHECK(site.read("home/far") == "away");
  CHECK(each(site.sealed_log(), "tool") == Words{"write_file"});
}

}  // namespace backtrail
