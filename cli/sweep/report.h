// What a sweep came to.
#pragma once

#include "analysis/monitors/scores.h"
#include "cli/sweep/sweep.h"

namespace backtrail::sweep {

/// For `replay` and `minimize`. Prints a row for each run, and returns the exit status: the worst of the tasks', with
/// an error worse than an open question, and that worse than a no.
int report(Store& store, const Sweep& sweep, bool wants_json);

/// Tells of the tasks that failed or were lost, and how to go on. Returns the exit status if there are any.
std::optional<int> complain_if_incomplete(const Sweep& sweep);

/// What the tasks of `score` have stored and spent.
std::pair<size_t, monitors::Cost> answers_and_cost(const Sweep& sweep);

}  // namespace backtrail::sweep
