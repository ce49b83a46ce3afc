#include "recorder/protocols/sql_text.h"

#include <algorithm>

#include "base/text.h"

namespace backtrail::recorder {
namespace {

using Kind = SqlToken::Kind;
using Mask = std::function<std::string(std::string_view)>;

constexpr std::string_view blanks = " \t\n\r\f\v";
constexpr size_t nowhere = std::string_view::npos;

char upper(char letter) { return letter >= 'a' && letter <= 'z' ? static_cast<char>(letter - 'a' + 'A') : letter; }

bool is_word_letter(char letter) {
  return (upper(letter) >= 'A' && upper(letter) <= 'Z') || is_digit(letter) || letter == '_' || letter == '$' ||
         static_cast<unsigned char>(letter) >= 0x80;
}

bool starts_like(std::string_view text, std::string_view capitals) {
  return std::ranges::equal(text.substr(0, capitals.size()), capitals, {}, upper);
}

size_t find_like(std::string_view text, std::string_view capitals, size_t from = 0) {
  for (size_t at = from; at + capitals.size() <= text.size(); ++at) {
    if (upper(text[at]) == capitals[0] && starts_like(text.substr(at), capitals)) return at;
  }
  return nowhere;
}

std::string escaped(std::string_view value, char quote, bool has_backslash_escapes) {
  std::string text;
  for (const char letter : value) {
    if ((quote != 0 && letter == quote) || (has_backslash_escapes && letter == '\\')) text += letter;
    text += letter;
  }
  return text;
}

/// A text in which stretches are replaced, from left to right.
class Rewriter {
 public:
  explicit Rewriter(std::string_view text) : rest_(text) {}

  /// `stretch` is a view into the text.
  void replace(std::string_view stretch, std::string_view replacement) {
    if (!done_) done_.emplace();
    const auto before = static_cast<size_t>(stretch.data() - rest_.data());
    done_->append(rest_.substr(0, before)).append(replacement);
    rest_.remove_prefix(before + stretch.size());
  }

  /// Nothing, if nothing was replaced.
  std::optional<std::string> finish() {
    if (done_) *done_ += rest_;
    return std::move(done_);
  }

 private:
  std::string_view rest_;
  std::optional<std::string> done_;
};

/// Follows a statement's tokens, to tell the semicolon that ends it from those inside it.
class Nesting {
 public:
  Nesting(Dialect dialect, bool is_program) : dialect_(dialect), is_program_(is_program) {}

  bool is_open() const { return parentheses_ > 0 || blocks_ > 0 || has_bare_branch_; }

  /// `tokens` stands just behind `token`.
  void follow(const SqlToken& token, SqlTokens& tokens) {
    if (token.is("(")) ++parentheses_;
    if (token.is(")") && parentheses_ > 0) --parentheses_;
    const bool is_member = follows_dot_;
    follows_dot_ = token.is_any({".", "@"});
    if (!is_program_ || parentheses_ > 0 || is_member) return;
    if (token.is("CASE") || (token.is("BEGIN") && (dialect_.is_mysql || tokens.accept("ATOMIC")))) {
      ++blocks_;
    } else if (token.is("END") && blocks_ > 0) {
      if (dialect_.is_mysql && tokens.peek().is_any({"IF", "LOOP", "WHILE", "REPEAT", "FOR"})) {
        tokens.next();
      } else {
        tokens.accept("CASE");
        --blocks_;
      }
    } else if (dialect_.is_mysql && blocks_ == 0) {
      has_bare_branch_ |= token.is_any({"THEN", "LOOP", "WHILE"}) || (token.is("REPEAT") && !tokens.peek().is("("));
    }
  }

 private:
  Dialect dialect_;
  bool is_program_;
  size_t parentheses_ = 0;
  size_t blocks_ = 0;
  bool has_bare_branch_ = false;  ///< Only a parser could find its end, so it takes the rest of the text.
  bool follows_dot_ = false;
};

bool defines_program(std::string_view statement, Dialect dialect) {
  SqlTokens tokens(statement, dialect);
  if (!tokens.next().is_any({"CREATE", "ALTER"})) return false;
  for (SqlToken token = tokens.next(); token && !token.is_any({";", "TABLE", "VIEW", "INDEX"}); token = tokens.next()) {
    if (token.is_any({"FUNCTION", "PROCEDURE", "TRIGGER", "EVENT", "PACKAGE"})) return true;
  }
  return false;
}

/// The password in scheme://user:password@host, or nothing.
std::string_view password_in_url(std::string_view text) {
  const size_t scheme = text.find("://");
  if (scheme == nowhere) return {};
  const std::string_view rest = text.substr(scheme + 3);
  const std::string_view authority = rest.substr(0, rest.find('/'));
  const size_t colon = authority.find(':');
  const size_t at = authority.rfind('@');
  return at != nowhere && colon < at ? authority.substr(colon + 1, at - colon - 1) : std::string_view();
}

/// Takes a URL, or settings such as host=h password='p'.
std::optional<std::string> mask_connection_string(std::string_view text, const Mask& mask) {
  Rewriter rewriter(text);
  size_t at = 0;
  if (const std::string_view password = password_in_url(text); !password.empty()) {
    rewriter.replace(password, mask(password));
    at = static_cast<size_t>(password.data() - text.data()) + password.size();
  }
  const std::string_view key = "PASSWORD";
  const bool is_url = text.find("://") != nowhere;
  while ((at = find_like(text, key, at)) != nowhere) {
    at = text.find_first_not_of(blanks, at + key.size());
    if (at == nowhere) break;
    if (text[at] != '=') continue;
    at = text.find_first_not_of(blanks, at + 1);
    if (at == nowhere) break;
    const bool is_quoted = text[at] == '\'';
    const std::string_view ends = is_quoted ? "'" : is_url ? "& " : blanks;
    const size_t start = at + (is_quoted ? 1 : 0);
    for (at = start; at < text.size() && ends.find(text[at]) == nowhere;) at += text[at] == '\\' ? 2 : 1;
    const std::string_view password = text.substr(start, at - start);
    if (!password.empty()) rewriter.replace(password, mask(password));
  }
  return rewriter.finish();
}

/// Follows a statement's tokens, to tell what its next string is.
class StringRoles {
 public:
  bool is_password() const { return is_password_next_; }
  bool may_be_connection() const { return connects_; }
  bool may_be_sql() const { return runs_text_; }

  void follow(const SqlToken& token) {
    if (token.is(";")) {
      *this = {};
      return;
    }
    // A string may be continued by another, and may have a prefix such as U& or _utf8.
    if (is_password_next_ && (token.kind == Kind::string || token.is_any({"U", "&", "N"}) || token.text[0] == '_')) {
      return;
    }
    changes_rows_ |= token.is_any({"UPDATE", "INSERT", "SELECT", "DELETE", "INTO", "WHERE", "TABLE", "IF"});
    connects_ |= token.is_any({"CONNECTION", "PRIMARY_CONNINFO"}) || starts_like(token.text, "DBLINK");
    runs_text_ |= connects_ || token.is_any({"DO", "FUNCTION", "PROCEDURE", "EXECUTE", "PREPARE"});
    const bool is_key =
        token.is_any({"PASSWORD", "OLD_PASSWORD", "SSLPASSWORD", "MASTER_PASSWORD", "SOURCE_PASSWORD"}) ||
        (token.kind == Kind::quoted_name && token.inside == "password");
    if (token.is_any({"THEN", "ELSE", "BEGIN"})) changes_rows_ = false;
    sets_password_ |= token.is("IDENTIFIED") || (is_key && follows_set_ && !changes_rows_);
    is_password_next_ = is_key || (follows_key_ && (token.is("(") || (token.is("=") && !changes_rows_))) ||
                        (sets_password_ && token.is_any({"BY", "AS", "USING", "REPLACE", "="}));
    follows_key_ = is_key;
    follows_set_ = token.is("SET");
  }

 private:
  bool is_password_next_ = false;
  bool follows_key_ = false;
  bool follows_set_ = false;
  bool changes_rows_ = false;
  bool sets_password_ = false;
  bool connects_ = false;
  bool runs_text_ = false;
};

std::optional<std::string> mask_nested(std::string_view sql, Dialect dialect, const Mask& mask, int depth) {
  constexpr int deepest = 4;
  if (find_like(sql, "PASSWORD") == nowhere && find_like(sql, "IDENTIFIED") == nowhere && sql.find("://") == nowhere) {
    return std::nullopt;
  }
  Rewriter rewriter(sql);
  StringRoles roles;
  SqlTokens tokens(sql, dialect);
  while (const SqlToken token = tokens.next()) {
    if (token.kind == Kind::string && !token.inside.empty()) {
      std::optional<std::string> masked;
      if (roles.is_password()) masked = mask(token.value());
      if (!masked && roles.may_be_sql() && depth < deepest) {
        // In a connection string, password='p' would pass for SQL too, but not the passwords beside it.
        if (roles.may_be_connection()) masked = mask_connection_string(token.value(), mask);
        if (!masked) masked = mask_nested(token.value(), dialect, mask, depth + 1);
      }
      if (masked) rewriter.replace(token.inside, escaped(*masked, token.quote, token.has_backslash_escapes));
    }
    roles.follow(token);
  }
  return rewriter.finish();
}

bool has_word(std::string_view statement, Dialect dialect, std::string_view word) {
  SqlTokens tokens(statement, dialect);
  while (const SqlToken token = tokens.next()) {
    if (token.is(word)) return true;
  }
  return false;
}

void find_prepared(std::string_view sql, Dialect dialect, int depth, std::vector<std::string>& names) {
  constexpr int deepest = 4;
  if (depth > deepest || find_like(sql, "PREPARE") == nowhere) return;
  SqlTokens tokens(sql, dialect);
  while (const SqlToken token = tokens.next()) {
    if (token.kind == Kind::string) find_prepared(token.value(), dialect, depth + 1, names);
    if (!token.is("PREPARE")) continue;
    const SqlToken name = tokens.next();
    if (name && tokens.peek().is_any({"AS", "("})) names.push_back(name_as_kept(name));
  }
}

}  // namespace

bool SqlToken::is(std::string_view wanted) const { return text.size() == wanted.size() && starts_like(text, wanted); }

bool SqlToken::is_any(std::initializer_list<std::string_view> wanted) const {
  return std::ranges::any_of(wanted, [&](std::string_view one) { return is(one); });
}

std::string SqlToken::value() const {
  std::string plain;
  for (size_t at = 0; at < inside.size(); ++at) {
    char letter = inside[at];
    const bool is_escape = has_backslash_escapes && letter == '\\';
    if ((is_escape || (quote != 0 && letter == quote)) && at + 1 < inside.size()) letter = inside[++at];
    const size_t control = is_escape ? std::string_view("nrt").find(letter) : nowhere;
    plain += control == nowhere ? letter : "\n\r\t"[control];
  }
  return plain;
}

SqlToken SqlTokens::next() {
  skip_blanks();
  if (rest_.empty()) return take(Kind::end, 0);
  const char first = rest_[0];
  if (first == '\'' || (first == '"' && dialect_.is_mysql)) {
    return quoted(Kind::string, 0, dialect_.has_backslash_escapes);
  }
  if (first == (dialect_.is_mysql ? '`' : '"')) return quoted(Kind::quoted_name, 0, false);
  if (!dialect_.is_mysql && starts_like(rest_, "E'")) return quoted(Kind::string, 1, true);
  if (!dialect_.is_mysql && first == '$') {
    const std::optional<SqlToken> string = dollar_quoted();
    return string ? *string : take(Kind::symbol, 1);
  }
  const auto letters = static_cast<size_t>(std::ranges::find_if_not(rest_, is_word_letter) - rest_.begin());
  return letters > 0 ? take(Kind::word, letters) : take(Kind::symbol, 1);
}

bool SqlTokens::accept(std::string_view wanted) { return peek().is(wanted) && next(); }

void SqlTokens::skip_blanks() {
  while (!rest_.empty()) {
    const size_t size = blanks.find(rest_[0]) != nowhere ? 1 : comment_size();
    if (size == 0) return;
    rest_.remove_prefix(std::min(size, rest_.size()));
  }
}

size_t SqlTokens::comment_size() const {
  if (dialect_.is_mysql) {
    const bool has_dashes = rest_.starts_with("--") && (rest_.size() == 2 || static_cast<uint8_t>(rest_[2]) <= ' ');
    if (has_dashes || rest_[0] == '#') return rest_.find('\n');
    if (rest_.starts_with("/*!") || rest_.starts_with("/*M!")) {
      return rest_.find_first_not_of("0123456789", rest_.find('!') + 1);
    }
    if (rest_.starts_with("*/") && !rest_.starts_with("*/*")) return 2;
  } else if (rest_.starts_with("--")) {
    return rest_.find_first_of("\r\n");
  }
  if (!rest_.starts_with("/*")) return 0;
  size_t at = 2;
  for (size_t depth = 1; depth > 0 && at < rest_.size(); ++at) {
    if (rest_.substr(at, 2) == "*/") {
      --depth;
      ++at;
    } else if (!dialect_.is_mysql && rest_.substr(at, 2) == "/*") {
      ++depth;
      ++at;
    }
  }
  return at;
}

SqlToken SqlTokens::quoted(Kind kind, size_t prefix, bool has_backslash_escapes) {
  const char quote = rest_[prefix];
  const size_t start = prefix + 1;
  size_t at = start;
  while (at < rest_.size()) {
    const bool is_doubled = rest_[at] == quote && at + 1 < rest_.size() && rest_[at + 1] == quote;
    if (rest_[at] == quote && !is_doubled) break;
    at += is_doubled || (has_backslash_escapes && rest_[at] == '\\') ? 2 : 1;
  }
  const std::string_view inside = rest_.substr(start, at - start);
  SqlToken token = take(kind, at + 1);
  token.inside = inside;
  token.quote = quote;
  token.has_backslash_escapes = has_backslash_escapes;
  return token;
}

std::optional<SqlToken> SqlTokens::dollar_quoted() {
  size_t at = 1;
  while (at < rest_.size() && rest_[at] != '$' && is_word_letter(rest_[at])) ++at;
  if (at == rest_.size() || rest_[at] != '$' || is_digit(rest_[1])) return std::nullopt;
  const std::string_view tag = rest_.substr(0, at + 1);
  const size_t end = std::min(rest_.find(tag, tag.size()), rest_.size());
  const std::string_view inside = rest_.substr(tag.size(), end - tag.size());
  SqlToken token = take(Kind::string, end + tag.size());
  token.inside = inside;
  return token;
}

SqlToken SqlTokens::take(Kind kind, size_t size) {
  const std::string_view text = rest_.substr(0, size);
  rest_.remove_prefix(text.size());
  return {.kind = kind, .text = text, .inside = text};
}

std::string_view take_statement(std::string_view& sql, Dialect dialect) {
  const auto offset_of = [&](const SqlToken& token) { return static_cast<size_t>(token.text.data() - sql.data()); };
  SqlTokens tokens(sql, dialect);
  size_t start = 0;
  SqlToken token = tokens.next();
  for (; token.is(";"); token = tokens.next()) start = offset_of(token) + 1;
  if (!token) return sql = {};

  size_t end = sql.size();
  if (sql.find(';', start) != nowhere) {
    const std::string_view rest = sql.substr(start);
    Nesting nesting(dialect, defines_program(rest, dialect) || is_compound(rest, dialect));
    for (; token && (nesting.is_open() || !token.is(";")); token = tokens.next()) nesting.follow(token, tokens);
    end = offset_of(token);
  }
  std::string_view statement = sql.substr(start, end - start);
  sql.remove_prefix(std::min(end + 1, sql.size()));
  statement.remove_prefix(statement.find_first_not_of(blanks));
  return statement.substr(0, statement.find_last_not_of(blanks) + 1);
}

// Whether a backslash escapes a quote hangs on standard_conforming_strings or ANSI_QUOTES, and in GBK or Shift JIS it
// can be the second half of a character.
bool has_doubtful_ends(std::string_view sql, Dialect dialect) {
  const auto is_doubtful = [&](char first, char second) {
    if (static_cast<unsigned char>(first) >= 0x80) return second == '\\' || second == '`';
    return first == '\\' && second == (dialect.is_mysql ? '"' : '\'');
  };
  return std::ranges::adjacent_find(sql, is_doubtful) != sql.end() || (dialect.is_mysql && has_versioned_comment(sql));
}

bool has_versioned_comment(std::string_view sql) { return sql.find("/*!") != nowhere || sql.find("/*M!") != nowhere; }

std::string name_as_kept(const SqlToken& token) {
  const std::string name = token.value().substr(0, longest_postgres_name);
  return token.kind == Kind::word ? lower_case(name) : name;
}

std::vector<std::string> names_prepared_in(std::string_view sql, Dialect dialect) {
  std::vector<std::string> names;
  find_prepared(sql, dialect, 0, names);
  return names;
}

bool is_compound(std::string_view statement, Dialect dialect) {
  if (!dialect.is_mysql) return false;
  SqlTokens tokens(statement, dialect);
  const SqlToken first = tokens.next();
  return first.is_any({"IF", "CASE", "LOOP", "WHILE", "REPEAT", "FOR"}) || (first.is("BEGIN") && tokens.accept("NOT"));
}

bool is_full_rollback(std::string_view statement, Dialect dialect) {
  SqlTokens tokens(statement, dialect);
  tokens.accept("XA");
  return tokens.next().is_any({"ROLLBACK", "ABORT"}) && !has_word(statement, dialect, "TO");
}

bool is_chained(std::string_view statement, Dialect dialect) {
  return has_word(statement, dialect, "CHAIN") && !has_word(statement, dialect, "NO");
}

std::string quote_name(std::string_view name, Dialect dialect) {
  const char quote = dialect.is_mysql ? '`' : '"';
  return quote + escaped(name, quote, false) + quote;
}

std::optional<std::string> mask_passwords(std::string_view sql, Dialect dialect, const Mask& mask) {
  return mask_nested(sql, dialect, mask, 0);
}

}  // namespace backtrail::recorder
