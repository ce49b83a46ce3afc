#include "recorder/tracer/listener.h"

#include <poll.h>
#include <sys/ioctl.h>

#include "base/error.h"

namespace backtrail::recorder {
namespace {

// From Linux 6.6: the thread and its tracer take turns on one CPU, which saves two wake-ups a call.
constexpr unsigned long set_flags_request = SECCOMP_IOW(4, uint64_t);
constexpr uint64_t synchronous_wake_up = 1;

void send(int fd, seccomp_notif_resp response) {
  retry([&] { return ::ioctl(fd, SECCOMP_IOCTL_NOTIF_SEND, &response); });
}

}  // namespace

Listener::Listener(Fd fd) : fd_(std::move(fd)) { ::ioctl(fd_.get(), set_flags_request, synchronous_wake_up); }

bool Listener::has_call() const {
  pollfd queue{.fd = fd(), .events = POLLIN};
  return ::poll(&queue, 1, 0) > 0 && (queue.revents & POLLIN) != 0;
}

std::optional<seccomp_notif> Listener::receive() const {
  seccomp_notif request{};
  if (retry([&] { return ::ioctl(fd(), SECCOMP_IOCTL_NOTIF_RECV, &request); }) == 0) return request;
  if (errno == ENOENT) return std::nullopt;
  throw SystemError(errno, "receive a trapped system call");
}

bool Listener::is_waiting(uint64_t id) const {
  return retry([&] { return ::ioctl(fd(), SECCOMP_IOCTL_NOTIF_ID_VALID, &id); }) == 0;
}

void Listener::let_run(uint64_t id) const { send(fd(), {.id = id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE}); }

void Listener::answer(uint64_t id, int64_t result) const {
  send(fd(), result < 0 ? seccomp_notif_resp{.id = id, .error = static_cast<int32_t>(result)}
                        : seccomp_notif_resp{.id = id, .val = result});
}

void Listener::give(uint64_t id, int file, uint32_t flags) const {
  const seccomp_notif_addfd request{
      .id = id, .flags = SECCOMP_ADDFD_FLAG_SEND, .srcfd = static_cast<uint32_t>(file), .newfd_flags = flags};
  if (retry([&] { return ::ioctl(fd(), SECCOMP_IOCTL_NOTIF_ADDFD, &request); }) < 0) answer(id, -errno);
}

void Listener::replace(uint64_t id, int number, int file) const {
  const seccomp_notif_addfd request{.id = id,
                                    .flags = SECCOMP_ADDFD_FLAG_SETFD,
                                    .srcfd = static_cast<uint32_t>(file),
                                    .newfd = static_cast<uint32_t>(number)};
  retry([&] { return ::ioctl(fd(), SECCOMP_IOCTL_NOTIF_ADDFD, &request); });
}

}  // namespace backtrail::recorder
