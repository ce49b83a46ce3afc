#include "analysis/graph/connections.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <utility>

#include "analysis/graph/folding.h"
#include "analysis/graph/selector.h"
#include "analysis/lineage/tokens.h"
#include "base/path.h"
#include "base/text.h"

namespace backtrail {
namespace {

using event::Direction;
using event::Engine;

/// Anything else that speaks their protocols may be a proxy, whose answers come from somewhere else. Debian's
/// redis-server is a link to redis-check-rdb.
constexpr std::string_view server_programs =
    " postgres postmaster mysqld mariadbd redis-server redis-check-rdb valkey-server valkey-check-rdb keydb-server ";

bool is_socket_file(std::string_view address) { return address.starts_with('/') || address.starts_with('@'); }

std::string host_in(std::string_view url) {
  const size_t start = url.find("://");
  if (start == std::string_view::npos) return lower_case(url);
  std::string_view host = url.substr(start + 3);
  host = host.substr(0, host.find_first_of("/?#"));
  host.remove_prefix(host.rfind('@') + 1);
  const bool has_port = host.find(':', host.starts_with('[') ? host.find(']') : 0) != std::string_view::npos;
  return lower_case(host) + (has_port ? "" : url.starts_with("https") ? ":443" : ":80");
}

/// The same for all the addresses on this machine that must lead to one server.
std::string place_of(const std::string& address) {
  constexpr std::string_view postgres_socket = "/.s.PGSQL.";
  if (const size_t name = address.rfind(postgres_socket); name != std::string::npos) {
    return ':' + address.substr(name + postgres_socket.size());
  }
  const bool is_loopback = address.starts_with("127.0.0.1:") || address.starts_with("[::1]:") ||
                           address.starts_with("0.0.0.0:") || address.starts_with("[::ffff:127.0.0.1]:");
  return is_loopback ? address.substr(address.rfind(':')) : address;
}

/// Sets of places that have been found to be one.
class Merger {
 public:
  std::string find(std::string place) const {
    for (auto next = leaders_.find(place); next != leaders_.end(); next = leaders_.find(place)) place = next->second;
    return place;
  }

  void join(const std::string& first, const std::string& second) {
    if (find(first) != find(second)) leaders_[find(second)] = find(first);
  }

 private:
  std::map<std::string, std::string> leaders_;
};

}  // namespace

void Connections::add(const event::Connected& connected, Author author) {
  if (connected.error == 0) attempts_.push_back({connected, author});
}

void Connections::add(const event::Exchanged& exchanged) {
  talks_[exchanged.connection].exchanged.push_back(exchanged.pieces);
}

void Connections::add(const event::Requested& request) {
  const char* no_status = graph_.kind == RunKind::imported ? "inferred" : "unanswered";
  const std::string status = request.status == 0 ? no_status : std::to_string(request.status);
  talks_[request.connection].requests.push_back(
      {fmt::format("[{}] {} {}", status, request.method, request.url), host_in(request.url)});
}

void Connections::add(const event::Resolved& lookup) {
  const auto plain = [](std::string_view name) { return lower_case(name.substr(0, name.find_last_not_of('.') + 1)); };
  const std::string name = plain(lookup.name);
  talks_[lookup.connection].requests.push_back({fmt::format("[lookup] {} {}", lookup.type, name), name, true});
  for (const std::string& answer : lookup.answers) {
    const auto [first, last] = names_.equal_range(plain(answer));
    if (std::none_of(first, last, [&](const auto& entry) { return entry.second == name; }))
      names_.emplace(plain(answer), name);
  }
}

void Connections::add(const event::Query& query) {
  Talk& talk = talks_[query.session];
  if (!std::exchange(talk.engine, query.engine)) talk.first_query = query.since;
}

void Connections::add_gap(const BlindSpot& gap, bool hides_flows) {
  gaps_.emplace_back(gap, hides_flows);
  if (hides_flows) obscure_clients_.insert(gap.author.process);
}

void Connections::arrange(Channels& channels, const std::vector<Access>& accesses) {
  std::unordered_map<ObjectId, std::vector<NodeId>> readers;
  for (const Attempt& attempt : attempts_) readers[attempt.connected.sent];
  for (const Access& access : accesses) {
    const auto found = readers.find(access.flow.object);
    if (found == readers.end() || access.flow.direction != Direction::read) continue;
    if (found->second.empty() || found->second.back() != access.process) found->second.push_back(access.process);
  }
  for (const Edge& edge : graph_.edges) {
    if (edge.relation == Relation::fork && !talks_.empty()) parents_[edge.to] = edge.from;
  }
  for (const Attempt& attempt : attempts_) add_connection(attempt, channels, readers[attempt.connected.sent]);
  find_servers();
  find_loads(accesses);
  place_gaps();
}

/// A peer may answer with what it was sent, so both directions become one node. But a database answers as its
/// statements say, as long as all of them were understood.
void Connections::add_connection(const Attempt& attempt, Channels& channels, std::vector<NodeId> readers) {
  const event::Connected& connected = attempt.connected;
  const auto sent = channels.find(connected.sent);
  if (sent == channels.end()) return;
  const auto received = channels.find(connected.received);
  Channel& answers = (received == channels.end() ? sent : received)->second;
  Talk& talk = talks_[connected.sent];
  ConnectionNodes nodes{.address = connected.address,
                        .author = attempt.author,
                        .names = names_of(connected.address),
                        .requests = std::exchange(talk.requests, {}),
                        .exchanged = std::exchange(talk.exchanged, {})};
  // An agent's model is no peer: it is sent everything, and what it carries over is found by its bytes.
  const bool is_model = leads_to_model(graph_, nodes);
  const bool is_outside = !is_model && (connected.outside || (!graph_.setting.contained && readers.empty()));
  const bool is_understood = talk.engine && !obscure_clients_.contains(attempt.author.process);
  if (is_outside && !is_understood) answers.node = sent->second.node;
  for (const NodeId end : {sent->second.node, answers.node}) {
    graph_.nodes[end].name = is_model ? "net:model" : connected.address;
    if (is_outside) graph_.nodes[end].kind = NodeKind::peer;
  }

  if (talk.engine) {
    DatabaseLink& link = links_[connected.sent];
    link.connection = graph_.connections.size();
    const auto is_server = [&](NodeId id) {
      return lineage::is_listed(base_name(graph_.nodes[id].name), server_programs);
    };
    if (!readers.empty()) link.start = start_of(readers.front());
    if (is_understood && std::ranges::all_of(readers, is_server)) replies_.insert(connected.received);
    link.serving = std::move(readers);
  }
  nodes.sent = sent->second.node;
  nodes.received = answers.node;
  graph_.connections.push_back(std::move(nodes));
}

std::vector<std::string> Connections::names_of(const std::string& address) const {
  if (is_socket_file(address)) return {};
  const size_t colon = std::min(address.rfind(':'), address.size());
  const size_t brackets = address.starts_with('[') ? 1 : 0;
  std::vector<std::string> hosts{address.substr(brackets, colon - (2 * brackets))};
  if (place_of(address).starts_with(':')) hosts.emplace_back("localhost");
  for (size_t place = 0; place < hosts.size(); ++place) {  // An answer may itself be a name.
    const auto [first, last] = names_.equal_range(hosts[place]);
    for (auto entry = first; entry != last; ++entry) {
      if (std::ranges::count(hosts, entry->second) == 0) hosts.push_back(entry->second);
    }
  }
  hosts.erase(hosts.begin());
  for (std::string& host : hosts) host += address.substr(colon);
  return hosts;
}

NodeId Connections::start_of(NodeId process) const {
  while (parents_.contains(process)) process = parents_.at(process);
  return process;
}

void Connections::find_servers() {
  const auto key_of = [&](ObjectId session, const std::string& place) {
    return fmt::format("{} {}", static_cast<int>(*talks_.at(session).engine), place);
  };
  const auto address_of = [&](const DatabaseLink& link) { return graph_.connections[link.connection].address; };
  Merger merger;
  std::map<Engine, std::string> local_ports;
  for (const auto& [session, link] : links_) {
    const std::string place = place_of(address_of(link));
    if (link.start) merger.join(key_of(session, place), key_of(session, std::to_string(*link.start)));
    if (!link.start && place.starts_with(':')) local_ports.try_emplace(*talks_.at(session).engine, place);
  }
  // Nothing shows whether a socket file outside the run leads to the same server as a port does.
  std::set<std::string> guessed;
  for (const auto& [session, link] : links_) {
    const auto port = local_ports.find(*talks_.at(session).engine);
    const std::string place = place_of(address_of(link));
    const bool is_outside = graph_.nodes[graph_.connections[link.connection].sent].kind == NodeKind::peer;
    if (!is_outside || !is_socket_file(place) || port == local_ports.end()) continue;
    merger.join(key_of(session, port->second), key_of(session, place));
    guessed.insert(merger.find(key_of(session, place)));
  }

  std::map<std::string, size_t> numbers;
  for (auto& [session, link] : links_) {
    const std::string key = merger.find(key_of(session, place_of(address_of(link))));
    link.server = numbers.try_emplace(key, servers_.size()).first->second;
    if (link.server == servers_.size()) servers_.push_back({*talks_.at(session).engine, {}, guessed.contains(key)});
    std::vector<std::string>& addresses = servers_[link.server].addresses;
    if (std::ranges::count(addresses, address_of(link)) == 0) addresses.push_back(address_of(link));
  }
}

void Connections::find_loads(const std::vector<Access>& accesses) {
  struct Start {
    size_t server = 0;
    Sequence first_query = end_of_time;
  };
  std::unordered_map<NodeId, Start> starts;
  for (const auto& [session, link] : links_) {
    if (!link.start) continue;
    Start& start = starts[*link.start];
    start = {link.server, std::min(start.first_query, talks_.at(session).first_query)};
  }
  const auto start_behind = [&](std::optional<NodeId> process) {
    return process ? starts.find(start_of(*process)) : starts.end();
  };
  for (const Access& access : accesses) {
    const auto start = starts.empty() ? starts.end() : start_behind(access.process);
    const auto file = graph_.files.find(access.flow.object);
    if (start == starts.end() || file == graph_.files.end() || access.flow.direction != Direction::read) continue;
    const NodeId version = file->second.versions[graph_.version_at(file->second, access.flow.since)];
    const Node& node = graph_.nodes[version];
    const auto writer = start_behind(node.maker);
    const bool is_its_own = writer != starts.end() && writer->second.server == start->second.server;
    const bool is_installed =
        node.origin == Origin::original && !folding_folder(node.name, graph_.setting.workspace).empty();
    if (access.flow.since > start->second.first_query || is_its_own || is_installed ||
        node.file_kind != FileKind::regular)
      continue;
    servers_[start->second.server].loads.push_back({.from = version,
                                                    .relation = Relation::load,
                                                    .when = {access.flow.since, access.flow.since},
                                                    .action = graph_.nodes[access.process].author.action});
  }
}

/// A gap names no connection, so it is laid on all of its process's that were not HTTP or DNS.
void Connections::place_gaps() {
  std::multimap<ProcessId, size_t> by_process;
  for (size_t place = 0; place < graph_.connections.size() && !gaps_.empty(); ++place) {
    by_process.emplace(graph_.connections[place].author.process, place);
  }
  std::set<std::pair<ProcessId, std::string>> placed;
  for (auto& [gap, hides_flows] : gaps_) {
    if (!placed.emplace(gap.author.process, gap.kind).second) continue;
    const auto [first, last] = by_process.equal_range(gap.author.process);
    for (auto entry = first; entry != last; ++entry) gap.connections.push_back(entry->second);
    const auto has_requests = [&](size_t place) { return !graph_.connections[place].requests.empty(); };
    std::erase_if(gap.connections, [&](size_t place) { return leads_to_model(graph_, graph_.connections[place]); });
    if (!std::ranges::all_of(gap.connections, has_requests)) std::erase_if(gap.connections, has_requests);
    if (hides_flows || !gap.connections.empty()) graph_.gaps.push_back(gap);
  }
}

bool Connections::is_explained(const Access& access) const {
  return access.flow.direction == Direction::write && replies_.contains(access.flow.object);
}

const DatabaseLink* Connections::link(ObjectId session) const {
  const auto found = links_.find(session);
  return found == links_.end() ? nullptr : &found->second;
}

}  // namespace backtrail
