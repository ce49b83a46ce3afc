#include "recorder/session/supervisor.h"

#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>
#include <csignal>

#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "recorder/enforce/enforcer.h"
#include "recorder/session/session.h"

namespace backtrail::recorder {

Supervisor::Supervisor(Container& container, Books& books, Actions& actions, Warden& warden, Observer& observer,
                       Pacer& pacer, const std::string& directory, int tether)
    : container_(container),
      books_(books),
      actions_(actions),
      warden_(warden),
      pacer_(pacer),
      tracer_(observer, books.enforcer),
      transactions_(container, books, actions, tracer_, warden.run().store, warden.run().start.setting),
      listener_(listen_in_session(directory)),
      socket_file_(open_file(join_path(directory, socket_name), O_PATH)),
      tether_(tether),
      stop_signals_(catch_signals({SIGTERM, SIGINT, SIGHUP})) {}

void Supervisor::serve() {
  Poller poller;
  const auto is_running = [](const auto& entry) { return !entry.second.has_returned(); };
  while (!stopping_ || tracer_.has_processes() || std::ranges::any_of(actions_, is_running)) {
    watch(poller);
    poller.wait();
    advance();
    stop_if_unreachable();
  }
  for (auto& [index, action] : actions_) action.drain();
  books_.gateway.finish();
  books_.flows.settle();
  books_.files.sweep();
  if (!abandoned_) books_.log.append({}, event::RunEnded{});
  books_.log.sync();
}

void Supervisor::dismiss_clients(char kind, std::string_view payload) {
  Poller poller;
  const Nanoseconds deadline = now(CLOCK_MONOTONIC) + 5 * one_second;  // For a client that has stopped reading.
  for (Client& client : clients_) {
    if (!client.answered) client.stream->queue(kind, payload);
    for (client.stream->flush(); client.stream->backlog() > 0 && now(CLOCK_MONOTONIC) < deadline; poller.wait()) {
      poller.watch(client.stream->socket(), POLLOUT, [&](short) { client.stream->flush(); });
      poller.wake_at(deadline);
    }
  }
}

void Supervisor::watch(Poller& poller) {
  if (books_.enforcer != nullptr) books_.enforcer->limits().watch(poller);
  tracer_.watch(poller);
  pacer_.watch(poller);
  warden_.watch(poller);
  books_.gateway.watch(poller);
  for (auto& [index, action] : actions_) action.watch(poller);
  for (Client& client : clients_) {
    const LiveAction* action = running_action(client);
    const bool listening =
        !client.hung_up && !client.call && !client.question && (action == nullptr || action->accepts_input());
    const int events =
        (listening ? POLLIN : 0) | (client.hung_up ? 0 : POLLRDHUP) | (client.stream->backlog() > 0 ? POLLOUT : 0);
    if (events == 0) continue;
    poller.watch(client.stream->socket(), static_cast<short>(events), [&client](short ready) {
      if ((ready & POLLIN) != 0) client.stream->fill();
      if ((ready & (POLLRDHUP | POLLHUP | POLLERR)) != 0) client.hung_up = true;
    });
  }
  poller.watch(container_.reports(), POLLIN, [this](short) { container_.receive(); });
  poller.watch(listener_.get(), POLLIN, [this](short) { accept_client(); });
  if (stopping_) return;
  if (clients_.empty()) poller.wake_at(next_look_);
  poller.watch(stop_signals_.get(), POLLIN, [this](short) { wind_down(); });
  if (tether_ < 0) return;
  poller.watch(tether_, POLLIN, [this](short) {
    if (const std::optional<Frame> frame = receive_frame(tether_); frame && frame->kind == launch_message::let_go) {
      tether_ = -1;
      return;
    }
    abandoned_ = !stopping_ && !is_sealed_when_dropped_;
    wind_down();
  });
}

void Supervisor::accept_client() {
  Fd socket(retry([&] { return ::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC); }));
  if (socket) clients_.push_back({.stream = std::make_shared<FrameStream>(std::move(socket))});
}

void Supervisor::hear(Client& client) {
  while (!client.answered) {
    if (client.call) begin_action(client);
    if (client.call || client.answered) return;
    LiveAction* action = running_action(client);
    // A client that carries out its call may hang up as soon as it has said how that ended.
    const bool is_cancelled = action != nullptr && client.hung_up;
    if (is_cancelled && !action->is_opened()) action->cut_short(event::Ending::cancelled);
    if (action != nullptr && !action->accepts_input()) return;
    try {
      if (client.question) reply(client);
      if (client.question || client.answered) return;
      const std::optional<Frame> frame = client.stream->next();
      if (frame) {
        obey(client, *frame);
      } else if (!is_cancelled || !action->is_opened() || !client.stream->fill()) {
        if (is_cancelled) action->cut_short(event::Ending::cancelled);
        return;
      }
    } catch (const Error& error) {  // One client's mistake is no reason to end the run.
      if (action != nullptr) action->cut_short(event::Ending::cancelled);
      client.stream->queue(message::failure, encode_failure(error));
      client.answered = true;
    }
  }
}

void Supervisor::obey(Client& client, const Frame& frame) {
  LiveAction* action = running_action(client);
  const char kind = frame.kind;
  const bool is_opened = action != nullptr && action->is_opened();
  if (action == nullptr && kind == message::stop) {
    stop_wanted_ = true;
  } else if (action == nullptr && (kind == message::execute || kind == message::reside || kind == message::assign)) {
    if (kind == message::reside && actions_.has_had_resident()) {
      throw Error("a run has only one resident process", "`backtrail start` opens a new run");
    }
    client.request = kind;
    client.terminal = decode_size(frame.payload);
    event::ActionStarted call = kind == message::assign ? decode_assignment(frame.payload) : decode_call(frame.payload);
    if (kind == message::execute) warden_.choose_stage(call);
    if (kind != message::reside) transactions_.prepare(call);
    client.call = std::move(call);
  } else if ((action == nullptr || is_opened) && (Warden::takes(kind) || kind == message::roll_back)) {
    client.question = Frame{kind, frame.payload};
  } else if (is_opened && (kind == message::input || kind == message::output || kind == message::error)) {
    const Stream stream = kind == message::output ? Stream::output : Stream::error;
    action->take(kind == message::input ? Stream::input : stream, frame.payload);
  } else if (is_opened && kind == message::gap) {
    const Fields fields(frame.payload);
    books_.log.append({.action = action->index()}, event::Gap{fields.text("kind"), fields.text("detail")});
  } else if (is_opened && kind == message::close) {
    action->close(decode_end(frame.payload));
  } else if (action != nullptr && kind == message::input) {
    action->give_input(frame.payload);
  } else if (action != nullptr && kind == message::resize) {
    action->resize(decode_size(frame.payload).value_or(TerminalSize{}));
  } else {
    throw Error("the recorder was sent a message that it did not expect", "use a client of the same version");
  }
}

void Supervisor::reply(Client& client) {
  if (client.question.value().kind == message::roll_back) {
    client.answered = transactions_.roll_back(client.question.value().payload, *client.stream);
    return;
  }
  const std::optional<std::string> verdict =
      warden_.reply(client.question.value(), client.stream->socket(), client.action.value_or(0));
  if (!verdict) return;
  client.question.reset();
  client.stream->queue(message::verdict, *verdict);
  client.answered = !client.action;
}

void Supervisor::begin_action(Client& client) {
  if (client.action) return admit(client, *actions_.find(*client.action));
  if (stop_wanted_ || stopping_) {
    client.stream->queue(message::failure,
                         encode_failure(Error("the run is being stopped", "`backtrail start` opens a new run")));
    client.answered = true;
    return;
  }
  const bool is_resident = client.request == message::reside;
  if (!is_resident && !pacer_.may_begin(actions_.last() + 1, *client.call)) return;
  const event::ActionStarted& call = *client.call;
  LiveAction& action = is_resident ? actions_.add_resident(call, client.stream) : actions_.add(call, client.stream);
  client.action = action.index();
  if (is_resident || !warden_.rules_on_calls()) return set_going(client, action);
  action.submit(call, pacer_.plumbing_for(call));
  admit(client, action);
}

void Supervisor::admit(Client& client, LiveAction& action) {
  using Kind = policy::Answer::Kind;
  const bool is_cancelled = client.hung_up || action.is_cut_short();
  const Kind answer =
      is_cancelled ? Kind::refuse
                   : warden_.arbiter().ask({.action = action.index()}, policy::attempt::Call{client.call.value()}).kind;
  if (answer == Kind::wait) return;
  if (answer == Kind::allow && client.request == message::assign) client.stream->queue(message::verdict);
  if (answer == Kind::allow) return set_going(client, action);
  client.call.reset();
  action.close({is_cancelled ? event::Ending::cancelled : event::Ending::blocked, 128 + SIGKILL});
}

void Supervisor::set_going(Client& client, LiveAction& action) {
  const event::ActionStarted call = std::exchange(client.call, std::nullopt).value();
  transactions_.begin(action.index(), call, client.stream);
  if (!client.terminal) warden_.screen_output(action, call);
  if (client.request != message::assign) {
    return tracer_.follow(action.index(), action.launch(container_, call, client.terminal, pacer_.plumbing_for(call)));
  }
  action.open(call);
  const LiveAction* other = assignment_ == 0 ? nullptr : actions_.find(assignment_);
  if (other != nullptr && !other->has_exited()) {
    const std::string detail = fmt::format("what it did may have been done for action {}, which was open", assignment_);
    books_.log.append({.action = action.index()}, event::Gap{"overlapping-calls", detail});
  }
  assign_residents();
}

// They work for the newest of the calls that clients have open.
void Supervisor::assign_residents() {
  ActionIndex newest = 0;
  for (const Client& client : clients_) {
    const LiveAction* action = running_action(client);
    if (action != nullptr && action->is_opened() && !action->has_exited()) newest = std::max(newest, action->index());
  }
  const bool has_changed = std::exchange(assignment_, newest) != newest;
  if (!has_changed && newest == 0) return;
  if (has_changed) books_.gateway.settle();
  // The tracer may meet the resident only after its first call has been opened.
  for (Process* process : tracer_.residents()) {
    if (process->author.action != newest) assign(books_, *process, newest);
  }
}

void Supervisor::advance() {
  for (Client& client : clients_) hear(client);
  for (const ActionExit& exit : container_.take_exits()) actions_.find(exit.action)->exited(exit.exit_code);
  for (auto& [index, action] : actions_) action.tick();
  assign_residents();
  for (auto& [index, action] : actions_) {
    if (action.has_returned() && action.has_file() && !tracer_.has_processes(index)) action.close_files();
    if (action.has_returned()) continue;
    if (action.is_cut_short()) tracer_.kill(index);
    if (!action.has_exited() || (action.is_cut_short() && tracer_.has_processes(index))) continue;
    if (tracer_.has_processes(index) && action.is_settling() && tracer_.is_busy(index)) continue;
    action.release_result();
    if (!transactions_.may_end(action, stopping_)) continue;
    if (!stopping_ && index != 0 && !pacer_.may_end(index)) continue;
    tracer_.settle();
    transactions_.end(action);
    actions_.conclude(action);
  }
  if (stop_wanted_ && !stopping_ && pacer_.may_stop()) wind_down();
  tracer_.retry_postponed();
  books_.gateway.advance();
  for (Client& client : clients_) {
    client.answered = client.answered || (client.action && running_action(client) == nullptr);
    client.stream->flush();
  }
  actions_.forget_spent();
  std::erase_if(clients_, [](const Client& client) {
    return client.stream->backlog() == 0 && (client.answered || (client.hung_up && !client.action));
  });
}

// Once its socket has been deleted, usually with the whole store, nobody could ever stop the run.
void Supervisor::stop_if_unreachable() {
  if (stopping_ || !clients_.empty() || now(CLOCK_MONOTONIC) < next_look_) return;
  next_look_ = now(CLOCK_MONOTONIC) + 2 * one_second;
  struct stat status{};
  if (::fstat(socket_file_.get(), &status) == 0 && status.st_nlink == 0) wind_down();
}

void Supervisor::wind_down() {
  stopping_ = true;
  pacer_.on_stop();
  books_.inputs.mark_boundary();
  for (auto& [index, action] : actions_) action.cut_short(event::Ending::cancelled);
  assign_residents();
  for (ActionIndex index = 0; index <= actions_.last(); ++index) tracer_.kill(index);
}

LiveAction* Supervisor::running_action(const Client& client) {
  LiveAction* action = client.action ? actions_.find(*client.action) : nullptr;
  return action == nullptr || action->has_returned() ? nullptr : action;
}

}  // namespace backtrail::recorder
