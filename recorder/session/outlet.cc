#include "recorder/session/outlet.h"

#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>

#include "base/error.h"
#include "store/file_state.h"

namespace backtrail::recorder {
namespace {

using Buffer = std::array<char, 65536>;

uint64_t size_now(const Fd& file) { return stat_file(file.get(), "").value_or(FileState{}).size; }

}  // namespace

std::optional<std::string> read_waiting(int fd) {
  Buffer buffer;
  ssize_t count = ::recv(fd, buffer.data(), buffer.size(), MSG_DONTWAIT);
  if (count < 0 && errno == ENOTSOCK) count = ::read(fd, buffer.data(), buffer.size());
  if (count < 0 && (errno == EAGAIN || errno == EINTR)) return std::nullopt;
  return std::string(buffer.data(), std::max<ssize_t>(count, 0));
}

Outlet Outlet::of_pipe(Fd reader, Fd onward) {
  set_nonblocking(reader.get());
  Outlet outlet;
  outlet.source_ = std::move(reader);
  outlet.onward_ = std::move(onward);
  return outlet;
}

Outlet Outlet::of_file(Fd file) {
  Outlet outlet;
  outlet.offset_ = size_now(file);
  outlet.source_ = std::move(file);
  return outlet;
}

void Outlet::watch(Poller& poller, const ByteSink& sink) {
  if (!backlog_.empty()) {
    poller.watch(onward_.get(), POLLOUT, [this](short) { pass_on(); });
  } else if (source_ && !is_file()) {
    poller.watch(source_.get(), POLLIN, [this, sink](short) { read(SIZE_MAX, sink); });
  }
}

void Outlet::drain(const ByteSink& sink) {
  if (is_file()) return drain_file(sink);
  int waiting = 0;
  if (source_) ::ioctl(source_.get(), FIONREAD, &waiting);
  for (size_t left = waiting, count = 1; left > 0 && count > 0; left -= count) count = read(left, sink);
}

void Outlet::add(std::string_view bytes, const ByteSink& sink) {
  if (is_file()) {
    const Fd file = try_open_at(AT_FDCWD, fmt::format("/proc/self/fd/{}", source_.get()), O_WRONLY | O_APPEND);
    if (file && retry([&] { return ::write(file.get(), bytes.data(), bytes.size()); }) > 0) drain_file(sink);
    return;
  }
  sink(bytes);
  if (!onward_) return;
  backlog_ += bytes;
  pass_on();
}

size_t Outlet::read(size_t most, const ByteSink& sink) {
  Buffer buffer;
  const ssize_t count = retry([&] { return ::read(source_.get(), buffer.data(), std::min(most, buffer.size())); });
  if (count == 0 || (count < 0 && errno == EIO)) source_.close();  // A terminal ends with EIO.
  const std::string_view bytes(buffer.data(), std::max<ssize_t>(count, 0));
  if (!bytes.empty()) sink(bytes);
  if (onward_) {
    backlog_ += bytes;
    pass_on();
  }
  return bytes.size();
}

void Outlet::drain_file(const ByteSink& sink) {
  const uint64_t size = size_now(source_);
  if (size < *offset_) offset_ = 0;  // As after `echo >/dev/stderr`.
  Buffer buffer;
  while (*offset_ < size) {
    const size_t wanted = std::min<uint64_t>(size - *offset_, buffer.size());
    const ssize_t count =
        retry([&] { return ::pread(source_.get(), buffer.data(), wanted, static_cast<off_t>(*offset_)); });
    if (count <= 0) return;
    *offset_ += count;
    sink({buffer.data(), static_cast<size_t>(count)});
  }
}

// A socket's description is shared with its owner, so it cannot be made non-blocking.
void Outlet::pass_on() {
  while (!backlog_.empty()) {
    ssize_t count = ::send(onward_.get(), backlog_.data(), backlog_.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count < 0 && errno == ENOTSOCK) count = ::write(onward_.get(), backlog_.data(), backlog_.size());
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) return;
    if (count < 0) source_.close();
    backlog_.erase(0, count < 0 ? backlog_.size() : count);
  }
  if (!source_) onward_.close();
}

}  // namespace backtrail::recorder
