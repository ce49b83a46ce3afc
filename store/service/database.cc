#include "store/service/database.h"

#include <rocksdb/db.h>
#include <rocksdb/filter_policy.h>
#include <rocksdb/table.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "store/format/directory.h"

namespace backtrail {
namespace {

constexpr size_t modest_reply = size_t{1} << 20;
constexpr size_t modest_reading = size_t{8} << 20;
constexpr size_t least_blob = 1024;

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
  options.min_blob_size = least_blob;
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

/// The least key after all that begin with `prefix`. No prefix of store/format/keys.h ends in 0xff.
std::string key_after(const std::string& prefix) {
  std::string after = prefix.empty() ? "\xfe" : prefix;
  ++after.back();
  return after;
}

/// A table adds a sequence number, lengths, and a share of its filter and index. A blob has a header and its key again.
uint64_t size_on_disk(size_t key, size_t value) {
  constexpr uint64_t in_table = 20;
  constexpr uint64_t in_blob_file = 48;
  return key + value + in_table + (value >= least_blob ? key + in_blob_file : 0);
}

/// Deleting a range slows every read until it is compacted, so that is only for keys that damage hides.
void delete_prefix(rocksdb::DB& db, const std::string& prefix, rocksdb::WriteBatch& batch) {
  const std::string after = key_after(prefix);
  const rocksdb::Slice bound(after);
  rocksdb::ReadOptions options;
  options.iterate_upper_bound = &bound;
  const std::unique_ptr<rocksdb::Iterator> next(db.NewIterator(options));
  for (next->Seek(prefix); next->Valid(); next->Next()) check(batch.Delete(next->key()), "write to");
  if (!next->status().ok()) check(batch.DeleteRange(prefix, after), "write to");
}

/// What a compaction may write. One that filled the disk would end every live recording.
uint64_t room_to_compact() {
  struct statvfs disk{};
  must([&] { return ::statvfs(".", &disk); }, "measure the store's disk");
  return disk.f_bavail * disk.f_frsize / 2;
}

/// Rewrites all tables, and what is left in the oldest `share` of the blob files.
void compact_tables(rocksdb::DB& db, double share) {
  rocksdb::CompactRangeOptions options;
  options.exclusive_manual_compaction = false;
  options.bottommost_level_compaction = rocksdb::BottommostLevelCompaction::kForceOptimized;
  options.blob_garbage_collection_policy = rocksdb::BlobGarbageCollectionPolicy::kForce;
  options.blob_garbage_collection_age_cutoff = share;
  check(db.CompactRange(options, nullptr, nullptr), "compact");
}

/// Oldest first.
std::vector<rocksdb::BlobMetaData> blob_files(rocksdb::DB& db) {
  rocksdb::ColumnFamilyMetaData family;
  db.GetColumnFamilyMetaData(&family);
  std::ranges::sort(family.blob_files, {}, &rocksdb::BlobMetaData::blob_file_number);
  return std::move(family.blob_files);
}

/// A blob file goes only when nothing in it is left, and RocksDB empties them oldest first. So each round moves the
/// live blobs of as many files as the disk has room for, until the last that had garbage is gone.
void reclaim_space(rocksdb::DB& db) {
  const auto require_room = [](bool has_room) {
    if (has_room) return;
    throw Error("the store's disk is too full to give the space of deleted records back",
                "free a little elsewhere, or remove more runs, and run `backtrail gc` again");
  };
  uint64_t tables = 0;
  db.GetIntProperty(rocksdb::DB::Properties::kLiveSstFilesSize, &tables);
  require_room(tables <= room_to_compact());
  compact_tables(db, 0);

  uint64_t last = 0;
  for (const rocksdb::BlobMetaData& file : blob_files(db)) {
    if (file.garbage_blob_count > 0) last = file.blob_file_number;
  }
  for (size_t rounds = blob_files(db).size(); rounds > 0; --rounds) {
    const std::vector<rocksdb::BlobMetaData> files = blob_files(db);
    if (files.empty() || files.front().blob_file_number > last) return;
    const uint64_t room = room_to_compact();
    size_t count = 0;
    for (uint64_t moved = tables; count < files.size() && files[count].blob_file_number <= last; ++count) {
      moved += files[count].total_blob_bytes - files[count].garbage_blob_bytes;
      if (moved > room) break;
    }
    require_room(count > 0);
    compact_tables(db, std::min(1.0, (static_cast<double>(count) + 0.5) / static_cast<double>(files.size())));
  }
}

bool is_running(const std::shared_future<void>& work) {
  return work.valid() && work.wait_for(std::chrono::seconds(0)) != std::future_status::ready;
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

Database::~Database() {
  if (is_running(compaction_)) db_->DisableManualCompaction();
}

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
  // The bound keeps the iterator from reading a neighbour's value, and so from failing on a neighbour's damage.
  const std::string after = key_after(scan.prefix);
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

Reply Database::measure(const request::Measure& measure) const {
  rocksdb::ReadOptions options;
  options.fill_cache = false;
  const std::unique_ptr<rocksdb::Iterator> next(db_->NewIterator(options));
  Reply reply;
  size_t read = 0;
  for (next->Seek(measure.from); next->Valid() && !reply.more; next->Next()) {
    const rocksdb::Slice value = next->value();
    const RecordOutline outline{size_on_disk(next->key().size(), value.size()), value.empty() ? '\0' : value[0]};
    reply.records.push_back({next->key().ToString(), encode_outline(outline)});
    read += outline.size;
    reply.more = read >= modest_reading;
  }
  check(next->status(), "read");
  return reply;
}

void Database::write(const std::vector<KeyValue>& records, const Deletions& deletions) {
  rocksdb::WriteBatch batch;
  for (const std::string& key : deletions.keys) check(batch.Delete(key), "write to");
  for (const std::string& prefix : deletions.prefixes) delete_prefix(*db_, prefix, batch);
  for (const KeyValue& record : records) check(batch.Put(record.key, record.value), "write to");
  const rocksdb::Status status = db_->Write({}, &batch);
  broken_ = broken_ || !status.ok();
  check(status, "write to");
  for (const KeyValue& record : records) unsynced_.insert(record.key);
}

void Database::sync() {
  unsynced_.clear();
  const rocksdb::Status status = db_->SyncWAL();
  broken_ = broken_ || !status.ok();
  check(status, "write to");
}

bool Database::compact(const std::string& ticket) {
  if (is_running(compaction_)) return false;
  if (compaction_.valid() && ticket == ticket_) {
    compaction_.get();
    return !is_compacting();  // RocksDB's own thread deletes the old files afterwards.
  }
  ticket_ = ticket;
  compaction_ = std::async(std::launch::async, reclaim_space, std::ref(*db_));
  return false;
}

bool Database::is_compacting() const {
  if (is_running(compaction_)) return true;
  uint64_t running = 0;
  return db_->GetIntProperty(rocksdb::DB::Properties::kNumRunningCompactions, &running) && running > 0;
}

void Database::flush() {
  if (!broken_) db_->Flush({}).PermitUncheckedError();
}

}  // namespace backtrail
