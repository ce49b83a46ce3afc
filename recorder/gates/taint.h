// Which processes, files and channels hold data from a flow rule's source, by the rules of analysis/graph.
//
// The tracker learns what a process did only at its next checkpoint. So before any answer, marks are spread along what
// live processes hold: into one whose counters show that it has read since, and out of one into all that it can write.
//
// What an agent or a tool server does outside any call is "action 0". It is marked like any other process, but it talks
// to every action, and so its marks are kept from spreading to them all. docs/gates.md has the rules.
#pragma once

#include <map>
#include <optional>
#include <set>

#include "recorder/files/flows.h"
#include "recorder/gates/flow_ends.h"

namespace backtrail::recorder::gates {

/// How data from one source came to be somewhere.
struct Mark {
  Selectors selectors;
  std::string source;  ///< For people.
  std::string server;  ///< The address of the database that it is from, if any. Going back there is no flow.
  std::vector<ActionIndex> actions;
  std::optional<ActionIndex> errand;  ///< A resident put it into a channel, and it counts for that action alone.
  bool is_dated = false;              ///< An agent came by it before its latest call, and it counts against no action.

  bool counts_for(ActionIndex action) const { return errand.value_or(action) == action && (!is_dated || action == 0); }
};

using Marks = std::vector<Mark>;

/// Adds those of `more` that are news, as carried by `action` if that is not 0. Returns whether there were any.
bool add_marks(Marks& marks, const Marks& more, ActionIndex action = 0);

struct Stains {
  std::map<std::pair<ProcessId, ActionIndex>, Marks> processes;
  std::map<Carrier, Marks> carriers;

  Marks& of(Author author) { return processes[{author.process, author.action}]; }
};

class Taint : public FlowObserver {
 public:
  /// All must outlive it.
  Taint(FlowTracker& tracker, const FileLedger& files, const FlowEnds& sources, const RunSetting& setting)
      : tracker_(tracker), files_(files), sources_(sources), setting_(setting) {}

  /// Whether no source has been touched yet, so that all answers are empty but for the sources themselves.
  bool is_clean() const { return stains_.processes.empty() && stains_.carriers.empty() && typed_.empty(); }

  /// The three below answer as of the last call of this.
  void catch_up();
  Marks of(Author process) const;
  Marks of(const Carrier& carrier) const;
  /// `file` is 0 if it has not been met.
  Marks of_file(ObjectId file, const std::string& path) const;

  /// An agent's own history, login and scratch files are neither source nor sink to it.
  bool is_own_state(Author author, const std::string& path) const;

  /// What live processes hold, but for an agent's state and for those that are being killed.
  std::vector<Reach> reaches() const;
  /// `seeds`, and all that would be marked if data moved along every one of the reaches.
  Stains foresee(const std::vector<Reach>& reaches, Stains seeds) const {
    return spread(reaches, std::move(seeds), true);
  }

  void mark(const Stains& stains);
  /// These words of a source may reach the model, and come back in a later call.
  void note_keys(const std::vector<std::string>& keys, const Marks& marks);
  void note_action(ActionIndex action, const event::ActionStarted& call);
  /// The process has become another program, with this environment.
  void note_program(const Process& process);
  /// The file is about to get another name, which would hide that it is a source.
  void note_naming(ActionIndex action, ObjectId file, const std::string& path);
  /// Likewise for whatever lies below a folder that the ledger does not know in full.
  void note_moving(const std::string& from, const std::string& to) { moved_folders_.emplace_back(from, to); }
  /// It is being killed before it could use what it holds.
  void disregard(const Process& process) { doomed_.insert(process.author.process); }
  /// Whether the process has come by anything since this was last asked.
  bool has_gained(const Process& process) { return gainers_.erase(process.author.process) > 0; }

  void on_copy(const Process& from, const Process& to) override;
  void on_moves(const std::vector<Reach>& reaches) override;
  void on_hold(const Process& process) override { gainers_.insert(process.author.process); }
  void on_writer(ObjectId file, bool is_empty) override;
  void on_exit(const Process& process) override;
  void on_settled() override;

 private:
  Stains spread(const std::vector<Reach>& reaches, Stains found, bool assumes_reading) const;
  Marks as_source(std::vector<std::string> names) const;
  Marks of_restored(ObjectId file) const;
  bool is_own_state(const Reach& reach) const;
  void absorb(Author author, const Marks& marks, const Carrier& origin = {});
  void date_own_marks();

  FlowTracker& tracker_;
  const FileLedger& files_;
  const FlowEnds& sources_;
  const RunSetting& setting_;

  Stains stains_;
  std::map<ObjectId, Marks> in_flight_;  ///< What the files that are open for writing may have been given.
  std::vector<std::pair<std::string, std::string>> moved_folders_;
  std::map<std::string, Marks> keys_;
  std::map<ActionIndex, Marks> typed_;  ///< For all processes of an action whose call held one of those.
  std::set<ProcessId> doomed_;
  std::set<ProcessId> gainers_;

  // A rollback brings an old content back without any process of the run writing it.
  std::set<ObjectId> unsettled_;        ///< The files that have been written or marked since the last action ended.
  std::map<ObjectId, Digest> written_;  ///< What the run itself last left in each.
  std::map<Digest, Marks> contents_;
};

}  // namespace backtrail::recorder::gates
