// What a policy has an agent's hooks say. The recorder writes it to the hook's output, as if the hook had.
#pragma once

#include "recorder/agent/hooks.h"
#include "recorder/session/warden.h"

namespace backtrail::recorder {

class HookAnswers {
 public:
  HookAnswers(Warden& warden, Actions& actions) : warden_(warden), actions_(actions) {}

  /// JSON that both agents take, or an empty text if there is nothing to say. Nothing at all while the policy has the
  /// message wait. `errand` is the action of the message's call, unless that is a shell call.
  std::optional<Verdict> answer(const HookMessage& message, ActionIndex errand);

 private:
  std::optional<Verdict> answer_prompt(const std::string& prompt);
  Verdict answer_last_words(const std::string& words);
  /// Has `record` exit as blocked, and say why.
  void condemn_agent(const std::string& reason);

  Warden& warden_;
  Actions& actions_;
  int refused_answers_ = 0;  ///< In this turn.
};

}  // namespace backtrail::recorder
