// The tool calls that an agent's hooks announce, from then until each is an action that has ended.
#pragma once

#include <list>
#include <optional>
#include <set>
#include <string>

#include "recorder/agent/hooks.h"
#include "recorder/agent/spawn.h"
#include "recorder/session/actions.h"

namespace backtrail::recorder {

/// A shell call becomes an action when its process starts. Any other is an errand: an action at once, which the agent
/// carries out itself. Calls overlap, so an errand gets what is done to the files that it names, and nothing else.
class ToolCalls {
 public:
  ToolCalls(Books& books, Actions& actions, const RunSetting& setting, AgentKind kind)
      : books_(books), actions_(actions), setting_(setting), kind_(kind) {}

  /// `task` is any thread that sees the files as the agent does.
  void hear(const HookMessage& message, const Task& task);
  /// The action of a call that has been announced and has not ended. 0 for a shell call.
  ActionIndex errand_of(const event::ActionStarted& call) const;
  /// Ends an errand that the agent has been told not to carry out.
  void block(ActionIndex errand);
  /// The shell call that the program carries out, if one is waiting.
  std::optional<event::ActionStarted> claim(const Spawn& spawn);
  /// The search that the program does for an errand, or 0.
  ActionIndex search_by(const Spawn& spawn) const;

  bool names_files() const;
  enum class Use { reads, changes, makes_folder };
  /// The errand for which the agent uses `path`, or 0.
  ActionIndex errand_for(const std::string& path, Use use);

  /// Ends the calls that no result has come for: those of one sub-agent, or else all.
  void end_unanswered(const std::optional<std::string>& agent = {});

 private:
  struct Announced {
    event::ActionStarted call;
    ActionIndex errand = 0;  ///< 0 for a shell call.
    std::vector<std::string> paths;
    std::string pattern;  ///< Of a search.
    bool has_changed_files = false;
  };

  void announce(event::ActionStarted call, const std::string& parent, const Task& task);
  void answer(const HookMessage& message);
  void say(event::Speaker speaker, const HookMessage& message);
  LiveAction& action_of(Announced& announced);
  void end(LiveAction& action, const event::ActionEnded& end);

  Books& books_;
  Actions& actions_;
  const RunSetting& setting_;
  AgentKind kind_;
  std::list<Announced> announced_;  ///< Oldest first.
  // The user may have installed `backtrail hook` too, and then everything is heard twice.
  std::set<std::string> ids_;
  std::string last_words_;
};

}  // namespace backtrail::recorder
