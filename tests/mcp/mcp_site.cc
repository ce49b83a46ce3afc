#include "tests/mcp/mcp_site.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/text.h"

namespace backtrail {
namespace {

bool runs_as_root() { return ::geteuid() == 0; }

Words joined(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Invocation in_new_network(const std::string& script) {
  return {.argv = {"unshare", runs_as_root() ? "-n" : "-Urn", "sh", "-ec", "ip link set lo up; " + script},
          .environment = {"PATH=/usr/sbin:/usr/bin:/sbin:/bin"}};
}

}  // namespace

bool can_have_own_network() { return !container_modes().empty() && run_program(in_new_network("")).status == 0; }

bool has_real_clients() { return ::access(built_program("clients/installed").c_str(), F_OK) == 0; }

bool has_node_20() {
  return run_program({.argv = {"node", "-e", "process.exit(+(parseInt(process.versions.node) < 20))"}}).status == 0;
}

std::string lines_of(const std::vector<json>& messages) {
  std::string lines;
  for (const json& message : messages) lines += message.dump() + '\n';
  return lines;
}

std::map<json, json> responses_in(const std::string& output) {
  std::map<json, json> responses;
  for (const std::string_view line : split(output, '\n')) {
    const json message = json::parse(line);
    if (!message.contains("method")) responses[message.value("id", json())] = message;
  }
  return responses;
}

json rpc(const json& id, const std::string& method, const json& params) {
  return {{"jsonrpc", "2.0"}, {"id", id}, {"method", method}, {"params", params}};
}

json tool_call(const json& id, const std::string& name, const json& arguments) {
  return rpc(id, "tools/call", {{"name", name}, {"arguments", arguments}});
}

json initialize_request(const std::string& revision) {
  const json client{{"name", "test"}, {"version", "1"}};
  return rpc(0, "initialize",
             {{"protocolVersion", revision}, {"capabilities", json::object()}, {"clientInfo", client}});
}

json cancellation_of(const json& id) {
  return {{"jsonrpc", "2.0"}, {"method", "notifications/cancelled"}, {"params", {{"requestId", id}}}};
}

json stateless(json request, const std::string& revision) {
  request["params"]["_meta"]["io.modelcontextprotocol/protocolVersion"] = revision;
  request["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"] = json::object();
  return request;
}

std::string text_of(const json& response) {
  INFO(response.dump().substr(0, 500));
  REQUIRE(response.contains("result"));
  return response.at("result").at("content").at(0).at("text");
}

std::string HttpAnswer::header(const std::string& name) const {
  const size_t start = head.find('\n' + name + ": ");
  if (start == std::string::npos) return {};
  const std::string rest = head.substr(start + name.size() + 3);
  return rest.substr(0, rest.find('\r'));
}

HttpAnswer answer_from(const Outcome& curl) {
  const size_t start = curl.out.starts_with("HTTP/1.1 100") ? curl.out.find("HTTP/", 1) : 0;
  const size_t end = curl.out.find("\r\n\r\n", start);
  INFO(curl.err);
  REQUIRE(end != std::string::npos);
  return {std::stoi(curl.out.substr(start + 9, 3)), curl.out.substr(start, end - start), curl.out.substr(end + 4)};
}

McpSite::McpSite() : Site({.as_root = runs_as_root()}), network_(in_new_network("echo ready; exec sleep 300")) {
  shell(shell_join({"cp", "-r", source_file("tests/mcp/programs") + "/.", "../host"}));
  shell(shell_join({"ln", "-s", built_program("clients/node_modules"), "../host/node_modules"}));
  REQUIRE(network_.prints("ready"));
}

Invocation McpSite::there(const Words& argv) const {
  Words enter{"nsenter", "--net", "--target", std::to_string(network_.pid())};
  if (!runs_as_root()) enter = joined(enter, {"--user", "--preserve-credentials"});
  Invocation invocation = as_user(joined(enter, argv));
  invocation.environment.push_back(fmt::format("BACKTRAIL_MCP_TOKEN={}", token));
  return invocation;
}

Words McpSite::mcp(const Words& words) { return joined({built_program("backtrail"), "mcp"}, words); }

std::string McpSite::client_program(const std::string& name) {
  return built_program("clients/node_modules/.bin/" + name);
}

Outcome McpSite::converse(const Words& words, const std::string& input) const {
  Invocation invocation = there(mcp(words));
  invocation.input = input;
  return run_program(invocation);
}

Invocation McpSite::prompted_by(const std::string& script, const Words& words) const {
  return there(joined({"bash", "-c", "exec \"$@\" < <(" + script + ")", "bash"}, mcp(words)));
}

std::unique_ptr<RunningProgram> McpSite::serve(const Words& argv) const {
  auto server = std::make_unique<RunningProgram>(there(joined({"sh", "-c", "exec \"$@\" 2>&1", "sh"}, argv)));
  REQUIRE(server->prints("serving"));
  return server;
}

std::unique_ptr<RunningProgram> McpSite::serve_http(Words words) const {
  words.insert(words.begin(), {"--http", "8765"});
  return serve(mcp(words));
}

json McpSite::drive(json plan, const Words& words, bool over_http) const {
  const std::unique_ptr<RunningProgram> server = over_http ? serve_http(words) : nullptr;
  plan.update(over_http ? json{{"url", url}, {"token", token}} : json{{"command", mcp(words)}});
  Invocation client = there({"node", path("host/client.mjs")});
  client.input = plan.dump();
  const Outcome outcome = run_program(client);
  INFO(outcome.err);
  REQUIRE(outcome.status == 0);
  json report = json::parse(outcome.out);
  CHECK(report.at("faults") == json::array());
  if (!server) return report;
  const bool says_goodbye = report.at("revision") != "2026-07-28";
  if (!says_goodbye) ::kill(server->pid(), SIGINT);
  const Outcome served = server->wait();
  INFO(served.out);
  CHECK(served.status == (says_goodbye ? 0 : 128 + SIGINT));
  return report;
}

Invocation McpSite::posting(const json& message, const Words& headers, const Words& options) const {
  Words all{"Content-Type: application/json", "Accept: application/json, text/event-stream",
            fmt::format("Authorization: Bearer {}", token)};
  const json::json_pointer revision("/params/_meta/io.modelcontextprotocol~1protocolVersion");
  if (message.contains(revision)) {
    all.push_back("MCP-Protocol-Version: " + message.at(revision).get<std::string>());
    all.push_back("Mcp-Method: " + message.at("method").get<std::string>());
    all.push_back("Mcp-Name: " + message.at("params").value("name", ""));
  }
  for (const std::string& header : headers) {
    std::erase_if(all, [&](const std::string& usual) { return usual.starts_with(header.substr(0, header.find(':'))); });
  }
  Words argv{"curl", "-sSiN", "--data-binary", "@-"};
  for (const std::string& header : joined(all, headers)) argv = joined(argv, {"-H", header});
  Invocation curl = there(joined(joined(argv, options), {url}));
  curl.input = message.is_string() ? message.get<std::string>() : message.dump();
  return curl;
}

json McpSite::sealed_log() const {
  shell(fmt::format("timeout 60 {} log last -f", shell_join({built_program("backtrail")})));
  CHECK(ask({"events", "last"}).back().at("type") == "run_ended");
  return ask({"log", "last"});
}

std::string McpSite::stream(int index, const std::string& option) const {
  return backtrail({"show", "last", std::to_string(index), option}).out;
}

}  // namespace backtrail
