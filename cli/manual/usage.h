// How a command is written down: in its help, in the manual page and for a shell's completion.
#pragma once

#include <string>
#include <vector>

#include "cli/command.h"

namespace backtrail {

constexpr std::string_view product_summary = "records what an AI agent's commands really did, traces it and replays it";

/// Its own, and those that every command takes.
std::vector<Parameter> parameters_of(const Command& command);
/// What Arguments knows it by.
std::string key_of(const Parameter& parameter);
bool is_named(const Parameter& parameter);

/// "RUN", "[N]", "--env K=V..." or "[-- ARGV...]".
std::string synopsis(const Parameter& parameter);
/// "backtrail show [OPTIONS] RUN N".
std::string usage_of(const Command& command);

}  // namespace backtrail
