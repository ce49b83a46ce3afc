#include "recorder/enforce/scope.h"

#include <sched.h>
#include <seccomp.h>
#include <sys/mount.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <random>

#include "recorder/calls/table.h"
#include "recorder/enforce/file_effects.h"
#include "recorder/policy/matching.h"

namespace backtrail::recorder {
namespace {

constexpr const char* gives_other_paths = "a mount or another namespace would give files other paths";
constexpr const char* reaches_in = "it reaches into another process";
constexpr const char* shares_unseen = "it starts a process that shares memory, descriptors or a directory with another";

constexpr auto loopholes = std::to_array<Loophole>({
    {SYS_ptrace, {}, &Scope::keeps_hold, "a debugger would take processes out of the recorder's hands"},
    {SYS_clone, condition::flag(0, CLONE_UNTRACED), &Scope::keeps_hold, "it starts a process that cannot be traced"},
    {SYS_clone, condition::bits(0, CLONE_THREAD | CLONE_FILES, CLONE_FILES), &Scope::guards_files, shares_unseen},
    {SYS_clone, condition::bits(0, CLONE_THREAD | CLONE_FS, CLONE_FS), &Scope::guards_files, shares_unseen},
    {SYS_clone, condition::bits(0, CLONE_THREAD | CLONE_VFORK | CLONE_VM, CLONE_VM), &Scope::guards_files,
     shares_unseen},
    {SYS_process_vm_writev, {}, &Scope::guards_files, reaches_in},
    {SYS_pidfd_getfd, {}, &Scope::guards_files, reaches_in},
    {SYS_open_by_handle_at, {}, &Scope::guards_files, "it opens a file without a path"},
    {SYS_mount, {}, &Scope::guards_files, gives_other_paths},
    {SYS_umount2, {}, &Scope::guards_files, gives_other_paths},
    {SYS_move_mount, {}, &Scope::guards_files, gives_other_paths},
    {SYS_fsopen, {}, &Scope::guards_files, gives_other_paths},
    {SYS_pivot_root, {}, &Scope::guards_files, gives_other_paths},
    {SYS_setns, {}, &Scope::guards_files, gives_other_paths},
    {SYS_open_tree, condition::flag(2, OPEN_TREE_CLONE), &Scope::guards_files, gives_other_paths},
    {newer_call::open_tree_attr, {}, &Scope::guards_files, gives_other_paths},
    // Each of these has the kernel change a program's memory while all its threads stand still.
    {SYS_io_setup, {}, &Scope::guards_files},
    {SYS_userfaultfd, {}, &Scope::guards_files},
});

// A process must be able to end, and to leave a signal's handler.
constexpr std::array never_judged{SYS_exit, SYS_exit_group, SYS_rt_sigreturn, SYS_restart_syscall};

uint64_t new_password() {
  std::random_device source;
  return std::uniform_int_distribution<uint64_t>()(source);
}

std::set<int> calls_named_by(const policy::Policy& policy) {
  std::set<int> numbers;
  if (!policy.has_rule_on(policy::On::syscall) && !policy.has_rule_on(policy::On::ipc)) return numbers;
  for (int number = 0; number <= newer_call::last_unknown; ++number) {
    const policy::Attempt call = policy::attempt::SystemCall{name_of_call(number)};
    const auto names_it = [&](const policy::Rule& rule) { return policy::matches(rule, call); };
    if (std::ranges::count(never_judged, number) == 0 && !is_refused(number) &&
        std::ranges::any_of(policy.rules, names_it)) {
      numbers.insert(number);
    }
  }
  return numbers;
}

}  // namespace

bool speaks_of(const policy::Rule& rule, policy::attempt::Access access) {
  const auto& listed = rule.conditions.access;
  return rule.on == policy::On::file && (listed.empty() || std::ranges::count(listed, access) > 0);
}

std::string name_of_call(int number) {
  const std::unique_ptr<char, void (*)(void*)> name(::seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, number),
                                                    ::free);
  return name ? name.get() : std::to_string(number);
}

Scope::Scope(const policy::Policy& policy)
    : judges_files(policy.has_rule_on(policy::On::file)),
      judged_calls(calls_named_by(policy)),
      password(new_password()) {
  for (const policy::Rule& rule : policy.rules) {
    judges_programs = judges_programs || rule.on == policy::On::program;
    judges_reads = judges_reads || speaks_of(rule, policy::attempt::Access::read);
  }
  judges_reads = judges_reads || policy.has_rule_on(policy::On::flow);  // Its gate looks at paths too.
  guards_files = judges_files || judges_reads || judges_programs || !policy.stages.empty();
  keeps_hold = guards_files || policy.limits.memory != 0 || policy.limits.processes != 0;
}

std::vector<FilterRule> Scope::filter_rules() const {
  std::vector<FilterRule> rules;
  for (const int number : judged_calls) {
    const bool is_made_at_launch = number == SYS_close_range || number == SYS_write;
    rules.push_back({number, is_made_at_launch ? condition::unequal(5, password) : Condition()});
  }
  for (const Loophole& loophole : loopholes) {
    if (this->*loophole.matters) rules.push_back({loophole.number, loophole.condition});
  }
  if (!guards_files) return rules;
  for (const Trap& trap : unrecorded_file_calls()) rules.push_back({trap.number, trap.condition});
  return rules;
}

const Loophole* find_loophole(const Scope& scope, int number, const Arguments& arguments) {
  const auto* found = std::ranges::find_if(loopholes, [&](const Loophole& loophole) {
    return loophole.number == number && scope.*loophole.matters && loophole.condition.holds(arguments);
  });
  return found == loopholes.end() ? nullptr : found;
}

}  // namespace backtrail::recorder
