#include "cli/query/index_file.h"

#include <algorithm>
#include <cstring>

#include "base/digest.h"
#include "base/path.h"
#include "store/file_state.h"

namespace backtrail {
namespace {

constexpr size_t most_unsaved_runs = 256;
constexpr int busy_patience_ms = 200;

/// Two values with one hash cost a needless read of a run, and no more.
uint32_t value_hash(std::string_view value) { return static_cast<uint32_t>(std::hash<std::string_view>()(value)); }

/// Two entries with one key would hide rows, so a run's id, which a bundle can choose, goes through SHA-256.
int64_t entry_key(std::string_view column, const RunSummary& run) {
  int64_t key = 0;
  std::memcpy(&key, sha256(fmt::format("{} {} {} {}", column, run.id, run.events, run.added)).bytes.data(), sizeof key);
  return key;
}

std::string table_of_this_build() {
  const FileState program = stat_file(AT_FDCWD, "/proc/self/exe", true).value_or(FileState());
  return fmt::format("\"build {} {}\"", program.size, program.modified);
}

query::Prepared try_to_prepare(sqlite3* database, const std::string& sql) {
  sqlite3_stmt* statement = nullptr;
  ::sqlite3_prepare_v2(database, sql.c_str(), -1, &statement, nullptr);
  return query::Prepared(statement);
}

}  // namespace

IndexFile::IndexFile(const std::string& store_directory) : path_(join_path(store_directory, "index")) {}

bool IndexFile::is_open() {
  if (!std::exchange(was_tried_, true)) open();
  return selection_ && insertion_;
}

void IndexFile::open() {
  const std::string table = table_of_this_build();
  const std::string selection = fmt::format("SELECT hashes FROM {} WHERE key = ?", table);
  sqlite3* opened = nullptr;
  ::sqlite3_open_v2(path_.c_str(), &opened, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX, nullptr);
  database_.reset(opened);
  ::sqlite3_busy_timeout(opened, busy_patience_ms);
  selection_ = try_to_prepare(opened, selection);
  if (!selection_ && ::sqlite3_errcode(opened) != SQLITE_BUSY) {  // SQLite's way to empty a file, even a damaged one.
    ::sqlite3_db_config(opened, SQLITE_DBCONFIG_RESET_DATABASE, 1, nullptr);
    ::sqlite3_exec(opened, "VACUUM", nullptr, nullptr, nullptr);
    ::sqlite3_db_config(opened, SQLITE_DBCONFIG_RESET_DATABASE, 0, nullptr);
    const std::string creation = fmt::format("CREATE TABLE {} (key INTEGER PRIMARY KEY, hashes BLOB)", table);
    ::sqlite3_exec(opened, creation.c_str(), nullptr, nullptr, nullptr);
    selection_ = try_to_prepare(opened, selection);
  }
  insertion_ = try_to_prepare(opened, fmt::format("INSERT OR IGNORE INTO {} VALUES (?, ?)", table));
}

bool IndexFile::rules_out(std::string_view column, const RunSummary& run, std::string_view value) {
  if (!is_open()) return false;
  sqlite3_stmt* selection = selection_.get();
  ::sqlite3_bind_int64(selection, 1, entry_key(column, run));
  const bool is_known = ::sqlite3_step(selection) == SQLITE_ROW;
  std::vector<uint32_t> hashes(is_known ? ::sqlite3_column_bytes(selection, 0) / sizeof(uint32_t) : 0);
  if (!hashes.empty())
    std::memcpy(hashes.data(), ::sqlite3_column_blob(selection, 0), hashes.size() * sizeof(uint32_t));
  ::sqlite3_reset(selection);
  return is_known && !std::ranges::binary_search(hashes, value_hash(value));
}

void IndexFile::learn(std::string_view column, const RunSummary& run, const std::vector<std::string>& values) {
  if (run.state != RunState::sealed || !is_open()) return;
  std::vector<uint32_t> hashes(values.size());
  std::ranges::transform(values, hashes.begin(), value_hash);
  std::ranges::sort(hashes);
  hashes.erase(std::unique(hashes.begin(), hashes.end()), hashes.end());
  unsaved_.emplace_back(entry_key(column, run), std::move(hashes));
  if (unsaved_.size() >= most_unsaved_runs) save();
}

void IndexFile::save() noexcept {
  if (!unsaved_.empty() && ::sqlite3_exec(database_.get(), "BEGIN IMMEDIATE", nullptr, nullptr, nullptr) == SQLITE_OK) {
    for (const auto& [key, hashes] : unsaved_) {
      ::sqlite3_bind_int64(insertion_.get(), 1, key);
      ::sqlite3_bind_blob64(insertion_.get(), 2, hashes.data(), hashes.size() * sizeof(uint32_t), SQLITE_STATIC);
      ::sqlite3_step(insertion_.get());
      ::sqlite3_reset(insertion_.get());
    }
    if (::sqlite3_exec(database_.get(), "COMMIT", nullptr, nullptr, nullptr) != SQLITE_OK) {
      ::sqlite3_exec(database_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
    }
  }
  unsaved_.clear();
}

}  // namespace backtrail
