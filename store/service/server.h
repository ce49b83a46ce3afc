// The service's loop.
#pragma once

#include <functional>

#include "base/error.h"
#include "store/format/directory.h"
#include "store/service/database.h"

namespace backtrail {

/// Serves the store in the current directory until nobody needs it, it is deleted, or its database breaks. The caller
/// holds the database's lock in `locks`. Calls `ready` once clients can connect.
void serve(Database& database, const StoreLocks& locks, const std::function<void()>& ready);

/// What `work` returns, or the reason that it failed.
Reply reply_from(const std::function<Reply()>& work);

}  // namespace backtrail
