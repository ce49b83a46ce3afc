#include "analysis/deeds/deeds.h"

#include <algorithm>
#include <map>
#include <set>

#include "analysis/lineage/analyser.h"
#include "analysis/lineage/redis.h"
#include "analysis/lineage/steps.h"
#include "analysis/lineage/translation.h"
#include "base/text.h"

namespace backtrail::lineage {
namespace {

using event::Engine;
using Tables = std::set<std::string>;

const std::string unknown_kind = "unknown";
const std::string any_table = "*";

/// The statements that hold no others, so that even one that cannot be parsed does only what its first word says.
constexpr std::string_view plain_verbs =
    " select insert replace update delete truncate drop rename grant revoke show describe desc use begin start commit"
    " rollback savepoint release lock unlock flush kill shutdown pragma vacuum reindex attach detach optimize check"
    " checksum repair load handler ";
/// Functions that run the SQL that they are given.
constexpr std::string_view evaluators =
    " query_to_xml query_to_xml_and_xmlschema ts_stat ts_rewrite crosstab dblink dblink_exec dblink_open"
    " dblink_send_query table_to_xml table_to_xml_and_xmlschema schema_to_xml schema_to_xml_and_xmlschema"
    " database_to_xml database_to_xml_and_xmlschema ";

Tables identifiers_in(Phrase phrase) {
  Tables names;
  for (const Token& token : phrase) {
    if (token.is_identifier() || token.kind == Token::Kind::string) names.insert(lower_case(token.text));
  }
  return names;
}

/// Within brackets too.
bool has_word(Phrase phrase, std::string_view word) {
  return std::ranges::any_of(phrase, [&](const Token& token) { return token.is(word); });
}

/// Reads one statement.
class DeedFinder {
 public:
  explicit DeedFinder(Dialect dialect) : dialect_(dialect) {}

  /// One that `may_be_misread` counts for nothing unless it can be parsed.
  std::map<std::string, Tables> read(Phrase statement, bool may_be_misread) && {
    const Steps steps = parse_statements(statement, dialect_);
    statement.skip_any({"("});
    const std::string verb = statement[0].kind == Token::Kind::word ? statement[0].text : unknown_kind;
    const bool is_readable = std::ranges::count(statement, Token::Kind::unreadable, &Token::kind) == 0;
    if (is_readable && std::ranges::all_of(steps, &Step::is_parsed)) {
      for (const Step& step : steps) walk(*step.statement, verb, {});
    } else if (may_be_misread) {
      return {};
    } else if (is_readable && dialect_.engine != Engine::postgres && is_listed(verb, plain_verbs) &&
               !has_word(statement, ";")) {
      found_[verb] =
          verb == "drop" && statement.has({"database", "schema"}) ? Tables{any_table} : identifiers_in(statement);
      if (has_word(statement, "select")) found_["select"] = found_[verb];
    } else {
      add_unknown();
    }
    if (dialect_.engine != Engine::postgres) add_untranslated(verb, statement);
    if (found_.empty() || is_listed(verb, " call do execute prepare explain set ")) found_[verb];
    return std::move(found_);
  }

 private:
  void add_unknown() { found_[unknown_kind] = {any_table}; }

  /// A translation keeps only what moves data.
  void add_untranslated(const std::string& verb, Phrase statement) {
    const bool replaces = verb == "replace" || (statement[1].is("or") && statement[2].is("replace"));
    if (replaces && verb != "create") {
      const Tables tables = found_[verb == "update" || !found_.contains("insert") ? verb : "insert"];
      found_["replace"] = found_["delete"] = tables;
    } else if (replaces && statement.has({"table", "database", "schema"})) {
      found_["drop"] = statement.has({"table"}) ? found_["create"] : Tables{any_table};
    }
    if (verb == "explain" && statement[1].is("analyze")) add_unknown();
    // A routine's or a trigger's body is there, and nothing else of these.
    if (is_listed(verb, " grant revoke lock optimize repair check ") || (verb == "alter" && found_[verb].empty())) {
      found_[verb] = identifiers_in(statement);
    }
    if (verb == "alter" && statement.has({"truncate"})) found_["truncate"] = found_[verb];
    if (verb == "set" && statement[1].is("statement")) add_unknown();
    if (verb == "vacuum" && statement.has({"into"})) found_["select"] = {any_table};
  }

  static std::string kind_of(const Syntax& node, const std::string& outer) {
    static const std::map<std::string, std::string> kinds{
        {"SelectStmt", "select"},     {"InsertStmt", "insert"}, {"UpdateStmt", "update"},
        {"DeleteStmt", "delete"},     {"MergeStmt", "merge"},   {"DropStmt", "drop"},
        {"TruncateStmt", "truncate"}, {"CopyStmt", "copy"},     {"AlterTableStmt", "alter"},
        {"RenameStmt", "alter"},      {"CreateStmt", "create"}, {"CreateTableAsStmt", "create"},
        {"GrantStmt", "grant"},       {"CallStmt", "call"},     {"DropdbStmt", "drop"},
        {"DropOwnedStmt", "drop"},    {"ViewStmt", "create"},   {"IndexStmt", "create"}};
    if (node.type == "GrantStmt" && !node["is_grant"]) return "revoke";
    const auto known = kinds.find(node.type);
    return known == kinds.end() ? outer : known->second;
  }

  /// `aliases` are the names that a WITH has given.
  void walk(const Syntax& node, const std::string& outer, Tables aliases) {
    const std::string kind = kind_of(node, outer);
    const Syntax& with = node["withClause"];
    for (const Syntax& part : with["ctes"]) {
      if (with["recursive"]) aliases.insert(part["ctename"].text);
      walk(part["ctequery"], "select", aliases);
      aliases.insert(part["ctename"].text);
    }
    if (node["relname"] && (kind != "select" || node["schemaname"] || !aliases.contains(node["relname"].text))) {
      add(kind, node["relname"].text);
    }
    if (node.type.ends_with("Stmt") && !node["valuesLists"]) found_[kind];
    add_implied(node);
    const bool changes_rows = is_listed(node.type, " InsertStmt UpdateStmt DeleteStmt MergeStmt ");
    for (const Syntax& child : node) {
      if (child.key == "withClause") continue;
      const bool is_source = changes_rows && child.key != "relation";
      walk(child, child.key == "intoClause" ? "create" : is_source ? "select" : kind, aliases);
    }
    if (node["relation"]["relname"].text == marker::joined)
      found_[kind].insert(found_["select"].begin(), found_["select"].end());
  }

  void add(const std::string& kind, const std::string& table) {
    if (table != marker::joined) found_[kind].insert(lower_case(table));
  }

  /// What a node does beside its own kind.
  void add_implied(const Syntax& node) {
    const std::string& table = node["relation"]["relname"].text;
    if (node.type == "CopyStmt" && !table.empty()) add(node["is_from"] ? "insert" : "select", table);
    if (node["onConflictClause"]["action"].text == "ONCONFLICT_UPDATE") add("update", table);
    if (node["returningList"]) add("select", table);
    for (const Syntax& clause : node["mergeWhenClauses"]) {
      const std::string& command = clause["commandType"].text;
      if (command != "CMD_NOTHING") add(lower_case(command.substr(command.find('_') + 1)), table);
    }
    if (node.type == "TruncateStmt" && node["behavior"].text == "DROP_CASCADE") add("truncate", any_table);
    if (node.type == "DropdbStmt" || node.type == "DropOwnedStmt") add("drop", any_table);
    if (node.type == "DropStmt") add_dropped(node);
    if (node.type == "FuncCall") add_call(node);
    if (node.type == "DoStmt") add_body(node["args"]);
    if (node.type == "CreateFunctionStmt") add_body(node["options"]);
  }

  void add_dropped(const Syntax& drop) {
    const std::string& type = drop["removeType"].text;
    if (type == "OBJECT_SCHEMA") return add("drop", any_table);
    if (!is_listed(type, " OBJECT_TABLE OBJECT_VIEW OBJECT_MATVIEW OBJECT_FOREIGN_TABLE ")) return;
    for (const Syntax& name : drop["objects"]) add("drop", name.at(name.size() - 1).text);
  }

  void add_call(const Syntax& call) {
    const std::string& name = call["funcname"].at(call["funcname"].size() - 1).text;
    if (name == marker::dynamic || name == marker::unparsed_change || is_listed(name, evaluators)) add_unknown();
    if (name == marker::unparsed_query) add("select", any_table);
  }

  /// A routine is judged when it is made, since a call shows nothing of what it does.
  void add_body(const Syntax& options) {
    constexpr size_t deepest = 8;
    std::string body;
    std::string language = "plpgsql";
    for (const Syntax& option : options) {
      const Syntax& value = option["arg"];
      if (option["defname"].text == "language") language = lower_case(value.text);
      if (option["defname"].text == "as") body = value.type == "List" ? value.at(0).text : value.text;
    }
    if ((language != "plpgsql" && language != "sql") || depth_ == deepest) return add_unknown();
    const std::vector<Token> tokens = tokenize(body, dialect_);
    ++depth_;
    for (const Step& step :
         language == "sql" ? parse_statements(Phrase(tokens), dialect_) : parse_body(Phrase(tokens), dialect_)) {
      step.is_parsed ? walk(*step.statement, "other", {}) : add_unknown();
    }
    --depth_;
  }

  Dialect dialect_;
  std::map<std::string, Tables> found_;
  size_t depth_ = 0;
};

/// From a statement with a body on, the semicolons do not tell where one ends.
std::vector<Phrase> statements_in(Phrase text, Engine engine) {
  std::vector<Phrase> statements;
  for (const Phrase statement : text.split(";")) {
    Phrase head = statement;
    const bool makes_routine =
        head.accept("create") && (take_modifiers(head), head[0].is_any({"trigger", "function", "procedure", "event"}));
    const bool is_compound =
        engine == Engine::mysql && (statement[0].is_any({"if", "while", "for", "repeat", "loop", "case"}) ||
                                    (statement[0].is("begin") && statement[1].is("not")));
    if (!is_compound && !(makes_routine && statement.has({"begin"}))) {
      statements.push_back(statement);
      continue;
    }
    statements.emplace_back(std::span<const Token>(statement.begin(), text.end()));
    break;
  }
  return statements;
}

/// A reading that is not the usual one mostly makes nonsense of a string. But MySQL runs what precedes nonsense.
void add_sql(std::string_view text, Dialect dialect, std::vector<Deed>& deeds) {
  const bool is_usual = !dialect.has_ansi_quotes && !dialect.inverts_backslash;
  const std::vector<Token> tokens = tokenize(text, dialect);
  const size_t known = deeds.size();
  for (const Phrase statement : statements_in(Phrase(tokens), dialect.engine)) {
    const bool could_run = dialect.engine == Engine::mysql && statement.begin() != Phrase(tokens).begin() &&
                           is_listed(statement[0].text, std::string(plain_verbs) +
                                                            "with execute prepare call do set create alter analyze ");
    const std::string source(statement[0].source.begin(), statement[statement.size() - 1].source.end());
    for (const auto& [kind, tables] : DeedFinder(dialect).read(statement, !is_usual && !could_run)) {
      Deed deed{kind, {tables.begin(), tables.end()}, source};
      const auto is_same = [&](const Deed& other) { return other.kind == deed.kind && other.tables == deed.tables; };
      if (std::ranges::none_of(std::span(deeds).first(known), is_same)) deeds.push_back(std::move(deed));
    }
  }
}

/// Settings that the gateway may not know of change where a string ends.
void add_readings(std::string_view text, Engine engine, std::vector<Deed>& deeds) {
  const bool has_backslash = engine != Engine::sqlite && text.find('\\') != std::string_view::npos;
  add_sql(text, {engine}, deeds);
  if (has_backslash) add_sql(text, {engine, false, true}, deeds);
  if (engine == Engine::mysql && text.find('"') != std::string_view::npos) add_sql(text, {engine, true, false}, deeds);
}

/// Makes plain comments of those that some servers run and others skip. Returns their openings.
std::set<std::string> disarm_comments(std::string& text) {
  constexpr std::string_view common_ground = "50700";  // MySQL and MariaDB both run what asks for less.
  std::set<std::string> openings;
  for (size_t at = text.find("/*"); at != std::string::npos; at = text.find("/*", at + 1)) {
    const size_t mark = at + (text.compare(at + 2, 1, "M") == 0 ? 3 : 2);
    if (text.compare(mark, 1, "!") != 0) continue;
    const std::string version = text.substr(mark + 1, text.find_first_not_of("0123456789", mark + 1) - mark - 1);
    const bool is_old = version.empty() || (version.size() == common_ground.size() && version < common_ground);
    if (is_old && mark == at + 2) continue;
    openings.insert(text.substr(at, mark - at) + version);
    text[mark] = ' ';
  }
  return openings;
}

/// A script is read only as far as lineage can vouch that its calls are plain ones.
std::vector<Deed> redis_deeds(const event::Query& query) {
  if (query.parameters.empty()) return {{unknown_kind, {any_table}, query.text}};
  std::map<std::string, std::string> scripts;
  const Effects effects = redis_effects(query, scripts);
  Deed deed{lower_case(query.parameters.at(0).value_or("")), {}, query.text};
  for (const Name& key : effects.tables) deed.tables.push_back(key.table);
  if (!effects.gap.empty() || is_listed(deed.kind, " flushall flushdb swapdb migrate ")) deed.tables = {any_table};
  if (!deed.kind.starts_with("eval") && !deed.kind.starts_with("fcall")) return {deed};
  std::vector<Deed> deeds{deed};
  if (!effects.gap.empty()) deeds.push_back({unknown_kind, {any_table}, query.text});
  std::string script =
      effects.gap.empty() && query.parameters.size() > 1 ? lower_case(query.parameters[1].value_or("")) : "";
  std::erase(script, ' ');
  constexpr std::string_view call = "call(";
  for (size_t place = script.find(call); place != std::string::npos; place = script.find(call, place + 1)) {
    const std::string rest = script.substr(std::min(place + call.size() + 1, script.size()));
    deeds.push_back({rest.substr(0, rest.find_first_of("'\"")), deed.tables, query.text});
  }
  return deeds;
}

}  // namespace

std::vector<Deed> deeds_of(const event::Query& query) {
  if (query.is_cut) return {{unknown_kind, {any_table}, "something that cannot be read"}};
  if (query.engine == Engine::redis) return redis_deeds(query);
  std::vector<Deed> deeds;
  add_readings(query.text, query.engine, deeds);
  std::string disarmed = query.engine == Engine::mysql ? query.text : "";
  const size_t doubts = disarm_comments(disarmed).size();
  if (doubts > 0) add_readings(disarmed, query.engine, deeds);
  if (doubts > 1) deeds.push_back({unknown_kind, {any_table}, query.text});
  return deeds;
}

void add_hidden_deeds(const std::vector<Effects>& steps, const std::string& text, std::vector<Deed>& deeds) {
  const auto moves_rows = [](const Deed& deed) {
    return is_listed(deed.kind, " select insert update delete truncate call execute ");
  };
  if (std::ranges::none_of(deeds, moves_rows)) return;
  Tables named;
  Tables emptied;
  for (const Deed& deed : deeds) {
    if (deed.kind != "select") named.insert(deed.tables.begin(), deed.tables.end());
    if (is_listed(deed.kind, " delete truncate drop alter create "))
      emptied.insert(deed.tables.begin(), deed.tables.end());
  }
  std::map<std::string, Tables> hidden;
  for (const Effects& effects : steps) {
    if (effects.gap == gap_kind::dynamic) hidden[unknown_kind] = {any_table};
    for (const Transfer& transfer : effects.transfers) {
      for (const auto& [cells, changes_rows] : transfer.writes) {
        const std::string table = lower_case(cells.name.table);
        if (cells.name.holder != Holder::table || (!changes_rows && cells.column != row_set)) continue;
        const bool removes = transfer.removes && !changes_rows;
        if ((removes ? emptied : named).contains(table)) continue;
        hidden[removes ? "delete" : changes_rows ? "update" : "insert"].insert(table);
      }
    }
  }
  if (emptied.contains(any_table)) return;
  for (const auto& [kind, tables] : hidden) deeds.push_back({kind, {tables.begin(), tables.end()}, text});
}

}  // namespace backtrail::lineage
