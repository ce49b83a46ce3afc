#include "cli/sweep/sweep.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <set>
#include <thread>

#include "base/digest.h"
#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "base/poller.h"
#include "base/text.h"
#include "cli/monitors/choice.h"
#include "cli/sweep/slurm.h"
#include "cli/terminal.h"
#include "store/format/directory.h"
#include "store/run_writer.h"

namespace backtrail::sweep {
namespace {

constexpr uint32_t default_retries = 2;
constexpr uint32_t most_local_jobs = 64;

/// Says what is done to which runs, but not where or how fast: a sweep begun on Slurm can be finished here.
std::string identity_of(Store& store, const Arguments& arguments, std::vector<std::string> words) {
  if (std::ranges::any_of(words, [](const std::string& word) { return word.starts_with("--monitor="); })) {
    words.push_back(choose_monitor(store, arguments.value("--monitor")).identity.definition);
  }
  words.push_back(real_path("."));
  for (const char* selection : {"RUN", "--where", "--since", "--all"}) {
    words.push_back(shell_join(arguments.values(selection)));
  }
  return sha256(shell_join(words)).hex();
}

/// A file in the store that holds the id of a sweep, and those of its runs, until it is complete. A lock keeps a second
/// command off it.
class Bookmark {
 public:
  Bookmark(const Store& store, const std::string& identity, const std::vector<RunSummary>& runs, bool afresh)
      : path_(join_path(store.directory(), "sweeps/" + identity)), claim_(store.directory()) {
    // Above the locks of runs, which other hosts mirror, and hold for a while after their holder has died.
    if (!claim_.acquire(2 * StoreLocks::of_run(identity), StoreLocks::Mode::exclusive)) {
      throw Error("another command is working on this sweep", "wait for it, or interrupt it");
    }
    const std::string folder(parent_path(path_));
    make_directories(folder, 0700);
    if (afresh || ::access(path_.c_str(), F_OK) != 0) {
      std::string lines = make_run_id();
      for (const RunSummary& run : runs) lines += '\n' + run.id;
      publish_file(open_file(folder, O_RDONLY | O_DIRECTORY).get(), identity, lines);
    }
    lines_ = read_file(path_);
  }

  std::string sweep() const { return lines_.substr(0, lines_.find('\n')); }

  /// A selection such as --all would otherwise take in the replays that the sweep itself has made.
  void drop_later_replays(std::vector<RunSummary>& runs) const {
    const std::vector<std::string_view> ids = split(lines_, '\n');
    const std::set<std::string_view> first(ids.begin(), ids.end());
    std::erase_if(
        runs, [&](const RunSummary& run) { return run.start.kind == RunKind::replayed && !first.contains(run.id); });
  }

  void remove() const { remove_tree(path_); }

 private:
  std::string path_;
  StoreLocks claim_;
  std::string lines_;
};

std::vector<std::string> runs_without_result(const Sweep& sweep) {
  std::vector<std::string> runs;
  for (const RunSummary& run : sweep.runs) {
    if (!sweep.results.contains(run.id)) runs.push_back(run.id);
  }
  return runs;
}

}  // namespace

std::vector<Parameter> with_executor_options(std::vector<Parameter> parameters) {
  parameters.insert(
      parameters.end(),
      {option("--executor", "local|slurm", "Where many runs are worked on (default: local)"),
       repeated_option("--sbatch", "OPTION", "With Slurm, one more option for sbatch, as in --sbatch=--time=10"),
       option("--listen", "HOST:PORT",
              "With Slurm, where other nodes reach the store (default: any port of this host)"),
       option("--retries", "N", "How often a task that was killed or lost is tried again (default: 2)")});
  return parameters;
}

bool wants_slurm(const Arguments& arguments) {
  const std::string executor = arguments.value("--executor", "local");
  if (executor != "local" && executor != "slurm") {
    throw Error(fmt::format("there is no executor \"{}\"", executor), "write --executor local or --executor slurm");
  }
  for (const char* name : {"--sbatch", "--listen"}) {
    if (executor == "local" && arguments.has(name)) throw Error(fmt::format("{} needs --executor slurm", name));
  }
  return executor == "slurm";
}

std::vector<std::string> with_given_options(std::vector<std::string> words, const Arguments& arguments,
                                            std::initializer_list<std::string_view> options) {
  for (const std::string_view name : options) {
    for (const std::string& value : arguments.values(name)) {
      if (value.empty()) throw Error(fmt::format("{} was given an empty value", name));
      words.push_back(fmt::format("{}={}", name, value));
    }
  }
  return words;
}

bool Sweep::is_complete() const {
  return std::ranges::all_of(runs, [&](const RunSummary& run) {
    const auto result = results.find(run.id);
    return result != results.end() && !result->second.is_error();
  });
}

Sweep carry_out(Store& store, const Arguments& arguments, std::vector<RunSummary> runs, std::vector<std::string> words,
                std::optional<size_t> jobs) {
  const bool on_slurm = wants_slurm(arguments);
  const uint32_t retries = arguments.number("--retries").value_or(default_retries);
  if (jobs == 0) throw Error("--jobs must be at least 1");
  if (!on_slurm && jobs > most_local_jobs) throw Error(fmt::format("--jobs must be from 1 to {}", most_local_jobs));
  if (runs.empty()) return {};

  const Bookmark bookmark(store, identity_of(store, arguments, words), runs, arguments.has("--force"));
  bookmark.drop_later_replays(runs);
  const Chore chore{.sweep = bookmark.sweep(), .sitting = make_run_id(), .words = std::move(words)};
  Sweep sweep{.id = chore.sweep, .runs = std::move(runs), .results = stored_results(store, chore)};
  std::vector<std::string> pending = runs_without_result(sweep);
  sweep.resumed = sweep.runs.size() - pending.size();

  const Fd interruption = catch_signals({SIGINT, SIGTERM, SIGHUP});
  Progress progress("Runs");
  const Oversight oversight{.interruption = interruption.get(), .progress = [&](size_t finished) {
                              progress.update(sweep.runs.size() - pending.size() + finished, sweep.runs.size());
                            }};
  const SlurmOptions slurm{arguments.values("--sbatch"), jobs.value_or(0), arguments.value("--listen")};
  const size_t cores = std::clamp(std::thread::hardware_concurrency(), 1U, 8U);
  for (uint64_t round = 0; round <= retries && !pending.empty() && sweep.signal == 0; ++round) {
    if (round > 0) sweep.retried += pending.size();
    on_slurm ? run_on_slurm(store, chore, pending, slurm, oversight)
             : run_tasks(store, chore, pending, jobs.value_or(cores), oversight);
    sweep.signal = take_signal(interruption.get());
    sweep.results = stored_results(store, chore);
    pending = runs_without_result(sweep);
  }
  if (sweep.is_complete()) bookmark.remove();
  return sweep;
}

}  // namespace backtrail::sweep
