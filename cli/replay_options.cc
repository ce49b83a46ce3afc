#include "cli/replay_options.h"

#include "base/error.h"
#include "cli/start_options.h"
#include "cli/terminal.h"

namespace backtrail {

std::optional<std::string> script_of(const Arguments& arguments, const std::string& option) {
  if (!arguments.has(option)) return std::nullopt;
  if (arguments.value(option).empty()) throw Error(option + " was given an empty script");
  return arguments.value(option);
}

std::vector<Parameter> with_replay_options(std::vector<Parameter> others) {
  others.insert(others.begin(),
                {run_parameter(), option("--setup", "SCRIPT", "Run this in the container before the actions"),
                 option("--check", "SCRIPT", "Run this in the container after them. It holds if it exits 0"),
                 option("--timeout", "S", "The limit for each script given here (default: 600)"),
                 option("--image", "IMAGE", "The image to replay in, if the store lacks the run's own")});
  return others;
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
