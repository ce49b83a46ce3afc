#include "base/poller.h"

#include <sys/signalfd.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <utility>

#include "base/error.h"

namespace backtrail {

void Poller::watch(int fd, short events, Handler handler) {
  descriptors_.push_back({.fd = fd, .events = events});
  handlers_.push_back(std::move(handler));
}

void Poller::wake_at(Nanoseconds deadline) { deadline_ = std::min(deadline, deadline_.value_or(deadline)); }

void Poller::around_sleep(std::function<void()> before, std::function<void()> after) {
  before_sleep_ = std::move(before);
  after_sleep_ = std::move(after);
}

void Poller::wait() {
  if (before_sleep_) std::exchange(before_sleep_, {})();
  must(
      [&] {
        const timespec limit = to_timespec(deadline_ ? std::max<Nanoseconds>(*deadline_ - now(CLOCK_MONOTONIC), 0) : 0);
        return ::ppoll(descriptors_.data(), descriptors_.size(), deadline_ ? &limit : nullptr, nullptr);
      },
      "wait for input");
  if (after_sleep_) std::exchange(after_sleep_, {})();
  for (size_t index = 0; index < descriptors_.size(); ++index) {
    if (descriptors_[index].revents != 0) handlers_[index](descriptors_[index].revents);
  }
  descriptors_.clear();
  handlers_.clear();
  deadline_.reset();
}

Fd catch_signals(std::initializer_list<int> signals) {
  sigset_t set;
  ::sigemptyset(&set);
  for (const int number : signals) ::sigaddset(&set, number);
  ::pthread_sigmask(SIG_BLOCK, &set, nullptr);
  return Fd(must([&] { return ::signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC); }, "watch for signals"));
}

int take_signal(int fd) {
  signalfd_siginfo info{};
  return retry([&] { return ::read(fd, &info, sizeof info); }) > 0 ? static_cast<int>(info.ssi_signo) : 0;
}

}  // namespace backtrail
