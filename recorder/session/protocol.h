// How clients talk to a run's supervisor: frames (base/frame.h) on a Unix socket, one action or stop a connection.
// docs/recording.md specifies it for other languages.
#pragma once

#include <optional>
#include <string>

#include "base/frame.h"
#include "store/event.h"

namespace backtrail::recorder {

constexpr const char* socket_name = "socket";  ///< In the session's directory.

namespace message {
// From the client. Shutting down its sending side cancels the action; the result still comes.
constexpr char execute = 'X';  ///< See `encode_call`. With the fields of `encode_size` too, it asks for a terminal.
constexpr char input = 'I';    ///< Bytes for standard input. An empty frame ends it.
constexpr char resize = 'W';   ///< The new size of the action's terminal: see `encode_size`.
constexpr char stop = 'S';
/// As `execute`, but for the run's one resident process: an agent or a tool server, which is no action. Its index is 0.
constexpr char reside = 'P';
/// Opens an action that the resident works for: see `encode_call`. The client sends its `input`, `output` and `error`.
constexpr char assign = 'A';
constexpr char gap = 'G';    ///< Something of such an action cannot be seen: `kind`, `detail`.
constexpr char close = 'C';  ///< Ends such an action: see `encode_end`.
/// Takes a text through the policy: a TextKind, and then its bytes. See `encode_verdict`.
constexpr char screen = 'Y';
/// The verdict lists what the policy holds: for each, `ticket`, `action`, `rule`, `left_ns`, `subject`, `reason`.
constexpr char holds = 'L';
constexpr char answer = 'D';     ///< Ends a hold: `ticket`, `approved`, `name`, `reason`.
constexpr char roll_back = 'K';  ///< Undoes the actions after `to`, and may `keep_edits`. The reply is `undone`.
// From the supervisor.
constexpr char begun = 'B';  ///< `index`. With `is_gated`, an assignment waits for a verdict, or else its result.
constexpr char output = 'O';
constexpr char error = 'E';
constexpr char result = 'R';   ///< `index`, `ending`, `exit_code`. Sent only once the action's events are durable.
constexpr char verdict = 'V';  ///< The reply to a question.
constexpr char notice = 'N';   ///< A line for whoever watches the action, and not for the agent.
constexpr char diff = 'H';     ///< The next bytes of a dry run's patch.
constexpr char undone = 'U';   ///< Before the result of an action that was undone: see recorder/undo/rollback.h.
constexpr char stopped = 'T';  ///< The run is sealed.
constexpr char failure = 'F';  ///< `cause`, `hint`.
}  // namespace message

struct ActionResult {
  ActionIndex index = 0;
  event::Ending ending = event::Ending::exited;
  int exit_code = 0;
};

/// The exit code of an action that the policy has blocked.
constexpr int blocked_status = 126;

/// The last two are pieces of what an assigned action returns. No format is required of a `detail`.
enum class TextKind : char { prompt = 'p', answer = 'a', result = 'r', detail = 'd' };

struct Verdict {
  bool is_refused = false;
  std::string text;  ///< As it may pass, or else why it may not.
};

struct TerminalSize {
  uint16_t rows = 0;
  uint16_t columns = 0;
};

std::string encode_size(TerminalSize size);
/// Empty if the payload has no `rows` and `columns`.
std::optional<TerminalSize> decode_size(const std::string& payload);
std::string encode_call(const event::ActionStarted& call);
event::ActionStarted decode_call(const std::string& payload);
/// A call that names no program.
event::ActionStarted decode_assignment(const std::string& payload);
std::string encode_end(const event::ActionEnded& end);
event::ActionEnded decode_end(const std::string& payload);
std::string encode_result(const ActionResult& result);
ActionResult decode_result(const std::string& payload);
/// `+` or, for a refusal, `-`, and then the text.
std::string encode_verdict(const Verdict& verdict);
Verdict decode_verdict(const std::string& payload);
std::string encode_failure(const std::exception& error);
[[noreturn]] void throw_failure(const std::string& payload);

event::ActionStarted script_call(const std::string& script);
event::ActionStarted program_call(const std::vector<std::string>& argv);

/// Empty if no supervisor is listening in that session directory.
Fd connect_to_session(const std::string& directory);
Fd listen_in_session(const std::string& directory);

}  // namespace backtrail::recorder
