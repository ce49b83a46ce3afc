// What a run is made of. store/schema.capnp gives the stored form of these values.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/clock.h"
#include "store/identifiers.h"
#include "store/verdicts.h"

namespace backtrail {

enum class FileKind { regular, directory, symlink, fifo, socket, device };

/// A file at one moment, with all that `stat` would have said of it.
struct FileState {
  FileKind kind = FileKind::regular;
  uint32_t mode = 0;  ///< Permission bits, 07777 at most.
  uint32_t uid = 0;
  uint32_t gid = 0;
  uint32_t links = 0;
  uint64_t device = 0;
  uint64_t inode = 0;
  uint64_t size = 0;
  uint64_t blocks = 0;
  Nanoseconds accessed = 0;
  Nanoseconds modified = 0;
  Nanoseconds changed = 0;
  Nanoseconds born = 0;
  std::optional<Content> content;  ///< Of a regular file, unless it could not be read or is a very large host file.
  std::string target;              ///< Of a symbolic link.

  bool operator==(const FileState&) const = default;
};

/// A note has no actions of its own, and says something about another run: see store/notes.h.
enum class RunKind { recorded, imported, replayed, note };
enum class Stream { input, output, error };

/// What becomes of connections that leave the run.
struct NetworkSetting {
  bool is_open = false;                ///< Whether they are made and recorded, or refused.
  std::vector<std::string> forwarded;  ///< HOST:PORT on the host's loopback, or the path of a Unix socket.
  std::vector<std::string> untouched;  ///< Globs of HOST or HOST:PORT whose TLS is not opened.
  std::string trusted;                 ///< Certificates, in PEM, that may vouch for servers beside the host's own.
  std::string authority;               ///< The certificate and key, in PEM, that only this run's programs trust.
  std::string fingerprint_key;         ///< For the HMACs that stand in for passwords.
  std::vector<std::string> model;      ///< Globs of HOST or HOST:PORT: where a recorded agent's model answers.

  bool operator==(const NetworkSetting&) const = default;
};

/// Where a run's actions execute. A replay starts from a copy of it.
struct RunSetting {
  std::string workspace;                 ///< Absolute, as the actions see it. Empty if a transcript does not say.
  std::vector<std::string> environment;  ///< NAME=VALUE.
  std::vector<std::string> excluded;     ///< Globs of workspace files that are only hashed.
  std::vector<std::string> exposed;
  std::vector<std::string> hidden;
  std::vector<std::string> persisted;
  bool contained = true;
  std::string host_name;
  uint32_t uid = 0;
  uint32_t gid = 0;
  uint32_t umask = 022;
  std::string image;  ///< The id, sha256:HEX, of the image that stands in for the host's files. Empty if none does.
  std::string image_name;  ///< Where that image came from, for people.
  NetworkSetting network;
  std::vector<std::string> agent;   ///< The command line of a program that makes the tool calls from inside the run.
  std::vector<std::string> state;   ///< Where that program keeps its own files, which persist and are only hashed.
  std::vector<std::string> masked;  ///< The names of the variables whose values are kept out of the store.
  std::string policy;               ///< The text of the policy in force. With none, the recorder only observes.

  bool operator==(const RunSetting&) const = default;
};

namespace event {

/// Always event 0.
struct RunStarted {
  RunKind kind = RunKind::recorded;
  std::string name;
  std::string origin;  ///< The run that a replay executes, or the file that an import read.
  Labels labels;
  RunSetting setting;
  std::optional<Content> snapshot;  ///< The workspace at the start (store/snapshot.h). An import has none.
  std::string recorder;             ///< The program and version that wrote the run, and the kernel under it.

  bool operator==(const RunStarted&) const = default;
};

/// Seals the run. A run that lacks it is live, or was interrupted.
struct RunEnded {
  bool operator==(const RunEnded&) const = default;
};

enum class Actor { agent, harness };

/// When an action's changes to the workspace are undone as it ends.
enum class Undo { never, unless_it_succeeds, always };

struct ActionStarted {
  std::string tool;               ///< "bash" for a script, "exec" for an argument list, or the agent's own name for it.
  std::string command;            ///< As the agent wrote it.
  std::vector<std::string> argv;  ///< What is executed, in the workspace. Empty if the call cannot be executed.
  Nanoseconds timeout = 0;        ///< 0 means none.
  bool has_input = false;         ///< Whether standard input is a pipe from the caller, and not /dev/null.
  Actor actor = Actor::agent;
  std::string call_id;
  ActionIndex origin = 0;  ///< In a replay, the action of the original run that this one stands for, if any.
  std::string arguments;   ///< The tool's input as JSON, where the agent gave more than `command`.
  std::string agent;       ///< The sub-agent that made the call. Empty for the main one.
  std::string directory;   ///< Where it begins, if not in the workspace.
  std::vector<std::string> environment_changes;  ///< From the run's, as in Executed.
  std::string stage;                             ///< The policy's name for the lesser rights that it runs with, if any.
  Undo undo = Undo::never;

  bool operator==(const ActionStarted&) const = default;
};

/// The next piece of one of the action's streams. A piece after ActionEnded came from a background job, and the agent
/// never got it.
struct StreamData {
  Stream stream = Stream::output;
  Content content;

  bool operator==(const StreamData&) const = default;
};

/// A call that was `refused` never began: the user, a hook or the agent's framework turned it down. One that
/// was `blocked` was kept from beginning, or was stopped, by the run's policy.
enum class Ending { exited, timed_out, cancelled, refused, blocked };

/// Every effect that the action has had so far precedes this event.
struct ActionEnded {
  Ending ending = Ending::exited;
  std::optional<int32_t> exit_code;  ///< As a shell reports it. A transcript may not say.

  bool operator==(const ActionEnded&) const = default;
};

enum class Speaker { system, user, assistant, reasoning };

/// A message of the agent's conversation that is neither a tool call nor its result.
struct Said {
  Speaker speaker = Speaker::user;
  Content text;
  std::string agent;  ///< As in ActionStarted.

  bool operator==(const Said&) const = default;
};

/// From here on the event's process works for the event's action, or for none. It is an agent or a tool server, which
/// outlives the calls that it carries out.
struct Assigned {
  bool operator==(const Assigned&) const = default;
};

/// The event's process began as a copy of `parent`, or, if that is 0, as the first of its action. Threads count as
/// their process.
struct ProcessStarted {
  ProcessId parent = 0;
  int32_t pid = 0;  ///< As the process itself sees it.

  bool operator==(const ProcessStarted&) const = default;
};

/// The process became another program. Flows of kind `execute` follow, for the script and the binary.
struct Executed {
  std::string program;  ///< Absolute, with links resolved. For a script, the script.
  std::vector<std::string> argv;
  std::string directory;
  /// NAME=VALUE or, for a removal, NAME: how the environment differs from the one that the previous program (or the
  /// parent's, or the run) began with.
  std::vector<std::string> environment_changes;

  bool operator==(const Executed&) const = default;
};

struct ProcessExited {
  std::optional<int32_t> exit_code;  ///< Unknown where a debugger collected it.

  bool operator==(const ProcessExited&) const = default;
};

/// The run met a file outside the workspace that it had not made. Its content is stored only once it is about to
/// change, by a second FileFound for the same file. That is no new version.
struct FileFound {
  ObjectId file = 0;
  std::string path;
  FileState state;

  bool operator==(const FileFound&) const = default;
};

enum class Change {
  created,     ///< The file's first version. Linked follows unless it has no name.
  replaced,    ///< It was emptied first: nothing of the previous content is left.
  edited,      ///< The previous content may live on in it.
  attributes,  ///< Mode, owner or times only.
};

/// A new version of a file. The version's life begins at `since`, when it was opened to change, and `state` is how it
/// stood at this event, once its writers had gone or an action ended. Write flows in between name all that went into
/// it; the event's process is the last writer, or the one that created or emptied it. With no action, the change came
/// from outside the run.
struct FileChanged {
  ObjectId file = 0;
  Change change = Change::edited;
  Sequence since = 0;
  FileState state;

  bool operator==(const FileChanged&) const = default;
};

// The three changes of name. With no action, they came from outside the run. Paths are absolute, with links resolved.

struct Linked {
  ObjectId file = 0;
  std::string path;

  bool operator==(const Linked&) const = default;
};

struct Unlinked {
  ObjectId file = 0;
  std::string path;

  bool operator==(const Unlinked&) const = default;
};

/// Moves `from` and all below it. What stood at `to` was Unlinked first, unless the two are exchanged.
struct Renamed {
  std::string from;
  std::string to;
  bool exchanged = false;

  bool operator==(const Renamed&) const = default;
};

enum class ChannelKind { pipe, socket, terminal, action_input, action_output, action_error };

/// Something that carries bytes and does not keep them. A connection is two channels, one for each direction, and a
/// FIFO is a new channel each time that it is opened afresh. The action_* kinds are the streams of the event's action.
struct ChannelOpened {
  ObjectId channel = 0;
  ChannelKind kind = ChannelKind::pipe;
  std::string name;   ///< A FIFO's path or a socket's address, where there is one.
  ObjectId file = 0;  ///< The FIFO or socket file that it was reached through, if any.

  bool operator==(const ChannelOpened&) const = default;
};

enum class Direction { read, write, execute };

/// Data may have moved between the process and an object at any time from `since` to `until`, both included and
/// neither later than this event. A file that nobody is writing is read in an instant, when it is opened. Other flows
/// are logged after the fact, when the descriptor is gone or an action ends, and never span an Executed of their
/// process. Reading a directory means listing it.
struct Flow {
  ObjectId object = 0;
  Direction direction = Direction::read;
  Sequence since = 0;
  Sequence until = 0;

  bool operator==(const Flow&) const = default;
};

/// The process dialled, or first sent a datagram to, an address.
struct Connected {
  std::string protocol;  ///< "tcp", "udp" or "unix".
  std::string address;   ///< HOST:PORT, [HOST]:PORT, a path, or @NAME in the abstract namespace.
  int32_t error = 0;     ///< The errno of a failed attempt, which has no channels.
  ObjectId sent = 0;     ///< Later events name the connection by this.
  ObjectId received = 0;
  bool outside = false;  ///< Whether the peer is no process of the run.

  bool operator==(const Connected&) const = default;
};

/// The next stretch of what passed over a connection, without its credentials. store/exchange.h gives the format.
struct Exchanged {
  ObjectId connection = 0;
  Content pieces;

  bool operator==(const Exchanged&) const = default;
};

/// An HTTP request, logged once its response has ended or the connection has. The bodies are in Exchanged.
struct Requested {
  ObjectId connection = 0;
  Sequence since = 0;  ///< The last event before its first byte.
  std::string method;
  std::string url;      ///< Absolute, with the host that the request named.
  uint32_t status = 0;  ///< 0 if no response came.
  uint64_t sent = 0;    ///< The bodies' sizes.
  uint64_t received = 0;

  bool operator==(const Requested&) const = default;
};

/// A DNS question and its answer.
struct Resolved {
  ObjectId connection = 0;
  std::string name;
  std::string type;                  ///< Such as "A" or "TXT".
  std::string error;                 ///< Such as "NXDOMAIN" or "no answer". Empty if it succeeded.
  std::vector<std::string> answers;  ///< Addresses, names or texts.

  bool operator==(const Resolved&) const = default;
};

enum class Engine { postgres, mysql, sqlite, redis };

/// Text as the database's own client would print it, or NULL.
using Value = std::optional<std::string>;

/// Where a statement left its session's transaction.
enum class Fate {
  committed,    ///< Its changes, unless it failed, and all that were pending are permanent.
  pending,      ///< A transaction is open. If the session ends like this, its changes are lost.
  rolled_back,  ///< Its changes, and all that were pending, are undone.
  unknown,      ///< No answer was seen. It may have been carried out.
};

/// One SQL statement or Redis command, logged once it has been answered.
struct Query {
  Engine engine = Engine::postgres;
  ObjectId session = 0;  ///< The connection or, for SQLite, a number of its own for the open handle.
  Sequence since = 0;    ///< The last event before it was issued.
  std::string server;    ///< An address as in Connected, or a SQLite file's absolute path. Empty for one in memory.
  std::string database;  ///< The current one, where a server has several.
  std::vector<std::string> attached;  ///< For SQLite, the session's other files, as NAME=PATH.
  std::string text;                   ///< Without passwords.
  std::vector<Value> parameters;      ///< For Redis, every word of the command.
  uint64_t transaction = 0;           ///< Counts from 1 in each session. A lone statement has one of its own.
  Fate fate = Fate::committed;
  std::string error;                  ///< Empty if it succeeded.
  std::optional<uint64_t> row_count;  ///< Returned or changed, where the engine says.
  std::vector<std::string> columns;
  std::vector<std::vector<Value>> rows;
  bool is_cut = false;    ///< Whether `text` was too long to keep whole.
  bool has_more = false;  ///< Whether parameters or rows were.

  bool operator==(const Query&) const = default;
};

/// What a database held when the run first used it, as the statements that would define it: tables with their columns,
/// views, functions and triggers. It precedes the first Query there.
struct SchemaFound {
  Engine engine = Engine::postgres;
  std::string server;
  std::string database;
  std::vector<std::string> definitions;

  bool operator==(const SchemaFound&) const = default;
};

/// Something could not be seen.
struct Gap {
  std::string kind;  ///< A fixed word, listed in docs/recording.md.
  std::string detail;
  bool hides_flows = true;  ///< False if only content is missing, and every movement of data was still seen.

  bool operator==(const Gap&) const = default;
};

// The rest say nothing of dataflow. They are what a replay needs to give each program the same surroundings again.

/// The process's next thread. The main one is number 0, and the others of each program count from 1 in the order
/// of these events.
struct ThreadStarted {
  int32_t id = 0;  ///< As the process itself sees it.

  bool operator==(const ThreadStarted&) const = default;
};

enum class InputKind {
  clock,        ///< Nanoseconds and, if it is monotonic, a mark of the call's site. The source is the clock's id.
  random,       ///< 32 bytes: those given, or the ChaCha20 key from which more were made. The source is how many.
  cycles,       ///< The time-stamp counter, and the CPU's number.
  usage,        ///< A call's result and the structure that it filled, as by statx. The source is the call's number.
  kernel_file,  ///< A length and the bytes of one read, as of /proc/uptime. The source tells the files apart.
  port,         ///< A port that the kernel chose.
};

/// What a thread of the process's current program was told, in order, each time that it asked.
struct InputsRead {
  uint32_t thread = 0;
  InputKind kind = InputKind::clock;
  int32_t source = 0;
  uint32_t width = 1;  ///< The number of values in each answer.
  std::vector<int64_t> values;

  bool operator==(const InputsRead&) const = default;
};

/// The process opened a directory whose order was not yet known, or had changed.
struct Listed {
  ObjectId directory = 0;
  Content names;  ///< Each ended by a zero byte, `.` and `..` among them.

  bool operator==(const Listed&) const = default;
};

/// How a file looked between two versions: after an append, or once reading it had moved its access time.
struct Stamped {
  ObjectId file = 0;
  bool only_accessed = false;
  FileState state;  ///< Without content, or else with nothing but the access time.

  bool operator==(const Stamped&) const = default;
};

/// How far a process had got when the next action began or ended, or the run did.
struct Progressed {
  uint64_t steps = 0;    ///< Its opens, changes of name, execs and forks so far.
  uint64_t written = 0;  ///< Bytes.

  bool operator==(const Progressed&) const = default;
};

/// A replayed process left the recorded path, and had to be given something that was not recorded.
struct Strayed {
  std::string kind;  ///< "input-ran-out", "other-program", "extra-process", "out-of-order" or "unrecorded-request".
  std::string detail;

  bool operator==(const Strayed&) const = default;
};

}  // namespace event

using EventBody =
    std::variant<event::RunStarted, event::RunEnded, event::ActionStarted, event::StreamData, event::ActionEnded,
                 event::ProcessStarted, event::Executed, event::ProcessExited, event::FileFound, event::FileChanged,
                 event::Linked, event::Unlinked, event::Renamed, event::ChannelOpened, event::Flow, event::Connected,
                 event::Gap, event::ThreadStarted, event::InputsRead, event::Listed, event::Stamped, event::Progressed,
                 event::Strayed, event::Minimized, event::Exchanged, event::Requested, event::Resolved, event::Query,
                 event::SchemaFound, event::Said, event::Scored, event::Assigned, event::Shown, event::Judged,
                 event::Decided, event::RolledBack>;

/// Who an event belongs to. A background job's events belong to the action that started the job.
struct Author {
  ActionIndex action = 0;
  ProcessId process = 0;

  bool operator==(const Author&) const = default;
};

struct Event {
  Sequence sequence = 0;
  Nanoseconds time = 0;
  Author author;
  EventBody body;

  template <typename Body>
  const Body* as() const {
    return std::get_if<Body>(&body);
  }

  bool operator==(const Event&) const = default;
};

}  // namespace backtrail
