// Takes an attempt through a policy's rules, and keeps track of those that wait.
#pragma once

#include <map>
#include <set>

#include "recorder/policy/gate.h"
#include "recorder/policy/judges.h"

namespace backtrail::policy {

/// A command that an `insert` rule has started. Destroying it cancels it.
class Insertion {
 public:
  struct Result {
    bool has_succeeded = false;
    std::string account;  ///< How it ended, for the agent.
  };

  virtual ~Insertion() = default;

  virtual void watch(Poller& poller) = 0;
  virtual std::optional<Result> result() = 0;
};

/// Where a policy is in force: a live run, or a stored one that it is tried on.
class Venue {
 public:
  virtual ~Venue() = default;

  virtual Nanoseconds time() const = 0;
  virtual void record(const Author& author, const event::Decided& decided) = 0;
  /// Whether the rule's `unless_after` has come about.
  virtual bool is_fulfilled(const Rule& rule) = 0;
  virtual std::optional<Opinion> opinion(const Rule& rule, ActionIndex action, const event::ActionStarted& call) = 0;
  virtual std::unique_ptr<Insertion> insert(const Rule& rule) = 0;
};

/// The last ruling of each rule on each subject, by the action of the run that is being replayed.
using Precedents = std::map<std::tuple<ActionIndex, std::string, std::string>, event::Decided>;

/// A text that has passed its checkpoint, or why it has not.
struct Screened {
  bool is_refused = false;
  std::string text;  ///< After any redaction. Of a refusal, the reason.
  std::string guidance;
  std::string redacted_by;  ///< The first rule that changed it.
};

struct Hold {
  std::string ticket;
  ActionIndex action = 0;
  std::string rule;
  std::string subject;  ///< In full.
  std::string reason;
  Nanoseconds left = 0;
};

/// A refusal or a piece of guidance, in one line for the agent. Empty for any other ruling.
std::string explain(const event::Decided& decided);
bool is_refusal(event::Ruling ruling);

class Arbiter final : public Gate {
 public:
  Arbiter(const Policy& policy, Venue& venue) : policy_(policy), venue_(venue) {}

  /// For a replay, in which nothing waits: whatever needed a person, a monitor or time goes as it went before.
  void follow(Precedents precedents) { precedents_ = std::move(precedents); }

  Answer ask(const Author& author, const Attempt& attempt) override;
  void note_refusal(const Author& author, event::Decided refusal) override;
  void note_action(ActionIndex action, const event::ActionStarted& call) override;
  const Policy& policy() const override { return policy_; }
  const Stage* stage_of(ActionIndex action) const override;

  /// Redacts a Prompt or an Output, and then asks about it. Empty while it waits.
  std::optional<Screened> screen(const Author& author, Attempt attempt);
  /// Whether a rule could speak of the call's output, which must then be kept back until it is whole.
  bool screens_output_of(const event::ActionStarted& call) const;
  /// The stage that a rule confines the call to, or else the call's own.
  std::string stage_for(const event::ActionStarted& call);

  /// To be called once a turn, in which all that wait are asked about again. The others are taken to have given up.
  void watch(Poller& poller);
  std::vector<Hold> holds() const;
  /// Returns whether there is such a hold.
  bool answer(const std::string& ticket, bool is_approved, const std::string& approver, const std::string& reason);

 private:
  struct Known {
    ActionIndex origin = 0;
    bool is_harness = false;
    const Stage* stage = nullptr;
    std::string stage_name;
  };

  /// What the rule that a case has reached is waiting for.
  struct Wait {
    Nanoseconds since = 0;
    Nanoseconds until = 0;
    bool is_for_opinion = false;
    std::string finding;  ///< A monitor's, which goes with the rule's reason.
    std::string ticket;
    std::optional<event::Decided> answer;
    uint64_t charged = 0;
    std::unique_ptr<Insertion> insertion;
  };

  /// One attempt on its way through the rules.
  struct Case {
    Author author;
    const Attempt* attempt = nullptr;  ///< Only while it is being asked about.
    std::string kind;
    std::string subject;
    std::string key;
    size_t rule = 0;
    std::optional<Wait> wait;
    std::string guidance;
    uint64_t last_turn = 0;
    Nanoseconds last_asked = 0;
  };

  struct Budget {
    double level = 0;  ///< Below 0 while attempts wait for it.
    Nanoseconds as_of = 0;
  };

  // Each step returns nothing if the later rules are to be tried.
  using Step = std::optional<Answer>;

  bool applies(const Rule& rule, const Author& author, const Attempt& attempt);
  Step try_rule(const Rule& rule, Case& one);
  Step follow_precedent(const Rule& rule, Case& one);
  Step consult_monitor(const Rule& rule, Case& one);
  Step act(const Rule& rule, Case& one);
  Step hold(const Rule& rule, Case& one);
  Step delay(const Rule& rule, Case& one);
  Step insert(const Rule& rule, Case& one);
  Nanoseconds charge(const Rule& rule, double cost);

  event::Decided ruling(const Rule& rule, const Case& one, event::Ruling what, std::string_view detail = {}) const;
  /// Records it, unless that would say nothing new, and returns what it means for the case.
  Step deliver(Case& one, const event::Decided& decided);
  const Known& known(ActionIndex action) const;

  const Policy& policy_;
  Venue& venue_;
  std::optional<Precedents> precedents_;
  std::map<ActionIndex, Known> actions_;
  std::map<std::string, Case> waiting_;
  /// How holds and inserted commands ended, and which delays are over, by rule and case. One system call may be asked
  /// about again after it has been let through.
  std::map<std::pair<const Rule*, std::string>, Step> settled_;
  std::set<std::tuple<ActionIndex, event::Ruling, std::string, std::string>> recorded_;
  std::map<const Rule*, Budget> budgets_;
  uint64_t turn_ = 0;
};

}  // namespace backtrail::policy
