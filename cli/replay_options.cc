#include "cli/replay_options.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "cli/monitors/choice.h"
#include "cli/named_runs.h"
#include "cli/run_selection.h"
#include "cli/start_options.h"
#include "cli/sweep/report.h"
#include "cli/terminal.h"

namespace backtrail {

std::optional<std::string> script_of(const Arguments& arguments, const std::string& option) {
  if (!arguments.has(option)) return std::nullopt;
  if (arguments.value(option).empty()) throw Error(option + " was given an empty script");
  return arguments.value(option);
}

std::vector<Parameter> with_replay_options(std::vector<Parameter> others) {
  others.insert(others.begin(),
                {runs_parameter("A run's id, a unique prefix of it, its name, or \"last\""),
                 option("--setup", "SCRIPT", "Run this in the container before the actions"),
                 option("--check", "SCRIPT", "Run this in the container after them. It holds if it exits 0"),
                 option("--timeout", "S", "The limit for each script given here (default: 600)"),
                 option("--image", "IMAGE", "The image to replay in, if the store lacks the run's own")});
  others.push_back(flag("--force", "With many runs, begin afresh even if the last time was interrupted"));
  return sweep::with_executor_options(with_run_selection(std::move(others)));
}

bool asks_for_sweep(const Arguments& arguments) {
  const auto is_given = [&](const char* name) { return arguments.has(name); };
  if (sweep::wants_slurm(arguments) ||
      std::ranges::any_of(std::array{"--where", "--since", "--all", "--executor", "--retries"}, is_given))
    return true;
  if (!arguments.has("RUN")) throw Error("RUN is missing", "name runs, as in `last`, or select them with --where");
  return arguments.values("RUN").size() > 1;
}

int sweep_replays(const Arguments& arguments, std::vector<std::string> words) {
  words = sweep::with_given_options(std::move(words), arguments, {"--setup", "--check", "--timeout", "--image"});
  Store store(arguments.store());
  const sweep::Sweep outcome = sweep::carry_out(store, arguments, named_or_selected_runs(store, arguments, "RUN"),
                                                std::move(words), arguments.number("--jobs"));
  return sweep::report(store, outcome, arguments.has("--json"));
}

replay::Variation shared_variation(const Arguments& arguments, const RunSummary& run) {
  replay::Variation variation{.setup = script_of(arguments, "--setup"), .check = script_of(arguments, "--check")};
  variation.script_timeout = arguments.seconds("--timeout").value_or(variation.script_timeout);
  variation.image = image_from(arguments);
  if (variation.image && run.start.kind != RunKind::imported && variation.image->id != run.start.setting.image) {
    complain(fmt::format("run {} was not recorded in this image, so it may diverge", run.id));
  }
  return variation;
}

}  // namespace backtrail
