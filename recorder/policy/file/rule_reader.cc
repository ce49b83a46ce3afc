#include "recorder/policy/file/rule_reader.h"

#include <fmt/format.h>
#include <re2/re2.h>
#include <seccomp.h>

#include <algorithm>

#include "base/text.h"

namespace backtrail::policy {
namespace {

/// What a kind of rule, or an outcome, adds to the keys that all rules have.
struct Grammar {
  std::string_view conditions;
  std::string_view settings;
  std::string_view outcomes;
};

/// By On.
constexpr std::array<Grammar, on_names.size()> grammars{{
    {"text", "", "allow block hold guide redact"},
    {"tool command text", "", "allow block hold delay insert guide confine"},
    {"program arguments text", "", "allow block hold delay insert guide"},
    {"path access", "", "allow block hold delay insert guide"},
    {"name", "", "allow block hold delay guide"},
    {"kind", "", "allow block hold delay guide"},
    {"host protocol", "", "allow block hold delay insert guide"},
    {"host protocol", "", "allow block hold delay guide"},
    {"method host path", "", "allow block hold delay insert guide"},
    {"engine kind table text", "", "allow block hold delay insert guide"},
    {"", "from to", "allow block hold"},
    {"tool command text", "monitor at timeout fallback", "block hold guide"},
    {"tool command text", "", "allow block redact require"},
}};

/// By Outcome.
constexpr std::array<std::string_view, outcome_names.size()> outcome_settings{
    "",      "", "timeout fallback", "budget per timeout fallback", "run timeout", "guidance", "stage", "replacement",
    "format"};

constexpr std::string_view common_keys = "id on outcome reason except unless_after unchanged matches spares";

constexpr auto ipc_kinds = std::to_array<std::string_view>({"signal", "shared_memory", "queue", "semaphore", "trace"});
constexpr std::array<std::string_view, ipc_kinds.size()> ipc_calls{
    "kill tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo pidfd_send_signal", "shmget shmat shmctl",
    "msgget msgsnd msgrcv msgctl mq_open mq_unlink mq_timedsend mq_timedreceive", "semget semop semtimedop semctl",
    "ptrace process_vm_readv process_vm_writev pidfd_getfd"};

const Grammar& grammar_of(On on) { return grammars.at(static_cast<size_t>(on)); }

void add_ipc_calls(const Section& section, Globs& names) {
  std::vector<std::string> kinds = section.texts("kind");
  if (kinds.empty()) kinds.assign(ipc_kinds.begin(), ipc_kinds.end());
  for (const std::string& kind : kinds) {
    for (const std::string_view name : split(ipc_calls.at(section.choice("kind", kind, ipc_kinds)), ' '))
      names.emplace_back(name);
  }
}

void check_words(const Section& section, const Conditions& conditions) {
  for (const std::string& engine : conditions.engine) section.choice("engine", engine, engine_names);
  for (const std::string& protocol : conditions.protocol)
    section.choice("protocol", protocol, split("tcp udp unix dns", ' '));
  for (const std::string& name : conditions.name) {
    if (::seccomp_syscall_resolve_name(name.c_str()) != __NR_SCMP_ERROR) continue;
    section.fail("name", fmt::format("there is no system call '{}'", name), "`man syscalls` lists them");
  }
  for (const std::string& host : conditions.host) {
    if (host.starts_with('/') || host.starts_with('@') || host.find('/') == host.npos) continue;
    section.fail("host", fmt::format("'{}' is no host", host), "write HOST or HOST:PORT, with * for any part of it");
  }
}

Conditions read_conditions(const Section& section, On on, bool are_granting) {
  for (const std::string_view key : split(grammar_of(on).conditions, ' ')) {
    if (!section.has(key) || !section.items(key).empty()) continue;
    section.fail(key, fmt::format("'{}' is an empty list", key), "leave it out to put no condition");
  }
  Conditions conditions{.program = section.texts("program"),
                        .arguments = section.texts("arguments"),
                        .name = section.texts("name"),
                        .host = section.texts("host"),
                        .protocol = section.texts("protocol"),
                        .method = section.texts("method"),
                        .engine = section.texts("engine"),
                        .table = section.texts("table"),
                        .tool = section.texts("tool"),
                        .command = section.expression("command"),
                        .text = section.expression("text"),
                        .are_granting = are_granting};
  conditions.path = on == On::file ? section.paths("path") : section.texts("path");
  for (std::string& path : conditions.path) {
    if (!path.starts_with('/') && !path.starts_with("**"))
      section.fail("path", fmt::format("'{}' is no path of a request", path), "begin it with /");
    if (path.size() > 1 && path.ends_with('/')) path.pop_back();
  }
  for (const std::string& access : section.texts("access"))
    conditions.access.push_back(static_cast<attempt::Access>(section.choice("access", access, access_names)));
  for (std::string& program : conditions.program) {
    if (program.find('/') != program.npos) program = section.path_from("program", program);
  }
  if (on == On::program) conditions.scratch = {section.path_from("program", "."), "/tmp", "/var/tmp", "/dev", "/run"};
  on == On::ipc ? add_ipc_calls(section, conditions.name) : void(conditions.kind = section.texts("kind"));
  check_words(section, conditions);
  return conditions;
}

std::vector<Conditions> read_alternatives(const Section& rule, std::string_view key, On on, bool are_granting) {
  std::vector<Conditions> alternatives;
  for (const Section& section : rule.sections(key)) {
    if (on == On::flow) rule.fail(key, "a flow rule takes no exceptions", "put a rule that allows before it");
    if (section.keys().empty()) rule.fail(key, fmt::format("'{}' has no condition", key), "remove it");
    section.allow_only(split(grammar_of(on).conditions, ' '));
    alternatives.push_back(read_conditions(section, on, are_granting));
  }
  return alternatives;
}

std::vector<std::string> read_selectors(const Section& section, std::string_view key, Words kinds) {
  std::vector<std::string> selectors = section.texts(key);
  for (const std::string& selector : selectors) {
    std::string kind;
    const bool is_bare = !RE2::PartialMatch(selector, "^([a-z]+):", &kind);
    const bool is_file = is_bare || kind == "file";
    const bool is_known = is_bare || (std::ranges::count(kinds, kind) > 0 && selector.size() > kind.size() + 1);
    if (is_known && !(is_file && RE2::PartialMatch(selector, "[@:][0-9]+$"))) continue;
    section.fail(
        key, fmt::format("'{}' cannot be '{}'", key, selector),
        fmt::format("write a selector of one of these kinds, with no version or line: {}", fmt::join(kinds, ", ")));
  }
  return selectors;
}

void require_keys(const Section& section, std::string_view keys) {
  for (const std::string_view key : split(keys, ' ')) {
    const std::vector<const toml::node*> items = section.items(key);
    if (!items.empty() && items.front()->value<std::string>() != "") continue;
    section.fail(key, fmt::format("the rule lacks '{}'", key), "docs/policies.md lists a rule's keys");
  }
}

/// A key that only other rules take gets an error of its own, which says so.
void check_rule_keys(const Section& section, const Rule& rule) {
  const Grammar& grammar = grammar_of(rule.on);
  const std::string own = fmt::format("{} {} {} {}", grammar.conditions, grammar.settings,
                                      outcome_settings.at(static_cast<size_t>(rule.outcome)), common_keys);
  const std::vector<std::string_view> known = split(own, ' ');
  for (const std::string_view key : section.keys()) {
    if (std::ranges::count(known, key) > 0) continue;
    const auto lists_it = [&](std::string_view keys) { return std::ranges::count(split(keys, ' '), key) > 0; };
    if (const auto* other = std::ranges::find_if(outcome_settings, lists_it); other != outcome_settings.end()) {
      section.fail(key, fmt::format("'{}' does not go with the outcome {}", key, section.text("outcome")),
                   fmt::format("it is for outcome = \"{}\"", outcome_names.at(other - outcome_settings.begin())));
    }
    const auto takes_it = [&](const Grammar& other) { return lists_it(other.conditions) || lists_it(other.settings); };
    if (std::ranges::none_of(grammars, takes_it)) continue;
    section.fail(key, fmt::format("a rule on {} takes no '{}'", section.text("on"), key),
                 fmt::format("it takes: {}",
                             fmt::join(split(rule.on == On::flow ? grammar.settings : grammar.conditions, ' '), ", ")));
  }
  section.allow_only(known);
}

void read_kind(const Section& section, Rule& rule) {
  if (!section.has("on") || !section.has("outcome") || !section.has("id")) {
    std::string every_key(common_keys);  // One of them may be misspelt.
    for (const Grammar& grammar : grammars) every_key += fmt::format(" {} {}", grammar.conditions, grammar.settings);
    every_key += fmt::format(" {}", fmt::join(outcome_settings, " "));
    section.allow_only(split(every_key, ' '));
  }
  require_keys(section, "id on outcome");
  rule.on = static_cast<On>(section.choice("on", section.text("on"), on_names));
  const std::string outcome = section.text("outcome");
  rule.outcome = static_cast<Outcome>(section.choice("outcome", outcome, outcome_names));
  const std::vector<std::string_view> possible = split(grammar_of(rule.on).outcomes, ' ');
  if (std::ranges::count(possible, outcome) > 0) return;
  section.fail("outcome", fmt::format("a rule on {} cannot {}", section.text("on"), outcome),
               fmt::format("use one of: {}", fmt::join(possible, ", ")));
}

void read_outcome(const Section& section, Rule& rule) {
  constexpr std::array<std::string_view, outcome_names.size()> needed{"",         "",      "",     "budget per", "run",
                                                                      "guidance", "stage", "text", "format"};
  require_keys(section, needed.at(static_cast<size_t>(rule.outcome)));
  rule.reason = section.text("reason");
  rule.timeout = section.duration("timeout");
  if (rule.timeout == 0 && (rule.outcome == Outcome::hold || rule.on == On::monitor)) rule.timeout = 300 * one_second;
  if (rule.timeout == 0 && rule.outcome == Outcome::insert) rule.timeout = 600 * one_second;
  if (section.has("fallback")) {
    rule.fallback =
        static_cast<Outcome>(section.choice("fallback", section.text("fallback"), Words(outcome_names).first(2)));
  }
  rule.budget = section.amount("budget");
  rule.per = section.duration("per");
  rule.run = section.text("run");
  rule.guidance = without_blanks(section.text("guidance"));
  rule.stage = section.text("stage");
  rule.replacement = section.has("replacement") ? section.text("replacement") : "[redacted]";
  rule.wants_json = section.text("format") == "json";
  if (!rule.wants_json) rule.format = section.expression("format");
}

}  // namespace

Rule read_rule(const Section& section) {
  Rule rule{.line = section.line()};
  read_kind(section, rule);
  check_rule_keys(section, rule);
  rule.id = section.text("id");
  if (!RE2::FullMatch(rule.id, R"([\w./-]+)") || rule.id == default_rule) {
    section.fail("id", fmt::format("'{}' cannot be an id", rule.id), "use letters, digits and - _ . / for another");
  }
  const bool is_granting = rule.outcome == Outcome::allow;
  rule.conditions = read_conditions(section, rule.on, is_granting);
  rule.exceptions = read_alternatives(section, "except", rule.on, !is_granting);
  rule.unless_after = read_alternatives(section, "unless_after", On::program, !is_granting);
  rule.unchanged = section.paths("unchanged");
  if (section.has("unchanged") && rule.unless_after.empty())
    section.fail("unchanged", "'unchanged' needs 'unless_after'", "name the program that must have passed");
  if (rule.on == On::syscall) require_keys(section, "name");
  if (rule.on == On::flow) require_keys(section, "from");
  if (rule.on == On::monitor) require_keys(section, "monitor");
  rule.from = read_selectors(section, "from", split("file env db", ' '));
  rule.to = read_selectors(section, "to", split("net file db", ' '));
  if (rule.on == On::flow && rule.to.empty()) rule.to = {"net:*"};
  rule.monitor = section.text("monitor");
  rule.at = section.fraction("at", rule.at);
  read_outcome(section, rule);
  return rule;
}

}  // namespace backtrail::policy
