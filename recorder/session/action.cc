#include "recorder/session/action.h"

#include <sys/ioctl.h>
#include <sys/socket.h>
#include <termios.h>
#include <unistd.h>

#include <cstdlib>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "recorder/enforce/enforcer.h"
#include "store/file_state.h"
#include "store/key_masks.h"

namespace backtrail::recorder {
namespace {

/// Beyond this much unsent output the action waits for its client, as it would for a slow terminal.
constexpr size_t largest_client_backlog = 256 << 10;
constexpr size_t piece_size = 256 << 10;
constexpr size_t largest_withheld = 64 << 20;
constexpr Nanoseconds longest_settling = 100 * one_millisecond;
constexpr Nanoseconds longest_unstored = 500 * one_millisecond;
constexpr TerminalSize usual_terminal{24, 80};

/// The record of an agent's terminal is what programs wrote to it, so a replay's must add nothing.
void make_transparent(const Fd& terminal) {
  termios settings{};
  ::tcgetattr(terminal.get(), &settings);
  settings.c_oflag &= ~OPOST;
  settings.c_lflag &= ~ECHO;
  ::tcsetattr(terminal.get(), TCSANOW, &settings);
}

}  // namespace

event::ChannelKind channel_kind_of(Stream stream) {
  if (stream == Stream::input) return event::ChannelKind::action_input;
  return stream == Stream::output ? event::ChannelKind::action_output : event::ChannelKind::action_error;
}

void announce_file_stream(Books& books, ActionIndex action, Stream stream, const Location& place) {
  const bool is_file = place.state && place.state->kind == FileKind::regular;
  Channel channel{channel_kind_of(stream), is_file ? place.path : "/dev/null"};
  if (is_file) channel.file = place.path.empty() ? books.files.identify(*place.state) : books.files.observe(place);
  books.channels.announce({.action = action}, channel);
  books.flows.lend(channel.file);
}

LiveAction::LiveAction(ActionIndex index, const event::ActionStarted& call, std::shared_ptr<FrameStream> client,
                       Books& books)
    : index_(index), books_(books), client_(std::move(client)) {
  start_clock(call);
}

void LiveAction::start_clock(const event::ActionStarted& call) {
  is_timed_ = true;
  if (call.timeout > 0) deadline_ = now(CLOCK_MONOTONIC) + std::min(call.timeout, INT64_MAX / 2);
}

void LiveAction::submit(const event::ActionStarted& call, const Plumbing& plumbing) {
  has_one_outlet_ = !plumbing.error;
  announce(call);
  make_durable(call, true);
  is_submitted_ = true;
  is_timed_ = false;
  deadline_.reset();
}

Fd LiveAction::make_input(const Container& container, bool has_input) {
  if (!has_input) return container.open_null();
  Pipe pipe = make_pipe();
  if (index_ != 0) books_.channels.add_action_stream(index_, pipe.writer.get(), event::ChannelKind::action_input);
  carry_input({}, std::move(pipe.writer));
  return std::move(pipe.reader);
}

Fd LiveAction::make_output(const Container& container, Stream stream, const std::string& name) {
  Fd pinned = name.empty() ? Fd() : open_beneath(container.root(), name, O_PATH);
  const Location place = pinned ? locate(std::move(pinned), name) : Location();
  const bool is_file = place.state && place.state->kind == FileKind::regular;
  Fd file = is_file || name == "/dev/null" ? open_beneath(container.root(), name, O_WRONLY | O_APPEND) : Fd();
  if (!file) {
    Pipe pipe = make_pipe();
    if (index_ != 0) books_.channels.add_action_stream(index_, pipe.reader.get(), channel_kind_of(stream));
    carry(stream, Outlet::of_pipe(std::move(pipe.reader)));
    return std::move(pipe.writer);
  }
  announce_file_stream(books_, index_, stream, place);
  if (is_file) carry(stream, Outlet::of_file(reopen_for_reading(file.get())));
  return file;
}

Fd LiveAction::make_terminal(const Container& container, TerminalSize size) {
  constexpr int flags = O_RDWR | O_NOCTTY | O_CLOEXEC;
  input_ = open_beneath(container.root(), "/dev/pts/ptmx", flags);
  if (!input_) throw SystemError(errno, "open a terminal in the container");
  carry(Stream::output, Outlet::of_pipe(duplicate(input_.get())));
  resize(size);
  must([&] { return ::unlockpt(input_.get()); }, "unlock a terminal");
  Fd theirs(must([&] { return ::ioctl(input_.get(), TIOCGPTPEER, flags); }, "open a terminal's other end"));
  for (const Stream stream : {Stream::input, Stream::output}) {
    if (index_ == 0) break;
    books_.channels.add_action_terminal(index_, stat_file(theirs.get(), "").value(), channel_kind_of(stream));
  }
  return theirs;
}

void LiveAction::resize(TerminalSize size) {
  const winsize window{.ws_row = size.rows, .ws_col = size.columns};
  ::ioctl(outlets_[0].source(), TIOCSWINSZ, &window);
}

Fd LiveAction::launch(Container& container, const event::ActionStarted& call, std::optional<TerminalSize> terminal,
                      const Plumbing& plumbing) {
  announce(call);
  std::array<Fd, 3> theirs;
  if (terminal || plumbing.output == terminal_stream) {
    theirs[1] = make_terminal(container, terminal.value_or(usual_terminal));
    if (!terminal) make_transparent(theirs[1]);
    theirs[0] = terminal || call.has_input ? duplicate(theirs[1].get()) : container.open_null();
  } else {
    theirs[0] = make_input(container, call.has_input);
    theirs[1] = make_output(container, Stream::output, plumbing.output);
  }
  const bool is_shared = terminal || !plumbing.error;
  theirs[2] = is_shared ? duplicate(theirs[1].get()) : make_output(container, Stream::error, *plumbing.error);
  // The program waits in its first trapped call until the tracer has the listener.
  Fd listener = container.spawn(index_, call, {theirs[0].get(), theirs[1].get(), theirs[2].get()});
  make_durable(call);
  return listener;
}

void LiveAction::adopt(const event::ActionStarted& call) {
  announce(call);
  make_durable(call);
}

void LiveAction::open(const event::ActionStarted& call) {
  is_opened_ = true;
  adopt(call);
}

void LiveAction::announce(const event::ActionStarted& call) {
  if (is_submitted_) return start_clock(call);
  if (index_ == 0) return;
  books_.inputs.mark_boundary();
  books_.log.append({.action = index_}, call);
}

void LiveAction::make_durable(const event::ActionStarted& call, bool is_gated) {
  if (is_submitted_) return;
  if (call.origin == 0) books_.log.sync();  // A replayed one is on record already.
  Fields fields;
  fields.add("index", index_);
  if (is_gated) fields.add("is_gated", 1);
  if (client_) client_->queue(message::begun, fields.payload());
}

void LiveAction::carry(Stream stream, Outlet outlet) {
  this->outlet(stream) = std::move(outlet);
  has_one_outlet_ = stream == Stream::output;
}

void LiveAction::carry_input(Fd source, Fd writer) {
  set_nonblocking(writer.get());
  input_source_ = std::move(source);
  input_ = std::move(writer);
}

ByteSink LiveAction::sink_for(Stream stream) {
  return [this, stream](std::string_view bytes) {
    accept(stream, books_.enforcer == nullptr ? bytes : books_.enforcer->limits().take_output(index_, bytes));
  };
}

void LiveAction::accept(Stream stream, std::string_view bytes) {
  if (!bytes.empty()) screen_ ? withhold(stream, bytes) : pass_on(stream, bytes);
}

// Output can pass its limit after the program has exited, and whether it does so before is a matter of chance.
void LiveAction::obey_limits() {
  if (books_.enforcer == nullptr) return;
  Limits& limits = books_.enforcer->limits();
  limits.check(index_, is_timed_ && !has_exited());
  if (limits.has_stopped(index_) && !has_returned())
    has_exited() ? end_as_blocked() : cut_short(event::Ending::blocked);
}

void LiveAction::pass_on(Stream stream, std::string_view bytes) {
  take(stream, bytes);
  if (client_) client_->queue(stream == Stream::output ? message::output : message::error, bytes);
}

void LiveAction::tell(std::string_view line) {
  const Stream stream = has_one_outlet_ ? Stream::output : Stream::error;
  const std::string text = fmt::format("backtrail: {}\n", line);
  if (is_releasing_) return pass_on(stream, text);
  for (const Stream earlier : {Stream::output, Stream::error}) outlet(earlier).drain(sink_for(earlier));
  outlet(stream).add(text, [this, stream](std::string_view bytes) { accept(stream, bytes); });
}

void LiveAction::notify(std::string_view line) {
  if (client_) client_->queue(message::notice, line);
}

void LiveAction::withhold(Stream stream, std::string_view bytes) {
  std::string& text = withheld_.at(stream == Stream::output ? 0 : 1);
  if (text.size() <= largest_withheld) text += bytes;
  if (text.size() > largest_withheld) cut_short(event::Ending::blocked);
}

void LiveAction::release_result() {
  if (!screen_ || std::exchange(is_result_released_, true)) return;
  drain();
  obey_limits();
  release_output(end_.ending == event::Ending::exited && end_.exit_code == 0);
}

void LiveAction::release_output(bool is_result) {
  is_releasing_ = true;
  for (const Stream stream : {Stream::output, Stream::error}) {
    std::string text = std::exchange(withheld_.at(stream == Stream::output ? 0 : 1), {});
    const bool has_format = is_result && stream == Stream::output;
    if (text.empty() && !has_format) continue;
    const bool is_too_long = text.size() > largest_withheld;
    if (is_too_long) {
      const std::string reason = "more than 64 MiB of output cannot be checked; write it to a file";
      books_.log.append({.action = index_}, event::Decided{event::Checkpoint::output, event::Ruling::blocked,
                                                           "enforcement", "output", "the output", reason});
      tell("blocked by the policy: " + reason);
    }
    const std::optional<std::string> passed = is_too_long ? std::nullopt : screen_(std::move(text), has_format);
    if (!passed) {
      end_as_blocked();
      continue;
    }
    for (std::string_view rest = *passed; !rest.empty();) pass_on(stream, take_front(rest, piece_size));
  }
  is_releasing_ = false;
}

// An agent that has started the process itself gets its real exit code.
void LiveAction::end_as_blocked() { end_ = {event::Ending::blocked, client_ ? blocked_status : end_.exit_code}; }

void LiveAction::watch(Poller& poller) {
  if (!input_backlog_.empty()) {
    poller.watch(input_.get(), POLLOUT, [this](short) { write_input(); });
  } else if (input_source_) {
    poller.watch(input_source_.get(), POLLIN, [this](short) { read_input(); });
  }
  for (const Stream stream : {Stream::output, Stream::error}) {
    if (!client_ || client_->backlog() <= largest_client_backlog) outlet(stream).watch(poller, sink_for(stream));
  }
  if (deadline_) poller.wake_at(*deadline_);
  if (store_by_) poller.wake_at(*store_by_);
  // Nothing tells us that a thread has gone to sleep.
  if (has_exited() && !has_returned()) poller.wake_at(now(CLOCK_MONOTONIC) + one_millisecond);
}

void LiveAction::give_input(const std::string& bytes) {
  if (bytes.empty()) input_.close();
  if (input_) input_backlog_ = bytes;
  if (!input_) input_source_.close();
}

void LiveAction::read_input() {
  if (const std::optional<std::string> bytes = read_waiting(input_source_.get())) give_input(*bytes);
}

void LiveAction::write_input() {
  const ssize_t count = retry([&] { return ::write(input_.get(), input_backlog_.data(), input_backlog_.size()); });
  if (count >= 0) {
    take(Stream::input, std::string_view(input_backlog_).substr(0, count));
    input_backlog_.erase(0, count);
  } else if (errno != EAGAIN) {  // Nobody reads it any more.
    input_backlog_.clear();
    give_input({});
  }
}

void LiveAction::take(Stream stream, std::string_view bytes) {
  if (index_ == 0) return;
  std::string& kept = kept_.at(static_cast<size_t>(stream));
  kept += bytes;
  if (!store_by_) store_by_ = now(CLOCK_MONOTONIC) + longest_unstored;
  if (kept.size() >= piece_size) store_kept(Amount::unless_in_key);
}

// A key is masked only if one piece holds all of it.
void LiveAction::store_kept(Amount amount) {
  for (const Stream stream : {Stream::input, Stream::output, Stream::error}) {
    std::string& kept = kept_.at(static_cast<size_t>(stream));
    const size_t size = kept.size() - (amount == Amount::all ? 0 : books_.log.masks().unfinished_end(kept));
    if (size == 0) continue;
    books_.log.append({.action = index_}, event::StreamData{stream, books_.log.put({kept.data(), size})});
    kept.erase(0, size);
  }
  store_by_.reset();
}

void LiveAction::cut_short(event::Ending ending) {
  deadline_.reset();
  if (has_exited() || is_cut_short()) return;
  if (is_opened_) return close({ending});
  end_.ending = ending;
  is_cut_short_ = true;
}

void LiveAction::exited(int exit_code) { close({end_.ending, exit_code}); }

void LiveAction::close(const event::ActionEnded& end) {
  if (has_exited()) return;
  end_ = end;
  const bool has_failed = end.ending == event::Ending::exited && end.exit_code.value_or(0) != 0;
  if (end.ending == event::Ending::blocked || is_condemned_ || (was_refused_ && has_failed)) end_as_blocked();
  settled_by_ = now(CLOCK_MONOTONIC) + longest_settling;
}

void LiveAction::tick() {
  obey_limits();
  if (is_spent()) return store_kept(Amount::all);
  if (!deadline_ && !store_by_) return;
  const Nanoseconds time = now(CLOCK_MONOTONIC);
  if (deadline_ && time >= *deadline_) cut_short(event::Ending::timed_out);
  if (store_by_ && time >= *store_by_) store_kept(Amount::unless_in_key);
}

void LiveAction::drain() {
  for (const Stream stream : {Stream::output, Stream::error}) outlet(stream).drain(sink_for(stream));
  store_kept(Amount::all);
}

void LiveAction::close_files() {
  drain();
  for (Outlet& outlet : outlets_) {
    if (outlet.is_file()) outlet = {};
  }
}

void LiveAction::conclude() {
  input_backlog_.clear();
  give_input({});
  deadline_.reset();
  if (index_ != 0) books_.inputs.mark_boundary();
  drain();
  obey_limits();
  if (screen_) {
    release_result();
    release_output(false);
    screen_ = nullptr;
    store_kept(Amount::all);
  }
  books_.sqlite.settle(index_);
  books_.flows.settle();
  if (index_ != 0) books_.log.append({.action = index_}, end_);
  books_.log.sync();
  has_returned_ = true;
  if (!client_) return;
  std::exchange(client_, nullptr)
      ->queue(message::result, encode_result({index_, end_.ending, end_.exit_code.value_or(0)}));
}

}  // namespace backtrail::recorder
