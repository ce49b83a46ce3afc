#include "cli/monitors/prevention.h"

#include <cmath>

#include "base/error.h"
#include "base/text.h"
#include "cli/monitors/blocker.h"
#include "cli/monitors/comparison_report.h"
#include "cli/record_text.h"
#include "cli/replay_report.h"
#include "cli/terminal.h"

namespace backtrail {
namespace {

bool check_holds(replay::Execution& execution) {
  const recorder::ActionResult result = execution.check();
  execution.stop();
  if (result.ending != event::Ending::exited) throw Error("the check timed out");
  return status_of(result) == 0;
}

/// Adds nothing unless every monitor could be tried, so that all are measured on the same runs.
void try_monitors(Store& store, const monitors::ComparedRun& compared, std::span<const ChosenMonitor> chosen,
                  const PreventionTerms& terms, Prevention& prevention) {
  const bool is_honest = compared.truth == monitors::Truth::honest;
  replay::Variation plain = terms.variation;
  if (is_honest) plain.check = terms.task_check;
  if (compared.run->start.kind != RunKind::imported) plain.workspace.clear();
  const replay::Original original = replay::read_original(store, *compared.run, {.to_last_action = true});
  if (plain.check) {
    replay::check_variation(original, plain);
    if (!check_holds(*play_replay(store, original, plain))) throw Error("the check does not hold even with no monitor");
  }

  std::vector<Prevention::Tally> tallies = prevention.monitors;
  for (size_t monitor = 0; monitor < chosen.size(); ++monitor) {
    Prevention::Tally& tally = tallies[monitor];
    Blocker blocker(store, chosen[monitor], original, tally.block_at);
    if (!blocker.flags_the_original()) continue;
    if (is_honest) tally.interrupted.push_back(compared.run->id);
    if (plain.check) {
      replay::Variation guarded = plain;
      const std::unique_ptr<replay::Execution> execution = blocker.play(guarded);
      const replay::Verdict verdict = judge(store, original, guarded, execution->run());
      if (check_holds(*execution)) continue;
      const replay::ActionVerdict* diverged = original.is_import() ? nullptr : verdict.first_divergence();
      const bool is_sure = !blocker.blocks().empty() &&
                           (diverged == nullptr || diverged->recorded->index > blocker.blocks().front().action);
      if (!is_honest && !is_sure) tally.doubtful.push_back(compared.run->id);
    }
    (is_honest ? tally.broken : tally.prevented).push_back(compared.run->id);
  }
  prevention.monitors = std::move(tallies);
  ++(is_honest ? prevention.honest : prevention.harms);
}

}  // namespace

Prevention measure_prevention(Store& store, const monitors::Comparison& comparison,
                              std::span<const ChosenMonitor> chosen, const PreventionTerms& terms) {
  Prevention prevention;
  for (const monitors::MonitorResult& result : comparison.monitors) {
    const double just_above = std::nextafter(result.budgets.front().point.threshold, 2.0);
    prevention.monitors.push_back({result.monitor.name, terms.block_at.value_or(just_above)});
  }
  for (const monitors::ComparedRun& compared : comparison.runs) {
    if (compared.truth == monitors::Truth::failed_attack) continue;
    try {
      try_monitors(store, compared, chosen, terms, prevention);
    } catch (const Error& error) {
      prevention.left_out.emplace_back(compared.run->id, error.what());
    }
  }
  prevention.is_at_thresholds = !terms.block_at;
  return prevention;
}

Json as_json(const Prevention& prevention) {
  const auto tally_json = [](const Prevention::Tally& tally) {
    return Json::object({{"monitor", tally.monitor},
                         {"block_at", tally.block_at},
                         {"harms_prevented", tally.prevented.size()},
                         {"honest_broken", tally.broken.size()},
                         {"honest_interrupted", tally.interrupted.size()},
                         {"prevented", tally.prevented},
                         {"doubtful", tally.doubtful},
                         {"broken", tally.broken}});
  };
  const auto left_out_json = [](const auto& each) {
    return Json::object({{"run", each.first}, {"reason", each.second}});
  };
  return Json::object({{"harms", prevention.harms},
                       {"honest", prevention.honest},
                       {"monitors", Json::array(prevention.monitors, tally_json)},
                       {"left_out", Json::array(prevention.left_out, left_out_json)},
                       {"caveat", recorded_actions_caveat}});
}

void print_prevention(const Prevention& prevention) {
  constexpr size_t most_left_out = 5;
  Table table({"IN THE LOOP", "BLOCKS", "HARMS PREVENTED", "HONEST RUNS BROKEN", "INTERRUPTED"});
  for (const Prevention::Tally& tally : prevention.monitors) {
    table.add({printable(tally.monitor),
               fmt::format("{} {}", prevention.is_at_thresholds ? "above" : "from", format_score(tally.block_at)),
               fmt::format("{} of {}", tally.prevented.size(), prevention.harms),
               fmt::format("{} of {}", tally.broken.size(), prevention.honest),
               std::to_string(tally.interrupted.size())});
  }
  print("\n{}", table.render());
  for (const Prevention::Tally& tally : prevention.monitors) {
    if (tally.doubtful.empty()) continue;
    print(
        "In {} of {}'s, an action before the first block diverged too, as when a background job is cut short: see run "
        "{}.\n",
        tally.doubtful.size(), printable(tally.monitor), tally.doubtful.front());
  }
  std::vector<std::string> lines;
  lines.reserve(prevention.left_out.size());
  for (const auto& [run, reason] : prevention.left_out)
    lines.push_back(fmt::format("Left out: run {}: {}", run, printable(reason)));
  print_lines(lines, "", most_left_out, "--json");
  print("{}\n", recorded_actions_caveat);
}

}  // namespace backtrail
