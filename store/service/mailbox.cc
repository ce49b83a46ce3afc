#include "store/service/mailbox.h"

#include <unistd.h>

#include <charconv>

#include "base/error.h"
#include "store/format/directory.h"

namespace backtrail {
namespace {

/// A ROUTER socket is not told when a client goes. This is longer than any client goes on asking.
constexpr Nanoseconds longest_memory = 300 * one_second;

}  // namespace

Mailbox::Mailbox() {
  socket_.set(zmq::sockopt::linger, 1000);
  socket_.set(zmq::sockopt::backlog, 1024);
  socket_.bind("ipc://" + socket_path(directory_.get()));
}

bool Mailbox::wait(Nanoseconds patience) {
  if (const Nanoseconds time = now(CLOCK_MONOTONIC); time >= next_forgetting_) {
    std::erase_if(latest_, [&](const auto& entry) { return time - entry.second.heard > longest_memory; });
    next_forgetting_ = time + longest_memory;
  }
  zmq_pollitem_t item{.socket = socket_.handle(), .events = ZMQ_POLLIN};
  return retry([&] { return zmq_poll(&item, 1, patience / one_millisecond); }) > 0;
}

std::optional<Letter> Mailbox::take() {
  for (zmq::message_t connection; socket_.recv(connection, zmq::recv_flags::dontwait);) {
    Letter letter{.caller = {connection.to_string()}};
    for (bool more = connection.more(); more;) {
      more = socket_.recv(letter.request) && letter.request.more();
      const std::string_view part = letter.request.to_string_view();
      if (more) std::from_chars(part.begin(), part.end(), letter.caller.number);
    }
    if (admit(letter.caller)) return letter;
  }
  return std::nullopt;
}

bool Mailbox::admit(const Caller& caller) {
  if (caller.number == 0) return true;
  LatestRequest& latest = latest_[caller.connection];
  latest.heard = now(CLOCK_MONOTONIC);
  if (caller.number < latest.number || (caller.number == latest.number && latest.is_open)) return false;
  if (caller.number == latest.number && latest.reply) {
    send(caller, *latest.reply);
    return false;
  }
  latest = {.number = caller.number, .heard = latest.heard, .is_open = true};
  return true;
}

void Mailbox::answer(const Caller& caller, const Reply& reply, OnRepeat on_repeat) {
  const std::string encoded = encode_reply(reply);
  send(caller, encoded);
  const auto latest = latest_.find(caller.connection);
  if (latest == latest_.end() || latest->second.number != caller.number) return;
  latest->second.is_open = false;
  if (on_repeat == OnRepeat::same_reply) latest->second.reply = encoded;
}

void Mailbox::send(const Caller& caller, const std::string& reply) {
  socket_.send(zmq::buffer(caller.connection), zmq::send_flags::sndmore);
  if (caller.number != 0) socket_.send(zmq::buffer(std::to_string(caller.number)), zmq::send_flags::sndmore);
  socket_.send(zmq::buffer(reply), zmq::send_flags::none);
}

void Mailbox::withdraw() { ::unlinkat(directory_.get(), store_file::socket, 0); }

}  // namespace backtrail
