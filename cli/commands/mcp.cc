#include <algorithm>
#include <csignal>
#include <cstdlib>

#include "base/text.h"
#include "cli/mcp/http/clients.h"
#include "cli/mcp/http/remote_server.h"
#include "cli/mcp/proxy.h"
#include "cli/mcp/resident_server.h"
#include "cli/mcp/stdio_client.h"
#include "cli/mcp/tool_server.h"
#include "cli/policy/checkpoints.h"
#include "cli/start_options.h"
#include "cli/terminal.h"

namespace backtrail {
namespace {

constexpr const char* token_variable = "BACKTRAIL_MCP_TOKEN";

/// The value may be a key, so no error repeats it.
void add_header(mcp::Headers& headers, std::string_view line) {
  const std::string name = lower_case(without_blanks(take_front(line, line.find(':'))));
  const std::string_view value = without_blanks(line.substr(line.empty() ? 0 : 1));
  const auto is_control = [](unsigned char byte) { return byte < ' ' && byte != '\t'; };
  if (line.empty() || !mcp::is_header_name(name) || std::ranges::any_of(value, is_control)) {
    throw Error("--header was given something that is no header", "write --header 'Name: value', or --header @FILE");
  }
  if (name == "host" || name == "connection" || name == "content-length" || name == "transfer-encoding") {
    throw Error(fmt::format("--header cannot set {}", name), "it follows from the URL and the message");
  }
  headers[name] = value;
}

mcp::Headers headers_from(const Arguments& arguments) {
  mcp::Headers headers;
  for (const std::string& given : arguments.values("--header")) {
    if (!given.starts_with('@')) {
      add_header(headers, given);
      continue;
    }
    const std::string text = read_file(given.substr(1));
    for (const std::string_view line : split(mcp::without_byte_order_mark(text), '\n')) {
      if (!without_blanks(line).empty()) add_header(headers, line);
    }
  }
  return headers;
}

std::optional<mcp::Url> url_from(const Arguments& arguments) {
  const std::vector<std::string>& server = arguments.values("SERVER");
  if (server.empty() && arguments.has("--serial")) throw Error("--serial needs a server", "name one after --");
  if (server.empty() || !mcp::Url::resembles(server[0])) {
    if (arguments.has("--header")) throw Error("--header needs a server that is reached by URL", "name one after --");
    return std::nullopt;
  }
  if (server.size() > 1) throw Error("a server's URL takes no arguments", "put options before --");
  if (arguments.value("--net") == "none") throw Error("a server's URL needs a network", "leave out --net none");
  std::optional<mcp::Url> url = mcp::Url::from(server[0]);
  if (!url)
    throw Error("the server's URL is not valid", "write http[s]://HOST[:PORT]/PATH; credentials go in --header");
  return url;
}

std::unique_ptr<mcp::ServerPeer> server_from(const Arguments& arguments, const RunSetting& setting, mcp::LazyRun& run) {
  const std::optional<mcp::Url> url = url_from(arguments);
  warn_of_idle_rules(setting, arguments.has("SERVER") ? Integration::tool_proxy : Integration::tool_server);
  if (!arguments.has("SERVER"))
    return std::make_unique<mcp::ToolServer>(run, setting.workspace, standing_guidance(setting));
  mcp::ProxyOptions options{.is_serial = arguments.has("--serial"),
                            .has_policy = !setting.policy.empty(),
                            .screens_texts = has_output_rules(setting)};
  std::unique_ptr<mcp::ServerPeer> server;
  if (url) {
    options.gap = {"remote-server", fmt::format("the call was carried out by {}, outside the run", url->origin())};
    server = std::make_unique<mcp::RemoteServer>(*url, headers_from(arguments), setting.network);
  } else {
    server = std::make_unique<mcp::ResidentServer>(run, arguments.values("SERVER"));
  }
  return std::make_unique<mcp::RecordingProxy>(std::move(server), run, options);
}

const char* chosen_token() {
  const char* token = std::getenv(token_variable);
  const auto is_visible = [](char byte) { return byte > ' ' && byte <= '~'; };
  if (token == nullptr || (*token != '\0' && std::ranges::all_of(std::string_view(token), is_visible))) return token;
  throw Error(fmt::format("{} is empty, or holds a blank or a character that is not ASCII", token_variable),
              "unset it to have a token made");
}

void announce(const mcp::HttpListener& listener) {
  if (!listener.is_local()) complain("other machines can reach this server, and its traffic is not encrypted");
  complain(fmt::format("serving {} to clients that send 'Authorization: Bearer {}'", listener.url(),
                       chosen_token() == nullptr ? listener.token() : fmt::format("${}", token_variable)));
}

int serve_mcp(const Arguments& arguments) {
  const recorder::SessionPlan plan = plan_from(arguments);
  std::optional<mcp::HttpListener> listener;
  if (arguments.has("--http")) {
    listener.emplace(arguments.value("--http"), chosen_token() == nullptr ? mcp::make_secret() : chosen_token());
  }
  const Fd signals = catch_signals({SIGINT, SIGTERM, SIGHUP});
  mcp::LazyRun run(arguments.store(), plan);
  const std::unique_ptr<mcp::ServerPeer> server = server_from(arguments, plan.start.setting, run);
  std::unique_ptr<mcp::ClientPeer> client;
  if (listener) {
    run.id();  // Somebody is watching, who would rather hear of a failure now.
    announce(*listener);
    client = std::make_unique<mcp::HttpClients>(std::move(*listener));
  } else {
    client = std::make_unique<mcp::StdioClient>();
  }
  mcp::relay(*client, *server, signals.get());
  run.seal();
  mcp::take_leave(*client);
  const int signal = take_signal(signals.get());
  return signal == 0 ? server->exit_code().value_or(exit_yes) : 128 + signal;
}

}  // namespace

Command mcp_command() {
  return {.name = "mcp",
          .summary = "Serve recorded tools over MCP, or record the calls to another MCP server",
          .details =
              "Alone, it serves the tools shell, read, write and edit. Given a server, it is a proxy that changes no\n"
              "message. Each tool call is an action, and the run is sealed when the client leaves, or on a signal.",
          .example =
              "claude mcp add recorded -- backtrail mcp --workspace ~/src/project\n"
              "backtrail mcp --http 8765 -- mcp-server-filesystem .",
          .parameters = with_start_options(
              {option("--http", "[ADDRESS:]PORT",
                      "Serve streamable HTTP, on the loopback by default, to the bearer of $BACKTRAIL_MCP_TOKEN"),
               flag("--serial", "Give the server one call at a time, so that every effect has one cause"),
               repeated_option("--header", "'NAME: VALUE'|@FILE", "A header for a server that is reached by URL"),
               trailing("SERVER", "The command of a stdio server, or the URL of an HTTP one")}),
          .handler = serve_mcp};
}

}  // namespace backtrail
