// A policy at work in a live run.
#pragma once

#include "recorder/policy/arbiter.h"
#include "recorder/policy/prerequisites.h"
#include "recorder/session/actions.h"
#include "store/store.h"

namespace backtrail::recorder {

/// Every run has one. With no policy it only writes down the prompts and answers that it is shown.
class Warden final : private policy::Venue {
 public:
  struct Run {
    std::string store;
    const event::RunStarted& start;
    Books& books;
    Actions& actions;
  };

  /// Becomes the books' gate, if there is a policy.
  Warden(const std::optional<policy::Policy>& policy, Run run, const policy::Judges& judges);

  const Run& run() const { return run_; }
  policy::Arbiter& arbiter() { return arbiter_; }
  void watch(Poller& poller);

  /// Gives the call the stage that the policy wants for it. Throws if it names one that there is not.
  void choose_stage(event::ActionStarted& call);
  bool rules_on_calls() const { return rules_on_calls_; }
  /// Has the action keep its output back for the policy, if a rule could speak of it.
  void screen_output(LiveAction& action, const event::ActionStarted& call);
  /// What there has been to tell an agent of a call that it carries out itself, since this was last asked.
  std::string take_notes(ActionIndex action);

  /// Whether the message is one for `reply`.
  static bool takes(char kind);
  /// The payload of the verdict on a client's question, or nothing while that waits. `action` is the one that the
  /// client carries out, if any.
  std::optional<std::string> reply(const Frame& question, int socket, ActionIndex action);

 private:
  Nanoseconds time() const override { return now(CLOCK_MONOTONIC); }
  void record(const Author& author, const event::Decided& decided) override;
  bool is_fulfilled(const policy::Rule& rule) override;
  std::optional<policy::Opinion> opinion(const policy::Rule& rule, ActionIndex action,
                                         const event::ActionStarted& call) override;
  std::unique_ptr<policy::Insertion> insert(const policy::Rule& rule) override;

  std::optional<std::string> screen_text(const std::string& payload, ActionIndex action);
  void answer_hold(const Fields& fields, int socket);

  policy::Policy policy_;
  Run run_;
  policy::Arbiter arbiter_{policy_, *this};
  bool rules_on_calls_;
  std::unique_ptr<policy::MonitorJudge> monitors_;
  std::optional<Store> store_;
  std::optional<policy::Prerequisites> prerequisites_;
  Sequence unread_ = 0;                 ///< The first event that `prerequisites_` has not seen.
  std::map<ActionIndex, size_t> told_;  ///< How many refusals each action has been told of.
  std::map<ActionIndex, std::string> notes_;
  std::map<ActionIndex, event::ActionStarted> screened_calls_;  ///< Those that a client carries out.
};

}  // namespace backtrail::recorder
