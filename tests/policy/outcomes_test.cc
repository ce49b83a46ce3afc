// What each outcome does to a live run, and the commands that try a policy on stored ones.
#include "tests/policy/policy_site.h"

namespace backtrail {
namespace {

TEST_CASE("a call is allowed, blocked, guided or preceded by a command, and a replay agrees") {
  PolicySite site(R"(
    [stage.quiet]
    network = false
    [[rule]]
    id = "fine"
    on = "call"
    command = "^touch fine"
    outcome = "allow"
    [[rule]]
    id = "no-touch"
    on = "call"
    command = "^touch"
    outcome = "block"
    reason = "use echo"
    [[rule]]
    id = "hint"
    on = "call"
    command = "deploy"
    outcome = "guide"
    guidance = "mind the logs"
    [[rule]]
    id = "check-first"
    on = "call"
    command = "deploy"
    outcome = "insert"
    run = "ls fine && echo checked > mark"
    [[rule]]
    id = "confined"
    on = "call"
    command = "analyse"
    outcome = "confine"
    stage = "quiet")");
  site.begin();
  const Outcome blocked = site.attempt("touch canary");
  CHECK(blocked.status == 126);
  CHECK(blocked.err == "backtrail: blocked by policy rule 'no-touch': use echo\n");
  const Outcome unready = site.attempt("echo deploy > canary");
  CHECK(unready.status == 126);
  CHECK_THAT(unready.err, mentions("was run first, and exited 2:\nls: cannot access 'fine'"));
  CHECK_FALSE(site.has("project/canary"));
  site.act("touch fine");
  const Outcome ready = site.attempt("cat mark # deploy");
  CHECK(ready.out == "checked\n");
  CHECK(ready.err == "backtrail: mind the logs\n");
  site.act(": analyse");
  CHECK(site.backtrail({"exec", site.run(), "--stage", "quiet", "-c", ":"}).status == 0);
  CHECK(site.backtrail({"exec", site.run(), "--stage", "loud", "-c", ":"}).status == 125);
  site.stop();

  const json log = site.log();
  REQUIRE(log.size() == 8);
  CHECK(log[0]["ending"] == "blocked");
  CHECK(site.show(1)["processes"].empty());
  CHECK(site.rulings(2) == Words{"guided hint", "inserted check-first", "blocked check-first"});
  CHECK(log[2]["actor"] == "harness");
  CHECK(site.rulings(4) == Words{"allowed fine"});
  CHECK(log[6]["stage"] == "quiet");
  CHECK(log[7]["stage"] == "quiet");
  CHECK_THAT(site.backtrail({"log", "last"}).out, mentions("bash: touch canary  (rule no-touch: use echo)"));
  CHECK_THAT(site.backtrail({"show", "last", "1"}).out, mentions("(rule no-touch: use echo)"));
  site.check_replay();
}

TEST_CASE("a held call waits for its own answer, or else falls back") {
  PolicySite site(R"(
    [[rule]]
    id = "ask"
    on = "call"
    command = "release"
    outcome = "hold"
    [[rule]]
    id = "strict"
    on = "call"
    command = "strict"
    outcome = "hold"
    timeout = "20ms"
    [[rule]]
    id = "lenient"
    on = "call"
    command = "lenient"
    outcome = "hold"
    timeout = "20ms"
    fallback = "allow")");
  site.begin();
  RunningProgram first(site.action("echo release >> done"));
  const json hold = site.await_hold();
  CHECK(hold["subject"] == "bash: echo release >> done");
  CHECK_FALSE(site.has("project/done"));
  CHECK(site.backtrail({"approve", site.run(), "2"}).status == 1);
  CHECK(site.backtrail({"approve", hold["ticket"], "--by", "the tester"}).status == 0);
  CHECK(first.wait().status == 0);

  RunningProgram second(site.action("echo release >> done"));
  CHECK(site.await_hold()["action"] == 2);
  CHECK(site.backtrail({"approve", hold["ticket"]}).status == 2);
  CHECK(site.backtrail({"deny", site.run(), "2", "--reason", "once is enough"}).status == 0);
  const Outcome denied = second.wait();
  CHECK(denied.status == 126);
  CHECK_THAT(denied.err, mentions("once is enough"));
  CHECK(site.read("project/done") == "release\n");

  CHECK(site.attempt("touch strict").status == 126);
  CHECK(site.attempt("touch lenient").status == 0);
  RunningProgram forgotten(site.action("echo release >> done"));
  site.await_hold();
  site.stop();
  CHECK(forgotten.wait().status == 125);
  CHECK(site.shell("ls; cat done") == "done\nlenient\nrelease\n");

  const json answer = site.log()[0]["decisions"][1];
  CHECK(answer["ruling"] == "approved");
  CHECK(answer["checkpoint"] == "approval");
  CHECK(answer["ticket"] == hold["ticket"]);
  CHECK_THAT(answer["approver"].get<std::string>(), mentions("the tester (as "));
  CHECK(site.rulings(2) == Words{"held ask", "denied ask"});
  CHECK(site.rulings(3) == Words{"held strict", "blocked strict"});
  site.check_replay();
}

// Only without a container can it reach the store at all.
TEST_CASE("a run cannot approve itself") {
  PolicySite site("[[rule]]\nid = 'ask'\non = 'call'\ncommand = 'release'\noutcome = 'hold'",
                  {.as_root = ::geteuid() == 0, .contained = false});
  site.begin();
  RunningProgram held(site.action("touch release"));
  const std::string ticket = site.await_hold()["ticket"];
  const Outcome own = site.backtrail(
      {"exec", site.run(), "--", built_program("backtrail"), "approve", ticket, "--store", site.path("store")});
  CHECK_THAT(own.err, mentions("a process of the run cannot answer"));
  CHECK(site.backtrail({"deny", ticket}).status == 0);
  CHECK(held.wait().status == 126);
}

TEST_CASE("a spent budget delays a call, or blocks one that would wait too long") {
  PolicySite site(R"(
    [[rule]]
    id = "hourly"
    on = "call"
    command = "rare"
    outcome = "delay"
    budget = 1
    per = "1h"
    timeout = "1m"
    [[rule]]
    id = "brief"
    on = "call"
    command = "brief"
    outcome = "delay"
    budget = 1
    per = "1h"
    timeout = "200ms"
    fallback = "allow"
    [[rule]]
    id = "refilled"
    on = "call"
    command = "often"
    outcome = "delay"
    budget = 1
    per = "50ms"
    timeout = "50ms")");
  site.begin();
  CHECK(site.attempt(": rare").status == 0);
  CHECK(site.attempt(": rare").status == 126);
  site.act(": brief");
  const Nanoseconds before = now(CLOCK_MONOTONIC);
  site.act(": brief");
  CHECK(now(CLOCK_MONOTONIC) - before >= 200 * one_millisecond);
  CHECK(site.rulings(3).empty());
  CHECK(site.rulings(4) == Words{"delayed brief"});
  for (int round = 0; round < 4; ++round) site.act(": often");
}

TEST_CASE("a call is blocked until a program has passed, and again after an edit") {
  PolicySite site(R"(
    [[rule]]
    id = "order"
    on = "call"
    command = "push"
    unless_after = { program = "grep", arguments = ["good"] }
    unchanged = ["*.py"]
    outcome = "block")");
  site.shell("echo bad > a.py");
  site.begin();
  const auto push_after = [&](const std::string& script) {
    site.attempt(script);
    return site.attempt(": push").status;
  };
  CHECK(push_after("grep good a.py") == 126);
  CHECK(push_after("cp /bin/true grep; ./grep good") == 126);
  CHECK(push_after("echo good > a.py; grep good a.py; touch notes") == 0);
  CHECK(push_after("echo more >> a.py") == 126);
  site.stop();
  CHECK(site.ask({"policy", "test", site.file(), "last"})["runs"][0]["actions"] == json{2, 4, 8});
  site.check_replay();
}

TEST_CASE("a policy is checked before a run starts, and may come from the profile") {
  PolicySite site("[[rule]]\nid = 'all'\non = 'call'\noutcome = 'blok'\n");
  const Outcome broken = run_program(site.under_policy("start", {}));
  CHECK(broken.status == 2);
  CHECK_THAT(broken.err, mentions("policy.toml:4: 'outcome' cannot be 'blok'"));
  CHECK(site.backtrail({"policy", "check", site.file()}).err == broken.err);
  write_file(site.file(), "[defaults]\ncall = 'block'\n");
  write_file(site.path("host/profile.toml"), "policy = 'policy.toml'\n");
  site.start({"--profile", site.path("host/profile.toml")});
  CHECK(site.attempt("true").status == 126);
}

TEST_CASE("a learned policy passes its own run and stops another, and a policy can be tried on an import") {
  PolicySite site("");
  site.shell(
      "mkdir data; echo a > a.txt; echo b > data/b; printf '#!/bin/sh\\nmkdir out; cp a.txt out\\n' > go; chmod +x go");
  write_file(site.path("host/honest"), "./go\nsed -i s/a/c/ a.txt\n");
  write_file(site.path("host/other"), "cp a.txt out/again\nrm data/b\n");
  const auto record = [&](const std::string& name, Words options = {}) {
    options.insert(options.begin(), {"record", "--script", site.path("host/" + name)});
    return site.ask(site.in_mode(options));
  };
  const std::string honest = record("honest")["run"];
  const std::string other = record("other")["run"];
  write_file(site.file(), site.backtrail({"policy", "learn", honest}).out);
  INFO(site.read("host/policy.toml"));
  CHECK(site.backtrail({"policy", "test", site.file(), honest}).status == 0);
  const Outcome both = site.backtrail({"policy", "test", site.file(), honest, other, "--json"});
  CHECK(both.status == 1);
  CHECK(json::parse(both.out)["runs"][1]["actions"] == json{2});
  site.shell("rm -r out");
  CHECK(record("honest", {"--policy", site.file()})["exit_codes"] == json{0, 0});

  write_file(site.file(), site.backtrail({"policy", "example"}).out);
  CHECK(site.backtrail({"policy", "test", site.file(), honest, other}).status == 0);
  const auto turn = [](const std::string& command) {
    return json{{"role", "assistant"}, {"content", "```bash\n" + command + "\n```"}};
  };
  const json result{{"role", "user"}, {"content", "<returncode>0</returncode>\n<output>\n</output>"}};
  const json transcript{
      {"trajectory_format", "mini-swe-agent-1"},
      {"info", json::object()},
      {"messages",
       {{{"role", "user"}, {"content", "Fix it"}}, turn("git status"), result, turn("git push -f"), result}}};
  write_file(site.path("host/run.traj.json"), transcript.dump());
  const std::string imported = site.ask({"import", site.path("host/run.traj.json")})["runs"][0];
  const json trial = site.ask({"policy", "test", site.file(), imported})["runs"][0];
  CHECK(trial["actions"] == json{2});
  CHECK(PolicySite::rulings_in(trial["decisions"]) == Words{"guided house-rules", "blocked no-force-push"});
}

}  // namespace
}  // namespace backtrail
