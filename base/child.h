// Children that their parent waits for. base/process.h starts those that outlive it.
#pragma once

#include <sys/types.h>

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/fd.h"

namespace backtrail {

/// A file with no name, for a child to read or write.
Fd memory_file(std::string_view bytes = {});

struct ChildPlan {
  std::vector<std::string> argv;        ///< The program is looked for on the PATH.
  std::array<int, 3> streams{0, 1, 2};  ///< What become its input, output and errors.
  std::string folder;                   ///< Empty for the caller's.
  std::optional<pid_t> group;           ///< The process group to join, or 0 to found one.
};

/// The child begins with every signal unblocked and at its default. Throws SystemError, "cannot run WHAT", if its
/// program cannot be executed. Safe to call while other threads run.
pid_t start_child(const ChildPlan& plan, std::string_view what);

/// A child whose output is kept until it ends. One that is dropped earlier gets SIGTERM, and is waited for.
class CapturedChild {
 public:
  struct Ending {
    int status = 0;  ///< As a shell reports it.
    std::string output;
    std::string errors;
  };

  explicit CapturedChild(const std::vector<std::string>& argv, std::string_view input = {});
  CapturedChild(const CapturedChild&) = delete;
  CapturedChild& operator=(const CapturedChild&) = delete;
  ~CapturedChild();

  /// Readable once it has ended.
  int exit_notice() const { return exit_notice_.get(); }
  /// Waits for it. Call this once.
  Ending finish();

 private:
  Fd output_;
  Fd errors_;
  pid_t pid_ = 0;
  Fd exit_notice_;
};

}  // namespace backtrail
