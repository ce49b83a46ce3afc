// Which socket leads to which. Connections within the run are observed and never relayed, so that peer credentials
// and passed descriptors are what they would be unrecorded.
#pragma once

#include <list>
#include <map>
#include <memory>

#include "recorder/files/channels.h"
#include "recorder/tracer/task.h"

namespace backtrail::recorder {

enum class Protocol { unix_stream, unix_datagram, tcp, udp, kernel, other };

struct Socket : Endpoint {
  uint64_t inode = 0;
  Protocol protocol = Protocol::other;
  int family = 0;
  std::map<std::string, std::shared_ptr<Channel>> addressees;  ///< Where its datagrams have been sent.
  std::string posed_peer;  ///< The sockaddr that it dialled, if the gateway has connected it elsewhere.
  std::string admitted;    ///< The address that a policy has let it dial.

  bool is_datagram() const { return protocol == Protocol::udp || protocol == Protocol::unix_datagram; }
};

/// An address that a thread gave to the kernel.
struct Peer {
  std::string address;  ///< For people.
  std::string name;     ///< The same for every way of writing it: a port, or a Unix socket's name.
  ObjectId file = 0;
};

class Sockets {
 public:
  explicit Sockets(int diagnostics) : diagnostics_(diagnostics) {}

  /// Null if the descriptor is no socket.
  std::shared_ptr<Socket> at(const Task& task, int fd);

  /// These return false if the kernel no longer knows where the socket leads.
  bool connected(Socket& socket, const Peer& peer);
  bool accepted(Socket& socket);
  /// The far end is no socket of the run's.
  static void lead_outside(Socket& socket, const std::string& address);
  /// Gives a datagram socket its inbox, if it has an address by now.
  void bound(Socket& socket);

  /// What a bound socket is called, as in Peer. Empty if it has no name.
  std::string name_of(const Socket& socket) const;
  /// Where datagrams for that peer wait.
  std::shared_ptr<Channel> inbox(Protocol protocol, const Peer& peer);

 private:
  struct Unaccepted {
    std::string listener;
    std::shared_ptr<Socket> client;
  };

  bool pair_by_ports(Socket& socket, const Peer& peer);

  int diagnostics_;
  std::map<uint64_t, std::shared_ptr<Socket>> sockets_;
  std::list<Unaccepted> unaccepted_;
  std::map<std::pair<uint16_t, uint16_t>, Endpoint> half_connections_;  ///< By local and remote port.
  std::map<std::pair<Protocol, std::string>, std::shared_ptr<Channel>> inboxes_;
};

}  // namespace backtrail::recorder
