#include "recorder/gates/customs.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/files.h"
#include "base/overloaded.h"
#include "base/text.h"
#include "recorder/policy/matching.h"
#include "recorder/protocols/sql_text.h"

namespace backtrail::recorder::gates {

using policy::Answer;
using policy::attempt::Connection;

namespace {

/// The words of each line of one of the host's own tables.
std::vector<std::vector<std::string>> rows_in(const std::string& path) {
  const Fd file = try_open_at(AT_FDCWD, path, O_RDONLY);
  std::string text = file ? read_to_end(file.get()) : "";
  std::ranges::replace(text, '\t', ' ');
  std::vector<std::vector<std::string>> rows;
  for (const std::string_view line : split(text, '\n')) {
    const std::vector<std::string_view> words = split(line.substr(0, line.find('#')), ' ');
    if (words.size() >= 2) rows.emplace_back(words.begin(), words.end());
  }
  return rows;
}

std::string without_passwords(std::string text, event::Engine engine) {
  if (engine == event::Engine::redis) return text;
  const bool is_mysql = engine == event::Engine::mysql;
  return mask_passwords(text, {is_mysql, is_mysql}, [](std::string_view) { return "..."; }).value_or(text);
}

}  // namespace

Answer clear(Clearance& clearance) {
  for (; !clearance.empty(); clearance.pop_front()) {
    if (Answer answer = clearance.front()(); answer.kind != Answer::Kind::allow) return answer;
  }
  return {};
}

Customs::Customs(policy::Gate& gate, FlowTracker& tracker, const FileLedger& files, const RunSetting& setting,
                 std::unique_ptr<Analyst> analyst)
    : gate_(gate), setting_(setting), analyst_(std::move(analyst)) {
  if (has(policy::On::flow)) flows_.emplace(gate, tracker, files, setting);
  for (const std::vector<std::string>& row : rows_in("/etc/resolv.conf")) {
    const std::optional<InternetAddress> server = InternetAddress::from(row[1], 53);
    if (row[0] == "nameserver" && server) name_servers_.insert(server->text());
  }
  for (const std::vector<std::string>& row : rows_in("/etc/hosts")) {
    for (size_t place = row.size(); place-- > 1;) learn(event::Resolved{.name = row[place], .answers = {row[0]}});
  }
  learn(event::Resolved{.name = "localhost", .answers = {"127.0.0.1", "::1"}});
}

bool Customs::is_exempt(Author author, const Connection& connection) const {
  const std::vector<std::string>& hosts = setting_.network.model;
  const policy::Rule to_model{.on = policy::On::connection, .conditions = {.host = hosts, .are_granting = true}};
  return author.action == 0 && !hosts.empty() && policy::matches(to_model, connection);
}

void Customs::learn(const event::Resolved& lookup) {
  constexpr size_t most_names = 64;
  const std::string name = lower_case(lookup.name.substr(0, lookup.name.find_last_not_of('.') + 1));
  for (const std::string& answer : lookup.answers) {
    const std::optional<InternetAddress> address = InternetAddress::from(answer);
    if (!address) continue;
    std::vector<std::string>& names = names_[address->host()];
    std::erase(names, name);
    // The oldest are kept, or a flood of lookups could wash out a name that a rule bars.
    if (names.size() < most_names) names.insert(names.begin(), name);
  }
}

void Customs::learn(const event::SchemaFound& schema) {
  if (reads_statements()) analyst_->learn(schema);
}

Connection Customs::connection_to(const std::string& protocol, const std::string& address) const {
  Connection connection{protocol, address};
  const size_t colon = address.rfind(':');
  if (protocol == "unix" || colon == std::string::npos) return connection;
  const size_t brackets = address.starts_with('[') ? 1 : 0;
  const auto found = names_.find(address.substr(brackets, colon - 2 * brackets));
  if (found == names_.end()) return connection;
  for (const std::string& name : found->second) connection.names.push_back(name + address.substr(colon));
  return connection;
}

void Customs::add(Clearance& clearance, Author author, policy::Attempt attempt) {
  clearance.emplace_back([this, author, attempt = std::move(attempt)] { return gate_.ask(author, attempt); });
}

void Customs::add_flow(Clearance& clearance, const Client& client, const Connection& connection) {
  if (!flows_) return;
  clearance.emplace_back(
      [this, client, connection] { return flows_->ask_to_send(client.author, client.way.sink, connection); });
}

Clearance Customs::for_dialling(Author author, const Connection& connection) {
  Clearance clearance;
  if (is_exempt(author, connection)) return clearance;
  add(clearance, author, connection);
  add_flow(clearance, {author}, connection);
  return clearance;
}

// The host's own name servers only pass a question on, so it is the name that counts.
Clearance Customs::for_datagram(const Crossing& crossing, std::string_view bytes, bool is_admitted) {
  const Author author = crossing.client.author;
  Clearance clearance;
  if (is_exempt(author, *crossing.outside)) return clearance;
  const std::vector<std::string> names = screens::names_asked(bytes);
  if (names.empty() || !name_servers_.contains(crossing.outside->address)) {
    if (!is_admitted) add(clearance, author, *crossing.outside);
    add_flow(clearance, crossing.client, *crossing.outside);
  }
  for (const std::string& name : names) {
    const Connection lookup{"dns", name};
    if (is_exempt(author, lookup)) continue;
    add(clearance, author, lookup);
    add_flow(clearance, crossing.client, lookup);
  }
  clearance.emplace_back([this, crossing, size = bytes.size()] { return ask_to_send(crossing, size); });
  return clearance;
}

Clearance Customs::for_passage(const Crossing& crossing, const std::vector<screens::Claim>& claims) {
  Clearance clearance;
  if (crossing.outside) add_flow(clearance, crossing.client, *crossing.outside);
  for (const screens::Claim& claim : claims) {
    std::visit(Overloaded{
                   [&](const policy::attempt::Request& request) { add_request(clearance, crossing, request); },
                   [&](const screens::Order& order) { add_order(clearance, crossing, order); },
                   [&](const Connection& onward) {
                     if (!crossing.outside || is_exempt(crossing.client.author, onward)) return;
                     add(clearance, crossing.client.author, onward);
                     add_flow(clearance, crossing.client, onward);
                   },
               },
               claim);
  }
  return clearance;
}

void Customs::add_request(Clearance& clearance, const Crossing& crossing, policy::attempt::Request request) {
  const std::string& address = crossing.client.server;
  const Connection peer = connection_to(address.starts_with('/') || address.starts_with('@') ? "unix" : "tcp", address);
  if (request.host.empty()) {
    request.host = address;
  } else if (!screens::has_port(request.host) && peer.protocol == "tcp") {
    request.host += address.substr(address.rfind(':'));
  }
  const Connection named{"tcp", request.host};
  if (is_exempt(crossing.client.author, named)) return;
  request.peers = peer.names;
  request.peers.push_back(address);
  // One server may answer for many hosts, so the host that is named is a sink too.
  if (crossing.outside && std::ranges::count(request.peers, request.host) == 0)
    add_flow(clearance, crossing.client, named);
  if (has(policy::On::request)) add(clearance, crossing.client.author, std::move(request));
}

void Customs::add_order(Clearance& clearance, const Crossing& crossing, screens::Order order) {
  event::Query& query = order.query;
  query.session = crossing.session;
  query.server = crossing.client.server;
  if (!order.is_judged && has(policy::On::statement)) {
    for (policy::attempt::Statement& deed : analyst_->deeds_of(query)) {
      deed.text = without_passwords(std::move(deed.text), deed.engine);
      add(clearance, crossing.client.author, std::move(deed));
    }
  }
  if (!reads_statements()) return;
  // Reading it changes what is known of the server's views, so that waits until the rules above have let it pass.
  clearance.emplace_back(
      [this, client = crossing.client, query = std::move(query), moves = std::optional<std::vector<Move>>()]() mutable {
        if (!moves) moves = analyst_->moves_of(query);
        return flows_ ? flows_->ask_to_run(client, *moves) : Answer{};
      });
}

Answer Customs::ask_to_send(const Crossing& crossing, size_t size) {
  if (!crossing.outside || !counts_bytes() || size == 0) return {};
  return gate_.ask(crossing.client.author, policy::attempt::Sending{*crossing.outside, size});
}

Answer Customs::clear_call(pid_t thread, const std::string& subject, const std::function<Clearance()>& make) {
  auto& [waiting_for, clearance] = calls_[thread];
  if (std::exchange(waiting_for, subject) != subject) clearance = make();
  Answer answer = clear(clearance);
  if (answer.kind != Answer::Kind::wait) calls_.erase(thread);
  return answer;
}

}  // namespace backtrail::recorder::gates
