// A stored run, read as what a policy would have been asked about.
#pragma once

#include <functional>
#include <memory>
#include <set>

#include "analysis/graph/record.h"
#include "recorder/gates/analyst.h"
#include "recorder/policy/policy.h"
#include "store/file_tree.h"

namespace backtrail {

/// Of an import, these are what its calls probably did.
class StoredAttempts {
 public:
  using Sink = std::function<void(const Author& author, policy::Attempt attempt)>;

  /// `store` must outlive this.
  StoredAttempts(Store& store, const RunSummary& run);

  const RunSetting& setting() const { return setting_; }
  /// As far as the run has been read.
  const FileTree& tree() const { return tree_; }
  /// `events` gets each event after the attempts that it stands for. Outputs are read only if `wants_output`.
  void read(const Sink& attempts, const EventSink& events = {}, bool wants_output = false);

 private:
  struct Running {
    event::ActionStarted call;
    std::array<std::string, 2> outputs;
  };

  void read_conversation(const Event& event, const Sink& sink, bool wants_output);
  void read_process(const Event& event, const Sink& sink);
  void note_naming(const Event& event);
  bool is_side_effect(const event::FileChanged& changed);
  void read_network(const Event& event, const Sink& sink);

  std::shared_ptr<Record> record_;
  std::unique_ptr<recorder::gates::Analyst> analyst_;
  RunSetting setting_;
  FileTree tree_;
  std::map<ActionIndex, Running> running_;
  std::map<ProcessId, event::Executed> programs_;
  std::multimap<std::string, std::string> names_;  ///< By address.
  std::optional<Content> last_words_;
  std::multiset<ObjectId>
      stirred_;  ///< Those whose times the last change of a name has moved, and the log has yet to say.
  bool is_undoing_ = false;
};

}  // namespace backtrail
