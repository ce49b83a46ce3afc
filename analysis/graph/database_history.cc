#include "analysis/graph/database_history.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <utility>

#include "analysis/graph/server_history.h"
#include "base/text.h"

namespace backtrail {
namespace {

using event::Engine;
using event::Fate;
using lineage::Effects;
using lineage::Holder;
using lineage::Transfer;

constexpr size_t longest_text = 400;

/// With single blanks between its words.
std::string beginning_of(std::string_view text) {
  std::string start;
  for (const char c : text) {
    const bool is_blank = c == ' ' || c == '\n' || c == '\t' || c == '\r';
    if (start.size() >= longest_text && (c & 0xc0) != 0x80) return start + "...";
    if (!is_blank || (!start.empty() && start.back() != ' ')) start += is_blank ? ' ' : c;
  }
  return start.substr(0, start.find_last_not_of(' ') + 1);
}

/// One connection or handle, taking its statements in order.
class Session {
 public:
  /// For SQLite there is no `link`, and both ends are the process.
  Session(Graph& graph, ServerHistory& server, uint64_t number, const DatabaseLink* link, NodeId sent, NodeId received)
      : graph_(graph), server_(server), number_(number), link_(link), sent_(sent), received_(received) {}

  void run(const event::Query& query, Sequence answered, Author author) {
    occasion_ = {{std::min(query.since, answered - 1), answered}, number_};
    author_ = author;
    statement_.reset();
    if (query.transaction > transaction_) {
      settle(Fate::unknown);
      transaction_ = query.transaction;
      snapshot_ = occasion_.when.since;
    }
    note_pipelining();
    const lineage::Reading reading = server_.reader().read(query, state_);
    for (const Effects& effects : *reading.steps) {
      for (const lineage::Name& name : effects.tables) {
        if (query.error.empty()) server_.mention(name, data_);
      }
      carry_out(effects, reading, query);
      if (query.error.empty()) control(effects, query.fate);
    }
    settle(query.fate);
    answered_ = answered;
  }

  /// Messages reach a listener without any statement.
  void finish() {
    for (const auto& [channel, since] : listening_) {
      for (const NodeId id : server_.read({channel}, {}, data_, received_, {{end_of_time}}, end_of_time)) {
        graph_.add({id, received_, Relation::read, {.since = since}, author_.action});
      }
    }
  }

  SessionData& data() { return data_; }

 private:
  struct Savepoint {
    std::string name;
    size_t changes = 0;
    size_t definitions = 0;
  };

  /// A statement that was sent before an earlier reply came cannot hold any of that reply.
  void note_pipelining() {
    is_pipelined_ = link_ != nullptr && occasion_.when.since < answered_;
    for (const size_t reply : std::exchange(replies_, {})) {
      Interval& when = graph_.edges[reply].when;
      if (is_pipelined_) when.since = std::max(when.since, occasion_.when.since + 1);
    }
  }

  void carry_out(const Effects& effects, const lineage::Reading& reading, const event::Query& query) {
    const bool is_idle = effects.counts_changes && query.row_count == 0;
    const bool loops_back = !std::ranges::all_of(effects.transfers, &Transfer::covers_reply);
    std::vector<NodeId> nodes;
    for (const Transfer& transfer : effects.transfers) {
      const NodeId node = nodes.emplace_back(add_statement(query));
      const bool is_open = effects.takes_more_input || (transfer.covers_reply && !is_pipelined_);
      join_client(node, transfer, is_open, loops_back || is_pipelined_);
      for (const lineage::Read& read : transfer.reads) take(node, read, row_keys(read.cells.rows, reading, query));
    }
    for (const lineage::Cells& cells : effects.endings) {
      auto rows = std::make_shared<const RowKeys>(row_keys(cells.rows, reading, query));
      if (is_idle || rows->size() < cells.rows.size()) continue;
      server_.change({cells.name, cells.column, std::move(rows)}, data_, occasion_);
    }
    for (size_t place = 0; place < nodes.size(); ++place) {
      const Transfer& transfer = effects.transfers[place];
      const lineage::Write* previous = nullptr;
      std::shared_ptr<const RowKeys> rows;
      for (const lineage::Write& write : transfer.writes) {
        const lineage::Cells& cells = write.cells;
        if (is_idle && cells.name.holder == Holder::table) continue;
        if (previous == nullptr || previous->cells.rows != cells.rows)
          rows = std::make_shared<const RowKeys>(row_keys(cells.rows, reading, query));
        previous = &write;
        const bool is_removal = transfer.removes && cells.column == lineage::row_set;
        server_.change({cells.name, cells.column, rows, nodes[place], write.changes_rows, is_removal}, data_,
                       occasion_);
        if (cells.name.holder == Holder::server) give_to_server(nodes[place]);
      }
    }
    for (const lineage::Name& channel : effects.listens) listening_.try_emplace(channel, occasion_.when.until);
    if (!effects.gap.empty() && gaps_.insert(effects.gap).second) {
      graph_.gaps.push_back({effects.gap, beginning_of(query.text), author_, occasion_.when.since});
    }
  }

  NodeId add_statement(const event::Query& query) {
    if (!statement_) {
      statement_ = graph_.statements.size();
      graph_.statements.push_back(
          {query.engine, occasion_.when.until, beginning_of(query.text), query.row_count, !query.error.empty()});
    }
    return graph_.add(
        Node{.kind = NodeKind::statement, .author = author_, .since = occasion_.when.since, .statement = *statement_});
  }

  /// Unless the statement `is_open` to its client for as long as it runs, its own reply must not come back to it.
  void join_client(NodeId node, const Transfer& transfer, bool is_open, bool replies_late) {
    const Interval when = occasion_.when;
    graph_.add({sent_,
                node,
                transfer.from_client ? Relation::read : Relation::perform,
                {when.since, is_open ? when.until : when.since},
                author_.action});
    if (link_ != nullptr && link_->start) {
      const Sequence start = graph_.nodes[*link_->start].since;
      graph_.add({*link_->start, node, Relation::serve, {start, start}});
    }
    if (!transfer.to_client) return;
    replies_.push_back(graph_.edges.size());
    graph_.add({node, received_, Relation::write, {when.since + (replies_late ? 1 : 0), when.until}, author_.action});
  }

  void take(NodeId node, const lineage::Read& read, const RowKeys& rows) {
    // The steps of one query follow each other within its last moment.
    const Interval when{occasion_.when.since, occasion_.when.until - (has_written_at_ == occasion_.when.until ? 0 : 1)};
    const Relation relation = read.only_enables ? Relation::define : Relation::read;
    for (const NodeId id : server_.read(read.cells, rows, data_, node, occasion_, snapshot_)) {
      graph_.add({id, node, relation, when, author_.action});
    }
    if (read.cells.name.holder != Holder::server || link_ == nullptr) return;
    for (const NodeId process : link_->serving) graph_.add({process, node, relation, when, author_.action});
  }

  /// An outside server gets a peer of its own for this, from which nothing comes back.
  void give_to_server(NodeId node) {
    if (link_ == nullptr) return;
    for (const NodeId process : link_->serving)
      graph_.add({node, process, Relation::write, occasion_.when, author_.action});
    if (graph_.nodes[sent_].kind != NodeKind::peer) return;
    const ConnectionNodes& whole = graph_.connections[link_->connection];
    ConnectionNodes connection{whole.address, whole.author, whole.sent, whole.received, whole.names};
    connection.sent = graph_.add(Node(graph_.nodes[sent_]));
    graph_.add({node, connection.sent, Relation::write, occasion_.when, author_.action});
    graph_.connections.push_back(std::move(connection));
  }

  void control(const Effects& effects, Fate fate) {
    using Control = Effects::Control;
    has_written_at_ = occasion_.when.until;
    const auto named = std::ranges::find(savepoints_ | std::views::reverse, effects.savepoint, &Savepoint::name).base();
    if (effects.control == Control::savepoint) {
      savepoints_.push_back({effects.savepoint, data_.pending.size(), state_.undo.size()});
    } else if (effects.control == Control::release && named != savepoints_.begin()) {
      savepoints_.erase(std::prev(named), savepoints_.end());
    } else if (effects.control == Control::rollback_to && named != savepoints_.begin()) {
      server_.roll_back(data_, std::prev(named)->changes);
      state_.undo_to(std::prev(named)->definitions);
      savepoints_.erase(named, savepoints_.end());
    } else if (effects.control == Control::rollback) {
      settle(Fate::rolled_back);
    } else if (effects.control == Control::commit && fate == Fate::pending) {  // It goes on with a new transaction.
      settle(Fate::committed);
    }
  }

  void settle(Fate fate) {
    if (fate == Fate::pending) return;
    if (fate == Fate::rolled_back) {
      server_.roll_back(data_, 0);
      state_.undo_to(0);
    } else {
      server_.commit(data_, occasion_, fate == Fate::committed);
      state_.undo.clear();
    }
    savepoints_.clear();
  }

  Graph& graph_;
  ServerHistory& server_;
  uint64_t number_;
  const DatabaseLink* link_;
  NodeId sent_;
  NodeId received_;

  lineage::Session state_;
  SessionData data_;
  uint64_t transaction_ = 0;
  Sequence snapshot_ = 0;
  std::vector<Savepoint> savepoints_;
  std::map<lineage::Name, Sequence> listening_;
  std::set<std::string> gaps_;

  // Of the statement at hand, or else of the last.
  Occasion occasion_;
  Author author_;
  std::optional<uint32_t> statement_;
  Sequence answered_ = 0;
  Sequence has_written_at_ = 0;
  bool is_pipelined_ = false;
  std::vector<size_t> replies_;  ///< Places in Graph::edges.
};

/// Sends each event to its server and session.
class Dispatcher {
 public:
  Dispatcher(Graph& graph, const Connections& connections, const DatabaseFiles& files)
      : graph_(graph), connections_(connections), files_(files), sqlite_(graph, {Engine::sqlite}) {
    for (const DatabaseServer& server : connections.servers()) servers_.emplace_back(graph, server);
  }

  void take(const DatabaseHistory::Recorded& recorded) {
    intrude_until(recorded.sequence);
    if (const auto* schema = std::get_if<event::SchemaFound>(&recorded.body)) return learn(*schema);
    const auto& query = std::get<event::Query>(recorded.body);
    if (Session* session = session_of(query, recorded.process)) {
      session->run(query, recorded.sequence, recorded.author);
    } else if (unexplained_.insert(query.session).second) {
      graph_.gaps.push_back({"unexplained", "no event says who made a query", recorded.author, query.since});
    }
  }

  void finish() {
    intrude_until(end_of_time);
    for (auto& [key, session] : sessions_) session.finish();
    sqlite_.finish(data_[&sqlite_], files_);
    for (ServerHistory& server : servers_) server.finish(data_[&server], files_);
  }

 private:
  void intrude_until(Sequence time) {
    const std::vector<Intrusion>& all = files_.intrusions();
    for (; intruded_ < all.size() && all[intruded_].when.since < time; ++intruded_)
      sqlite_.intrude(all[intruded_], files_);
  }

  void learn(const event::SchemaFound& schema) {
    if (schema.engine == Engine::sqlite) return sqlite_.learn(schema);
    for (size_t place = 0; place < servers_.size(); ++place) {
      const DatabaseServer& server = connections_.servers()[place];
      if (server.engine == schema.engine && std::ranges::count(server.addresses, schema.server) > 0)
        servers_[place].learn(schema);
    }
  }

  Session* session_of(const event::Query& query, std::optional<NodeId> process) {
    const bool is_sqlite = query.engine == Engine::sqlite;
    const std::pair key(query.session, is_sqlite ? process : std::nullopt);
    if (const auto known = sessions_.find(key); known != sessions_.end()) return &known->second;
    const DatabaseLink* link = is_sqlite ? nullptr : connections_.link(query.session);
    if (is_sqlite ? !process : link == nullptr) return nullptr;
    ServerHistory& server = is_sqlite ? sqlite_ : servers_[link->server];
    const NodeId sent = is_sqlite ? *process : graph_.connections[link->connection].sent;
    const NodeId received = is_sqlite ? *process : graph_.connections[link->connection].received;
    Session& session =
        sessions_.try_emplace(key, graph_, server, sessions_.size() + 1, link, sent, received).first->second;
    data_[&server].push_back(&session.data());
    return &session;
  }

  Graph& graph_;
  const Connections& connections_;
  const DatabaseFiles& files_;
  ServerHistory sqlite_;
  std::deque<ServerHistory> servers_;
  std::map<std::pair<ObjectId, std::optional<NodeId>>, Session> sessions_;
  std::map<const ServerHistory*, std::vector<SessionData*>> data_;
  std::set<ObjectId> unexplained_;
  size_t intruded_ = 0;
};

}  // namespace

void DatabaseHistory::add(const event::Query& query, const Event& event, std::optional<NodeId> process) {
  event::Query kept = query;
  kept.columns = std::vector<std::string>();
  // Only the hash of a Redis script is of use.
  if (query.engine != Engine::redis || !lower_case(query.text.substr(0, 6)).starts_with("script")) {
    kept.rows = std::vector<std::vector<event::Value>>();
  }
  recorded_.push_back({std::move(kept), event.sequence, event.author, process});
}

void DatabaseHistory::finish(const Connections& connections, const DatabaseFiles& files) {
  Dispatcher dispatcher(graph_, connections, files);
  for (; !recorded_.empty(); recorded_.pop_front()) dispatcher.take(recorded_.front());
  dispatcher.finish();
}

}  // namespace backtrail
