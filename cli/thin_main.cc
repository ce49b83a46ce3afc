// `backtrail` itself. An agent starts it once for every tool call, and loading the libraries that the other commands
// need would cost more than most calls do. So it handles the plain forms of `exec` alone, and for everything else,
// mistakes included, becomes backtrail-main.
#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <optional>
#include <span>

#include "base/process.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/run_action.h"
#include "recorder/session/client.h"
#include "store/layout.h"

namespace backtrail {
namespace {

struct PlainExec {
  std::string store;
  std::string run;
  event::ActionStarted call;
};

std::optional<PlainExec> parse_plain_exec(std::span<char* const> words) {
  PlainExec exec;
  Nanoseconds timeout = 0;
  event::Undo undo = event::Undo::never;
  std::vector<std::string> positionals;
  for (size_t at = 0; at < words.size(); ++at) {
    const std::string_view word = words[at];
    const bool has_value = at + 1 < words.size();
    if (!word.starts_with('-')) {
      positionals.emplace_back(word);
    } else if (word == "--store" && has_value && exec.store.empty()) {
      exec.store = words[++at];
      if (exec.store.empty()) return std::nullopt;
    } else if (word == "--timeout" && has_value && timeout == 0) {
      char* end = nullptr;
      const double seconds = std::strtod(words[++at], &end);
      if (*end != '\0' || !(seconds >= 0.001 && seconds <= 1e6)) return std::nullopt;
      timeout = static_cast<Nanoseconds>(seconds * one_second);
    } else if ((word == "--atomic" || word == "--dry-run") && undo == event::Undo::never) {
      undo = word == "--atomic" ? event::Undo::unless_it_succeeds : event::Undo::always;
    } else if (word == "-c" && has_value && exec.call.argv.empty()) {
      exec.call = recorder::script_call(words[++at]);
    } else if (word == "--" && has_value && exec.call.argv.empty()) {
      const std::span<char* const> argv = words.subspan(at + 1);
      exec.call = recorder::program_call({argv.begin(), argv.end()});
      break;
    } else {
      return std::nullopt;
    }
  }
  if (positionals.size() != 2 || positionals[0] != "exec" || exec.call.argv.empty()) return std::nullopt;
  exec.run = positionals[1];
  exec.call.timeout = timeout;
  exec.call.undo = undo;
  return exec;
}

/// Otherwise the next thing opened would take a closed stream's number, and be written to in its place.
void fill_closed_streams() {
  for (int number = STDIN_FILENO; number <= STDERR_FILENO; ++number) {
    if (::fcntl(number, F_GETFD) < 0) must([] { return ::open("/dev/null", O_RDWR); }, "open /dev/null");
  }
}

int run(std::span<char*> argv, int& error_status) {
  fill_closed_streams();
  if (const std::optional<PlainExec> exec = parse_plain_exec(argv.subspan(1))) {
    error_status = exit_our_failure;
    const std::string store = store_directory(exec->store);
    if (recorder::is_live(store, exec->run)) return run_action(store, exec->run, exec->call);
  }
  const std::string program = join_path(parent_path(own_executable()), "backtrail-main");
  ::execv(program.c_str(), argv.data());
  throw SystemError(errno, "run " + program);
}

}  // namespace
}  // namespace backtrail

int main(int argc, char** argv) {
  using backtrail::printable;
  int error_status = backtrail::exit_error;
  try {
    return backtrail::run({argv, static_cast<size_t>(argc)}, error_status);
  } catch (const backtrail::Error& error) {
    std::fprintf(stderr, "backtrail: %s\n", printable(error.what()).c_str());
    if (!error.hint().empty()) std::fprintf(stderr, "  hint: %s\n", printable(error.hint()).c_str());
  } catch (const std::exception& error) {
    std::fprintf(stderr, "backtrail: internal error: %s\n", error.what());
  }
  return error_status;
}
