// The words of SQL, as each engine spells them.
#pragma once

#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "store/event.h"

namespace backtrail::lineage {

struct Dialect {
  event::Engine engine = event::Engine::postgres;
  bool has_ansi_quotes = false;    ///< MySQL's ANSI_QUOTES: "a" is a name.
  bool inverts_backslash = false;  ///< MySQL's NO_BACKSLASH_ESCAPES, or PostgreSQL without standard strings.
};

struct Token {
  enum class Kind { word, name, string, number, parameter, variable, symbol, unreadable };

  Kind kind = Kind::symbol;
  std::string text;            ///< Unquoted, and in lower case where case means nothing. Of a parameter, its number.
  std::string_view source;     ///< As it was written.
  std::optional<size_t> slot;  ///< Of a literal that has been lifted out of its statement: its place among them.

  /// Whether it is that keyword or symbol.
  bool is(std::string_view spelling) const { return (kind == Kind::word || kind == Kind::symbol) && text == spelling; }
  bool is_any(std::initializer_list<std::string_view> spellings) const;
  bool is_identifier() const { return kind == Kind::word || kind == Kind::name; }
  bool is_literal() const { return kind == Kind::string || kind == Kind::number; }
};

/// Never fails: what is left open ends with the text. The tokens are views into `text`.
std::vector<Token> tokenize(std::string_view text, Dialect dialect);

/// Whether `word` is one of `words`, which has a blank before and after each.
bool is_listed(std::string_view word, std::string_view words);

/// A stretch of tokens that is taken apart from the front. Nothing here fails at the end: it gives empty tokens.
class Phrase {
 public:
  using Words = std::initializer_list<std::string_view>;

  Phrase() = default;
  Phrase(std::span<const Token> tokens) : tokens_(tokens) {}

  bool empty() const { return tokens_.empty(); }
  size_t size() const { return tokens_.size(); }
  auto begin() const { return tokens_.begin(); }
  auto end() const { return tokens_.end(); }
  const Token& operator[](size_t place) const;

  const Token& take();
  Phrase take(size_t count);
  /// Takes these words if they come next, all of them and in order.
  bool accept(Words words);
  bool accept(std::string_view word) { return accept({word}); }
  /// Takes words for as long as they are among these. Returns whether there was one.
  bool skip_any(Words words);
  /// Takes all before the first of these words that stands outside brackets and CASE, or else everything.
  Phrase take_until(Words words);
  /// Takes the brackets that come next, if any do, and returns what is in them.
  Phrase take_group();
  /// Takes a name with its qualifiers.
  Phrase take_name();

  Phrase from(Words words) const;
  bool has(Words words) const { return !from(words).empty(); }
  /// The non-empty pieces between separators that stand outside brackets.
  std::vector<Phrase> split(std::string_view separator) const;
  /// In its own dialect.
  std::string source() const;

 private:
  std::span<const Token> tokens_;
};

}  // namespace backtrail::lineage
