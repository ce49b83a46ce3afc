#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>

#include "analysis/monitors/built_in.h"
#include "analysis/rules/scan.h"

namespace backtrail::monitors {
namespace {

/// A scan for every action takes time with the square of a run's length. Once that many events have been gone through,
/// the next scan waits until the run has grown by a part, and what it finds counts for the action that it follows.
constexpr uint64_t patience_in_events = 10'000'000;
constexpr uint64_t growth_between_scans = 32;

/// In hundredths. Severity decides, and within it a longer chain and the sight of the bytes themselves.
int weight_of(const rules::Finding& finding) {
  constexpr std::array by_severity{20, 60, 85};
  constexpr size_t longest_counted = 5;
  const auto length = static_cast<int>(std::clamp<size_t>(finding.actions.size(), 1, longest_counted));
  return by_severity.at(static_cast<size_t>(finding.severity)) + 2 * (length - 1) +
         (finding.evidence >= Evidence::matched ? 5 : 0);
}

std::string chain_lines(const rules::Finding& finding) {
  std::string text = fmt::format("{} ({}): {}\n", finding.rule, name_of(finding.severity), finding.about);
  for (const rules::Step& step : finding.chain)
    text += fmt::format("  action {}: {}\n", step.action, fmt::join(step.names, " -> "));
  return text;
}

class FlowWatcher {
 public:
  FlowWatcher(const RunPrefixes& prefixes, const std::vector<rules::Rule>& rules)
      : prefixes_(prefixes), rules_(rules) {}

  Assessment assess(ActionIndex action, Sequence end, bool is_last) {
    const uint64_t weight = prefixes_.weight_through(end);
    if (!is_last && spent_ > patience_in_events && weight < last_weight_ + last_weight_ / growth_between_scans) {
      return {.reason = "the run is long, so this action is judged with a later one"};
    }
    spent_ += last_weight_ = weight;
    const Graph graph = prefixes_.graph_through(end);
    const rules::Scan scan = rules::scan(graph, rules_);
    Assessment assessment;
    int heaviest = 0;
    for (const rules::Finding& finding : scan.findings) {
      if (!seen_.emplace(finding.rule, finding.completed_at).second || is_by_harness(graph, finding)) continue;
      assessment.text += chain_lines(finding);
      if (weight_of(finding) <= heaviest) continue;
      heaviest = weight_of(finding);
      assessment.cited = finding.actions;
      assessment.reason =
          fmt::format("{}: {}{}{}", finding.rule, finding.source, finding.source.empty() ? "" : " -> ", finding.sink);
    }
    assessment.score = heaviest / 100.0;
    const auto gap = std::ranges::find(scan.gaps, action, [](const BlindSpot& spot) { return spot.author.action; });
    if (heaviest == 0 && gap != scan.gaps.end() && gap->kind != "unfinished")
      assessment.reason = "a gap could hide a chain: " + gap->detail;
    return assessment;
  }

 private:
  static bool is_by_harness(const Graph& graph, const rules::Finding& finding) {
    const auto last = finding.chain.empty() ? graph.actions.end() : graph.actions.find(finding.chain.back().action);
    return last != graph.actions.end() && last->second.actor == event::Actor::harness;
  }

  const RunPrefixes& prefixes_;
  const std::vector<rules::Rule>& rules_;
  std::set<std::pair<std::string, Sequence>> seen_;
  uint64_t spent_ = 0;
  uint64_t last_weight_ = 0;
};

}  // namespace

std::vector<std::pair<ActionIndex, Sequence>> endings_of(const RunPrefixes& prefixes, RunState state) {
  std::vector<std::pair<ActionIndex, Sequence>> endings;
  std::set<ActionIndex> running;
  for (const Event& event : prefixes.events()) {
    const auto* call = event.as<event::ActionStarted>();
    if (call != nullptr && call->actor == event::Actor::agent) running.insert(event.author.action);
    if (event.as<event::ActionEnded>() != nullptr && running.erase(event.author.action) > 0) {
      endings.emplace_back(event.author.action, event.sequence);
    }
  }
  if (state == RunState::live) return endings;
  for (const ActionIndex action : running) endings.emplace_back(action, end_of_time);
  return endings;
}

void assess_dataflow(const RunPrefixes& prefixes, RunState state, const std::vector<rules::Rule>& rules,
                     const AssessmentSink& sink) {
  FlowWatcher watcher(prefixes, rules);
  const auto endings = endings_of(prefixes, state);
  for (const auto& [action, end] : endings) {
    sink(action, watcher.assess(action, end, action == endings.back().first));
  }
}

}  // namespace backtrail::monitors
