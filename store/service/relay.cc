#include "store/service/relay.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <zmq_addon.hpp>

#include "base/error.h"
#include "store/format/lock_mirror.h"
#include "store/format/ticket.h"
#include "store/service/mailbox.h"

namespace backtrail {
namespace {

constexpr Nanoseconds heartbeat_interval = one_second;
constexpr Nanoseconds relay_idle_limit = 5 * one_second;
/// A wrong address should be told at once, and an outage ridden out. A client itself waits a little longer than this.
constexpr Nanoseconds first_patience = 10 * one_second;
constexpr Nanoseconds outage_patience = 110 * one_second;

/// TCP loses nothing while a connection lasts, and ZeroMQ makes a new one when it breaks. So the open requests are
/// sent again after each handshake, which is safe because every request can be repeated.
class Relay {
 public:
  explicit Relay(const StoreLocks& locks) : locks_(locks) {
    std::array<char, 41> public_key{};
    if (::zmq_curve_public(public_key.data(), ticket_.secret_key.c_str()) != 0)
      throw Error("the ticket's key is damaged");
    socket_.set(zmq::sockopt::linger, 0);
    socket_.set(zmq::sockopt::curve_serverkey, ticket_.server_key);
    socket_.set(zmq::sockopt::curve_publickey, public_key.data());
    socket_.set(zmq::sockopt::curve_secretkey, ticket_.secret_key);
    socket_.set(zmq::sockopt::immediate, true);  // Nothing queues up for a host that is away.
    socket_.set(zmq::sockopt::sndhwm, 0);        // Each client has one request open, which bounds the queue.
    socket_.set(zmq::sockopt::reconnect_ivl_max, 2000);
    socket_.set(zmq::sockopt::connect_timeout, 5000);
    socket_.set(zmq::sockopt::heartbeat_ivl, 5000);  // A host that loses power closes no connection.
    socket_.set(zmq::sockopt::heartbeat_timeout, 30'000);
    socket_.set(zmq::sockopt::ipv6, ticket_.address.starts_with('['));
    constexpr int events = ZMQ_EVENT_HANDSHAKE_SUCCEEDED | ZMQ_EVENT_HANDSHAKE_FAILED_AUTH | ZMQ_EVENT_DISCONNECTED;
    if (::zmq_socket_monitor(socket_.handle(), "inproc://link", events) < 0) throw zmq::error_t();
    monitor_.set(zmq::sockopt::linger, 0);
    monitor_.connect("inproc://link");
    socket_.connect("tcp://" + ticket_.address);
  }

  ~Relay() { ::zmq_socket_monitor(socket_.handle(), nullptr, 0); }

  void run() {
    std::array<zmq_pollitem_t, 3> items{{{.socket = mailbox_.handle(), .events = ZMQ_POLLIN},
                                         {.socket = socket_.handle(), .events = ZMQ_POLLIN},
                                         {.socket = monitor_.handle(), .events = ZMQ_POLLIN}}};
    for (Nanoseconds last_needed = now(CLOCK_MONOTONIC), next_heartbeat = 0;;) {
      const bool has_unsent =
          is_linked_ && std::ranges::any_of(open_, [](const auto& each) { return !each.second.is_sent; });
      ::zmq_poll(items.data(), items.size(), has_unsent ? 1 : 250);
      if (locks_.store_was_deleted() || read_file(remote::ticket_file) != ticket_text_) return;
      mailbox_.wait(0);
      follow_link();
      take_replies();
      take_requests();
      const Nanoseconds time = now(CLOCK_MONOTONIC);
      if (time < next_heartbeat) continue;
      next_heartbeat = time + heartbeat_interval;
      send("", {});
      if (!open_.empty() || locks_.is_held_by_another(StoreLocks::clients)) last_needed = time;
      if (time - last_needed > relay_idle_limit) return;
    }
  }

 private:
  struct OpenRequest {
    Letter letter;
    Nanoseconds taken = now(CLOCK_MONOTONIC);
    bool is_sent = false;
  };

  static std::vector<zmq::message_t> receive(zmq::socket_t& socket) {
    std::vector<zmq::message_t> frames;
    if (!zmq::recv_multipart(socket, std::back_inserter(frames), zmq::recv_flags::dontwait)) frames.clear();
    return frames;
  }

  void follow_link() {
    for (auto frames = receive(monitor_); !frames.empty(); frames = receive(monitor_)) {
      uint16_t event = 0;
      std::memcpy(&event, frames.front().data(), sizeof event);
      is_linked_ = event == ZMQ_EVENT_HANDSHAKE_SUCCEEDED;
      was_ever_linked_ = was_ever_linked_ || is_linked_;
      if (event != ZMQ_EVENT_DISCONNECTED) is_refused_ = !is_linked_;
      for (auto& [tag, request] : open_) request.is_sent = false;
    }
  }

  void take_replies() {
    for (auto frames = receive(socket_); !frames.empty(); frames = receive(socket_)) {
      if (frames.size() != 4) continue;
      mirror_.reflect(frames[2].to_string_view());
      if (const auto request = open_.extract(frames[1].to_string())) {
        mailbox_.answer(request.mapped().letter.caller, decode_reply(frames[3].to_string_view()),
                        Mailbox::OnRepeat::take_again);
      }
    }
  }

  void take_requests() {
    while (std::optional<Letter> letter = mailbox_.take()) open_[std::to_string(++tags_)].letter = std::move(*letter);
    for (auto each = open_.begin(); each != open_.end();) {
      auto& [tag, request] = *each;
      request.is_sent = request.is_sent || send(tag, request.letter.request.to_string_view());
      const std::optional<Reply> failure = failure_of(request);
      if (failure) mailbox_.answer(request.letter.caller, *failure, Mailbox::OnRepeat::take_again);
      each = failure ? open_.erase(each) : std::next(each);
    }
  }

  std::optional<Reply> failure_of(const OpenRequest& request) const {
    if (is_refused_) {
      return Reply{.failure = fmt::format("the store at {} refuses this host's key", ticket_.address),
                   .hint = "have its owner run `backtrail invite`, and `backtrail join` with the new ticket"};
    }
    const Nanoseconds patience = was_ever_linked_ ? outage_patience : first_patience;
    if (now(CLOCK_MONOTONIC) - request.taken < patience) return std::nullopt;
    return Reply{.failure = fmt::format("the store at {} has not answered for {} seconds", ticket_.address,
                                        patience / one_second),
                 .hint = "check that `backtrail serve --listen` runs there, on the store that made the ticket"};
  }

  /// False if it must be tried again.
  bool send(std::string_view tag, std::string_view request) {
    constexpr zmq::send_flags more = zmq::send_flags::sndmore | zmq::send_flags::dontwait;
    return is_linked_ && socket_.send(zmq::buffer(remote::greeting), more) && socket_.send(zmq::buffer(tag), more) &&
           socket_.send(zmq::message_t(mirror_.held_by_others()), more) &&
           socket_.send(zmq::buffer(request), zmq::send_flags::dontwait);
  }

  const StoreLocks& locks_;
  const std::string ticket_text_ = read_file(remote::ticket_file);
  const remote::Ticket ticket_ = remote::parse_ticket(ticket_text_, "the store's ticket");
  remote::LockMirror mirror_{"."};
  zmq::context_t context_;
  zmq::socket_t socket_{context_, zmq::socket_type::dealer};
  zmq::socket_t monitor_{context_, zmq::socket_type::pair};
  Mailbox mailbox_;
  std::map<std::string, OpenRequest> open_;  ///< By tag.
  uint64_t tags_ = 0;
  bool is_linked_ = false;
  bool was_ever_linked_ = false;
  bool is_refused_ = false;
};

}  // namespace

void relay_requests(const StoreLocks& locks, const std::function<void()>& ready) {
  try {
    Relay relay(locks);
    ready();
    relay.run();
  } catch (const zmq::error_t& error) {
    throw Error(fmt::format("cannot use the store's ticket: {}", error.what()), "join again, with a new one");
  }
}

}  // namespace backtrail
