#include "tests/support/command.h"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/child.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/path.h"
#include "base/process.h"

namespace backtrail {
namespace {

std::string path_of(const Fd& file) { return fmt::format("/proc/self/fd/{}", file.get()); }

/// Opened to append, so that processes which share it do not overwrite each other.
Fd appended_file(std::string_view content = {}) { return open_file(path_of(memory_file(content)), O_RDWR | O_APPEND); }

std::vector<std::string> with_defaults(std::vector<std::string> environment) {
  for (const std::string_view fallback : {"PATH=/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin", "LANG=C.UTF-8"}) {
    const std::string_view name = fallback.substr(0, fallback.find('=') + 1);
    const auto sets_it = [&](const std::string& given) { return given.starts_with(name); };
    if (std::ranges::none_of(environment, sets_it)) environment.emplace_back(fallback);
  }
  return environment;
}

}  // namespace

RunningProgram::RunningProgram(const Invocation& invocation) : out_(appended_file()), err_(appended_file()) {
  const Fd in = appended_file(invocation.input);
  const std::vector<std::string> environment = with_defaults(invocation.environment);
  const std::vector<char*> argv = exec_array(invocation.argv);
  const std::vector<char*> envp = exec_array(environment);
  pid_ = must(::fork, "start {}", invocation.argv.at(0));
  if (pid_ != 0) return;
  ::dup2(in.get(), STDIN_FILENO);
  ::dup2(out_.get(), STDOUT_FILENO);
  ::dup2(err_.get(), STDERR_FILENO);
  ::close_range(STDERR_FILENO + 1, ~0U, 0);
  reset_signals();
  if (invocation.directory.empty() || ::chdir(invocation.directory.c_str()) == 0) {
    ::execvpe(argv[0], argv.data(), envp.data());
  }
  ::_exit(127);
}

RunningProgram::~RunningProgram() {
  if (pid_ == 0) return;
  ::kill(pid_, SIGKILL);
  retry([&] { return ::waitpid(pid_, nullptr, 0); });
}

bool RunningProgram::prints(const std::string& text) const {
  const Nanoseconds deadline = now(CLOCK_MONOTONIC) + 30 * one_second;
  const timespec pause = to_timespec(10 * one_millisecond);
  while (read_file(path_of(out_)).find(text) == std::string::npos) {
    if (now(CLOCK_MONOTONIC) > deadline) return false;
    ::nanosleep(&pause, nullptr);
  }
  return true;
}

Outcome RunningProgram::wait() {
  const int status = wait_for_exit(std::exchange(pid_, 0));
  return {.status = status, .out = read_file(path_of(out_)), .err = read_file(path_of(err_))};
}

Outcome run_program(const Invocation& invocation) { return RunningProgram(invocation).wait(); }

std::string built_program(const std::string& name) { return join_path(BACKTRAIL_BUILD_DIRECTORY, name); }

std::string source_file(const std::string& name) { return join_path(BACKTRAIL_SOURCE_DIRECTORY, name); }

}  // namespace backtrail
