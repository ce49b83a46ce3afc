// RocksDB, which no other file sees.
#pragma once

#include <future>
#include <memory>
#include <optional>
#include <string>
#include <unordered_set>
#include <vector>

#include "store/format/protocol.h"

namespace rocksdb {
class DB;
class Env;
}  // namespace rocksdb

namespace backtrail {

struct Deletions {
  std::vector<std::string> keys;
  std::vector<std::string> prefixes;  ///< All keys that begin so, even if their records cannot be read.
};

/// The database of the store in the current directory. Going by a relative path, it cannot stray into a new store that
/// takes the place of a deleted one.
class Database {
 public:
  enum class Access { read_only, read_write };

  /// `environment`, if given, stands in for the operating system, and must outlive this.
  explicit Database(Access access, rocksdb::Env* environment = nullptr);
  ~Database();

  std::optional<std::string> get(const std::string& key) const;
  /// False too if the record cannot be read.
  bool holds(const std::string& key) const;
  /// Whether a later write may rely on it. Of two unsynced writes that straddle a change of log, a power cut can take
  /// the earlier and leave the later, and RocksDB does not notice.
  bool holds_durably(const std::string& key) const;
  Reply scan(const request::Scan& scan) const;
  Reply measure(const request::Measure& measure) const;

  /// Atomic, and durable only after `sync`.
  void write(const std::vector<KeyValue>& records, const Deletions& deletions = {});
  void sync();
  /// Whether a write or a sync has failed. RocksDB must then be opened afresh.
  bool is_broken() const { return broken_; }

  /// Has the space of deleted records given back in the background, once for each ticket. Returns whether that is done,
  /// and throws if it has failed.
  bool compact(const std::string& ticket);
  bool is_compacting() const;
  /// Moves the log into tables, so that the next open has nothing to replay. Failing loses nothing.
  void flush();

 private:
  std::unique_ptr<rocksdb::DB> db_;
  std::unordered_set<std::string> unsynced_;
  bool broken_ = false;
  std::string ticket_;  ///< Of the latest compaction.
  std::shared_future<void> compaction_;
};

}  // namespace backtrail
