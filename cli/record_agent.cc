#include "cli/record_agent.h"

#include <unistd.h>

#include <csignal>

#include "base/error.h"
#include "base/files.h"
#include "base/poller.h"
#include "cli/json.h"
#include "cli/policy/checkpoints.h"
#include "cli/raw_terminal.h"
#include "cli/run_action.h"
#include "cli/start_options.h"
#include "cli/terminal.h"
#include "recorder/agent/setup.h"
#include "recorder/session/client.h"
#include "store/store.h"

namespace backtrail {
namespace {

recorder::AgentOptions agent_options(const Arguments& arguments) {
  recorder::AgentOptions options{.argv = arguments.values("AGENT"),
                                 .masked = arguments.values("--mask"),
                                 .model_hosts = arguments.values("--model-host")};
  if (options.argv.front().empty()) throw Error("the agent's name is empty", "write it after --, as in `-- claude`");
  if (arguments.has("--agent")) {
    options.kind = recorder::agent_kind_named(arguments.value("--agent"));
    if (!options.kind) {
      throw Error(fmt::format("--agent {} is no kind of agent", arguments.value("--agent")),
                  "write claude-code, codex or other");
    }
  }
  for (const std::string& path : arguments.values("--state")) {
    if (::access(path.c_str(), F_OK) != 0)
      throw Error(fmt::format("--state {} does not exist", path), "create it first");
    options.state.push_back(real_path(path));
  }
  for (const std::string& name : options.masked) {
    if (name.empty() || name.find_first_of("= ") != std::string::npos) {
      throw Error("--mask takes only the name of a variable", "give its value with --env, or export it");
    }
  }
  for (const std::string& host : options.model_hosts) {
    if (host.empty() || host.find('/') != std::string::npos) {
      throw Error(fmt::format("--model-host '{}' is no host", host),
                  "write it as in api.example.com or 127.0.0.1:8000");
    }
  }
  return options;
}

/// `reads_all_input` is for an agent that takes any pipe for more of its prompt, and would wait for a terminal's end.
recorder::ActionResult run_agent(const recorder::Session& session, const Arguments& arguments,
                                 const std::vector<std::string>& argv, bool reads_all_input, int cancel) {
  event::ActionStarted call = recorder::program_call(argv);
  call.timeout = arguments.seconds("--timeout").value_or(0);
  const int output = arguments.has("--json") ? STDERR_FILENO : STDOUT_FILENO;
  recorder::ActionStreams streams{STDIN_FILENO, patient_writer(output), patient_writer(STDERR_FILENO), cancel};
  const bool is_typed = ::isatty(STDIN_FILENO) != 0;
  const bool is_interactive = is_typed && has_input() && ::isatty(output) != 0;
  call.has_input = is_interactive || (has_input() && !(is_typed && reads_all_input));
  if (!is_interactive) {
    streams.notice = [](std::string_view line) { complain(line); };
    return recorder::ActionClient::for_resident(session.store(), session.run(), call).finish(streams);
  }

  const Fd resizes = catch_signals({SIGWINCH});
  streams.resized = resizes.get();
  const RawTerminal raw;
  return recorder::ActionClient::for_resident(session.store(), session.run(), call,
                                              recorder::size_of_terminal(STDIN_FILENO))
      .finish(streams);
}

int record_and_report(const Arguments& arguments) {
  const recorder::AgentOptions options = agent_options(arguments);
  arguments.seconds("--timeout");
  recorder::SessionPlan plan = plan_from(arguments);
  recorder::prepare_for_agent(plan.start, options);
  recorder::check_places(
      {.workspace = plan.workspace_source.empty() ? plan.start.setting.workspace : plan.workspace_source,
       .exposed = plan.start.setting.exposed,
       .persisted = plan.start.setting.persisted},
      arguments.store());
  plan.launchers = arguments.values("--launcher");
  const bool is_known = recorder::agent_kind_of(plan.start) != recorder::AgentKind::other;
  if (is_known && !plan.start.setting.contained) {
    complain("no hooks can be installed without a container, so only shell calls will be actions",
             "add `backtrail hook` to the agent's own settings, as docs/agents.md shows");
  }
  const bool has_hooks = is_known && plan.start.setting.contained;
  warn_of_idle_rules(plan.start.setting, has_hooks ? Integration::hooked_agent : Integration::agent,
                     arguments.has("--prompt"));
  recorder::Session session(arguments.store());
  launch(session, std::move(plan));

  std::vector<std::string> argv = options.argv;
  std::optional<std::string> prompt = arguments.value("--prompt");
  if (arguments.has("--prompt") && !has_hooks) prompt = screened_prompt(session, *prompt);
  if (arguments.has("--prompt") && prompt) argv.push_back(*prompt);

  const Fd signals = catch_signals({SIGINT, SIGTERM, SIGHUP});
  recorder::ActionResult result{.exit_code = prompt ? 128 + SIGPIPE : exit_blocked};
  try {
    if (prompt) result = run_agent(session, arguments, argv, is_known, signals.get());
  } catch (const SystemError& error) {  // As under `| head`. The run is still to be sealed.
    if (error.code() != EPIPE) throw;
  }
  if (recorder::is_live(session.store(), session.run())) recorder::stop_run(session.store(), session.run());
  const int signal = take_signal(signals.get());
  const int status = signal != 0                                 ? 128 + signal
                     : result.ending == event::Ending::timed_out ? exit_timed_out
                                                                 : result.exit_code;

  report_own_refusals(session.store(), session.run());
  const bool is_quiet = arguments.has("--json") || arguments.has("--quiet");
  const std::vector<std::string> discarded = report_discarded(session.store(), session.run(), is_quiet);
  if (arguments.has("--json"))
    print_json(Json::object({{"run", session.run()}, {"exit_code", status}, {"discarded", discarded}}));
  if (!is_quiet) {
    complain(fmt::format("recorded {} as run {}",
                         count_of(Store(session.store()).find_run(session.run()).actions, "action"), session.run()));
  }
  return status;
}

}  // namespace

std::vector<Parameter> agent_parameters() {
  return {option("--agent", "KIND", "claude-code, codex or other, if the program's name does not say"),
          repeated_option("--state", "PATH", "A folder of the agent's own, which persists and is only hashed"),
          repeated_option("--mask", "NAME", "A variable to pass on to the agent, whose value is never stored"),
          repeated_option("--model-host", "HOST[:PORT]", "Where the agent's model answers, if it is not found"),
          repeated_option("--launcher", "NAME", "A program that only starts the agent, as `uv` and `npx` do"),
          trailing("AGENT", "An agent's command line. Each of its tool calls is an action")};
}

int record_agent(const Arguments& arguments) {
  try {
    return record_and_report(arguments);
  } catch (const Error& error) {  // Any other status could be the agent's.
    complain(error.what(), error.hint());
    return exit_our_failure;
  }
}

}  // namespace backtrail
