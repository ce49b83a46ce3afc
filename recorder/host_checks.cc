#include "recorder/host_checks.h"

#include <arpa/inet.h>
#include <linux/netlink.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <sstream>

#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "base/process.h"
#include "base/temporary_folder.h"
#include "recorder/container/mirror.h"
#include "recorder/container/namespaces.h"
#include "recorder/files/socket_diagnostics.h"
#include "recorder/session/client.h"
#include "recorder/session/session.h"
#include "recorder/tracer/filter.h"
#include "recorder/tracer/listener.h"
#include "recorder/tracer/task.h"
#include "store/format/directory.h"
#include "store/store.h"
#include "store/workspace_state.h"

namespace backtrail::recorder {
namespace {

using Status = HostCheck::Status;

struct Places {
  std::string store;    ///< The user's.
  std::string scratch;  ///< An empty directory for this probe alone.
};

struct Probe {
  const char* name;
  std::string (*run)(const Places&);  ///< Says what it found, or throws.
  Status on_failure;
  const char* fix;  ///< For an error that brings no hint of its own.
  bool HostReport::* outcome = nullptr;
};

std::string probe_kernel(const Places& /*places*/) {
  utsname names{};
  must([&] { return ::uname(&names); }, "ask the kernel's version");
  std::pair<int, int> version;
  char dot = 0;
  std::istringstream(names.release) >> version.first >> dot >> version.second;
  const std::string found = fmt::format("Linux {} on {}", names.release, names.machine);
  if (version < std::pair{6, 1}) throw Error(found + " is older than any that is supported");
  return found;
}

Privilege enter_private_mounts() {
  const Privilege privilege = gain_privilege();
  if (::unshare(CLONE_NEWNS) != 0 || ::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0) {
    throw Error(SystemError(errno, "make a mount namespace").what(), namespace_advice());
  }
  return privilege;
}

std::string probe_namespaces(const Places& /*places*/) {
  const Privilege privilege = enter_private_mounts();
  const pid_t child =
      fork_with(CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWUTS | CLONE_NEWIPC);
  if (child == 0) ::_exit(0);
  wait_for_exit(child);
  return privilege == Privilege::host_root ? "a container has every user id" : "a container has your user id only";
}

std::string probe_overlay(const Places& places) {
  const Privilege privilege = enter_private_mounts();
  must([&] { return ::chdir(places.scratch.c_str()); }, "enter {}", places.scratch);
  make_directories("host");
  make_directories("view");
  write_file("host/file", "before");
  Mirror mirror("layers", privilege);
  mirror.show("host", "view");
  if (!mirror.omissions().empty()) throw Error("an overlay cannot be mounted");
  write_file("view/file", "after");
  if (read_file("host/file") != "before") throw Error("a write to an overlay reached the file below it");
  return "writes outside the workspace can be kept from the host";
}

Fd install_harmless_filter() { return install_filter(compile_filter({})); }

std::string probe_seccomp(const Places& /*places*/) {
  install_harmless_filter();
  return "notification with WAIT_KILLABLE_RECV";
}

std::string probe_wake_up(const Places& /*places*/) {
  const Fd listener = install_harmless_filter();
  constexpr unsigned long set_flags = SECCOMP_IOW(4, uint64_t);
  if (::ioctl(listener.get(), set_flags, uint64_t{1}) != 0)
    throw Error("without SYNC_WAKE_UP, each trapped call is slower");
  return "SYNC_WAKE_UP makes trapped calls cheaper";
}

std::string probe_ptrace(const Places& /*places*/) {
  const pid_t child = fork_with(0);
  if (child == 0) ::_exit(::pause());
  char copy = 0;
  const bool traced = ::ptrace(PTRACE_SEIZE, child, nullptr, nullptr) == 0 &&
                      Task(child).read(reinterpret_cast<Address>(&copy), {&copy, 1});
  const int code = errno;
  ::kill(child, SIGKILL);
  wait_for_exit(child);
  if (!traced) throw SystemError(code, "trace a child process");
  return "a child can be traced, and its memory read";
}

std::string probe_counters(const Places& places) {
  Task self(::getpid());
  const std::optional<Traffic> before = self.traffic();
  write_file(join_path(places.scratch, "file"), "bytes");
  const std::optional<Traffic> after = self.traffic();
  if (!before || !after || after->written == before->written) {
    throw Error("without /proc/PID/io, a process seems to use every pipe that it holds, so traces are wider");
  }
  return "/proc/PID/io tells idle descriptors from used ones";
}

uint64_t inode_of(const Fd& socket) {
  struct stat status{};
  must([&] { return ::fstat(socket.get(), &status); }, "inspect a socket");
  return status.st_ino;
}

bool finds_internet_socket(const Fd& diagnostics, int type, int protocol) {
  const Fd socket(must([&] { return ::socket(AF_INET, type | SOCK_CLOEXEC, protocol); }, "open a socket"));
  const sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  must([&] { return ::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address); },
       "bind a socket to the loopback address");
  if (type == SOCK_STREAM) must([&] { return ::listen(socket.get(), 0); }, "listen on a socket");
  return find_internet_socket(diagnostics.get(), AF_INET, protocol, inode_of(socket)).has_value();
}

std::string probe_sockets(const Places& /*places*/) {
  const Fd diagnostics(must([] { return ::socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG); },
                            "open a socket diagnostics channel"));
  const auto [one, other] = make_socket_pair();
  std::string missing;
  if (!find_unix_socket(diagnostics.get(), inode_of(one))) missing += " Unix";
  if (!finds_internet_socket(diagnostics, SOCK_STREAM, IPPROTO_TCP)) missing += " TCP";
  if (!finds_internet_socket(diagnostics, SOCK_DGRAM, IPPROTO_UDP)) missing += " UDP";
  if (!missing.empty()) throw Error("the kernel does not describe these sockets, so their use is a gap:" + missing);
  return "the ends of Unix, TCP and UDP sockets can be matched";
}

/// Returns the bytes that are free where `path` is, or would be made.
uint64_t require_room(std::string path) {
  while (::access(path.c_str(), F_OK) != 0 && path != "/") path = parent_path(path);
  must([&] { return ::access(path.c_str(), W_OK | X_OK); }, "write to {}", path);
  struct statvfs disk{};
  must([&] { return ::statvfs(path.c_str(), &disk); }, "measure the disk under {}", path);
  if (disk.f_bavail == 0) throw Error(fmt::format("the disk under {} is full", path), "free some space");
  return disk.f_bavail * disk.f_frsize;
}

std::string probe_store(const Places& places) {
  const std::string path = real_path(places.store);
  const bool exists = store_exists(path);
  const uint64_t free_mebibytes = require_room(path) >> 20;
  if (!exists) return fmt::format("{} will be made by the first run; {} MiB free", path, free_mebibytes);
  const std::vector<RunSummary> runs = Store(path).runs();
  const auto count = [&](RunState state) { return std::ranges::count(runs, state, &RunSummary::state); };
  return fmt::format("{} has {} sealed, {} live and {} interrupted; {} MiB free", path, count(RunState::sealed),
                     count(RunState::live), count(RunState::interrupted), free_mebibytes);
}

/// Records a copy through a pipe, and looks for it in the record.
std::string try_recording(const Places& places, bool contained) {
  const std::string workspace = join_path(places.scratch, "workspace");
  const std::string text = "a trial\n";
  make_directories(workspace);
  write_file(join_path(workspace, "original"), text);
  RunSetting setting = default_setting(workspace);
  setting.contained = contained;
  Session session(join_path(places.scratch, "store"));
  session.launch({.start = {.setting = setting}});
  std::string complaint;
  const ActionResult result = ActionClient(session.store(), session.run(), script_call("cat original | cat > copy"))
                                  .finish({.error = [&](std::string_view bytes) { complaint += bytes; }});
  stop_run(session.store(), session.run());
  if (result.exit_code != 0) throw Error("the trial action failed: " + complaint, "put bash and cat on the PATH");

  Store store(session.store());
  const auto is_the_copy = [&](const FileChange& change) {
    return change.after && change.after->content && store.read_content(*change.after->content) == text;
  };
  if (std::ranges::none_of(changes_between(store, store.find_run(session.run()), 0, std::nullopt), is_the_copy)) {
    throw Error("the trial action ran, but its file is missing from the record");
  }
  return "a trial action was recorded and read back";
}

constexpr const char* see_above = "mend what failed above";

constexpr auto probes = std::to_array<Probe>({
    {"kernel", probe_kernel, Status::limited, "use Linux 6.1 or later"},
    {"namespaces", probe_namespaces, Status::failed, "pass --no-container"},
    {"overlay", probe_overlay, Status::failed, "run `sudo modprobe overlay`, or pass --no-container"},
    {"seccomp", probe_seccomp, Status::failed,
     "use Linux 6.1 or later, outside any recording or sandbox that listens to seccomp itself"},
    {"wake-up", probe_wake_up, Status::limited, "use Linux 6.6 or later"},
    {"ptrace", probe_ptrace, Status::failed,
     "set kernel.yama.ptrace_scope to 0 or 1, run outside any debugger, and in Docker add --cap-add SYS_PTRACE"},
    {"io-counters", probe_counters, Status::limited, "use a kernel built with CONFIG_TASK_IO_ACCOUNTING"},
    {"sockets", probe_sockets, Status::limited, "run `sudo modprobe -a unix_diag tcp_diag udp_diag`"},
    {"store", probe_store, Status::failed, "pass --store DIR, or set BACKTRAIL_STORE, to a folder that you own",
     &HostReport::store_is_usable},
    {"container", [](const Places& places) { return try_recording(places, true); }, Status::failed, see_above,
     &HostReport::records_in_container},
    {"no-container", [](const Places& places) { return try_recording(places, false); }, Status::failed, see_above,
     &HostReport::records_in_place},
});

constexpr char found_message = 'o';

[[noreturn]] void answer(const Probe& probe, const Places& places, int parent) noexcept {
  constexpr unsigned patience_seconds = 60;
  ::alarm(patience_seconds);
  try {
    send_frame(parent, found_message, probe.run(places));
  } catch (const std::exception& error) {
    send_frame(parent, message::failure, encode_failure(error));
  }
  ::_exit(0);
}

/// In a child, because a probe changes its process for good, and a host's sandbox may kill it for trying.
std::string run_apart(const Probe& probe, const Places& places) {
  auto [ours, theirs] = make_socket_pair();
  const pid_t child = must(::fork, "start a probe");
  if (child == 0) answer(probe, places, theirs.get());
  theirs.close();
  const int status = wait_for_exit(child);
  const std::optional<Frame> frame = status == 0 ? receive_frame(ours.get()) : std::nullopt;
  if (!frame)
    throw Error(status == 128 + SIGALRM ? "the probe hung" : fmt::format("the probe died with status {}", status));
  if (frame->kind == message::failure) throw_failure(frame->payload);
  return frame->payload;
}

HostCheck check(const Probe& probe, const Places& places) {
  try {
    return {.name = probe.name, .detail = run_apart(probe, places)};
  } catch (const Error& error) {
    const bool hint_helps = !error.hint().empty() && error.hint().find("backtrail doctor") == std::string::npos;
    return {probe.name, probe.on_failure, error.what(), hint_helps ? error.hint() : probe.fix};
  }
}

}  // namespace

HostReport check_host(const std::string& store) {
  const std::string temporary = temporary_folder();
  HostReport report;
  for (const Probe& probe : probes) {
    const TemporaryDirectory scratch(join_path(temporary, "backtrail-doctor-"));
    report.checks.push_back(check(probe, {store, scratch.path()}));
    if (probe.outcome != nullptr) report.*probe.outcome = report.checks.back().status == Status::ok;
  }
  return report;
}

}  // namespace backtrail::recorder
