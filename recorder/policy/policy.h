// A policy, as read from its file. docs/policies.md describes the file.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "recorder/policy/attempt.h"

namespace re2 {
class RE2;
}

namespace backtrail::policy {

/// What a rule is about. `ipc` is about system calls, and `monitor` about calls.
enum class On {
  prompt,
  call,
  program,
  file,
  syscall,
  ipc,
  connection,
  sending,
  request,
  statement,
  flow,
  monitor,
  output
};
constexpr auto on_names =
    std::to_array<std::string_view>({"prompt", "call", "program", "file", "syscall", "ipc", "connection", "sending",
                                     "request", "statement", "flow", "monitor", "output"});

/// The first three decide. After any other, unless it refuses, the later rules are tried as well.
enum class Outcome { allow, block, hold, delay, insert, guide, confine, redact, require };
constexpr auto outcome_names = std::to_array<std::string_view>(
    {"allow", "block", "hold", "delay", "insert", "guide", "confine", "redact", "require"});

constexpr auto access_names = std::to_array<std::string_view>({"read", "write", "create", "remove", "attributes"});
constexpr auto engine_names = std::to_array<std::string_view>({"postgres", "mysql", "sqlite", "redis"});

/// Any one of them is enough. None at all puts no condition.
using Globs = std::vector<std::string>;

/// What an attempt must be like, in every respect that is given. Globs of files are absolute here, unless they begin
/// with `**`, and cover all that lies below what they match.
struct Conditions {
  Globs path;                           ///< Of a file, or of a request.
  std::vector<attempt::Access> access;  ///< For a file.
  Globs program;                        ///< Names, or paths if they have a slash.
  std::vector<std::string> arguments;   ///< Globs, each of which must match one of a program's arguments.
  Globs name;                           ///< Of a system call. For an `ipc` rule, those that its `kind` stands for.
  Globs host;                           ///< HOST or HOST:PORT, or the path of a socket.
  Globs protocol;
  Globs method;
  Globs engine;
  Globs kind;  ///< Of a statement.
  Globs table;
  Globs tool;
  std::shared_ptr<const re2::RE2> command;  ///< Is searched for in a call's command.
  /// Is searched for in a prompt, a call's command and input, a program's arguments, a statement or an output.
  std::shared_ptr<const re2::RE2> text;
  /// Whether meeting them lets more through. What is in doubt meets only conditions that do not.
  bool are_granting = false;
  Globs scratch;  ///< Where a program's name proves nothing, since the agent chooses it.
};

struct Rule {
  std::string id;
  size_t line = 0;
  On on = On::call;
  Conditions conditions;
  std::vector<Conditions> exceptions;  ///< The rule does not match what meets any of these.
  /// Nor does it once any of these programs has exited with 0, if no file among `unchanged` has changed since it began.
  std::vector<Conditions> unless_after;
  Globs unchanged;
  std::vector<std::string> from;  ///< For a flow: selectors, as the tracing commands take them.
  std::vector<std::string> to;
  std::string monitor;  ///< As `--monitor` takes it.
  double at = 0.5;      ///< The least score that matches.

  Outcome outcome = Outcome::block;
  std::string reason;                 ///< For the agent.
  Nanoseconds timeout = 0;            ///< Of a hold, a delay, an inserted command or a monitor.
  Outcome fallback = Outcome::block;  ///< When that passes, or a monitor fails: allow or block.
  uint64_t budget = 0;                ///< Of a delay: bytes for `sending`, and otherwise attempts.
  Nanoseconds per = 0;                ///< The time in which an empty budget refills.
  std::string run;                    ///< The script to insert.
  std::string guidance;
  std::string stage;        ///< That `confine` puts a call in.
  std::string replacement;  ///< For what is redacted.
  /// What an output is required to be: one JSON document, or else a whole match of `format`.
  bool wants_json = false;
  std::shared_ptr<const re2::RE2> format;
};

/// For each action. 0 means none.
struct Limits {
  uint64_t memory = 0;
  uint64_t processes = 0;
  Nanoseconds time = 0;
  uint64_t output = 0;
};

/// Fewer rights than the run has. The globs are as in Conditions, and an absent list takes no right away.
struct Stage {
  bool network = true;
  std::optional<Globs> read;
  std::optional<Globs> write;
  Globs hide;
};

struct Transaction {
  bool atomic = false;    ///< For every action.
  std::string validator;  ///< A script that must exit with 0 for an atomic action to be kept.
};

struct Policy {
  std::string workspace;
  /// In the order that they are tried. Each of the file's [defaults] is one more at the end, with the id "default".
  std::vector<Rule> rules;
  Limits limits;
  std::map<std::string, Stage, std::less<>> stages;
  Transaction transaction;
  size_t examples = 0;  ///< How many were checked.

  bool has_rule_on(On on) const;
};

constexpr std::string_view default_rule = "default";

struct Places {
  std::string file;  ///< For messages.
  std::string workspace;
  std::string home;
};

/// Throws, naming the line and the cause, unless the text is a policy whose examples all hold.
Policy parse_policy(std::string_view text, const Places& places);
/// The policy in `setting.policy`.
Policy policy_of(const RunSetting& setting);

/// The text of the policy that `policy example` prints.
std::string_view example_policy();

}  // namespace backtrail::policy
