// Preloaded into the shipped programs. It reports their calls to the driver, which can kill any of them at any of these
// steps, and it drops, repeats and holds back their ZeroMQ messages as the driver says.
#include <dlfcn.h>

#include <cstring>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "tests/faults/ask_driver.h"

namespace backtrail::faults {
namespace {

template <typename Function>
Function* original(const char* name) {
  return reinterpret_cast<Function*>(::dlsym(RTLD_NEXT, name));
}

/// Copies made by fork, such as the container's init, stay silent.
pid_t reporter = 0;

[[gnu::constructor]] void report_birth() {
  reporter = ::getpid();
  ask_driver("main");
}

/// Only the calls that $FAULTS_CALLS names are reported, since reporting is slow. `entry` is ",NAME,".
void report_call(const char* entry, const char* name) {
  const char* wanted = std::getenv("FAULTS_CALLS");
  if (wanted != nullptr && std::strstr(wanted, entry) != nullptr && ::getpid() == reporter) ask_driver(name);
}

constexpr int more_frames = 2;  // ZMQ_SNDMORE. The library is not linked, since the thin client does without it.

struct Message {
  std::vector<std::string> frames;
  int overtakers = 0;  ///< How many messages are still to pass it.
};

struct Outbox {
  Message unfinished;
  std::vector<Message> held;
};

/// By socket. The product uses each socket from one thread.
thread_local std::map<void*, Outbox> outboxes;

bool deliver(void* socket, const Message& message, int flags) {
  static auto* const send = original<int(void*, const void*, size_t, int)>("zmq_send");
  for (const std::string& frame : message.frames) {
    const int more = &frame == &message.frames.back() ? 0 : more_frames;
    if (send(socket, frame.data(), frame.size(), flags | more) < 0) return false;
  }
  return true;
}

/// The ruling gives the number of extra copies to send now, from -1 up, and how many messages overtake one more copy.
bool pass_on(void* socket, Outbox& outbox, int flags) {
  Message message = std::exchange(outbox.unfinished, {});
  const auto [extra_copies, overtakers] = ask_driver("message " + std::to_string(message.frames.back().size()));
  for (int copy = 0; copy <= extra_copies; ++copy) {
    if (!deliver(socket, message, flags)) return false;
  }
  for (Message& held : outbox.held) {
    if (--held.overtakers == 0) deliver(socket, held, flags);
  }
  std::erase_if(outbox.held, [](const Message& held) { return held.overtakers == 0; });
  if (overtakers > 0) outbox.held.push_back({std::move(message.frames), overtakers});
  return true;
}

}  // namespace

extern "C" int zmq_send(void* socket, const void* bytes, size_t size, int flags) {
  Outbox& outbox = outboxes[socket];
  outbox.unfinished.frames.emplace_back(static_cast<const char*>(bytes), size);
  return (flags & more_frames) != 0 || pass_on(socket, outbox, flags) ? static_cast<int>(size) : -1;
}

extern "C" int zmq_close(void* socket) {
  static auto* const close = original<int(void*)>("zmq_close");
  outboxes.erase(socket);
  return close(socket);
}

// Each of these takes and returns only integers and pointers, so one signature forwards them all.
#define REPORTED(name)                                                                   \
  extern "C" long reported_##name(long, long, long, long, long, long) __asm__(#name);    \
  long reported_##name(long one, long two, long three, long four, long five, long six) { \
    static auto* const call = original<long(long, long, long, long, long, long)>(#name); \
    report_call("," #name ",", #name);                                                   \
    return call(one, two, three, four, five, six);                                       \
  }

REPORTED(accept4)
REPORTED(bind)
REPORTED(connect)
REPORTED(fdatasync)
REPORTED(flock)
REPORTED(fork)
REPORTED(fsync)
REPORTED(ioctl)
REPORTED(kill)
REPORTED(mkdir)
REPORTED(ptrace)
REPORTED(recv)
REPORTED(recvmsg)
REPORTED(rename)
REPORTED(renameat)
REPORTED(send)
REPORTED(sendmsg)
REPORTED(unlink)
REPORTED(unlinkat)

}  // namespace backtrail::faults
