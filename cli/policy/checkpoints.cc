#include "cli/policy/checkpoints.h"

#include <algorithm>

#include "cli/terminal.h"
#include "recorder/policy/matching.h"
#include "recorder/session/client.h"

namespace backtrail {
namespace {

bool is_standing_guidance(const policy::Rule& rule) {
  return rule.on == policy::On::prompt && rule.outcome == policy::Outcome::guide && !rule.conditions.text &&
         rule.exceptions.empty() && rule.unless_after.empty();
}

/// Empty if the rule can be enforced.
std::string_view why_idle(const policy::Rule& rule, Integration integration, bool is_prompt_given) {
  const bool is_mcp = integration == Integration::tool_server || integration == Integration::tool_proxy;
  const bool is_agent = integration == Integration::agent || integration == Integration::hooked_agent;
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
  if (!is_agent) return covers_tools ? "" : "there is no agent here whose answer could be seen";
  if (!covers_tools) return {};
  return covers_answer ? "it holds for the agent's answer, but the agent reads its tools' output directly"
                       : "the agent reads its tools' output directly";
}

}  // namespace

void warn_of_idle_rules(const RunSetting& setting, Integration integration, bool is_prompt_given) {
  if (setting.policy.empty()) return;
  for (const policy::Rule& rule : policy::policy_of(setting).rules) {
    const std::string_view cause = why_idle(rule, integration, is_prompt_given);
    if (!cause.empty()) complain(fmt::format("the policy's rule '{}' cannot be enforced here: {}", rule.id, cause));
  }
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
