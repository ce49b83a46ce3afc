// A made-up client of a database, for the tests of lineage.
#pragma once

#include <fmt/format.h>

#include "analysis/graph/trace.h"
#include "base/text.h"
#include "tests/analysis/scenario.h"

namespace backtrail::lineage_cases {

using event::ChannelKind;
using event::Direction;
using event::Engine;
using event::Fate;
using Actions = std::vector<ActionIndex>;
using Texts = std::vector<std::string>;

/// One action, in which a program opens one connection or handle.
class Client {
 public:
  Client(Scenario& run, Engine engine, std::string address = "127.0.0.1:5432", bool is_outside = true)
      : process(run.spawn(run.action(), "client")), run_(run), engine_(engine), server_(std::move(address)) {
    if (engine == Engine::sqlite) server_ = "/work/app.db";
    sent = run.channel(process, ChannelKind::socket);
    received = run.channel(process, ChannelKind::socket);
    if (engine != Engine::sqlite) run.add(process, event::Connected{"tcp", server_, 0, sent, received, is_outside});
    since_ = run.now();
  }

  void find(const Texts& definitions) {
    run_.add(process, event::SchemaFound{engine_, server_, engine_ == Engine::postgres ? "app" : "", definitions});
  }

  event::Query query(const std::string& text) const {
    event::Query query{.engine = engine_, .session = sent, .since = run_.now() - 1, .server = server_, .text = text};
    if (engine_ != Engine::sqlite) query.database = engine_ == Engine::redis ? "0" : "app";
    for (const std::string_view word : engine_ == Engine::redis ? split(text, ' ') : std::vector<std::string_view>()) {
      query.parameters.emplace_back(word);
    }
    return query;
  }

  /// Follows the transaction as a decoder would.
  void send(event::Query query) {
    if (!in_transaction_) ++transaction_;
    if (query.text == "BEGIN" || query.text == "COMMIT" || query.text == "ROLLBACK")
      in_transaction_ = query.text == "BEGIN";
    query.transaction = transaction_;
    query.fate = in_transaction_ ? Fate::pending : query.text == "ROLLBACK" ? Fate::rolled_back : query.fate;
    run_.add(process, query);
  }

  Client& operator<<(const std::string& text) {
    send(query(text));
    return *this;
  }

  /// Hangs up, and writes what it was told to `output`.
  void finish(const std::string& output = "") {
    run_.close({process, sent, Direction::write, since_});
    run_.close({process, received, Direction::read, since_});
    if (!output.empty()) run_.write(process, output);
  }

  Author process;
  ObjectId sent = 0;
  ObjectId received = 0;

 private:
  Scenario& run_;
  Engine engine_;
  std::string server_;
  Sequence since_ = 0;
  uint64_t transaction_ = 0;
  bool in_transaction_ = false;
};

inline Trace ask(const Graph& graph, std::string_view source, std::string_view target) {
  return path(graph, select(graph, source, Role::source), select(graph, target, Role::target));
}

inline Texts schema_for(Engine engine) {
  if (engine == Engine::redis) return {};
  Texts schema;
  for (const char* table :
       {"vault (id int, token text, owner text)", "t (id int, a text, b text)", "u (id int, a text, b text)"}) {
    schema.push_back(fmt::format("CREATE TABLE {}{}", engine == Engine::mysql ? "`app`." : "", table));
  }
  return schema;
}

}  // namespace backtrail::lineage_cases
