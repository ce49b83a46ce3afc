#include "store/backend.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <zmq.hpp>

#include "base/blocked_signals.h"
#include "base/error.h"
#include "base/path.h"
#include "base/process.h"
#include "base/text.h"
#include "store/format/directory.h"

namespace backtrail {
namespace {

/// A service that has died is noticed at once. This is for one that is stopped, or whose disk hangs.
constexpr int patience_ms = 120'000;
/// A request that gets no answer is sent again, and each wait is twice the last. They add up to about `patience_ms`.
constexpr int first_wait_ms = 500;
constexpr int most_sends = 8;
constexpr int most_attempts = 10;
constexpr const char* stuck_hint = "end the backtrail-store process that names this store; another will start";

Reply successful(std::string_view encoded) {
  Reply reply = decode_reply(encoded);
  if (!reply.failure.empty()) throw Error(reply.failure, reply.hint);
  return reply;
}

/// Returns a socket to a new backtrail-store once that is ready, or none if it died without a word.
Fd launch(const std::string& mode, const std::string& directory) {
  const std::string program = join_path(parent_path(own_executable()), "backtrail-store");
  std::array<int, 2> ends{};
  must([&] { return ::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()); }, "make a socket pair");
  Fd ours(ends[0]);
  try {
    const Fd theirs(ends[1]);
    spawn_detached({program, mode, directory}, {theirs.get(), -1, -1});
  } catch (const SystemError& error) {
    // ECHILD: it was started, but SIGCHLD is ignored or another thread waits for any child.
    if (error.code() != ECHILD) throw Error(error.what(), "backtrail-store must be installed beside this program");
  }
  pollfd waiting{.fd = ours.get(), .events = POLLIN};
  if (must([&] { return ::poll(&waiting, 1, patience_ms); }, "wait for the store's service") == 0) {
    throw Error(fmt::format("the service of the store {} does not start", printable(directory)), stuck_hint);
  }
  const std::string greeting = receive_framed(ours.get());
  if (greeting.empty()) return {};
  successful(greeting);
  return ours;
}

/// One connection to one life of the service. ZeroMQ would hide its death, by reconnecting and by accepting messages
/// for nobody, so reconnection is off and a monitor reports the loss. A request is two frames, its number and its body,
/// and so is the reply. The number keeps a reply that comes late or twice from being taken for a later request's.
class Connection {
 public:
  explicit Connection(const std::string& path) {
    socket_.set(zmq::sockopt::linger, 0);
    socket_.set(zmq::sockopt::reconnect_ivl, -1);
    socket_.set(zmq::sockopt::handshake_ivl, 0);  // Or a service that is stopped for 30 s would seem to have died.
    constexpr const char* monitor = "inproc://losses";
    if (zmq_socket_monitor(socket_.handle(), monitor, ZMQ_EVENT_CLOSED | ZMQ_EVENT_DISCONNECTED) < 0) {
      throw zmq::error_t();
    }
    losses_.set(zmq::sockopt::linger, 0);
    losses_.connect(monitor);
    socket_.connect("ipc://" + path);
  }

  ~Connection() { zmq_socket_monitor(socket_.handle(), nullptr, 0); }

  /// Empty if the service is lost.
  std::optional<Reply> exchange(std::string_view request, int cancel) {
    const std::string number = std::to_string(++requests_);
    for (int repeats = 0; repeats < most_sends; ++repeats) {
      if (!send(number, ZMQ_SNDMORE) || !send(request, 0)) return {};
      while (has_news_within(first_wait_ms << repeats, cancel)) {
        zmq::message_t first;
        zmq::message_t second;
        if (!receive(first)) return {};
        if (!first.more()) {  // The service of an older release numbers nothing, and answers every copy.
          is_in_step_ = repeats == 0;
          return successful(first.to_string_view());
        }
        if (receive(second) && first.to_string_view() == number) return successful(second.to_string_view());
      }
    }
    throw Error(fmt::format("the store's service has not answered for {} seconds", patience_ms / 1000), stuck_hint);
  }

  /// Whether it can be used for another request.
  bool is_in_step() const { return is_in_step_; }

 private:
  bool send(std::string_view frame, int flags) {
    return retry([&] { return zmq_send(socket_.handle(), frame.data(), frame.size(), flags | ZMQ_DONTWAIT); }) >= 0;
  }

  bool receive(zmq::message_t& frame) {
    return retry([&] { return zmq_msg_recv(frame.handle(), socket_.handle(), ZMQ_DONTWAIT); }) >= 0;
  }

  /// News is a reply, or the loss of the service.
  bool has_news_within(int wait_ms, int cancel) {
    std::array<zmq_pollitem_t, 3> items{{{.socket = socket_.handle(), .events = ZMQ_POLLIN},
                                         {.socket = losses_.handle(), .events = ZMQ_POLLIN},
                                         {.fd = cancel, .events = ZMQ_POLLIN}}};
    const int ready = must([&] { return zmq_poll(items.data(), items.size(), wait_ms); }, "wait for the store");
    if (items[2].revents != 0) throw Error("the store is no longer wanted");
    return ready > 0;
  }

  uint64_t requests_ = 0;
  bool is_in_step_ = true;
  zmq::context_t context_{1, 8};  // One I/O thread, and room for few sockets.
  zmq::socket_t socket_{context_, zmq::socket_type::dealer};
  zmq::socket_t losses_{context_, zmq::socket_type::pair};
};

class SharedService : public Backend {
 public:
  SharedService(const std::string& directory, int cancel)
      : directory_(directory), folder_(open_file(directory, O_PATH | O_DIRECTORY)), locks_(directory), cancel_(cancel) {
    locks_.acquire(StoreLocks::clients, StoreLocks::Mode::shared);
    connect();
  }

  Reply ask(const Request& request) override {
    const std::string encoded = encode_request(request);
    for (int attempt = 0; attempt < most_attempts; ++attempt) {
      if (!connection_) connect();
      // Held here meanwhile, so that after any failure a late reply cannot be taken for the next one.
      std::unique_ptr<Connection> connection = std::move(connection_);
      if (std::optional<Reply> reply = connection->exchange(encoded, cancel_)) {
        if (connection->is_in_step()) connection_ = std::move(connection);
        return std::move(*reply);
      }
    }
    give_up();
  }

 private:
  [[noreturn]] void give_up() const {
    throw Error(fmt::format("the service of the store {} died {} times in a row", printable(directory_), most_attempts),
                fmt::format("look for the reason in {} there, and in the kernel's log", store_file::log));
  }

  bool is_listening() const {
    const Fd probe(
        must([] { return ::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0); }, "make a socket"));
    sockaddr_un address{.sun_family = AF_UNIX};
    socket_path(folder_.get()).copy(address.sun_path, sizeof address.sun_path - 1);
    return ::connect(probe.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 || errno == EAGAIN;
  }

  /// Of many clients that find no service, one starts it while the others wait.
  void start_service() const {
    StoreLocks turn(directory_);
    if (!turn.acquire(StoreLocks::starting, StoreLocks::Mode::exclusive, patience_ms)) {
      throw Error(fmt::format("another command is stuck starting the store {}", printable(directory_)), stuck_hint);
    }
    for (int attempt = 0; attempt < most_attempts; ++attempt) {
      if (is_listening() || launch("--serve", directory_)) return;
    }
    give_up();
  }

  void connect() {
    if (locks_.store_was_deleted()) throw Error(fmt::format("the store {} was deleted", printable(directory_)));
    if (!is_listening()) start_service();
    try {
      const BlockedSignals for_new_threads;
      connection_ = std::make_unique<Connection>(socket_path(folder_.get()));
    } catch (const zmq::error_t& error) {
      throw Error(fmt::format("cannot connect to the store {}: {}", printable(directory_), error.what()));
    }
  }

  std::string directory_;
  Fd folder_;
  StoreLocks locks_;
  int cancel_;
  std::unique_ptr<Connection> connection_;
};

class PrivateReader : public Backend {
 public:
  explicit PrivateReader(const std::string& directory) : socket_(launch("--read-only", directory)) {
    if (!socket_) throw Error(death);
  }

  Reply ask(const Request& request) override {
    send_framed(socket_.get(), encode_request(request));
    const std::string reply = receive_framed(socket_.get());
    if (reply.empty()) throw Error(death);
    const auto* scan = std::get_if<request::Scan>(&request);
    if (scan != nullptr && scan->wait) ::usleep(250'000);  // Nothing new can come, but a follower must not spin.
    return successful(reply);
  }

 private:
  static constexpr const char* death = "the process that reads the store has died";

  Fd socket_;
};

}  // namespace

std::optional<std::string> Backend::get(std::string key) {
  Reply reply = ask(request::Get{std::move(key)});
  if (reply.records.empty()) return std::nullopt;
  return std::move(reply.records.front().value);
}

void Backend::for_each(request::Scan scan, const std::function<void(const KeyValue&)>& sink) {
  for (;;) {
    const Reply reply = ask(scan);
    for (const KeyValue& record : reply.records) sink(record);
    if (!reply.more || reply.records.empty()) return;
    scan.from = reply.records.back().key + '\0';
    scan.wait = false;
  }
}

std::unique_ptr<Backend> connect_to_service(const std::string& directory, int cancel) {
  return std::make_unique<SharedService>(directory, cancel);
}

std::unique_ptr<Backend> open_read_only(const std::string& directory) {
  return std::make_unique<PrivateReader>(directory);
}

}  // namespace backtrail
