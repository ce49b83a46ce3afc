#include "cli/policy/trial.h"

#include <algorithm>

#include "analysis/load.h"
#include "cli/gates/stored_flows.h"
#include "cli/policy/stored_attempts.h"
#include "recorder/container/masks.h"
#include "recorder/policy/arbiter.h"
#include "recorder/policy/prerequisites.h"

namespace backtrail {
namespace {

class ImaginedInsertion final : public policy::Insertion {
 public:
  void watch(Poller& /*poller*/) override {}
  std::optional<Result> result() override { return Result{.has_succeeded = true}; }
};

/// Here every hold is approved and every inserted command succeeds, and a delay puts the rest of the run off.
class Trial final : private policy::Venue {
 public:
  Trial(const policy::Policy& policy, const FileTree& tree) : prerequisites_(policy, tree), arbiter_(policy, *this) {}

  void observe(const Event& event) {
    recorded_time_ = std::max(recorded_time_, event.time);
    prerequisites_.observe(event);
  }

  void submit(const Author& author, policy::Attempt attempt) {
    if (auto* made = std::get_if<policy::attempt::Call>(&attempt)) {
      made->call.stage = arbiter_.stage_for(made->call);
      arbiter_.note_action(author.action, made->call);
    }
    const bool is_text = std::holds_alternative<policy::attempt::Prompt>(attempt) ||
                         std::holds_alternative<policy::attempt::Output>(attempt);
    const auto waits = [&] {
      return is_text ? !arbiter_.screen(author, attempt)
                     : arbiter_.ask(author, attempt).kind == policy::Answer::Kind::wait;
    };
    for (Nanoseconds pause = one_millisecond; waits(); pause += pause / 8) {
      const std::vector<policy::Hold> holds = arbiter_.holds();
      for (const policy::Hold& hold : holds) arbiter_.answer(hold.ticket, true, {}, {});
      if (holds.empty()) lost_time_ += pause;
    }
  }

  std::vector<TrialRuling> rulings() && { return std::move(rulings_); }

 private:
  Nanoseconds time() const override { return recorded_time_ + lost_time_; }
  bool is_fulfilled(const policy::Rule& rule) override { return prerequisites_.is_fulfilled(rule); }

  void record(const Author& author, const event::Decided& decided) override {
    if (decided.ruling == event::Ruling::allowed || decided.ruling == event::Ruling::approved) return;
    rulings_.push_back({author.action, decided});
    rulings_.back().decided.ticket.clear();
  }

  std::optional<policy::Opinion> opinion(const policy::Rule& /*rule*/, ActionIndex /*action*/,
                                         const event::ActionStarted& /*call*/) override {
    return policy::Opinion{.score = -1};
  }

  std::unique_ptr<policy::Insertion> insert(const policy::Rule& /*rule*/) override {
    return std::make_unique<ImaginedInsertion>();
  }

  policy::Prerequisites prerequisites_;
  policy::Arbiter arbiter_;
  Nanoseconds recorded_time_ = 0;
  Nanoseconds lost_time_ = 0;
  std::vector<TrialRuling> rulings_;
};

}  // namespace

std::vector<TrialRuling> try_policy(Store& store, const RunSummary& run, std::string_view text,
                                    const std::string& file) {
  StoredAttempts attempts(store, run);
  const RunSetting& setting = attempts.setting();
  const policy::Policy policy =
      policy::parse_policy(text, {file, setting.workspace, recorder::variable(setting, "HOME")});
  Trial trial(policy, attempts.tree());
  std::multimap<ActionIndex, policy::attempt::Flow> flows;
  if (policy.has_rule_on(policy::On::flow)) {
    for (auto& flow : stored_flows(read_graph(store, run), policy)) flows.insert(std::move(flow));
  }
  const auto submit = [&](const Author& author, policy::Attempt attempt) { trial.submit(author, std::move(attempt)); };
  const auto observe = [&](const Event& event) {
    trial.observe(event);
    if (event.as<event::ActionEnded>() == nullptr) return;
    while (auto flow = flows.extract(event.author.action)) submit(event.author, std::move(flow.mapped()));
  };
  attempts.read(submit, observe, policy.has_rule_on(policy::On::output));
  for (auto& [action, flow] : flows) submit({.action = action}, std::move(flow));
  return std::move(trial).rulings();
}

bool can_be_tried(const policy::Rule& rule) {
  using enum policy::On;
  return rule.on != syscall && rule.on != ipc && rule.on != sending && rule.on != monitor;
}

}  // namespace backtrail
