#include "recorder/gateway/datagrams.h"

#include <linux/sock_diag.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "recorder/files/socket_diagnostics.h"
#include "recorder/gates/inspection.h"
#include "recorder/gateway/wire.h"

namespace backtrail::recorder {
namespace {

/// A lookup takes a socket, so a long action would otherwise leave us holding thousands.
constexpr size_t sessions_between_drains = 64;
/// More than this are dropped while a policy makes them wait, as a slow link would drop them.
constexpr size_t most_waiting = 256;

}  // namespace

int Datagrams::add(const Socket& socket, uint16_t port, const Destination& destination, Way way) {
  if (const int error = open_station(destination); error != 0) return error;
  Station& station = stations_.at(destination.address);
  if (station.sessions.contains(port)) read_all(station);  // What the port's last owner sent.
  Session& session = station.sessions[port];
  if (session.conversation) session.conversation->finish();
  if (session.line) replaced_.push_back(std::move(session.line));
  session = {std::move(way), socket.inode};
  ++added_since_drain_;
  return 0;
}

int Datagrams::open_station(const Destination& destination) {
  if (poses_as(destination)) return 0;
  const InternetAddress& address = *destination.internet;
  Fd socket = container_.make_socket(address.family(), SOCK_DGRAM);
  const int yes = 1;
  ::setsockopt(socket.get(), IPPROTO_IP, IP_FREEBIND, &yes, sizeof yes);
  ::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  const int room = 4 << 20;  // Or as much as the host allows.
  ::setsockopt(socket.get(), SOL_SOCKET, SO_RCVBUF, &room, sizeof room);
  if (::bind(socket.get(), address.get(), address.size()) != 0) return errno;
  if (const int error = address.is_loopback() ? 0 : routing_.attract(address); error != 0) return error;
  stations_.emplace(destination.address, Station{address, std::move(socket)});
  return 0;
}

void Datagrams::watch(Poller& poller) {
  if (added_since_drain_ > sessions_between_drains) drain();
  for (auto& [name, station] : stations_) {
    poller.watch(station.socket.get(), POLLIN, [this, &ready = station](short) { read_all(ready); });
    for (auto& [port, session] : station.sessions) {
      if (session.conversation) session.line->watch(poller);
      if (!session.waiting.empty()) poller.wake_at(now(CLOCK_MONOTONIC) + gates::between_questions);
    }
  }
}

bool Datagrams::read(Station& station) {
  const std::span<char> buffer = read_buffer();
  sockaddr_storage raw{};
  socklen_t length = sizeof raw;
  const ssize_t count = retry([&] {
    return ::recvfrom(station.socket.get(), buffer.data(), buffer.size(), 0, reinterpret_cast<sockaddr*>(&raw),
                      &length);
  });
  const std::optional<InternetAddress> client = InternetAddress::from(raw);
  if (count < 0 || !client) return false;
  const auto found = station.sessions.find(client->port());
  if (found == station.sessions.end()) return true;  // Only a raw socket can send without our knowing.
  Session& session = found->second;
  session.client = client;
  const std::string_view datagram(buffer.data(), count);
  if (!session.inspection) {
    pass_on(session, datagram);
  } else if (session.waiting.size() < most_waiting) {
    session.waiting.emplace_back(datagram);
    release(station, session);
  }
  return true;
}

void Datagrams::release(const Station& station, Session& session) {
  using Kind = policy::Answer::Kind;
  for (; !session.waiting.empty(); session.waiting.pop_front()) {
    const std::string& datagram = session.waiting.front();
    const Kind answer = session.inspection->ask_about_datagram(datagram);
    if (answer == Kind::wait) return;
    if (answer == Kind::allow) {
      pass_on(session, datagram);
    } else if (screens::names_asked(datagram).empty()) {
      routing_.refuse_datagram(*session.client, station.address);
    } else {
      const std::string denial = screens::no_such_name(datagram);
      ::sendto(station.socket.get(), denial.data(), denial.size(), 0, session.client->get(), session.client->size());
    }
  }
}

void Datagrams::pass_on(Session& session, std::string_view datagram) {
  if (!session.conversation) session.conversation = session.opener();
  session.line->send(datagram);
  session.conversation->feed(Side::client, datagram);
}

void Datagrams::read_all(Station& station) {
  constexpr int most_reads = 16384;  // More than the socket's buffer holds, and a background job may never stop.
  for (int reads = 0; reads < most_reads && read(station);) ++reads;
}

void Datagrams::log_losses(Station& station) {
  std::array<uint32_t, SK_MEMINFO_VARS> counts{};
  socklen_t size = sizeof counts;
  ::getsockopt(station.socket.get(), SOL_SOCKET, SO_MEMINFO, counts.data(), &size);
  const uint32_t lost = counts[SK_MEMINFO_DROPS] - station.known_losses;
  const auto witness =
      std::ranges::find_if(station.sessions, [](const auto& entry) { return entry.second.conversation != nullptr; });
  if (lost == 0 || witness == station.sessions.end()) return;
  station.known_losses += lost;
  witness->second.conversation->log(
      event::Gap{"socket", fmt::format("{} datagrams came too fast for the gateway, and never left", lost), false});
}

void Datagrams::advance() {
  replaced_.clear();
  for (auto& [name, station] : stations_) {
    for (auto& [port, session] : station.sessions) {
      release(station, session);
      if (!session.conversation) continue;
      while (const std::optional<Piece> piece = session.line->receive()) deliver(station, session, *piece);
    }
  }
}

void Datagrams::deliver(const Station& station, Session& session, const Piece& piece) {
  const InternetAddress& client = *session.client;
  if (piece.kind != PieceKind::server) {
    session.conversation->mark(piece.kind);
    return routing_.refuse_datagram(client, station.address);
  }
  session.conversation->feed(Side::server, piece.bytes);
  ::sendto(station.socket.get(), piece.bytes.data(), piece.bytes.size(), 0, client.get(), client.size());
}

void Datagrams::drain() {
  if (stations_.empty()) return;
  // Asked first: a socket that is closed by now has sent all that it will.
  const std::set<uint64_t> open = open_internet_sockets(container_.socket_diagnostics(), IPPROTO_UDP);
  for (auto& [name, station] : stations_) {
    read_all(station);
    log_losses(station);
  }
  advance();
  for (auto& [name, station] : stations_) {
    std::erase_if(station.sessions, [&](const auto& entry) {
      const Session& session = entry.second;
      const bool is_over = !open.contains(session.inode) && session.waiting.empty();
      if (is_over && session.conversation) session.conversation->finish();
      return is_over;
    });
  }
  close_idle_stations();
  added_since_drain_ = 0;
}

void Datagrams::close_idle_stations() {
  for (auto station = stations_.begin(); station != stations_.end();) {
    const InternetAddress address = station->second.address;
    if (!station->second.sessions.empty()) {
      ++station;
      continue;
    }
    station = stations_.erase(station);
    const auto shares_host = [&](const auto& other) {
      return other.second.address.host_bytes() == address.host_bytes();
    };
    if (!address.is_loopback() && std::ranges::none_of(stations_, shares_host)) routing_.release(address);
  }
}

}  // namespace backtrail::recorder
