// Calls that reach for something outside the container.
#include <netinet/tcp.h>

#include "recorder/calls/addresses.h"
#include "recorder/calls/handlers.h"
#include "recorder/tracer/gaps.h"

namespace backtrail::recorder {
namespace {

template <typename Value>
Value socket_option(const Fd& socket, int level, int name) {
  Value value{};
  socklen_t size = sizeof value;
  ::getsockopt(socket.get(), level, name, &value, &size);
  return value;
}

/// Whether it is connected or on its way, so that the kernel will not look at the address of a further `connect`.
bool is_engaged(const Socket& socket, const Fd& copy) {
  if (socket.protocol == Protocol::tcp)
    return socket_option<tcp_info>(copy, IPPROTO_TCP, TCP_INFO).tcpi_state != TCP_CLOSE;
  return socket.sink || socket_option<int>(copy, SOL_SOCKET, SO_ACCEPTCONN) != 0;
}

int refuse(Books& books, const Call& call, const Destination& destination) {
  const int error = destination.internet ? ENETUNREACH : ECONNREFUSED;
  books.gateway.log_attempt(call.author(), destination, {}, error, true);
  return error;
}

/// A blocking call is let run, to wait for the connection that we have begun on its socket.
Reply reply_to_connect(const Call& call, int error) {
  if (error == EINPROGRESS && blocking_of(call) == Blocking::maybe) return Reply::proceed(Blocking::maybe);
  ++call.process().steps;
  return Reply::answer(-error);
}

int connect_to_setup(Books& books, const Call& call, Socket& socket, const GivenAddress& address, const Fd& copy) {
  const InternetAddress server = books.gateway.listener_on(address.internet->port()).value_or(*address.internet);
  sockaddr_in6 mapped{.sin6_family = AF_INET6, .sin6_port = htons(server.port())};
  mapped.sin6_addr.s6_addr16[5] = UINT16_MAX;
  server.host_bytes().copy(reinterpret_cast<char*>(&mapped.sin6_addr.s6_addr32[3]), sizeof(in_addr));
  const int error = socket.family == AF_INET6 && server.family() == AF_INET
                        ? start_connecting(copy.get(), reinterpret_cast<const sockaddr*>(&mapped), sizeof mapped)
                        : start_connecting(copy.get(), server.get(), server.size());
  const bool joined = (error == 0 || error == EINPROGRESS) && books.sockets.connected(socket, address.peer);
  const event::Connected connected = books.gateway.log_attempt(call.author(), address.destination_for(socket), socket,
                                                               joined ? 0 : ECONNREFUSED, false);
  if (joined) books.gateway.tap(call, socket, connected);
  return error;
}

/// The gateway tells sockets apart by their ports, so this one needs its own before it sends.
uint16_t give_port(Books& books, const Call& call, const Socket& socket, const Fd& copy) {
  const PortChoice port(books, call, socket);
  const sockaddr_in6 anywhere{.sin6_family = static_cast<sa_family_t>(socket.family)};
  if (!port.impose()) std::ignore = ::bind(copy.get(), reinterpret_cast<const sockaddr*>(&anywhere), sizeof anywhere);
  port.note();
  return InternetAddress::of(copy.get()).value().port();
}

Fd copy_or_log_gap(Books& books, const Call& call) {
  Fd copy = copy_socket(call);
  if (!copy && call.thread.task.exists()) {
    log_gap(books.log, call.process(), "socket", "the gateway could not take hold of its socket, and refused it");
  }
  return copy;
}

}  // namespace

Reply connect_outside(Books& books, const Call& call, const std::shared_ptr<Socket>& socket,
                      const GivenAddress& address, Route route) {
  if (socket->is_datagram()) {
    const int error = address_outside(books, call, socket, address, route);
    if (error != 0) return reply_to_connect(call, error);
    socket->sink = socket->addressees.at(address.peer.address);
    return Reply::proceed();
  }
  const Destination destination = address.destination_for(*socket);
  const Fd copy = route == Route::refused ? Fd() : copy_or_log_gap(books, call);
  if (!copy || socket_option<int>(copy, SOL_SOCKET, SO_TYPE) != SOCK_STREAM) {
    return reply_to_connect(call, refuse(books, call, destination));
  }
  if (is_engaged(*socket, copy)) return Reply::proceed(blocking_of(call));

  const PortChoice port(books, call, *socket);
  std::optional<int> error;
  if (route == Route::to_setup) {
    port.impose();
    error = connect_to_setup(books, call, *socket, address, copy);
    port.note();
  } else {
    bool has_port = false;
    error = books.gateway.connect(call.author(), socket, destination, copy.get(), [&] {
      port.impose();
      has_port = true;
    });
    if (!error) return Reply::postpone();
    if (has_port) port.note();
  }
  socket->posed_peer = address.raw;
  return reply_to_connect(call, *error);
}

int address_outside(Books& books, const Call& call, const std::shared_ptr<Socket>& socket, const GivenAddress& address,
                    Route route) {
  if (socket->addressees.contains(address.peer.address)) return 0;
  const Destination destination = address.destination_for(*socket);
  const Fd copy = route == Route::relayed ? copy_or_log_gap(books, call) : Fd();
  if (!copy) return refuse(books, call, destination);
  const uint16_t port = give_port(books, call, *socket, copy);
  books.sockets.bound(*socket);
  const Endpoint way{socket->source,
                     std::make_shared<Channel>(Channel{event::ChannelKind::socket, destination.address})};
  const int error = books.gateway.open_datagrams(call.author(), socket, port, destination, way);
  if (error == 0) socket->addressees[address.peer.address] = way.sink;
  return error;
}

// The socket's true peer is a door of the gateway's.
Reply on_getpeername(Books& books, const Call& call) {
  const std::shared_ptr<Socket> socket = books.sockets.at(call.thread.task, call.fd());
  if (!socket || socket->posed_peer.empty()) return Reply::proceed();
  const Task& task = call.thread.task;
  const std::optional<socklen_t> room = task.read<socklen_t>(call.arguments[2]);
  sockaddr unused{};
  socklen_t size = sizeof unused;
  if (!room || ::getpeername(copy_socket(call).get(), &unused, &size) != 0) return Reply::proceed();
  std::string peer = socket->posed_peer;
  if (socket->family != AF_UNIX) peer.resize(size);
  if (socket->family == AF_UNIX) peer.resize(std::min(peer.find('\0', sizeof(sa_family_t)), peer.size()) + 1);
  const bool written = task.write(call.arguments[1], std::string_view(peer).substr(0, *room)) &&
                       task.write_value(call.arguments[2], static_cast<socklen_t>(peer.size()));
  return Reply::answer(written ? 0 : -EFAULT);
}

}  // namespace backtrail::recorder
