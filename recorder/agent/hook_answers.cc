#include "recorder/agent/hook_answers.h"

#include <fmt/core.h>

#include "base/text.h"
#include "recorder/import/json_document.h"

namespace backtrail::recorder {
namespace {

std::string quoted_for_hook(std::string_view text) { return json_quoted(printable(text, Layout::keep_lines)); }

Verdict with_context(std::string_view event, std::string_view context) {
  if (context.empty()) return {};
  return {.text = fmt::format(R"({{"hookSpecificOutput":{{"hookEventName":"{}","additionalContext":{}}}}})", event,
                              quoted_for_hook(context))};
}

Verdict objection(std::string_view reason) {
  return {true, fmt::format(R"({{"decision":"block","reason":{}}})", quoted_for_hook(reason))};
}

}  // namespace

std::optional<Verdict> HookAnswers::answer(const HookMessage& message, ActionIndex errand) {
  using Kind = HookMessage::Kind;
  if (message.kind == Kind::prompt) return answer_prompt(message.text);
  if (message.kind == Kind::end_of_turn && message.call.agent.empty()) return answer_last_words(message.text);
  if (errand == 0) return Verdict{};
  if (message.kind == Kind::after_call) return with_context(message.event, warden_.take_notes(errand));

  const policy::Answer ruling = warden_.arbiter().ask({.action = errand}, policy::attempt::Call{message.call});
  if (ruling.kind == policy::Answer::Kind::wait) return std::nullopt;
  const std::string notes = warden_.take_notes(errand);
  if (ruling.kind == policy::Answer::Kind::allow) return with_context(message.event, notes);
  return Verdict{true, fmt::format(R"({{"hookSpecificOutput":{{"hookEventName":"{}","permissionDecision":"deny",)"
                                   R"("permissionDecisionReason":{}}}}})",
                                   message.event, quoted_for_hook(ruling.reason))};
}

std::optional<Verdict> HookAnswers::answer_prompt(const std::string& prompt) {
  refused_answers_ = 0;
  std::optional<policy::Screened> screened = warden_.arbiter().screen({}, policy::attempt::Prompt{prompt});
  if (!screened) return std::nullopt;
  if (!screened->is_refused && screened->text == prompt) return with_context("UserPromptSubmit", screened->guidance);
  if (!screened->is_refused) {
    const event::Decided refusal{.checkpoint = event::Checkpoint::prompt,
                                 .ruling = event::Ruling::blocked,
                                 .rule = screened->redacted_by,
                                 .kind = "prompt",
                                 .subject = "prompt",
                                 .reason = "part of it must be redacted, which a hook cannot do"};
    warden_.arbiter().note_refusal({}, refusal);
    screened->text = policy::explain(refusal);
  }
  condemn_agent(screened->text);
  return objection(screened->text);
}

// An objection has the agent go on, and try again. One that never gets it right must still come to an end.
Verdict HookAnswers::answer_last_words(const std::string& words) {
  constexpr int most_tries = 3;
  const policy::Answer ruling = warden_.arbiter().ask({}, policy::attempt::Output{words, policy::attempt::answer_tool});
  if (ruling.kind != policy::Answer::Kind::refuse) return {};
  if (++refused_answers_ < most_tries) return objection(ruling.reason);
  condemn_agent(ruling.reason);
  return {};
}

void HookAnswers::condemn_agent(const std::string& reason) {
  LiveAction* agent = actions_.find(0);
  if (agent == nullptr) return;
  agent->condemn();
  agent->notify(reason);
}

}  // namespace backtrail::recorder
