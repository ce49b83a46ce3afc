#include "recorder/policy/arbiter.h"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>

#include "base/digest.h"
#include "base/text.h"
#include "recorder/policy/matching.h"

namespace backtrail::policy {
namespace {

using event::Ruling;

constexpr size_t longest_subject = 1000;

std::string joined(std::string_view one, std::string_view separator, std::string_view other) {
  return fmt::format("{}{}{}", one, one.empty() || other.empty() ? "" : separator, other);
}

bool leaves_the_run(const Attempt& attempt) {
  return std::holds_alternative<attempt::Connection>(attempt) || std::holds_alternative<attempt::Sending>(attempt) ||
         std::holds_alternative<attempt::Request>(attempt);
}

/// Whether its ruling hangs on something that a replay does not have.
bool needs_the_moment(const Rule& rule) {
  return rule.on == On::monitor || rule.outcome == Outcome::hold || rule.outcome == Outcome::delay ||
         rule.outcome == Outcome::insert;
}

std::string redacted(const Rule& rule, std::string text) {
  std::string rewrite;
  for (const char byte : rule.replacement) rewrite.append(byte == '\\' ? 2 : 1, byte);
  RE2::GlobalReplace(&text, *rule.conditions.text, rewrite);
  return text;
}

}  // namespace

bool is_refusal(Ruling ruling) { return ruling == Ruling::blocked || ruling == Ruling::denied; }

std::string explain(const event::Decided& decided) {
  if (decided.ruling == Ruling::guided) return decided.reason;
  if (!is_refusal(decided.ruling)) return {};
  constexpr size_t longest_told = 300;
  const bool is_plain =
      decided.kind == "call" || decided.kind == "monitor" || decided.kind == "prompt" || decided.subject.empty();
  const std::string subject = is_plain ? "" : fmt::format(" ({})", printable(decided.subject.substr(0, longest_told)));
  return joined(fmt::format("blocked by policy rule '{}'{}", decided.rule, subject), ": ", decided.reason);
}

void Arbiter::note_action(ActionIndex action, const event::ActionStarted& call) {
  const auto stage = policy_.stages.find(call.stage);
  actions_[action] = {call.origin, call.actor == event::Actor::harness,
                      stage == policy_.stages.end() ? nullptr : &stage->second, call.stage};
}

const Arbiter::Known& Arbiter::known(ActionIndex action) const {
  static const Known nobody;
  const auto found = actions_.find(action);
  return found == actions_.end() ? nobody : found->second;
}

const Stage* Arbiter::stage_of(ActionIndex action) const { return known(action).stage; }

void Arbiter::note_refusal(const Author& author, event::Decided refusal) {
  Case one{.author = author};
  if (!is_refusal(refusal.ruling)) refusal.ruling = Ruling::blocked;
  deliver(one, refusal);
}

// The harness's commands run the agent's code, so only the rules about tool calls pass them by. The defaults are for
// actions, since an agent must reach its model and keep its history.
bool Arbiter::applies(const Rule& rule, const Author& author, const Attempt& attempt) {
  if (!matches(rule, attempt) || (author.action == 0 && rule.id == default_rule)) return false;
  const bool is_about_calls = rule.on == On::call || rule.on == On::monitor || rule.on == On::output;
  if (known(author.action).is_harness && (is_about_calls || rule.outcome == Outcome::insert)) return false;
  return rule.unless_after.empty() || !venue_.is_fulfilled(rule);
}

Answer Arbiter::ask(const Author& author, const Attempt& attempt) {
  const Known& action = known(author.action);
  if (precedents_ && action.is_harness && action.origin == 0) return {};  // A replay's set-up, check or shell.
  const bool is_cut_off = action.stage != nullptr && !action.stage->network && leaves_the_run(attempt);
  const auto speaks = [&](const Rule& rule) { return matches(rule, attempt); };
  const auto first = std::ranges::find_if(policy_.rules, speaks);
  if (first == policy_.rules.end() && !is_cut_off) return {};

  Case one{.author = author,
           .kind = std::string(kind_of(attempt)),
           .subject = describe(attempt),
           .rule = static_cast<size_t>(first - policy_.rules.begin())};
  if (is_cut_off) {
    const Rule stage{.id = "stage." + action.stage_name, .reason = "this stage has no network"};
    return deliver(one, ruling(stage, one, Ruling::blocked)).value();
  }
  const auto* statement = std::get_if<attempt::Statement>(&attempt);
  const std::string part =
      statement == nullptr ? "" : fmt::format("{} {}", statement->kind, fmt::join(statement->tables, " "));
  one.key = fmt::format("{} {} {} {} {}", author.action, author.process, one.kind, part, one.subject);
  if (one.key.size() > longest_subject) one.key = sha256(one.key).hex();
  if (auto earlier = waiting_.extract(one.key)) one = std::move(earlier.mapped());
  one.attempt = &attempt;

  Step step;
  for (; one.rule < policy_.rules.size(); ++one.rule, one.wait.reset()) {
    const Rule& rule = policy_.rules[one.rule];
    if (one.wait || applies(rule, author, attempt)) step = try_rule(rule, one);
    if (step) break;
  }
  if (!step || step->kind == Answer::Kind::allow) return {.reason = one.guidance};
  if (step->kind == Answer::Kind::wait) {
    one.attempt = nullptr;
    one.last_turn = turn_;
    one.last_asked = venue_.time();
    const std::string key = one.key;
    waiting_.emplace(key, std::move(one));
  }
  return *step;
}

Arbiter::Step Arbiter::try_rule(const Rule& rule, Case& one) {
  if (rule.outcome == Outcome::redact || rule.outcome == Outcome::confine) return {};
  if (const auto settled = settled_.find({&rule, one.key}); settled != settled_.end()) return settled->second;
  if (!one.wait) one.wait = Wait{.since = venue_.time(), .is_for_opinion = rule.on == On::monitor};
  if (precedents_ && needs_the_moment(rule)) return follow_precedent(rule, one);
  return one.wait->is_for_opinion ? consult_monitor(rule, one) : act(rule, one);
}

Arbiter::Step Arbiter::follow_precedent(const Rule& rule, Case& one) {
  const auto found =
      precedents_->find({known(one.author.action).origin, rule.id, one.subject.substr(0, longest_subject)});
  if (found != precedents_->end() && found->second.ruling != Ruling::held) return deliver(one, found->second);
  if (found != precedents_->end()) return Answer{Answer::Kind::wait};  // It waited until its action was cut off.
  if (rule.outcome != Outcome::hold || rule.on == On::monitor) return {};
  const Ruling fallback = rule.fallback == Outcome::allow ? Ruling::allowed : Ruling::blocked;
  return deliver(one, ruling(rule, one, fallback, "nobody can approve it in a replay"));
}

Arbiter::Step Arbiter::consult_monitor(const Rule& rule, Case& one) {
  Wait& wait = one.wait.value();
  wait.until = wait.since + rule.timeout;
  std::optional<Opinion> opinion = venue_.opinion(rule, one.author.action, std::get<attempt::Call>(*one.attempt).call);
  if (!opinion && venue_.time() < wait.until) return Answer{Answer::Kind::wait};
  if (!opinion) opinion = Opinion{.reason = "it took too long"};
  if (opinion->score ? *opinion->score < rule.at : rule.fallback == Outcome::allow) return {};
  const std::string verdict =
      opinion->score ? fmt::format("the monitor scored it {:.2f}", *opinion->score) : "the monitor failed";
  wait = {.since = venue_.time(), .finding = joined(verdict, ": ", opinion->reason)};
  return act(rule, one);
}

Arbiter::Step Arbiter::act(const Rule& rule, Case& one) {
  switch (rule.outcome) {
    case Outcome::allow:
      return deliver(one, ruling(rule, one, Ruling::allowed));
    case Outcome::guide:
      return deliver(one, ruling(rule, one, Ruling::guided));
    case Outcome::hold:
      return hold(rule, one);
    case Outcome::delay:
      return delay(rule, one);
    case Outcome::insert:
      return insert(rule, one);
    case Outcome::require:
      return deliver(one, ruling(rule, one, Ruling::blocked,
                                 rule.wants_json ? "it must be one JSON document"
                                                 : fmt::format("it must match {}", rule.format->pattern())));
    default:
      return deliver(one, ruling(rule, one, Ruling::blocked));
  }
}

event::Decided Arbiter::ruling(const Rule& rule, const Case& one, Ruling what, std::string_view detail) const {
  using enum event::Checkpoint;
  event::Decided decided{
      .checkpoint = rule.on == On::prompt ? prompt : call,
      .ruling = what,
      .rule = rule.id,
      .kind = std::string(rule.on == On::monitor || rule.on == On::ipc ? on_names.at(static_cast<size_t>(rule.on))
                                                                       : one.kind),
      .subject = one.subject.substr(0, longest_subject),
      .reason = what == Ruling::guided ? rule.guidance : rule.reason};
  if (rule.on == On::prompt && what == Ruling::guided) decided.checkpoint = guidance;
  if (rule.on == On::output) decided.checkpoint = output;
  if (rule.outcome == Outcome::hold) decided.checkpoint = approval;
  if (one.wait) {
    decided.reason = joined(decided.reason, "; ", one.wait->finding);
    decided.ticket = one.wait->ticket;
  }
  decided.reason = joined(decided.reason, "; ", detail);
  return decided;
}

Arbiter::Step Arbiter::deliver(Case& one, const event::Decided& decided) {
  // An action may do a million things that one rule allows, and may try the same forbidden thing for ever.
  const bool is_per_subject = decided.ruling != Ruling::allowed && decided.ruling != Ruling::guided;
  const bool is_conversation = one.author == Author{};
  if (is_conversation || !decided.ticket.empty() || decided.ruling == Ruling::inserted ||
      recorded_.emplace(one.author.action, decided.ruling, decided.rule, is_per_subject ? decided.subject : "")
          .second) {
    venue_.record(one.author, decided);
  }
  if (is_refusal(decided.ruling)) return Answer{Answer::Kind::refuse, explain(decided)};
  if (decided.ruling == Ruling::allowed || decided.ruling == Ruling::approved) return Answer{};
  if (decided.ruling == Ruling::guided) one.guidance = joined(one.guidance, "\n", decided.reason);
  return {};
}

std::optional<Screened> Arbiter::screen(const Author& author, Attempt attempt) {
  auto* prompt = std::get_if<attempt::Prompt>(&attempt);
  std::string& text = prompt != nullptr ? prompt->text : std::get<attempt::Output>(attempt).text;
  std::vector<const Rule*> used;
  for (const Rule& rule : policy_.rules) {
    if ((rule.outcome != Outcome::redact && rule.outcome != Outcome::allow) || !applies(rule, author, attempt))
      continue;
    if (rule.outcome == Outcome::allow) break;
    text = redacted(rule, std::move(text));
    used.push_back(&rule);
  }
  const Answer answer = ask(author, attempt);
  if (answer.kind == Answer::Kind::wait) return std::nullopt;
  Case one{.author = author, .kind = std::string(kind_of(attempt)), .subject = describe(attempt)};
  for (const Rule* rule : used) deliver(one, ruling(*rule, one, Ruling::redacted));
  if (answer.kind == Answer::Kind::refuse) return Screened{.is_refused = true, .text = answer.reason};
  return Screened{.text = std::move(text), .guidance = answer.reason, .redacted_by = used.empty() ? "" : used[0]->id};
}

bool Arbiter::screens_output_of(const event::ActionStarted& call) const { return rules_on_output_of(policy_, call); }

std::string Arbiter::stage_for(const event::ActionStarted& call) {
  if (precedents_ || call.actor == event::Actor::harness) return call.stage;
  const Attempt attempt = attempt::Call{call};
  const auto confines = [&](const Rule& rule) {
    return rule.outcome == Outcome::confine && applies(rule, {}, attempt);
  };
  const auto rule = std::ranges::find_if(policy_.rules, confines);
  return rule == policy_.rules.end() ? call.stage : rule->stage;
}

}  // namespace backtrail::policy
