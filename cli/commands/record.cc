#include <unistd.h>

#include <csignal>

#include "base/error.h"
#include "base/poller.h"
#include "base/text.h"
#include "cli/json.h"
#include "cli/policy/checkpoints.h"
#include "cli/record_agent.h"
#include "cli/start_options.h"
#include "cli/terminal.h"
#include "recorder/import/script.h"
#include "recorder/session/client.h"

namespace backtrail {
namespace {

void tell(std::string_view bytes) { write_all(STDERR_FILENO, bytes); }

std::string describe(const recorder::ActionResult& result) {
  if (result.ending == event::Ending::timed_out) return "    (timed out)\n";
  if (result.ending == event::Ending::cancelled) return "    (cancelled)\n";
  if (result.ending == event::Ending::blocked) return "    (blocked)\n";
  return result.exit_code == 0 ? "" : fmt::format("    (exit {})\n", result.exit_code);
}

int record(const Arguments& arguments) {
  if (arguments.has("AGENT") == arguments.has("--script")) {
    throw Error("record needs a script or an agent, and only one",
                "pass --script FILE, with one command a line, or end with -- and the agent's command line");
  }
  if (arguments.has("AGENT")) return record_agent(arguments);
  for (const Parameter& parameter : agent_parameters()) {
    if (arguments.has(parameter.name)) throw Error(parameter.name + " is for an agent, not a script", "leave it out");
  }
  std::vector<tools::Invocation> calls = read_script(arguments.value("--script"));
  const Nanoseconds timeout = arguments.seconds("--timeout").value_or(0);
  recorder::SessionPlan plan = plan_from(arguments);
  warn_of_idle_rules(plan.start.setting, Integration::script, arguments.has("--prompt"));
  recorder::Session session(arguments.store());
  launch(session, std::move(plan));

  const std::optional<std::string> prompt =
      arguments.has("--prompt") ? screened_prompt(session, arguments.value("--prompt")) : "";
  if (!prompt) calls.clear();

  const Fd signals = catch_signals({SIGINT, SIGTERM, SIGHUP});
  const ByteSink narrate = arguments.has("--quiet") ? ByteSink([](std::string_view) {}) : tell;
  if (prompt && !prompt->empty()) narrate(printable(without_blanks(*prompt), Layout::keep_lines) + '\n');
  Json exit_codes = Json::array();
  int signal = 0;
  for (tools::Invocation& invocation : calls) {
    event::ActionStarted& call = invocation.call;
    const Fd input = invocation.open_input();
    if (call.timeout == 0) call.timeout = timeout;
    recorder::ActionClient action(session.store(), session.run(), call);
    narrate(fmt::format("[{}/{}] {}\n", action.index(), calls.size(), abbreviated(call.command, 100)));
    const recorder::ActionResult result = action.finish({.input = input.get(),
                                                         .output = narrate,
                                                         .error = narrate,
                                                         .cancel = signals.get(),
                                                         .notice = [](std::string_view line) { complain(line); }});
    narrate(describe(result));
    exit_codes.push_back(result.exit_code);
    signal = take_signal(signals.get());
    if (signal != 0) break;
  }
  recorder::stop_run(session.store(), session.run());
  const std::vector<std::string> discarded = report_discarded(session.store(), session.run(), arguments.has("--json"));
  if (arguments.has("--json")) {
    print_json(Json::object({{"run", session.run()}, {"exit_codes", exit_codes}, {"discarded", discarded}}));
  } else {
    print("{}\n", session.run());
  }
  if (!prompt) return exit_blocked;
  return signal == 0 ? exit_yes : 128 + signal;
}

}  // namespace

Command record_command() {
  std::vector<Parameter> parameters{
      option("--script", "FILE", "The actions, or - for standard input"),
      option("--timeout", "S", "The limit for the agent, or for each action of a script that states none"),
      option("--prompt", "TEXT", "The task, for the policy and the record. An agent gets it as its last argument"),
      flag("--quiet", "Do not show a script's commands and output, or an agent's summary"), json_flag()};
  for (Parameter& parameter : agent_parameters()) parameters.push_back(std::move(parameter));
  return {.name = "record",
          .summary = "Start a run, execute an agent or a script in it and stop",
          .details =
              "An agent keeps its streams, its status, its login and its model. The run's id goes to stderr.\n"
              "A script is one shell command a line, or JSON Lines such as {\"command\": \"ls\", \"timeout\": 5}.\n"
              "A command that fails does not end it. Their output goes to stderr, and the run's id to stdout.",
          .example =
              "backtrail record -- claude -p 'Fix the failing test'\n"
              "backtrail record --workspace ~/src/project --script steps.txt",
          .parameters = with_start_options(std::move(parameters)),
          .handler = record};
}

}  // namespace backtrail
