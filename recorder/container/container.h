// The place where a run's actions execute, seen from the supervisor.
#pragma once

#include <linux/filter.h>
#include <sys/types.h>

#include <array>
#include <map>
#include <string>
#include <vector>

#include "base/fd.h"
#include "base/frame.h"
#include "recorder/container/landlock.h"
#include "store/event.h"

namespace backtrail::recorder {

struct ContainerPlan {
  RunSetting setting;
  std::string workspace_source;  ///< The host directory that appears at setting.workspace.
  std::string store;             ///< Always masked.
  std::string scratch;           ///< An empty directory for the throwaway layers.
  std::vector<sock_filter> filter;
  std::string image;                               ///< The directory that is shown in place of the host's root, if any.
  std::map<std::string, std::string> added_files;  ///< Contents by path, which only the container has, read-only.
  std::vector<std::string> read_only;              ///< Places that are made so, where they exist.
  Confinement confinement;                         ///< Of the agent's actions.
  std::map<std::string, Confinement> stages;       ///< What is added to that, by ActionStarted::stage.
  /// The sixth argument of the two calls that an action makes under the filter before anybody can answer.
  uint64_t password = 0;
};

struct ActionExit {
  ActionIndex action = 0;
  int exit_code = 0;
};

/// Owns an init process, which spawns the actions and reaps their orphans. Unless the setting says otherwise, init is
/// PID 1 of fresh namespaces, so that everything in them ends with it; and it ends with this process.
class Container {
 public:
  /// Must be made before this process has a second thread. An ordinary user's process moves into a user namespace of
  /// its own, where it can read that user's files whatever their mode. Throws if the host refuses namespaces.
  explicit Container(const ContainerPlan& plan);
  Container(const Container&) = delete;
  Container& operator=(const Container&) = delete;
  ~Container();

  /// Starts the call's program, in its directory and with its variables, under the plan's filter, and returns that
  /// filter's listener. The program waits at its first trapped call until the listener answers.
  Fd spawn(ActionIndex action, const event::ActionStarted& call, const std::array<int, 3>& streams);

  /// Makes `pid` the id of the container's next process or thread, if it is free.
  void set_next_pid(pid_t pid);

  /// A non-blocking socket in the actions' network namespace, which only a process in there can make.
  Fd make_socket(int family, int type, int protocol = 0);

  /// Readable when `receive` has something to read.
  int reports() const { return control_.get(); }
  void receive();
  /// The actions whose first process has ended since the last call.
  std::vector<ActionExit> take_exits() { return std::exchange(exits_, {}); }

  /// The actions' own /dev/null, for reading.
  Fd open_null() const;
  /// The root directory that the actions see.
  int root() const { return root_.get(); }
  /// A NETLINK_SOCK_DIAG socket in the actions' network namespace.
  int socket_diagnostics() const { return diagnostics_.get(); }
  /// Host directories that could not be shown, each with the reason.
  const std::vector<std::string>& omissions() const { return omissions_; }

 private:
  Frame await(char kind);
  Frame next_report();

  pid_t init_ = 0;
  Fd control_;
  Fd root_;
  Fd diagnostics_;
  std::vector<std::string> omissions_;
  std::vector<ActionExit> exits_;
};

}  // namespace backtrail::recorder
