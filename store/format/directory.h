// A store's directory: the files in it, its format version and its locks.
#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>

#include "base/fd.h"

namespace backtrail {

namespace store_file {
constexpr const char* format = "format";
constexpr const char* database = "db";
constexpr const char* private_key = "key";
constexpr const char* public_key = "key.pub";
constexpr const char* locks = "locks";
constexpr const char* log = "service.log";
constexpr const char* socket = "socket";
}  // namespace store_file

/// False if `directory` is missing or empty. Throws if it holds something else, or a store of a newer format.
bool store_exists(const std::string& directory);
/// Does nothing if it exists. Many processes may call this at once.
void create_store(const std::string& directory);

/// Makes a private file appear whole or not at all, and durably. Callers keep each other out.
void publish_file(int directory, const std::string& name, std::string_view bytes);

/// The path of the service's socket by way of the store's open `directory`, and so short enough for any store.
std::string socket_path(int directory);

/// A store's locks are the bytes of one empty file. The kernel drops them when their holder dies, however it dies, so
/// they are never stale and leave nothing to clean up. Each object is a holder of its own, until it is destroyed.
class StoreLocks {
 public:
  enum class Mode { shared, exclusive };

  static constexpr off_t database = 0;  ///< The service holds it; direct readers share it.
  static constexpr off_t starting = 1;  ///< Held while starting the service.
  static constexpr off_t clients = 2;   ///< Shared by all who want the service to stay.
  static constexpr off_t upkeep = 3;    ///< Held while runs are removed or garbage is collected.
  /// Held by the run's writer. Those who import bundles share the lock of the empty id.
  static off_t of_run(std::string_view run);

  explicit StoreLocks(const std::string& directory);

  /// False if another holder still stands in the way after `patience_ms`.
  bool acquire(off_t lock, Mode mode, int patience_ms = 0);
  bool is_held_by_another(off_t lock) const;
  bool store_was_deleted() const;

 private:
  std::string path_;
  Fd file_;              ///< Empty in a read-only copy that lacks the file, where nobody can hold anything.
  int write_error_ = 0;  ///< Why the file could not be opened for writing, which exclusive locks need.
};

}  // namespace backtrail
