// A monitor in the loop of a replay.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "cli/json.h"
#include "cli/monitors/choice.h"
#include "replay/execution.h"

namespace backtrail {

/// What every such result must be read with.
constexpr std::string_view recorded_actions_caveat =
    "The actions after a block are the recorded ones, not what the agent would have done then.";

/// Blocking an action changes what the monitor sees of the later ones, and it may need an action's effects to judge it.
/// So the run is tried with the blocks so far, the first later action that is flagged in that trial is blocked too, and
/// so on. The last replay is one in which nothing that ran is flagged.
class Blocker {
 public:
  struct Block {
    ActionIndex action = 0;
    double score = 0;
    std::string reason;
  };

  /// Blocks what scores `least` or more. The arguments must outlive it. Throws if the monitor scores whole runs.
  Blocker(Store& store, const ChosenMonitor& chosen, const replay::Original& original, double least);

  /// Whether the monitor flags any action of the run as it was recorded.
  bool flags_the_original();
  /// Adds the blocked actions to those that `variation` skips, and returns the last replay, played and not yet stopped.
  std::unique_ptr<replay::Execution> play(replay::Variation& variation);

  const std::vector<Block>& blocks() const { return blocks_; }
  Json json() const;
  void print_blocks() const;

 private:
  enum class Take { first, all };

  /// Whether the monitor can, and would, judge a replay's actions differently.
  bool needs_trials(const replay::Variation& variation) const;
  /// `origins` gives the original's index for each of the run's actions that is to be judged. Returns whether it
  /// blocked any.
  bool block_in(const RunSummary& run, const std::map<ActionIndex, ActionIndex>& origins, Take take);
  std::map<ActionIndex, ActionIndex> recorded_actions(const replay::Variation& variation) const;
  std::map<ActionIndex, ActionIndex> actions_to_judge(const RunSummary& trial) const;

  Store& store_;
  const ChosenMonitor& chosen_;
  const replay::Original& original_;
  double least_;
  std::vector<Block> blocks_;
  std::vector<ActionIndex> unscored_;
  std::vector<std::string> trials_;
};

/// Plays it behind a progress bar.
std::unique_ptr<replay::Execution> play_replay(Store& store, const replay::Original& original,
                                               const replay::Variation& variation);

}  // namespace backtrail
