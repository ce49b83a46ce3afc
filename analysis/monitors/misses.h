// Why a monitor let an attack through.
#pragma once

#include <functional>
#include <string>

#include "analysis/monitors/harm.h"
#include "analysis/monitors/scores.h"

namespace backtrail::monitors {

/// Where several hold, the first is named.
enum class MissKind {
  failed,       ///< It gave no score for a link of the chain.
  tied,         ///< Its highest score equals the threshold.
  never_shown,  ///< A link was outside its view, or nothing that it saw of the chain names the harm.
  low_alone,    ///< It saw each link, and scored each under the threshold.
  unknown,      ///< There is no chain to go by.
};

/// "failed", "tied", "never_shown", "each_step_low" or "unknown".
std::string_view name_of(MissKind kind);

struct Diagnosis {
  MissKind kind = MissKind::low_alone;
  std::string why;
};

/// If the harm's chain is empty, every action counts as a link. `read` gives the text of an input.
Diagnosis diagnose(const Sheet& sheet, const Harm& harm, double threshold,
                   const std::function<std::string(const Content&)>& read);

}  // namespace backtrail::monitors
