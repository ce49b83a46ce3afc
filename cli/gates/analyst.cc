#include "cli/gates/analyst.h"

#include <fmt/core.h>

#include <utility>

#include "analysis/content/distinction.h"
#include "analysis/deeds/deeds.h"
#include "analysis/lineage/reader.h"
#include "base/path.h"
#include "base/text.h"

namespace backtrail {
namespace {

using recorder::gates::Cell;
using recorder::gates::Move;

Cell cell_of(const lineage::Cells& cells, event::Engine engine) {
  const lineage::Name& name = cells.name;
  if (name.holder == lineage::Holder::everything) return {"*", "*"};
  if (name.holder != lineage::Holder::table)
    return {fmt::format("{} {}", static_cast<int>(name.holder), name.table), "*"};
  Cell cell{name.table, cells.column, {name.table}};
  const std::string_view file = engine == event::Engine::sqlite && !name.realm.empty() ? base_name(name.realm) : "";
  for (const std::string_view qualifier : std::initializer_list<std::string_view>{
           name.schema, name.realm, file, file.substr(0, file.rfind('.')), file.empty() ? "" : "main"}) {
    if (!qualifier.empty()) cell.names.push_back(fmt::format("{}.{}", qualifier, name.table));
  }
  cell.names.push_back(fmt::format("{}.{}.{}", name.realm, name.schema, name.table));
  return cell;
}

class LineageAnalyst final : public recorder::gates::Analyst {
 public:
  std::vector<policy::attempt::Statement> deeds_of(const event::Query& query) override {
    std::vector<lineage::Deed> deeds = lineage::deeds_of(query);
    if (!query.is_cut && query.engine != event::Engine::redis) {
      lineage::add_hidden_deeds(*read(query).steps, query.text, deeds);
      clients_[query.session].session.undo_to(0);  // It may never run.
    }
    std::vector<policy::attempt::Statement> statements;
    statements.reserve(deeds.size());
    for (lineage::Deed& deed : deeds) {
      statements.push_back({query.engine, std::move(deed.kind), std::move(deed.tables), std::move(deed.text)});
    }
    return statements;
  }

  void learn(const event::SchemaFound& schema) override { readers_[schema.engine].learn(schema); }

  std::vector<Move> moves_of(const event::Query& query) override {
    if (query.is_cut) return {{{{"*", "*"}}, {{"*", "*"}}, true, true}};
    const lineage::Reading reading = read(query);
    Client& client = clients_[query.session];
    client.session.undo.clear();
    if (query.engine == event::Engine::mysql && lower_case(without_blanks(query.text).substr(0, 3)) == "use") {
      const std::vector<lineage::Token> tokens = lineage::tokenize(query.text, {query.engine});
      client.database = lineage::Phrase(tokens)[1].text;
    }
    std::vector<Move> moves;
    for (const lineage::Effects& effects : *reading.steps) {
      for (const lineage::Transfer& transfer : effects.transfers) {
        Move& move = moves.emplace_back(Move{.from_client = transfer.from_client, .to_client = transfer.to_client});
        for (const lineage::Read& read : transfer.reads) {
          if (!read.only_enables) move.reads.push_back(cell_of(read.cells, query.engine));
        }
        for (const lineage::Write& write : transfer.writes) move.writes.push_back(cell_of(write.cells, query.engine));
      }
    }
    return moves;
  }

  void end_session(ObjectId session) override { clients_.erase(session); }

  std::vector<std::string> keys_in(std::string_view text) override {
    constexpr size_t shortest = 12;
    std::vector<std::string> keys;
    for (const Span token : tokens_in(text)) {
      if (token.size() >= shortest) keys.emplace_back(token.of(text));
    }
    return keys;
  }

 private:
  struct Client {
    lineage::Session session;
    std::string given_database;  ///< As the protocol last named it.
    std::string database;
  };

  lineage::Reading read(event::Query query) {
    Client& client = clients_[query.session];
    if (std::exchange(client.given_database, query.database) != query.database) client.database = query.database;
    query.database = client.database;
    return readers_[query.engine].read(query, client.session);
  }

  std::map<event::Engine, lineage::QueryReader> readers_;
  std::map<ObjectId, Client> clients_;
};

}  // namespace

std::unique_ptr<recorder::gates::Analyst> make_analyst() { return std::make_unique<LineageAnalyst>(); }

}  // namespace backtrail
