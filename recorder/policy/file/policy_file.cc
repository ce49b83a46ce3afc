#include <algorithm>

#include "base/text.h"
#include "recorder/container/masks.h"
#include "recorder/policy/file/rule_reader.h"

namespace backtrail::policy {
namespace {

Limits read_limits(const Section& section) {
  section.allow_only(split("memory processes time output", ' '));
  return {section.amount("memory"), section.amount("processes"), section.duration("time"), section.amount("output")};
}

Stage read_stage(const Section& section) {
  section.allow_only(split("network read write hide", ' '));
  Stage stage{.network = section.flag("network", true), .hide = section.paths("hide")};
  if (section.has("read")) stage.read = section.paths("read");
  if (section.has("write")) stage.write = section.paths("write");
  return stage;
}

void add_defaults(const Section& section, std::vector<Rule>& rules) {
  using enum attempt::Access;
  section.allow_only(split("call program read write connection request statement", ' '));
  for (const std::string_view key : section.keys()) {
    const auto outcome = static_cast<Outcome>(section.choice(key, section.text(key), Words(outcome_names).first(3)));
    if (outcome == Outcome::allow) continue;
    Rule& rule = rules.emplace_back(Rule{.id = std::string(default_rule),
                                         .line = section.line(),
                                         .on = On::file,
                                         .outcome = outcome,
                                         .reason = "no rule allows it",
                                         .timeout = 300 * one_second});
    if (key != "read" && key != "write") {
      rule.on = static_cast<On>(std::ranges::find(on_names, key) - on_names.begin());
      continue;
    }
    rule.conditions.access = key == "read" ? std::vector{read} : std::vector{write, create, remove, attributes};
    rule.exceptions = {{.path = {"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty",
                                 "/dev/ptmx", "/dev/pts"},
                        .are_granting = true}};
  }
}

/// A stored run must replay under its policy, even if that would be turned down today.
enum class Scrutiny { of_new_file, of_stored_text };

void add_rule(const Section& section, Scrutiny scrutiny, Policy& policy) {
  Rule rule = read_rule(section);
  if (scrutiny == Scrutiny::of_new_file) check_globs(section);
  if (const auto same = std::ranges::find(policy.rules, rule.id, &Rule::id); same != policy.rules.end()) {
    section.fail("id", fmt::format("the rule at line {} has the id '{}' too", same->line, rule.id), "rename one");
  }
  if (rule.outcome == Outcome::confine && !policy.stages.contains(rule.stage)) {
    section.fail("stage", fmt::format("there is no stage '{}'", rule.stage), fmt::format("add [stage.{}]", rule.stage));
  }
  policy.examples += try_examples(rule, section);
  policy.rules.push_back(std::move(rule));
}

Policy read_policy(std::string_view text, const Places& places, Scrutiny scrutiny) {
  const toml::table table =
      TomlFile(places.file).parse(text, "a policy is TOML in UTF-8; put regular expressions in 'single quotes'");
  const Section top(table, places);
  top.allow_only(split("rule defaults limits stage transaction", ' '));
  if (table.empty()) throw Error(places.file + " holds no rule", "`backtrail policy example` prints one to start from");
  Policy policy{.workspace = places.workspace};
  if (const std::optional<Section> limits = top.section("limits")) policy.limits = read_limits(*limits);
  if (const std::optional<Section> stages = top.section("stage")) {
    for (const std::string_view name : stages->keys()) {
      const Section stage = stages->section(name).value();
      policy.stages.emplace(name, read_stage(stage));
      if (scrutiny == Scrutiny::of_new_file) check_globs(stage);
    }
  }
  if (const std::optional<Section> transaction = top.section("transaction")) {
    transaction->allow_only(split("atomic validator", ' '));
    policy.transaction = {transaction->flag("atomic", false), transaction->text("validator")};
  }
  for (const Section& section : top.sections("rule")) add_rule(section, scrutiny, policy);
  if (const std::optional<Section> defaults = top.section("defaults")) add_defaults(*defaults, policy.rules);
  return policy;
}

}  // namespace

Policy parse_policy(std::string_view text, const Places& places) {
  return read_policy(text, places, Scrutiny::of_new_file);
}

Policy policy_of(const RunSetting& setting) {
  return read_policy(setting.policy, {"the policy", setting.workspace, recorder::variable(setting, "HOME")},
                     Scrutiny::of_stored_text);
}

}  // namespace backtrail::policy
