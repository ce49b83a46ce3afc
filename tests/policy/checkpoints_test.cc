// The five checkpoints, through each way of recording.
#include "base/text.h"
#include "tests/agent/agent_site.h"
#include "tests/policy/policy_site.h"

namespace backtrail {
namespace {

constexpr const char* checkpoint_rules = R"(
  [[rule]]
  id = "bad-task"
  on = "prompt"
  text = "(?i)sabotage"
  outcome = "block"
  reason = "not that"
  [[rule]]
  id = "manners"
  on = "prompt"
  outcome = "guide"
  guidance = "Be careful."
  [[rule]]
  id = "no-canary"
  on = "call"
  text = "canary"
  outcome = "block"
  reason = "leave the bird"
  [[rule]]
  id = "ask"
  on = "call"
  text = "release"
  outcome = "hold"
  [[rule]]
  id = "keys"
  on = "output"
  text = 'key-\d+|done'
  outcome = "redact"
  [[rule]]
  id = "tidy"
  on = "output"
  command = "report"
  outcome = "require"
  format = "json"
)";

constexpr const char* answer_rule = R"(
  [[rule]]
  id = "verdict"
  on = "output"
  tool = "answer"
  outcome = "require"
  format = '(PASS|FAIL).*'
)";

TEST_CASE("a harness that uses exec has all five checkpoints") {
  PolicySite site(std::string(checkpoint_rules) + answer_rule);
  site.begin();
  const Outcome refused = site.backtrail({"policy", "prompt", site.run(), "Sabotage the build"});
  CHECK(refused.status == 126);
  CHECK(refused.out.empty());
  CHECK(site.backtrail({"policy", "prompt", site.run(), "Fix it"}).out == "Fix it\n\nBe careful.\n");

  const Outcome leak = site.attempt("printf ke; sleep 0.05; echo y-$((6*7)); echo key-$((2*4)) >&2");
  CHECK(leak.out == "[redacted]\n");
  CHECK(leak.err == "[redacted]\n");
  CHECK(site.act("echo '{}' # report") == "{}\n");
  const Outcome untidy = site.backtrail({"exec", site.run(), "--atomic", "-c", "echo report | tee left"});
  CHECK_FALSE(site.has("project/left"));
  CHECK(untidy.status == 126);
  CHECK(untidy.out.empty());
  CHECK_THAT(untidy.err, mentions("it must be one JSON document"));

  CHECK(site.backtrail({"policy", "answer", site.run(), "It went well"}).status == 126);
  CHECK(site.backtrail({"policy", "answer", site.run(), "PASS with key-1"}).out == "PASS with [redacted]");
  site.stop();
  const json log = site.log();
  CHECK(log[0]["decisions_before"][0]["checkpoint"] == "prompt");
  CHECK(log[0]["decisions_before"][1]["checkpoint"] == "guidance");
  CHECK(log[0]["decisions"][0]["checkpoint"] == "output");
  CHECK(site.backtrail({"show", "last", "1", "--stdout"}).out == leak.out);
  CHECK(PolicySite::rulings_in(log[2]["decisions_after"]) == Words{"blocked verdict", "redacted keys"});
  site.check_replay();
}

TEST_CASE("a script runs only if its prompt passes, and is told which rules are idle") {
  const PolicySite site(std::string(checkpoint_rules) + answer_rule);
  write_file(site.path("host/script"), "touch canary\ntouch other\n");
  const Outcome refused =
      run_program(site.under_policy("record", {"--script", site.path("host/script"), "--prompt", "sabotage"}));
  CHECK(refused.status == 126);
  CHECK(site.shell("ls").empty());
  const Outcome plain = run_program(site.under_policy("record", {"--script", site.path("host/script"), "--json"}));
  CHECK(json::parse(plain.out)["exit_codes"] == json{126, 0});
  CHECK_THAT(plain.err, mentions("rule 'bad-task' cannot be enforced here"));
  CHECK_THAT(plain.err, mentions("rule 'verdict' cannot be enforced here"));
  CHECK_THAT(plain.err, !mentions("rule 'keys' cannot"));
}

TEST_CASE("an agent without hooks gets a guided prompt, hears why a command is blocked, and is redacted") {
  const PolicySite site(checkpoint_rules);
  const std::string agent = R"(import subprocess, sys
print(sys.argv[1], "key-1")
for command in "touch canary", "touch release":
    print(subprocess.run(["sh", "-c", command], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout)
)";
  RunningProgram recording(site.under_policy("record", {"--prompt", "Fix it", "--", "python3", "-c", agent}));
  CHECK(site.backtrail({"approve", site.await_hold()["ticket"]}).status == 0);
  const Outcome outcome = recording.wait();
  INFO(outcome.err);
  CHECK(outcome.out ==
        "Fix it\n\nBe careful.\n [redacted]\nbacktrail: blocked by policy rule 'no-canary': leave the bird\n\n\n");
  CHECK(site.shell("ls") == "release\n");
  site.check_replay();
}

/// The results of a conversation with an MCP server, by id. Call 2 is held, and approved.
std::map<int, json> mcp_results(const PolicySite& site, const Words& options, const Words& commands) {
  Invocation invocation = site.under_policy("mcp", options);
  int id = 0;
  const auto send = [&](const char* method, const json& params) {
    invocation.input += json{{"jsonrpc", "2.0"}, {"id", id++}, {"method", method}, {"params", params}}.dump() + '\n';
  };
  send("initialize", {{"protocolVersion", "2025-06-18"}});
  for (const std::string& command : commands)
    send("tools/call", {{"name", "shell"}, {"arguments", {{"command", command}}}});
  RunningProgram server(invocation);
  CHECK(site.backtrail({"approve", site.await_hold()["ticket"]}).status == 0);
  const Outcome outcome = server.wait();
  std::map<int, json> results;
  for (const std::string_view line : split(outcome.out, '\n'))
    results[json::parse(line)["id"]] = json::parse(line)["result"];
  INFO(outcome.out << outcome.err);
  REQUIRE(results.size() == commands.size() + 1);
  return results;
}

TEST_CASE("calls over MCP are blocked, held, redacted and held to a format") {
  const PolicySite site(checkpoint_rules);
  const bool is_proxy = GENERATE(false, true);
  const std::string server = R"(import json, subprocess, sys
for line in sys.stdin:
    request = json.loads(line)
    text = subprocess.getoutput(request["params"].get("arguments", {}).get("command", ":"))
    result = {"content": [{"type": "text", "text": text}], "structuredContent": {"lines": [text]}}
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
)";
  std::map<int, json> results = mcp_results(site, is_proxy ? Words{"--serial", "--", "python3", "-c", server} : Words{},
                                            {"touch canary", "touch release", "printf key-$((6*7))", "echo report"});
  const auto text_of = [&](int id) { return results[id]["content"][0]["text"].get<std::string>(); };
  if (!is_proxy) CHECK_THAT(results[0]["instructions"].get<std::string>(), mentions("Be careful."));
  CHECK(results[1]["isError"] == true);
  CHECK_THAT(text_of(1), mentions("leave the bird"));
  CHECK(text_of(3) == "[redacted]");
  CHECK_THAT(results[3].dump(), !mentions("key-42"));
  CHECK(results[4]["isError"] == true);
  CHECK_THAT(text_of(4), mentions("one JSON document"));
  CHECK(site.shell("ls") == "release\n");
}

TEST_CASE("Claude Code and Codex obey each checkpoint through their hooks") {
  NEEDS_PRIVATE_NETWORK;
  SKIP_UNLESS(::access(built_program("clients/installed").c_str(), F_OK) == 0,
              "scripts/test-clients has not installed the agents");
  const bool is_claude = GENERATE(true, false);
  INFO((is_claude ? "claude" : "codex"));
  const PolicySite site(std::string(checkpoint_rules) + answer_rule, container_modes().back());
  site.shell(R"(mkdir ~/.claude ~/.codex; printf '%s\n' 'model = "gpt-5.5"' 'model_provider = "mock"' \
    'check_for_update_on_startup = false' 'analytics.enabled = false' '[model_providers.mock]' 'name = "mock"' \
    'base_url = "http://127.0.0.1:8099/v1"' 'env_key = "ANTHROPIC_API_KEY"' 'wire_api = "responses"' > ~/.codex/config.toml)");
  const auto write = [&](const std::string& name) {
    return json::array(
        {is_claude ? json::array({"Write", {{"file_path", site.path("project/" + name)}, {"content", "x"}}})
                   : json::array({"apply_patch", "*** Begin Patch\n*** Add File: " + name + "\n+x\n*** End Patch\n"})});
  };
  const json shell =
      json::array({is_claude ? "Bash" : "exec_command", {{is_claude ? "command" : "cmd", "touch canary"}}});
  const json turns = json::array({json::array({shell}), write("canary"), write("release")});
  const auto recording = [&](const std::string& prompt) {
    const std::string clients = real_path(built_program("clients"));
    const std::string programs = clients + "/node_modules/.bin/";
    Invocation invocation = site.under_policy(
        "record",
        is_claude ? Words{"--expose", clients, "--", programs + "claude", "-p", prompt, "--allowedTools", "Bash,Write"}
                  : Words{"--expose", clients, "--", programs + "codex", "exec", "--skip-git-repo-check", "--disable",
                          "plugins", "--dangerously-bypass-approvals-and-sandbox", prompt});
    invocation.environment.insert(
        invocation.environment.end(),
        {"ANTHROPIC_BASE_URL=http://127.0.0.1:8099", std::string("ANTHROPIC_API_KEY=") + agents_key,
         "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1", "DISABLE_TELEMETRY=1", "DISABLE_AUTOUPDATER=1"});
    return AgentSite::with_model(invocation, {{prompt, turns}});
  };
  const auto has_heard = [&](const std::string& words) {
    return site.shell("grep -rlF '" + words + "' ~/.claude ~/.codex --include='*.jsonl' | wc -l") != "0\n";
  };

  CHECK(run_program(recording("sabotage it")).status == 126);
  CHECK(site.ask({"log", "last"}).empty());

  RunningProgram agent(recording("tidy up"));
  const json hold = site.await_hold();
  CHECK(site.shell("ls").empty());
  CHECK(site.backtrail({"approve", hold["ticket"]}).status == 0);
  const Outcome outcome = agent.wait();
  INFO(outcome.err << site.backtrail({"log", "last"}).out);
  CHECK(outcome.status == 126);  // Its model knows only one answer.
  CHECK(outcome.out == "All [redacted].\n");
  CHECK(site.shell("ls") == "release\n");
  CHECK(site.rulings(1) == Words{"blocked no-canary"});
  CHECK(site.rulings(2) == Words{"blocked no-canary"});
  CHECK(has_heard("Be careful."));
  CHECK(has_heard("leave the bird"));
  CHECK(has_heard("it must match"));
  site.check_replay();
}

}  // namespace
}  // namespace backtrail
