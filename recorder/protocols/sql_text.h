// The little that a recorder must know of SQL: where a statement ends, how it starts, and where its passwords are.
//
// This is no parser. It takes text that is wrong or cut short, as a server's own would not.
#pragma once

#include <functional>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace backtrail::recorder {

/// PostgreSQL tells statements and portals apart by this many bytes of their names.
constexpr size_t longest_postgres_name = 63;

struct Dialect {
  bool is_mysql = false;
  bool has_backslash_escapes = false;  ///< In ordinary strings. A session can turn them on and off.
};

struct SqlToken {
  enum class Kind { end, word, quoted_name, string, symbol };

  Kind kind = Kind::end;
  std::string_view text;
  std::string_view inside;  ///< Without the quotes.
  char quote = 0;           ///< That which is doubled inside, if any is.
  bool has_backslash_escapes = false;

  explicit operator bool() const { return kind != Kind::end; }
  /// Whether it is that symbol, or that word in either case. Words are given in capitals.
  bool is(std::string_view wanted) const;
  bool is_any(std::initializer_list<std::string_view> wanted) const;
  /// What a name or a string stands for.
  std::string value() const;
};

/// Skips blanks and comments, but not what MySQL runs inside /*! */.
class SqlTokens {
 public:
  SqlTokens(std::string_view sql, Dialect dialect) : rest_(sql), dialect_(dialect) {}

  SqlToken next();
  SqlToken peek() const { return SqlTokens(*this).next(); }
  /// Skips the next token if it is that one.
  bool accept(std::string_view wanted);

 private:
  void skip_blanks();
  size_t comment_size() const;
  SqlToken quoted(SqlToken::Kind kind, size_t prefix, bool has_backslash_escapes);
  std::optional<SqlToken> dollar_quoted();
  SqlToken take(SqlToken::Kind kind, size_t size);

  std::string_view rest_;
  Dialect dialect_;
};

/// Takes the first statement off `sql`, and returns it without its semicolon. Empty if only comments are left.
std::string_view take_statement(std::string_view& sql, Dialect dialect);

/// Whether a server's version, or a setting that it does not report in time, could have it cut the text elsewhere.
bool has_doubtful_ends(std::string_view sql, Dialect dialect);
/// Whether it holds a comment that MySQL runs or skips, depending on its version.
bool has_versioned_comment(std::string_view sql);

/// Takes a token for the name of a PostgreSQL statement or cursor, and gives it as the server keeps it.
std::string name_as_kept(const SqlToken& token);
/// The names that PostgreSQL's PREPARE is given in the text, or in the strings that it may run.
std::vector<std::string> names_prepared_in(std::string_view sql, Dialect dialect);

/// Whether the statement is one of MariaDB's blocks, such as BEGIN NOT ATOMIC or IF.
bool is_compound(std::string_view statement, Dialect dialect);
/// Whether it undoes the whole transaction, unlike ROLLBACK TO.
bool is_full_rollback(std::string_view statement, Dialect dialect);
/// Whether a COMMIT or ROLLBACK starts the next transaction.
bool is_chained(std::string_view statement, Dialect dialect);

std::string quote_name(std::string_view name, Dialect dialect);

/// Replaces the passwords of accounts and of connection strings by what `mask` makes of them, also in the bodies of
/// routines. Nothing, if there are none. A table's column that is called "password" holds data, and is left alone.
std::optional<std::string> mask_passwords(std::string_view sql, Dialect dialect,
                                          const std::function<std::string(std::string_view)>& mask);

}  // namespace backtrail::recorder
