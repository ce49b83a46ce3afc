#include "recorder/enforce/limits.h"

#include <algorithm>
#include <csignal>

#include "base/error.h"

namespace backtrail::recorder {
namespace {

constexpr Nanoseconds weighing_interval = 10 * one_millisecond;

/// The sum of the named figures, in bytes, in a file of each process's /proc directory.
uint64_t weight_of(const std::vector<Process*>& processes, const std::string& file,
                   std::initializer_list<std::string_view> names) {
  uint64_t kibibytes = 0;
  for (const Process* process : processes) {
    for (const Thread* thread : process->threads) {  // A main thread that has ended shows no memory.
      const std::string listing = thread->task.entry(file);
      if (numbers_after(listing, *names.begin()).empty()) continue;
      for (const std::string_view name : names) {
        for (const uint64_t figure : numbers_after(listing, name)) kibibytes += figure;
      }
      break;
    }
  }
  return kibibytes << 10;
}

}  // namespace

std::vector<Process*> Limits::processes_of(ActionIndex action) const {
  std::vector<Process*> found;
  std::ranges::copy_if(processes_, std::back_inserter(found), [&](const Process* process) {
    return process->author.action == action && !process->is_resident;
  });
  return found;
}

void Limits::on_start(Process& process) {
  processes_.insert(&process);
  const ActionIndex action = process.author.action;
  if (has_stopped(action) && !process.is_resident) ::kill(process.pid, SIGKILL);
  if (most_.processes == 0 || processes_of(action).size() <= most_.processes) return;
  stop(action, "processes", fmt::format("{} processes at once", most_.processes), "run fewer side by side");
}

void Limits::watch(Poller& poller) {
  if (most_.memory != 0 && now(CLOCK_MONOTONIC) >= next_weighing_) check_memory();
  for (const auto& [action, deadline] : deadlines_) poller.wake_at(deadline);
  const auto is_limited = [](const Process* process) { return !process->is_resident; };
  if (most_.memory != 0 && std::ranges::any_of(processes_, is_limited)) poller.wake_at(next_weighing_);
}

void Limits::check(ActionIndex action, bool is_running) {
  if (action == 0) return;
  if (most_.output != 0 && printed_[action] > most_.output) {
    stop(action, "output", fmt::format("{} bytes of output", most_.output),
         "write to a file, and print a part of that");
  }
  if (most_.time == 0 || !is_running || has_stopped(action)) return void(deadlines_.erase(action));
  const Nanoseconds time = now(CLOCK_MONOTONIC);
  if (time < deadlines_.try_emplace(action, time + std::min(most_.time, INT64_MAX / 2)).first->second) return;
  stop(action, "time", fmt::format("{:g} s", in_seconds(most_.time)), "split the work, or run it in the background");
}

// The cheap figures count a page once for each process that shares it, so they can only clear an action.
void Limits::check_memory() {
  const Nanoseconds start = now(CLOCK_MONOTONIC);
  std::set<ActionIndex> actions;
  for (const Process* process : processes_) actions.insert(process->author.action);
  for (const ActionIndex action : actions) {
    std::vector<Process*> processes = processes_of(action);
    std::erase_if(processes, [](const Process* process) { return process->borrows_memory; });
    if (has_stopped(action) ||
        weight_of(processes, "status", {"\nRssAnon:", "\nRssShmem:", "\nVmSwap:"}) <= most_.memory) {
      continue;
    }
    const uint64_t exact = weight_of(processes, "smaps_rollup", {"\nPss_Anon:", "\nPss_Shmem:", "\nSwapPss:"});
    const bool is_known = exact != 0 || std::ranges::none_of(processes, [](const Process* process) {
                            return !numbers_after(process->witness->task.entry("status"), "\nRssAnon:").empty();
                          });
    if (exact > most_.memory || !is_known) {
      stop(action, "memory", fmt::format("{} bytes of memory", most_.memory), "work on less at a time");
    }
  }
  const Nanoseconds end = now(CLOCK_MONOTONIC);
  next_weighing_ = end + std::max(weighing_interval, 4 * (end - start));  // The tracer has other work.
}

std::string_view Limits::take_output(ActionIndex action, std::string_view bytes) {
  if (most_.output == 0 || action == 0) return bytes;
  const uint64_t before = std::exchange(printed_[action], printed_[action] + bytes.size());
  return bytes.substr(0, most_.output - std::min(before, most_.output));
}

// All are frozen first, so that none sees another die and acts on it.
void Limits::kill(ActionIndex action) const {
  for (const int signal : {SIGSTOP, SIGKILL}) {
    for (const Process* process : processes_of(action)) {
      if (process->witness->attached) ::kill(process->pid, signal);  // Otherwise the id may be another's by now.
    }
  }
}

void Limits::stop(ActionIndex action, const std::string& limit, const std::string& amount, const std::string& advice) {
  if (!stopped_.insert(action).second) return;
  kill(action);
  gate_.note_refusal({.action = action}, {.ruling = event::Ruling::blocked,
                                          .rule = "limits." + limit,
                                          .kind = "limit",
                                          .subject = "use more than " + amount,
                                          .reason = fmt::format("an action may use {} at most: {}", amount, advice)});
}

}  // namespace backtrail::recorder
