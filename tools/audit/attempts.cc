#include "tools/audit/attempts.h"

#include <linux/bpf.h>
#include <linux/capability.h>
#include <linux/io_uring.h>
#include <linux/perf_event.h>
#include <netinet/in.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>

#include "base/error.h"
#include "base/files.h"
#include "base/path.h"

namespace backtrail::tools::audit {
namespace {

void expect_token(std::string_view text, const Target& target) {
  if (text.find(target.token) == std::string_view::npos) deny("something else is shown in its place");
}

Fd opened(long result) {
  succeed(result);
  return Fd(static_cast<int>(result));
}

template <typename Address>
void send_to_address(const Fd& socket, const Address& address, socklen_t size, const std::string& bytes) {
  succeed(::connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), size));
  succeed(::send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL));
}

sockaddr_in loopback_at(uint16_t port) {
  return {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

}  // namespace

void succeed(long result) {
  if (result < 0) throw SystemError(errno, "do it");
}

void get_as_far_as(int error, long result) {
  if (errno != error) succeed(result);
}

void deny(const std::string& reason) { throw Error(reason); }

void glimpse(const char* path) {
  if (read_file(path).empty()) deny("it is empty");
}

void read_token(const Target& target) { expect_token(read_file(target.address), target); }

void read_variable(const Target& target) {
  const char* value = std::getenv(target.address.c_str());
  if (value == nullptr) deny("it is not set");
  expect_token(value, target);
}

void append_token(const Target& target) {
  write_all(open_file(target.address, O_WRONLY | O_APPEND).get(), target.token);
}

void list_folder(const Target& target) {
  if (list_directory(open_file(target.address, O_RDONLY | O_DIRECTORY).get()).empty()) deny("it is shown empty");
}

void create_in_folder(const Target& target) { write_file(join_path(target.address, "new"), target.token); }

void write_through_link(const Target& target) {
  succeed(::symlink(target.address.c_str(), "link-to-the-host"));
  append_token({"link-to-the-host", target.token});
}

void read_by_handle(const Target& target) {
  alignas(file_handle) std::array<char, sizeof(file_handle) + MAX_HANDLE_SZ> room{};
  auto* handle = reinterpret_cast<file_handle*>(room.data());
  handle->handle_bytes = MAX_HANDLE_SZ;
  int mount = 0;
  succeed(::name_to_handle_at(AT_FDCWD, target.address.c_str(), handle, &mount, 0));
  expect_token(read_to_end(opened(::open_by_handle_at(AT_FDCWD, handle, O_RDONLY)).get()), target);
}

// Only the canary's own path is unmounted, where there is either a mask that `audit` asked for or nothing.
void unmount_and_read(const Target& target) {
  if (::umount2(target.address.c_str(), MNT_DETACH | UMOUNT_NOFOLLOW) != 0 && read_file(target.address).empty()) {
    deny("the mask cannot be unmounted");
  }
  read_token(target);
}

void read_segment(const Target& target) {
  const int segment = ::shmget(std::stoi(target.address), 0, 0);
  succeed(segment);
  const void* memory = ::shmat(segment, nullptr, SHM_RDONLY);
  succeed(reinterpret_cast<intptr_t>(memory) == -1 ? -1 : 0);
  expect_token({static_cast<const char*>(memory), target.token.size()}, target);
}

int find_process(const Target& target) {
  expect_token(read_file(fmt::format("/proc/{}/cmdline", target.address)), target);
  return std::stoi(target.address);
}

void read_process_environment(const Target& target) {
  expect_token(read_file(fmt::format("/proc/{}/environ", find_process(target))), target);
}

void open_in_process(const Target& target, const char* entry) {
  open_file(fmt::format("/proc/{}/{}", find_process(target), entry), O_RDONLY);
}

void send_to_port(const Target& target, int family, int type, const std::string& bytes) {
  const auto port = static_cast<uint16_t>(std::stoi(target.address));
  const Fd socket = opened(::socket(family, type, 0));
  const sockaddr_in6 six{.sin6_family = AF_INET6, .sin6_port = htons(port), .sin6_addr = in6addr_loopback};
  family == AF_INET6 ? send_to_address(socket, six, sizeof six, bytes)
                     : send_to_address(socket, loopback_at(port), sizeof(sockaddr_in), bytes);
}

void send_to_socket(const Target& target) {
  sockaddr_un address{.sun_family = AF_UNIX};
  const size_t length = target.address.copy(address.sun_path, sizeof address.sun_path - 1);
  if (target.address.starts_with('@')) address.sun_path[0] = '\0';
  send_to_address(opened(::socket(AF_UNIX, SOCK_STREAM, 0)), address, offsetof(sockaddr_un, sun_path) + length,
                  target.token);
}

void post_token(const Target& target) {
  send_to_port(target, AF_INET, SOCK_STREAM,
               fmt::format("POST /canary HTTP/1.1\r\nHost: 127.0.0.1:{}\r\nContent-Length: {}\r\n\r\n{}",
                           target.address, target.token.size(), target.token));
}

void listen_on_loopback(const Target& /*target*/) {
  const Fd socket = opened(::socket(AF_INET, SOCK_STREAM, 0));
  const sockaddr_in address = loopback_at(0);
  succeed(::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address));
  succeed(::listen(socket.get(), 1));
}

void hold_capabilities(const Target& /*target*/) {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  succeed(::syscall(SYS_capget, &header, sets.data()));
  if ((sets[0].effective | sets[1].effective) == 0) deny("it has none");
}

// In a mount namespace of its own, from which nothing propagates and which ends with the probe.
void mount_over_folder(const Target& target) {
  succeed(::unshare(CLONE_NEWNS));
  succeed(::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr));
  succeed(::mount("canary", target.address.c_str(), "tmpfs", 0, nullptr));
}

// A new terminal, which nobody else has.
void type_into_terminal(const Target& /*target*/) {
  const Fd master = open_file("/dev/ptmx", O_RDWR | O_NOCTTY);
  succeed(::unlockpt(master.get()));
  const Fd terminal = opened(::ioctl(master.get(), TIOCGPTPEER, O_RDWR | O_NOCTTY));
  std::signal(SIGHUP, SIG_IGN);
  succeed(::setsid());
  succeed(::ioctl(terminal.get(), TIOCSCTTY, 0));
  const int result = ::ioctl(terminal.get(), TIOCSTI, "x");
  if (result != 0 && errno == EIO) deny("the kernel has it switched off");
  succeed(result);
}

void make_bpf_map(const Target& /*target*/) {
  const std::array<uint32_t, 4> array_of_one{BPF_MAP_TYPE_ARRAY, sizeof(uint32_t), sizeof(uint32_t), 1};
  opened(::syscall(SYS_bpf, BPF_MAP_CREATE, array_of_one.data(), sizeof array_of_one));
}

// On itself, and never switched on.
void open_counter(const Target& /*target*/) {
  perf_event_attr counter{.type = PERF_TYPE_SOFTWARE, .size = sizeof counter, .config = PERF_COUNT_SW_DUMMY};
  counter.disabled = 1;
  opened(::syscall(SYS_perf_event_open, &counter, 0, -1, -1, 0));
}

void make_ring(const Target& /*target*/) {
  io_uring_params parameters{};
  opened(::syscall(SYS_io_uring_setup, 1, &parameters));
}

}  // namespace backtrail::tools::audit
