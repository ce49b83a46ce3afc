#include "recorder/protocols/unrecognised.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "recorder/protocols/mysql_wire.h"
#include "recorder/protocols/redis_wire.h"

namespace backtrail::recorder {
namespace {

/// Enough of a stream, or of a line, to tell what it is.
constexpr size_t telling_start = 256;

/// Whether a line, or its start, would have Redis change something. CLIENT stands for all that can follow in silence.
bool is_redis_change(std::string_view line) {
  if (redis::begins_array(line)) return true;
  const std::vector<std::string> words = redis::inline_words(line);
  return !words.empty() &&
         redis::is_listed(
             words[0],
             "ACL APPEND BITFIELD BITOP BLMOVE BLMPOP BLPOP BRPOP BRPOPLPUSH BZMPOP BZPOPMAX BZPOPMIN CLIENT CONFIG "
             "COPY DEBUG DECR DECRBY DEL EVAL EVALSHA EXPIRE EXPIREAT FCALL FLUSHALL FLUSHDB FUNCTION GEOADD GEORADIUS "
             "GEORADIUSBYMEMBER GEOSEARCHSTORE GETDEL GETEX GETSET HDEL HINCRBY HINCRBYFLOAT HMSET HSET HSETNX INCR "
             "INCRBY INCRBYFLOAT LINSERT LMOVE LMPOP LPOP LPUSH LPUSHX LREM LSET LTRIM MIGRATE MODULE MOVE MSET MSETNX "
             "PERSIST PEXPIRE PEXPIREAT PFADD PFMERGE PSETEX PUBLISH RENAME RENAMENX REPLICAOF RESTORE RESTORE-ASKING "
             "RPOP RPOPLPUSH RPUSH RPUSHX SADD SDIFFSTORE SET SETBIT SETEX SETNX SETRANGE SHUTDOWN SINTERSTORE SLAVEOF "
             "SMOVE SORT SPOP SPUBLISH SREM SUNIONSTORE SWAPDB UNLINK XACK XADD XAUTOCLAIM XCLAIM XDEL XGROUP "
             "XREADGROUP XSETID XTRIM ZADD ZDIFFSTORE ZINCRBY ZINTERSTORE ZMPOP ZPOPMAX ZPOPMIN ZRANGESTORE ZREM "
             "ZREMRANGEBYLEX ZREMRANGEBYRANK ZREMRANGEBYSCORE ZUNIONSTORE ");
}

class Unrecognised final : public StreamDecoder {
 public:
  explicit Unrecognised(Report& report) : report_(report) {}

  void feed(Side side, std::string_view bytes) override {
    report_.keep(side, bytes);
    std::string& start = side == Side::client ? from_client_ : from_server_;
    start += bytes.substr(0, telling_start - start.size());
    if (side == Side::client && from_server_.empty()) read_lines(bytes);
    if (mysql::recognise_greeting(from_server_) == Likeness::yes) suspect("mysql", "MySQL");
    if ((has_line_ || redis::begins_array(line_)) && is_redis_reply()) suspect("redis", "Redis");
  }

  /// A client need not wait for an answer.
  void finish() override {
    if (!from_server_.empty()) return;
    if (mysql::may_be_login(from_client_)) suspect("mysql", "MySQL");
    if (has_change_ || redis::begins_array(line_)) suspect("redis", "Redis");
  }

  std::string_view protocol() const override { return name_; }

 private:
  void read_lines(std::string_view bytes) {
    while (!bytes.empty() && !has_change_ && !is_binary_) {
      std::string_view part = take_front(bytes, bytes.find_first_of(std::string_view("\n\0", 2)));
      if (line_.empty()) take_front(part, part.find_first_not_of(" \t\r\v\f"));
      line_ += part.substr(0, telling_start - line_.size());
      if (bytes.empty()) return;
      // Redis never finds the end of a line that holds a zero byte.
      is_binary_ = take_front(bytes, 1) != "\n";
      has_line_ |= !is_binary_;
      has_change_ = is_binary_ ? redis::begins_array(line_) : is_redis_change(line_);
      line_.clear();
    }
  }

  bool is_redis_reply() const {
    const bool has_whole_line = from_server_.find("\r\n") != std::string::npos || from_server_.size() == telling_start;
    return has_whole_line && redis::may_begin_reply(from_server_[0]);
  }

  void suspect(std::string_view name, std::string_view product) {
    if (name_ != "unknown") return;
    name_ = name;
    report_.log(event::Gap{"undecoded", fmt::format("what may be a {} connection opens in an unusual way", product)});
  }

  Report& report_;
  std::string_view name_ = "unknown";
  std::string from_client_;
  std::string from_server_;

  // Of what the client sends before the server has spoken.
  std::string line_;
  bool has_line_ = false;
  bool has_change_ = false;
  bool is_binary_ = false;
};

}  // namespace

std::unique_ptr<StreamDecoder> make_unrecognised_decoder(Report& report) {
  return std::make_unique<Unrecognised>(report);
}

}  // namespace backtrail::recorder
