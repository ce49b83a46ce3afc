// Calls after which something may happen unseen. They are allowed, and logged as gaps.
#include <charconv>
#include <csignal>

#include "base/error.h"
#include "base/path.h"
#include "recorder/calls/handlers.h"
#include "recorder/tracer/gaps.h"

namespace backtrail::recorder {
namespace {

Reply gap_on_success(Books& books, const Call& call, const char* kind, std::string detail) {
  if (call.process().gaps.contains(kind)) return Reply::proceed();
  return Reply::watch([&books, &process = call.process(), kind, detail = std::move(detail)](CallResult result) {
    if (result && *result >= 0) log_gap(books.log, process, kind, detail);
  });
}

void log_overload(Books& books, Process& process, std::string_view consequence) {
  if (!process.gaps.insert("overload").second) return;
  const std::string detail = fmt::format("{}, for the recorder is out of descriptors: raise `ulimit -Hn`", consequence);
  books.log.append(process.author, event::Gap{.kind = "overload", .detail = detail, .hides_flows = false});
}

/// N for a path below /proc/N, and otherwise 0.
pid_t process_shown_by(std::string_view path) {
  if (!is_within(path, "/proc")) return 0;
  const std::string_view rest = relative_path(path, "/proc");
  pid_t id = 0;
  std::from_chars(rest.data(), rest.data() + rest.size(), id);
  return id;
}

}  // namespace

void log_debugger_gap(Books& books, Process& process) {
  log_gap(books.log, process, "debugger",
          "a debugger is at work: files are still recorded, but not its reach into memory or the results of calls");
}

Reply on_ptrace(Books& books, const Call& call) {
  log_debugger_gap(books, call.process());
  return Reply::hand_over(call.integer(0) == PTRACE_TRACEME ? call.thread.inner_id : call.integer(1));
}

Reply on_unusual_clone(Books& books, const Call& call) {
  log_gap(books.log, call.process(), "unusual-clone",
          "it starts a process that evades ptrace, or shares memory, descriptors or a directory with another");
  return Reply::proceed();
}

// It is trapped only so that the tracer gives a thread its cores back first (tracer/shared_core.h).
Reply on_affinity_at_stake(Books& /*books*/, const Call& /*call*/) { return Reply::proceed(); }

Reply on_new_root(Books& books, const Call& /*call*/) {
  books.resolver.expect_other_roots();
  return Reply::proceed();
}

// The kernel allows this to any process of the same user. Every later action would inherit the limit.
Reply on_limits_of_init(Books& /*books*/, const Call& call) {
  const bool only_asks = call.arguments[2] == 0;
  return only_asks || call.thread.inner_id == 1 ? Reply::proceed() : Reply::answer(-EPERM);
}

Reply on_mount(Books& books, const Call& call) {
  books.resolver.expect_other_roots();
  return gap_on_success(books, call, "mount", "it changes mounts or namespaces, so its paths may mean other files");
}

Reply on_untracked_exchange(Books& books, const Call& call) {
  return gap_on_success(books, call, "untracked-exchange",
                        "it uses another process's memory, a message queue or the kernel's keyring");
}

Reply on_unknown_call(Books& books, const Call& call) {
  return gap_on_success(books, call, "unknown-call",
                        fmt::format("system call {} is newer than this recorder", call.number));
}

Reply watch_unresolved(Books& books, const Call& call) {
  return gap_on_success(books, call, "unresolved-path", "it changed a file whose path could not be followed");
}

void check_core_dump(Books& books, Process& process) {
  const Fd setting = try_open_at(AT_FDCWD, "/proc/sys/kernel/core_pattern", O_RDONLY);
  const std::string pattern = setting ? read_to_end(setting.get()) : "";
  if (pattern.starts_with('|') || pattern.starts_with('@')) return;  // It went to a service of the host's.
  log_gap(books.log, process, "core-dump", "the kernel wrote its memory to a file");
}

void make_room_for(Books& books, Process& process) {
  if (books.descriptors.take()) return;
  log_overload(books, process, "it was killed");
  ::kill(process.pid, SIGKILL);
}

bool has_room_for_writer(Books& books, Process& process) {
  if (books.descriptors.take()) return true;
  log_overload(books, process, "it was refused a file to write");
  return false;
}

void check_kernel_view(Books& books, Process& process, const std::string& path, bool writes) {
  const std::string_view name = base_name(path);
  const pid_t subject = process_shown_by(path);
  if (subject != 0 && (name == "cmdline" || name == "environ")) {
    books.flows.inspect(process, subject, path);
  } else if (subject != 0 && name == "mem") {
    log_gap(books.log, process, "untracked-exchange", fmt::format("it opens another process's memory as {}", path));
  } else if (writes && (is_within(path, "/proc/sys") || is_within(path, "/sys"))) {
    log_gap(books.log, process, "kernel-setting", fmt::format("it writes to {}", path));
  }
}

}  // namespace backtrail::recorder
