#include "recorder/container/namespaces.h"

#include <linux/capability.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <sstream>

#include "base/error.h"
#include "base/path.h"
#include "base/process.h"
#include "base/text.h"

namespace backtrail::recorder {
namespace {

Error refusal(int code) {
  // The kernel's word for this is "No space left on device".
  if (code == ENOSPC)
    return Error("cannot make namespaces for the container: the host allows no more", namespace_advice());
  return Error(SystemError(code, "make namespaces for the container").what(), namespace_advice());
}

bool setting_is(const std::string& name, std::string_view value) {
  const Fd file = try_open_at(AT_FDCWD, "/proc/sys/" + name, O_RDONLY);
  return file && read_to_end(file.get()) == fmt::format("{}\n", value);
}

bool may_administer() {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  must([&] { return ::syscall(SYS_capget, &header, sets.data()); }, "read this process's capabilities");
  return (sets[0].effective & (1U << CAP_SYS_ADMIN)) != 0;
}

void map_own_ids(const std::string& process, uid_t uid, gid_t gid) {
  write_file(process + "/setgroups", "deny");
  write_file(process + "/uid_map", fmt::format("{0} {0} 1", uid));
  write_file(process + "/gid_map", fmt::format("{0} {0} 1", gid));
}

/// Maps every id that the caller's own namespace has to itself.
void map_all_ids(const std::string& process) {
  for (const std::string table : {"/uid_map", "/gid_map"}) {
    std::istringstream ranges(read_file("/proc/self" + table));
    std::string identity;
    for (uint64_t first = 0, outside = 0, count = 0; ranges >> first >> outside >> count;) {
      identity += fmt::format("{0} {0} {1}\n", first, count);
    }
    write_file(process + table, identity);
  }
}

void raise_loopback() {
  const Fd socket(must([] { return ::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0); }, "open a socket"));
  ifreq request{.ifr_ifrn = {"lo"}};
  request.ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING;
  must([&] { return ::ioctl(socket.get(), SIOCSIFFLAGS, &request); }, "bring up the container's loopback");
}

void join(const Fd& name_space) {
  must([&] { return ::setns(name_space.get(), 0); }, "enter the container's namespaces");
}

}  // namespace

Privilege gain_privilege() {
  const uid_t uid = ::geteuid();
  const gid_t gid = ::getegid();
  if (uid == 0 && may_administer()) return Privilege::host_root;
  if (::unshare(CLONE_NEWUSER) != 0) throw refusal(errno);
  try {
    map_own_ids("/proc/self", uid, gid);
  } catch (const SystemError& error) {  // AppArmor grants the namespace and withholds its powers.
    throw refusal(error.code());
  }
  return Privilege::own_namespace;
}

pid_t fork_with(int flags) {
  const auto child = static_cast<pid_t>(::syscall(SYS_clone, flags | SIGCHLD, nullptr, nullptr, nullptr, nullptr));
  if (child >= 0) return child;
  if ((flags & CLONE_NEWNS) != 0) throw refusal(errno);
  throw SystemError(errno, "start a process");
}

std::string namespace_advice() {
  const int code = errno;
  std::string remedy = "run where namespaces are allowed (Docker's default profile refuses them)";
  if (setting_is("kernel/apparmor_restrict_unprivileged_userns", "1")) {
    remedy = fmt::format("run `sudo cp {0} {1} && sudo apparmor_parser -r {1}`",
                         shell_join({join_path(parent_path(own_executable()), "apparmor-profile")}),
                         "/etc/apparmor.d/backtrail");
  } else if (setting_is("kernel/unprivileged_userns_clone", "0")) {
    remedy = "run `sudo sysctl kernel.unprivileged_userns_clone=1`";
  } else {
    for (const char* kind : {"ipc", "uts", "net", "pid", "mnt", "user"}) {
      if (!setting_is(fmt::format("user/max_{}_namespaces", kind), "0")) continue;
      remedy = fmt::format("run `sudo sysctl user.max_{}_namespaces=10000`", kind);
    }
  }
  errno = code;
  return remedy + "; a recording, but not a replay, can do without: pass --no-container";
}

InnerNamespaces::InnerNamespaces(Privilege privilege, const std::string& host_name) {
  // A namespace is made by a process, and then lasts as long as a descriptor refers to it.
  const pid_t founder = fork_with(CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWUTS | CLONE_NEWIPC);
  if (founder == 0) {
    for (;;) ::pause();
  }
  const std::string process = fmt::format("/proc/{}", founder);
  if (privilege == Privilege::host_root) {
    map_all_ids(process);
  } else {
    map_own_ids(process, ::geteuid(), ::getegid());
  }
  user_ = open_file(process + "/ns/user", O_RDONLY);
  mounts_ = open_file(process + "/ns/mnt", O_RDONLY);
  root_ = open_file(process + "/root", O_PATH);
  for (const char* kind : {"/ns/net", "/ns/uts", "/ns/ipc"}) join(open_file(process + kind, O_RDONLY));
  ::kill(founder, SIGKILL);
  wait_for_exit(founder);

  raise_loopback();
  must([&] { return ::sethostname(host_name.data(), host_name.size()); }, "name the container");
}

void InnerNamespaces::enter() const {
  join(user_);
  join(mounts_);
}

}  // namespace backtrail::recorder
