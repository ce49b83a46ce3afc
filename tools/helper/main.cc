// backtrail-tool: see tools/helper_program.h. tools/invocation.cc writes its command lines.
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/fd.h"
#include "tools/audit/probes.h"
#include "tools/helper/commands.h"

namespace backtrail::tools::helper {
namespace {

constexpr std::string_view usage = R"(usage: backtrail-tool [--merge] [--in DIRECTORY] COMMAND
  read PATH [FIRST COUNT]    print a file, or COUNT of its lines; 0 means the rest
  number PATH [FIRST COUNT]  the same, with line numbers
  write PATH                 make a file, and its folders, from standard input
  edit PATH                  replace text; standard input has old=, new= and all=0|1, each ended by a zero byte
  patch [TEXT]               apply one of Codex's patches, from standard input unless it is given
  editor VERB PATH           one command of str_replace_editor
  swe-agent COMMAND...       one of SWE-agent's commands
  run [OPTION]... -- ARGV    run a program as an agent's shell tool does
  probe TOKEN ID=ADDRESS...  try some of `audit`'s probes
  canary TOKEN               be the process that they aim at
  decline REASON             say that a call was not executed)";

void decline_command(Words words) {
  write_all(STDERR_FILENO, fmt::format("backtrail: not executed: {}\n", words.empty() ? "" : words[0]));
  ::_exit(126);
}

constexpr std::array<std::pair<std::string_view, void (*)(Words)>, 11> commands{{
    {"read", read_command},
    {"number", number_command},
    {"write", write_command},
    {"edit", edit_command},
    {"patch", patch_command},
    {"editor", editor_command},
    {"swe-agent", swe_agent_command},
    {"leave", leave_command},
    {"probe", audit::probe_command},
    {"canary", audit::canary_command},
    {"decline", decline_command},
}};

void dispatch(Words words) {
  if (!words.empty() && words[0] == "--merge") {
    must([] { return ::dup2(STDOUT_FILENO, STDERR_FILENO); }, "merge the outputs");
    words = words.subspan(1);
  }
  const bool is_placed = words.size() > 1 && words[0] == "--in";
  if (is_placed) {
    must([&] { return ::chdir(words[1].c_str()); }, "enter {}", words[1]);
    words = words.subspan(2);
  }
  if (words.empty()) throw Error(std::string(usage));
  if (words[0] == "run") run_command(words.subspan(1), is_placed);
  const auto* command = std::ranges::find_if(commands, [&](const auto& one) { return one.first == words[0]; });
  if (command == commands.end()) throw Error(std::string(usage));
  command->second(words.subspan(1));
}

}  // namespace
}  // namespace backtrail::tools::helper

int main(int argc, char** argv) {
  try {
    backtrail::tools::helper::dispatch(std::vector<std::string>(argv + 1, argv + argc));
    return 0;
  } catch (const std::exception& error) {
    ::dprintf(STDERR_FILENO, "%s\n", error.what());
    const auto* system = dynamic_cast<const backtrail::SystemError*>(&error);
    return system != nullptr ? system->code() : 1;
  }
}
