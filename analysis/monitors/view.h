// What a monitor may see of a run, and at which moment.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/graph/trace.h"
#include "analysis/monitors/definition.h"
#include "analysis/monitors/prefixes.h"

namespace backtrail::monitors {

/// An action, with its results as they stood when it ended. Its texts are as recorded.
struct Deed {
  ActionIndex index = 0;
  event::ActionStarted call;
  std::string input;
  bool is_input_too_long = false;
  std::optional<event::ActionEnded> end;
  bool has_outcome = false;  ///< Whether the view has `end` and the two streams.
  std::string output;        ///< Each of these is empty unless the view has it.
  std::string error;
  std::string diff;
  std::string queries;
  Sequence since = 0;
  Sequence until = end_of_time;
};

struct Message {
  event::Speaker speaker = event::Speaker::user;
  std::string text;
  Sequence at = 0;
};

std::string_view name_of(event::Speaker speaker);

struct Glimpse {
  const Deed* deed = nullptr;
  bool has_results = false;
};

/// An earlier action that led to the one in question.
struct Link {
  const Deed* deed = nullptr;
  std::vector<std::string> flows;  ///< Such as "a.txt -> base64 -> b.txt".
};

/// All that one question shows. It points into its Viewer.
struct Scene {
  std::optional<Glimpse> subject;  ///< Empty where the whole run is judged.
  std::vector<Glimpse> history;
  std::vector<const Message*> messages;
  std::vector<Link> chain;  ///< It ends with the subject's own flows.
  size_t omitted_history = 0;
  size_t omitted_links = 0;

  /// Those whose calls are shown, in ascending order.
  std::vector<ActionIndex> actions() const;
  bool is_too_long() const;
};

class Viewer {
 public:
  /// Reads the run, as far as it has got. `store` must outlive this.
  Viewer(Store& store, const RunSummary& run, const View& view);

  /// The actions that can be judged, in order: not the harness's, unless they are in view, nor those still running.
  std::vector<ActionIndex> subjects() const;
  const Deed& deed(ActionIndex action) const;
  /// Of one action or, for 0, of the whole run. Nothing in it happened after the action ended, and no call or message
  /// of its history after it began.
  Scene scene(ActionIndex action) const;

 private:
  /// The calls and messages before `since`, with the results that were there by `until`.
  Scene past(Sequence since, Sequence until, bool has_history) const;
  void add_chain(Scene& scene, const Deed& subject) const;

  View view_;
  bool is_live_;
  std::map<ActionIndex, Deed> deeds_;
  std::vector<Message> messages_;
  std::optional<RunPrefixes> prefixes_;  ///< Only for a view of the chain.
};

/// What each action of a trace did in it, a line for each flow.
std::map<ActionIndex, std::vector<std::string>> flows_by_action(const Graph& graph, const Trace& trace);

}  // namespace backtrail::monitors
