#include "recorder/protocols/redis.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <deque>
#include <utility>

#include "recorder/protocols/redis_wire.h"

namespace backtrail::recorder {
namespace {

using event::Fate;
using redis::Command;
using redis::is_listed;
using redis::is_named;
using redis::Token;

constexpr size_t most_unanswered = size_t{64} << 20;  ///< Bytes, of the commands that are remembered.
constexpr std::string_view inline_blanks = " \t\r\n";
constexpr std::string_view first_database = "0";

bool is_subscription(std::string_view word) {
  return is_listed(word, "SUBSCRIBE PSUBSCRIBE SSUBSCRIBE UNSUBSCRIBE PUNSUBSCRIBE SUNSUBSCRIBE ");
}

/// As redis-cli writes and reads a word.
void append_quoted(std::string& text, std::string_view word) {
  const auto is_plain = [](unsigned char byte) { return std::isgraph(byte) != 0 && byte != '"' && byte != '\''; };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) return void(text += word);
  text += '"';
  for (const char byte : word) {
    if (const size_t index = std::string_view("\\\"\n\r\t\a\b").find(byte); index != std::string_view::npos) {
      text += {'\\', R"(\"nrtab)"[index]};
    } else if (std::isprint(static_cast<unsigned char>(byte)) != 0) {
      text += byte;
    } else {
      text += fmt::format("\\x{:02x}", static_cast<unsigned char>(byte));
    }
  }
  text += '"';
}

event::Query query_of(Command command) {
  event::Query query{.engine = event::Engine::redis, .since = command.since, .has_more = command.is_cut};
  for (std::string& word : command.words) {
    if (!query.text.empty()) query.text += ' ';
    append_quoted(query.text, word);
    query.parameters.emplace_back(std::move(word));
  }
  query.is_cut = command.is_cut || query.text.size() > query_limit::text;
  query.text.resize(std::min(query.text.size(), query_limit::text));
  return query;
}

/// A reply as a table: a row for each element of an aggregate or pair of a map, and a cell for each scalar in that.
struct Reply {
  Token first;
  std::vector<std::vector<event::Value>> rows;
  bool has_more = false;
  uint64_t elements = 0;
  size_t size = 0;

  explicit Reply(const Token& token) : first(token) {
    if (!token.count && !token.is_error()) add_cell(token, true);
  }

  void add(const Token& token) {
    const bool is_element = token.depth == first.depth + 1;
    add_cell(token, is_element && (first.type != '%' || elements % 2 == 0));
    if (is_element) ++elements;
  }

  /// The memory that it takes, at most. Each byte of `size` may be a cell.
  size_t weight() const { return (first.text ? first.text->size() : 0) + (rows.size() + size) * sizeof(event::Value); }

  std::string_view word(size_t row) const {
    return row < rows.size() && rows[row].size() == 1 && rows[row][0] ? *rows[row][0] : std::string_view();
  }

 private:
  void add_cell(const Token& token, bool begins_row) {
    has_more |= size >= query_limit::result || (begins_row && rows.size() == query_limit::rows);
    if (has_more) return;
    if (begins_row) rows.emplace_back();
    if (token.count) return;
    event::Value& cell = rows.back().emplace_back();
    if (token.text) cell = token.text->substr(0, query_limit::result - size);
    has_more = token.is_cut || (cell && cell->size() < token.text->size());
    size += cell ? std::max<size_t>(cell->size(), 1) : 1;
  }
};

/// Works out from a client's commands which of them the server will answer, as if it refused none.
class ReplyForecast {
 public:
  /// `blank_count` is the CommandReader's.
  bool is_answered(const Command& command, uint64_t blank_count) {
    const bool sets_replies = command.is("CLIENT") && command.has(1, "REPLY") && command.word_count == 3;
    const bool resets = command.is("RESET") && command.word_count == 1;
    const bool follows_blank = std::exchange(blank_count_, blank_count) != blank_count;  // That uses up a SKIP.
    const bool is_skipped =
        std::exchange(skips_next_, sets_replies && command.has(2, "SKIP") && is_on_) && !follows_blank;
    upset_ = upset_by(command, sets_replies, is_skipped || !is_on_);
    if (command.is("MULTI")) is_queuing_ = true;
    if (resets || command.is("EXEC") || command.is("DISCARD")) is_queuing_ = false;
    if (sets_replies && command.has(2, "OFF")) is_on_ = false;
    if (sets_replies && command.has(2, "ON")) return is_on_ = true;
    is_on_ |= resets;
    return is_on_ && !is_skipped && !skips_next_;
  }

  /// Why replies cannot be matched with commands after the last one. Empty if they can.
  std::string_view upset() const { return upset_; }

 private:
  std::string_view upset_by(const Command& command, bool sets_replies, bool is_silenced) const {
    if (command.is("SYNC") || command.is("PSYNC")) return "a Redis client asked for a copy of every key";
    if (command.is("REPLCONF")) return "a Redis client acts as a replica";
    if (command.is("SCRIPT") && command.has(1, "DEBUG")) return "a Redis client uses the debugger for scripts";
    if (is_queuing_ && sets_replies) return "a Redis client silences replies within a transaction";
    if (!is_subscription(command.words[0]) || (!is_queuing_ && !is_silenced)) return {};
    return "a Redis client changes its subscriptions within a transaction, or with replies silenced";
  }

  uint64_t blank_count_ = 0;
  bool is_on_ = true;
  bool skips_next_ = false;
  bool is_queuing_ = false;
  std::string_view upset_;
};

class RedisDecoder final : public Decoder {
 public:
  explicit RedisDecoder(Report& report) : report_(report), commands_(report) {}

  void feed(Side side, std::string_view bytes) override {
    if (side == Side::client) {
      while (std::optional<Command> command = commands_.take(bytes)) send(std::move(*command));
      if (commands_.is_lost()) log_gap("a Redis command is malformed");
      return;
    }
    report_.keep(side, bytes);
    while (follows_replies_) {
      const std::optional<Token> token = replies_.take(bytes);
      if (!token) break;
      receive(*token);
    }
    if (replies_.is_lost()) give_up("a Redis reply is malformed");
  }

  void finish() override {
    commands_.finish();
    if (commands_.is_lost()) log_gap("a Redis command is malformed");
    abandon_all();
  }

 private:
  struct Sent {
    Command command;
    bool is_answered = true;     ///< CLIENT REPLY can turn that off.
    std::optional<Reply> reply;  ///< Of one in a transaction that was not queued.
  };

  void send(Command command) {
    const bool is_answered = forecast_.is_answered(command, commands_.blank_count());
    const std::string_view upset = forecast_.upset();
    remembered_ += command.size;
    sent_.push_back({std::move(command), is_answered});
    if (!upset.empty()) give_up(std::string(upset));
    check_memory();
    follows_replies_ ? pass_unanswered() : abandon_all();
  }

  void check_memory() {
    if (remembered_ > most_unanswered) give_up("too many Redis commands await their replies");
  }

  void pass_unanswered() {
    while (!sent_.empty() && !sent_.front().is_answered) settle(std::nullopt);
  }

  void receive(const Token& token) {
    // Redis 7.0 counts it as none of EXEC's results.
    if (token.depth > 0 && token.type == '>') return give_up("a Redis server pushed a message into a reply");
    if (token.depth == 0) {
      reply_.emplace(token);
      reply_since_ = report_.moment();
      is_exec_ = token.type == '*' && in_transaction_ && !sent_.empty() && sent_.front().command.is("EXEC");
    } else {
      reply_->add(token);
    }
    if (is_exec_ && token.depth > 0) {
      token.depth == 1 ? void(result_.emplace(token)) : result_->add(token);
      if (token.depth_after <= 1) run_queued(std::move(result_));
    }
    if (token.depth_after > 0) return;
    dispatch(std::move(*reply_));
    pass_unanswered();
    check_memory();
  }

  void dispatch(Reply reply) {
    const bool is_push = reply.first.type == '>';
    const bool may_be_unasked = is_push || (reply.first.type == '*' && (has_channels_ || has_shard_channels_));
    const bool confirms_next =
        !sent_.empty() && is_subscription(reply.word(0)) && is_subscription(sent_.front().command.words[0]);
    if (may_be_unasked && is_listed(reply.word(0), "MESSAGE PMESSAGE SMESSAGE ")) return log_message(std::move(reply));
    if (confirms_next || (may_be_unasked && is_subscription(reply.word(0)))) return confirm(std::move(reply));
    const bool is_monitored = is_monitor_ && reply.first.type == '+' && reply.word(0).find(" [") != std::string::npos;
    if (is_push || is_monitored) return;
    if (!sent_.empty()) return settle(std::move(reply));
    // A server says why it will not take a client. Later on, replies have been out of step.
    if (!reply.first.is_error() || transaction_ > 0) give_up("a Redis server replied to no command");
  }

  /// Such a command has a reply for each channel, and the first stands for all.
  void confirm(Reply reply) {
    const std::string_view kind = reply.word(0);
    bool& has_some = is_listed(kind, "SSUBSCRIBE SUNSUBSCRIBE ") ? has_shard_channels_ : has_channels_;
    has_some = reply.first.type == '*' && reply.word(2) != "0";
    if (confirmations_left_ > 0) return void(--confirmations_left_);
    const auto same = [](unsigned char left, unsigned char right) { return std::toupper(left) == std::toupper(right); };
    if (sent_.empty() || !std::ranges::equal(sent_.front().command.words[0], kind, same)) return;
    confirmations_left_ = std::max<uint64_t>(sent_.front().command.word_count, 2) - 2;
    settle(std::move(reply));
  }

  void log_message(Reply reply) {
    const size_t channel = is_named(reply.word(0), "PMESSAGE") ? 2 : 1;
    Command message{.words = {"MESSAGE", std::string(reply.word(channel))}, .since = reply_since_};
    std::vector<std::vector<event::Value>>& rows = reply.rows;
    rows.erase(rows.begin(), rows.begin() + static_cast<ptrdiff_t>(std::min(channel + 1, rows.size())));
    reply.first.count = 1;
    if (!in_transaction_) ++transaction_;
    log(std::move(message), std::move(reply), in_transaction_ ? Fate::pending : Fate::committed);
  }

  /// Deals with the oldest command. One without a reply is taken to have been accepted.
  void settle(std::optional<Reply> reply) {
    Command command = std::move(sent_.front().command);
    sent_.pop_front();
    const bool failed = reply && reply->first.is_error();
    const bool was_aborted = failed ? reply->first.text.value_or("").starts_with("EXECABORT") : false;
    const bool ends_transaction = was_aborted || (!failed && is_listed(command.words[0], "EXEC DISCARD RESET "));
    if (in_transaction_ && !ends_transaction) {
      if (reply && reply->word(0) == "QUEUED") reply.reset();
      if (reply) {
        command.size += reply->weight();
        remembered_ += reply->weight();
      }
      return queued_.push_back({.command = std::move(command), .reply = std::move(reply)});
    }
    Fate fate = reply ? Fate::committed : Fate::unknown;
    if (std::exchange(in_transaction_, false)) {
      const bool is_undone = !command.is("EXEC") || (reply && !reply->first.count);
      if (is_undone) fate = is_multi_confirmed_ ? Fate::rolled_back : Fate::unknown;
      log_queued(fate == Fate::unknown);
    } else {
      ++transaction_;
      in_transaction_ = command.is("MULTI") && !failed;
      is_multi_confirmed_ = reply.has_value();
      if (in_transaction_) fate = Fate::pending;
    }
    run(std::move(command), std::move(reply), fate);
  }

  /// Takes the next of EXEC's results.
  void run_queued(std::optional<Reply> result) {
    for (bool is_used = false; !is_used && !queued_.empty(); queued_.pop_front()) {
      Sent& next = queued_.front();
      is_used = !next.reply;
      run(std::move(next.command), std::exchange(is_used ? result : next.reply, std::nullopt), Fate::pending);
    }
  }

  void log_queued(bool may_have_run) {
    for (Sent& next : std::exchange(queued_, {})) {
      may_have_run ? run(std::move(next.command), std::move(next.reply), Fate::pending)
                   : log(std::move(next.command), std::move(next.reply), Fate::pending);
    }
  }

  /// Logs a command, and follows what it does to the session.
  void run(Command command, std::optional<Reply> reply, Fate fate) {
    std::string database = database_;
    if (!reply || !reply->first.is_error()) {
      if (command.is("SELECT") && command.words.size() == 2) database = command.words[1];
      if (command.is("RESET")) {
        database = std::string(first_database);
        is_monitor_ = has_channels_ = has_shard_channels_ = false;
      }
      if (command.is("MONITOR") && !std::exchange(is_monitor_, true)) {
        report_.log(event::Gap{"undecoded", "MONITOR shows a Redis client the commands of all the others"});
      }
    }
    log(std::move(command), std::move(reply), fate);
    database_ = std::move(database);
  }

  void log(Command command, std::optional<Reply> reply, Fate fate) {
    remembered_ -= command.size;
    const bool deletes_keys = command.is("DEL") || command.is("UNLINK");
    event::Query query = query_of(std::move(command));
    query.database = database_;
    query.transaction = transaction_;
    query.fate = fate;
    if (reply && reply->first.is_error()) {
      query.error = reply->first.text.value_or("").substr(0, query_limit::result);
    } else if (reply) {
      query.row_count = reply->first.count;
      if (deletes_keys) query.row_count = std::strtoull(reply->first.text.value_or("").c_str(), nullptr, 10);
      query.rows = std::move(reply->rows);
      query.has_more |= reply->has_more;
    }
    report_.log(std::move(query));
  }

  void abandon_all() {
    while (!sent_.empty()) settle(std::nullopt);
    log_queued(true);
  }

  /// From here on, commands are logged as they are sent.
  void give_up(const std::string& reason) {
    follows_replies_ = false;
    log_gap(reason);
    abandon_all();
  }

  void log_gap(const std::string& reason) {
    if (!std::exchange(has_gap_, true)) report_.log(event::Gap{"undecoded", reason});
  }

  Report& report_;
  redis::CommandReader commands_;
  redis::ReplyReader replies_;
  bool follows_replies_ = true;
  bool has_gap_ = false;

  std::deque<Sent> sent_;
  std::deque<Sent> queued_;  ///< Since MULTI.
  size_t remembered_ = 0;
  ReplyForecast forecast_;

  std::optional<Reply> reply_;
  Sequence reply_since_ = 0;
  bool is_exec_ = false;
  std::optional<Reply> result_;  ///< The current element of EXEC's reply.

  std::string database_{first_database};
  uint64_t transaction_ = 0;
  bool in_transaction_ = false;
  bool is_multi_confirmed_ = false;  ///< If it was refused in silence, the commands after it have run.
  bool is_monitor_ = false;
  // In RESP2, where a message looks like any other array.
  bool has_channels_ = false;
  bool has_shard_channels_ = false;
  uint64_t confirmations_left_ = 0;
};

Likeness recognise_array(std::string_view bytes) {
  const size_t digits_end = std::min(bytes.find_first_not_of("0123456789", 1), bytes.size());
  const std::string_view rest = bytes.substr(digits_end);
  if (rest.starts_with("\r\n$") && digits_end > 1) return Likeness::yes;
  return std::string_view("\r\n$").starts_with(rest) && digits_end <= 10 ? Likeness::too_early : Likeness::no;
}

/// Whether a line is one of the usual commands, and none of memcached's.
bool is_usual_command(std::string_view line) {
  const std::string_view name = line.substr(0, line.find_first_of(inline_blanks));
  if (name == "get" || name == "incr" || name == "decr") return false;
  if ((name == "set" || name == "append") && std::ranges::count(line, ' ') >= 4) return false;
  return is_listed(
      name,
      "APPEND CLIENT DECR DEL EVAL EXISTS EXPIRE FLUSHALL FLUSHDB GET HDEL HGET HGETALL HMSET HSET INCR "
      "INCRBY KEYS LPUSH MGET MSET MULTI PUBLISH RENAME RPUSH SADD SELECT SET SETEX SETNX UNLINK XADD ZADD ");
}

Likeness recognise_reply(std::string_view bytes) {
  if (std::string_view("+-:$*").find(bytes[0]) == std::string_view::npos) return Likeness::no;
  if (!bytes.ends_with('\n')) return Likeness::too_early;
  return bytes.ends_with("\r\n") ? Likeness::yes : Likeness::no;
}

}  // namespace

// An inline command looks like a line of many another protocol, so for most it is the reply that decides.
Likeness recognise_redis(std::string_view from_client, std::string_view from_server) {
  constexpr size_t long_line = 256;
  from_client.remove_prefix(std::min(from_client.find_first_not_of(inline_blanks), from_client.size()));
  if (from_client.empty()) return from_server.empty() || from_server[0] == '-' ? Likeness::too_early : Likeness::no;
  if (from_client[0] == '*') return recognise_array(from_client);
  if (std::isalpha(static_cast<unsigned char>(from_client[0])) == 0) return Likeness::no;
  const Likeness reply = from_server.empty() ? Likeness::too_early : recognise_reply(from_server);
  if (reply != Likeness::too_early) return reply;

  std::string_view line = from_client.substr(from_client.rfind('\n', from_client.size() - 2) + 1);
  const bool is_first = line.size() == from_client.size();
  if (is_first && (line.ends_with('\n') || line.size() == long_line) && is_usual_command(line)) return Likeness::yes;
  // What may hold a password cannot wait.
  line.remove_prefix(std::min(line.find_first_not_of(inline_blanks), line.size()));
  const bool ends_word = line.ends_with(' ') || line.ends_with('\t');
  const bool is_urgent = line.starts_with('*') || (ends_word && redis::takes_password(line.substr(0, line.size() - 1)));
  return is_urgent ? Likeness::yes : Likeness::too_early;
}

std::unique_ptr<Decoder> make_redis_decoder(Report& report) { return std::make_unique<RedisDecoder>(report); }

}  // namespace backtrail::recorder
