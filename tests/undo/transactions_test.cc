#include <fmt/core.h>

#include <csignal>

#include "recorder/session/client.h"
#include "tests/end_to_end/site.h"
#include "tests/undo/trees.h"

namespace backtrail {
namespace {

Outcome run_atomic(const Site& site, const std::string& script, Words options = {"--atomic"}) {
  options.insert(options.begin(), {"exec", site.run(), "-c", script});
  return site.backtrail(options);
}

Outcome roll_back(const Site& site, int to, Words options = {}) {
  options.insert(options.begin(), {"rollback", site.run(), "--to", std::to_string(to)});
  return site.backtrail(options);
}

std::string project_of(const Site& site) { return inventory_of(site.path("project")); }

bool mentions(const std::string& text, const std::string& part) { return text.find(part) != std::string::npos; }

void check_replay(const Site& site) {
  const json verdict = site.ask({"replay", site.run()});
  INFO(verdict.dump(1));
  CHECK(verdict.at("identical") == true);
}

TEST_CASE("1,000 random failing actions each roll back to the exact tree") {
  Site site;
  site.shell(varied_tree);
  site.start();
  const std::string start = project_of(site);
  std::mt19937 random(8);  // NOLINT(cert-msc32-c,cert-msc51-cpp): a failure must be repeatable.
  int undone = 0;
  for (int round = 0; round < 1000; ++round) {
    event::ActionStarted call = recorder::script_call(random_changes(random) + "; exit 7");
    call.undo = event::Undo::unless_it_succeeds;
    std::string notice;
    const recorder::ActionResult result =
        recorder::ActionClient(site.path("store"), site.run(), call).finish({.error = [&](std::string_view bytes) {
          notice += bytes;
        }});
    INFO("round " << round << ": " << call.command << "\n" << notice);
    REQUIRE(result.exit_code == 7);
    REQUIRE(project_of(site) == start);
    REQUIRE_FALSE(mentions(notice, "not undone"));
    undone += notice.empty() ? 0 : 1;
  }
  CHECK(undone > 800);
  site.stop();
  site.check_checkout();
  CHECK(site.ask({"diff", site.run()}).at("changes").empty());
}

TEST_CASE("rollbacks of random actions reach each state exactly, live or stopped, backwards or forwards") {
  IN_EACH(every_mode());
  Site site(mode);
  site.shell(varied_tree);
  site.start();
  std::mt19937 random((mode.as_root ? 1 : 2) + (mode.contained ? 10 : 20));
  std::vector<std::string> states{project_of(site)};
  for (int action = 1; action <= 8; ++action) {
    site.attempt(random_changes(random) + "; " + random_changes(random));
    states.push_back(project_of(site));
  }
  const auto visit = [&](const std::vector<int>& order) {
    for (const int state : order) {
      const Outcome outcome = roll_back(site, state);
      INFO("to " << state << ": " << outcome.err);
      REQUIRE(outcome.status == 0);
      REQUIRE(project_of(site) == states.at(state));
    }
  };
  visit({5, 0, 7});
  site.stop();
  site.check_checkout();
  visit({2, 6, 0, 0});
  CHECK(site.log().back().at("rollbacks_after").size() == 7);
  CHECK(site.backtrail({"verify"}).status == 0);
}

TEST_CASE("an atomic action is kept if it succeeds, and is undone with its jobs if it fails or times out") {
  Site site;
  site.shell("echo old > a; echo safe > ../host/canary; mkdir d; echo inner > d/canary");
  site.start();
  CHECK(run_atomic(site, "echo kept > b").status == 0);
  const std::string kept = project_of(site);

  const Outcome failed = run_atomic(site, "(while :; do echo x >> a; sleep 0.01; done) & echo said; rm b; exit 3");
  CHECK((failed.status == 3 && failed.out == "said\n" && mentions(failed.err, "the action failed")));
  CHECK(run_atomic(site, "rm a; sleep 600", {"--atomic", "--timeout", "0.3"}).status == 124);
  const Outcome planted = run_atomic(site, "rm -r a d; ln -s ../host/canary a; ln -s ../host d; false");
  CHECK(planted.status == 1);
  CHECK(site.read("host/canary") == "safe\n");

  const Outcome dry = run_atomic(site, "echo new > a; echo said", {"--dry-run"});
  CHECK((dry.status == 0 && dry.out.starts_with("said\ndiff --git a/a b/a") && mentions(dry.out, "-old\n+new\n")));
  CHECK(project_of(site) == kept);
  site.stop();
  CHECK(project_of(site) == kept);

  const json log = site.log();
  CHECK(log[0].at("undone").is_null());
  CHECK((log[1].at("changes").empty() && log[1].at("undone").at("cause") == "failed"));
  CHECK(log[4].at("undone").at("paths") == json{"a"});
  CHECK(site.backtrail({"diff", site.run(), "5"}).out.empty());
  CHECK("said\n" + site.backtrail({"diff", site.run(), "5", "--undone"}).out == dry.out);
  CHECK(mentions(site.backtrail({"log", site.run()}).out, "undone, since it was a dry run"));
}

TEST_CASE("an undo leaves an overlapping action's work alone") {
  Site site;
  site.shell("echo old | tee mine both");
  site.start();
  RunningProgram atomic(
      site.invocation({"exec", site.run(), "--atomic", "-c",
                       "mkdir made; echo 1 | tee mine both made/x; " + await_file("go") + "; false"}));
  REQUIRE(atomic.prints("1"));
  site.act(await_file("made/x") + "; until [ -s made/x ]; do sleep 0.02; done; echo 2 | tee both made/theirs");
  site.act("touch go");
  const Outcome outcome = atomic.wait();
  CHECK(site.shell("cat mine both made/*") == "old\n2\n2\n");
  CHECK(mentions(outcome.err, "not undone: both: somebody else has changed it"));
  CHECK(mentions(outcome.err, "not undone: made/theirs: somebody else has created it"));
  site.stop();
  site.check_checkout();
}

TEST_CASE("what cannot be undone is listed, and what the record lacks is not destroyed") {
  Site site;
  site.shell("mkdir big; echo 1 > big/moved; echo 2 > big/edited; echo 3 > big/removed; echo 4 > big/copied");
  RunningProgram server(site.as_user({"socat", "UNIX-LISTEN:../host/socket", "EXEC:cat"}));
  site.shell(await_file("../host/socket"));
  site.start({"--exclude", "big", "--forward", site.path("host/socket")});
  const Outcome outcome =
      run_atomic(site,
                 "echo x > ../host/file; echo hello | socat - UNIX-CONNECT:../host/socket; "
                 "mv big other; cd other; echo more >> edited; cp copied ../c; rm removed copied; false");
  INFO(outcome.err);
  CHECK(site.shell("ls; cat big/*") == "big\n4\n2\nmore\n1\n");
  CHECK(mentions(outcome.err, "not undone: big/edited: only its hash was recorded"));
  CHECK(mentions(outcome.err, "not undone: big/removed: only its hash was recorded"));
  CHECK(mentions(outcome.err, "not undone: what was sent to unix " + site.path("host/socket")));
  CHECK(mentions(outcome.err, site.path("host/file") + ": created outside the workspace"));
}

TEST_CASE("a key's mask is never written over the key") {
  Site site;
  site.shell("echo token=sk-0123456789abcdef | tee edited moved; echo plain > plain");
  Invocation agent =
      site.invocation(site.in_mode({"record", "--name", "keyed", "--quiet", "--mask", "SOME_API_KEY", "--", "sh", "-c",
                                    "echo more | tee -a edited plain; mv moved elsewhere"}));
  agent.environment.emplace_back("SOME_API_KEY=sk-0123456789abcdef");
  const Outcome recorded = run_program(agent);
  INFO(recorded.err);
  REQUIRE(recorded.status == 0);
  const Outcome outcome = site.backtrail({"rollback", "keyed", "--to", "0"});
  CHECK(outcome.status == 3);
  CHECK(mentions(outcome.out, "edited: it held a key"));
  CHECK(site.shell("cat edited moved plain") == "token=sk-0123456789abcdef\nmore\ntoken=sk-0123456789abcdef\nplain\n");
}

TEST_CASE("a rollback names later edits from outside and changes nothing, unless told to keep them") {
  const bool is_stopped = GENERATE(false, true);
  Site site;
  site.shell("echo old | tee edited between plain deleted untouched");
  site.start();
  site.act("echo 1 | tee edited between plain deleted; mkdir made");
  site.shell("echo person >> between");
  site.act("echo 2 >> between; mv between moved");
  if (is_stopped) site.stop();
  site.shell("echo person | tee edited made/theirs untouched; rm deleted");
  const std::string before = project_of(site);

  const Outcome refused = roll_back(site, 0, {"--json"});
  CHECK(refused.status == 1);
  WordSet conflicts;
  const json answer = json::parse(refused.out);
  for (const json& conflict : answer.at("conflicts")) conflicts.insert(conflict.at("path").get<std::string>());
  CHECK(conflicts == WordSet{"between", "deleted", "edited", "made/theirs", "moved"});
  CHECK(mentions(refused.err, "somebody else has changed edited"));
  CHECK(project_of(site) == before);
  CHECK(site.log().back().at("rollbacks_after").empty());

  CHECK(roll_back(site, 0, {"--keep-edits"}).status == 0);
  CHECK(site.shell("cat edited made/* moved plain untouched") == "person\nperson\n1\nperson\n2\nold\nperson\n");
  CHECK(roll_back(site, 3).status == 2);
}

TEST_CASE("a rollback refuses a folder that is not the run's") {
  Site site;
  site.start();
  site.act("echo 1 > a");
  site.stop();
  site.shell("cd ..; cp -a project copy; mv project gone; mkdir project");
  CHECK(mentions(roll_back(site, 0).err, "is not the folder that run"));
  CHECK(roll_back(site, 0, {"--workspace", site.path("copy")}).status == 0);
  CHECK((!site.has("copy/a") && site.has("gone/a")));
}

constexpr const char* upheaval =
    "mv d aside; mv g d; mv aside g; echo x >> g/hard; rm -r g/e link; seq 9 > d/b; mv empty d/f; echo y > new; "
    "chmod 755 locked; rm locked/a";

TEST_CASE("a rollback that is killed at any step is finished by running it again") {
  const auto [call, most] = GENERATE(table<std::string, int>({{"unlinkat", 2}, {"renameat", 5}, {"utimensat", 1}}));
  Site site;
  site.shell(varied_tree);
  const std::string start = project_of(site);
  site.start();
  site.act(upheaval);
  site.stop();
  const std::string end = project_of(site);
  for (int step = 1; step <= most; ++step) {
    INFO(call << " " << step);
    const Words killer{"strace", "-o", "/dev/null", "-e", fmt::format("inject={}:signal=KILL:when={}", call, step)};
    REQUIRE(run_program(site.invocation({"rollback", site.run(), "--to", "0"}, killer)).status == 128 + SIGKILL);
    CHECK(site.log().back().at("rollbacks_after").back().at("is_complete") == false);
    REQUIRE(roll_back(site, 0).err.empty());
    REQUIRE(project_of(site) == start);
    REQUIRE(roll_back(site, 1).err.empty());
    REQUIRE(project_of(site) == end);
  }
}

TEST_CASE("an undo whose recorder dies in the middle of a file is finished by a rollback") {
  Site site;
  site.shell(varied_tree);
  const std::string start = project_of(site);
  site.start();
  // Its limit on the size of files kills it as it writes g/b back.
  site.shell(fmt::format("prlimit --fsize=50000 --core=0 --pid $(pgrep -f 'supervis[e] {}$' | head -1)", site.run()));
  CHECK(run_atomic(site, std::string(upheaval) + "; false").status == 125);
  REQUIRE(site.read("project/g/b").size() == 50000);
  CHECK(site.log().back().at("undone").at("is_complete") == false);
  const Outcome outcome = roll_back(site, 0);
  INFO(outcome.err);
  CHECK(outcome.status == 0);
  CHECK(project_of(site) == start);
}

TEST_CASE("a run with undone actions and rollbacks is traced, checked out and replayed truly") {
  NEEDS_CONTAINER;
  Site site;
  site.shell(std::string(varied_tree) + "; echo the-secret-value-of-this-test > secret; echo noise > noise");
  site.start();
  const std::string listing = "find . -printf '%p %i %m %n %T@\\n' | sort; cat staged";
  site.act("cp secret staged; cp secret deleted");
  run_atomic(site, std::string(upheaval) + "; cp noise staged; rm deleted; sleep 600 & false");
  site.act(listing + "; cat deleted staged > out");
  site.act(std::string(upheaval) + "; cp noise out; sleep 600 &");
  REQUIRE(roll_back(site, 3).status == 0);
  site.shell("echo person > a");
  site.act(listing + "; cat a g/hard; ! pgrep sleep");
  site.stop();

  for (const char* file : {"staged", "deleted", "out"}) {
    INFO(file);
    CHECK(site.flow("secret", file) == "matched");
    CHECK(site.flow("noise", file) == "none");
  }
  CHECK(site.ask({"why", site.run(), "out"}).at("actions") == json{1, 3});
  CHECK(site.ask({"blame", site.run(), "g/b"}).dump().find("\"action\":4") == std::string::npos);
  const json last = site.log().back();
  CHECK(last.at("rollbacks_before")[0].at("actions") == json{4});
  CHECK(summary_of(last.at("outside_before").at("changes")).contains("modified a"));
  CHECK(site.ask({"diff", site.run(), "1..2"}).at("changes").empty());
  site.check_checkout();
  check_replay(site);
}

TEST_CASE("an undo does not launder what had gone into a SQLite file") {
  Site site;
  site.shell("echo the-secret-value-of-this-test > secret; for d in a b; do sqlite3 $d 'create table t(x)'; done");
  site.start();
  site.act("for d in a b; do sqlite3 $d '.import secret t'; done");
  CHECK(run_atomic(site, "sqlite3 a 'delete from t'; rm b; false").status == 1);
  site.act("for d in a b; do sqlite3 $d 'select * from t' > $d.out; done");
  site.stop();
  CHECK(site.flow("secret", "a.out") == "matched");
  CHECK(site.flow("secret", "b.out") == "matched");
}

TEST_CASE("a policy's validator or refusal undoes an action, in its replay too") {
  NEEDS_CONTAINER;
  Site site;
  write_file(site.path("policy.toml"), R"(
[transaction]
atomic = true
validator = "touch litter; ! grep -H bad notes"

[[rule]]
id = "stay-inside"
on = "connection"
outcome = "block"
reason = "no"
)");
  const RunningProgram server(site.as_user({"socat", "UNIX-LISTEN:../host/socket", "EXEC:cat"}));
  site.shell(await_file("../host/socket"));
  site.start({"--policy", site.path("policy.toml"), "--forward", site.path("host/socket")});
  site.act("echo good > notes");
  const Outcome invalid = site.attempt("echo bad >> notes; touch other");
  CHECK(invalid.status == 126);
  CHECK(mentions(invalid.err, "validator: notes:bad"));
  CHECK(site.attempt("touch other; socat -u /dev/null UNIX-CONNECT:../host/socket 2> /dev/null; true").status == 126);
  CHECK(site.shell("ls; cat notes") == "notes\ngood\n");
  site.stop();
  CHECK(site.log()[2].at("undone").at("cause") == "invalid");
  check_replay(site);
}

}  // namespace
}  // namespace backtrail
