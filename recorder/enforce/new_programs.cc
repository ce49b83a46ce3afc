#include "recorder/enforce/new_programs.h"

#include <algorithm>

#include "base/files.h"
#include "base/path.h"
#include "store/file_state.h"

namespace backtrail::recorder {
namespace {

using policy::attempt::Program;
using CommandLine = std::vector<std::string>;

bool goes_by(const Program& program, bool (*test)(std::string_view)) {
  return test(program.path) || std::ranges::any_of(program.twins, test);
}

/// A loader's arguments, from the program on. Empty if it will run none.
CommandLine loaded_command(const CommandLine& argv) {
  constexpr std::array with_value{"--library-path",         "--inhibit-rpath",    "--audit", "--preload", "--argv0",
                                  "--glibc-hwcaps-prepend", "--glibc-hwcaps-mask"};
  for (size_t index = 1; index < argv.size(); index += 1 + std::ranges::count(with_value, argv[index])) {
    if (argv[index] == "--list" || argv[index] == "--verify") return {};
    if (!argv[index].starts_with("--")) return {argv.begin() + static_cast<ptrdiff_t>(index), argv.end()};
  }
  return {};
}

/// The file that an interpreter is told to run, in the plain forms of that. Empty otherwise.
std::string interpreted_file(const Program& program) {
  constexpr std::array interpreters{"sh", "?sh", "[bd]ash", "python*", "perl*", "ruby*", "node", "php*"};
  const auto is_it = [&](const char* glob) { return glob_matches(glob, base_name(program.path)); };
  if (std::ranges::none_of(interpreters, is_it)) return {};
  for (size_t index = 1; index < program.argv.size(); ++index) {
    const std::string& word = program.argv[index];
    if (!word.starts_with('-')) return word;
    if (word.find_first_not_of("-euxvwBIO") != std::string::npos) break;
  }
  return {};
}

/// A binary that is many programs is the one that its arguments choose, and none of the others that link to it.
void choose_applet(Program& program) {
  const auto binary = std::ranges::find_if(program.twins, names_multi_call_binary);
  const std::string own = binary == program.twins.end() ? program.path : *binary;
  const bool is_impostor = binary == program.twins.end() && !program.twins.empty();  // A copy of something else.
  if (!names_multi_call_binary(own) || is_impostor || program.argv.empty()) return;
  const auto applet = [&] {
    constexpr std::string_view option = "--coreutils-prog=";
    std::string_view name = base_name(program.argv[0]);
    if (name.starts_with(option)) name.remove_prefix(option.size());
    if (name.starts_with('-')) name.remove_prefix(1);  // As a login shell is called.
    return std::string(name);
  };
  while (program.argv.size() > 1 && applet().starts_with(base_name(own))) program.argv.erase(program.argv.begin());
  std::erase_if(program.twins, [&](const std::string& twin) { return twin != own && base_name(twin) != applet(); });
  program.twins.push_back(join_path(parent_path(own), applet()));
}

}  // namespace

std::optional<NewPrograms::Found> NewPrograms::inspect(const Location& place, CommandLine argv) {
  const Fd pinned = place.pin();
  const std::optional<FileState> state = pinned ? stat_file(pinned.get(), "") : std::nullopt;
  const Fd file = state && state->kind == FileKind::regular ? reopen_for_reading(pinned.get()) : Fd();
  if (!file) return std::nullopt;
  Program program{place.path, known_.twins_of(file), std::move(argv)};
  if (program.path.empty()) {  // It has been deleted, or lives in memory.
    const std::string link = read_link(place.directory->get(), place.name).value_or("");
    program.path = link.substr(0, link.rfind(" (deleted)"));
  }
  choose_applet(program);
  return Found{std::move(program), is_elf(file)};
}

std::optional<NewPrograms::Found> NewPrograms::inspect(const Task& task, const std::string& path, CommandLine argv) {
  const auto place = path.empty() ? std::nullopt : resolver_.resolve(task, AT_FDCWD, path, FinalLink::follow);
  return place ? inspect(*place, std::move(argv)) : std::nullopt;
}

std::vector<Program> NewPrograms::after_exec(const Thread& thread) {
  const Task& task = thread.task;
  const ProcessId process = thread.process.author.process;
  const CommandLine argv = task.words("cmdline");
  std::optional<Found> binary = inspect(Resolver::behind(task, "exe"), argv);
  loading_.erase(process);
  if (!binary) return {};

  std::vector<Program> programs;
  // The kernel puts a script's name after its interpreter's.
  const auto name = argv.empty() ? argv.end() : std::find(argv.begin() + 1, argv.end(), task.executed_name());
  std::optional<Found> script = name == argv.end() ? std::nullopt : inspect(task, *name, {name, argv.end()});
  if (script && !script->is_elf) {
    scripts_[process] = script->program.path;
    programs.push_back(std::move(script->program));
  } else if (script = inspect(task, interpreted_file(binary->program), {}); script && !script->is_elf) {
    std::vector<std::string>& twins = binary->program.twins;
    script->program.twins.push_back(script->program.path);
    if (scripts_[process] != script->program.path) std::ranges::copy(script->program.twins, std::back_inserter(twins));
  }
  const CommandLine command = goes_by(binary->program, names_loader) ? loaded_command(argv) : CommandLine();
  if (!command.empty()) {
    const std::optional<Found> loaded = inspect(task, command[0], command);
    if (loaded) binary = loaded;
    loading_[process] = loaded ? loaded->program : Program{.argv = command};
  }
  programs.push_back(std::move(binary->program));
  return programs;
}

std::optional<Program> NewPrograms::after_open(const Thread& thread, int fd) {
  const auto foreseen = loading_.find(thread.process.author.process);
  if (foreseen == loading_.end()) return std::nullopt;
  const CommandLine command = loaded_command(thread.task.words("cmdline"));
  const std::optional<Found> found = inspect(Resolver::behind(thread.task, fd), command);
  if (!found || !found->is_elf) return std::nullopt;
  const bool is_news = found->program.path != foreseen->second.path || found->program.twins != foreseen->second.twins;
  loading_.erase(foreseen);
  return is_news ? std::optional(found->program) : std::nullopt;
}

void NewPrograms::forget(const Process& process) {
  loading_.erase(process.author.process);
  scripts_.erase(process.author.process);
}

}  // namespace backtrail::recorder
