// Reading Redis's commands and replies, in bounded memory, without regard to what they mean.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "recorder/protocols/decoder.h"

namespace backtrail::recorder::redis {

constexpr size_t longest_line = size_t{1} << 20;

/// The number in a line such as "$5\r\n".
std::optional<int64_t> number_in(std::string_view line);
/// What the words of a command that is sent as one line stand for.
std::vector<std::string> inline_words(std::string_view line);
/// Whether the server would read a count of words there. It looks only for the carriage return.
bool begins_array(std::string_view bytes);
/// Whether a reply can start with that byte, in either version of the protocol.
inline bool may_begin_reply(char byte) {
  return std::string_view("+-:$*_,#!=(%~>|").find(byte) != std::string_view::npos;
}
/// The part of a command's name or option that the server compares, which ends at a zero byte.
inline std::string_view as_compared(std::string_view word) { return word.substr(0, word.find('\0')); }
/// Compares a word with a name in capitals, as the server does.
bool is_named(std::string_view word, std::string_view name);
/// `names` are in capitals, with a blank after each.
bool is_listed(std::string_view word, std::string_view names);
/// Whether a command of this name can have a password among its words.
bool takes_password(std::string_view command);

/// Cuts a stream into lines and strings of known length.
class Framer {
 public:
  /// Takes from the front of `bytes`. Returns the line, with its ending, once it is whole or too long.
  std::optional<std::string> take_line(std::string_view& bytes);
  std::string take_unfinished_line();

  /// The next `size` bytes and a line ending are a string, of which no more than `room` are wanted.
  void expect_string(uint64_t size, size_t room);
  bool is_in_string() const { return left_ > 0; }
  /// Takes from the front of `bytes`. Returns the string once it is over.
  std::optional<std::string> take_string(std::string_view& bytes);
  std::string take_unfinished_string();
  bool was_string_cut() const { return was_cut_; }

 private:
  std::string line_;
  std::string string_;
  uint64_t left_ = 0;
  size_t wanted_ = 0;
  bool was_cut_ = false;
};

struct Command {
  std::vector<std::string> words;  ///< With fingerprints for passwords.
  uint64_t word_count = 0;         ///< Those that did not fit included.
  size_t size = 0;                 ///< The memory that it takes, roughly.
  bool is_cut = false;
  Sequence since = 0;

  bool has(size_t index, std::string_view name) const { return index < words.size() && is_named(words[index], name); }
  bool is(std::string_view name) const { return has(0, name); }
};

/// Is shown a command's words in turn, and says which are passwords.
class PasswordFinder {
 public:
  /// Where in `word` one begins, if it holds one.
  std::optional<size_t> find(std::string_view word, uint64_t word_count);
  /// Whether any of the words to come might.
  bool is_alert() const { return takes_password(command_); }

 private:
  std::string command_;
  uint64_t index_ = 0;
  uint64_t expected_at_ = 0;
};

/// Reads what a client sends, and keeps it with fingerprints for passwords.
class CommandReader {
 public:
  explicit CommandReader(Report& report) : report_(report) {}

  /// Takes from the front of `bytes` until a command is whole.
  std::optional<Command> take(std::string_view& bytes);
  /// Once true, the rest is kept as it is.
  bool is_lost() const { return is_lost_; }
  /// How many lines and arrays without a word it has passed over.
  uint64_t blank_count() const { return blank_count_; }
  void finish();

 private:
  void take_line(std::string_view& bytes);
  void take_word(std::string_view& bytes);
  void read_inline(std::string_view line);
  void keep_held_word(std::string& word);
  void add_word(std::string word);
  size_t room_for_word() const;

  Report& report_;
  Framer framer_;
  std::string kept_;
  std::optional<Command> command_;
  uint64_t words_left_ = 0;
  uint64_t blank_count_ = 0;
  PasswordFinder passwords_;
  bool is_lost_ = false;
};

/// A scalar, or the start of an aggregate.
struct Token {
  char type = 0;
  event::Value text;              ///< Of a scalar that is not null.
  std::optional<uint64_t> count;  ///< Of an aggregate: its elements, or a map's pairs.
  bool is_cut = false;
  size_t depth = 0;        ///< How many aggregates it lies in.
  size_t depth_after = 0;  ///< How many are open after it.

  bool is_error() const { return type == '-' || type == '!'; }
};

/// Reads what a server sends. It passes over attributes.
class ReplyReader {
 public:
  /// Takes from the front of `bytes` until a token is whole.
  std::optional<Token> take(std::string_view& bytes);
  bool is_lost() const { return is_lost_; }

 private:
  /// Returns whether the token is whole.
  bool read_line(std::string_view line);
  /// Returns whether the token is to be shown.
  bool place_token();

  Framer framer_;
  Token token_;
  std::vector<uint64_t> elements_left_;
  std::optional<size_t> attribute_depth_;
  bool is_lost_ = false;
};

}  // namespace backtrail::recorder::redis
