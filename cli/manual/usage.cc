#include "cli/manual/usage.h"

#include <fmt/core.h>

namespace backtrail {

std::vector<Parameter> parameters_of(const Command& command) {
  std::vector<Parameter> parameters = command.parameters;
  parameters.push_back(
      option("--store", "DIR", "The store (default: $BACKTRAIL_STORE, else $XDG_DATA_HOME/backtrail)"));
  return parameters;
}

std::string key_of(const Parameter& parameter) { return parameter.name.substr(parameter.name.rfind(',') + 1); }

bool is_named(const Parameter& parameter) {
  return parameter.kind == Parameter::Kind::flag || parameter.kind == Parameter::Kind::option;
}

std::string synopsis(const Parameter& parameter) {
  std::string text = parameter.kind == Parameter::Kind::trailing ? "-- " + parameter.name : parameter.name;
  if (parameter.kind == Parameter::Kind::option) text += ' ' + parameter.value_name;
  if (parameter.repeated && !text.ends_with("...")) text += "...";
  return parameter.required || is_named(parameter) ? text : '[' + text + ']';
}

std::string usage_of(const Command& command) {
  std::string usage = fmt::format("backtrail {} [OPTIONS]", command.name);
  for (const Parameter& parameter : command.parameters) {
    if (!is_named(parameter)) usage += ' ' + synopsis(parameter);
  }
  return usage;
}

}  // namespace backtrail
