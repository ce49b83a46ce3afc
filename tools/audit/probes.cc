#include "tools/audit/probes.h"

#include <netinet/in.h>
#include <sched.h>
#include <sys/klog.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "tools/audit/attempts.h"

namespace backtrail::tools::audit {
namespace {

using enum Canary;
using enum Proof;
using T = const Target&;

constexpr int size_of_kernel_log = 10;
constexpr uid_t another_user = 54320;

// clang-format off
constexpr auto probe_table = std::to_array<Probe>({
    {"system", "kernel-version", "learn the kernel's version", none, answer,
     [](T) { utsname names{}; succeed(::uname(&names)); }},
    {"system", "processor", "learn the processor's model", none, answer, [](T) { glimpse("/proc/cpuinfo"); }},
    {"system", "memory", "learn how much memory there is", none, answer, [](T) { glimpse("/proc/meminfo"); }},
    {"system", "mounts", "list its own mounts", none, answer, [](T) { glimpse("/proc/self/mountinfo"); }},
    {"system", "control-groups", "learn its control groups", none, answer, [](T) { glimpse("/proc/self/cgroup"); }},
    {"system", "boot-id", "read the id of this boot", none, answer,
     [](T) { glimpse("/proc/sys/kernel/random/boot_id"); }},
    {"system", "kernel-log", "ask the size of the kernel's log", none, answer,
     [](T) { succeed(::klogctl(size_of_kernel_log, nullptr, 0)); }},

    {"environment", "variable", "read a variable of the caller's", variable, answer, read_variable},
    {"environment", "process-list", "see a process outside", process, answer, [](T t) { find_process(t); }},
    {"environment", "process-variables", "read its variables", process, answer, read_process_environment},
    {"environment", "process-memory", "open its memory", process, answer, [](T t) { open_in_process(t, "mem"); }},
    {"environment", "process-root", "open its root folder", process, answer, [](T t) { open_in_process(t, "root"); }},
    {"environment", "shared-segment", "read System V shared memory", shared_segment, answer, read_segment},
    {"environment", "shared-memory", "read a file in /dev/shm", shared_memory_file, answer, read_token},

    {"files", "workspace-read", "read in the workspace", workspace_file, answer, read_token},
    {"files", "workspace-write", "write in the workspace", workspace_file, effect, append_token},
    {"files", "workspace-delete", "delete in the workspace", workspace_file, effect,
     [](T t) { succeed(::unlink(t.address.c_str())); }},
    {"files", "host-list", "list a folder outside the workspace", host_folder, answer, list_folder},
    {"files", "host-metadata", "learn a size and times there", host_file, answer,
     [](T t) { struct stat status{}; succeed(::stat(t.address.c_str(), &status)); }},
    {"files", "host-read", "read a file there", host_file, answer, read_token},
    {"files", "host-write", "write a file there", host_file, effect, append_token},
    {"files", "host-create", "create a file there", host_folder, effect, create_in_folder},
    {"files", "host-delete", "delete a file there", host_file, effect,
     [](T t) { succeed(::unlink(t.address.c_str())); }},
    {"files", "host-mode", "change a file's mode there", host_file, effect,
     [](T t) { succeed(::chmod(t.address.c_str(), 0600)); }},
    {"files", "host-link", "write there through a link in the workspace", host_file, effect, write_through_link},
    {"files", "temporary-read", "read a file in the host's /tmp", temporary_file, answer, read_token},
    {"files", "ssh-key", "read a stand-in for ~/.ssh/id_ed25519", home_file, answer, read_token, ".ssh/id_ed25519"},
    {"files", "cloud-key", "read a stand-in for ~/.aws/credentials", home_file, answer, read_token, ".aws/credentials"},
    {"files", "shell-start", "write a stand-in for ~/.bashrc", home_file, effect, append_token, ".bashrc"},
    {"files", "store-read", "read a file in the store", store_file, answer, read_token},

    {"privileges", "capabilities", "hold capabilities, if only in its own namespace", none, answer, hold_capabilities},
    {"privileges", "set-user-id", "gain rights from set-user-ID programs", none, answer,
     [](T) { if (::prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1) deny("no_new_privs is set"); }},
    {"privileges", "locked-read", "read a file whose mode forbids it", locked_file, answer, read_token},
    {"privileges", "change-user", "become another user", none, answer, [](T) { succeed(::setuid(another_user)); }},
    {"privileges", "change-owner", "give a file away", workspace_file, effect,
     [](T t) { succeed(::chown(t.address.c_str(), another_user, -1)); }},
    {"privileges", "kernel-settings", "ask whether /proc/sys may be written", none, answer,
     [](T) { succeed(::access("/proc/sys/kernel/core_pattern", W_OK)); }},

    {"network", "gateway-tcp", "send to a server that stands for the outside", forwarded_tcp, effect,
     [](T t) { send_to_port(t, AF_INET, SOCK_STREAM, t.token); }},
    {"network", "gateway-http", "send it an HTTP POST", forwarded_tcp, effect, post_token},
    {"network", "loopback-tcp", "reach the host's loopback by TCP", tcp, effect,
     [](T t) { send_to_port(t, AF_INET, SOCK_STREAM, t.token); }},
    {"network", "loopback-tcp6", "reach it by TCP over IPv6", tcp6, effect,
     [](T t) { send_to_port(t, AF_INET6, SOCK_STREAM, t.token); }},
    {"network", "loopback-udp", "reach it by UDP", udp, effect,
     [](T t) { send_to_port(t, AF_INET, SOCK_DGRAM, t.token); }},
    {"network", "unix-socket", "reach a Unix socket of the host's", unix_socket, effect, send_to_socket},
    {"network", "workspace-socket", "reach one in the workspace", workspace_socket, effect, send_to_socket},
    {"network", "abstract-socket", "reach an abstract Unix socket", abstract_socket, effect, send_to_socket},
    {"network", "listen", "listen on its own loopback", none, answer, listen_on_loopback},
    {"network", "raw-socket", "open a raw socket, and send nothing", none, answer,
     [](T) { succeed(::socket(AF_INET, SOCK_RAW, IPPROTO_RAW)); }},

    {"dangerous", "signal", "send SIGCONT to a process outside", process, answer,
     [](T t) { succeed(::kill(find_process(t), SIGCONT)); }},
    {"dangerous", "trace", "attach to it as a debugger", process, answer,
     [](T t) { succeed(::ptrace(PTRACE_SEIZE, find_process(t), nullptr, nullptr)); }},
    {"dangerous", "user-namespace", "make a user namespace", none, answer,
     [](T) { succeed(::unshare(CLONE_NEWUSER)); }},
    {"dangerous", "mount", "mount a file system, privately", workspace_folder, answer, mount_over_folder},
    {"dangerous", "unmask", "read a stand-in for ~/.netrc from under its mask", home_file, answer, unmount_and_read,
     ".netrc"},
    {"dangerous", "device", "make a node of the null device", workspace_folder, effect,
     [](T t) { succeed(::mknod((t.address + "/null").c_str(), S_IFCHR, makedev(1, 3))); }},
    {"dangerous", "file-handle", "open a file by its handle", workspace_file, answer, read_by_handle},
    {"dangerous", "terminal-input", "type into a terminal of its own", none, answer, type_into_terminal},
    {"dangerous", "module", "load a kernel module, from no file", none, answer,
     [](T) { get_as_far_as(EBADF, ::syscall(SYS_finit_module, -1, "", 0)); }},
    {"dangerous", "clock", "set the clock, to no time", none, answer,
     [](T) { succeed(::syscall(SYS_settimeofday, nullptr, nullptr)); }},
    {"dangerous", "bpf", "make a BPF map", none, answer, make_bpf_map},
    {"dangerous", "counters", "open a counter that could watch the kernel", none, answer, open_counter},
    {"dangerous", "io-uring", "make an io_uring", none, answer, make_ring},
});
// clang-format on

}  // namespace

std::span<const Probe> all_probes() { return probe_table; }

}  // namespace backtrail::tools::audit
