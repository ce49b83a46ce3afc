#include "cli/policy/checkpoints.h"

#include <algorithm>

#include "cli/terminal.h"
#include "recorder/policy/arbiter.h"
#include "recorder/policy/matching.h"
#include "recorder/session/client.h"
#include "store/store.h"

namespace backtrail {
namespace {

bool is_standing_guidance(const policy::Rule& rule) {
  return rule.on == policy::On::prompt && rule.outcome == policy::Outcome::guide && !rule.conditions.text &&
         rule.exceptions.empty() && rule.unless_after.empty();
}

bool runs_an_agent(Integration integration) {
  return integration == Integration::agent || integration == Integration::hooked_agent;
}

/// Empty if the rule can be enforced.
std::string_view why_idle(const policy::Rule& rule, Integration integration, bool is_prompt_given) {
  const bool is_mcp = integration == Integration::tool_server || integration == Integration::tool_proxy;
  if (rule.outcome == policy::Outcome::confine && integration == Integration::tool_proxy)
    return "a server's calls share one process, and so its rights";
  if (rule.on == policy::On::prompt) {
    if (integration == Integration::tool_server && is_standing_guidance(rule)) return {};
    if (is_mcp) return "an MCP server does not see the prompt";
    return is_prompt_given || integration == Integration::hooked_agent ? "" : "no prompt was given with --prompt";
  }
  if (rule.on != policy::On::output || rule.outcome == policy::Outcome::allow) return {};
  const policy::Globs& tools = rule.conditions.tool;
  const bool covers_answer = policy::meets({.tool = tools, .command = rule.conditions.command},
                                           policy::attempt::Output{.tool = policy::attempt::answer_tool});
  const bool covers_tools = tools != policy::Globs{policy::attempt::answer_tool};
  if (!runs_an_agent(integration)) return covers_tools ? "" : "there is no agent here whose answer could be seen";
  if (!covers_tools) return {};
  return covers_answer ? "it holds for the agent's answer, but the agent reads its tools' output directly"
                       : "the agent reads its tools' output directly";
}

}  // namespace

void warn_of_idle_rules(const RunSetting& setting, Integration integration, bool is_prompt_given) {
  if (setting.policy.empty()) return;
  const policy::Policy policy = policy::policy_of(setting);
  for (const policy::Rule& rule : policy.rules) {
    const std::string_view cause = why_idle(rule, integration, is_prompt_given);
    if (!cause.empty()) complain(fmt::format("the policy's rule '{}' cannot be enforced here: {}", rule.id, cause));
  }
  if (runs_an_agent(integration) && (policy.transaction.atomic || !policy.transaction.validator.empty())) {
    complain(
        "the policy's [transaction] cannot be enforced here: the agent learns of a command's end before it could be "
        "validated or undone",
        "`backtrail rollback` undoes actions afterwards");
  }
}

void report_own_refusals(const std::string& store_directory, const std::string& run) {
  constexpr size_t most_listed = 10;
  Store store(store_directory);
  if (store.find_run(run).start.setting.policy.empty()) return;
  size_t count = 0;
  store.read_events(run, [&](const Event& event) {
    const auto* decided = event.as<event::Decided>();
    const bool is_own = event.author.action == 0 && event.author.process != 0;
    if (decided != nullptr && is_own && policy::is_refusal(decided->ruling) && ++count <= most_listed)
      complain("the agent's own process was " + policy::explain(*decided));
  });
  if (count > most_listed) complain(fmt::format("`backtrail log {}` lists {} more", run, count - most_listed));
}

std::string standing_guidance(const RunSetting& setting) {
  if (setting.policy.empty()) return {};
  std::string guidance;
  for (const policy::Rule& rule : policy::policy_of(setting).rules) {
    if (is_standing_guidance(rule)) guidance += '\n' + rule.guidance;
  }
  return guidance;
}

bool has_output_rules(const RunSetting& setting) {
  return !setting.policy.empty() && policy::policy_of(setting).has_rule_on(policy::On::output);
}

std::optional<std::string> screened_prompt(const recorder::Session& session, const std::string& prompt) {
  recorder::Verdict verdict = recorder::screen_text(session.store(), session.run(), recorder::TextKind::prompt, prompt);
  if (!verdict.is_refused) return std::move(verdict.text);
  complain(verdict.text);
  return std::nullopt;
}

}  // namespace backtrail
