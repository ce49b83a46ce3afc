#include "recorder/session/client.h"

#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>

#include "base/error.h"
#include "base/poller.h"
#include "base/text.h"
#include "store/layout.h"

namespace backtrail::recorder {
namespace {

Fd connect_to_run(const std::string& store, const std::string& run) {
  Fd socket = connect_to_session(session_directory(store, run));
  if (!socket) throw Error(fmt::format("run {} is not live", run), "`backtrail start` opens a new run");
  return socket;
}

Error recorder_died(const std::string& run) {
  return Error(fmt::format("the recorder of run {} has died", run),
               fmt::format("every action that had returned is kept: see `backtrail log {}`", run));
}

Frame await(int socket, const std::string& run) {
  std::optional<Frame> frame = receive_frame(socket);
  if (!frame) throw recorder_died(run);
  if (frame->kind == message::failure) throw_failure(frame->payload);
  return std::move(*frame);
}

/// Begins a connection. If the recorder has hung up already, its last word or its silence says why.
Frame ask(int socket, const std::string& run, char kind, std::string_view payload = {}) {
  try {
    send_frame(socket, kind, payload);
  } catch (const SystemError& error) {
    if (error.code() != EPIPE && error.code() != ECONNRESET) throw;
  }
  return await(socket, run);
}

}  // namespace

bool is_live(const std::string& store, const std::string& run) {
  return run.find('/') == std::string::npos && connect_to_session(session_directory(store, run));
}

TerminalSize size_of_terminal(int fd) {
  winsize size{};
  ::ioctl(fd, TIOCGWINSZ, &size);
  return {size.ws_row, size.ws_col};
}

ActionClient::ActionClient(const std::string& store, const std::string& run, const event::ActionStarted& call,
                           std::optional<TerminalSize> terminal)
    : ActionClient(store, run, call, terminal, message::execute) {}

ActionClient ActionClient::for_resident(const std::string& store, const std::string& run,
                                        const event::ActionStarted& call, std::optional<TerminalSize> terminal) {
  return {store, run, call, terminal, message::reside};
}

ActionClient::ActionClient(const std::string& store, const std::string& run, const event::ActionStarted& call,
                           std::optional<TerminalSize> terminal, char request)
    : run_(run), supervisor_(connect_to_run(store, run)), wants_input_(call.has_input) {
  const std::string payload = encode_call(call) + (terminal ? encode_size(*terminal) : "");
  index_ = Fields(ask(supervisor_.socket(), run_, request, payload).payload).number("index");
}

ActionResult ActionClient::finish(const ActionStreams& streams) {
  for (Poller poller;;) {
    watch(poller);
    if (streams.resized >= 0) {
      poller.watch(streams.resized, POLLIN, [&](short) {
        take_signal(streams.resized);
        supervisor_.queue(message::resize, encode_size(size_of_terminal(streams.input)));
      });
    }
    if (wants_input_ && backlog() == 0 && !is_cancelled_) {
      poller.watch(streams.input, POLLIN, [&](short) {
        std::array<char, 65536> buffer;
        const ssize_t count = retry([&] { return ::read(streams.input, buffer.data(), buffer.size()); });
        if (count < 0 && errno == EAGAIN) return;
        count > 0 ? give_input({buffer.data(), static_cast<size_t>(count)}) : end_input();
      });
    }
    if (streams.cancel >= 0 && !is_cancelled_) poller.watch(streams.cancel, POLLIN, [&](short) { cancel(); });
    poller.wait();
    if (const std::optional<ActionResult> result = take(streams.output, streams.error, streams.notice)) return *result;
  }
}

void ActionClient::watch(Poller& poller, bool wants_output) {
  const auto events = static_cast<short>((wants_output ? POLLIN : 0) | (backlog() > 0 ? POLLOUT : 0));
  poller.watch(supervisor_.socket(), events, [this](short ready) {
    if (backlog() > 0) supervisor_.flush();
    if ((ready & ~POLLOUT) != 0) is_connected_ = supervisor_.fill();
  });
}

std::optional<ActionResult> ActionClient::take(const ByteSink& output, const ByteSink& error, const ByteSink& notice) {
  while (const std::optional<Frame> frame = supervisor_.next()) {
    if (frame->kind == message::result) return decode_result(frame->payload);
    if (frame->kind == message::failure) throw_failure(frame->payload);
    if ((frame->kind == message::output || frame->kind == message::diff) && output) output(frame->payload);
    if (frame->kind == message::error && error) error(frame->payload);
    if (frame->kind == message::notice && notice) notice(frame->payload);
  }
  if (!is_connected_) throw recorder_died(run_);
  return std::nullopt;
}

void ActionClient::give_input(std::string_view bytes) {
  constexpr size_t piece = 65536;
  while (wants_input_ && !bytes.empty()) supervisor_.queue(message::input, take_front(bytes, piece));
}

void ActionClient::end_input() {
  if (std::exchange(wants_input_, false)) supervisor_.queue(message::input);
}

void ActionClient::cancel() {
  ::shutdown(supervisor_.socket(), SHUT_WR);
  is_cancelled_ = true;
}

AssignedAction::AssignedAction(const std::string& store, const std::string& run, const event::ActionStarted& call)
    : run_(run), supervisor_(connect_to_run(store, run)) {
  const Fields begun(ask(supervisor_.get(), run_, message::assign, encode_call(call)).payload);
  index_ = begun.number("index");
  is_blocked_ = begun.number("is_gated") != 0 && await_reply().kind != message::verdict;
}

Frame AssignedAction::await_reply() {
  for (;;) {
    Frame frame = await(supervisor_.get(), run_);
    if (frame.kind == message::error) notes_ += frame.payload;
    if (frame.kind != message::error && frame.kind != message::notice) return frame;
  }
}

Verdict AssignedAction::screen(TextKind kind, std::string_view text) {
  send_frame(supervisor_.get(), message::screen, static_cast<char>(kind) + std::string(text));
  const Frame reply = await_reply();
  if (reply.kind != message::verdict) throw Error("the action was ended before it had a result");
  return decode_verdict(reply.payload);
}

void AssignedAction::add(Stream stream, std::string_view bytes) {
  constexpr std::array kinds{message::input, message::output, message::error};
  constexpr size_t piece = size_t{1} << 20;
  while (!bytes.empty()) send_frame(supervisor_.get(), kinds.at(static_cast<size_t>(stream)), take_front(bytes, piece));
}

void AssignedAction::add(const event::Gap& gap) {
  send_frame(supervisor_.get(), message::gap, Fields().add("kind", gap.kind).add("detail", gap.detail).payload());
}

void AssignedAction::finish(const event::ActionEnded& end) {
  send_frame(supervisor_.get(), message::close, encode_end(end));
  await_reply();
}

std::string ask_run(const std::string& store, const std::string& run, char kind, std::string_view payload) {
  const Fd socket = connect_to_run(store, run);
  Frame reply = ask(socket.get(), run, kind, payload);
  if (reply.kind != message::verdict) throw Error(fmt::format("run {} has been stopped", run));
  return std::move(reply.payload);
}

Verdict screen_text(const std::string& store, const std::string& run, TextKind kind, std::string_view text) {
  return decode_verdict(ask_run(store, run, message::screen, static_cast<char>(kind) + std::string(text)));
}

void stop_run(const std::string& store, const std::string& run) {
  const Fd socket = connect_to_run(store, run);
  ask(socket.get(), run, message::stop);
}

}  // namespace backtrail::recorder
