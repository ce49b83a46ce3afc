#include "store/remote/front.h"

#include <array>
#include <map>
#include <zmq_addon.hpp>

#include "base/blocked_signals.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/path.h"
#include "store/file_state.h"
#include "store/format/lock_mirror.h"
#include "store/format/protocol.h"
#include "store/remote/clerks.h"

namespace backtrail::remote {
namespace {

/// A guest that says nothing for so long has gone, and its runs count as interrupted until it is back.
constexpr Nanoseconds longest_silence = 15 * one_second;
constexpr int64_t largest_message = int64_t{256} << 20;

/// Its time is when a guest last had a live run.
constexpr const char* recording_mark = "guests-recorded";
/// Longer than a recorder waits for the store.
constexpr Nanoseconds mark_lifetime = 180 * one_second;

using Frames = std::vector<zmq::message_t>;

/// Empty if nothing has come.
Frames receive_frames(zmq::socket_t& socket) {
  Frames frames;
  if (!zmq::recv_multipart(socket, std::back_inserter(frames), zmq::recv_flags::dontwait)) frames.clear();
  return frames;
}

void send_frames(zmq::socket_t& socket, std::initializer_list<std::string_view> frames) {
  for (size_t left = frames.size(); const std::string_view frame : frames) {
    socket.send(zmq::buffer(frame), --left > 0 ? zmq::send_flags::sndmore : zmq::send_flags::none);
  }
}

std::string in_z85(const zmq::message_t& key) {
  std::array<char, 41> text{};
  if (key.size() == 32) ::zmq_z85_encode(text.data(), key.data<uint8_t>(), key.size());
  return text.data();
}

}  // namespace

class Front::Impl {
 public:
  Impl(const std::string& directory, const std::string& listen, const KeyPair& own, Admission admits,
       Complaint complain)
      : directory_(directory), admits_(std::move(admits)), complain_(std::move(complain)), clerks_(directory) {
    const std::string_view host = host_in(listen);
    gatekeeper_.set(zmq::sockopt::linger, 0);
    gatekeeper_.bind("inproc://zeromq.zap.01");
    socket_.set(zmq::sockopt::linger, 0);
    socket_.set(zmq::sockopt::curve_server, true);
    socket_.set(zmq::sockopt::curve_secretkey, own.secret_key);
    socket_.set(zmq::sockopt::zap_domain, "store");
    socket_.set(zmq::sockopt::maxmsgsize, largest_message);
    socket_.set(zmq::sockopt::tcp_keepalive, 1);
    socket_.set(zmq::sockopt::ipv6, host.starts_with('['));
    // ZeroMQ takes a name for an interface's.
    socket_.bind("tcp://" + (host == "localhost" ? "127.0.0.1" + listen.substr(host.size()) : listen));
    const std::string bound = socket_.get(zmq::sockopt::last_endpoint);
    const bool is_anywhere = host == "*" || host == "0.0.0.0" || host == "[::]";
    address = is_anywhere ? own_host_name() + bound.substr(bound.rfind(':')) : bound.substr(bound.find("//") + 2);
    thread_ = std::jthread([this](const std::stop_token& stop) { serve_until(stop); });
  }

  std::string address;

 private:
  struct Guest {
    explicit Guest(const std::string& directory) : locks(directory) {}

    LockMirror locks;
    Nanoseconds heard = 0;
    Nanoseconds checked = 0;
    bool is_admitted = false;
  };

  void serve_until(const std::stop_token& stop) {
    std::array<zmq_pollitem_t, 3> items{{{.socket = gatekeeper_.handle(), .events = ZMQ_POLLIN},
                                         {.socket = socket_.handle(), .events = ZMQ_POLLIN},
                                         {.fd = clerks_.notice(), .events = ZMQ_POLLIN}}};
    while (!stop.stop_requested()) {
      ::zmq_poll(items.data(), items.size(), 100);
      try {
        if (const Frames frames = receive_frames(gatekeeper_); !frames.empty()) judge_key(frames);
        if (Frames frames = receive_frames(socket_); !frames.empty()) hear(frames);
        for (const Errand& errand : clerks_.collect()) reply(errand.connection, errand.tag, errand.message);
      } catch (const std::exception& error) {
        complain_(error.what());
      }
      const Nanoseconds time = now(CLOCK_MONOTONIC);
      std::erase_if(guests_, [&](const auto& guest) { return time - guest.second.heard > longest_silence; });
    }
  }

  /// As ZAP has it (ZeroMQ RFC 27): version, request, domain, address, identity, mechanism and the client's key.
  void judge_key(const Frames& request) {
    const std::string key = request.size() == 7 ? in_z85(request[6]) : "";
    const bool is_admitted = admits_safely(key);
    send_frames(gatekeeper_, {"1.0", request.at(1).to_string_view(), is_admitted ? "200" : "400", "", key, ""});
    if (!is_admitted) complain_(fmt::format("refused an unknown key from {}", request.at(3).to_string_view()));
  }

  bool admits_safely(const std::string& key) const {
    try {
      return !key.empty() && admits_(key);
    } catch (const Error& error) {
      complain_(error.what());
      return false;
    }
  }

  void hear(Frames& frames) {
    if (frames.size() != 5) return;
    const std::string connection = frames[0].to_string();
    const std::string tag = frames[2].to_string();
    const auto refuse = [&](const char* cause, const char* hint) {
      reply(connection, tag, encode_reply({.failure = cause, .hint = hint}));
    };
    Guest& guest = guests_.try_emplace(connection, directory_).first->second;
    guest.heard = now(CLOCK_MONOTONIC);
    if (guest.heard - guest.checked > one_second) {
      guest.is_admitted = admits_safely(frames[1].gets("User-Id"));
      guest.checked = guest.heard;
    }
    guest.locks.reflect(guest.is_admitted ? frames[3].to_string_view() : "");
    if (!guest.is_admitted) return refuse("this host's ticket has been revoked", "ask for a new one");
    if (frames[1].to_string_view() != greeting)
      return refuse("the hosts speak different protocols", "upgrade the older");
    const bool is_recording = !frames[3].empty();
    if (is_recording) mark_recording();
    if (frames[4].empty()) return reply(connection, tag, "");
    clerks_.give({connection, tag, frames[4].to_string(), is_recording});
  }

  void mark_recording() {
    if (now(CLOCK_MONOTONIC) < next_mark_) return;
    write_file(join_path(directory_, recording_mark), "", 0600);
    next_mark_ = now(CLOCK_MONOTONIC) + 10 * one_second;
  }

  void reply(const std::string& connection, const std::string& tag, std::string_view message) {
    const auto guest = guests_.find(connection);
    const bool is_known = guest != guests_.end() && guest->second.is_admitted;
    send_frames(socket_, {connection, greeting, tag, is_known ? guest->second.locks.held_by_others() : "", message});
  }

  const std::string directory_;
  const Admission admits_;
  const Complaint complain_;
  Clerks clerks_;
  zmq::context_t context_;
  zmq::socket_t gatekeeper_{context_, zmq::socket_type::rep};
  zmq::socket_t socket_{context_, zmq::socket_type::router};
  std::map<std::string, Guest> guests_;  ///< By connection.
  Nanoseconds next_mark_ = 0;
  std::jthread thread_;
};

Front::Front(const std::string& directory, const std::string& listen, const KeyPair& own, Admission admits,
             Complaint complain) {
  try {
    const BlockedSignals for_new_threads;
    impl_ = std::make_unique<Impl>(directory, listen, own, std::move(admits), std::move(complain));
  } catch (const zmq::error_t& error) {
    throw Error(fmt::format("cannot listen on {}: {}", listen, error.what()),
                "give a free port, and one of this host's addresses or * for all of them");
  }
}

Front::~Front() = default;

const std::string& Front::address() const { return impl_->address; }

void refuse_while_guests_record(const std::string& directory) {
  const std::optional<FileState> mark = stat_file(AT_FDCWD, join_path(directory, recording_mark));
  if (!mark || now() - mark->modified > mark_lifetime) return;
  throw Error("another host is recording into this store, so what it needs is not known",
              "try again three minutes after its last run has ended");
}

}  // namespace backtrail::remote
