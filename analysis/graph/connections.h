// The connections' part of building a graph: who is at the far end of each, and what is known of what was said.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "analysis/graph/graph.h"

namespace backtrail {

struct Channel {
  NodeId node = 0;
  event::ChannelKind kind = event::ChannelKind::pipe;
};

using Channels = std::unordered_map<ObjectId, Channel>;

struct Access {
  NodeId process = 0;
  event::Flow flow;
  bool is_opening = false;  ///< Whether it was logged as the file was opened, and not for a descriptor that was held.
};

/// A database server, by whatever addresses it was reached.
struct DatabaseServer {
  event::Engine engine = event::Engine::postgres;
  std::vector<std::string> addresses;
  bool may_be_several = false;  ///< Whether it is only a guess that they all lead to it.
  /// For one inside the run: the files that it began with and did not write itself, as edges that lack their end.
  std::vector<Edge> loads;
};

/// A connection that carries statements.
struct DatabaseLink {
  size_t server = 0;
  size_t connection = 0;        ///< Its place in Graph::connections.
  std::vector<NodeId> serving;  ///< The processes of the run that read it.
  std::optional<NodeId> start;  ///< The program that they began as.
};

/// Call `add` for every event of these kinds, and then `arrange`.
class Connections {
 public:
  /// `graph` must outlive this.
  explicit Connections(Graph& graph) : graph_(graph) {}

  void add(const event::Connected& connected, Author author);
  void add(const event::Exchanged& exchanged);
  void add(const event::Requested& request);
  void add(const event::Resolved& lookup);
  void add(const event::Query& query);
  /// Says that one of its process's connections was not understood.
  void add_gap(const BlindSpot& gap, bool hides_flows);

  /// Makes peers of the channels that leave the run, and tells which addresses lead to one server.
  void arrange(Channels& channels, const std::vector<Access>& accesses);

  /// Whether it is a database server's reply, for which the statements account.
  bool is_explained(const Access& access) const;
  const std::vector<DatabaseServer>& servers() const { return servers_; }
  /// Null if no such connection was made.
  const DatabaseLink* link(ObjectId session) const;

 private:
  struct Attempt {
    event::Connected connected;
    Author author;
  };

  struct Talk {
    std::optional<event::Engine> engine;
    Sequence first_query = 0;
    std::vector<SeenRequest> requests;
    std::vector<Content> exchanged;
  };

  void add_connection(const Attempt& attempt, Channels& channels, std::vector<NodeId> readers);
  std::vector<std::string> names_of(const std::string& address) const;
  NodeId start_of(NodeId process) const;
  void find_servers();
  void find_loads(const std::vector<Access>& accesses);
  void place_gaps();

  Graph& graph_;
  std::vector<Attempt> attempts_;
  std::unordered_map<ObjectId, Talk> talks_;
  std::multimap<std::string, std::string> names_;  ///< By the answer that a lookup of them gave.
  std::vector<std::pair<BlindSpot, bool>> gaps_;
  std::unordered_set<ProcessId> obscure_clients_;
  std::unordered_map<NodeId, NodeId> parents_;
  std::map<ObjectId, DatabaseLink> links_;
  std::unordered_set<ObjectId> replies_;
  std::vector<DatabaseServer> servers_;
};

}  // namespace backtrail
