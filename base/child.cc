#include "base/child.h"

#include <spawn.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/error.h"
#include "base/process.h"

namespace backtrail {
namespace {

std::string whole_of(const Fd& file) {
  std::string bytes;
  read_whole_file(file.get(), [&](std::string_view piece) { bytes += piece; });
  return bytes;
}

}  // namespace

Fd memory_file(std::string_view bytes) {
  Fd file(must([] { return ::memfd_create("stream", MFD_CLOEXEC); }, "make a temporary file"));
  write_all(file.get(), bytes);
  ::lseek(file.get(), 0, SEEK_SET);
  return file;
}

pid_t start_child(const ChildPlan& plan, std::string_view what) {
  const std::vector<char*> argv = exec_array(plan.argv);
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  for (int number = 0; const int stream : plan.streams) ::posix_spawn_file_actions_adddup2(&actions, stream, number++);
  if (!plan.folder.empty()) ::posix_spawn_file_actions_addchdir_np(&actions, plan.folder.c_str());

  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  sigset_t signals;
  ::sigfillset(&signals);
  ::posix_spawnattr_setsigdefault(&attributes, &signals);
  ::sigemptyset(&signals);
  ::posix_spawnattr_setsigmask(&attributes, &signals);
  ::posix_spawnattr_setpgroup(&attributes, plan.group.value_or(0));
  constexpr short with_signals = POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK;
  ::posix_spawnattr_setflags(&attributes, plan.group ? with_signals | POSIX_SPAWN_SETPGROUP : with_signals);

  pid_t child = 0;
  const int code = ::posix_spawnp(&child, argv.front(), &actions, &attributes, argv.data(), environ);
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&actions);
  if (code != 0) throw SystemError(code, fmt::format("run {}", what));
  return child;
}

CapturedChild::CapturedChild(const std::vector<std::string>& argv, std::string_view input)
    : output_(memory_file()), errors_(memory_file()) {
  pid_ = start_child({.argv = argv, .streams = {memory_file(input).get(), output_.get(), errors_.get()}}, argv.at(0));
  exit_notice_ = Fd(static_cast<int>(must([&] { return ::syscall(SYS_pidfd_open, pid_, 0); }, "watch {}", argv[0])));
}

CapturedChild::~CapturedChild() {
  if (pid_ == 0) return;
  ::kill(pid_, SIGTERM);
  retry([&] { return ::waitpid(pid_, nullptr, 0); });
}

CapturedChild::Ending CapturedChild::finish() {
  const int status = wait_for_exit(std::exchange(pid_, 0));
  return {.status = status, .output = whole_of(output_), .errors = whole_of(errors_)};
}

}  // namespace backtrail
