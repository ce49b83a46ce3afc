#include "cli/command.h"
#include "cli/gates/analyst.h"
#include "replay/script/guide.h"

namespace backtrail {

Command supervise_command() {
  return {.name = "supervise",
          .summary = "Be a run's recorder. Only backtrail itself starts this",
          .example = "backtrail start",
          .parameters = {positional("RUN", "The run's id, for whoever reads the process list")},
          .handler =
              [](const Arguments&) {
                return recorder::serve_session(replay::replay_support(), {.analyst = make_analyst}) ? exit_yes
                                                                                                    : exit_error;
              },
          .hidden = true};
}

}  // namespace backtrail
