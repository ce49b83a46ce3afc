// From words to a call of a handler. The only file that knows CLI11.
#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <csignal>

#include "base/error.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/manual/usage.h"
#include "cli/terminal.h"

namespace backtrail {
namespace {

using Kind = Parameter::Kind;
using Words = std::vector<std::string>;

constexpr const char* overview_hint = "run `backtrail --help` for the list of commands";

void print_example(std::string_view example) {
  print("\nExample:\n");
  for (const std::string_view line : split(example, '\n')) print("  {}\n", line);
}

void print_overview(const std::vector<Command>& commands) {
  print("backtrail {}.\n\n", product_summary);
  print("Usage: backtrail [--store DIR] COMMAND ...\n       backtrail COMMAND --help\n       backtrail --version\n\n");
  Table table;
  for (const Command& command : commands) {
    if (!command.hidden) table.add({"  " + command.name, command.summary});
  }
  print("Commands:\n{}", table.render());
  print_example("backtrail demo");
}

Error misuse(const Command& command, const std::string& cause) {
  return Error(cause, fmt::format("write {}; `backtrail {} --help` says more", usage_of(command), command.name));
}

void print_help(const Command& command) {
  Table table;
  for (const Parameter& parameter : parameters_of(command)) table.add({"  " + synopsis(parameter), parameter.help});
  print("{}.\n\nUsage: {}\n\n{}", command.summary, usage_of(command), table.render());
  if (!command.details.empty()) print("\n{}\n", command.details);
  print_example(command.example);
}

/// Removes the first word that is neither `--store` nor its value, and returns it.
std::string take_command_name(Words& words) {
  size_t at = 0;
  while (at < words.size() && (words[at] == "--store" || words[at].starts_with("--store="))) {
    at += words[at] == "--store" ? 2 : 1;
  }
  if (at >= words.size()) throw Error("no command was given", overview_hint);
  std::string name = std::move(words[at]);
  words.erase(words.begin() + static_cast<ptrdiff_t>(at));
  return name;
}

const Command& find_command(const std::vector<Command>& commands, const std::string& name) {
  const auto found = std::ranges::find(commands, name, &Command::name);
  if (found == commands.end()) throw Error(fmt::format("there is no command \"{}\"", name), overview_hint);
  return *found;
}

/// Removes the first `--` and what follows, and returns what followed.
Words take_trailing(Words& words) {
  const auto mark = std::ranges::find(words, "--");
  if (mark == words.end()) return {};
  Words rest(mark + 1, words.end());
  words.erase(mark, words.end());
  return rest;
}

/// Lets the parser take too much or too little, because `parse` words those mistakes better.
CLI::Option* declare(CLI::App& parser, const Parameter& parameter) {
  if (parameter.kind == Kind::flag) return parser.add_flag(parameter.name)->disable_flag_override();
  const bool takes_rest = parameter.kind == Kind::positional && parameter.repeated;
  CLI::Option* declared = parser.add_option(parameter.name);
  if (takes_rest || parameter.kind == Kind::option) declared->take_all()->allow_extra_args(takes_rest);
  return declared;
}

void refuse_leftovers(const Command& command, const Words& leftovers) {
  for (const std::string& word : leftovers) {
    if (word == "--") continue;
    throw misuse(command, word.starts_with('-') ? fmt::format("{} has no option {}", command.name, word)
                                                : fmt::format("\"{}\" is one word too many", word));
  }
}

/// Empty if the words ask for help.
std::optional<Arguments> parse(const Command& command, Words words) {
  const std::vector<Parameter> parameters = parameters_of(command);
  CLI::App parser;
  parser.allow_extras();
  Arguments::Values values;
  std::map<std::string, const CLI::Option*> declared;
  for (const Parameter& parameter : parameters) {
    if (parameter.kind == Kind::trailing) {
      values[parameter.name] = take_trailing(words);
    } else {
      declared[key_of(parameter)] = declare(parser, parameter);
    }
  }
  try {
    parser.parse(Words(words.rbegin(), words.rend()));
  } catch (const CLI::CallForHelp&) {
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    const CLI::Option* last = words.empty() ? nullptr : parser.get_option_no_throw(words.back());
    const bool lacks_value = last != nullptr && last->nonpositional() && last->get_items_expected_min() > 0;
    throw misuse(command, lacks_value ? words.back() + " needs a value" : error.what());
  }
  refuse_leftovers(command, parser.remaining());
  for (const auto& [key, given] : declared) values[key] = given->results();
  for (const Parameter& parameter : parameters) {
    const std::string key = key_of(parameter);
    if (parameter.required && values[key].empty()) throw misuse(command, key + " is missing");
    if (parameter.kind == Kind::option && !parameter.repeated && values[key].size() > 1) {
      throw misuse(command, key + " can be given only once");
    }
  }
  return Arguments(std::move(values));
}

/// Sets `error_status` to the command's own once the command is known.
int dispatch(const std::vector<Command>& commands, Words words, int& error_status) {
  const std::string name = take_command_name(words);
  if (name == "--version") {
    print("backtrail {}\n", BACKTRAIL_VERSION);
  } else if (name == "help" && !words.empty()) {
    print_help(find_command(commands, words.back()));
  } else if (name == "help" || name == "--help" || name == "-h") {
    print_overview(commands);
  } else {
    const Command& command = find_command(commands, name);
    error_status = command.error_status;
    if (const std::optional<Arguments> arguments = parse(command, std::move(words))) return command.handler(*arguments);
    print_help(command);
  }
  return exit_yes;
}

}  // namespace

int run_command_line(const std::vector<Command>& commands, Words words) {
  int error_status = exit_error;
  try {
    const int status = dispatch(commands, std::move(words), error_status);
    flush_output();
    return status;
  } catch (const OutputClosed&) {
    return 128 + SIGPIPE;
  } catch (const Error& error) {
    complain(error.what(), error.hint());
  } catch (const std::bad_alloc&) {
    complain("out of memory");
  } catch (const std::exception& error) {
    complain(fmt::format("internal error: {}", error.what()), "this is a bug in backtrail: please report it");
  }
  return error_status;
}

}  // namespace backtrail
