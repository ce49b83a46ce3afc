// Looking into another thread, which may die at any moment: every answer can be "unknown".
#pragma once

#include <fcntl.h>
#include <sys/types.h>
#include <sys/uio.h>

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/fd.h"
#include "recorder/tracer/x86_64.h"

namespace backtrail::recorder {

struct TaskStatus {
  pid_t process = 0;
  pid_t parent = 0;
  pid_t tracer = 0;
  pid_t inner_id = 0;  ///< The thread's id in its own PID namespace.
  uint64_t ignored_signals = 0;
  uint64_t caught_signals = 0;
};

/// Bytes moved by the read and write families of calls, sendfile and copy_file_range.
struct Traffic {
  uint64_t read = 0;
  uint64_t written = 0;
};

/// The decimal numbers that follow `name` on its line of a listing such as /proc/ID/status.
std::vector<uint64_t> numbers_after(std::string_view listing, std::string_view name);

class Task {
 public:
  explicit Task(pid_t id);

  /// In the recorder's PID namespace.
  pid_t id() const { return id_; }
  /// /proc/ID. It never comes to mean another thread.
  const std::shared_ptr<const Fd>& directory() const { return directory_; }
  bool exists() const;

  bool read(Address address, std::span<char> bytes) const;
  template <typename Value>
  std::optional<Value> read(Address address) const {
    Value value{};
    if (!read(address, {reinterpret_cast<char*>(&value), sizeof value})) return std::nullopt;
    return value;
  }
  /// As much as is mapped.
  size_t read_some(Address address, std::span<char> bytes) const;
  bool write(Address address, std::string_view bytes) const;
  template <typename Value>
  bool write_value(Address address, const Value& value) const {
    return write(address, {reinterpret_cast<const char*>(&value), sizeof value});
  }
  std::optional<std::string> read_path(Address address) const;
  /// The array that `readv` or `writev` was given.
  std::vector<iovec> read_buffers(Address address, size_t count) const;

  /// A file of /proc/ID. Empty if it cannot be read.
  std::string entry(const std::string& name) const;
  /// An entry that is a list of strings, each ended by a zero byte.
  std::vector<std::string> words(const std::string& name) const;
  std::optional<TaskStatus> status() const;
  /// The kernel's own copy of the path that `execve` was given.
  std::string executed_name() const;
  /// The letter that `ps` shows, which is 'X' for a thread that has gone.
  char state() const;
  std::optional<Traffic> traffic();
  /// Keeps the traffic of a dead thread for after it is reaped.
  void remember_traffic() { final_traffic_ = traffic(); }
  /// Those that a descriptor keeps, such as O_RDWR and O_APPEND.
  std::optional<int> open_flags(int fd) const;
  bool is_nonblocking(int fd) const { return (open_flags(fd).value_or(0) & O_NONBLOCK) != 0; }
  /// Whether it is a pipe, a terminal or a stream socket.
  bool is_byte_stream(int fd) const;
  uint64_t position(int fd) const;
  /// The paths of the files that the thread has mapped.
  std::vector<std::string> mapped_paths() const;
  bool maps_inode(uint64_t inode) const;
  /// Whether these bytes are known to be in pages that no file and no other process's mapping leads to.
  bool has_to_itself(Address address, size_t size) const;

 private:
  pid_t id_;
  std::shared_ptr<const Fd> directory_;
  Fd traffic_;
  std::optional<Traffic> final_traffic_;
};

}  // namespace backtrail::recorder
