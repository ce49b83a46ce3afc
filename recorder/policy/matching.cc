#include "recorder/policy/matching.h"

#include <fmt/format.h>
#include <fnmatch.h>
#include <re2/re2.h>

#include <algorithm>
#include <span>

#include "base/overloaded.h"
#include "base/path.h"
#include "base/text.h"
#include "recorder/import/json_document.h"

namespace backtrail::policy {
namespace {

bool word_matches(const std::string& glob, std::string_view word, int flags = 0) {
  return ::fnmatch(glob.c_str(), std::string(word).c_str(), flags) == 0;
}

bool admits(const Globs& globs, std::string_view word, int flags = FNM_CASEFOLD) {
  return globs.empty() ||
         std::ranges::any_of(globs, [&](const std::string& glob) { return word_matches(glob, word, flags); });
}

bool is_found(const std::shared_ptr<const RE2>& expression, std::string_view text) {
  return !expression || RE2::PartialMatch({text.data(), text.size()}, *expression);
}

/// python3.11 answers to python3 and to python as well.
bool is_called(const std::string& glob, std::string_view name) {
  while (!word_matches(glob, name)) {
    const size_t last_letter = name.find_last_not_of("0123456789");
    if (last_letter == name.npos || last_letter + 1 == name.size()) return false;
    name = name.substr(0, name[last_letter] == '.' ? last_letter : last_letter + 1);
  }
  return true;
}

bool is_program(const Conditions& conditions, const std::string& glob, const attempt::Program& program) {
  const bool is_path = glob.find('/') != glob.npos;
  const auto is_at = [&](const std::string& path) {
    if (is_path) return covers({glob}, path);
    return is_called(glob, base_name(path)) && !(conditions.are_granting && covers(conditions.scratch, path));
  };
  if (is_at(program.path) || std::ranges::any_of(program.twins, is_at)) return true;
  // One binary, as BusyBox is, may be many programs. But whoever starts it can call it anything.
  return !is_path && !conditions.are_granting && !program.argv.empty() && is_called(glob, base_name(program.argv[0]));
}

bool meets_program(const Conditions& conditions, const attempt::Program& program) {
  const auto names_it = [&](const std::string& glob) { return is_program(conditions, glob, program); };
  if (!conditions.program.empty() && std::ranges::none_of(conditions.program, names_it)) return false;
  const std::span words = std::span(program.argv).subspan(program.argv.empty() ? 0 : 1);
  const auto is_given = [&](const std::string& glob) {
    return std::ranges::any_of(words, [&](const std::string& word) { return word_matches(glob, word); });
  };
  return std::ranges::all_of(conditions.arguments, is_given) &&
         (!conditions.text || is_found(conditions.text, fmt::format("{}", fmt::join(words, " "))));
}

bool meets_file(const Conditions& conditions, const attempt::File& file) {
  if (!conditions.access.empty() && std::ranges::count(conditions.access, file.access) == 0) return false;
  if (conditions.path.empty() || covers(conditions.path, file.path)) return true;
  // Moving a folder away removes all that is in it.
  const auto lies_below = [&](const std::string& glob) { return is_within(fixed_prefix(glob), file.path); };
  return file.access == attempt::Access::remove && !conditions.are_granting &&
         std::ranges::any_of(conditions.path, lies_below);
}

struct Endpoint {
  std::string_view host;
  std::string_view port;  ///< Empty if there is none.
};

Endpoint endpoint_of(std::string_view address) {
  Endpoint endpoint{address};
  const size_t colon = address.rfind(':');
  const size_t bracket = address.find("]:");
  if (address.starts_with('/') || address.starts_with('@')) return endpoint;
  if (colon != address.npos && (address.find(':') == colon || (bracket != address.npos && bracket + 1 == colon))) {
    endpoint = {address.substr(0, colon), address.substr(colon + 1)};
  }
  if (endpoint.host.starts_with('[') && endpoint.host.ends_with(']')) {
    endpoint.host = endpoint.host.substr(1, endpoint.host.size() - 2);
  }
  if (endpoint.host.ends_with('.')) endpoint.host.remove_suffix(1);
  return endpoint;
}

/// A lookup has no port. It is granted along with any port of its host, and is not barred along with one.
bool is_host(const Conditions& conditions, std::string_view address) {
  const Endpoint actual = endpoint_of(address);
  return conditions.host.empty() || std::ranges::any_of(conditions.host, [&](const std::string& glob) {
           const Endpoint wanted = endpoint_of(glob);
           if (!word_matches(std::string(wanted.host), actual.host, FNM_CASEFOLD)) return false;
           if (wanted.port.empty()) return true;
           return actual.port.empty() ? conditions.are_granting : word_matches(std::string(wanted.port), actual.port);
         });
}

bool meets_connection(const Conditions& conditions, const attempt::Connection& connection) {
  const auto is_it = [&](const std::string& address) { return is_host(conditions, address); };
  return admits(conditions.protocol, connection.protocol) &&
         (is_it(connection.address) || std::ranges::any_of(connection.names, is_it));
}

// A request can name any host, wherever it is sent.
bool meets_request(const Conditions& conditions, const attempt::Request& request) {
  const bool is_named = is_host(conditions, request.host);
  const bool is_reached =
      std::ranges::any_of(request.peers, [&](const std::string& peer) { return is_host(conditions, peer); });
  if (conditions.are_granting ? !is_named || (!is_reached && !request.peers.empty()) : !is_named && !is_reached)
    return false;
  if (request.method == "unknown")
    return !conditions.are_granting || (conditions.method.empty() && conditions.path.empty());
  return admits(conditions.method, request.method) &&
         (conditions.path.empty() || covers(conditions.path, request.path));
}

bool share_a_word(const std::vector<std::string>& one, const std::vector<std::string>& other) {
  return std::ranges::find_first_of(one, other) != one.end();
}

bool meets_statement(const Conditions& conditions, const attempt::Statement& statement) {
  if (!admits(conditions.engine, engine_names.at(static_cast<size_t>(statement.engine)))) return false;
  if (statement.kind == "unknown") {
    const bool asks_nothing = conditions.kind.empty() && conditions.table.empty() && !conditions.text;
    return !conditions.are_granting || asks_nothing || std::ranges::count(conditions.kind, "unknown") > 0;
  }
  if (!admits(conditions.kind, statement.kind) || !is_found(conditions.text, statement.text)) return false;
  if (conditions.table.empty()) return true;
  const auto is_named = [&](std::string_view table) {
    if (table == "*") return !conditions.are_granting;
    if (statement.engine == event::Engine::redis) return admits(conditions.table, table, 0);
    return std::ranges::any_of(conditions.table, [&](const std::string& glob) {
      return word_matches(glob.substr(glob.rfind('.') + 1), table.substr(table.rfind('.') + 1), FNM_CASEFOLD);
    });
  };
  if (!conditions.are_granting) return std::ranges::any_of(statement.tables, is_named);
  return !statement.tables.empty() && std::ranges::all_of(statement.tables, is_named);
}

On native_kind(const Attempt& attempt) {
  constexpr std::array kinds{On::prompt,  On::call,    On::program,   On::file,   On::syscall, On::connection,
                             On::sending, On::request, On::statement, On::output, On::flow};
  static_assert(kinds.size() == std::variant_size_v<Attempt>);
  return kinds.at(attempt.index());
}

bool is_about(On on, On kind) {
  if (on == On::ipc) return kind == On::syscall;
  if (on == On::monitor) return kind == On::call;
  return on == kind;
}

std::string place_of(const attempt::Connection& connection) {
  return connection.names.empty() ? connection.address
                                  : fmt::format("{} ({})", connection.names.front(), connection.address);
}

/// A last step that no action took is a 0.
std::string route_of(std::span<const ActionIndex> actions) {
  const bool ends_outside = !actions.empty() && actions.back() == 0;
  if (ends_outside) actions = actions.first(actions.size() - 1);
  if (actions.empty()) return "outside any action";
  return fmt::format("by action{} {}{}", actions.size() == 1 ? "" : "s", fmt::join(actions, ", "),
                     ends_outside ? ", and then outside any action" : "");
}

}  // namespace

bool Policy::has_rule_on(On on) const { return std::ranges::count(rules, on, &Rule::on) > 0; }

bool meets(const Conditions& conditions, const Attempt& attempt) {
  const auto is_call = [&](const std::string& tool, const std::string& command) {
    return admits(conditions.tool, tool) && is_found(conditions.command, command);
  };
  return std::visit(
      Overloaded{
          [&](const attempt::Prompt& prompt) { return is_found(conditions.text, prompt.text); },
          [&](const attempt::Call& made) {
            return is_call(made.call.tool, made.call.command) &&
                   (is_found(conditions.text, made.call.command) || is_found(conditions.text, made.call.arguments));
          },
          [&](const attempt::Program& program) { return meets_program(conditions, program); },
          [&](const attempt::File& file) { return meets_file(conditions, file); },
          [&](const attempt::SystemCall& call) { return admits(conditions.name, call.name); },
          [&](const attempt::Connection& connection) { return meets_connection(conditions, connection); },
          [&](const attempt::Sending& sending) { return meets_connection(conditions, sending.connection); },
          [&](const attempt::Request& request) { return meets_request(conditions, request); },
          [](const attempt::Flow&) { return true; },
          [&](const attempt::Statement& statement) { return meets_statement(conditions, statement); },
          [&](const attempt::Output& output) {
            return is_call(output.tool, output.command) && is_found(conditions.text, output.text);
          },
      },
      attempt);
}

bool matches(const Rule& rule, const Attempt& attempt) {
  const auto is_met = [&](const Conditions& conditions) { return meets(conditions, attempt); };
  if (!is_about(rule.on, native_kind(attempt)) || !is_met(rule.conditions)) return false;
  if (std::ranges::any_of(rule.exceptions, is_met)) return false;
  if (const auto* flow = std::get_if<attempt::Flow>(&attempt))
    return share_a_word(rule.from, flow->from) && share_a_word(rule.to, flow->to);
  if (rule.outcome != Outcome::require) return true;
  const auto& output = std::get<attempt::Output>(attempt);
  return output.is_result && !conforms(rule, output.text);
}

bool conforms(const Rule& rule, std::string_view output) {
  if (rule.wants_json) return JsonDocument(output).problem().empty();
  const std::string_view text = without_blanks(output);
  return RE2::FullMatch({text.data(), text.size()}, *rule.format);
}

bool rules_on_output_of(const Policy& policy, const event::ActionStarted& call) {
  return call.actor == event::Actor::agent && std::ranges::any_of(policy.rules, [&](const Rule& rule) {
           return rule.on == On::output && rule.outcome != Outcome::allow &&
                  meets({.tool = rule.conditions.tool, .command = rule.conditions.command}, attempt::Call{call});
         });
}

bool covers(const Globs& globs, std::string_view path) {
  return std::ranges::any_of(globs, [&](const std::string& glob) {
    const size_t plain = std::min(glob.find_first_of("*?[\\"), glob.size());
    if (plain == glob.size()) return is_within(path, glob);
    // Most paths are told apart by their beginnings, which costs far less.
    return path.starts_with(parent_path(std::string_view(glob).substr(0, plain))) && glob_matches(glob + "/**", path);
  });
}

std::string fixed_prefix(std::string_view glob) {
  std::string prefix;
  for (const std::string_view part : split(glob, '/')) {
    std::string name;
    for (size_t at = 0; at < part.size(); ++at) {
      if (part[at] == '*' || part[at] == '?' || part[at] == '[') return prefix.empty() ? "/" : prefix;
      if (part[at] == '\\' && at + 1 < part.size()) ++at;
      name += part[at];
    }
    (prefix += '/') += name;
  }
  return prefix.empty() ? "/" : prefix;
}

std::string literal_glob(std::string_view text) {
  std::string glob;
  for (const char byte : text) {
    if (byte == '*' || byte == '?' || byte == '[' || byte == '\\') glob += '\\';
    glob += byte;
  }
  return glob;
}

attempt::Request request_for(std::string method, std::string_view url) {
  std::string_view rest = url;
  const bool is_secure = rest.starts_with("https");
  if (const size_t scheme = rest.find("://"); scheme != rest.npos) rest.remove_prefix(scheme + 3);
  rest = rest.substr(0, rest.find_first_of("?#"));
  std::string host(take_front(rest, rest.find('/')));
  if (host.ends_with(']') || host.find(':') == host.npos) host += is_secure ? ":443" : ":80";
  return {.method = std::move(method), .host = host, .path = normal_path(rest)};
}

std::string_view kind_of(const Attempt& attempt) { return on_names.at(static_cast<size_t>(native_kind(attempt))); }

std::string describe(const Attempt& attempt) {
  return std::visit(
      Overloaded{
          [](const attempt::Prompt& prompt) { return "prompt " + prompt.text; },
          [](const attempt::Call& made) { return fmt::format("{}: {}", made.call.tool, made.call.command); },
          [](const attempt::Program& program) {
            std::vector<std::string> words = program.argv;
            (words.empty() ? words.emplace_back() : words[0]) = program.path;
            return "run " + shell_join(words);
          },
          [](const attempt::File& file) {
            const std::string_view verb = access_names.at(static_cast<size_t>(file.access));
            return fmt::format("{} {}", file.access == attempt::Access::attributes ? "change the attributes of" : verb,
                               file.path);
          },
          [](const attempt::SystemCall& call) { return "system call " + call.name; },
          [](const attempt::Connection& connection) {
            return (connection.protocol == "dns" ? "look up " : "connect to ") + place_of(connection);
          },
          [](const attempt::Sending& sending) { return "send to " + place_of(sending.connection); },
          [](const attempt::Request& request) {
            return fmt::format("{} {}{}", request.method, request.host, request.path);
          },
          [](const attempt::Statement& statement) {
            return fmt::format("{}: {}", engine_names.at(static_cast<size_t>(statement.engine)), statement.text);
          },
          [](const attempt::Flow& flow) {
            return fmt::format("flow from {} to {} {}", flow.source, flow.sink, route_of(flow.actions));
          },
          [](const attempt::Output& output) {
            return output.tool == attempt::answer_tool ? std::string("the answer") : "the output of " + output.tool;
          },
      },
      attempt);
}

}  // namespace backtrail::policy
