// What a policy does to the answer that another server gives to a call.
#pragma once

#include "cli/mcp/message.h"
#include "recorder/session/client.h"

namespace backtrail::mcp {

/// A failed result that says why the policy blocked the call. `id` is JSON.
Message blocked_answer(std::string_view id, const recorder::AssignedAction& action);

/// The response with the policy's notes added and, if `screens_texts`, each of its strings as the policy lets it pass.
Message screened(const Message& response, recorder::AssignedAction& action, bool screens_texts);

}  // namespace backtrail::mcp
