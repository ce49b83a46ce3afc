// Reading one [[rule]].
#pragma once

#include "recorder/policy/file/section.h"

namespace backtrail::policy {

Rule read_rule(const Section& section);
/// Throws unless the rule matches the examples under `matches`, and none under `spares`. Returns how many there are.
size_t try_examples(const Rule& rule, const Section& section);
/// Throws if a glob of a rule or a stage is so written that it cannot mean what its author did.
void check_globs(const Section& section);

}  // namespace backtrail::policy
