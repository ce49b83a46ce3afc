#include "analysis/lineage/redis.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "analysis/lineage/analyser.h"
#include "analysis/lineage/tokens.h"
#include "base/text.h"

namespace backtrail::lineage {
namespace {

/// Commands that treat their arguments alike. `roles` has a letter for each argument, and what follows a `|` repeats:
///
///     r  is read             w  is added to           u  is read and changed      s  is replaced
///     d  is deleted          t  is read and deleted   p  is read, and loses a part
///     l  loses a part        e  is only tested for    #  counts the repeats       .  is no key
///
/// What is read goes into what is written and, if `replies`, to the client.
struct Family {
  std::string_view names;
  std::string_view roles;
  bool replies = true;
};

constexpr std::array families{
    Family{" get getrange substr strlen getbit bitcount bitpos bitfield_ro dump getex lrange lindex llen lpos smembers"
           " sismember smismember scard srandmember sscan hgetall hkeys hvals hlen hscan hrandfield zrange zrevrange"
           " zrangebyscore zrevrangebyscore zrangebylex zrevrangebylex zscore zmscore zrank zrevrank zcard zcount"
           " zlexcount zscan zrandmember xrange xrevrange xlen xpending xclaim xautoclaim geopos geodist geohash"
           " geosearch georadius_ro georadiusbymember_ro hexists hstrlen hget hmget ",
           "r"},
    Family{" mget sunion sinter sdiff pfcount ", "|r"},
    Family{" lcs ", "rr"},
    Family{" zunion zinter zdiff sintercard zintercard ", "#|r"},
    Family{" exists touch type ttl pttl expiretime pexpiretime watch ", "e"},
    Family{" set setex psetex restore ", "s", false},
    Family{" mset ", "|s.", false},
    Family{" msetnx ", "|w.", false},
    Family{
        " setnx append setrange lpush rpush lpushx rpushx linsert lset sadd zadd xadd pfadd geoadd hset hmset hsetnx ",
        "w", false},
    Family{" incr decr incrby decrby incrbyfloat setbit bitfield zincrby hincrby hincrbyfloat getset ", "u"},
    Family{" del unlink ", "|d", false},
    Family{" getdel ", "t"},
    Family{" lpop rpop spop zpopmin zpopmax ", "p"},
    Family{" blpop brpop bzpopmin bzpopmax ", "|p"},
    Family{" lmpop zmpop ", "#|p"},
    Family{" blmpop bzmpop ", ".#|p"},
    Family{
        " lrem ltrim srem zrem zremrangebyrank zremrangebyscore zremrangebylex xdel xtrim hdel expire pexpire expireat"
        " pexpireat ",
        "l", false},
    Family{" rpoplpush brpoplpush lmove blmove ", "pw"},
    Family{" smove ", "pw", false},
    Family{" rename ", "ts", false},
    Family{" renamenx ", "pw", false},
    Family{" copy ", "rw", false},
    Family{" sunionstore sinterstore sdiffstore ", "s|r", false},
    Family{" zunionstore zinterstore zdiffstore ", "s#|r", false},
    Family{" zrangestore geosearchstore ", "sr", false},
    Family{" pfmerge ", "w|r", false},
    Family{" bitop ", ".s|r", false},
    Family{
        " auth hello select quit reset multi exec discard unwatch client command info time dbsize lastsave wait"
        " readonly readwrite subscribe unsubscribe psubscribe punsubscribe ssubscribe sunsubscribe pubsub acl latency"
        " memory object persist xack xgroup xinfo xsetid role cluster lolwut ",
        "", false},
    Family{" ping echo ", ""},
};

const Family* family_of(std::string_view command) {
  const auto* found =
      std::ranges::find_if(families, [&](const Family& family) { return is_listed(command, family.names); });
  return found == families.end() ? nullptr : found;
}

size_t number_in(std::string_view text) {
  size_t number = 0;
  std::from_chars(text.begin(), text.end(), number);
  return number;
}

/// Whether every call in a script is a plain one, of a command with one key, on one of the script's declared keys.
bool keeps_to_its_keys(std::string script) {
  std::erase(script, ' ');
  std::ranges::replace(script, '"', '\'');
  if (script.find("_G") != std::string::npos || script.find("load") != std::string::npos) return false;
  for (size_t place = script.find("redis"); place != std::string::npos; place = script.find("redis", place + 1)) {
    std::string_view rest = std::string_view(script).substr(place);
    if (!rest.starts_with("redis.call('") && !rest.starts_with("redis.pcall('")) return false;
    rest.remove_prefix(rest.find('\'') + 1);
    const Family* family = family_of(lower_case(rest.substr(0, rest.find('\''))));
    rest.remove_prefix(std::min(rest.find('\''), rest.size()));
    if (family == nullptr || !rest.starts_with("',KEYS[")) return false;
    rest.remove_prefix(std::min(rest.find(']'), rest.size()));
    if (!rest.starts_with("])") && (!rest.starts_with("],") || family->roles.size() != 1)) return false;
  }
  for (size_t place = script.find("KEYS"); place != std::string::npos; place = script.find("KEYS", place + 1)) {
    if (place < 2 || script.compare(place - 2, 2, "',") != 0) return false;
  }
  return true;
}

class Command {
 public:
  Command(const event::Query& query, std::map<std::string, std::string>& scripts)
      : query_(query),
        scripts_(scripts),
        name_(lower_case(word(0))),
        realm_(query.database.empty() ? "0" : query.database) {}

  Effects effects() && {
    if (!is_complete() || (!take_special() && !take_listed())) touch_everything(builder_, realm_, gap_kind::dynamic);
    for (const Cells& target : targets_) builder_.write({target}, sources_);
    if (replies_) builder_.reply(sources_);
    return std::move(builder_).finish(!query_.error.empty());
  }

 private:
  size_t size() const { return query_.parameters.size(); }
  std::string word(size_t place) const { return place < size() ? query_.parameters[place].value_or("") : ""; }
  Cells key(std::string name) const { return {{.realm = realm_, .table = std::move(name)}}; }
  Cells everything() const { return {{Holder::everything, realm_}}; }

  /// The place of that option, or else `size()`.
  size_t option(std::string_view wanted, size_t from) const {
    while (from < size() && lower_case(word(from)) != wanted) ++from;
    return std::min(from, size());
  }

  /// Words that were too long to keep may have been keys.
  bool is_complete() const {
    const Family* family = family_of(name_);
    return !query_.is_cut || (family != nullptr && family->roles.size() <= 1 && size() > 2);
  }

  bool take_listed() {
    const Family* family = family_of(name_);
    if (family == nullptr) return false;
    replies_ = family->replies;
    std::string_view roles = family->roles;
    if (name_ == "set") {
      const bool is_conditional = option("nx", 3) < size() || option("xx", 3) < size();
      replies_ = option("get", 3) < size();
      if (replies_) builder_.reply(builder_.read(key(word(1))));
      roles = is_conditional ? "w" : "s";
    }
    const size_t bar = std::min(roles.find('|'), roles.size());
    size_t last = name_.starts_with('b') && roles == "|p" ? size() - 1 : size();  // A timeout follows.
    for (size_t place = 1; place < last && (place <= bar || bar < roles.size()); ++place) {
      const char role =
          place <= bar ? roles[place - 1] : roles[bar + 1 + ((place - 1 - bar) % (roles.size() - bar - 1))];
      if (role == '#') last = std::min(last, place + 1 + number_in(word(place)));
      take_key(role, place);
    }
    return true;
  }

  void take_key(char role, size_t place) {
    if (role == '.' || role == '#') return;
    Cells cells = key(word(place));
    if (name_ == "copy" && place == 2 && option("db", 3) < size()) cells.name.realm = word(option("db", 3) + 1);
    if (name_ == "copy" && place == 2 && option("replace", 3) < size()) role = 's';
    cells.rows = fields();
    builder_.effects().tables.push_back(cells.name);
    const auto is_any = [&](std::string_view roles) { return roles.find(role) != std::string_view::npos; };
    if (is_any("rutp")) sources_ += builder_.read(cells);
    if (is_any("wus")) targets_.push_back(cells);
    if (is_any("wus")) builder_.write({{{Holder::catalog, cells.name.realm}}}, EffectsBuilder::client());
    if (is_any("dtpl")) builder_.remove({cells.name, std::string(row_set), cells.rows}, {});
    const bool replaces_fields = !cells.rows.empty() && is_listed(name_, " hset hmset hdel ");
    if ((is_any("sdt") || replaces_fields) && !query_.is_cut) builder_.effects().endings.push_back(cells);
  }

  /// The fields of a hash that the command names.
  std::vector<Match> fields() const {
    const bool has_pairs = name_ == "hset" || name_ == "hmset";
    const bool has_one = is_listed(name_, " hget hexists hstrlen hsetnx hincrby hincrbyfloat ");
    if (query_.is_cut || (!has_pairs && !has_one && name_ != "hmget" && name_ != "hdel")) return {};
    Match match{"field", {Identity::Kind::bytes}};
    for (size_t place = 2; place < (has_one ? 3 : size()); place += has_pairs ? 2 : 1) {
      match.values.push_back({Operand::Kind::parameter, place});
    }
    return {match};
  }

  bool take_special() {
    const Cells channel{{.holder = Holder::channel, .table = word(1)}};
    const Cells server{{.holder = Holder::server}};
    if (name_ == "publish" || name_ == "spublish") {
      targets_ = {channel};
    } else if (name_ == "message" || name_ == "smessage") {
      reply_with(channel);
    } else if (name_ == "keys" || name_ == "scan" || name_ == "randomkey") {
      reply_with({{Holder::catalog, realm_}});
    } else if (is_listed(name_, " save bgsave bgrewriteaof shutdown migrate ")) {
      sources_ += builder_.read(everything());
      targets_ = {server};
    } else if (name_ == "config") {
      const Cells setting{{.holder = Holder::variable, .table = "settings"}};
      lower_case(word(1)) == "get" ? reply_with(setting) : targets_.push_back(setting);
    } else if (name_ == "flushdb" || name_ == "flushall") {
      const Name keys{Holder::everything, name_ == "flushdb" ? realm_ : std::string(every_realm)};
      builder_.effects().endings.push_back({keys});
      builder_.remove({{Holder::everything, realm_}, std::string(row_set)}, {});
    } else if (name_ == "move") {
      take_key('p', 1);
      targets_ = {{{.realm = word(2), .table = word(1)}}};
    } else if (name_ == "swapdb") {
      targets_ = {{{Holder::everything, word(1)}}, {{Holder::everything, word(2)}}};
      for (const Cells& side : targets_) sources_ += builder_.read(side);
    } else {
      return take_keyworded() || take_script();
    }
    return true;
  }

  /// Commands whose keys follow a keyword.
  bool take_keyworded() {
    if (name_ == "xread" || name_ == "xreadgroup") {
      const size_t first = option("streams", 1) + 1;
      for (size_t place = first; place < first + ((size() + 1 - first) / 2); ++place) take_key('r', place);
    } else if (is_listed(name_, " sort sort_ro georadius georadiusbymember ")) {
      take_key('r', 1);
      if (option("by", 2) < size() || option("get", 2) < size()) sources_ += builder_.read(everything());
      for (const std::string_view keyword : {"store", "storedist"}) {
        if (option(keyword, 2) < size()) take_key('s', option(keyword, 2) + 1);
      }
    } else {
      return false;
    }
    replies_ = targets_.empty();
    return true;
  }

  bool take_script() {
    const Cells loaded{{.holder = Holder::definition, .table = "scripts"}};
    if (name_ == "script" || name_ == "function") {
      const bool has_hash = !query_.rows.empty() && !query_.rows[0].empty() && query_.rows[0][0];
      if (lower_case(word(1)) == "load" && has_hash) scripts_[*query_.rows[0][0]] = word(2);
      targets_ = {loaded};
      return true;
    }
    if (!name_.starts_with("eval") && !name_.starts_with("fcall")) return false;
    const bool is_given = name_ == "eval" || name_ == "eval_ro";
    if (!is_given) sources_ += builder_.read(loaded);
    replies_ = builder_.effects().survives_failure = true;
    const auto known = scripts_.find(lower_case(word(1)));
    if ((!is_given && known == scripts_.end()) || !keeps_to_its_keys(is_given ? word(1) : known->second)) {
      targets_ = {everything()};
      return false;
    }
    for (size_t place = 3; place < size() && place - 3 < number_in(word(2)); ++place) take_key('u', place);
    return true;
  }

  void reply_with(Cells cells) {
    sources_ += builder_.read(std::move(cells));
    replies_ = true;
  }

  const event::Query& query_;
  std::map<std::string, std::string>& scripts_;
  std::string name_;
  std::string realm_;
  EffectsBuilder builder_;
  Sources sources_ = EffectsBuilder::client();
  std::vector<Cells> targets_;
  bool replies_ = false;
};

}  // namespace

Effects redis_effects(const event::Query& query, std::map<std::string, std::string>& scripts) {
  return Command(query, scripts).effects();
}

}  // namespace backtrail::lineage
