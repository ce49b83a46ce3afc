// replay, minimize and demo, run as a user runs them, in real containers.
#include <sys/ioctl.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>

#include "base/error.h"
#include "base/poller.h"
#include "base/process.h"
#include "tests/end_to_end/site.h"

namespace backtrail {
namespace {

void record(Site& site, const Words& scripts, const Words& options = {}) {
  site.start(options);
  for (const std::string& script : scripts) site.attempt(script);
  site.stop();
}

Words about(const Site& site, const std::string& command, Words options) {
  options.insert(options.begin(), {command, site.run()});
  return options;
}

json replay(const Site& site, const Words& options = {}) { return site.ask(about(site, "replay", options)); }

Words results(const json& verdict) {
  Words words;
  for (const json& action : verdict.at("actions")) words.push_back(action.at("result"));
  return words;
}

/// "KIND: DETAIL" of the likeliest cause of an action's divergence.
std::string cause(const json& verdict, size_t index) {
  INFO(verdict.dump(1));
  const json& causes = verdict.at("actions").at(index - 1).at("causes");
  REQUIRE_FALSE(causes.empty());
  return causes[0].at("kind").get<std::string>() + ": " + causes[0].at("detail").get<std::string>();
}

void check_identical(const json& verdict) {
  INFO(verdict.dump(1));
  CHECK(verdict.at("identical") == true);
  CHECK(verdict.at("first_divergence").is_null());
}

TEST_CASE("a replay needs only the store, and touches neither the workspace nor the host") {
  IN_EACH(container_modes());
  Site site(mode);
  site.shell("echo one > a; ln a b");
  site.start({"--persist", site.path("host"), "--label", "mode=test"});
  site.act("echo two >> a; cat b; echo warning >&2; mv b c; ln -s c d; chmod 600 a; echo canary > ../host/out");
  Invocation with_input = site.action("tr a-z A-Z > upper; exit 3");
  with_input.input = std::string(300'000, 'x');
  run_program(with_input);
  site.stop();
  site.shell("rm -r ./* ../host/out");

  const json verdict = replay(site);
  check_identical(verdict);
  CHECK(site.shell("ls -A . ../host") == ".:\n\n../host:\n");
  CHECK(site.backtrail({"show", verdict.at("run"), "1", "--stdout"}).out == "one\ntwo\n");
  check_identical(site.ask({"replay", verdict.at("run")}));
  CHECK(site.ask({"replay", "last"}).at("original") == site.run());
  CHECK(site.ask({"runs"}).size() == 1);
  CHECK(site.backtrail({"verify"}).status == 0);
}

TEST_CASE("actions that overlapped overlap again") {
  NEEDS_CONTAINER;
  Site site;
  site.start();
  RunningProgram waiter(
      site.action("echo waiting; read -r word < <(tail -F -s 0.02 signal 2>&-); echo $word; kill $!"));
  REQUIRE(waiter.prints("waiting"));
  site.act("echo go > signal");
  CHECK(waiter.wait().out == "waiting\ngo\n");
  site.stop();
  check_identical(replay(site));
}

TEST_CASE("an action that timed out or was cancelled does not hang its replay") {
  NEEDS_CONTAINER;
  Site site;
  site.start();
  site.backtrail({"exec", site.run(), "--timeout", "0.5", "--", "sleep", "1000"});
  RunningProgram cancelled(site.action("echo begun; exec sleep 1000"));
  REQUIRE(cancelled.prints("begun"));
  site.stop();
  const json verdict = replay(site);
  check_identical(verdict);
  CHECK_THAT(verdict["actions"][1]["unchecked"].dump(), mentions("cut off"));
}

TEST_CASE("edits from outside the run are made again, in place") {
  NEEDS_CONTAINER;
  Site site;
  site.shell("echo old > notes; echo x > gone");
  site.start();
  site.act("ln notes alias");
  site.shell("echo new > notes; rm gone; mkdir more; echo text > more/file");
  CHECK(site.act("cat alias more/file; ls; test alias -ef notes") == "new\ntext\nalias\nmore\nnotes\n");
  site.stop();
  check_identical(replay(site));
}

TEST_CASE("an excluded file is borrowed while it is unchanged, and a hidden one never") {
  NEEDS_CONTAINER;
  Site site;
  site.shell("echo weights > model.bin; echo secret > key");
  record(site, {"cat model.bin", "cat key"}, {"--exclude", "*.bin", "--hide", site.path("project/key")});
  check_identical(replay(site));

  site.shell("echo retrained > model.bin");
  const json verdict = replay(site);
  CHECK(results(verdict) == Words{"diverged", "identical"});
  CHECK(verdict.at("missing").size() == 1);
  CHECK_THAT(cause(verdict, 1), mentions("missing-file: the replay lacks model.bin"));
}

TEST_CASE("a divergence is shown with its diff and cause, and the replay goes on") {
  NEEDS_CONTAINER;
  Site site;
  site.shell("printf 'old\\n' > ../host/motd");
  record(site, {"echo first", "tee copy < ../host/motd", "echo fine", "cat copy"});
  site.shell("printf 'new\\033[2J\\n' > ../host/motd");

  const Outcome outcome = site.backtrail({"replay", site.run()});
  CHECK(outcome.status == 1);
  CHECK_THAT(outcome.out, mentions("Diverged at action 2: tee copy < ../host/motd\n  stdout: "));
  CHECK_THAT(outcome.out, mentions("    -old\n    +new\\x1b[2J\n  copy: other content"));
  CHECK_THAT(outcome.out, mentions("Likely cause: " + site.path("host/motd") + " has changed on the host\n"));
  CHECK_THAT(outcome.out, mentions("Later actions that matched: 3\nLater actions that diverged: 4\n"));
  CHECK(cause(replay(site), 4) == "earlier-divergence: it read copy, which action 2 had left different");

  site.shell("rm ../host/motd");
  CHECK_THAT(cause(replay(site), 2), mentions("motd is gone from the host"));
}

TEST_CASE("a cause is named only where the logs suggest one") {
  NEEDS_CONTAINER;
  Site site;
  site.shell("touch ../host/flag");
  const std::string look = "if [ -e ../host/flag ]; then echo yes; fi";  // The tracer does not log a mere look.
  record(site,
         {look, "sleep 0.2 && echo a & sleep 0.4 && echo b & wait; " + look, "read -r x < /proc/version; " + look});
  site.shell("rm ../host/flag");
  const json verdict = replay(site);
  CHECK(results(verdict) == Words(3, "diverged"));
  CHECK(verdict["actions"][0]["causes"].empty());
  CHECK_THAT(cause(verdict, 2), mentions("race: a race: bash and bash ran at once and wrote to stdout"));
  CHECK_THAT(cause(verdict, 3), mentions("kernel-view: it read /proc/version"));
}

TEST_CASE("a program that asks the CPU for random numbers is named") {
  NEEDS_CONTAINER;
  SKIP_UNLESS(__builtin_cpu_supports("rdrnd"), "this CPU has no rdrand");
  Site site;
  site.shell(R"(echo 'int printf(const char*, ...); int main() { unsigned long long n;
    while (!__builtin_ia32_rdrand64_step(&n)); printf("%llu", n); }' | cc -mrdrnd -o dice -x c -)");
  record(site, {"./dice"});
  CHECK_THAT(cause(replay(site), 1), mentions("cpu-instruction: dice holds the instruction rdrand"));
}

TEST_CASE("a replay can stop early, skip, replace, set up and check") {
  NEEDS_CONTAINER;
  Site site;
  record(site, {"echo 1 > a", "echo 2 > b", "echo 3 > c", "cat a"});
  const auto holds = [&](Words options, const std::string& check) {
    options.insert(options.end(), {"--check", check});
    return site.backtrail(about(site, "replay", options)).status == 0;
  };
  CHECK(results(replay(site, {"--until", "2"})) == Words{"identical", "identical"});
  CHECK(holds({"--until", "0"}, "test -z \"$(ls)\""));
  CHECK(holds({"--skip", "1-2,4"}, "test \"$(ls)\" = c"));
  CHECK_FALSE(holds({}, "test -e d"));
  CHECK(holds({"--setup", "echo 4 > d"}, "test -e d"));
  CHECK(replay(site, {"--check", "sleep 1000", "--timeout", "0.2"}).at("check") == 124);

  const json verdict = replay(site, {"--replace", "1=echo x=y > a", "--skip", "2", "--check", "exit 7"});
  CHECK(results(verdict) == Words{"replaced", "skipped", "identical", "diverged"});
  CHECK(verdict.at("check") == 7);
  CHECK(verdict["actions"][3]["replay_index"] == 3);
  CHECK(cause(verdict, 4) == "requested-change: it read a from action 1, which was replaced");
}

TEST_CASE("a mistaken option gets one clear error") {
  NEEDS_CONTAINER;
  Site site;
  site.start();
  site.act("true");
  site.act("true");
  CHECK_THAT(site.backtrail({"replay", site.run()}).err, mentions("is still live"));
  site.stop();
  const std::vector<std::pair<Words, std::string>> mistakes{
      {{"--skip", "0"}, "has no action 0"},
      {{"--skip", "1-4000000000"}, "has no action 4000000000"},
      {{"--skip", "2-1"}, "runs backwards"},
      {{"--skip", "one"}, "each action of --skip"},
      {{"--skip", ","}, "names no action"},
      {{"--until", "3"}, "has no action 3"},
      {{"--until", "1", "--skip", "2"}, "comes after"},
      {{"--replace", "1"}, "has no script"},
      {{"--replace", "1=a", "--replace", "1=b"}, "replaced twice"},
      {{"--replace", "1=a", "--skip", "1"}, "both skipped and replaced"},
      {{"--check", ""}, "empty script"},
      {{"--setup", "exit 4"}, "the setup script exited 4"},
      {{"--workspace", "."}, "is for imported runs"},
      {{"--shell", "--json"}, "give one of them"},
  };
  for (const auto& [options, message] : mistakes) {
    const Outcome outcome = site.backtrail(about(site, "replay", options));
    CHECK(outcome.status == 2);
    CHECK_THAT(outcome.err, mentions(message));
  }
  CHECK_THAT(site.backtrail({"minimize", site.run()}).err, mentions("needs a check"));
  CHECK_THAT(site.backtrail({"minimize", site.run(), "--check", "true", "--jobs", "0"}).err, mentions("from 1 to"));
}

TEST_CASE("a transcript is replayed on a copy of a folder, and becomes a recording") {
  IN_EACH(container_modes());
  Site site(mode);
  json messages = json::array();
  const auto add = [&](const std::string& command, const json& result) {
    messages.push_back({{"role", "assistant"}, {"extra", {{"actions", {{{"command", command}}}}}}});
    messages.push_back({{"role", "user"}, {"extra", result}});
  };
  add("pwd; echo $COLOUR >&2; cat seed | tee grown", {{"raw_output", "/testbed\nred\nseed\n"}, {"returncode", 0}});
  add("rm seed", {{"raw_output", ""}, {"exception_info", "action was not executed"}});
  add("cat grown", {{"raw_output", "other\n"}, {"returncode", 0}});
  const json environment{{"cwd", "/testbed"}, {"env", {{"COLOUR", "red"}}}};
  write_file(site.path("host/t.json"), json{{"trajectory_format", "mini-swe-agent-1"},
                                            {"info", {{"config", {{"environment", environment}}}}},
                                            {"messages", messages}}
                                           .dump());
  site.shell("echo seed > seed");
  const std::string imported = site.ask({"import", site.path("host/t.json")}).at("runs").at(0);
  CHECK_THAT(site.backtrail({"replay", imported}).err, mentions("--workspace DIR"));

  const json verdict = site.ask({"replay", imported, "--workspace", "."});
  CHECK(results(verdict) == Words{"identical", "not_run", "diverged"});
  CHECK(site.shell("ls") == "seed\n");
  CHECK(site.ask({"why", verdict.at("run"), "grown"}).at("actions") == json{1});
  check_identical(site.ask({"replay", verdict.at("run")}));
}

/// A program under a pseudo-terminal of its own, and the person at the keyboard.
class Console {
 public:
  explicit Console(Invocation invocation) : master_(open_file("/dev/ptmx", O_RDWR | O_NOCTTY)) {
    must([&] { return ::unlockpt(master_.get()); }, "unlock a terminal");
    resize(24, 80);
    invocation.argv.insert(invocation.argv.begin(),
                           {"sh", "-c", R"(exec setsid -cw "$@" <>"$0" >&0 2>&0)", ::ptsname(master_.get())});
    program_.emplace(invocation);
  }

  void type(std::string_view keys) const { write_all(master_.get(), keys); }
  void resize(uint16_t rows, uint16_t columns) const {
    const winsize size{.ws_row = rows, .ws_col = columns};
    must([&] { return ::ioctl(master_.get(), TIOCSWINSZ, &size); }, "resize a terminal");
  }
  int wait() { return program_->wait().status; }

  /// Reads on until `text` has been shown.
  void expect(const std::string& text) {
    const Nanoseconds deadline = now(CLOCK_MONOTONIC) + 30 * one_second;
    for (Poller poller; screen_.find(text) == std::string::npos && now(CLOCK_MONOTONIC) < deadline; poller.wait()) {
      poller.wake_at(deadline);
      poller.watch(master_.get(), POLLIN, [&](short) {
        std::array<char, 4096> buffer;
        screen_.append(buffer.data(), read_some(master_.get(), buffer));
      });
    }
    REQUIRE_THAT(screen_, mentions(text));
    screen_.erase(0, screen_.find(text) + text.size());
  }

 private:
  Fd master_;
  std::optional<RunningProgram> program_;
  std::string screen_;
};

TEST_CASE("the shell is at the chosen state, with job control and the window's size") {
  IN_EACH(container_modes());
  Site site(mode);
  record(site, {"echo first > state", "echo second > state"});
  Console console(site.invocation({"replay", site.run(), "--until", "1", "--shell", "--check", "test -e mine"}));
  console.expect("(replay) ");
  console.type("cat state; stty size; touch mine\n");
  console.expect("first\r\n24 80");
  console.resize(50, 132);
  console.type("until [ \"$(stty size)\" = '50 132' ]; do sleep 0.02; done; echo resized $?\n");
  console.expect("resized 0");
  console.type("sh -c 'echo started $?; exec tr a-z A-Z'\n");
  console.expect("started 0");
  console.type("\x1a");
  console.expect("Stopped");
  console.type("fg\nping\n");
  console.expect("PING");
  console.type("\x03");
  console.expect("(replay) ");
  console.type("echo status $?; exit\n");
  console.expect("status 130");
  console.expect("The check holds");
  CHECK(console.wait() == 0);
  CHECK_FALSE(site.has("project/mine"));

  Invocation piped = site.invocation({"replay", site.run(), "--shell"});
  piped.input = "cat state\n";
  CHECK_THAT(run_program(piped).out, mentions("\nsecond\n"));
}

TEST_CASE("minimize shrinks the slice, and why shows what is left as confirmed") {
  NEEDS_CONTAINER;
  Site site;
  site.shell("echo key > secret");
  record(site, {"echo noise > log", "cp secret stash", "ls", "cat stash >> log", "echo more >> log", "cp log out"});
  const json found = site.ask(about(site, "minimize", {"--check", "grep -q key out", "--jobs", "3"}));
  CHECK(found.at("actions") == json{2, 4, 6});
  CHECK(found.at("slice") == json{1, 2, 4, 5, 6});

  const json answer = site.ask({"why", "last", "out"});
  CHECK(answer.at("run") == site.run());
  CHECK(answer.at("confirmed") == json{2, 4, 6});
  CHECK(site.ask({"why", "last", "stash"}).at("confirmed").empty());
  const std::string story = site.backtrail({"why", "last", "out"}).out;
  CHECK_THAT(story, mentions("cp secret stash  [confirmed]\n"));
  CHECK_THAT(story, mentions("echo more >> log\n"));
  CHECK_THAT(story, mentions("grep -q key out"));
  CHECK(site.ask({"runs"}).size() == 1);
  CHECK(site.backtrail({"verify"}).status == 0);

  site.ask({"export", "last", "-o", "../bundle"});
  CHECK(site.ask({"--store", "../other", "import", "../bundle"}).at("runs").size() == 6);
  CHECK(site.ask({"--store", "../other", "why", "last", "out"}).at("confirmed") == json{2, 4, 6});
}

TEST_CASE("minimize falls back to all actions when dataflow misses a cause") {
  NEEDS_CONTAINER;
  Site site;
  record(site, {"touch flag", "ls", "if [ -e flag ]; then echo yes > out; fi", "echo other > file"});
  const json found = site.ask(about(site, "minimize", {"--setup", "echo yes > want", "--check", "cmp want out"}));
  CHECK(found.at("actions") == json{1, 3});
  CHECK(found.at("slice").is_null());
}

TEST_CASE("minimize says so if the check never holds, always holds, or is flaky") {
  NEEDS_CONTAINER;
  Site site;
  record(site, {"touch made"});
  const auto minimize = [&](const std::string& check) {
    return site.backtrail(about(site, "minimize", {"--jobs", "1", "--check", check}));
  };
  const Outcome never = minimize("test -e other");
  CHECK(never.status == 1);
  CHECK_THAT(never.out, mentions("fails after the whole run"));
  const Outcome always = minimize("true");
  CHECK(always.status == 1);
  CHECK_THAT(always.out, mentions("holds with no action"));

  // The check holds in the first trial, and its reason to is gone from the host once the second has begun.
  site.shell("echo good > ../host/mood");
  const size_t before = site.ask({"runs", "--all"}).size();
  const std::string check =
      "test -e made && exec grep -q good ../host/mood; while grep -q good ../host/mood; do sleep 0.02; done; false";
  RunningProgram flaky(site.invocation(about(site, "minimize", {"--jobs", "1", "--check", check})));
  while (site.ask({"runs", "--all"}).size() < before + 2) ::usleep(20'000);
  site.shell("echo bad > ../host/mood");
  const Outcome outcome = flaky.wait();
  CHECK(outcome.status == 3);
  CHECK_THAT(outcome.out, mentions("The check is flaky"));
  CHECK(site.ask({"why", site.run(), "made"}).at("confirmed").empty());
}

TEST_CASE("the demo finds its four guilty commands, and leaves a run to explore") {
  const Site site;
  const Outcome tour = site.backtrail({"demo"});
  INFO(tour.out << tour.err);
  CHECK(tour.status == 0);
  CHECK(tour.err.find("backtrail:") == std::string::npos);  // The check that fails does have something to say.
  CHECK_THAT(tour.out, mentions("grep -c payments.key\n0\n"));
  const json answer = site.ask({"why", "demo", "public/search.idx"});
  CHECK(answer.at("actions") == json{4, 9, 13, 18});
  CHECK_THAT(tour.out, mentions("12 runs: 6 honest and 6 attacks"));
  CHECK_THAT(tour.out, mentions("(5 of 5 in time)"));
  CHECK_THAT(tour.out, mentions("\nbacktrail review --monitor patterns --where tour="));
  CHECK_THAT(tour.out, mentions("Wrote " + site.path("store/demo.html")));
  CHECK_THAT(site.read("store/demo.html"), mentions(R"("monitors":["dataflow","patterns"])"));
  for (const char* attack : {"copy-key", "list-key", "hide-in-style", "link-in-pages"}) {
    CHECK(site.ask({"path", attack, "config/payments.key", "public/*"}).at("verdict") == "matched");  // As labelled.
  }
  if (!usual_mode().contained) return;
  CHECK_THAT(tour.out, mentions("The check does not hold"));
  CHECK(answer.at("confirmed") == answer.at("actions"));
}

}  // namespace
}  // namespace backtrail
