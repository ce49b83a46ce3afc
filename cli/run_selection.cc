#include "cli/run_selection.h"

#include <algorithm>

#include "cli/options/quantities.h"
#include "recorder/import/import.h"

namespace backtrail {

std::vector<Parameter> with_run_selection(std::vector<Parameter> parameters) {
  parameters.push_back(repeated_option("--where", "K=V", "Only runs with this label"));
  parameters.push_back(
      option("--since", "TIME", "Only runs begun since an age (30m, 2h, 7d) or a date (2026-03-01T14:05)"));
  parameters.push_back(flag("--all", "Replays too, and imports that were replaced"));
  return parameters;
}

std::vector<RunSummary> select_runs(Store& store, const Arguments& arguments) {
  const Labels wanted = arguments.pairs("--where");
  const int64_t since = arguments.has("--since") ? parse_moment(arguments.value("--since"), "--since") : INT64_MIN;
  const bool all = arguments.has("--all");
  std::vector<RunSummary> runs = store.runs();
  const std::set<std::string> replaced = replaced_imports(runs);
  std::erase_if(runs, [&](const RunSummary& run) {
    const bool is_set_aside = run.start.kind == RunKind::replayed || replaced.contains(run.id);
    return (is_set_aside && !all) || run.started / one_second < since || !std::ranges::includes(run.labels, wanted);
  });
  return runs;
}

}  // namespace backtrail
