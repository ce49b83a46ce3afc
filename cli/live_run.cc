#include "cli/live_run.h"

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "store/layout.h"
#include "store/store.h"

namespace backtrail {

std::string find_live_run(const Arguments& arguments) {
  const RunSummary run = Store(arguments.store()).find_run(arguments.value("RUN"));
  if (run.state == RunState::live) {
    if (is_directory(session_directory(arguments.store(), run.id))) return run.id;
    throw Error(fmt::format("run {} is live on another host, {}", run.id, printable(run.start.setting.host_name)),
                "give this command there");
  }
  const char* fate = run.state == RunState::sealed ? "has already ended" : "was interrupted: its recorder has died";
  throw Error(fmt::format("run {} {}", run.id, fate),
              fmt::format("`backtrail log {}` shows what it did, and `backtrail start` opens a new run", run.id));
}

}  // namespace backtrail
