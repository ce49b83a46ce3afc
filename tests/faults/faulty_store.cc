// backtrail-store on a disk that the driver commands. Every change to the database's files is put to the driver first,
// which can fail it, and which keeps track of what a power cut would leave (disk.py).
#include <fmt/core.h>
#include <rocksdb/env.h>
#include <rocksdb/file_system.h>

#include <cstring>
#include <mutex>

#include "store/service/service.h"
#include "tests/faults/ask_driver.h"

namespace backtrail::faults {
namespace {

using rocksdb::IODebugContext;
using rocksdb::IOOptions;
using rocksdb::IOStatus;

/// Held from a change's report to its end, so that the driver always finds the earlier ones complete.
std::mutex one_change;

IOStatus status_of(int code) {
  if (code == 0) return IOStatus::OK();
  if (code != ENOSPC) return IOStatus::IOError(std::strerror(code));
  IOStatus full = IOStatus::NoSpace(std::strerror(code));
  full.SetRetryable(true);  // As RocksDB's own file system says it.
  return full;
}

/// The ruling is an errno.
template <typename Change>
IOStatus if_allowed(const std::string& step, Change change) {
  const std::lock_guard lock(one_change);
  const int code = ask_driver(step)[0];
  return code == 0 ? change() : status_of(code);
}

/// What is durable is the driver's to say, so the real disk is spared the work.
IOStatus report_sync(const std::string& path) {
  return if_allowed("sync " + path, [] { return IOStatus::OK(); });
}

class FaultyFile : public rocksdb::FSWritableFileOwnerWrapper {
 public:
  FaultyFile(std::unique_ptr<rocksdb::FSWritableFile> file, std::string path)
      : FSWritableFileOwnerWrapper(std::move(file)), path_(std::move(path)) {}

  /// The ruling is an errno, and how many bytes are written before it.
  IOStatus Append(const rocksdb::Slice& data, const IOOptions& options, IODebugContext* debug) override {
    const std::lock_guard lock(one_change);
    const auto [code, fitting] = ask_driver(fmt::format("append {} {}", path_, data.size()));
    const IOStatus status = target()->Append({data.data(), code == 0 ? data.size() : fitting}, options, debug);
    return code == 0 ? status : status_of(code);
  }

  IOStatus Append(const rocksdb::Slice& data, const IOOptions& options, const rocksdb::DataVerificationInfo&,
                  IODebugContext* debug) override {
    return Append(data, options, debug);
  }

  IOStatus Sync(const IOOptions&, IODebugContext*) override { return report_sync(path_); }
  IOStatus Fsync(const IOOptions&, IODebugContext*) override { return report_sync(path_); }

 private:
  std::string path_;
};

class FaultyFolder : public rocksdb::FSDirectoryWrapper {
 public:
  FaultyFolder(std::unique_ptr<rocksdb::FSDirectory> folder, std::string path)
      : FSDirectoryWrapper(std::move(folder)), path_(std::move(path)) {}

  IOStatus Fsync(const IOOptions&, IODebugContext*) override { return report_sync(path_); }
  IOStatus FsyncWithDirOptions(const IOOptions&, IODebugContext*, const rocksdb::DirFsyncOptions&) override {
    return report_sync(path_);
  }

 private:
  std::string path_;
};

class FaultyFileSystem : public rocksdb::FileSystemWrapper {
 public:
  FaultyFileSystem() : FileSystemWrapper(Default()) {}

  const char* Name() const override { return "FaultyFileSystem"; }

  IOStatus NewWritableFile(const std::string& path, const rocksdb::FileOptions& options,
                           std::unique_ptr<rocksdb::FSWritableFile>* file, IODebugContext* debug) override {
    IOStatus status =
        if_allowed("create " + path, [&] { return target()->NewWritableFile(path, options, file, debug); });
    if (status.ok()) *file = std::make_unique<FaultyFile>(std::move(*file), path);
    return status;
  }

  IOStatus NewDirectory(const std::string& path, const IOOptions& options,
                        std::unique_ptr<rocksdb::FSDirectory>* folder, IODebugContext* debug) override {
    IOStatus status = target()->NewDirectory(path, options, folder, debug);
    if (status.ok()) *folder = std::make_unique<FaultyFolder>(std::move(*folder), path);
    return status;
  }

  IOStatus RenameFile(const std::string& from, const std::string& to, const IOOptions& options,
                      IODebugContext* debug) override {
    return if_allowed(fmt::format("move {} {}", from, to),
                      [&] { return target()->RenameFile(from, to, options, debug); });
  }

  IOStatus DeleteFile(const std::string& path, const IOOptions& options, IODebugContext* debug) override {
    return if_allowed("delete " + path, [&] { return target()->DeleteFile(path, options, debug); });
  }
};

}  // namespace
}  // namespace backtrail::faults

int main(int argc, char** argv) {
  const auto environment = rocksdb::NewCompositeEnv(std::make_shared<backtrail::faults::FaultyFileSystem>());
  return backtrail::run_service({argv, static_cast<size_t>(argc)}, environment.get());
}
