#include "recorder/tracer/filter.h"

#include <linux/seccomp.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstring>
#include <memory>

#include "base/error.h"

namespace backtrail::recorder {
namespace {

void require_success(int status) {
  if (status < 0) throw SystemError(-status, "build the system call filter");
}

}  // namespace

std::vector<sock_filter> compile_filter(const std::vector<FilterRule>& rules) {
  const std::unique_ptr<void, void (*)(void*)> context(::seccomp_init(SCMP_ACT_ALLOW), ::seccomp_release);
  require_success(context ? 0 : -ENOMEM);
  require_success(::seccomp_attr_set(context.get(), SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_NOTIFY));
  require_success(::seccomp_attr_set(context.get(), SCMP_FLTATR_CTL_OPTIMIZE, 2));  // A binary tree.
  for (const auto& [number, condition, refusal] : rules) {
    const scmp_arg_cmp test =
        condition.test == Condition::Test::unequal
            ? scmp_arg_cmp{condition.argument, SCMP_CMP_NE, condition.value, 0}
            : scmp_arg_cmp{condition.argument, SCMP_CMP_MASKED_EQ, condition.mask, condition.value};
    const uint32_t action = refusal != 0 ? SCMP_ACT_ERRNO(refusal) : SCMP_ACT_NOTIFY;
    const unsigned tests = condition.test == Condition::Test::always ? 0 : 1;
    require_success(::seccomp_rule_add_array(context.get(), action, number, tests, &test));
  }

  // Exported rather than loaded, because libseccomp 2.5 cannot ask for WAIT_KILLABLE_RECV.
  const Fd buffer(must([] { return ::memfd_create("filter", MFD_CLOEXEC); }, "make a buffer"));
  require_success(::seccomp_export_bpf(context.get(), buffer.get()));
  ::lseek(buffer.get(), 0, SEEK_SET);
  const std::string bytes = read_to_end(buffer.get());
  std::vector<sock_filter> program(bytes.size() / sizeof(sock_filter));
  std::memcpy(program.data(), bytes.data(), bytes.size());
  return program;
}

Fd install_filter(const std::vector<sock_filter>& filter) {
  const sock_fprog program{static_cast<unsigned short>(filter.size()), const_cast<sock_filter*>(filter.data())};
  // WAIT_KILLABLE_RECV: once the tracer has a call in hand, no signal takes it back. SPEC_ALLOW: being recorded
  // must not switch on mitigations that slow a program down.
  constexpr unsigned flags =
      SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV | SECCOMP_FILTER_FLAG_SPEC_ALLOW;
  const auto install = [&] {
    return static_cast<int>(::syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program));
  };
  if (Fd listener(install()); listener) return listener;
  // Without CAP_SYS_ADMIN the price of a filter is that set-user-id programs lose their powers.
  if (errno == EACCES) ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  return Fd(must(install, "install a seccomp filter"));
}

}  // namespace backtrail::recorder
