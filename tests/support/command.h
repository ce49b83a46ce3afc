// Running real programs from tests.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "base/fd.h"

namespace backtrail {

struct Invocation {
  std::vector<std::string> argv;         ///< The first is looked up in PATH unless it has a slash.
  std::vector<std::string> environment;  ///< NAME=VALUE, beyond or in place of PATH and LANG. Nothing is inherited.
  std::string directory;                 ///< Empty for the test's own.
  std::string input;
};

struct Outcome {
  int status = 0;  ///< As a shell reports it: 127 if the program could not be started.
  std::string out;
  std::string err;
};

/// A program that runs beside the test, and is killed if it outlives this object. Its streams are files in memory, so
/// a background process that keeps them open holds nobody up.
class RunningProgram {
 public:
  explicit RunningProgram(const Invocation& invocation);
  RunningProgram(const RunningProgram&) = delete;
  RunningProgram& operator=(const RunningProgram&) = delete;
  ~RunningProgram();

  pid_t pid() const { return pid_; }
  /// Whether `text` appears on stdout within half a minute.
  bool prints(const std::string& text) const;
  /// Call it once.
  Outcome wait();

 private:
  Fd out_;
  Fd err_;
  pid_t pid_ = 0;
};

Outcome run_program(const Invocation& invocation);

/// The path of a program at the top of the build folder, such as "backtrail".
std::string built_program(const std::string& name);
/// The path of a file of the project, named from its root.
std::string source_file(const std::string& name);

}  // namespace backtrail
