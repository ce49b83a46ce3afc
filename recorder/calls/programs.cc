// Starting programs and waiting for them.
#include <sys/resource.h>
#include <sys/wait.h>

#include <algorithm>

#include "recorder/calls/handlers.h"

namespace backtrail::recorder {
namespace {

std::string_view name_of_variable(std::string_view entry) { return entry.substr(0, entry.find('=')); }

/// Both lists are sorted.
std::vector<std::string> differences(const std::vector<std::string>& before, const std::vector<std::string>& after) {
  std::vector<std::string> changes;
  std::vector<std::string> lost;
  std::ranges::set_difference(after, before, std::back_inserter(changes));
  std::ranges::set_difference(before, after, std::back_inserter(lost));
  for (const std::string& entry : lost) {
    const std::string_view name = name_of_variable(entry);
    if (std::ranges::find(changes, name, name_of_variable) == changes.end()) changes.emplace_back(name);
  }
  return changes;
}

/// The files that the kernel itself opened: the script, the binary and its dynamic loader.
std::vector<ObjectId> program_files(Books& books, Thread& thread, const Location& binary) {
  std::vector<ObjectId> files{thread.process.wanted_program, books.files.observe(binary)};
  for (const std::string& path : thread.task.mapped_paths()) {
    if (path == binary.path || !thread.attached) continue;
    if (const auto place = books.resolver.resolve(thread.task, AT_FDCWD, path, FinalLink::keep);
        place && place->state) {
      files.push_back(books.files.observe(*place));
    }
  }
  std::erase(files, 0);
  return files;
}

/// The path that we read may have been swapped before the kernel did, so a script is found again by the kernel's copy.
void confirm_wanted_program(Books& books, Thread& thread, const Location& binary) {
  ObjectId& wanted = thread.process.wanted_program;
  if (!thread.attached || !binary.state || (wanted != 0 && wanted == books.files.identify(*binary.state))) return;
  if (wanted == 0) books.flows.checkpoint(thread.process);  // The call was expected to fail.
  const std::string name = thread.task.executed_name();
  const auto place =
      name.empty() ? std::nullopt : books.resolver.resolve(thread.task, AT_FDCWD, name, FinalLink::follow);
  wanted = place && place->state ? books.files.observe(*place) : 0;
}

/// Counts the call in Process::execs_under_way.
Reply watch_exec_by_thread(Process& process) {
  Reply reply = Reply::watch([&process](CallResult) { --process.execs_under_way; }, Blocking::maybe);
  reply.preparation = [&process] { ++process.execs_under_way; };
  return reply;
}

}  // namespace

Reply on_execve(Books& books, const Call& call) {
  Process& process = call.process();
  const auto place = first_place(books, call, FinalLink::follow);
  process.wanted_program = place ? books.files.observe(*place) : 0;
  if (place && !place->state && !process.ever_threaded) return Reply::proceed();  // One miss in a search of PATH.
  books.flows.checkpoint(process);
  books.flows.cut(process.wanted_program);  // A memfd can be run while it is open for writing, and changed afterwards.
  if (call.thread.attached)
    return call.thread.task.id() == process.pid ? Reply::proceed() : watch_exec_by_thread(process);
  // Without ptrace, an exec shows as a new command line. One that repeats the old line is missed.
  return Reply::watch([&books, &thread = call.thread, line = call.thread.task.entry("cmdline")](CallResult) {
    const std::string now = thread.task.entry("cmdline");
    if (!now.empty() && now != line) enter_program(books, thread);
  });
}

void enter_program(Books& books, Thread& thread) {
  Process& process = thread.process;
  const Location binary = Resolver::behind(thread.task, "exe");
  confirm_wanted_program(books, thread, binary);
  const std::vector<ObjectId> files = program_files(books, thread, binary);
  const FileTree::File* wanted = books.files.tree().find(std::exchange(process.wanted_program, 0));

  std::vector<std::string> environment = thread.task.words("environ");
  std::ranges::sort(environment);
  event::Executed executed{.program = binary.path,
                           .argv = thread.task.words("cmdline"),
                           .directory = Resolver::behind(thread.task, "cwd").path,
                           .environment_changes = differences(*process.environment, environment)};
  if (wanted != nullptr && !wanted->names.empty() && std::ranges::count(wanted->names, binary.path) == 0) {
    executed.program = wanted->names[0];
  }
  process.environment = std::make_shared<std::vector<std::string>>(std::move(environment));

  books.inputs.flush(process);
  books.sqlite.end_program(process);
  books.flows.end_program(process);
  process.threads_started = 0;
  process.ever_threaded = process.has_sqlite_probe = false;
  books.inputs.on_program(process, executed);
  books.log.append(process.author, std::move(executed));
  for (const ObjectId file : files) books.flows.read(process, file, event::Direction::execute);
  books.flows.rescan(process);
  if (process.is_stepped) process.is_stepped = holds_input_file(thread.task);
  if (!thread.attached) return;
  pin_program_start(books, thread, binary, books.files.observe(binary));
  for (StandIn* stand_in : books.stand_ins) stand_in->on_program(thread, binary);
}

// A shell has closed its copies of a pipeline's pipes by the time that it waits, and has not yet read more of its
// script.
Reply on_wait(Books& books, const Call& call) {
  books.flows.checkpoint_if_useful(call.process());
  const Blocking blocking = (call.flags() & WNOHANG) != 0 ? Blocking::never : Blocking::maybe;
  const Address usage = call.arguments.at(call.signature.flags + 1);
  return usage == 0 ? Reply::proceed(blocking) : watch_usage(books, call, usage, sizeof(rusage), blocking);
}

}  // namespace backtrail::recorder
