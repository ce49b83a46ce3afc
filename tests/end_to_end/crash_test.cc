// What survives when backtrail's own processes are killed.
#include <fmt/core.h>
#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>

#include "base/text.h"
#include "tests/end_to_end/site.h"

namespace backtrail {
namespace {

/// The processes whose command line ends with `word`, each with its parent.
std::map<std::string, std::string> processes_ending_with(const std::string& word) {
  std::map<std::string, std::string> parents;
  for (const std::string& pid : list_directory(open_file("/proc", O_RDONLY).get())) {
    try {
      if (!read_file("/proc/" + pid + "/cmdline").ends_with('\0' + word + '\0')) continue;
      const std::string status = read_file("/proc/" + pid + "/stat");
      parents[pid] = split(std::string_view(status).substr(status.rfind(')')), ' ').at(2);
    } catch (const std::runtime_error&) {
      continue;  // It is no process, or has ended.
    }
  }
  return parents;
}

/// Kills the eldest such process alone, and waits until it is dead. `word` must be this test's own.
void kill_process_ending_with(const std::string& word) {
  const std::map<std::string, std::string> parents = processes_ending_with(word);
  std::vector<pid_t> eldest;
  for (const auto& [pid, parent] : parents) {
    if (!parents.contains(parent)) eldest.push_back(std::stoi(pid));
  }
  REQUIRE(eldest.size() == 1);
  const Fd life(static_cast<int>(::syscall(SYS_pidfd_open, eldest[0], 0)));
  REQUIRE(::kill(eldest[0], SIGKILL) == 0);
  pollfd death{.fd = life.get(), .events = POLLIN};
  REQUIRE(::poll(&death, 1, 60'000) == 1);
}

void kill_recorder(const Site& site) { kill_process_ending_with(std::string("supervise") + '\0' + site.run()); }

void kill_service(const Site& site) { kill_process_ending_with(site.path("store")); }

/// Action N prints N, and copies file N-1 to file N with one more line.
void take_steps(const Site& site, int first, int last) {
  for (int step = first; step <= last; ++step) {
    site.act(fmt::format("{{ cat file{0}; echo {1}; }} > file{1}; echo {1}", step - 1, step));
  }
}

void check_steps(const Site& site, int last) {
  CHECK(site.backtrail({"verify"}).status == 0);
  site.backtrail({"checkout", site.run(), site.path("state"), "--at", std::to_string(last)});
  for (int step = 1; step <= last; ++step) {
    const json action = site.show(step);
    CHECK(action["exit_code"] == 0);
    CHECK(action["stdout"]["text"] == fmt::format("{}\n", step));
    CHECK(site.read(fmt::format("state/file{}", step)) == site.read(fmt::format("project/file{}", step)));
  }
  CHECK(site.flow("file0", fmt::format("file{}", last)) == "possible");
}

TEST_CASE("every action that had returned survives the death of the recorder and the service") {
  IN_EACH(every_mode());
  Site site(mode);
  site.shell("echo 0 > file0");
  site.start();
  take_steps(site, 1, 5);
  RunningProgram in_flight(
      site.action("exec 9> lock; flock 9; setsid sleep 600 & echo ready; while :; do date >> busy; done"));
  REQUIRE(in_flight.prints("ready"));
  kill_recorder(site);
  kill_service(site);

  const Outcome outcome = in_flight.wait();
  CHECK(outcome.status == 125);
  CHECK_THAT(outcome.err, mentions("has died"));
  site.shell("flock -w 60 lock true");  // Its processes hold this for as long as they live.
  CHECK(site.ask({"runs"})[0]["state"] == "interrupted");
  check_steps(site, 5);
  const json log = site.log();
  REQUIRE(log.size() == 6);
  CHECK(log[5]["ending"] == nullptr);
  CHECK_THAT(site.attempt("true").err, mentions("was interrupted"));

  const std::string litter = "store/sessions/" + site.run();
  site.start();
  CHECK_FALSE(site.has(litter));
}

TEST_CASE("the death of the service alone loses nothing") {
  IN_EACH(every_mode());
  Site site(mode);
  site.shell("echo 0 > file0");
  site.start();
  take_steps(site, 1, 2);
  kill_service(site);
  take_steps(site, 3, 4);
  RunningProgram in_flight(site.action("cp file4 file5; echo 5; " + await_file("go")));
  REQUIRE(in_flight.prints("5"));
  kill_service(site);
  site.shell("touch go");
  CHECK(in_flight.wait().status == 0);
  site.stop();
  CHECK(site.ask({"runs"})[0]["state"] == "sealed");
  check_steps(site, 5);
  site.check_checkout();
}

TEST_CASE("a run whose store is deleted ends, with all its processes") {
  Site site;
  site.start();
  site.act("exec 9> lock; flock 9; setsid sleep 600 &");
  site.shell("chmod -R u+rwX ../store; rm -r ../store; flock -w 60 lock true");
  CHECK_FALSE(site.has("store"));
}

}  // namespace
}  // namespace backtrail
