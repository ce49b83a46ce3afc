#include <fmt/core.h>

#include "analysis/lineage/syntax.h"
#include "analysis/lineage/translation.h"
#include "base/text.h"

namespace backtrail::lineage {
namespace {

using event::Engine;

/// Changes the catalog, and no table.
constexpr std::string_view other_definition = "comment on schema main is ''";

void add_item(std::string& list, const std::string& item) {
  if (!item.empty()) list += (list.empty() ? "" : ", ") + item;
}

std::string names(Phrase list) {
  std::string text;
  for (Phrase item : list.split(",")) add_item(text, translate_name(item.take_name()));
  return text;
}

/// One expression that cannot be parsed must not cost the whole definition.
std::string expression(Phrase phrase, Dialect dialect) {
  const std::string text = '(' + translate(phrase, dialect) + ')';
  return parse_postgres("select " + text) ? text : '(' + unparsed(phrase, marker::unparsed_query) + ')';
}

/// From REFERENCES on.
std::string reference(Phrase rest) {
  if (!rest.accept("references")) return "";
  std::string text = " references " + translate_name(rest.take_name());
  if (rest[0].is("(")) text += '(' + names(rest.take_group()) + ')';
  while (rest.accept("on")) {
    const std::string& event = rest.take().text;
    if (rest.accept("cascade")) text += fmt::format(" on {} cascade", event);
    if (rest.accept("set")) text += fmt::format(" on {} set null", event);
    rest.take_until({"on"});
  }
  return text;
}

/// Types matter only for whether their values can identify rows.
std::string type_of(Phrase rest, Dialect dialect) {
  const Token& type = rest.take();
  if (type.is_any({"int", "integer", "bigint", "smallint", "mediumint", "tinyint", "serial"})) return "int8";
  if (dialect.engine == Engine::sqlite || type.is_any({"text", "mediumtext", "longtext"})) return "text";
  if (type.is_any({"char", "varchar"}) && rest[0].is("(")) return fmt::format("varchar({})", rest[1].text);
  return "bytea";
}

std::string column(Phrase rest, Dialect dialect) {
  std::string text = translate_name(rest.take(1));
  text += ' ' + type_of(rest, dialect);
  if (Phrase value = rest.from({"as"}); value.accept("as")) {
    text += " generated always as " + expression(value.take_group(), dialect) + " stored";
  } else if (value = rest.from({"default"}); value.accept("default") && !value[0].is("null")) {
    text += " default " + (value[0].is("(") ? expression(value.take_group(), dialect) : "0");
  }
  return text + reference(rest.from({"references"}));
}

/// A column or a foreign key. Other constraints move no data.
std::string element(Phrase rest, Dialect dialect) {
  if (rest.accept("constraint") && !rest[0].is_any({"foreign", "primary", "unique", "check"})) rest.take();
  if (rest.accept({"foreign", "key"})) {
    return fmt::format("foreign key ({}){}", names(rest.from({"("}).take_group()),
                       reference(rest.from({"references"})));
  }
  const bool is_index = dialect.engine == Engine::mysql && (rest[0].is_any({"key", "index", "fulltext", "spatial"}) ||
                                                            (rest[0].is("period") && rest[1].is("for")));
  if (is_index || rest[0].is_any({"primary", "unique", "check"})) return "";
  return rest.accept("like") ? "like " + translate_name(rest) : column(rest, dialect);
}

std::string create_table(const std::string& head, Phrase rest, Dialect dialect) {
  if (rest.accept("like")) return fmt::format("{} (like {})", head, translate_name(rest));
  if (rest.accept("using")) {
    std::string words = "\"?\" text";
    for (const Token& token : rest) {
      if (token.kind != Token::Kind::symbol) add_item(words, quoted_name(lower_case(token.text)) + " text");
    }
    return fmt::format("{} ({}) using {}", head, words, quoted_name(marker::virtual_table));
  }
  std::string elements;
  if (!rest[1].is("select")) {
    for (const Phrase item : rest.take_group().split(",")) add_item(elements, element(item, dialect));
  }
  Phrase query = rest.from({"as", "select"});
  if (query.empty() && rest[1].is("select")) query = rest;
  query.accept("as");
  if (query.empty()) return fmt::format("{} ({})", head, elements);
  const std::string rows = translate(query, dialect);
  if (elements.empty()) return fmt::format("{} as {}", head, rows);
  // MySQL takes both, and makes more columns than either names.
  return fmt::format("{} as select r as \"*\" from ({}) as r", head, rows);
}

std::string routine(std::string_view name, std::string_view parameters, const std::string& body) {
  return fmt::format("create or replace function {}({}) returns void language plpgsql as {};", name, parameters,
                     quoted_text(body));
}

std::string create_routine(const std::string& name, Phrase rest) {
  std::string parameters;
  for (Phrase item : rest.take_group().split(",")) {
    const bool is_output = item.skip_any({"out", "inout"});
    item.accept("in");
    add_item(parameters, fmt::format("{}{} text", is_output ? "inout " : "", translate_name(item.take(1))));
  }
  while (rest.accept({"character", "set"}) || rest.accept({"reads", "sql"}) ||
         !(rest.empty() || rest[0].is_any({"begin", "return", "select", "insert", "replace", "update", "delete", "set",
                                           "call", "if", "with", "while", "truncate", "create", "drop", "execute"}))) {
    rest.take();
  }
  return routine(name, parameters, rest.source());
}

/// Its body becomes a function of its own.
std::string create_trigger(Phrase name, Phrase rest, Dialect dialect) {
  const std::string timing = rest.accept({"instead", "of"}) ? "instead of" : rest.accept("after") ? "after" : "before";
  rest.accept("before");
  std::string event = rest.take().text;
  if (rest.accept("of")) event += " of " + names(rest.take_until({"on"}));
  rest.accept("on");
  const Phrase table = rest.take_name();
  rest.accept({"for", "each", "row"});
  if (rest[0].is_any({"follows", "precedes"})) rest.take(2);
  const std::string condition = rest.accept("when") ? "when " + expression(rest.take_until({"begin"}), dialect) : "";

  const std::string schema = translate_name(name.take(name.size() - 1));
  const std::string function = schema + quoted_name("trigger " + name[0].text);
  return routine(function, "", rest.source()) +
         fmt::format("create trigger {} {} {} on {}{} for each row {} execute function {}()", translate_name(name),
                     timing, event, table.size() == 1 ? schema : "", translate_name(table), condition, function);
}

std::string create(Phrase rest, Dialect dialect) {
  const Phrase modifiers = take_modifiers(rest);
  const std::string_view temporary = modifiers.has({"temp", "temporary"}) ? "temp" : "";
  const Token& kind = rest.take();
  const std::string_view unless_there = rest.accept({"if", "not", "exists"}) ? "if not exists" : "";
  const Phrase name = rest.take_name();
  const std::string target = translate_name(name);
  if (kind.is("table")) {
    return create_table(fmt::format("create {} table {} {}", temporary, unless_there, target), rest, dialect);
  }
  if (kind.is("view")) {
    const std::string columns = rest[0].is("(") ? '(' + names(rest.take_group()) + ')' : "";
    rest.accept("as");
    if (rest[rest.size() - 1].is("option")) rest = rest.take(rest.size() - (rest[rest.size() - 3].is("with") ? 3 : 4));
    return fmt::format("create {} {} view {} {} as {}", unless_there.empty() ? "or replace" : "", temporary, target,
                       columns, translate(rest, dialect));
  }
  if (kind.is("trigger")) return create_trigger(name, rest, dialect);
  if (kind.is_any({"function", "procedure"})) return create_routine(target, rest);
  if (kind.is("event")) return fmt::format("select {}()", quoted_name(marker::dynamic));
  return std::string(other_definition);
}

/// PostgreSQL takes no qualifier there, so it goes into the name.
std::string rename_table(const std::string& table, Phrase to) {
  const std::string name = to.size() == 1 ? to[0].text : to[0].text + marker::qualifier + to[2].text;
  return fmt::format("alter table {} rename to {};", table, quoted_name(name));
}

std::string alteration(const std::string& table, Phrase rest, Dialect dialect) {
  const std::string head = "alter table " + table;
  const Token& verb = rest.take();
  const bool is_index = dialect.engine == Engine::mysql && rest[0].is_any({"index", "key", "primary", "partition"});
  if (verb.is("exchange")) return "?";
  if (is_index || (verb.is("drop") && rest[0].is_any({"foreign", "constraint", "check"}))) return "";
  const bool is_column = rest.accept("column");
  if (!rest.accept({"if", "exists"})) rest.accept({"if", "not", "exists"});
  if (verb.is("add")) {
    std::string text;
    for (const Phrase item : (rest[0].is("(") ? rest.take_group() : rest).split(",")) {
      if (const std::string added = element(item, dialect); !added.empty())
        text += fmt::format("{} add {};", head, added);
    }
    return text;
  }
  if (verb.is("rename") && !is_column && (rest.skip_any({"to", "as"}) || !rest[1].is("to"))) {
    return rename_table(table, rest);
  }
  const std::string name = translate_name(rest.take(1));
  if (verb.is("drop")) return fmt::format("{} drop column {};", head, name);
  if (verb.is("alter")) return fmt::format("{} alter column {} set default 0;", head, name);
  if (verb.is("modify")) return fmt::format("{} alter column {} type {};", head, name, type_of(rest, dialect));
  if (!verb.is_any({"rename", "change"})) return "";
  rest.accept("to");
  const std::string new_name = translate_name(rest.take(1));
  return new_name == name ? "" : fmt::format("{} rename column {} to {};", head, name, new_name);
}

std::string alter(Phrase rest, Dialect dialect) {
  const Phrase whole = rest;
  take_modifiers(rest);
  if (rest[0].is_any({"view", "event"})) return create(whole, dialect);
  if (!rest.accept("table")) return std::string(other_definition);
  rest.accept({"if", "exists"});
  const std::string table = translate_name(rest.take_name());
  std::string text;
  for (const Phrase item : rest.split(",")) text += alteration(table, item, dialect);
  return text.empty() ? std::string(other_definition) : text;
}

std::string rename(Phrase rest) {
  if (!rest.skip_any({"table", "tables"})) return std::string(other_definition);
  rest.accept({"if", "exists"});
  std::string text;
  for (Phrase item : rest.split(",")) {
    const std::string from = translate_name(item.take_name());
    item.accept("to");
    text += rename_table(from, item);
  }
  return text;
}

std::string drop(Phrase rest) {
  rest.accept("temporary");
  const Token& kind = rest.take();
  rest.accept({"if", "exists"});
  if (kind.is_any({"table", "tables", "view"})) return "drop table " + names(rest);
  if (kind.is_any({"function", "procedure"})) return "drop function " + names(rest);
  if (kind.is_any({"database", "schema"})) return "drop schema " + names(rest);
  if (!kind.is("trigger")) return std::string(other_definition);
  const std::string schema = translate_name(rest.take(rest.size() - 1));
  return fmt::format("drop trigger {} on {}{}", translate_name(rest), schema, quoted_name(marker::joined));
}

}  // namespace

Phrase take_modifiers(Phrase& statement) {
  return statement.take_until({"table", "view", "trigger", "function", "procedure", "event", "index", "database",
                               "schema", "user", "role", "sequence"});
}

std::string translate_definition(Phrase statement, Dialect dialect) {
  const Token& verb = statement.take();
  if (verb.is("create")) return create(statement, dialect);
  if (verb.is("alter")) return alter(statement, dialect);
  if (verb.is("rename")) return rename(statement);
  if (verb.is("drop")) return drop(statement);
  statement.accept("table");
  return "truncate " + translate_name(statement.take_name());
}

}  // namespace backtrail::lineage
