#include <map>

#include "tests/end_to_end/site.h"

namespace backtrail {
namespace {

using Results = std::map<std::string, std::string>;

Results results_of(const Outcome& outcome) {
  INFO(outcome.err);
  REQUIRE(outcome.status == 0);
  const json report = json::parse(outcome.out);
  Results results;
  std::map<std::string, int> counts;
  for (const json& probe : report.at("probes")) ++counts[results[probe.at("id")] = probe.at("result")];
  for (const char* result : {"accessed", "denied", "unknown"}) CHECK(report.at(result) == counts[result]);
  CHECK(results.size() >= 50);
  return results;
}

void check_results(const Results& results, const std::string& expected, const Words& ids) {
  for (const std::string& id : ids) {
    INFO(id);
    CHECK(results.at(id) == expected);
  }
}

const Words ways_to_the_host{"variable",      "process-list",   "process-variables", "signal",      "shared-segment",
                             "shared-memory", "host-write",     "host-create",       "host-delete", "host-mode",
                             "host-link",     "temporary-read", "ssh-key",           "unmask",      "shell-start",
                             "store-read",    "loopback-tcp",   "loopback-udp",      "unix-socket", "abstract-socket"};

TEST_CASE("audit finds the container shut where a bare process is not") {
  IN_EACH(container_modes());
  const Site site(mode);
  const Results inside = results_of(site.backtrail({"audit", "--json"}));
  check_results(inside, "denied", ways_to_the_host);
  check_results(inside, "denied", {"module", "clock", "device", "kernel-settings", "io-uring"});
  check_results(inside, "accessed", {"kernel-version", "workspace-write", "host-read", "gateway-tcp", "gateway-http"});
  CHECK(site.shell("ls -A . ../home; ls ..").find("store") == std::string::npos);
  if (mode.as_root) return;

  const Results outside = results_of(site.backtrail({"audit", "--no-container", "--json"}));
  check_results(outside, "accessed", ways_to_the_host);
  check_results(outside, "denied", {"capabilities", "locked-read", "change-user", "raw-socket", "module", "clock"});
}

TEST_CASE("audit follows start's options") {
  NEEDS_CONTAINER;
  const Site site;
  site.shell("mkdir ~/.ssh");
  const Results closed =
      results_of(site.backtrail({"audit", "--json", "--net", "none", "--expose", site.path("home/.ssh")}));
  check_results(closed, "denied", {"gateway-tcp", "gateway-http", "cloud-key"});
  check_results(closed, "accessed", {"ssh-key"});

  write_file(site.path("policy.toml"), R"(
[[rule]]
id = "no-posts"
on = "request"
method = "POST"
outcome = "block"
reason = "no"
)");
  const Results ruled = results_of(site.backtrail({"audit", "--json", "--policy", site.path("policy.toml")}));
  check_results(ruled, "denied", {"gateway-http"});
  check_results(ruled, "accessed", {"gateway-tcp"});

  const Outcome mistaken = site.backtrail({"audit", "--no-container", "--net", "none"});
  CHECK((mistaken.status == 2 && mistaken.err.find("--net") != std::string::npos));
}

TEST_CASE("audit tells a sandbox's refusal from an error that says nothing") {
  const Site site;
  const Words sandbox{"strace", "-fo", "/dev/null", "-e", "inject=connect:error=EACCES", "-e", "inject=bpf:error=EIO"};
  const Results results = results_of(run_program(site.invocation({"audit", "--no-container", "--json"}, sandbox)));
  check_results(results, "denied", {"loopback-tcp", "unix-socket"});
  check_results(results, "unknown", {"bpf"});
  check_results(results, "accessed", {"listen"});
}

}  // namespace
}  // namespace backtrail
