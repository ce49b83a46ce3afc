// A site whose user speaks MCP, in a network with nothing on it but the test's own programs.
#pragma once

#include <memory>

#include "tests/end_to_end/site.h"

namespace backtrail {

bool can_have_own_network();
bool has_real_clients();
bool has_node_20();

#define NEEDS_OWN_NETWORK SKIP_UNLESS(can_have_own_network(), "namespaces are refused")
#define NEEDS_REAL_CLIENTS \
  NEEDS_OWN_NETWORK;       \
  SKIP_UNLESS(has_real_clients(), "scripts/test-clients has not installed the clients")
#define NEEDS_SERVER_LIBRARY \
  NEEDS_REAL_CLIENTS;        \
  SKIP_UNLESS(has_node_20(), "MCP's server library needs Node.js 20, and Debian 12 has 18")

/// One message a line.
std::string lines_of(const std::vector<json>& messages);
/// The responses in a stdio server's output, by id. Every line must be JSON.
std::map<json, json> responses_in(const std::string& output);

json rpc(const json& id, const std::string& method, const json& params = json::object());
json tool_call(const json& id, const std::string& name, const json& arguments);
json initialize_request(const std::string& revision = "2025-11-25");
json cancellation_of(const json& id);
/// The request, with what the stateless revision wants in every one.
json stateless(json request, const std::string& revision = "2026-07-28");
/// The first text of a tool's result.
std::string text_of(const json& response);

struct HttpAnswer {
  int status = 0;
  std::string head;
  std::string body;

  json message() const { return json::parse(body); }
  std::string header(const std::string& name) const;
};

HttpAnswer answer_from(const Outcome& curl);

/// The programs of tests/mcp/programs are in `host`.
class McpSite : public Site {
 public:
  static constexpr const char* url = "http://127.0.0.1:8765/mcp";
  static constexpr const char* token = "test-token";

  McpSite();

  /// In the site's network.
  Invocation there(const Words& argv) const;
  /// `backtrail mcp` and these words.
  static Words mcp(const Words& words);
  Words puppet() const { return {"--", "python3", path("host/puppet.py")}; }
  /// The command of a package that scripts/test-clients installed.
  static std::string client_program(const std::string& name);

  /// Gives `backtrail mcp` all of `input` at once.
  Outcome converse(const Words& words, const std::string& input) const;
  /// Gives it what a script prints.
  Invocation prompted_by(const std::string& script, const Words& words) const;
  /// Returns once the program has said "serving". Its stderr is on its stdout.
  std::unique_ptr<RunningProgram> serve(const Words& argv) const;
  /// `backtrail mcp` at `url`.
  std::unique_ptr<RunningProgram> serve_http(Words words = {}) const;
  /// Has an official client follow a plan (see client.mjs) with `backtrail mcp`, which has ended when this returns.
  json drive(json plan, const Words& words, bool over_http) const;

  /// curl, with the usual headers but for those that `headers` name, and those that the stateless revision asks for.
  Invocation posting(const json& message, const Words& headers = {}, const Words& options = {}) const;
  HttpAnswer post(const json& message, const Words& headers = {}, const Words& options = {}) const {
    return answer_from(run_program(posting(message, headers, options)));
  }

  /// The log of the newest run, once that is sealed.
  json sealed_log() const;
  std::string stream(int index, const std::string& option = "--stdout") const;
  void await(const std::string& name) const { shell("timeout 60 sh -c '" + await_file(name) + "'"); }

 private:
  RunningProgram network_;
};

}  // namespace backtrail
