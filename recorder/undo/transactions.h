// The actions of a live run whose changes may be undone as they end, and the rollbacks that its clients ask for.
#pragma once

#include <map>
#include <memory>
#include <optional>

#include "recorder/session/actions.h"
#include "recorder/undo/lasting.h"
#include "recorder/undo/rollback.h"

namespace backtrail::undo {

class Transactions {
 public:
  Transactions(recorder::Container& container, recorder::Books& books, recorder::Actions& actions,
               recorder::Tracer& tracer, std::string store, const RunSetting& setting);

  /// Makes the call atomic if the policy wants that of all.
  void prepare(event::ActionStarted& call) const;
  /// Before any event of the action. `client` is told what is undone, and may be null.
  void begin(ActionIndex index, const event::ActionStarted& call, std::shared_ptr<FrameStream> client);
  /// Asked of an action that has exited, until it agrees. Meanwhile it runs the validator, and kills the background
  /// jobs of an action that is to be undone.
  bool may_end(recorder::LiveAction& action, bool is_stopping);
  /// Just before the action is concluded.
  void end(recorder::LiveAction& action);

  /// Asked until it has answered the client, and then returns true.
  bool roll_back(const std::string& request, FrameStream& client);

 private:
  struct Open {
    event::ActionStarted call;
    std::shared_ptr<FrameStream> client;
    Sequence began = 0;
    Journal journal;
    std::optional<event::RollbackCause> cause;  ///< Once it is known that it is undone.
    ActionIndex validator = 0;
    std::optional<bool> is_valid;
  };

  Store& store();
  void settle(ActionIndex index);
  bool needs_validator(ActionIndex index, const Open& open);
  void start_validator(ActionIndex index);
  void undo(ActionIndex index, const Open& open);
  void tell(const Open& open, const Outcome& outcome, const std::string& objection);
  /// Empty while background jobs are still dying.
  std::optional<Outcome> try_rollback(const Request& request);
  bool has_jobs_after(ActionIndex state) const;

  recorder::Container& container_;
  recorder::Books& books_;
  recorder::Actions& actions_;
  recorder::Tracer& tracer_;
  std::string store_directory_;
  const RunSetting& setting_;
  std::optional<Store> store_;
  std::map<ActionIndex, Open> open_;
  std::optional<ActionIndex> killed_after_;  ///< The state of a rollback that waits for jobs to die.
};

}  // namespace backtrail::undo
