#include "analysis/lineage/reader.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <utility>

#include "analysis/lineage/analyser.h"
#include "analysis/lineage/redis.h"
#include "analysis/lineage/sqlite_authorizer.h"
#include "base/text.h"

namespace backtrail::lineage {
namespace {

using event::Engine;

constexpr size_t most_shapes = 10'000;
constexpr size_t longest_shape = 64 << 10;
constexpr size_t longest_key = 100;

bool moves_rows(Phrase statement) {
  return statement[0].is_any({"select", "insert", "replace", "update", "delete", "with", "values", "table", "("});
}

/// Gives the literals slots, and returns the statement without them.
std::string lift_literals(std::vector<Token>& tokens, std::vector<std::string>& literals) {
  std::string shape;
  for (size_t place = 0; place < tokens.size(); ++place) {
    Token& token = tokens[place];
    shape += static_cast<char>(token.kind);
    // The text of these matters to the statement's meaning.
    const Phrase all(tokens);
    const bool is_structure = all[place - 1].is_any({"as", "from", "join", "into", "update"}) ||
                              all[place - 2].is_any({"float", "pg_notify"});
    if (token.is_literal() && !is_structure) {
      token.slot = literals.size();
      literals.push_back(token.text);
    } else {
      shape += std::to_string(token.text.size()) + ':' + token.text;
    }
  }
  return shape;
}

/// All else that the effects of a statement depend on, apart from the catalog.
std::string context_of(const event::Query& query, const Session& session) {
  std::string context = (query.error.empty() ? "+" : "-") + session.database + '\0';
  for (const std::string& entry : session.is(Engine::sqlite) ? query.attached : session.search_path)
    context += entry + '\0';
  if (!session.own.relations.empty() || !session.own.routines.empty()) context += std::to_string(query.session);
  return context + '\0';
}

/// Follows the settings that change what later statements mean.
void follow_settings(Phrase statement, Session& session) {
  if (!statement.skip_any({"set", "reset"})) return;
  statement.skip_any({"session", "local"});
  const std::string text = lower_case(statement.source());
  if (text.find("sql_mode") != std::string::npos) {
    session.dialect.has_ansi_quotes =
        text.find("ansi") != std::string::npos || text.find("oracle") != std::string::npos;
    session.dialect.inverts_backslash = text.find("no_backslash_escapes") != std::string::npos;
  } else if (statement.accept("standard_conforming_strings")) {
    session.dialect.inverts_backslash = text.find("off") != std::string::npos;
  } else if (statement.skip_any({"search_path", "schema"})) {
    statement.skip_any({"to", "="});
    session.search_path.clear();
    for (const Token& token : statement) {
      if (!token.is_any({",", ";", "default"}) && token.text != "$user") session.search_path.push_back(token.text);
    }
  }
}

/// Whatever SQLite knows of and the analyser missed joins all the rest.
void add_missed(const Accesses& accesses, EffectsBuilder& builder) {
  Sources missed;
  for (const Cells& cells : accesses.reads) {
    if (!builder.has_used(cells.name, cells.column)) missed += builder.read(cells);
  }
  builder.add_everywhere(missed);
  const Sources everything = builder.used() + EffectsBuilder::client();
  for (const Cells& cells : accesses.writes) {
    if (builder.has_written(cells.name, cells.column)) continue;
    builder.write({cells, true}, everything);
    builder.effects().counts_changes = false;
  }
}

/// Whether the statement uses something that may be a view or have triggers, for all that the run has shown.
bool uses_unknown_table(const Effects& effects, const Session& session) {
  const auto is_unknown = [&](const auto& access) {
    const Name& name = access.cells.name;
    const bool is_the_systems = name.table.starts_with("pg_") || name.table == "dual" || name.schema == "mysql" ||
                                name.schema == "performance_schema" || name.schema == "sys";
    return name.holder == Holder::table && !is_the_systems && session.find(name) == nullptr;
  };
  return std::ranges::any_of(effects.transfers, [&](const Transfer& transfer) {
    return std::ranges::any_of(transfer.reads, is_unknown) || std::ranges::any_of(transfer.writes, is_unknown);
  });
}

bool is_integer(std::string_view value, Engine engine) {
  int64_t number = 0;
  const auto [end, error] = std::from_chars(value.begin(), value.end(), number);
  if (error != std::errc() || end != value.end()) return false;
  // MySQL turns 0 into the next number, and can turn one that is too large into the largest.
  const uint64_t past = number < 0 ? -static_cast<uint64_t>(number) : static_cast<uint64_t>(number) + 1;
  return engine != Engine::mysql || (number != 0 && (past < 128 || !std::has_single_bit(past)));
}

bool identifies(std::string_view value, Identity identity, Engine engine) {
  if (identity.kind == Identity::Kind::bytes) return value.size() <= longest_key;
  if (identity.kind == Identity::Kind::none || value.size() > (identity.width == 0 ? longest_key : identity.width))
    return false;
  if (is_integer(value, engine)) return true;
  if (identity.kind == Identity::Kind::integer || value.empty()) return false;
  // Text that looks like a number may be compared as one.
  const bool may_be_number = engine == Engine::mysql
                                 ? value.find_first_of("0123456789+-. ") == 0
                                 : value.find_first_not_of("0123456789+-.eE ") == std::string_view::npos;
  return !may_be_number && std::ranges::all_of(value, [](char c) { return c >= ' ' && c <= '~'; });
}

}  // namespace

std::vector<RowKey> row_keys(const std::vector<Match>& matches, const Reading& reading, const event::Query& query) {
  const auto value_of = [&](const Operand& operand) -> const std::string* {
    if (operand.kind == Operand::Kind::constant) return &operand.text;
    if (operand.kind == Operand::Kind::literal) {
      return operand.place < reading.literals.size() ? &reading.literals[operand.place] : nullptr;
    }
    // Where parameters were too long to keep, the last one may be cut short.
    const bool may_be_cut =
        query.has_more && query.engine != Engine::redis && operand.place + 1 == query.parameters.size();
    const bool is_kept = operand.place < query.parameters.size() && query.parameters[operand.place] && !may_be_cut;
    return is_kept ? &*query.parameters[operand.place] : nullptr;
  };
  std::vector<RowKey> keys;
  for (const Match& match : matches) {
    RowKey key{match.column};
    for (const Operand& operand : match.values) {
      const std::string* value = value_of(operand);
      if (value != nullptr && identifies(*value, match.identity, query.engine)) key.values.push_back(*value);
    }
    if (key.values.size() == match.values.size()) keys.push_back(std::move(key));
  }
  return keys;
}

std::string folded(std::string_view value) {
  std::string text = lower_case(value);
  std::erase_if(text, [](char c) { return (c < 'a' || c > 'z') && (c < '0' || c > '9') && (c & 0x80) == 0; });
  return text.erase(0, text.find_first_not_of('0'));
}

void QueryReader::learn(const event::SchemaFound& schema) {
  Session session{.dialect = {schema.engine}, .shared = &catalog_};
  session.database = schema.engine == Engine::sqlite ? schema.server : schema.database;
  if (schema.engine == Engine::sqlite) {
    std::erase_if(catalog_.relations, [&](const auto& entry) { return entry.first.realm == schema.server; });
    ++catalog_.changes;
  }
  for (const std::string& definition : schema.definitions) {
    const std::vector<Token> tokens = tokenize(definition, session.dialect);
    for (const Step& step : parse_statements(Phrase(tokens), session.dialect)) {
      EffectsBuilder unused;
      Analyser(session, unused, definition).run(step);
    }
    session.undo.clear();
  }
}

Reading QueryReader::read(const event::Query& query, Session& session) {
  Reading reading;
  const auto share = [](std::vector<Effects> steps) {
    return std::make_shared<const std::vector<Effects>>(std::move(steps));
  };
  if (query.engine == Engine::redis) return {share({redis_effects(query, scripts_)})};
  session.shared = &catalog_;
  session.dialect.engine = query.engine;
  session.database = query.engine == Engine::sqlite ? query.server : query.database;
  session.attached.clear();
  for (const std::string& entry : query.attached) {
    session.attached[lower_case(entry.substr(0, entry.find('=')))] = entry.substr(entry.find('=') + 1);
  }

  std::vector<Token> tokens = tokenize(query.text, session.dialect);
  while (!tokens.empty() && tokens.back().is(";")) tokens.pop_back();
  const Phrase statement(tokens);
  if (query.is_cut || !moves_rows(statement) || statement.has({";"})) {
    if (statement[0].is("begin") && statement.size() == 1) return {share({})};
    reading.steps = share(analyse(statement, query, session));
    if (query.error.empty()) follow_settings(statement, session);
    return reading;
  }

  if (std::exchange(changes_known_, catalog_.changes) != catalog_.changes || known_shapes_.size() >= most_shapes) {
    known_shapes_.clear();
  }
  std::string shape = context_of(query, session) + lift_literals(tokens, reading.literals);
  if (const auto known = known_shapes_.find(shape); known != known_shapes_.end()) {
    reading.steps = known->second;
  } else {
    reading.steps = share(analyse(statement, query, session));
    if (shape.size() <= longest_shape) known_shapes_.emplace(std::move(shape), reading.steps);
  }
  return reading;
}

std::vector<Effects> QueryReader::analyse(Phrase statement, const event::Query& query, Session& session) {
  const bool has_failed = !query.error.empty();
  const bool is_sqlite = session.is(Engine::sqlite);
  if (query.is_cut) {
    EffectsBuilder builder;
    touch_everything(builder, session.realm(), gap_kind::unparsed);
    for (const auto& [alias, file] : session.attached) touch_everything(builder, file, gap_kind::unparsed);
    builder.add_everywhere(Sources(builder.used()));
    return {std::move(builder).finish(has_failed)};
  }

  const bool may_stop_midway = (statement[1].is("or") && statement[2].is("fail")) || statement.has({";"});
  const size_t undo_length = session.undo.size();
  const Steps steps = parse_statements(statement, session.dialect);
  const std::optional<Accesses> accesses =
      is_sqlite && moves_rows(statement) && steps.size() == 1 ? ask_sqlite(session, query.text) : std::nullopt;
  std::vector<Effects> all;
  for (const Step& step : steps) {
    EffectsBuilder builder;
    builder.effects().survives_failure = may_stop_midway;
    if (step.is_parsed || !accesses) Analyser(session, builder, query.text).run(step);
    if (accesses) {
      if (!step.is_parsed) builder.reply(EffectsBuilder::client());
      add_missed(*accesses, builder);
      builder.effects().gap.clear();
    }
    if (is_sqlite && moves_rows(statement) && (!accesses || accesses->calls_client)) {
      builder.effects().takes_more_input = true;
      if (accesses) builder.reply(Sources(builder.used()));
    }
    // The engine could not parse it either.
    if (has_failed && lower_case(query.error).find("syntax") != std::string::npos && !step.is_parsed) builder = {};
    Effects& effects = all.emplace_back(std::move(builder).finish(has_failed));
    const bool uses_rows = moves_rows(statement) || statement[0].is_any({"copy", "load", "merge"});
    if (uses_rows && !is_sqlite && !has_failed && effects.gap.empty() && uses_unknown_table(effects, session)) {
      effects.gap = gap_kind::unknown_table;
    }
  }
  if (has_failed && !may_stop_midway) session.undo_to(undo_length);
  return all;
}

Effects QueryReader::contents_of(const Name& view, Engine engine) {
  Session session{
      .dialect = {engine}, .shared = &catalog_, .database = engine == Engine::mysql ? view.schema : view.realm};
  EffectsBuilder builder;
  Analyser(session, builder, "").fill_view(view);
  session.undo_to(0);
  return std::move(builder).finish(false);
}

}  // namespace backtrail::lineage
