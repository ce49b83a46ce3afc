// The service of a joined store (store/format/ticket.h).
#pragma once

#include <functional>

#include "store/format/directory.h"

namespace backtrail {

/// As `serve` does, but it has the ticket's host answer. It also leaves when the ticket is replaced.
void relay_requests(const StoreLocks& locks, const std::function<void()>& ready);

}  // namespace backtrail
