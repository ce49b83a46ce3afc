#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/digest.h"
#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "cli/live_run.h"
#include "cli/monitors/gate.h"
#include "cli/named_runs.h"
#include "cli/policy/draft.h"
#include "cli/policy/rulings.h"
#include "cli/policy/trial.h"
#include "cli/record_json.h"
#include "cli/run_selection.h"
#include "cli/terminal.h"
#include "recorder/policy/arbiter.h"
#include "recorder/session/client.h"

namespace backtrail {
namespace {

using PolicyWords = std::vector<std::string>;

/// The selection options, with `runs` as RUN.
Arguments about_runs(const Arguments& arguments, PolicyWords runs) {
  Arguments::Values values{{"RUN", std::move(runs)}};
  for (const char* name : {"--store", "--where", "--since", "--all"}) values[name] = arguments.values(name);
  return Arguments(std::move(values));
}

policy::Policy policy_here(std::string_view text, const std::string& file) {
  const char* home = std::getenv("HOME");
  return policy::parse_policy(text, {file, real_path("."), home == nullptr ? "" : home});
}

int print_example_policy(const Arguments& arguments, const PolicyWords& /*words*/) {
  const std::string_view text = policy::example_policy();
  arguments.has("--json") ? print_json(Json::object({{"policy", text}})) : print_bytes(text);
  return exit_yes;
}

void check_monitors_of(const policy::Policy& policy, const std::string& file) {
  for (const policy::Rule& rule : policy.rules) {
    try {
      if (rule.on == policy::On::monitor) check_gate_monitor(rule.monitor);
    } catch (const Error& error) {
      throw Error(fmt::format("{}:{}: {}", file, rule.line, error.what()), error.hint());
    }
  }
}

int check_policy(const Arguments& arguments, const PolicyWords& words) {
  const std::string text = read_file(words[0]);
  const policy::Policy policy = policy_here(text, words[0]);
  check_monitors_of(policy, words[0]);
  if (!arguments.has("--json")) {
    print("{} is sound: {}, {} and {}.\n", printable(words[0]), count_of(policy.rules.size(), "rule"),
          count_of(policy.stages.size(), "stage"), count_of(policy.examples, "example"));
    return exit_yes;
  }
  const auto rule_json = [](const policy::Rule& rule) {
    return Json::object({{"id", rule.id},
                         {"line", rule.line},
                         {"on", policy::on_names.at(static_cast<size_t>(rule.on))},
                         {"outcome", policy::outcome_names.at(static_cast<size_t>(rule.outcome))}});
  };
  print_json(Json::object({{"file", words[0]},
                           {"sha256", sha256(text).hex()},
                           {"rules", Json::array(policy.rules, rule_json)},
                           {"stages", Json::array(policy.stages, [](const auto& stage) { return stage.first; })},
                           {"examples", policy.examples}}));
  return exit_yes;
}

bool stops_its_action(const TrialRuling& ruling) {
  return policy::is_refusal(ruling.decided.ruling) || ruling.decided.ruling == event::Ruling::held;
}

void print_trial(const RunSummary& run, const std::vector<TrialRuling>& rulings, const std::set<ActionIndex>& stopped) {
  constexpr size_t width = 100;
  constexpr size_t most_of_an_action = 8;
  const size_t actions = stopped.size() - stopped.count(0);
  std::string verdict = fmt::format("{} of {} would be blocked or held", actions, count_of(run.actions, "action"));
  if (stopped.contains(0)) verdict += ", and something outside them";
  print("{}  {}{}\n", styled(Style::bold, run.id), stopped.empty() ? "passes" : verdict,
        run.start.kind == RunKind::imported ? " (an import, so what it did is inferred)" : "");
  std::map<ActionIndex, size_t> shown;
  for (const auto& [action, decided] : rulings) {
    const std::string place = fmt::format("{:>4}", action == 0 ? "-" : std::to_string(action));
    if (++shown[action] <= most_of_an_action) print("{}  {}\n", place, describe_ruling(decided, width));
    if (shown[action] == most_of_an_action + 1) print("{}  ... and more (--json has all)\n", place);
  }
}

int test_policy(const Arguments& arguments, const PolicyWords& words) {
  const std::string text = read_file(words[0]);
  std::vector<std::string> untried;
  for (const policy::Rule& rule : policy_here(text, words[0]).rules) {
    if (!can_be_tried(rule)) untried.push_back(rule.id);
  }
  Store store(arguments.store());
  const std::vector<RunSummary> runs =
      named_or_selected_runs(store, about_runs(arguments, {words.begin() + 1, words.end()}), "RUN");
  if (runs.empty()) complain_of_no_runs(store);
  Json reports = Json::array();
  bool do_all_pass = !runs.empty();
  for (const RunSummary& run : runs) {
    const std::vector<TrialRuling> rulings = try_policy(store, run, text, words[0]);
    std::set<ActionIndex> stopped;
    for (const TrialRuling& ruling : rulings) {
      if (stops_its_action(ruling)) stopped.insert(ruling.action);
    }
    const bool passes = stopped.empty();
    do_all_pass = do_all_pass && passes;
    if (!arguments.has("--json")) print_trial(run, rulings, stopped);
    stopped.erase(0);
    const auto with_action = [](const TrialRuling& ruling) {
      return Json::object({{"action", ruling.action == 0 ? Json() : Json(ruling.action)}})
          .merge(fields_of(ruling.decided));
    };
    reports.push_back(Json::object({{"run", run.id},
                                    {"passes", passes},
                                    {"inferred", run.start.kind == RunKind::imported},
                                    {"actions", std::vector(stopped.begin(), stopped.end())},
                                    {"decisions", Json::array(rulings, with_action)}}));
  }
  if (arguments.has("--json")) {
    print_json(Json::object({{"runs", reports}, {"untried", untried}}));
  } else {
    for (const std::string& id : untried) complain(fmt::format("rule '{}' can only be tried in a live run", id));
  }
  return do_all_pass ? exit_yes : exit_no;
}

int learn_policy(const Arguments& arguments, const PolicyWords& words) {
  Store store(arguments.store());
  const std::vector<RunSummary> runs = named_or_selected_runs(store, about_runs(arguments, words), "RUN");
  PolicyDraft draft;
  for (const RunSummary& run : runs) draft.learn(store, run);
  if (runs.empty()) complain_of_no_runs(store);
  const std::string text = runs.empty() ? "" : draft.text();
  arguments.has("--json") ? print_json(Json::object({{"policy", text}})) : print_bytes(text);
  return runs.empty() ? exit_no : exit_yes;
}

int screen_with_policy(const Arguments& arguments, const PolicyWords& words) {
  const std::string run = find_live_run(about_runs(arguments, {words[0]}));
  const auto kind = arguments.value("VERB") == "prompt" ? recorder::TextKind::prompt : recorder::TextKind::answer;
  const recorder::Verdict verdict =
      recorder::screen_text(arguments.store(), run, kind, words.size() > 1 ? words[1] : read_to_end(STDIN_FILENO));
  if (arguments.has("--json")) {
    print_json(Json::object({{"blocked", verdict.is_refused}, {verdict.is_refused ? "reason" : "text", verdict.text}}));
  } else if (verdict.is_refused) {
    complain(verdict.text);
  } else {
    print_bytes(output_is_terminal() ? printable(verdict.text, Layout::keep_lines) : verdict.text);
  }
  return verdict.is_refused ? exit_blocked : exit_yes;
}

struct PolicyVerb {
  std::string_view name;
  std::string_view takes;
  size_t least = 0;
  size_t most = 0;
  int (*handler)(const Arguments&, const PolicyWords&) = nullptr;
};

constexpr auto policy_verbs = std::to_array<PolicyVerb>({
    {"example", "", 0, 0, print_example_policy},
    {"check", " FILE", 1, 1, check_policy},
    {"test", " FILE [RUN...]", 1, SIZE_MAX, test_policy},
    {"learn", " [RUN...]", 0, SIZE_MAX, learn_policy},
    {"prompt", " RUN [TEXT]", 1, 2, screen_with_policy},
    {"answer", " RUN [TEXT]", 1, 2, screen_with_policy},
});

int use_policy(const Arguments& arguments) {
  const auto* verb = std::ranges::find(policy_verbs, arguments.value("VERB"), &PolicyVerb::name);
  if (verb == policy_verbs.end()) {
    throw Error(fmt::format("policy cannot \"{}\"", arguments.value("VERB")),
                "write example, check, test, learn, prompt or answer");
  }
  const PolicyWords& words = arguments.values("WORD");
  if (words.size() < verb->least || words.size() > verb->most) {
    throw Error(
        fmt::format("policy {} was given too {} words", verb->name, words.size() < verb->least ? "few" : "many"),
        fmt::format("write backtrail policy {}{}", verb->name, verb->takes));
  }
  return verb->handler(arguments, words);
}

}  // namespace

Command policy_command() {
  Parameter words = repeated_positional("WORD", "What the verb takes");
  words.required = false;
  return {.name = "policy",
          .summary = "Check a policy, try it on stored runs, or draft one",
          .details =
              "policy example             prints a policy to start from\n"
              "policy check FILE          reads it, and checks its examples\n"
              "policy test FILE [RUN...]  shows what it would have done; exits 1 if it would block or hold anything\n"
              "policy learn [RUN...]      prints a policy that allows what the runs did, and little else\n"
              "policy prompt RUN [TEXT]   takes a task's prompt, or stdin, through a live run's policy, and prints it\n"
              "policy answer RUN [TEXT]   does so with the agent's answer; both exit 126 if the text is blocked",
          .example = "backtrail policy example > ~/policy.toml\nbacktrail policy test ~/policy.toml last",
          .parameters = with_run_selection(
              {positional("VERB", "example, check, test, learn, prompt or answer"), words, json_flag()}),
          .handler = use_policy};
}

}  // namespace backtrail
