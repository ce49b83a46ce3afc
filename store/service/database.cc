#include "store/service/database.h"

#include <rocksdb/db.h>
#include <rocksdb/filter_policy.h>
#include <rocksdb/table.h>
#include <unistd.h>

#include <cstdio>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "store/format/directory.h"

namespace backtrail {
namespace {

constexpr size_t modest_reply = size_t{1} << 20;

void check(const rocksdb::Status& status, std::string_view attempt) {
  if (status.ok()) return;
  const char* hint = status.IsNoSpace()      ? "free some space on the store's disk, then try again"
                     : status.IsCorruption() ? "restore the store from a copy, or choose another with --store"
                                             : "check the store's disk, files and permissions";
  throw Error(fmt::format("cannot {} the store {}: {}", attempt, printable(real_path(".")), status.ToString()), hint);
}

/// RocksDB's own logger aborts the process once it has met a full disk.
class StandardErrorLogger : public rocksdb::Logger {
 public:
  StandardErrorLogger() : Logger(rocksdb::WARN_LEVEL) {}

  using Logger::Logv;
  void Logv(const char* format, va_list arguments) override {
    std::vfprintf(stderr, format, arguments);
    std::fputc('\n', stderr);
  }
  void LogHeader(const char*, va_list) override {}
};

rocksdb::Options make_options() {
  rocksdb::BlockBasedTableOptions table;
  table.filter_policy.reset(rocksdb::NewBloomFilterPolicy(10));  // Most lookups are for contents that are new.
  table.format_version = 5;                                      // The newest that Debian 12's RocksDB reads.

  rocksdb::Options options;
  options.table_factory.reset(rocksdb::NewBlockBasedTableFactory(table));
  // The key is made after the database, so where there is a key, a new database would only hide the loss of the old.
  options.create_if_missing = ::access(store_file::public_key, F_OK) != 0;
  options.compression = rocksdb::kNoCompression;  // Clients have compressed what is worth it.
  options.enable_blob_files = true;               // Compaction then moves keys, and leaves large values where they are.
  options.min_blob_size = 1024;
  options.write_buffer_size = size_t{8} << 20;  // Small, since a download passes through these at full speed.
  options.max_write_buffer_number = 3;
  options.max_open_files = 256;
  options.max_file_opening_threads = 1;
  options.skip_stats_update_on_db_open = true;
  options.allow_fallocate = false;  // Or each small log would reserve tens of megabytes.
  options.info_log = std::make_shared<StandardErrorLogger>();
  options.stats_dump_period_sec = 0;
  options.stats_persist_period_sec = 0;
  // RocksDB refuses a database whose manifest has a torn end. So each change goes to a new one, which is renamed in.
  options.max_manifest_file_size = 1;
  // Power loss can leave anything after the last sync, and a stricter mode would then refuse the store for good.
  options.wal_recovery_mode = rocksdb::WALRecoveryMode::kPointInTimeRecovery;
  return options;
}

}  // namespace

Database::Database(Access access, rocksdb::Env* environment) {
  if (access == Access::read_write) make_directories(store_file::database);  // Or RocksDB would log its absence.
  rocksdb::Options options = make_options();
  if (environment != nullptr) options.env = environment;
  rocksdb::DB* opened = nullptr;
  check(access == Access::read_only ? rocksdb::DB::OpenForReadOnly(options, store_file::database, &opened)
                                    : rocksdb::DB::Open(options, store_file::database, &opened),
        "open");
  db_.reset(opened);
}

Database::~Database() = default;

std::optional<std::string> Database::get(const std::string& key) const {
  std::string value;
  const rocksdb::Status status = db_->Get({}, key, &value);
  if (status.IsNotFound()) return std::nullopt;
  check(status, "read");
  return value;
}

bool Database::holds_durably(const std::string& key) const { return !unsynced_.contains(key) && holds(key); }

bool Database::holds(const std::string& key) const {
  rocksdb::PinnableSlice value;
  return db_->Get({}, db_->DefaultColumnFamily(), key, &value).ok();
}

Reply Database::scan(const request::Scan& scan) const {
  // The bound keeps the iterator from reading a neighbour's value, and so from failing on a neighbour's damage. No
  // prefix of store/format/keys.h ends in 0xff.
  std::string after = scan.prefix.empty() ? "\xfe" : scan.prefix;
  ++after.back();
  const rocksdb::Slice bound(after);
  rocksdb::ReadOptions options;
  options.iterate_upper_bound = &bound;

  const std::unique_ptr<rocksdb::Iterator> next(db_->NewIterator(options));
  Reply reply;
  size_t size = 0;
  for (next->Seek(std::max(scan.prefix, scan.from)); next->Valid(); next->Next()) {
    reply.records.push_back({next->key().ToString(), next->value().ToString()});
    size += next->key().size() + next->value().size();
    reply.more = size >= modest_reply || reply.records.size() >= scan.limit;
    if (reply.more) return reply;
  }
  if (reply.records.empty()) check(next->status(), "read");
  reply.more = !next->status().ok();  // What precedes damage is still given, and the next scan reports it.
  return reply;
}

void Database::write(const std::vector<Record>& records) {
  rocksdb::WriteBatch batch;
  for (const Record& record : records) check(batch.Put(record.key, record.value), "write to");
  const rocksdb::Status status = db_->Write({}, &batch);
  broken_ = broken_ || !status.ok();
  check(status, "write to");
  for (const Record& record : records) unsynced_.insert(record.key);
}

void Database::sync() {
  unsynced_.clear();
  const rocksdb::Status status = db_->SyncWAL();
  broken_ = broken_ || !status.ok();
  check(status, "write to");
}

bool Database::is_compacting() const {
  uint64_t running = 0;
  return db_->GetIntProperty(rocksdb::DB::Properties::kNumRunningCompactions, &running) && running > 0;
}

void Database::flush() {
  if (!broken_) db_->Flush({}).PermitUncheckedError();
}

}  // namespace backtrail
