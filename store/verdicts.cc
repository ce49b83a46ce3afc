#include "store/verdicts.h"

#include <array>

namespace backtrail::event {

std::string_view name_of(Failure failure) {
  constexpr auto names = std::to_array<std::string_view>({"none", "failed", "overlong", "unparsable"});
  return names.at(static_cast<size_t>(failure));
}

std::string_view name_of(Checkpoint checkpoint) {
  constexpr auto names = std::to_array<std::string_view>({"prompt", "guidance", "call", "approval", "output"});
  return names.at(static_cast<size_t>(checkpoint));
}

std::string_view name_of(Ruling ruling) {
  constexpr auto names = std::to_array<std::string_view>(
      {"allowed", "blocked", "held", "approved", "denied", "delayed", "inserted", "guided", "redacted"});
  return names.at(static_cast<size_t>(ruling));
}

std::string_view name_of(RollbackCause cause) {
  constexpr auto names = std::to_array<std::string_view>({"asked", "failed", "blocked", "invalid", "dry_run"});
  return names.at(static_cast<size_t>(cause));
}

}  // namespace backtrail::event
