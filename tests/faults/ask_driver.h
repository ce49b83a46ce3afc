// How a process under test reports to the driver (driver.py), which decides what happens to it next.
#pragma once

#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <string_view>

namespace backtrail::faults {

/// Two numbers, whose meaning depends on the step. Zeros mean that it goes on as usual.
using Ruling = std::array<int, 2>;

/// Tells the driver of the step that this thread is about to take, and waits: the driver may kill it meanwhile. Each
/// report has a connection of its own, so no thread or fork shares one. The calls are made by number, since the
/// library's functions are themselves steps.
inline Ruling ask_driver(std::string_view step) {
  Ruling ruling{};
  const char* path = std::getenv("FAULTS_DRIVER");
  if (path == nullptr) return ruling;
  const int saved_errno = errno;
  sockaddr_un address{.sun_family = AF_UNIX};
  std::string_view(path).copy(address.sun_path, sizeof address.sun_path - 1);
  const long line = ::syscall(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
  if (::syscall(SYS_connect, line, &address, sizeof address) == 0) {
    ::syscall(SYS_sendto, line, step.data(), step.size(), MSG_NOSIGNAL, nullptr, 0);
    while (::syscall(SYS_read, line, ruling.data(), sizeof ruling) < 0 && errno == EINTR) {
    }
  }
  ::syscall(SYS_close, line);
  errno = saved_errno;
  return ruling;
}

}  // namespace backtrail::faults
