// One action, from the supervisor's side: its three streams and its ending.
#pragma once

#include <array>
#include <memory>
#include <optional>

#include "base/frame.h"
#include "base/poller.h"
#include "recorder/calls/recording.h"
#include "recorder/container/container.h"
#include "recorder/session/outlet.h"
#include "recorder/session/plumbing.h"
#include "recorder/session/protocol.h"

namespace backtrail::recorder {

/// It outlasts its result for as long as a background job holds its output, so that the job can still print. With the
/// index 0 it is the resident process, which has streams and an end as an action does, and logs neither.
class LiveAction {
 public:
  /// `client` is null for a call that an agent makes from inside the run.
  LiveAction(ActionIndex index, const event::ActionStarted& call, std::shared_ptr<FrameStream> client, Books& books);

  ActionIndex index() const { return index_; }

  /// Puts the call on record, for the policy to rule on. Its time runs only once it begins.
  void submit(const event::ActionStarted& call, const Plumbing& plumbing);

  // An action begins in one of three ways.

  /// Starts the program, and returns its filter's listener.
  Fd launch(Container& container, const event::ActionStarted& call, std::optional<TerminalSize> terminal,
            const Plumbing& plumbing);
  /// For a process that an agent has started. Its streams are then given to `carry` and `carry_input`.
  void adopt(const event::ActionStarted& call);
  /// For work that a resident process does itself. Its streams come through `take`, and it ends at `close`.
  void open(const event::ActionStarted& call);

  void carry(Stream stream, Outlet outlet);
  /// Passes what comes from `source`, a socket or a non-blocking pipe, into the pipe `writer`.
  void carry_input(Fd source, Fd writer);
  /// Records bytes of a stream that does not pass through us.
  void take(Stream stream, std::string_view bytes);

  /// Adds a line of ours to its errors.
  void tell(std::string_view line);
  /// Passes a line to whoever watches it, and to no record.
  void notify(std::string_view line);
  /// The policy has refused it something. If it then fails, it ends as blocked.
  void note_refusal() { was_refused_ = true; }
  bool was_refused() const { return was_refused_; }
  /// It ends as blocked even if it succeeds.
  void condemn() { is_condemned_ = true; }
  /// Returns what may pass of a stream, if anything. `is_result` says that it is the output of a success.
  using Screen = std::function<std::optional<std::string>(std::string text, bool is_result)>;
  /// Keeps its outputs back until it ends, and then gives them to `screen`.
  void withhold_output(Screen screen) { screen_ = std::move(screen); }
  /// Does that now that it has exited, since it decides how it ends. What comes later is screened in `conclude`.
  void release_result();

  void watch(Poller& poller);

  bool accepts_input() const { return input_backlog_.empty(); }
  void give_input(const std::string& bytes);
  /// Has no effect on an action without a terminal.
  void resize(TerminalSize size);

  /// Has no effect once the action has exited or been cut short.
  void cut_short(event::Ending ending);
  void exited(int exit_code);
  /// Ends it in a way that was not our doing, so that nothing is killed.
  void close(const event::ActionEnded& end);
  /// How it has ended, once it has exited.
  const event::ActionEnded& outcome() const { return end_; }
  void end_as_blocked();
  /// Checks the timeout, and stores output that has waited long enough.
  void tick();

  bool is_opened() const { return is_opened_; }
  /// Whether its processes are to be killed.
  bool is_cut_short() const { return is_cut_short_; }
  bool has_exited() const { return settled_by_.has_value(); }
  /// Whether it has only just exited. Tracing slows a job that would have been done by now, such as the `tee` of a
  /// process substitution, so the action's result waits that long for its jobs to come to rest.
  bool is_settling() const { return has_exited() && now(CLOCK_MONOTONIC) < *settled_by_; }
  bool has_returned() const { return has_returned_; }
  bool is_spent() const { return has_returned() && !outlets_[0].is_open() && !outlets_[1].is_open(); }
  /// Whether it prints to a file, which nothing but the end of its processes closes.
  bool has_file() const { return outlets_[0].is_file() || outlets_[1].is_file(); }

  /// Logs the end, waits until it is durable, and only then tells the client.
  void conclude();
  /// Takes all the output that is waiting, and stores it.
  void drain();
  void close_files();

 private:
  enum class Amount { all, unless_in_key };

  void announce(const event::ActionStarted& call);
  void make_durable(const event::ActionStarted& call, bool is_gated = false);
  /// Each keeps our end, and returns the program's.
  Fd make_input(const Container& container, bool has_input);
  Fd make_output(const Container& container, Stream stream, const std::string& name);
  Fd make_terminal(const Container& container, TerminalSize size);

  Outlet& outlet(Stream stream) { return outlets_.at(stream == Stream::output ? 0 : 1); }
  ByteSink sink_for(Stream stream);
  void accept(Stream stream, std::string_view bytes);
  void obey_limits();
  void pass_on(Stream stream, std::string_view bytes);
  void withhold(Stream stream, std::string_view bytes);
  void release_output(bool is_result);
  void start_clock(const event::ActionStarted& call);
  void read_input();
  void write_input();
  void store_kept(Amount amount);

  ActionIndex index_;
  Books& books_;
  std::shared_ptr<FrameStream> client_;
  std::optional<Nanoseconds> deadline_;
  event::ActionEnded end_;
  std::optional<Nanoseconds> settled_by_;
  bool is_opened_ = false;
  bool is_cut_short_ = false;
  bool has_returned_ = false;
  bool is_submitted_ = false;
  bool is_timed_ = false;
  bool was_refused_ = false;
  bool is_condemned_ = false;
  bool has_one_outlet_ = false;
  Screen screen_;
  bool is_result_released_ = false;
  bool is_releasing_ = false;
  std::array<std::string, 2> withheld_;

  Fd input_source_;
  Fd input_;
  std::string input_backlog_;
  std::array<Outlet, 2> outlets_;
  std::array<std::string, 3> kept_;  ///< Not yet stored, by Stream.
  std::optional<Nanoseconds> store_by_;
};

event::ChannelKind channel_kind_of(Stream stream);
/// Logs that a stream of the action is the file at `place`, or else leads nowhere.
void announce_file_stream(Books& books, ActionIndex action, Stream stream, const Location& place);

}  // namespace backtrail::recorder
