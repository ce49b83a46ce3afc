#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "analysis/lineage/syntax.h"
#include "analysis/lineage/translation.h"
#include "base/text.h"

namespace backtrail::lineage {
namespace {

using event::Engine;
using Kind = Token::Kind;

/// Every other word is quoted, since PostgreSQL reserves some that the others leave free.
constexpr std::string_view keywords =
    " all and as asc between by case default delete desc distinct else escape except exists false from group having in"
    " insert intersect into is isnull like limit natural not notnull null on or order over partition recursive"
    " returning select set table then true union update using values when where with current_date current_time"
    " current_timestamp ";
constexpr std::string_view window_keywords =
    " rows range groups unbounded preceding following current row exclude no others ties ";
constexpr std::string_view meaningless =
    " sql_calc_found_rows sql_no_cache sql_cache sql_small_result sql_big_result sql_buffer_result high_priority"
    " distinctrow binary leading trailing both outer inner cross materialized _binary _utf8 _utf8mb4 _latin1 ";
constexpr std::string_view units =
    " microsecond second minute hour day week month quarter year year_month day_hour day_minute day_second hour_minute"
    " hour_second minute_second ";
constexpr std::string_view idle_statements =
    " use begin start end commit lock unlock flush analyze optimize check repair reindex attach detach release kill"
    " reset deallocate help xa ";

bool starts_query(Phrase phrase) {
  phrase.skip_any({"("});
  return phrase[0].is_any({"select", "with", "values"});
}

/// Rewrites one level of brackets.
class Rewriter {
 public:
  enum class Place { query, arguments, window, tables };

  Rewriter(Phrase phrase, Dialect dialect, Place place)
      : rest_(phrase), dialect_(dialect), place_(place), is_in_from_(place == Place::tables) {}

  std::string run() {
    while (!rest_.empty()) {
      if (skip_meaningless()) continue;
      const Token& token = rest_[0];
      text_ += (token.is("(") ? group() : next()) + ' ';
      previous_ = &token;
    }
    return std::move(text_);
  }

 private:
  bool is_mysql() const { return dialect_.engine == Engine::mysql; }
  bool follows(Phrase::Words words) const { return previous_ != nullptr && previous_->is_any(words); }

  bool skip_meaningless() {
    if (rest_[0].kind != Kind::word || follows({"."}) || rest_[1].is(".")) return false;
    if (rest_[0].is_any({"use", "force", "ignore"}) && rest_[1].is_any({"index", "key"})) {
      rest_.take_until({"("});
      rest_.take_group();
    } else if (place_ == Place::query && (rest_.accept({"for", "update"}) || rest_.accept({"for", "share"}))) {
      rest_.skip_any({"nowait", "skip", "locked"});
    } else if (rest_[0].is("in") && rest_[1].is_any({"boolean", "natural"})) {
      rest_ = {};
    } else if (rest_.accept("collate") || rest_.accept({"indexed", "by"}) || is_listed(rest_[0].text, meaningless) ||
               (rest_[0].is_any({"left", "right", "full"}) && rest_[1].is_any({"join", "outer"})) ||
               (rest_[0].is("straight_join") && !is_in_from_) ||
               (rest_[0].is_any({"date", "time", "timestamp"}) && rest_[1].kind == Kind::string)) {
      rest_.take();
    } else {
      return rest_.accept({"lock", "in", "share", "mode"}) || rest_.accept({"with", "rollup"}) ||
             rest_.accept({"not", "indexed"}) || rest_.accept({"not", "materialized"}) ||
             rest_.accept({"from", "dual"}) || rest_.accept({"nulls", "first"}) || rest_.accept({"nulls", "last"});
    }
    return true;
  }

  std::string group() {
    const bool is_table = is_in_from_ && (previous_ == nullptr || follows({"from", "join", ","}));
    const bool is_call = previous_ != nullptr && previous_->is_identifier() && !is_listed(previous_->text, keywords);
    Phrase inside = rest_.take_group();
    Place place = is_call && !inside[0].is("where") ? Place::arguments : Place::query;
    if (follows({"over"}) || (follows({"as"}) && is_in_window_)) place = Place::window;
    if (is_table) place = Place::tables;
    if (starts_query(inside)) place = Place::query;
    if (follows({"cast", "convert"})) inside = inside.take_until({"as", "using", ","});
    if (follows({"extract", "timestampdiff", "timestampadd"})) inside.take(2);
    std::string text = '(' + Rewriter(inside, dialect_, place).run() + ')';
    if (place == Place::query && is_call && !is_table && inside[0].is("select") && !follows({"any", "some"})) {
      return '(' + text + ')';
    }
    const bool has_alias = rest_[0].is("as") || rest_[0].kind == Kind::name || is_plain_word(rest_[0]);
    if (is_table && place == Place::query && !has_alias) text += " as \"?\"";
    return text;
  }

  static bool is_plain_word(const Token& token) {
    return token.kind == Kind::word && !is_listed(token.text, keywords) &&
           !token.is_any({"join", "left", "right", "full", "inner", "cross", "window"});
  }

  std::string next() {
    const Token& token = rest_.take();
    if (token.kind == Kind::symbol) return symbol(token);
    const bool is_name = follows({"as"}) || (is_in_from_ && follows({"from", "join"}));
    if (token.kind == Kind::string && is_name) return quoted_name(lower_case(token.text));
    if (token.kind != Kind::word) return spelled(token);
    if (follows({"."}) || rest_[0].is(".")) return quoted_name(token.text);
    if (token.is_any({"join", "straight_join"})) return join();
    if (token.is("from")) is_in_from_ = place_ != Place::arguments;
    if (token.is_any({"select", "where", "group", "order", "limit", "having", "set", "returning"})) is_in_from_ = false;
    if (token.is_any({"select", "limit", "returning"})) is_in_limit_ = token.is("limit");
    if (std::optional<std::string> text = word_operator(token)) return *text;
    return is_keyword(token) ? token.text : quoted_name(token.text);
  }

  bool is_keyword(const Token& word) {
    if (word.is("case")) ++open_cases_;
    if (word.is("end") && open_cases_ > 0) return open_cases_-- > 0;
    if (word.is("window") && rest_[1].is("as")) return is_in_window_ = true;
    if (word.is("offset")) return is_in_limit_;
    if (word.is_any({"any", "some", "filter"})) return rest_[0].is("(");
    if ((word.is_any({"isnull", "insert"}) || word.text.starts_with("current_")) && rest_[0].is("(")) return false;
    if (word.is("conflict")) return follows({"on"});
    if (word.is("do")) return rest_[0].is_any({"nothing", "update"});
    if (word.is("nothing")) return follows({"do"});
    return is_listed(word.text, keywords) || (place_ == Place::window && is_listed(word.text, window_keywords));
  }

  std::optional<std::string> word_operator(const Token& word) {
    const bool is_call = rest_[0].is("(");
    if (place_ == Place::arguments && word.is_any({"from", "for", "separator", "in"}) && !is_call &&
        !follows({"distinct"})) {
      return previous_ == nullptr ? "" : ",";
    }
    if (word.is_any({"regexp", "rlike", "glob", "match"}) && (!is_call || follows({"not"}))) return "like";
    if (word.is("against") || (is_mysql() && word.is_any({"div", "mod"}) && !is_call)) return "+";
    if (is_mysql() && word.is("xor")) return "or";
    if (is_mysql() && word.is("interval")) {
      awaits_unit_ = true;
      if (!is_call) return "";
    }
    if (is_listed(word.text, units) && awaits_unit_ && ends_operand(*previous_) && !follows({"interval"})) {
      awaits_unit_ = false;
      return "";
    }
    if (word.is("values") && is_call && is_mysql() && rest_[2].is(")") &&
        (is_plain_word(rest_[1]) || rest_[1].kind == Kind::name)) {
      return "excluded." + translate_name(rest_.take_group());
    }
    if (word.is("is")) {
      rest_.accept("not");
      return rest_[0].is_any({"null", "true", "false", "distinct"}) ? "is" : "is distinct from";
    }
    if (word.is("in") && rest_[0].is_identifier())
      return fmt::format("in (table {})", translate_name(rest_.take_name()));
    return std::nullopt;
  }

  static bool ends_operand(const Token& token) {
    return token.is(")") || is_plain_word(token) || (token.kind != Kind::word && token.kind != Kind::symbol);
  }

  std::string symbol(const Token& token) const {
    if (token.is("==")) return "=";
    if (token.is(":=")) return std::string(marker::assignment);
    if (token.is(",") && is_in_limit_) return "offset";
    if (token.is("||") && is_mysql()) return "or";
    return token.is("&&") ? "and" : token.text;
  }

  /// PostgreSQL wants a condition for every join but a cross join, and none for that.
  std::string join() const {
    const Phrase next = rest_.from({"on", "using", "join", "straight_join", ",", "where", "select"});
    const bool has_condition = next[0].is_any({"on", "using"}) && !next[1].is_any({"conflict", "duplicate"});
    return has_condition || follows({"natural"}) ? "join" : "cross join";
  }

  Phrase rest_;
  Dialect dialect_;
  Place place_;
  std::string text_;
  const Token* previous_ = nullptr;
  size_t open_cases_ = 0;
  bool is_in_from_;
  bool is_in_limit_ = false;
  bool is_in_window_ = false;
  bool awaits_unit_ = false;
};

std::string translate_tables(Phrase tables, Dialect dialect) {
  return Rewriter(tables, dialect, Rewriter::Place::tables).run();
}

/// Takes what may follow INSERT, UPDATE or DELETE. Returns whether it lets the statement pass over some rows.
bool take_options(Phrase& statement) {
  statement.skip_any({"low_priority", "high_priority", "delayed", "quick"});
  if (!statement.accept("or")) return statement.accept("ignore");
  return statement.take().is_any({"ignore", "fail"});
}

std::string assignments(Phrase list, Dialect dialect, bool keeps_qualifiers) {
  std::string text;
  for (Phrase item : list.split(",")) {
    const Phrase target = item.take_until({"=", ":="});
    item.take();
    const bool is_whole = keeps_qualifiers || target[0].is("(");
    text += fmt::format("{}{} = {}", text.empty() ? "" : ", ",
                        is_whole ? translate(target, dialect) : quoted_name(target[target.size() - 1].text),
                        translate(item, dialect));
  }
  return text;
}

/// What follows the tables of an UPDATE or DELETE. A limit becomes a condition.
std::string conditions(Phrase rest, Dialect dialect, bool may_skip_rows) {
  std::string where = rest.accept("where") ? translate(rest.take_until({"order", "limit", "returning"}), dialect) : "";
  const Phrase returning = rest.from({"returning"}).take_until({"order", "limit"});
  if (may_skip_rows || rest.has({"limit"})) {
    const Phrase order = rest.from({"order"}).take_until({"limit", "returning"});
    where = fmt::format("({}) and some_rows(0 {})", where.empty() ? "true" : where, translate(order, dialect));
  }
  return (where.empty() ? "" : "where " + where) + ' ' + translate(returning, dialect);
}

std::string inserted_rows(Phrase rows, Dialect dialect) {
  if (rows.accept("set")) {
    std::string columns;
    std::string values;
    for (Phrase item : rows.split(",")) {
      columns += (columns.empty() ? "" : ",") + translate_name(item.take_until({"=", ":="}));
      item.take();
      values += (values.empty() ? "" : ",") + translate(item, dialect);
    }
    return fmt::format("({}) values ({})", columns, values);
  }
  std::string columns;
  if (rows[0].is("(") && !starts_query(rows)) {
    for (const Phrase column : rows.take_group().split(",")) {
      columns += (columns.empty() ? "(" : ",") + quoted_name(lower_case(column[column.size() - 1].text));
    }
    if (!columns.empty()) columns += ')';
  }
  if (!rows.accept("values") && !rows.accept("value")) return columns + translate(rows, dialect);
  return rows[1].is(")") ? "default values" : columns + " values " + translate(rows, dialect);
}

std::string insert(Phrase rest, Dialect dialect) {
  take_options(rest);
  rest.accept("into");
  std::string table = translate_name(rest.take_name());
  if (rest.accept("as")) table += " as " + translate_name(rest.take(1));
  if (rest.accept("partition")) rest.take_group();
  Phrase upsert = rest.from({"duplicate"});
  const bool has_upsert = upsert.size() < rest.size() && upsert[1].is("key");
  if (!has_upsert) return fmt::format("insert into {} {}", table, inserted_rows(rest, dialect));
  Phrase rows = rest.take(rest.size() - upsert.size() - 1);
  if (rows[0].is_any({"values", "value"}) || rows.has({"values"})) rows = rows.take_until({"as"});
  upsert.take(3);
  const std::string changes = assignments(upsert.take_until({"returning"}), dialect, false);
  return fmt::format("insert into {} {} on conflict do update set {} {}", table, inserted_rows(rows, dialect), changes,
                     translate(upsert, dialect));
}

std::string update(Phrase rest, Dialect dialect) {
  const bool may_skip_rows = take_options(rest);
  const Phrase tables = rest.take_until({"set"});
  rest.take();
  const bool is_joined = tables.has({",", "join", "straight_join"});
  const std::string changes =
      assignments(rest.take_until({"from", "where", "order", "limit", "returning"}), dialect, is_joined);
  const std::string from = translate(rest.take_until({"where", "order", "limit", "returning"}), dialect);
  const std::string names = translate_tables(tables, dialect);
  return fmt::format("update {} set {} {} {}", is_joined ? quoted_name(marker::joined) : names, changes,
                     is_joined ? "from " + names : from, conditions(rest, dialect, may_skip_rows));
}

std::string remove(Phrase rest, Dialect dialect) {
  const bool may_skip_rows = take_options(rest);
  rest.accept("from");
  const Phrase targets = rest.take_until({"from", "using", "where", "order", "limit", "returning"});
  if (!rest.skip_any({"from", "using"})) {
    return fmt::format("delete from {} {}", translate_tables(targets, dialect),
                       conditions(rest, dialect, may_skip_rows));
  }
  const std::string tables = translate_tables(rest.take_until({"where"}), dialect);
  std::string text;
  for (const Phrase target : targets.split(",")) {
    const Token& alias = target[target.size() - (target[target.size() - 1].is("*") ? 3 : 1)];
    text += fmt::format("delete from {} as {} using {} {};", quoted_name(marker::joined), quoted_name(alias.text),
                        tables, translate(rest, dialect));
  }
  return text;
}

std::string load_data(Phrase rest) {
  const bool is_local = rest.take_until({"into"}).has({"local"});
  rest.accept({"into", "table"});
  const std::string table = translate_name(rest.take_name());
  if (rest.has({"set"}) && rest.from({"set"}).has({"="})) return "?";
  std::string columns;
  for (const Phrase column : rest.from({"("}).take_group().split(",")) {
    if (column[0].is_identifier()) columns += (columns.empty() ? "(" : ",") + quoted_name(column[0].text);
  }
  return fmt::format("copy {} {} from {}", table, columns.empty() ? "" : columns + ')', is_local ? "stdin" : "'file'");
}

std::string dynamic(Phrase arguments, Dialect dialect) {
  return fmt::format("select {}({})", quoted_name(marker::dynamic), translate(arguments, dialect));
}

/// Text that is given whole can be analysed like any other.
std::string statement_in(Phrase text, Dialect dialect) {
  if (text.size() != 1 || text[0].kind != Kind::string) return dynamic(text, dialect);
  const std::vector<Token> tokens = tokenize(text[0].text, dialect);
  const Phrase inner(tokens);
  const bool is_plain = inner[0].is_any({"select", "insert", "replace", "update", "delete", "with"});
  if (!is_plain || is_too_deep(inner) || (inner[0].is("select") && inner.has({"into"}))) return dynamic(text, dialect);
  return translate_statement(inner, dialect);
}

std::string execute(Phrase rest, Dialect dialect) {
  if (rest.accept("immediate")) return rest.has({"using"}) ? dynamic({}, dialect) : statement_in(rest, dialect);
  const std::string name = translate_name(rest.take(1));
  return rest.accept("using") ? fmt::format("execute {}({})", name, translate(rest, dialect)) : "execute " + name;
}

std::string pragma(Phrase rest) {
  const Phrase name = rest.take_name();
  const std::string& word = name[name.size() - 1].text;
  const bool is_stored = word == "user_version" || word == "application_id";
  if (is_stored && !rest.empty()) return "comment on schema main is ''";
  return is_stored || word.starts_with("table_") ? "table sqlite_master" : "";
}

}  // namespace

std::string translate(Phrase phrase, Dialect dialect) {
  if (dialect.engine != Engine::postgres) return Rewriter(phrase, dialect, Rewriter::Place::query).run();
  std::string text;
  for (const Token& token : phrase) text += spelled(token) + ' ';
  return text;
}

std::string translate_name(Phrase name) {
  std::string text;
  for (const Token& token : name) text += token.is(".") ? "." : quoted_name(lower_case(token.text));
  return text;
}

std::string translate_statement(Phrase statement, Dialect dialect) {
  if (dialect.engine == Engine::postgres) return translate(statement, dialect);
  Phrase rest = statement;
  std::string with;
  if (rest[0].is("with"))
    with = translate(rest.take_until({"select", "insert", "replace", "update", "delete"}), dialect);
  const Token& verb = rest.take();
  if (verb.is_any({"insert", "replace"})) return with + insert(rest, dialect);
  if (verb.is("update")) return with + update(rest, dialect);
  if (verb.is("delete")) return with + remove(rest, dialect);
  if (verb.is_any({"create", "alter", "rename", "drop", "truncate"})) return translate_definition(statement, dialect);
  if (verb.is("load") && rest[0].is_any({"data", "xml"})) return load_data(rest);
  if (verb.is("call")) {
    const std::string name = translate_name(rest.take_name());
    return fmt::format("call {}({})", name, translate(rest.take_group(), dialect));
  }
  if (verb.is("prepare")) {
    const std::string name = translate_name(rest.take(1));
    rest.accept("from");
    return fmt::format("prepare {} as {}", name, statement_in(rest, dialect));
  }
  if (verb.is("execute")) return execute(rest, dialect);
  if (verb.is("do")) return "select " + translate(rest, dialect);
  if (verb.is("savepoint")) return "savepoint " + translate_name(rest);
  if (verb.is("rollback"))
    return rest.has({"to"}) ? "rollback to " + quoted_name(rest[rest.size() - 1].text) : "rollback";
  if (verb.is("release")) return "release " + quoted_name(rest[rest.size() - 1].text);
  if (verb.is("vacuum"))
    return rest.has({"into"}) ? fmt::format("select {}()", quoted_name(marker::whole_database)) : "";
  if (verb.is("pragma")) return pragma(rest);
  if (verb.is("show") && rest.has({"variables"})) return "show all";
  if (verb.is_any({"show", "describe", "desc"})) return "table information_schema.tables";
  if (verb.is("analyze") && rest[0].is_any({"select", "update", "delete", "insert"})) return "?";
  if (verb.is_any({"grant", "revoke"})) return "comment on schema main is ''";
  if (verb.is("explain") || (verb.kind == Kind::word && is_listed(verb.text, idle_statements))) return "";
  return translate(statement, dialect);
}

std::string unparsed(Phrase phrase, std::string_view function) {
  std::set<std::string> words;
  for (size_t place = 0; place < phrase.size(); ++place) {
    const Token& token = phrase[place];
    if (token.kind == Kind::unreadable) return quoted_name(marker::dynamic) + "()";
    if (token.kind == Kind::variable) words.insert(quoted_name(token.text));
    if (!token.is_identifier() || (token.kind == Kind::word && is_listed(token.text, keywords))) continue;
    const bool is_table = phrase[place - 1].is_any({"from", "join", "into", "update", "table"});
    words.insert(is_table && !phrase[place + 1].is(".") ? quoted_text(token.text) : quoted_name(token.text));
  }
  std::string arguments;
  for (const std::string& word : words) arguments += (arguments.empty() ? "" : ",") + word;
  return fmt::format("{}({})", quoted_name(function), arguments);
}

}  // namespace backtrail::lineage
