// Follows a path as the kernel would for another thread: from its root, directory or descriptor, and through its own
// /proc/self.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "recorder/files/location.h"
#include "recorder/tracer/task.h"

namespace backtrail::recorder {

enum class FinalLink { follow, keep };

/// For a walk that a ruling will rest on. It takes no short cut through /proc/self, and passes no nameless directory.
struct Scrutiny {
  bool is_contained = true;      ///< Whether the thread's /proc is of a PID namespace just below ours.
  bool is_rooted = false;        ///< Whether the starting directory is the root, as with RESOLVE_IN_ROOT.
  bool rests_on_others = false;  ///< Set if the way led through a descriptor or directory of another process.
};

class Resolver {
 public:
  explicit Resolver(int root) : root_(std::make_shared<Fd>(duplicate(root))) {}

  /// From now on, ask each thread for its root.
  void expect_other_roots() { roots_differ_ = true; }

  /// Empty, with errno set, if a directory on the way cannot be entered. An empty path means `directory` itself.
  /// Without scrutiny, the error is EAGAIN if it rests on another process.
  std::optional<Location> resolve(const Task& task, int directory, std::string_view path, FinalLink final_link,
                                  Scrutiny* scrutiny = nullptr) const;

  /// As `resolve`, at half the cost, but good only until the thread runs again.
  std::optional<Location> glance(const Task& task, int directory, std::string_view path, FinalLink final_link) const;

  /// Only what `stat` would say there, at the least cost.
  std::optional<FileState> peek(const Task& task, int directory, std::string_view path, FinalLink final_link) const;

  /// What one of the links in a thread's /proc directory leads to, such as "exe" or "fd/3".
  static Location behind(const Task& task, const std::string& link);
  static Location behind(const Task& task, int fd);

 private:
  std::shared_ptr<const Fd> root_;
  bool roots_differ_ = false;
};

}  // namespace backtrail::recorder
