// The outcomes that keep an attempt waiting.
#include <algorithm>

#include "recorder/policy/arbiter.h"
#include "store/run_writer.h"

namespace backtrail::policy {

Arbiter::Step Arbiter::hold(const Rule& rule, Case& one) {
  constexpr size_t ticket_length = 8;
  Wait& wait = one.wait.value();
  if (wait.ticket.empty()) {
    wait.ticket = make_run_id().substr(0, ticket_length);
    wait.until = wait.since + rule.timeout;
    deliver(one, ruling(rule, one, event::Ruling::held));
  }
  if (!wait.answer && venue_.time() < wait.until) return Answer{Answer::Kind::wait};
  const event::Ruling fallback = rule.fallback == Outcome::allow ? event::Ruling::allowed : event::Ruling::blocked;
  event::Decided decided = wait.answer ? *wait.answer : ruling(rule, one, fallback, "nobody answered in time");
  decided.waited = venue_.time() - wait.since;
  const Step step = deliver(one, decided);
  if (rule.on != On::prompt) settled_[{&rule, one.key}] = step;
  return step;
}

/// Takes the cost even if the budget lacks it, so that attempts go in the order that they came. Returns how long the
/// budget will take to be out of debt.
Nanoseconds Arbiter::charge(const Rule& rule, double cost) {
  const auto full = static_cast<double>(rule.budget);
  const double rate = full / static_cast<double>(rule.per);
  const Nanoseconds time = venue_.time();
  Budget& budget = budgets_.try_emplace(&rule, Budget{full, time}).first->second;
  const double refill = rate * static_cast<double>(std::max<Nanoseconds>(time - budget.as_of, 0));
  budget = {std::min(full, budget.level + refill) - cost, time};
  return static_cast<Nanoseconds>(std::clamp(-budget.level / rate, 0.0, 1e18));
}

Arbiter::Step Arbiter::delay(const Rule& rule, Case& one) {
  Wait& wait = one.wait.value();
  const auto* sending = std::get_if<attempt::Sending>(one.attempt);
  const uint64_t cost = sending == nullptr ? 1 : sending->bytes;
  if (cost > wait.charged) {  // More bytes may gather while the first wait.
    const auto more = static_cast<double>(cost - std::exchange(wait.charged, cost));
    Nanoseconds pause = charge(rule, more);
    if (rule.timeout > 0 && pause > rule.timeout) {
      pause = rule.timeout;
      if (rule.fallback == Outcome::block) {
        charge(rule, -more);
        return deliver(one, ruling(rule, one, event::Ruling::blocked, "its budget is spent, and refills with time"));
      }
    }
    wait.until = venue_.time() + pause;
    event::Decided delayed = ruling(rule, one, event::Ruling::delayed);
    delayed.waited = pause;
    if (pause > 0) deliver(one, delayed);
  }
  if (venue_.time() < wait.until) return Answer{Answer::Kind::wait};
  if (rule.on == On::file || rule.on == On::program) settled_[{&rule, one.key}] = std::nullopt;
  return {};
}

Arbiter::Step Arbiter::insert(const Rule& rule, Case& one) {
  Wait& wait = one.wait.value();
  if (!wait.insertion) {
    deliver(one, ruling(rule, one, event::Ruling::inserted, rule.run));
    wait.insertion = venue_.insert(rule);
  }
  const std::optional<Insertion::Result> result = wait.insertion->result();
  if (!result) return Answer{Answer::Kind::wait};
  Step& step = settled_[{&rule, one.key}];
  if (!result->has_succeeded) step = deliver(one, ruling(rule, one, event::Ruling::blocked, result->account));
  return step;
}

void Arbiter::watch(Poller& poller) {
  constexpr uint64_t patience = 4;
  constexpr Nanoseconds longest_turn = 250 * one_millisecond;
  ++turn_;
  if (waiting_.empty()) return;
  const Nanoseconds time = venue_.time();
  poller.wake_at(time + longest_turn);
  for (auto entry = waiting_.begin(); entry != waiting_.end();) {
    Case& one = entry->second;
    if (turn_ > one.last_turn + patience && time > one.last_asked + one_second) {
      entry = waiting_.erase(entry);
      continue;
    }
    // What is overdue gets one turn at once. If that does not end it, nobody is asking.
    const bool is_asked = turn_ <= one.last_turn + 1;
    if (one.wait && is_asked && one.wait->until > 0) poller.wake_at(one.wait->answer ? time : one.wait->until);
    if (one.wait && one.wait->insertion) one.wait->insertion->watch(poller);
    ++entry;
  }
}

std::vector<Hold> Arbiter::holds() const {
  std::vector<Hold> open;
  for (const auto& [key, one] : waiting_) {
    if (!one.wait || one.wait->ticket.empty() || one.wait->answer || turn_ > one.last_turn + 1) continue;
    const Rule& rule = policy_.rules[one.rule];
    open.push_back({one.wait->ticket, one.author.action, rule.id, one.subject,
                    ruling(rule, one, event::Ruling::held).reason,
                    std::max<Nanoseconds>(one.wait->until - venue_.time(), 0)});
  }
  std::ranges::stable_sort(open, {}, &Hold::action);
  return open;
}

bool Arbiter::answer(const std::string& ticket, bool is_approved, const std::string& approver,
                     const std::string& reason) {
  if (std::ranges::count(holds(), ticket, &Hold::ticket) == 0) return false;
  for (auto& [key, one] : waiting_) {
    if (!one.wait || one.wait->ticket != ticket) continue;
    const event::Ruling what = is_approved ? event::Ruling::approved : event::Ruling::denied;
    const std::string detail = is_approved ? reason : "it was denied" + (reason.empty() ? "" : ": " + reason);
    one.wait->answer = ruling(policy_.rules[one.rule], one, what, detail);
    one.wait->answer->approver = approver;
  }
  return true;
}

}  // namespace backtrail::policy
