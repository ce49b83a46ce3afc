// What a shell offers at a press of Tab. The scripts in packaging/completions ask here, so they never go out of date.
#include <algorithm>
#include <set>
#include <span>

#include "base/text.h"
#include "cli/manual/usage.h"
#include "cli/terminal.h"
#include "store/layout.h"
#include "store/run_writer.h"
#include "store/store.h"

namespace backtrail {
namespace {

using Offers = std::set<std::string>;

/// What the words before the cursor have settled.
struct TypedSoFar {
  std::string store;
  const Command* command = nullptr;
  size_t positionals = 0;
  std::string open_option;    ///< Whose value comes next.
  bool is_free_text = false;  ///< The next word is an option's value, follows `--`, or belongs to no known command.
};

bool takes_value(const Command* command, std::string_view word) {
  const auto is_it = [&](const Parameter& parameter) {
    return parameter.kind == Parameter::Kind::option && std::ranges::count(split(parameter.name, ','), word) > 0;
  };
  return word == "--store" || (command != nullptr && std::ranges::any_of(command->parameters, is_it));
}

TypedSoFar read_typed(const std::vector<Command>& commands, std::span<const std::string> words) {
  TypedSoFar typed;
  for (size_t at = 0; at < words.size() && !typed.is_free_text; ++at) {
    const std::string& word = words[at];
    if (takes_value(typed.command, word)) {
      typed.is_free_text = ++at == words.size();
      if (typed.is_free_text) typed.open_option = word;
      if (word == "--store" && !typed.is_free_text) typed.store = words[at];
    } else if (word.starts_with('-')) {
      typed.is_free_text = word == "--";
      if (word.starts_with("--store=")) typed.store = word.substr(word.find('=') + 1);
    } else if (typed.command != nullptr) {
      ++typed.positionals;
    } else if (word != "help") {
      const auto found = std::ranges::find(commands, word, &Command::name);
      typed.is_free_text = found == commands.end();
      if (!typed.is_free_text) typed.command = &*found;
    }
  }
  return typed;
}

bool wants_run(const TypedSoFar& typed) {
  size_t place = 0;
  for (const Parameter& parameter : typed.command->parameters) {
    if (parameter.kind != Parameter::Kind::positional) continue;
    if (place++ == typed.positionals || parameter.repeated) return parameter.name.starts_with("RUN");
  }
  return false;
}

/// A bundle can bring any name, and what is offered lands on a command line. So a name must be as plain as an id.
Offers runs_to_offer(std::string store) {
  // A shell hands over the words as they were typed.
  if (const char* home = ::getenv("HOME"); home != nullptr && store.starts_with("~/")) store.replace(0, 1, home);
  Offers offers{"last"};
  for (const RunSummary& run : Store(store_directory(store)).runs()) {
    for (const std::string& name : {run.id, run.start.name}) {
      if (is_run_id(name) && !name.starts_with('-')) offers.insert(name);
    }
  }
  return offers;
}

/// Where the help spells them out, as in local|slurm.
Offers choices_of(const Command& command, std::string_view option) {
  for (const Parameter& parameter : command.parameters) {
    const std::vector<std::string_view> choices = split(parameter.value_name, '|');
    if (key_of(parameter) == option && choices.size() > 1) return {choices.begin(), choices.end()};
  }
  return {};
}

Offers offers_after(const std::vector<Command>& commands, const TypedSoFar& typed, bool wants_option) {
  if (typed.is_free_text) return typed.command == nullptr ? Offers() : choices_of(*typed.command, typed.open_option);
  Offers offers;
  if (wants_option) {
    offers = {"--help", "--store"};
    if (typed.command == nullptr) offers.insert("--version");
    for (const Parameter& parameter : parameters_of(typed.command == nullptr ? Command() : *typed.command)) {
      if (is_named(parameter)) offers.insert(key_of(parameter));
    }
  } else if (typed.command == nullptr) {
    for (const Command& command : commands) {
      if (!command.hidden) offers.insert(command.name);
    }
  } else if (wants_run(typed)) {
    offers = runs_to_offer(typed.store);
  }
  return offers;
}

int complete_words(const Arguments& arguments) {
  std::vector<std::string> words = arguments.values("WORDS");
  const std::string begun = words.empty() ? "" : words.back();
  if (!words.empty()) words.pop_back();
  const std::vector<Command> commands = all_commands();
  for (const std::string& offer : offers_after(commands, read_typed(commands, words), begun.starts_with('-'))) {
    if (offer.starts_with(begun)) print("{}\n", offer);
  }
  return exit_yes;
}

}  // namespace

Command complete_command() {
  return {.name = "complete",
          .summary = "Print the ways to finish the last word, or nothing where a file's name would do",
          .example = "backtrail complete -- replay --sk",
          .parameters = {trailing("WORDS", "The command line after `backtrail`, up to the cursor")},
          .handler = complete_words,
          .hidden = true};
}

}  // namespace backtrail
