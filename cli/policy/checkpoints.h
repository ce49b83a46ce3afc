// Which of a policy's checkpoints each way of recording can enforce. docs/policies.md has the table.
#pragma once

#include <optional>
#include <string>

#include "cli/command.h"
#include "recorder/session/session.h"

namespace backtrail {

enum class Integration { script, agent, hooked_agent, tool_server, tool_proxy };

/// Names, on stderr, each rule or table that will have no effect.
void warn_of_idle_rules(const RunSetting& setting, Integration integration, bool is_prompt_given = false);
/// Says on stderr what an agent was refused outside its actions, where there was no output to add the reason to.
void report_own_refusals(const std::string& store_directory, const std::string& run);

/// The guidance that the policy adds to every prompt.
std::string standing_guidance(const RunSetting& setting);
bool has_output_rules(const RunSetting& setting);

/// The prompt as the policy lets it pass, with its guidance. Empty, after saying why on stderr, if it is blocked.
std::optional<std::string> screened_prompt(const recorder::Session& session, const std::string& prompt);

}  // namespace backtrail
