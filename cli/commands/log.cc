#include <map>
#include <set>
#include <utility>

#include "base/text.h"
#include "cli/command.h"
#include "cli/interludes.h"
#include "cli/policy/rulings.h"
#include "cli/record_json.h"
#include "cli/record_text.h"
#include "cli/terminal.h"
#include "cli/undo/rollbacks.h"
#include "recorder/undo/rollback.h"
#include "store/history.h"

namespace backtrail {
namespace {

constexpr std::string_view margin = "      ";
constexpr size_t brief_log_lines = 8;
constexpr size_t brief_log_width = 100;

/// Prints a run's actions one at a time, each after what came from outside before it.
class LogPrinter {
 public:
  LogPrinter(const Arguments& arguments, Store& store, const RunSummary& run)
      : store_(store),
        interludes_(store, run),
        rollbacks_(run.start.setting.workspace),
        workspace_(run.start.setting.workspace),
        json_(arguments.has("--json")),
        all_(arguments.has("--all")) {}

  /// Takes every event of the run.
  void note(const Event& event) {
    interludes_.apply(event);
    rollbacks_.apply(event);
    rulings_.apply(event);
    if (event.author.action != 0) conversations_of(event.author.action).apply(event);
  }

  OutsideEffects outside_before(const HistoryReader& reader, ActionIndex index) const {
    return rollbacks_.others_before(index, reader.outside_before(index));
  }

  /// Only the last action has anything `after` it.
  void add(const Action& action, RunState state, const OutsideEffects& before, const OutsideEffects* after) {
    const ActionIndex next = after != nullptr ? action.index + 1 : 0;
    if (json_) {
      print("{}", std::exchange(is_first_, false) ? "[" : ", ");
      print_action_json(
          as_json(action, workspace_)
              .merge(rollbacks_.members_of(action.index, after != nullptr))
              .set("decisions", rulings_json(rulings_.of(action.index)))
              .set("decisions_before", rulings_json(rulings_.before(action.index)))
              .set("decisions_after", rulings_json(rulings_.before(next)))
              .set("messages_before", interludes_.messages_json(action.index))
              .set("messages_after", interludes_.messages_json(next))
              .set("outside_before", interludes_.effects_json(action.index, before))
              .set("outside_after", interludes_.effects_json(next, after != nullptr ? *after : OutsideEffects())),
          conversations_of(action.index));
      return;
    }
    add_interlude(action.index, before);
    const std::string actor = action.call.actor == event::Actor::harness ? styled(Style::cyan, "(harness) ") : "";
    print("{}  {}{}  [{}]\n", styled(Style::bold, fmt::format("{:>4}", action.index)), actor,
          describe_call(action.call), describe_outcome(action, state));
    print_list(describe_rulings(rulings_.of(action.index), all_ ? 0 : brief_log_width));
    print_list(describe_changes(action.changes, workspace_));
    if (const event::RolledBack* undo = rollbacks_.undo_of(action.index)) print_rollback(*undo, margin);
    print_conversations(conversations_of(action.index));
    print_list(describe_gaps(action.gaps));
    if (after != nullptr) add_interlude(next, *after);
  }

  void add_interlude(ActionIndex before, const OutsideEffects& effects) {
    if (json_) return;
    for (const event::Said& said : interludes_.messages_before(before)) print_message(said);
    print_list(describe_rulings(rulings_.before(before), all_ ? 0 : brief_log_width));
    const Interludes::Changes changes = interludes_.sort(effects);
    const std::vector<event::Gap> gaps = all_ ? effects.gaps : interludes_.gaps_of(effects);
    if (!changes.from_outside.empty() || !gaps.empty()) {
      print("   -  {}\n", styled(Style::cyan, "outside any action"));
      print_list(describe_changes(changes.from_outside, workspace_));
      print_list(describe_gaps(gaps));
    }
    for (const event::RolledBack& rollback : rollbacks_.before(before)) print_rollback(rollback, "   -  ");
    const Conversations& talk = interludes_.conversations_before(before);
    const bool has_talked =
        !talk.queries.empty() || !talk.requests.empty() || !talk.lookups.empty() || !talk.connections.empty();
    if (changes.by_resident.empty() && !has_talked && (!all_ || changes.to_state.empty())) return;
    print("   -  {}\n", styled(Style::cyan, "outside any tool call"));
    print_list(describe_changes(changes.by_resident, workspace_));
    if (all_) print_list(describe_changes(changes.to_state, workspace_));
    print_conversations(talk);
  }

  void finish(RunState state) const {
    if (json_) return print("{}]\n", is_first_ ? "[" : "");
    if (state == RunState::interrupted) print("{}\n", styled(Style::red, "The run was interrupted here."));
    if (state == RunState::live) print("{}\n", styled(Style::dim, "The run is still live: -f follows it."));
  }

 private:
  std::string describe_call(const event::ActionStarted& call) const {
    const std::string command = all_ ? printable(call.command) : abbreviated(call.command, brief_log_width);
    const bool is_plain =
        call.tool == "bash" || call.tool == "exec" || (call.command + ' ').starts_with(call.tool + ' ');
    const std::string agent =
        call.agent.empty() ? "" : styled(Style::dim, fmt::format("(sub-agent {}) ", abbreviated(call.agent, 24)));
    return agent + (is_plain ? command : fmt::format("{}: {}", printable(call.tool), command));
  }

  void print_rollback(const event::RolledBack& rollback, std::string_view lead) const {
    print("{}{}\n", lead, styled(Style::cyan, headline_of(rollback)));
    print_list(describe_restored(rollback, workspace_));
    print_list(describe_lasting(rollback));
  }

  void print_message(const event::Said& said) const {
    const bool is_aside = said.speaker == event::Speaker::system || said.speaker == event::Speaker::reasoning;
    if (is_aside && !all_) return;
    const std::string text = said.text.stored ? store_.read_content(said.text) : "(not stored)";
    print("   >  {}\n", styled(said.speaker == event::Speaker::user ? Style::plain : Style::dim,
                               fmt::format("{}: {}", Interludes::speaker_of(said),
                                           all_ ? printable(text) : abbreviated(text, brief_log_width))));
  }

  Conversations& conversations_of(ActionIndex index) {
    const auto keep = json_ ? Conversations::Keep::everything : Conversations::Keep::outline;
    return conversations_.try_emplace(index, keep).first->second;
  }

  void print_conversations(const Conversations& conversations) const {
    const size_t width = all_ ? 0 : brief_log_width;
    print_list(outline_queries(conversations, width));
    print_list(describe_requests(conversations, width));
    print_list(describe_lookups(conversations, width));
    std::vector<std::string> outside;
    for (const auto& connection : conversations.connections) {
      if (connection.body.outside) outside.push_back(line_label("connected") + describe_connection(connection.body));
    }
    print_list(fold_repeats(outside));
  }

  void print_list(const std::vector<std::string>& lines) const {
    print_lines(lines, margin, all_ ? SIZE_MAX : brief_log_lines);
  }

  Store& store_;
  Interludes interludes_;
  Rollbacks rollbacks_;
  Rulings rulings_;
  std::string workspace_;
  bool json_;
  bool all_;
  bool is_first_ = true;
  std::map<ActionIndex, Conversations> conversations_;
};

int show_log(const Arguments& arguments) {
  Store store(arguments.store());
  RunSummary run = store.find_run(arguments.value("RUN"));
  HistoryReader reader(store, run);
  LogPrinter printer(arguments, store, run);

  const bool follow = arguments.has("--follow") && run.state == RunState::live;
  const bool as_they_end = follow && !arguments.has("--json");
  std::set<ActionIndex> unprinted;
  ActionIndex last = 0;
  const EventSink sink = [&](const Event& event) {
    reader.apply(event);
    printer.note(event);
    const ActionIndex index = event.author.action;
    if (event.as<event::ActionStarted>() != nullptr) unprinted.insert(last = index);
    if (as_they_end && event.as<event::ActionEnded>() != nullptr && unprinted.erase(index) > 0) {
      printer.add(reader.action(index), run.state, printer.outside_before(reader, index), nullptr);
      flush_output();
    }
  };
  if (follow) {
    store.follow_events(run.id, sink);
    run = store.find_run(run.id);
  } else {
    store.read_events(run.id, sink);
  }

  for (const Event& event : undo::noted_rollbacks(store, run.id)) printer.note(event);

  const OutsideEffects at_end = printer.outside_before(reader, last + 1);
  for (const ActionIndex index : unprinted) {
    printer.add(reader.action(index), run.state, printer.outside_before(reader, index),
                index == last ? &at_end : nullptr);
  }
  if (!unprinted.contains(last)) printer.add_interlude(last + 1, at_end);
  printer.finish(run.state);
  return exit_yes;
}

}  // namespace

Command log_command() {
  return {.name = "log",
          .summary = "List a run's actions, with the changes, queries and requests of each",
          .example = "backtrail log last",
          .parameters = {run_parameter(), flag("-f,--follow", "Print each action of a live run as it ends"),
                         flag("--all", "Cut nothing short, and show reasoning and the agent's own files"), json_flag()},
          .handler = show_log};
}

}  // namespace backtrail
