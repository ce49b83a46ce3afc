// What a process has become, as its own memory and /proc tell after an exec. It has one thread, which has yet to run.
#pragma once

#include "recorder/enforce/known_programs.h"
#include "recorder/files/resolver.h"

namespace backtrail::recorder {

class NewPrograms {
 public:
  NewPrograms(KnownPrograms known, const Resolver& resolver) : known_(std::move(known)), resolver_(resolver) {}

  /// A script comes before its interpreter. Empty if the binary cannot be read.
  std::vector<policy::attempt::Program> after_exec(const Thread& thread);

  /// Whether the process is a dynamic loader that was run as a command, and has yet to open its program. Its arguments
  /// say which that will be, but the file can be swapped until then.
  bool is_loading(const Process& process) const { return loading_.contains(process.author.process); }
  /// The program that such a process has opened as `fd`, unless it is the one that `after_exec` gave, or none at all.
  std::optional<policy::attempt::Program> after_open(const Thread& thread, int fd);

  void forget(const Process& process);

 private:
  struct Found {
    policy::attempt::Program program;
    bool is_elf = false;
  };

  std::optional<Found> inspect(const Location& place, std::vector<std::string> argv);
  std::optional<Found> inspect(const Task& task, const std::string& path, std::vector<std::string> argv);

  KnownPrograms known_;
  const Resolver& resolver_;
  std::map<ProcessId, policy::attempt::Program> loading_;
  std::map<ProcessId, std::string> scripts_;  ///< The last that each has executed, which `env` may hand on.
};

}  // namespace backtrail::recorder
