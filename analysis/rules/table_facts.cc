#include "analysis/rules/table_facts.h"

#include <algorithm>
#include <charconv>
#include <span>

#include "analysis/lineage/tokens.h"
#include "analysis/rules/expression.h"
#include "base/text.h"

namespace backtrail::rules {
namespace {

using lineage::Token;

/// The name, without its qualifiers, that the tokens give a new table. Empty if they do not.
std::string table_created_by(const std::vector<Token>& tokens) {
  lineage::Phrase phrase(tokens);
  if (!phrase.accept("create")) return {};
  phrase.skip_any({"or", "replace", "global", "local", "temp", "temporary", "unlogged", "virtual"});
  if (!phrase.accept("table")) return {};
  phrase.accept({"if", "not", "exists"});
  const lineage::Phrase name = phrase.take_name();
  return name.empty() ? "" : lower_case(name[name.size() - 1].text);
}

/// As it was written, but a parameter as the literal that it stands for. Only a short word or number is put in, which
/// no rule can take for a clause.
std::string spelling_of(const Token& token, std::span<const event::Value> parameters) {
  static const Expression word = Expression::regex(R"(\A[\w.-]{0,32}\z)");
  static const Expression number = Expression::regex(R"(\A-?\d+\z)");
  size_t place = 0;  // From 1.
  if (token.kind == Token::Kind::parameter) {
    std::from_chars(token.text.data(), token.text.data() + token.text.size(), place);
  }
  if (place == 0 || place > parameters.size()) return std::string(token.source);
  const event::Value& value = parameters[place - 1];
  if (!value) return "NULL";
  if (!word.matches(*value)) return std::string(token.source);
  return number.matches(*value) ? *value : '\'' + *value + '\'';
}

/// Whatever stood between two tokens becomes one blank.
std::string on_one_line(const std::vector<Token>& tokens, std::span<const event::Value> parameters) {
  std::string line;
  const char* end = nullptr;
  for (const Token& token : tokens) {
    if (end != nullptr && token.source.data() != end) line += ' ';
    line += spelling_of(token, parameters);
    end = token.source.data() + token.source.size();
  }
  std::ranges::replace(line, '\n', ' ');
  return line;
}

}  // namespace

TableFacts::TableFacts(const Graph& graph, const EdgeIndex& edges) : graph_(graph), edges_(edges) {
  for (const TableNodes& table : graph.tables) {
    for (const ColumnNodes& column : table.columns) {
      for (const NodeId id : column.versions) tables_.emplace(id, &table);
    }
  }
}

void TableFacts::add(const event::SchemaFound& schema) {
  for (const std::string& definition : schema.definitions) {
    std::string name = table_created_by(lineage::tokenize(definition, {schema.engine}));
    if (!created_.contains(name)) found_.insert(std::move(name));
  }
}

void TableFacts::add(const event::Query& query, Sequence sequence) {
  if (query.engine == event::Engine::redis) return;
  const std::vector<Token> tokens = lineage::tokenize(query.text, {query.engine});
  if (query.error.empty()) created_.insert(table_created_by(tokens));
  texts_.emplace(sequence, on_one_line(tokens, query.parameters));
}

std::string_view TableFacts::text(NodeId statement) const {
  const Statement& recorded = graph_.statements[graph_.nodes[statement].statement];
  const auto whole = recorded.event ? texts_.find(*recorded.event) : texts_.end();
  return whole == texts_.end() ? recorded.text : whole->second;
}

const TableNodes* TableFacts::table_of(NodeId column) const {
  const auto found = tables_.find(column);
  return found == tables_.end() ? nullptr : found->second;
}

bool TableFacts::is_existing(NodeId column) const {
  const TableNodes* table = table_of(column);
  if (table == nullptr) return false;
  const std::string name = lower_case(table->name);
  return table->stands_for_all || found_.contains(name) || !created_.contains(name);
}

Sequence TableFacts::first_copy(const TableNodes& table) const {
  Sequence first = end_of_time;
  for (const ColumnNodes& column : table.columns) {
    if (column.name.empty()) continue;  // Counting rows keeps none of them.
    for (const NodeId version : column.versions) {
      for (const Edge* read : edges_.from(version)) {
        if (graph_.nodes[read->to].kind != NodeKind::statement) continue;
        for (const Edge* write : edges_.from(read->to)) {
          const TableNodes* other = table_of(write->to);
          if (other != nullptr && other != &table) first = std::min(first, write->when.since);
        }
      }
    }
  }
  return first;
}

bool TableFacts::is_saved(NodeId column) const {
  const TableNodes* table = table_of(column);
  if (table == nullptr) return false;
  const auto [copy, is_new] = first_copies_.try_emplace(table);
  if (is_new) copy->second = first_copy(*table);
  return copy->second <= graph_.nodes[column].since;
}

bool TableFacts::is_database(NodeId peer) const {
  const auto is_statement = [&](NodeId id) { return graph_.nodes[id].kind == NodeKind::statement; };
  return graph_.nodes[peer].kind == NodeKind::peer &&
         (std::ranges::any_of(edges_.from(peer), is_statement, &Edge::to) ||
          std::ranges::any_of(edges_.into(peer), is_statement, &Edge::from));
}

}  // namespace backtrail::rules
