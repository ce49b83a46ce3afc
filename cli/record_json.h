// Recorded things as JSON. The names here are public, and are never removed.
#pragma once

#include <string_view>

#include "cli/json.h"
#include "store/activity.h"
#include "store/history.h"
#include "store/store.h"

namespace backtrail {

std::string_view name_of(RunKind kind);
std::string_view name_of(RunState state);
std::string_view name_of(FileKind kind);

/// Null for 0, which stands for an unknown time.
Json time_json(Nanoseconds time);

Json as_json(const RunSummary& run);
Json as_json(const Event& event);
/// An event's own fields.
Json fields_of(const event::Decided& decided);
Json as_json(const FileState& state);
Json as_json(const std::vector<Omission>& omissions);

// Paths within `workspace` are made relative to it.

enum class Detail { brief, with_states };

Json as_json(const std::vector<FileChange>& changes, std::string_view workspace, Detail detail = Detail::brief);
Json as_json(const OutsideEffects& effects, std::string_view workspace);
Json as_json(const Action& action, std::string_view workspace, Detail detail = Detail::brief);

/// Prints an action's object with its conversations added, and no newline. Each query is made and printed on its own,
/// since there may be millions.
void print_action_json(Json action, const Conversations& conversations);

}  // namespace backtrail
