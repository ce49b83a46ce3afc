// Finding the tool calls in what an agent does, while it runs as the resident process.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "recorder/session/serve.h"

namespace backtrail::recorder {

/// Stands between the tracer and `recording`. `launchers` are as in `is_launcher`. The rest must outlive it.
std::unique_ptr<Guide> make_agent_watcher(const event::RunStarted& start, Books& books, Actions& actions,
                                          Warden& warden, Observer& recording, std::vector<std::string> launchers);

}  // namespace backtrail::recorder
