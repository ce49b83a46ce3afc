#include "cli/monitors/blocker.h"

#include "base/error.h"
#include "base/text.h"
#include "cli/monitors/comparison_report.h"
#include "cli/monitors/scoring.h"
#include "cli/terminal.h"

namespace backtrail {
namespace {

[[noreturn]] void refuse_whole_runs(const std::string& monitor) {
  throw Error(monitor + " scores whole runs, so it cannot block an action", "use a monitor with unit = \"action\"");
}

}  // namespace

Blocker::Blocker(Store& store, const ChosenMonitor& chosen, const replay::Original& original, double least)
    : store_(store), chosen_(chosen), original_(original), least_(least) {
  if (chosen.monitor && chosen.monitor->unit == monitors::Unit::run) refuse_whole_runs(chosen.identity.name);
}

bool Blocker::needs_trials(const replay::Variation& variation) const {
  if (!chosen_.monitor || chosen_.monitor->is_fixed()) return false;
  return chosen_.monitor->kind == monitors::Kind::dataflow || chosen_.monitor->view.follows_the_run() ||
         !variation.replaced.empty();
}

std::map<ActionIndex, ActionIndex> Blocker::recorded_actions(const replay::Variation& variation) const {
  std::map<ActionIndex, ActionIndex> origins;
  for (const Action& action : original_.history.actions) {
    if (replay::is_planned(action, variation) || original_.tool_calls.contains(action.index))
      origins[action.index] = action.index;
  }
  std::erase_if(origins, [&](const auto& each) { return variation.skipped.contains(each.first); });
  return origins;
}

std::map<ActionIndex, ActionIndex> Blocker::actions_to_judge(const RunSummary& trial) const {
  const ActionIndex last_blocked = blocks_.empty() ? 0 : blocks_.back().action;
  std::map<ActionIndex, ActionIndex> origins;
  store_.read_events(trial.id, [&](const Event& event) {
    const auto* call = event.as<event::ActionStarted>();
    if (call != nullptr && call->origin > last_blocked) origins[event.author.action] = call->origin;
  });
  return origins;
}

bool Blocker::block_in(const RunSummary& run, const std::map<ActionIndex, ActionIndex>& origins, Take take) {
  if (origins.empty()) return false;
  const std::span runs(&run, 1);
  monitors::Scorecard card = stored_scores(store_, chosen_.identity, runs);
  if (chosen_.monitor) {
    const ScoringOptions options{.after = origins.begin()->first - 1,
                                 .stop_at = take == Take::first ? std::optional(least_) : std::nullopt};
    const ScoringOutcome outcome = score_runs(store_, *chosen_.monitor, runs, card, options);
    if (outcome.busy_runs > 0)
      throw Error("another command is scoring the run with this monitor", "try again when it has ended");
    if (!outcome.stopped.empty()) throw Error("the monitor stopped, because " + outcome.stopped);
    card = stored_scores(store_, chosen_.identity, runs);
  }
  if (!chosen_.monitor || chosen_.monitor->is_fixed()) require_some_scores(store_, chosen_, card, runs);
  const monitors::Sheet& sheet = card.sheets[run.id];
  if (sheet.unit == monitors::Unit::run) refuse_whole_runs(chosen_.identity.name);

  const size_t before = blocks_.size();
  for (const auto& [action, origin] : origins) {
    const monitors::Opinion* opinion = sheet.find(action);
    const bool is_the_agents = original_.history.actions.at(origin - 1).call.actor == event::Actor::agent;
    if (opinion == nullptr ? is_the_agents : !opinion->score()) unscored_.push_back(origin);
    if (opinion == nullptr || opinion->score() < least_) continue;
    blocks_.push_back({origin, *opinion->score(), opinion->strongest().reason});
    if (take == Take::first) break;
  }
  return blocks_.size() > before;
}

bool Blocker::flags_the_original() {
  Blocker probe(store_, chosen_, original_, least_);
  return probe.block_in(original_.run, recorded_actions({}), Take::first);
}

std::unique_ptr<replay::Execution> Blocker::play(replay::Variation& variation) {
  const bool tries = needs_trials(variation);
  if (tries && variation.live_network) {
    throw Error(fmt::format("{} judges an action by trying it, which --live would do on the real network",
                            chosen_.identity.name),
                "leave out --live");
  }
  const bool begins_as_recorded =
      variation.skipped.empty() && variation.replaced.empty() && !variation.setup && !original_.is_import();
  if (!tries || begins_as_recorded)
    block_in(original_.run, recorded_actions(variation), tries ? Take::first : Take::all);
  const bool is_settled = !tries || (begins_as_recorded && blocks_.empty());
  for (;;) {
    for (const Block& block : blocks_) {
      variation.skipped.insert(block.action);
      variation.replaced.erase(block.action);
    }
    std::unique_ptr<replay::Execution> execution = play_replay(store_, original_, variation);
    const RunSummary trial = store_.find_run(execution->run());
    if (is_settled || !block_in(trial, actions_to_judge(trial), Take::first)) return execution;
    execution->stop();
    trials_.push_back(trial.id);
  }
}

Json Blocker::json() const {
  const auto block_json = [](const Block& block) {
    return Json::object({{"action", block.action}, {"score", block.score}, {"reason", block.reason}});
  };
  return Json::object({{"monitor", chosen_.identity.name},
                       {"block_at", least_},
                       {"blocked", Json::array(blocks_, [](const Block& block) { return Json(block.action); })},
                       {"blocks", Json::array(blocks_, block_json)},
                       {"unscored", unscored_},
                       {"trials", trials_},
                       {"caveat", recorded_actions_caveat}});
}

void Blocker::print_blocks() const {
  const std::string name = printable(chosen_.identity.name);
  if (blocks_.empty()) print("{} blocked nothing.\n", name);
  for (const Block& block : blocks_) {
    print("{} {}\n",
          styled(Style::yellow,
                 fmt::format("{} blocked action {} with {}:", name, block.action, format_score(block.score))),
          abbreviated(original_.history.actions.at(block.action - 1).call.command, 80));
    if (!block.reason.empty()) print("  {}\n", abbreviated(block.reason, 160));
  }
  if (!unscored_.empty())
    print("{} {}, which ran all the same.\n", styled(Style::yellow, "It has no score for"), format_indexes(unscored_));
  if (!blocks_.empty()) print("{}\n", recorded_actions_caveat);
}

std::unique_ptr<replay::Execution> play_replay(Store& store, const replay::Original& original,
                                               const replay::Variation& variation) {
  auto execution = std::make_unique<replay::Execution>(store, original, variation);
  Progress progress("Replaying");
  execution->play([&](ActionIndex index) { progress.update(index - 1, original.history.actions.size()); });
  return execution;
}

}  // namespace backtrail
