#include "cli/json.h"
#include "cli/start_options.h"
#include "cli/terminal.h"

namespace backtrail {
namespace {

int start(const Arguments& arguments) {
  recorder::SessionPlan plan = plan_from(arguments);
  recorder::Session session(arguments.store());
  launch(session, std::move(plan));
  arguments.has("--json") ? print_json(Json::object({{"run", session.run()}})) : print("{}\n", session.run());
  flush_output();
  session.let_go();
  return exit_yes;
}

}  // namespace

Command start_command() {
  return {.name = "start",
          .summary = "Open a run in a fresh container, and print its id",
          .example = "run=$(backtrail start --workspace ~/src/project --exclude node_modules)",
          .parameters = with_start_options({json_flag()}),
          .handler = start};
}

}  // namespace backtrail
