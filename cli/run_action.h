// Running one action as if it were this program. The thin client shares this with `exec`.
#pragma once

#include <string>

#include "base/fd.h"
#include "store/event.h"

namespace backtrail {

/// Whether to pass on standard input.
/// Programs such as rg act otherwise when their input is a pipe, so /dev/null must stay /dev/null. And a job in the
/// background would be stopped for reading its terminal.
bool has_input();
/// The caller's descriptor may be non-blocking, and is not ours to change.
ByteSink patient_writer(int fd);
/// Shows notices on stderr if that is a terminal. Anything else may be the agent.
ByteSink notice_writer();

/// Passes the standard streams through, and returns the status to exit with. Ctrl-C, SIGTERM and SIGHUP cancel the
/// action, and end this program once the action's processes are gone.
int run_action(const std::string& store, const std::string& run, event::ActionStarted call);

}  // namespace backtrail
