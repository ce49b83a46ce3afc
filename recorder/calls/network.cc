// Calls that join sockets to each other.
#include <sys/socket.h>
#include <sys/syscall.h>

#include <algorithm>

#include "recorder/calls/addresses.h"
#include "recorder/calls/handlers.h"
#include "recorder/gates/calls.h"
#include "recorder/tracer/gaps.h"

namespace backtrail::recorder {
namespace {

constexpr unsigned most_messages = 1024;  // UIO_MAXIOV, the kernel's limit on sendmmsg and recvmmsg.

Route route_of(Books& books, const Socket& socket, const GivenAddress& address) {
  // The kernel refuses an address of another family, and an IPv6 socket needs its IPv4 peers mapped.
  sa_family_t family = 0;
  address.raw.copy(reinterpret_cast<char*>(&family), sizeof family);
  const bool fits = family == socket.family || (socket.protocol == Protocol::udp && family == AF_INET);
  return fits ? books.gateway.route(socket, address.destination_for(socket), address.peer.name) : Route::inside;
}

bool is_the_kernels(Route route) { return route == Route::inside || route == Route::direct; }

void finish_connect(Books& books, const Call& call, Socket& socket, const GivenAddress& address, Route route,
                    CallResult result) {
  if (result == -EISCONN || result == -EALREADY || (socket.protocol == Protocol::tcp && socket.sink)) return;
  int error = failed(result) && result != -EINPROGRESS ? static_cast<int>(-*result) : 0;
  if (error == 0 && !books.sockets.connected(socket, address.peer)) {
    if (result != -EINPROGRESS) {
      log_gap(books.log, call.process(), "socket", "a connection ended before it could be identified");
    }
    error = ECONNREFUSED;
  }
  socket.posed_peer.clear();
  const bool outside = route == Route::direct && error != ENOENT;
  if (error == 0 && outside && socket.is_datagram()) Sockets::lead_outside(socket, address.peer.address);
  Gateway& gateway = books.gateway;
  const event::Connected connected =
      gateway.log_attempt(call.author(), address.destination_for(socket), socket, error, outside);
  const bool is_worth_hearing = !socket.is_datagram() || (outside && socket.protocol == Protocol::udp);
  if (error == 0 && is_worth_hearing && call.number == SYS_connect && call.thread.attached) {
    gateway.tap(call, socket, connected);
  }
}

/// TCP Fast Open. Outside the container, or past a policy, it is refused as a kernel without it would, and clients then
/// connect.
Reply send_and_connect(Books& books, const Call& call, const std::shared_ptr<Socket>& socket,
                       const GivenAddress& address) {
  if ((call.flags() & MSG_FASTOPEN) == 0) return Reply::proceed(blocking_of(call));  // The address is ignored.
  const Route route = route_of(books, *socket, address);
  if (!is_the_kernels(route) || books.customs) return Reply::answer(-EOPNOTSUPP);
  return Reply::watch([&books, call, socket, address,
                       route](CallResult result) { finish_connect(books, call, *socket, address, route, result); },
                      blocking_of(call));
}

/// Only a socket's first datagram to each peer is watched: it may fail, and it may give the socket its own port.
Reply send_to(Books& books, const Call& call, const std::vector<GivenAddress>& addresses) {
  const std::shared_ptr<Socket> socket = addresses.empty() ? nullptr : followed_socket(books, call);
  if (!socket) return Reply::proceed(blocking_of(call));
  if (!socket->is_datagram()) return send_and_connect(books, call, socket, addresses[0]);
  Process& process = call.process();
  const Blocking blocking = socket->protocol == Protocol::udp ? Blocking::never : blocking_of(call);
  std::vector<std::pair<GivenAddress, Route>> strangers;
  for (const GivenAddress& address : addresses) {
    if (books.customs && route_of(books, *socket, address) == Route::direct) {
      if (std::optional<Reply> refusal = gates::stop_datagrams(books, call, address, *socket)) return *refusal;
    }
    const bool is_known = socket->addressees.contains(address.peer.address);
    if (const Route route = is_known ? Route::relayed : route_of(books, *socket, address); is_the_kernels(route)) {
      strangers.emplace_back(address, route);
    } else if (const int error = address_outside(books, call, socket, address, route); error != 0) {
      return Reply::answer(-error);
    } else {
      books.flows.send(process, socket->addressees.at(address.peer.address));
    }
  }
  if (strangers.empty()) return Reply::proceed(blocking);
  return PortChoice(books, call, *socket)
      .around(Reply::watch(
          [&books, &process, socket, strangers](CallResult result) {
            books.sockets.bound(*socket);
            for (const auto& [address, route] : strangers) {
              const Endpoint way{socket->source, books.sockets.inbox(socket->protocol, address.peer)};
              if (!failed(result)) books.flows.send(process, way.sink);
              if (!failed(result) && !socket->addressees.emplace(address.peer.address, way.sink).second) continue;
              books.gateway.log_attempt(process.author, address.destination_for(*socket), way,
                                        failed(result) ? static_cast<int>(-*result) : 0, route == Route::direct);
            }
          },
          blocking));
}

/// The headers of sendmsg, recvmsg, or their forms for several messages.
std::vector<msghdr> message_headers(const Call& call) {
  const bool several = call.number == SYS_sendmmsg || call.number == SYS_recvmmsg;
  const unsigned count = several ? std::min<unsigned>(call.integer(2), most_messages) : 1;
  std::vector<msghdr> headers;
  for (unsigned index = 0; index < count; ++index) {
    const std::optional<msghdr> header = call.thread.task.read<msghdr>(call.arguments[1] + index * sizeof(mmsghdr));
    if (!header) break;
    headers.push_back(*header);
  }
  return headers;
}

bool has_control_data(const Call& call) {
  return std::ranges::any_of(message_headers(call), [](const msghdr& header) { return header.msg_controllen > 0; });
}

}  // namespace

Reply on_bind(Books& books, const Call& call) {
  const std::shared_ptr<Socket> socket = followed_socket(books, call);
  if (!socket) return Reply::proceed();
  const auto address = read_address(books, call.thread.task, call.arguments[1], call.integer(2));
  const std::optional<Location> place = address ? address->place : std::nullopt;
  if (place) prepare_change(books, *place);
  std::optional<PortChoice> port;
  if (address && address->peer.name == "0" && call.thread.attached) port.emplace(books, call, *socket);
  const Completion finish = [&books, author = call.author(), socket, address, place, port](CallResult result) {
    if (port) port->note();
    if (failed(result)) return;
    if (place) enter_if_created(books, author, *place);
    books.sockets.bound(*socket);
    // The kernel does not list a TCP socket until it listens.
    const bool is_named = address && address->internet && address->internet->port() != 0;
    if (is_named || socket->protocol != Protocol::tcp) {
      books.gateway.note_bound(author, *socket, is_named ? address->peer.name : books.sockets.name_of(*socket));
    }
  };
  if (!port || !port->impose(address->raw)) return Reply::watch(finish);
  finish(0);
  return Reply::answer(0);
}

// A socket that has no port yet gets one here.
Reply on_listen(Books& books, const Call& call) {
  const std::shared_ptr<Socket> socket = followed_socket(books, call);
  if (!socket || socket->protocol != Protocol::tcp) return Reply::proceed();
  return PortChoice(books, call, *socket)
      .around(Reply::watch([&books, author = call.author(), socket](CallResult result) {
        const std::string name = failed(result) ? "" : books.sockets.name_of(*socket);
        if (!name.empty()) books.gateway.note_bound(author, *socket, name);
      }));
}

Reply on_connect(Books& books, const Call& call) {
  const std::shared_ptr<Socket> socket = followed_socket(books, call);
  const auto address =
      socket ? read_address(books, call.thread.task, call.arguments[1], call.integer(2)) : std::nullopt;
  if (socket && !address) socket->addressees.clear();  // AF_UNSPEC, which may cost it its port.
  if (!address) return Reply::proceed();
  books.flows.checkpoint_if_useful(call.process());
  const Route route = route_of(books, *socket, *address);
  // Connecting a UDP socket sends nothing, and getaddrinfo does that to every address that it finds.
  if (books.customs && route != Route::inside && socket->protocol != Protocol::udp) {
    if (std::optional<Reply> refusal = gates::stop_dialling(books, call, *socket, *address)) return *refusal;
  }
  if (!is_the_kernels(route)) return connect_outside(books, call, socket, *address, route);
  const bool doomed = address->place && !address->place->state;  // As when libc looks for nscd.
  return PortChoice(books, call, *socket)
      .around(Reply::watch([&books, call, socket, address, route](
                               CallResult result) { finish_connect(books, call, *socket, *address, route, result); },
                           socket->is_datagram() || doomed ? Blocking::never : blocking_of(call)));
}

Reply on_accept(Books& books, const Call& call) {
  books.flows.checkpoint_if_useful(call.process());
  return Reply::watch(
      [&books, &thread = call.thread](CallResult result) {
        if (!result) return books.flows.rescan(thread.process);
        const std::shared_ptr<Socket> socket =
            *result < 0 ? nullptr : books.sockets.at(thread.task, static_cast<int>(*result));
        if (!socket) return;
        if (!books.sockets.accepted(*socket)) {
          log_gap(books.log, thread.process, "socket", "it accepted a connection whose other end is unknown");
        }
        books.flows.hold_socket(thread.process, static_cast<int>(*result));
      },
      blocking_of(call));
}

Reply on_sendto(Books& books, const Call& call) {
  const auto address = read_address(books, call.thread.task, call.arguments[4], call.integer(5));
  return send_to(books, call, address ? std::vector{*address} : std::vector<GivenAddress>{});
}

Reply on_sendmsg(Books& books, const Call& call) {
  std::vector<GivenAddress> addresses;
  for (const msghdr& header : message_headers(call)) {
    const auto address =
        read_address(books, call.thread.task, reinterpret_cast<Address>(header.msg_name), header.msg_namelen);
    if (address) addresses.push_back(*address);
  }
  // A pipe or socket pair that is about to be passed on must be known as the sender's too.
  if (has_control_data(call)) books.flows.rescan(call.process());
  return send_to(books, call, addresses);
}

Reply on_recvmsg(Books& books, const Call& call) {
  const std::shared_ptr<Socket> socket = has_control_data(call) ? followed_socket(books, call) : nullptr;
  if (!socket || socket->family != AF_UNIX) return Reply::proceed(blocking_of(call));
  return Reply::watch(
      [&books, call](CallResult result) {
        if (failed(result) || (result && !has_control_data(call))) return;
        books.flows.rescan(call.process());
        books.gateway.taps().rescan(call.process());
      },
      blocking_of(call));
}

}  // namespace backtrail::recorder
