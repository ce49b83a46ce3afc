#include "recorder/container/init.h"

#include <linux/netlink.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <map>

#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "base/poller.h"
#include "base/process.h"
#include "recorder/container/root.h"
#include "recorder/tracer/filter.h"
#include "tools/helper_program.h"

namespace backtrail::recorder {
namespace {

void report(int control, const Error& error) {
  send_frame(control, init_message::failed, Fields().add("cause", error.what()).add("hint", error.hint()).payload());
}

/// Init is a copy of the supervisor, whose arguments name the run, so `ps` would differ in every replay.
void replace_command_line(std::string_view title) {
  const size_t size = read_file("/proc/self/cmdline").size();
  if (size < title.size() + 2) return;
  char* const arguments = program_invocation_name;
  std::fill_n(arguments, size, '\0');
  title.copy(arguments, title.size());
  arguments[size - 1] = ' ';  // Has the kernel stop at the first zero byte, so that the old length does not show.
}

/// A change is NAME=VALUE or, for a removal, NAME.
std::vector<std::string> with_changes(std::vector<std::string> variables, const std::vector<std::string>& changes) {
  for (const std::string& change : changes) {
    const std::string prefix = change.substr(0, change.find('=')) + '=';
    std::erase_if(variables, [&](const std::string& variable) { return variable.starts_with(prefix); });
    if (change.starts_with(prefix)) variables.push_back(change);
  }
  return variables;
}

class Init {
 public:
  Init(const ContainerPlan& plan, int control) : plan_(plan), control_(control) {}

  void set_up(Privilege privilege) {
    Fields ready;
    Fd root;
    if (plan_.setting.contained) {
      replace_command_line("init");
      // It acts on the writer's PID namespace, and will be read-only in the new root.
      last_pid_ = try_open_at(AT_FDCWD, "/proc/sys/kernel/ns_last_pid", O_WRONLY);
      ready.add_all("omitted", enter_new_root(plan_, privilege));
      inner_.emplace(privilege, plan_.setting.host_name);
      root = inner_->take_root();
    } else {
      must([] { return ::prctl(PR_SET_CHILD_SUBREAPER, 1); }, "adopt orphaned processes");
      root = open_file("/", O_PATH);
      helper_ = installed_helper();
    }
    // Inherited by each child until it has dropped our descriptors, so that no action can take them from it.
    ::prctl(PR_SET_DUMPABLE, 0);
    const Fd diagnostics(must([] { return ::socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG); },
                              "open a socket diagnostics channel"));
    send_frame(control_, init_message::ready, ready.payload(), {root.get(), diagnostics.get()});
  }

  void serve() {
    const Fd child_signals = catch_signals({SIGCHLD});
    Poller poller;
    for (bool connected = true; connected;) {
      poller.watch(child_signals.get(), POLLIN, [&](short) {
        take_signal(child_signals.get());
        reap();
      });
      poller.watch(control_, POLLIN, [&](short) { connected = serve_request(); });
      poller.wait();
    }
  }

 private:
  bool serve_request() {
    const std::optional<Frame> request = receive_frame(control_);
    if (!request) return false;
    try {
      if (request->kind == init_message::spawn) spawn(*request);
      if (request->kind == init_message::next_pid) set_last_pid(request->payload);
      if (request->kind == init_message::socket) make_socket(Fields(request->payload));
    } catch (const Error& error) {
      report(control_, error);
    }
    return true;
  }

  // If this fails, the replay goes on with other pids, and any difference that they make is reported.
  void set_last_pid(const std::string& pid) const {
    std::ignore = ::pwrite(last_pid_.get(), pid.data(), pid.size(), 0);
    send_frame(control_, init_message::next_pid);
  }

  void make_socket(const Fields& fields) const {
    const auto number = [&](const char* name) { return static_cast<int>(fields.number(name)); };
    const int type = number("type") | SOCK_NONBLOCK | SOCK_CLOEXEC;
    const Fd socket(must([&] { return ::socket(number("family"), type, number("protocol")); }, "open a socket"));
    send_frame(control_, init_message::socket, {}, {socket.get()});
  }

  // The child cannot send us its filter's listener, because sendmsg is trapped and nobody is listening yet. So it
  // shares our descriptor table until the listener is in it, and then only has to say the number.
  void spawn(const Frame& request) {
    const Fields fields(request.payload);
    const Pipe news = make_pipe();
    const pid_t child = fork_with(CLONE_FILES);
    if (child == 0) become_action(fields, request.descriptors, news.writer.get());

    const Fd life(static_cast<int>(must([&] { return ::syscall(SYS_pidfd_open, child, 0); }, "watch a new process")));
    int answer = -ESRCH;
    Poller poller;
    poller.watch(news.reader.get(), POLLIN,
                 [&](short) { read_fully(news.reader.get(), {reinterpret_cast<char*>(&answer), sizeof answer}); });
    poller.watch(life.get(), POLLIN, [](short) {});
    poller.wait();
    if (answer < 0) {
      throw Error(SystemError(-answer, "put the action under the tracer's filter").what(),
                  "run `backtrail doctor`; a recording cannot be made inside another one");
    }
    const Fd listener(answer);
    actions_[child] = fields.number("action");
    send_frame(control_, init_message::spawned, {}, {listener.get()});
  }

  /// Tells `news` the listener's number, or a negated errno.
  [[noreturn]] void become_action(const Fields& call, const std::vector<Fd>& streams, int news) const noexcept {
    const auto tell = [&](int answer) { ::syscall(SYS_write, news, &answer, sizeof answer, 0, 0, plan_.password); };
    try {
      ::setsid();
      if (inner_) inner_->enter();
      if (call.number("is_confined") != 0) confine(plan_.confinement);
      if (const auto stage = plan_.stages.find(call.text("stage")); stage != plan_.stages.end()) confine(stage->second);
      const Fd listener = install_filter(plan_.filter);
      // This closes nothing. Docker's default profile refuses `unshare`, whatever its flags.
      must([&] { return ::syscall(SYS_close_range, ~0U, ~0U, CLOSE_RANGE_UNSHARE, 0, 0, plan_.password); },
           "take a descriptor table");
      tell(listener.get());
    } catch (const SystemError& error) {
      tell(-error.code());
      ::_exit(125);
    }
    for (int number = 0; number < 3; ++number) ::dup2(streams[number].get(), number);
    ::close_range(3, ~0U, 0);
    if (::isatty(STDIN_FILENO) != 0) ::ioctl(STDIN_FILENO, TIOCSCTTY, 0);
    ::prctl(PR_SET_DUMPABLE, 1);
    execute(call);
  }

  [[noreturn]] void execute(const Fields& call) const {
    reset_signals();
    ::personality(ADDR_NO_RANDOMIZE);  // So that a replay prints the same addresses.
    ::umask(plan_.setting.umask);
    const std::vector<std::string> argv = call.all("argument");
    const std::vector<std::string> variables = with_changes(plan_.setting.environment, call.all("variable"));
    std::vector<char*> environment = exec_array(variables);
    environ = environment.data();
    const std::string wanted = call.text("directory");
    const std::string directory = wanted.empty() ? plan_.setting.workspace : join_path(plan_.setting.workspace, wanted);
    const bool has_entered = ::chdir(directory.c_str()) == 0;
    if (has_entered && argv[0] == tools::helper_path && !helper_.empty()) {
      ::setenv(tools::helper_state_variable, (plan_.scratch + "/tool-state").c_str(), 1);
      ::execv(helper_.c_str(), exec_array(argv).data());
    }
    if (has_entered) ::execvp(argv[0].c_str(), exec_array(argv).data());
    const bool is_script = argv.size() == 3 && argv[0] == "bash" && argv[1] == "-c";
    if (has_entered && errno == ENOENT && is_script && !plan_.image.empty()) {  // Small images have only sh.
      ::execvp("sh", exec_array({"sh", "-c", argv[2]}).data());
    }
    const SystemError error(errno, has_entered ? "run " + argv[0] : "enter " + directory);
    write_all(STDERR_FILENO, fmt::format("backtrail: {}\n", error.what()));
    ::_exit(error.code() == ENOENT ? 127 : 126);
  }

  void reap() {
    int status = 0;
    for (pid_t child = 0; (child = ::waitpid(-1, &status, WNOHANG | __WALL)) > 0;) {
      if (WIFSTOPPED(status)) {  // It has made us its debugger, by PTRACE_TRACEME. That is no exit.
        const long signal = WSTOPSIG(status) == SIGTRAP ? 0 : WSTOPSIG(status);
        ::ptrace(PTRACE_DETACH, child, nullptr, signal);
        continue;
      }
      const auto action = actions_.extract(child);
      if (!action) continue;
      send_frame(control_, init_message::exited,
                 Fields().add("action", action.mapped()).add("status", shell_status(status)).payload());
    }
  }

  const ContainerPlan& plan_;
  int control_;
  std::optional<InnerNamespaces> inner_;
  Fd last_pid_;
  std::string helper_;  ///< Where the helper is, if no container shows it at its usual path.
  std::map<pid_t, ActionIndex> actions_;
};

}  // namespace

void run_init(const ContainerPlan& plan, Privilege privilege, int control) noexcept {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  ::prctl(PR_SET_NAME, "init");
  // Nothing of the supervisor's may stay open here: not its caller's socket, and not its lock on the session.
  const int null = ::open("/dev/null", O_RDWR);
  for (int number = 0; number < control; ++number) ::dup2(null, number);
  ::close_range(control + 1, ~0U, 0);
  try {
    try {
      Init init(plan, control);
      init.set_up(privilege);
      init.serve();
    } catch (const Error& error) {
      report(control, error);
    }
  } catch (const std::exception&) {  // The supervisor has gone, so there is nobody to tell.
    ::_exit(1);
  }
  ::_exit(0);
}

}  // namespace backtrail::recorder
