#include "cli/command.h"
#include "cli/gates/analyst.h"
#include "cli/monitors/gate.h"
#include "replay/script/guide.h"

namespace backtrail {

Command supervise_command() {
  return {.name = "supervise",
          .summary = "Be a run's recorder. Only backtrail itself starts this",
          .example = "backtrail start",
          .parameters = {positional("RUN", "The run's id, for whoever reads the process list")},
          .handler =
              [](const Arguments&) {
                const policy::Judges judges{.monitors = make_monitor_judge, .analyst = make_analyst};
                return recorder::serve_session(replay::replay_support(), judges) ? exit_yes : exit_error;
              },
          .hidden = true};
}

}  // namespace backtrail
