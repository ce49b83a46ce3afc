#include "recorder/calls/table.h"

#include <linux/fs.h>
#include <linux/keyctl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>

#include "recorder/calls/handlers.h"

namespace backtrail::recorder {
namespace {

using namespace condition;

constexpr int no_follow = AT_SYMLINK_NOFOLLOW;

constexpr auto traps = std::to_array<Trap>({
    // Opening
    {SYS_open, on_open, {.path = 0, .flags = 1}},
    {SYS_creat, on_open, {.path = 0, .implied_flags = O_CREAT | O_WRONLY | O_TRUNC}},
    {SYS_openat, on_open, {.fd = 0, .path = 1, .flags = 2}},
    {SYS_openat2, on_openat2, {.fd = 0, .path = 1}},
    {SYS_memfd_create, on_memfd_create},
    {SYS_open_by_handle_at, on_descriptors_arriving},
    {SYS_pidfd_getfd, on_descriptors_arriving},
    {SYS_fcntl, on_lease, {}, equal(1, F_SETLEASE)},

    // Names
    {SYS_mkdir, on_create, {.path = 0}},
    {SYS_mkdirat, on_create, {.fd = 0, .path = 1}},
    {SYS_mknod, on_create, {.path = 0}},
    {SYS_mknodat, on_create, {.fd = 0, .path = 1}},
    {SYS_symlink, on_create, {.path = 1}},
    {SYS_symlinkat, on_create, {.fd = 1, .path = 2}},
    {SYS_link, on_link, {.path = 0, .second_path = 1}},
    {SYS_linkat, on_link, {.fd = 0, .path = 1, .second_fd = 2, .second_path = 3, .flags = 4}},
    {SYS_unlink, on_remove, {.path = 0}},
    {SYS_unlinkat, on_remove, {.fd = 0, .path = 1}},
    {SYS_rmdir, on_remove, {.path = 0}},
    {SYS_rename, on_rename, {.path = 0, .second_path = 1}},
    {SYS_renameat, on_rename, {.fd = 0, .path = 1, .second_fd = 2, .second_path = 3}},
    {SYS_renameat2, on_rename, {.fd = 0, .path = 1, .second_fd = 2, .second_path = 3, .flags = 4}},

    // Attributes
    {SYS_chmod, on_attributes, {.path = 0}},
    {SYS_fchmod, on_attributes, {.fd = 0}},
    {SYS_fchmodat, on_attributes, {.fd = 0, .path = 1}},
    {newer_call::fchmodat2, on_attributes, {.fd = 0, .path = 1, .flags = 3}},
    {SYS_chown, on_attributes, {.path = 0}},
    {SYS_lchown, on_attributes, {.path = 0, .implied_flags = no_follow}},
    {SYS_fchown, on_attributes, {.fd = 0}},
    {SYS_fchownat, on_attributes, {.fd = 0, .path = 1, .flags = 4}},
    {SYS_utime, on_attributes, {.path = 0}},
    {SYS_utimes, on_attributes, {.path = 0}},
    {SYS_futimesat, on_attributes, {.fd = 0, .path = 1}},
    {SYS_utimensat, on_attributes, {.fd = 0, .path = 1, .flags = 3}},
    {SYS_setxattr, on_set_xattr, {.path = 0}},
    {SYS_lsetxattr, on_set_xattr, {.path = 0, .implied_flags = no_follow}},
    {SYS_fsetxattr, on_set_xattr, {.fd = 0}},
    {newer_call::setxattrat, on_set_xattr, {.fd = 0, .path = 1, .flags = 2}},
    {SYS_removexattr, on_attributes, {.path = 0}},
    {SYS_lremovexattr, on_attributes, {.path = 0, .implied_flags = no_follow}},
    {SYS_fremovexattr, on_attributes, {.fd = 0}},
    {newer_call::removexattrat, on_attributes, {.fd = 0, .path = 1, .flags = 2}},

    // Data that moves without read or write
    {SYS_truncate, on_truncate, {.path = 0}},
    {SYS_ftruncate, on_truncate, {.fd = 0}},
    {SYS_fallocate, on_uncounted_write},
    {SYS_ioctl, on_uncounted_write, {}, equal(1, FICLONE)},
    {SYS_ioctl, on_uncounted_write, {}, equal(1, FICLONERANGE)},
    {SYS_io_setup, on_uncounted_write},
    {SYS_splice, on_splice, {.fd = 0, .flags = 5}},
    {SYS_tee, on_splice, {.flags = 3}},
    {SYS_vmsplice, on_splice, {.flags = 3}},
    {SYS_sendfile, on_sendfile, {.fd = 1}},
    {SYS_mmap, on_shared_mapping, {.fd = 4, .flags = 3}, flag(3, MAP_SHARED)},
    {SYS_shmat, on_shmat},

    // What the SQLite probe has to say
    {SYS_lseek, on_sqlite_report, {}, equal(0, sqlite::report_descriptor)},

    // Sockets
    {SYS_bind, on_bind, {.fd = 0}},
    {SYS_listen, on_listen, {.fd = 0}},
    {SYS_connect, on_connect, {.fd = 0}},
    {SYS_accept, on_accept, {.fd = 0}},
    {SYS_accept4, on_accept, {.fd = 0}},
    {SYS_getpeername, on_getpeername, {.fd = 0}},
    {SYS_sendto, on_sendto, {.fd = 0, .flags = 3}, nonzero(4)},
    {SYS_sendmsg, on_sendmsg, {.fd = 0, .flags = 2}},
    {SYS_sendmmsg, on_sendmsg, {.fd = 0, .flags = 3}},
    {SYS_recvmsg, on_recvmsg, {.fd = 0, .flags = 2}},
    {SYS_recvmmsg, on_recvmsg, {.fd = 0, .flags = 3}},

    // Processes. An ordinary fork or thread is reported by ptrace.
    {SYS_execve, on_execve, {.path = 0}},
    {SYS_execveat, on_execve, {.fd = 0, .path = 1, .flags = 4}},
    {SYS_wait4, on_wait, {.flags = 2}},
    {SYS_waitid, on_wait, {.flags = 3}},
    {SYS_ptrace, on_ptrace, {}, equal(0, PTRACE_TRACEME)},
    {SYS_ptrace, on_ptrace, {}, equal(0, PTRACE_ATTACH)},
    {SYS_ptrace, on_ptrace, {}, equal(0, PTRACE_SEIZE)},
    {SYS_clone, on_unusual_clone, {}, flag(0, CLONE_UNTRACED)},
    {SYS_clone, on_unusual_clone, {}, bits(0, CLONE_THREAD | CLONE_FILES, CLONE_THREAD)},
    {SYS_clone, on_unusual_clone, {}, bits(0, CLONE_THREAD | CLONE_FILES, CLONE_FILES)},
    {SYS_clone, on_unusual_clone, {}, bits(0, CLONE_THREAD | CLONE_VFORK | CLONE_VM, CLONE_VM)},
    {SYS_clone, on_unusual_clone, {}, bits(0, CLONE_THREAD | CLONE_FS, CLONE_FS)},
    {SYS_sched_getaffinity, on_affinity_at_stake},
    {SYS_sched_setaffinity, on_affinity_at_stake},
    {SYS_setuid, on_affinity_at_stake},
    {SYS_setreuid, on_affinity_at_stake},
    {SYS_setresuid, on_affinity_at_stake},
    {SYS_chroot, on_new_root},
    {SYS_prlimit64, on_limits_of_init, {}, equal(0, 1)},

    // Inputs that a replay feeds back
    {SYS_clock_gettime, on_clock_gettime},
    {SYS_gettimeofday, on_gettimeofday},
    {SYS_time, on_time},
    {SYS_getrusage, on_usage},
    {SYS_times, on_usage},
    {SYS_sysinfo, on_usage},
    {SYS_getrandom, on_getrandom},
    {SYS_statx, on_statx},

    // What is not followed
    {SYS_mount, on_mount},
    {SYS_move_mount, on_mount},
    {SYS_open_tree, on_mount, {}, flag(2, OPEN_TREE_CLONE)},
    {newer_call::open_tree_attr, on_mount},
    {SYS_fsmount, on_mount},
    {SYS_pivot_root, on_mount},
    {SYS_setns, on_mount},
    {SYS_process_vm_readv, on_untracked_exchange},
    {SYS_process_vm_writev, on_untracked_exchange},
    {SYS_msgget, on_untracked_exchange},
    {SYS_mq_open, on_untracked_exchange},
    {SYS_add_key, on_untracked_exchange},
    {SYS_keyctl, on_untracked_exchange, {}, equal(0, KEYCTL_READ)},
});

// These would act out of the tracer's sight: io_uring opens files in the kernel, and clone3 keeps its flags where no
// filter can read them. Programs take ENOSYS for an older kernel, and use the calls above.
constexpr std::array refused{SYS_io_uring_setup, SYS_io_uring_enter, SYS_io_uring_register, SYS_clone3};

constexpr Trap unknown_call{.handler = on_unknown_call};

}  // namespace

const Trap* find_trap(int number, const Arguments& arguments) {
  if (number >= newer_call::first_unknown && number <= newer_call::last_unknown) return &unknown_call;
  const auto* found = std::ranges::find_if(
      traps, [&](const Trap& trap) { return trap.number == number && trap.condition.holds(arguments); });
  return found == traps.end() ? nullptr : found;
}

bool is_refused(int number) { return std::ranges::find(refused, number) != refused.end(); }

bool is_step(const Trap& trap) {
  constexpr std::array handlers{on_open,   on_openat2,    on_create,   on_link,   on_remove,
                                on_rename, on_attributes, on_truncate, on_execve, on_connect};
  return std::ranges::find(handlers, trap.handler) != handlers.end();
}

bool is_input(const Trap& trap) {
  constexpr std::array handlers{on_clock_gettime, on_gettimeofday, on_time, on_usage, on_getrandom, on_statx};
  return std::ranges::find(handlers, trap.handler) != handlers.end();
}

std::vector<FilterRule> recording_rules() {
  std::vector<FilterRule> rules;
  rules.reserve(traps.size());
  for (const Trap& trap : traps) rules.push_back({trap.number, trap.condition});
  for (const int number : refused) rules.push_back({.number = number, .refusal = ENOSYS});
  for (int number = newer_call::first_unknown; number <= newer_call::last_unknown; ++number) rules.push_back({number});
  return rules;
}

}  // namespace backtrail::recorder
