#include "recorder/protocols/redis_wire.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <utility>

namespace backtrail::recorder::redis {
namespace {

constexpr size_t deepest_reply = 1024;
constexpr std::string_view line_end = "\r\n";
constexpr std::string_view spaces = " \t\r\n\v\f";
constexpr std::string_view word_ends = " \t\r\n";  ///< The other two end a word only behind its closing quote.

/// Takes what follows a backslash between double quotes.
char take_escape(std::string_view& rest) {
  const char letter = rest.front();
  rest.remove_prefix(1);
  unsigned char code = 0;
  if (letter == 'x' && rest.size() >= 2 && std::from_chars(&rest[0], &rest[1] + 1, code, 16).ptr == &rest[1] + 1) {
    rest.remove_prefix(2);
    return static_cast<char>(code);
  }
  const size_t index = std::string_view("nrtba").find(letter);
  return index == std::string_view::npos ? letter : "\n\r\t\b\a"[index];
}

struct InlineWord {
  std::string_view written;
  std::string meant;
};

/// As the server does it, but a quote that is left open takes the rest of the line.
std::vector<InlineWord> split_inline(std::string_view line) {
  std::vector<InlineWord> words;
  std::string_view rest = line.substr(0, line.find_last_not_of(word_ends) + 1);
  while (rest.find_first_not_of(spaces) != std::string_view::npos) {
    rest.remove_prefix(rest.find_first_not_of(spaces));
    const auto start = rest.begin();
    std::string meant;
    std::string_view ends = word_ends;
    for (char quote = 0; !rest.empty() && (quote != 0 || ends.find(rest[0]) == std::string_view::npos);) {
      const char byte = rest.front();
      rest.remove_prefix(1);
      if (byte == '\\' && !rest.empty() && (quote == '"' || (quote == '\'' && rest[0] == quote))) {
        meant += take_escape(rest);
      } else if (quote == 0 ? byte == '"' || byte == '\'' : byte == quote) {
        quote = quote == 0 ? byte : '\0';
        ends = spaces;
      } else {
        meant += byte;
      }
    }
    words.push_back({{start, rest.begin()}, std::move(meant)});
  }
  return words;
}

bool is_any(std::string_view word, std::initializer_list<std::string_view> names) {
  return std::ranges::any_of(names, [&](std::string_view name) { return is_named(word, name); });
}

}  // namespace

std::optional<int64_t> number_in(std::string_view line) {
  if (!line.ends_with(line_end) || line.size() <= 1 + line_end.size()) return std::nullopt;
  const char* end = line.data() + line.size() - line_end.size();
  int64_t number = 0;
  const auto [stop, error] = std::from_chars(&line[1], end, number);
  return error == std::errc() && stop == end ? std::optional(number) : std::nullopt;
}

std::vector<std::string> inline_words(std::string_view line) {
  std::vector<std::string> words;
  for (InlineWord& word : split_inline(line)) words.push_back(std::move(word.meant));
  return words;
}

bool begins_array(std::string_view bytes) {
  const size_t end = bytes.find_first_not_of("-0123456789", 1);
  return bytes.starts_with('*') && end > 1 && end != std::string_view::npos && bytes[end] == '\r';
}

bool is_named(std::string_view word, std::string_view name) {
  const auto is_same = [](unsigned char byte, char capital) { return std::toupper(byte) == capital; };
  return std::ranges::equal(as_compared(word.substr(0, name.size() + 1)), name, is_same);
}

bool is_listed(std::string_view word, std::string_view names) {
  for (size_t blank = 0; (blank = names.find(' ')) != std::string_view::npos; names.remove_prefix(blank + 1)) {
    if (is_named(word, names.substr(0, blank))) return true;
  }
  return false;
}

bool takes_password(std::string_view command) {
  return is_any(command, {"ACL", "AUTH", "CONFIG", "HELLO", "MIGRATE", "SENTINEL"});
}

std::optional<std::string> Framer::take_line(std::string_view& bytes) {
  const std::string_view fitting = bytes.substr(0, longest_line - line_.size());
  const size_t size = std::min(fitting.find('\n'), fitting.size() - 1) + 1;
  line_ += bytes.substr(0, size);
  bytes.remove_prefix(size);
  if (!line_.ends_with('\n') && line_.size() < longest_line) return std::nullopt;
  return take_unfinished_line();
}

std::string Framer::take_unfinished_line() { return std::exchange(line_, {}); }

void Framer::expect_string(uint64_t size, size_t room) {
  left_ = size + line_end.size();
  wanted_ = std::min<uint64_t>(size, room);
  was_cut_ = wanted_ < size;
}

std::optional<std::string> Framer::take_string(std::string_view& bytes) {
  const std::string_view part = bytes.substr(0, left_);
  bytes.remove_prefix(part.size());
  left_ -= part.size();
  string_ += part.substr(0, wanted_ - string_.size());
  if (is_in_string()) return std::nullopt;
  return take_unfinished_string();
}

std::string Framer::take_unfinished_string() { return std::exchange(string_, {}); }

std::optional<size_t> PasswordFinder::find(std::string_view word, uint64_t word_count) {
  const uint64_t index = index_++;
  if (index == 0 && takes_password(word)) command_ = word;
  if (index == 0 || !is_alert()) return std::nullopt;
  if (index == expected_at_) return 0;
  if (is_named(command_, "AUTH")) return index == 1 && word_count == 3 ? std::nullopt : std::optional<size_t>(0);
  if (is_named(command_, "ACL")) {
    const bool is_password_rule = index > 2 && !word.empty() && std::string_view("><#!").find(word[0]) != word.npos;
    return is_password_rule ? std::optional<size_t>(1) : std::nullopt;
  }
  if (is_named(word, "AUTH2") || (is_named(word, "AUTH") && is_named(command_, "HELLO"))) {
    expected_at_ = index + 2;  // After the user's name.
  } else if (is_any(word, {"AUTH", "AUTH-PASS", "MASTERAUTH", "PRIMARYAUTH", "REQUIREPASS", "SENTINEL-PASS",
                           "TLS-CLIENT-KEY-FILE-PASS", "TLS-KEY-FILE-PASS"})) {
    expected_at_ = index + 1;
  }
  return std::nullopt;
}

std::optional<Command> CommandReader::take(std::string_view& bytes) {
  std::optional<Command> whole;
  while (!bytes.empty() && !whole && !is_lost_) {
    if (!command_) {
      command_ = Command{.size = sizeof(Command), .since = report_.moment()};
      passwords_ = {};
    }
    framer_.is_in_string() ? take_word(bytes) : take_line(bytes);
    if (!command_) ++blank_count_;
    if (command_ && words_left_ == 0 && command_->word_count > 0) whole = std::exchange(command_, std::nullopt);
  }
  if (is_lost_) kept_ += std::exchange(bytes, {});
  if (!kept_.empty()) report_.keep(Side::client, std::exchange(kept_, {}));
  return whole;
}

// No server acts on part of a line, so one is kept only when it is whole.
void CommandReader::take_line(std::string_view& bytes) {
  const std::optional<std::string> line = framer_.take_line(bytes);
  if (!line) return;
  if (words_left_ == 0 && !line->starts_with('*')) {
    is_lost_ = !line->ends_with('\n');
    read_inline(*line);
    if (command_->word_count == 0 || is_lost_) command_.reset();
    return;
  }
  const std::optional<int64_t> number = number_in(*line);
  if (!number || (words_left_ > 0 && (!line->starts_with('$') || *number < 0))) {
    is_lost_ = true;
    kept_ += passwords_.is_alert() ? report_.fingerprint(*line) : *line;
  } else if (words_left_ > 0) {
    framer_.expect_string(*number, passwords_.is_alert() ? query_limit::parameters : room_for_word());
    if (!passwords_.is_alert()) kept_ += *line;  // Otherwise the length may be about to change.
  } else {
    kept_ += *line;
    command_->word_count = words_left_ = std::max<int64_t>(*number, 0);
    if (words_left_ == 0) command_.reset();
  }
}

void CommandReader::take_word(std::string_view& bytes) {
  const std::string_view before = bytes;
  std::optional<std::string> word = framer_.take_string(bytes);
  if (!passwords_.is_alert()) kept_ += before.substr(0, before.size() - bytes.size());
  if (!word) return;
  if (passwords_.is_alert()) {
    keep_held_word(*word);
  } else {
    passwords_.find(*word, command_->word_count);
  }
  command_->is_cut |= framer_.was_string_cut();
  add_word(std::move(*word));
  --words_left_;
}

void CommandReader::keep_held_word(std::string& word) {
  if (const std::optional<size_t> start = passwords_.find(word, command_->word_count)) {
    word = word.substr(0, *start) + report_.fingerprint(word.substr(*start));
  }
  if (framer_.was_string_cut()) {
    report_.log(
        event::Gap{"undecoded", "a word of a Redis command that can hold passwords is too long to keep", false});
  }
  kept_ += fmt::format("${}\r\n{}\r\n", word.size(), word);
}

void CommandReader::read_inline(std::string_view line) {
  std::vector<InlineWord> words = split_inline(line);
  command_->word_count = words.size();
  auto kept_until = line.begin();
  for (auto& [written, meant] : words) {
    if (const std::optional<size_t> start = passwords_.find(meant, words.size())) {
      meant = meant.substr(0, *start) + report_.fingerprint(meant.substr(*start));
      kept_.append(kept_until, written.begin()).append(meant);
      kept_until = written.end();
    }
    add_word(std::move(meant));
  }
  kept_.append(kept_until, line.end());
}

/// A long value leaves some room for the keys that follow it.
size_t CommandReader::room_for_word() const {
  constexpr size_t reserved = size_t{64} << 10;
  constexpr size_t short_word = 256;
  const size_t left = query_limit::parameters - std::min(command_->size, query_limit::parameters);
  return left > reserved + short_word ? left - reserved : std::min(left, short_word);
}

void CommandReader::add_word(std::string word) {
  constexpr size_t overhead = 8;
  const size_t room = room_for_word();
  command_->is_cut |= word.size() > room || room == 0;
  if (room == 0) return;
  word.resize(std::min(word.size(), room));
  command_->size += word.size() + overhead;
  command_->words.push_back(std::move(word));
}

void CommandReader::finish() {
  if (!command_ || is_lost_) return;
  if (!framer_.is_in_string()) {
    const std::string line = framer_.take_unfinished_line();
    // The server takes any byte for the line feed after a count or a length, and so may have run it.
    is_lost_ = (words_left_ > 0 || line.starts_with('*')) && line.find('\r') < line.size() - 1;
    read_inline(line);
  } else if (passwords_.is_alert()) {
    std::string word = framer_.take_unfinished_string();
    keep_held_word(word);
  }
  if (!kept_.empty()) report_.keep(Side::client, std::exchange(kept_, {}));
}

std::optional<Token> ReplyReader::take(std::string_view& bytes) {
  while (!bytes.empty() && !is_lost_) {
    if (framer_.is_in_string()) {
      token_.text = framer_.take_string(bytes);
      if (!token_.text) continue;
      token_.is_cut = framer_.was_string_cut();
      if (token_.type == '=') token_.text->erase(0, std::string_view("txt:").size());
    } else if (const std::optional<std::string> line = framer_.take_line(bytes); !line || !read_line(*line)) {
      continue;
    }
    if (place_token()) return std::move(token_);
  }
  return std::nullopt;
}

bool ReplyReader::read_line(std::string_view line) {
  token_ = {.type = line[0]};
  const auto is_one_of = [&](std::string_view types) { return types.find(line[0]) != std::string_view::npos; };
  const std::optional<int64_t> number = number_in(line);
  if (is_one_of("+-:,(#_") && line.ends_with(line_end)) {
    if (line[0] != '_') token_.text = line.substr(1, line.size() - 1 - line_end.size());
    if (line[0] == '#') token_.text = token_.text == "t" ? "true" : "false";
    return true;
  }
  is_lost_ = !number || !is_one_of("$!=*%~>|") || elements_left_.size() == deepest_reply;
  if (is_lost_) return false;
  if (*number < 0) return true;  // RESP2's null.
  if (is_one_of("$!=")) {
    framer_.expect_string(*number, query_limit::result);
    return false;
  }
  token_.count = *number;
  return true;
}

bool ReplyReader::place_token() {
  token_.depth = elements_left_.size();
  if (token_.type == '|') {
    if (!attribute_depth_) attribute_depth_ = token_.depth;
  } else if (!elements_left_.empty()) {
    --elements_left_.back();
  }
  const bool is_shown = !attribute_depth_;
  if (token_.count) elements_left_.push_back(*token_.count * (token_.type == '%' || token_.type == '|' ? 2 : 1));
  while (!elements_left_.empty() && elements_left_.back() == 0) elements_left_.pop_back();
  token_.depth_after = elements_left_.size();
  if (attribute_depth_ >= token_.depth_after) attribute_depth_.reset();
  return is_shown;
}

}  // namespace backtrail::recorder::redis
