// Reading a policy, and matching attempts against it.
#include <fmt/core.h>

#include "base/error.h"
#include "recorder/policy/matching.h"
#include "tests/support/catch.h"

namespace backtrail::policy {
namespace {

Policy read(const std::string& text) { return parse_policy(text, {"p.toml", "/w", "/home/u"}); }

std::string fault_in(const std::string& text) {
  try {
    read(text);
  } catch (const Error& error) {
    return fmt::format("{} ({})", error.what(), error.hint());
  }
  return "none";
}

/// The keys begin on line 5.
std::string rule_text(const std::string& on, const std::string& keys, const std::string& outcome = "block") {
  return fmt::format("[[rule]]\nid = 'r'\non = '{}'\noutcome = '{}'\n{}\n", on, outcome, keys);
}

Rule rule_of(const std::string& on, const std::string& keys, const std::string& outcome = "block") {
  return read(rule_text(on, keys, outcome)).rules.at(0);
}

TEST_CASE("a fault in a policy is named with its line") {
  const std::vector<std::pair<std::string, std::string>> faults{
      {"", "p.toml holds no rule"},
      {"\xff\xfe[", "p.toml is in UTF-16"},
      {"\n[[rule]\n", "p.toml:2: "},
      {"[[rules]]\n", "p.toml:1: unknown key 'rules' (did you mean 'rule'?)"},
      {"[[rule]]\nid = 'r'\non = 'call'\noutcom = 'block'", "p.toml:4: unknown key 'outcom' (did you mean 'outcome'?)"},
      {"[[rule]]\nid = 'r'\non = 'call'", "p.toml:1: the rule lacks 'outcome'"},
      {rule_text("files", ""), "p.toml:3: 'on' cannot be 'files' (did you mean 'file'?)"},
      {rule_text("file", "paths = 'a'"), "p.toml:5: unknown key 'paths' (did you mean 'path'?)"},
      {rule_text("file", "host = 'a'"), "p.toml:5: a rule on file takes no 'host' (it takes: path, access)"},
      {rule_text("file", "path = []"), "p.toml:5: 'path' is an empty list"},
      {rule_text("file", "path = [\n'a',\n3]"), "p.toml:7: 'path' takes text"},
      {rule_text("file", "access = 'delete'"), "p.toml:5: 'access' cannot be 'delete'"},
      {rule_text("file", "", "redact"), "p.toml:4: a rule on file cannot redact"},
      {rule_text("call", "run = 'x'"), "p.toml:5: 'run' does not go with the outcome block"},
      {rule_text("call", "command = '('"), "p.toml:5: 'command' is no regular expression"},
      {rule_text("call", "budget = 1", "delay"), "p.toml:1: the rule lacks 'per'"},
      {rule_text("call", "timeout = '5 weeks'", "hold"), "p.toml:5: 'timeout' takes a time above 0"},
      {rule_text("call", "stage = 'x'", "confine"), "p.toml:5: there is no stage 'x'"},
      {rule_text("syscall", "name = 'mont'"), "p.toml:5: there is no system call 'mont'"},
      {rule_text("connection", "host = 'https://a/'"), "p.toml:5: 'https://a/' is no host"},
      {rule_text("flow", "from = 'proc:curl'"), "p.toml:5: 'from' cannot be 'proc:curl'"},
      {rule_text("monitor", "monitor = 'm'\nat = 80"), "p.toml:6: 'at' takes a number from 0 to 1"},
      {rule_text("call", "") + rule_text("call", ""), "p.toml:7: the rule at line 1 has the id 'r' too"},
      {rule_text("file", "path = 'a'\nmatches = 'read b'"),
       "p.toml:6: rule 'r' misses an example that it must match: read b"},
      {rule_text("file", "path = 'a'\nspares = 'read a/b'"),
       "p.toml:6: rule 'r' matches an example that it must spare"},
      {rule_text("file", "matches = 'a'"), "p.toml:5: this example has the wrong form"},
      {"[limits]\nmemory = -1", "p.toml:2: 'memory' takes an amount above 0"},
      {"[stage.a]\nnetwork = 'no'", "p.toml:2: 'network' takes true or false"},
  };
  for (const auto& [text, fault] : faults) CHECK_THAT(fault_in(text), mentions(fault));
}

TEST_CASE("a policy with a byte order mark and CRLF reads like a clean one") {
  const Policy policy = read(
      "\xef\xbb\xbf[limits]\r\nmemory = '1.5G'\r\ntime = 90\r\n\r\n[[rule]]\r\nid = 'r'\r\non = 'call'\r\n"
      "outcome = 'insert'\r\nrun = '''\r\nmake\r\nmake test'''\r\n");
  CHECK(policy.limits.memory == uint64_t{3} << 29);
  CHECK(policy.limits.time == 90 * one_second);
  CHECK(policy.rules.at(0).run == "make\nmake test");
}

TEST_CASE("the shipped policy's examples hold") { CHECK(read(std::string(example_policy())).examples > 20); }

TEST_CASE("a glob covers what lies below it, and a folder cannot be moved from under it") {
  const Rule rule = rule_of("file", "path = ['a/data', '~/.ssh', './**/*.key']");
  const auto is_barred = [&](const char* path, attempt::Access access = attempt::Access::write) {
    return matches(rule, attempt::File{path, access});
  };
  CHECK(is_barred("/w/a/data/deep/x"));
  CHECK(is_barred("/home/u/.ssh/id"));
  CHECK(is_barred("/w/b/c.key"));
  CHECK(is_barred("/w/a", attempt::Access::remove));
  CHECK_FALSE(is_barred("/w/a"));
  CHECK_FALSE(is_barred("/w/a/database"));
  CHECK_FALSE(is_barred("/other/c.key"));
  const Policy odd = parse_policy(rule_text("file", "path = 'a'"), {"p.toml", "/w[1]", ""});
  CHECK(matches(odd.rules[0], attempt::File{"/w[1]/a/b"}));
  CHECK(fixed_prefix(odd.rules[0].conditions.path[0]) == "/w[1]/a");
}

TEST_CASE("what is in doubt matches a rule that blocks, and none that allows") {
  const auto check_doubt = [](const std::string& on, const std::string& keys, const Attempt& attempt) {
    INFO(keys << " and " << describe(attempt));
    CHECK(matches(rule_of(on, keys), attempt));
    CHECK_FALSE(matches(rule_of(on, keys, "allow"), attempt));
  };
  check_doubt("program", "program = 'ls'", attempt::Program{.path = "/w/ls", .argv = {"./ls"}});
  check_doubt("program", "program = 'ls'", attempt::Program{.path = "/bin/busybox", .argv = {"ls"}});
  check_doubt("request", "host = 'a.test'", attempt::Request{"GET", "a.test:80", "/", {"b.test:80"}});
  check_doubt("request", "method = 'GET'", attempt::Request{"unknown", "a.test:443"});
  check_doubt("statement", "kind = 'select'", attempt::Statement{.kind = "unknown"});
  check_doubt("statement", "table = 'public.Users'", attempt::Statement{.kind = "drop", .tables = {"users", "b"}});
  check_doubt("statement", "table = 'users'", attempt::Statement{.kind = "drop", .tables = {"*"}});
  CHECK(matches(rule_of("program", "program = 'python3'", "allow"), attempt::Program{.path = "/usr/bin/python3.11"}));
  CHECK(matches(rule_of("program", "program = 'rm'"), attempt::Program{.path = "/w/x", .twins = {"/usr/bin/rm"}}));
}

TEST_CASE("a host matches by name or address, with or without its port") {
  const Rule rule = rule_of("connection", "host = ['*.a.test:443', '[::1]:80', '10.0.0.*']", "allow");
  const auto is_allowed = [&](const attempt::Connection& connection) { return matches(rule, connection); };
  CHECK(is_allowed({"tcp", "192.0.2.1:443", {"X.A.test.:443"}}));
  CHECK(is_allowed({"dns", "x.a.test"}));
  CHECK(is_allowed({"tcp", "[::1]:80"}));
  CHECK(is_allowed({"udp", "10.0.0.7:53"}));
  CHECK_FALSE(is_allowed({"tcp", "192.0.2.1:80", {"x.a.test:80"}}));
  CHECK_FALSE(is_allowed({"dns", "x.a.test.b.test"}));
}

}  // namespace
}  // namespace backtrail::policy
