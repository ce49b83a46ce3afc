// The service's socket.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>
#include <zmq.hpp>

#include "base/clock.h"
#include "base/fd.h"
#include "store/format/protocol.h"

namespace backtrail {

struct Caller {
  std::string connection;
  uint64_t number = 0;  ///< Of its request, counted from 1 on each connection. 0 if the client does not count.
};

struct Letter {
  Caller caller;
  zmq::message_t request;
};

/// Listens in the current directory. ZeroMQ does not promise delivery, so a client that hears nothing asks again, under
/// the same number. This hides those copies: a write is taken once, however often and late it comes.
class Mailbox {
 public:
  /// What is done with a copy of a request that has been answered.
  enum class OnRepeat { same_reply, take_again };

  Mailbox();
  ~Mailbox() { withdraw(); }

  /// Whether anything came within `patience`.
  bool wait(Nanoseconds patience);
  /// For a caller that polls other sockets too.
  void* handle() { return socket_.handle(); }
  /// Does not wait.
  std::optional<Letter> take();
  /// Never blocks: a reply is dropped if its client has gone, or has left a high-water mark's worth unread.
  void answer(const Caller& caller, const Reply& reply, OnRepeat on_repeat);
  /// Lets no new client connect, so that it starts a successor instead.
  void withdraw();

 private:
  struct LatestRequest {
    uint64_t number = 0;
    Nanoseconds heard = 0;
    bool is_open = false;
    std::optional<std::string> reply;
  };

  /// Whether the request is to be taken. If its reply was kept, sends that again.
  bool admit(const Caller& caller);
  void send(const Caller& caller, const std::string& reply);

  Fd directory_ = open_file(".", O_PATH | O_DIRECTORY);
  zmq::context_t context_;
  zmq::socket_t socket_{context_, zmq::socket_type::router};
  std::unordered_map<std::string, LatestRequest> latest_;  ///< By connection.
  Nanoseconds next_forgetting_ = 0;
};

}  // namespace backtrail
