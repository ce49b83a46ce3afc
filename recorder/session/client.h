// Running actions in a live run. This needs nothing of the store but its directory.
#pragma once

#include <string>

#include "base/frame.h"
#include "base/poller.h"
#include "recorder/session/protocol.h"

namespace backtrail::recorder {

struct ActionStreams {
  int input = -1;  ///< Read while the action runs, if the call has input.
  ByteSink output;
  ByteSink error;
  int cancel = -1;   ///< The action is cancelled when this becomes readable.
  int resized = -1;  ///< From catch_signals({SIGWINCH}): the action's terminal follows the size of `input`.
  ByteSink notice;   ///< Gets lines for a person, such as that the action is held.
};

/// Whether the run with exactly this id takes actions.
bool is_live(const std::string& store, const std::string& run);

/// Zeros if the descriptor is no terminal.
TerminalSize size_of_terminal(int fd);

/// One action. Destroying it before `finish` returns cancels it.
class ActionClient {
 public:
  /// Returns once the action has its index. Throws if the run is not live. With a `terminal`, the action's three
  /// streams are a pseudo-terminal of the container's, and all that it prints is `output`.
  ActionClient(const std::string& store, const std::string& run, const event::ActionStarted& call,
               std::optional<TerminalSize> terminal = {});

  /// Starts the run's resident process: an agent or a tool server, which is traced but is no action. Its streams are
  /// relayed in the same way, and are not stored.
  static ActionClient for_resident(const std::string& store, const std::string& run, const event::ActionStarted& call,
                                   std::optional<TerminalSize> terminal = {});

  ActionIndex index() const { return index_; }
  /// Relays the streams until the action has ended and is durable.
  ActionResult finish(const ActionStreams& streams);

  // The steps of `finish`, for a caller with a loop of its own. None of them waits.
  /// Unless `wants_output`, the action is left to wait once it has printed enough.
  void watch(Poller& poller, bool wants_output = true);
  /// Passes on the output that has come, and returns the result if that has too.
  std::optional<ActionResult> take(const ByteSink& output, const ByteSink& error, const ByteSink& notice = {});
  void give_input(std::string_view bytes);
  void end_input();
  /// The number of bytes of input that are still to be sent.
  size_t backlog() const { return is_cancelled_ ? 0 : supervisor_.backlog(); }
  void cancel();

 private:
  ActionClient(const std::string& store, const std::string& run, const event::ActionStarted& call,
               std::optional<TerminalSize> terminal, char request);

  std::string run_;
  FrameStream supervisor_;
  bool wants_input_;
  bool is_cancelled_ = false;
  bool is_connected_ = true;
  ActionIndex index_ = 0;
};

/// An action that the resident process carries out. Until it ends, all that the resident and its helpers do is put down
/// to it, and what they start stays with it. Destroying it sooner cancels it, and kills nothing.
class AssignedAction {
 public:
  /// Returns once the resident may be given the work, or else the action `is_blocked` and over. `call` has no `argv`.
  AssignedAction(const std::string& store, const std::string& run, const event::ActionStarted& call);

  ActionIndex index() const { return index_; }
  bool is_blocked() const { return is_blocked_; }
  /// Takes a piece of what it returns through the policy.
  Verdict screen(TextKind kind, std::string_view text);
  /// What the policy has had to tell the agent, up to the last reply.
  const std::string& notes() const { return notes_; }
  /// Adds to the record of one of its streams.
  void add(Stream stream, std::string_view bytes);
  /// Says that something of what it does cannot be seen, which may hide flows.
  void add(const event::Gap& gap);
  /// Returns once the action is durable.
  void finish(const event::ActionEnded& end);

 private:
  Frame await_reply();

  std::string run_;
  Fd supervisor_;
  bool is_blocked_ = false;
  std::string notes_;
  ActionIndex index_ = 0;
};

/// Sends one of the messages that get a verdict, and returns its payload.
std::string ask_run(const std::string& store, const std::string& run, char kind, std::string_view payload = {});
/// Takes a prompt or an answer through the run's policy, and puts it on record. It waits while the policy holds it.
Verdict screen_text(const std::string& store, const std::string& run, TextKind kind, std::string_view text);

/// Ends every action and process of the run, and returns once it is sealed.
void stop_run(const std::string& store, const std::string& run);

}  // namespace backtrail::recorder
