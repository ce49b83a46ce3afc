// Opening a run.
#pragma once

#include <string>

#include "base/frame.h"
#include "store/event.h"
#include "store/snapshot.h"

namespace backtrail::recorder {

/// The frames between `Session::launch` and the supervisor that it starts, which finds the socket as descriptor 3.
namespace launch_message {
constexpr int socket = 3;
constexpr char plan = 'p';      ///< `store`, `run`, `workspace_source`, `live`, `planned`...
constexpr char start = 's';     ///< A batch that holds the RunStarted event.
constexpr char progress = 'g';  ///< `files`, `bytes`.
constexpr char ready = 'r';
constexpr char let_go = 'l';  ///< The run is to outlive this socket.
}  // namespace launch_message

struct SessionPlan {
  /// If it has a snapshot, the workspace is taken to be a copy of that. Otherwise one is made.
  event::RunStarted start;
  /// Whether the container gets `Session::private_workspace` in place of the host's directory.
  bool private_workspace = false;
  /// The host's directory, if the actions see it at another path.
  std::string workspace_source;
  /// Whether the run is sealed, and not abandoned, if its Session goes before it is stopped.
  bool is_sealed_when_dropped = false;
  /// In a replay of `start.origin`: the actions of that run that will be executed, or replaced.
  std::vector<ActionIndex> planned;
  bool is_live = false;                ///< Whether a replay reaches the real network.
  std::vector<std::string> launchers;  ///< Names of programs that only start the setting's agent.
};

/// The setting of a run in `workspace` by this user on this host, with the few variables that every run inherits.
RunSetting default_setting(const std::string& workspace);
/// Adds NAME=VALUE, in place of any other value of NAME.
void set_variable(RunSetting& setting, const std::string& entry);
/// Throws, with the remedy, if the host's directories cannot serve for such a run. Creates nothing.
void check_places(const RunSetting& setting, const std::string& store);

/// Its run is abandoned, unsealed, if it is destroyed or its process dies before the run is stopped or let go.
class Session {
 public:
  /// Creates the store if need be, and clears away what crashed runs left in it.
  explicit Session(const std::string& store);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  const std::string& store() const { return store_; }
  const std::string& run() const { return run_; }
  /// An empty directory to fill before `launch`. It is removed when the run ends.
  std::string private_workspace() const;

  /// Starts the supervisor, which is `backtrail-main supervise`, and returns once it takes actions.
  void launch(SessionPlan plan, const SnapshotProgress& progress = {});
  /// Leaves the run live until somebody stops it. Call it only once somebody has been told the id.
  void let_go();

 private:
  std::string store_;
  std::string run_;
  std::string directory_;
  Fd lock_;  ///< On `directory_`, and shared with the supervisor.
  Fd tether_;
  bool launched_ = false;
};

}  // namespace backtrail::recorder
