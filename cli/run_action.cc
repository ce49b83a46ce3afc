#include "cli/run_action.h"

#include <sys/stat.h>
#include <unistd.h>

#include <csignal>

#include "base/error.h"
#include "base/poller.h"
#include "base/process.h"
#include "cli/command.h"
#include "recorder/session/client.h"

namespace backtrail {

bool has_input() {
  struct stat input{};
  struct stat null{};
  if (::fstat(STDIN_FILENO, &input) != 0) return false;
  if (::isatty(STDIN_FILENO) != 0) return ::tcgetpgrp(STDIN_FILENO) < 0 || ::tcgetpgrp(STDIN_FILENO) == ::getpgrp();
  return !S_ISCHR(input.st_mode) || ::stat("/dev/null", &null) != 0 || input.st_rdev != null.st_rdev;
}

ByteSink patient_writer(int fd) {
  return [fd](std::string_view bytes) {
    while (!bytes.empty()) {
      const ssize_t count = retry([&] { return ::write(fd, bytes.data(), bytes.size()); });
      if (count < 0 && errno != EAGAIN) throw SystemError(errno, "pass on the action's output");
      pollfd room{.fd = fd, .events = POLLOUT};
      count < 0 ? void(::poll(&room, 1, -1)) : bytes.remove_prefix(count);
    }
  };
}

ByteSink notice_writer() {
  if (::isatty(STDERR_FILENO) == 0) return {};
  return [](std::string_view line) { patient_writer(STDERR_FILENO)(fmt::format("backtrail: {}\n", line)); };
}

int run_action(const std::string& store, const std::string& run, event::ActionStarted call) {
  call.has_input = has_input();
  std::signal(SIGPIPE, SIG_DFL);  // `exec ... | head` ends quietly, and the hang-up cancels the action.
  const Fd signals = catch_signals({SIGINT, SIGTERM, SIGHUP});
  const recorder::ActionResult result =
      recorder::ActionClient(store, run, call)
          .finish({STDIN_FILENO, patient_writer(STDOUT_FILENO), patient_writer(STDERR_FILENO), signals.get(), -1,
                   notice_writer()});
  if (const int signal = take_signal(signals.get())) {
    reset_signals();
    ::raise(signal);  // So that a shell knows that this was an interrupt, and leaves its loop.
  }
  if (result.ending == event::Ending::cancelled) {
    throw Error(fmt::format("action {} was cancelled, because the run was stopped", result.index));
  }
  return result.ending == event::Ending::timed_out ? exit_timed_out : result.exit_code;
}

}  // namespace backtrail
