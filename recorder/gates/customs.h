// What the policy is asked before anything passes to a server. docs/gates.md says what is and is not stopped.
#pragma once

#include <deque>
#include <map>
#include <set>

#include "recorder/gates/flow_gate.h"
#include "recorder/gateway/world.h"
#include "recorder/screens/screen.h"

namespace backtrail::recorder::gates {

/// A client's connection, or its datagrams to one address.
struct Crossing {
  Client client;
  ObjectId session = 0;
  std::optional<policy::attempt::Connection> outside;  ///< Empty if it leads to a process of the run.
};

/// The questions that stand before one deed. Each is dropped once it is allowed, so that none is put twice.
using Clearance = std::deque<std::function<policy::Answer()>>;

/// Asks what is left, up to the first answer that is not to allow it.
policy::Answer clear(Clearance& clearance);

class Customs {
 public:
  /// All must outlive it.
  Customs(policy::Gate& gate, FlowTracker& tracker, const FileLedger& files, const RunSetting& setting,
          std::unique_ptr<Analyst> analyst);

  /// Null if the policy has no flow rule.
  FlowGate* flows() { return flows_ ? &*flows_ : nullptr; }
  Analyst& analyst() { return *analyst_; }
  bool reads_statements() const { return flows_ || has(policy::On::statement); }
  /// Whether anything depends on what a stream says, and not just on where it leads.
  bool reads_streams() const { return reads_statements() || has(policy::On::request) || has(policy::On::connection); }
  /// Whether a connection to a process of the run is worth reading.
  bool reads_inside() const { return reads_statements() || has(policy::On::request); }
  bool counts_bytes() const { return has(policy::On::sending); }
  /// Whether it is a recorded agent's own way to its model, which no rule is about.
  bool is_exempt(Author author, const policy::attempt::Connection& connection) const;

  void learn(const event::Resolved& lookup);
  void learn(const event::SchemaFound& schema);
  void end_session(ObjectId session) { analyst_->end_session(session); }

  policy::attempt::Connection connection_to(const std::string& protocol, const std::string& address) const;

  Clearance for_dialling(Author author, const policy::attempt::Connection& connection);
  /// `is_admitted` says that an earlier datagram, which was no lookup, has gone the same way.
  Clearance for_datagram(const Crossing& crossing, std::string_view bytes, bool is_admitted);
  /// For bytes that make these claims, but for their number.
  Clearance for_passage(const Crossing& crossing, const std::vector<screens::Claim>& claims);
  policy::Answer ask_to_send(const Crossing& crossing, size_t size);

  /// A thread that is told to wait makes its call again, and must find its clearance as it left it.
  policy::Answer clear_call(pid_t thread, const std::string& subject, const std::function<Clearance()>& make);

 private:
  bool has(policy::On on) const { return gate_.policy().has_rule_on(on); }
  void add(Clearance& clearance, Author author, policy::Attempt attempt);
  void add_flow(Clearance& clearance, const Client& client, const policy::attempt::Connection& connection);
  void add_request(Clearance& clearance, const Crossing& crossing, policy::attempt::Request request);
  void add_order(Clearance& clearance, const Crossing& crossing, screens::Order order);

  policy::Gate& gate_;
  const RunSetting& setting_;
  std::unique_ptr<Analyst> analyst_;
  std::optional<FlowGate> flows_;
  std::map<std::string, std::vector<std::string>> names_;  ///< By numeric host, the latest first.
  std::set<std::string> name_servers_;
  std::map<pid_t, std::pair<std::string, Clearance>> calls_;
};

}  // namespace backtrail::recorder::gates
