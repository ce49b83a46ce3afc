#include "analysis/lineage/tokens.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <map>

#include "base/text.h"

namespace backtrail::lineage {
namespace {

using event::Engine;
using Kind = Token::Kind;

/// Stands in a literal for what is not worth decoding. Being no ASCII, it keeps the value from identifying a row.
constexpr char undecoded = '\x80';

bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || (c & 0x80) != 0; }
bool is_in_word(char c) { return is_letter(c) || is_digit(c) || c == '$'; }
bool is_blank(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

class Lexer {
 public:
  Lexer(std::string_view text, Dialect dialect) : rest_(text), dialect_(dialect) {}

  std::vector<Token> run() {
    for (skip_blanks(); !rest_.empty(); skip_blanks()) {
      const char* const start = rest_.begin();
      Token token = next();
      token.source = {start, rest_.begin()};
      if (token.kind == Kind::string && !is(Engine::sqlite) && follows(Kind::string)) {
        tokens_.back().text += token.text;
        tokens_.back().source = {tokens_.back().source.begin(), rest_.begin()};
      } else {
        tokens_.push_back(std::move(token));
      }
    }
    return std::move(tokens_);
  }

 private:
  bool is(Engine engine) const { return dialect_.engine == engine; }
  bool follows(Kind kind) const { return !tokens_.empty() && tokens_.back().kind == kind; }
  char peek(size_t ahead = 0) const { return ahead < rest_.size() ? rest_[ahead] : '\0'; }

  std::string_view take(size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::string_view take_while(bool (*holds)(char)) {
    return take(std::ranges::find_if_not(rest_, holds) - rest_.begin());
  }

  std::string_view take_through(std::string_view end) {
    const std::string_view inside = take(rest_.find(end));
    take(end.size());
    return inside;
  }

  void skip_blanks() {
    while (true) {
      take_while(is_blank);
      const bool is_dashes = rest_.starts_with("--") && (!is(Engine::mysql) || static_cast<uint8_t>(peek(2)) <= ' ');
      if (is_dashes || (is(Engine::mysql) && peek() == '#')) {
        take(rest_.find_first_of(is(Engine::postgres) ? "\r\n" : "\n"));
      } else if (is(Engine::mysql) && (rest_.starts_with("/*!") || rest_.starts_with("/*M!"))) {
        // MySQL executes what such a comment holds, unless it asks for a version that will never be.
        take_through("!");
        is_in_live_comment_ = take_while(is_digit) != "999999";
        if (!is_in_live_comment_) take_through("*/");
      } else if (is_in_live_comment_ && rest_.starts_with("*/")) {
        take(2);
        is_in_live_comment_ = false;
      } else if (rest_.starts_with("/*")) {
        skip_comment();
      } else {
        return;
      }
    }
  }

  void skip_comment() {
    take(2);
    for (size_t depth = 1; depth > 0 && !rest_.empty();) {
      const bool opens = is(Engine::postgres) && rest_.starts_with("/*");
      const bool closes = rest_.starts_with("*/");
      depth = depth + (opens ? 1 : 0) - (closes ? 1 : 0);
      take(opens || closes ? 2 : 1);
    }
  }

  Token next() {
    const char c = peek();
    const bool has_escapes = !is(Engine::sqlite) && is(Engine::mysql) != dialect_.inverts_backslash;
    if (c == '\'' || (c == '"' && is(Engine::mysql) && !dialect_.has_ansi_quotes)) {
      return {Kind::string, quoted(has_escapes)};
    }
    if (c == '"' && is(Engine::postgres)) return {Kind::name, quoted(false)};
    if (c == '"' || (c == '`' && !is(Engine::postgres))) return {Kind::name, lower_case(quoted(false))};
    if (c == '[' && is(Engine::sqlite)) return {Kind::name, lower_case(take_through("]").substr(1))};
    if (is_digit(c) || (c == '.' && is_digit(peek(1)) && !is_after_name())) return number();
    if (is_letter(c) || (c == '$' && is(Engine::mysql))) return word();
    if (c == '$' && is(Engine::postgres)) return after_dollar();
    if (c == '@' && is(Engine::mysql)) return variable();
    if (c == '?' && !is(Engine::postgres)) return parameter();
    if (is(Engine::sqlite) && (c == ':' || c == '@' || c == '$')) return parameter();
    return symbol();
  }

  bool is_after_name() const {
    return !tokens_.empty() && tokens_.back().is_identifier() && tokens_.back().source.end() == rest_.begin();
  }

  std::string quoted(bool has_escapes) {
    const char quote = take(1).front();
    std::string text;
    while (!rest_.empty()) {
      const char c = take(1).front();
      if (c == quote && peek() != quote) break;
      if (c == quote) take(1);
      text += c == '\\' && has_escapes && !rest_.empty() ? escaped() : c;
    }
    return text;
  }

  char escaped() {
    const char c = take(1).front();
    if (c == 'n') return '\n';
    if (c == 'r') return '\r';
    if (c == 't') return '\t';
    return is_in_word(c) || c == '%' ? undecoded : c;
  }

  Token number() {
    const char* const start = rest_.begin();
    take_while(is_digit);
    const bool is_whole = peek() != '.' || peek(1) == '.';
    if (!is_whole) take(1);
    take_while(is_digit);
    if ((peek() | 0x20) == 'e' && is_digit(peek(peek(1) == '-' || peek(1) == '+' ? 2 : 1))) {
      take(2);
      take_while(is_digit);
    } else if (is_whole && is_letter(peek()) && !is(Engine::postgres)) {
      take_while(is_in_word);
      const std::string text = lower_case({start, rest_.begin()});
      if (text.starts_with("0x") || text.starts_with("0b")) return {Kind::string, {undecoded}};
      return {Kind::name, text};
    }
    return {Kind::number, std::string(start, rest_.begin())};
  }

  Token word() {
    std::string text = lower_case(take_while(is_in_word));
    if (text == "u" && is(Engine::postgres) && (rest_.starts_with("&\"") || rest_.starts_with("&'"))) {
      take(1);
      const Kind kind = peek() == '"' ? Kind::unreadable : Kind::string;
      return {kind, quoted(false) + undecoded};
    }
    if (peek() != '\'') return {Kind::word, std::move(text)};
    if (text == "e" && is(Engine::postgres)) return {Kind::string, quoted(true)};
    if (text == "x" || text == "b") return {Kind::string, quoted(false) + undecoded};
    if (text == "n" || (is(Engine::mysql) && text.starts_with('_'))) return next();
    return {Kind::word, std::move(text)};
  }

  Token after_dollar() {
    const char* const start = take(1).begin();
    if (is_digit(peek())) return {Kind::parameter, std::string(take_while(is_digit))};
    take_while([](char c) { return is_letter(c) || is_digit(c); });
    if (peek() != '$') return {Kind::unreadable};
    take(1);
    return {Kind::string, std::string(take_through({start, rest_.begin()}))};
  }

  Token variable() {
    std::string text(take_while([](char c) { return c == '@'; }));
    const bool is_quoted = peek() == '`' || peek() == '\'' || peek() == '"';
    text += is_quoted ? quoted(false) : std::string(take_while([](char c) { return is_in_word(c) || c == '.'; }));
    return {Kind::variable, lower_case(text)};
  }

  /// Numbered as SQLite does it, of which MySQL's way is a part.
  Token parameter() {
    const char* const start = take(1).begin();
    const std::string_view label = take_while(*start == '?' ? is_digit : is_in_word);
    size_t number = highest_parameter_ + 1;
    if (*start == '?') {
      std::from_chars(label.begin(), label.end(), number);
    } else {
      number = named_parameters_.try_emplace({start, rest_.begin()}, number).first->second;
    }
    highest_parameter_ = std::max(highest_parameter_, number);
    return {Kind::parameter, std::to_string(number)};
  }

  Token symbol() {
    constexpr std::array<std::string_view, 16> long_ones{
        "<=>", "->>", "::", ":=", "..", "->", "<=", ">=", "<>", "!=", "==", "||", "&&", "<<", ">>", "=>"};
    size_t length = is(Engine::postgres) ? operator_length() : 0;
    if (length == 0) {
      const auto* found = std::ranges::find_if(long_ones, [&](std::string_view one) { return rest_.starts_with(one); });
      length = found == long_ones.end() ? 1 : found->size();
    }
    return {peek() == '\0' ? Kind::unreadable : Kind::symbol, std::string(take(length))};
  }

  /// By the rules for PostgreSQL's operators, which users can define.
  size_t operator_length() const {
    constexpr size_t longest = 64;
    std::string_view run = rest_.substr(0, longest);
    run = run.substr(0, std::min({run.find_first_not_of("+-*/<>=~!@#%^&|`?"), run.find("--"), run.find("/*")}));
    if (run.find_first_of("~!@#%^&|`?") != std::string_view::npos) return run.size();
    while (run.size() > 1 && (run.back() == '+' || run.back() == '-')) run.remove_suffix(1);
    return run.size();
  }

  std::string_view rest_;
  Dialect dialect_;
  std::vector<Token> tokens_;
  bool is_in_live_comment_ = false;
  size_t highest_parameter_ = 0;
  std::map<std::string_view, size_t> named_parameters_;
};

int bracket_change(const Token& token) {
  if (token.is_any({"(", "["})) return 1;
  return token.is_any({")", "]"}) ? -1 : 0;
}

}  // namespace

bool Token::is_any(std::initializer_list<std::string_view> spellings) const {
  return std::ranges::any_of(spellings, [&](std::string_view spelling) { return is(spelling); });
}

std::vector<Token> tokenize(std::string_view text, Dialect dialect) { return Lexer(text, dialect).run(); }

bool is_listed(std::string_view word, std::string_view words) {
  return words.find(' ' + std::string(word) + ' ') != std::string_view::npos;
}

const Token& Phrase::operator[](size_t place) const {
  static const Token nothing;
  return place < tokens_.size() ? tokens_[place] : nothing;
}

const Token& Phrase::take() { return take(1)[0]; }

Phrase Phrase::take(size_t count) {
  const std::span<const Token> taken = tokens_.first(std::min(count, size()));
  tokens_ = tokens_.subspan(taken.size());
  return taken;
}

bool Phrase::accept(Words words) {
  size_t place = 0;
  if (!std::ranges::all_of(words, [&](std::string_view word) { return (*this)[place++].is(word); })) return false;
  take(place);
  return true;
}

bool Phrase::skip_any(Words words) {
  const size_t before = size();
  while ((*this)[0].is_any(words)) take();
  return size() < before;
}

Phrase Phrase::take_until(Words words) {
  int depth = 0;
  int cases = 0;
  size_t place = 0;
  for (; place < size(); ++place) {
    const Token& token = tokens_[place];
    if (place > 0 && tokens_[place - 1].is(".") && token.kind == Kind::word) continue;
    if (depth == 0 && cases == 0 && token.is_any(words)) break;
    depth += bracket_change(token);
    if (token.is("case")) ++cases;
    if (token.is("end") && cases > 0) --cases;
  }
  return take(place);
}

Phrase Phrase::take_group() {
  if (bracket_change((*this)[0]) != 1) return {};
  take();
  size_t place = 0;
  for (int depth = 1; place < size(); ++place) {
    depth += bracket_change(tokens_[place]);
    if (depth == 0) break;
  }
  const Phrase inside = take(place);
  take();
  return inside;
}

Phrase Phrase::take_name() {
  size_t length = 1;
  while ((*this)[length].is(".")) length += 2;
  return take(length);
}

Phrase Phrase::from(Words words) const {
  Phrase rest = *this;
  rest.take_until(words);
  return rest;
}

std::vector<Phrase> Phrase::split(std::string_view separator) const {
  std::vector<Phrase> pieces;
  size_t start = 0;
  int depth = 0;
  for (size_t place = 0; place <= size(); ++place) {
    depth += bracket_change((*this)[place]);
    if (place < size() && (depth > 0 || !tokens_[place].is(separator))) continue;
    if (place > start) pieces.emplace_back(tokens_.subspan(start, place - start));
    start = place + 1;
  }
  return pieces;
}

std::string Phrase::source() const {
  std::string text;
  for (const Token& token : tokens_) text.append(token.source).append(" ");
  return text;
}

}  // namespace backtrail::lineage
