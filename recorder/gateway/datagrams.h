// UDP between the container and the world.
//
// Resolvers check where an answer came from, so a socket of ours stands in the container at the server's own address.
#pragma once

#include <deque>
#include <map>

#include "recorder/files/sockets.h"
#include "recorder/gateway/conversation.h"
#include "recorder/gateway/routing.h"
#include "recorder/gateway/world.h"

namespace backtrail::recorder {

class Datagrams {
 public:
  /// Begins the record of a session, at its first datagram. Connecting a socket sends nothing, and getaddrinfo does
  /// that to every address that it finds.
  using Opener = std::function<std::shared_ptr<Conversation>()>;

  struct Way {
    std::unique_ptr<Line> line;
    Opener opener;
    std::shared_ptr<gates::Inspection> inspection;  ///< Null without a policy.
  };

  Datagrams(Container& container, Routing& routing) : container_(container), routing_(routing) {}

  /// Whether a socket of ours stands there.
  bool poses_as(const Destination& destination) const { return stations_.contains(destination.address); }
  /// Passes on what `socket`, which has that port, sends to the destination. Returns 0 or an errno.
  int add(const Socket& socket, uint16_t port, const Destination& destination, Way way);

  void watch(Poller& poller);
  void advance();
  /// Takes the datagrams that are waiting, and ends the sessions of sockets that have been closed.
  void drain();

 private:
  struct Session : Way {
    uint64_t inode = 0;
    std::deque<std::string> waiting;  ///< For the policy.
    std::shared_ptr<Conversation> conversation;
    std::optional<InternetAddress> client;
  };

  struct Station {
    InternetAddress address;
    Fd socket;
    std::map<uint16_t, Session> sessions;  ///< By the client's port.
    uint32_t known_losses = 0;
  };

  int open_station(const Destination& destination);
  bool read(Station& station);
  void read_all(Station& station);
  void release(const Station& station, Session& session);
  static void pass_on(Session& session, std::string_view datagram);
  static void log_losses(Station& station);
  void deliver(const Station& station, Session& session, const Piece& piece);
  void close_idle_stations();

  Container& container_;
  Routing& routing_;
  std::map<std::string, Station> stations_;
  size_t added_since_drain_ = 0;
  std::vector<std::unique_ptr<Line>> replaced_;  ///< Kept until `advance`, since the poller may yet call them.
};

}  // namespace backtrail::recorder
