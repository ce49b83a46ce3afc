#include "cli/sweep/slurm.h"

#include <unistd.h>

#include <algorithm>

#include "base/child.h"
#include "base/error.h"
#include "base/files.h"
#include "base/poller.h"
#include "base/process.h"
#include "base/text.h"
#include "cli/terminal.h"
#include "store/remote/front.h"

namespace backtrail::sweep {
namespace {

/// Slurm's default MaxArraySize is 1001. Past this, each element of the array takes several runs.
constexpr size_t largest_array = 1000;
constexpr Nanoseconds first_pause = 250 * one_millisecond;
constexpr Nanoseconds longest_pause = 10 * one_second;

/// One of Slurm's commands.
CapturedChild::Ending ask_slurm(const std::vector<std::string>& argv, std::string_view input = {}) {
  try {
    return CapturedChild(argv, input).finish();
  } catch (const SystemError& error) {
    if (error.code() != ENOENT) throw;
    throw Error(fmt::format("Slurm's {} is not on the PATH", argv.front()),
                "run this on a host that can submit jobs, or leave out --executor slurm");
  }
}

/// A user's defaults for squeue and scancel, such as SQUEUE_STATES, would hide the job or keep it in sight for ever.
void forget_slurm_defaults() {
  std::vector<std::string> names;
  for (char** entry = ::environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (text.starts_with("SQUEUE_") || text.starts_with("SCANCEL_")) names.emplace_back(text.substr(0, text.find('=')));
  }
  for (const std::string& name : names) ::unsetenv(name.c_str());
}

/// For --export-file. The ticket travels here because a node keeps the script in a file, which replayed code can read.
std::string job_environment(const remote::Ticket& ticket) {
  std::string entries;
  for (char** entry = ::environ; *entry != nullptr; ++entry) (entries += *entry) += '\0';
  return entries + fmt::format("{}={}", ticket_variable, to_hex(remote::encode_ticket(ticket))) + '\0';
}

std::string batch_script(const Store& store, const Chore& chore, std::span<const std::string> runs, size_t elements) {
  std::string script = "#!/bin/sh\ncase $SLURM_ARRAY_TASK_ID in\n";
  for (size_t element = 0; element < elements; ++element) {
    std::vector<std::string> own;
    for (size_t place = element; place < runs.size(); place += elements) own.push_back("--run=" + runs[place]);
    script += fmt::format("{}) set -- {};;\n", element, shell_join(own));
  }
  const std::string task = shell_join({own_executable(), "task", "--store", store.directory(), "--host",
                                       remote::own_host_name(), "--sweep", chore.sweep, "--sitting", chore.sitting});
  return script + fmt::format("esac\nexec {} \"$@\" -- {}\n", task, shell_join(chore.words));
}

/// Known by its name, so that a later sitting can find it too.
class ArrayJob {
 public:
  explicit ArrayJob(const Chore& chore) : name_("backtrail-" + chore.sweep), log_(name_ + ".log") { cancel(); }
  ArrayJob(const ArrayJob&) = delete;
  ArrayJob& operator=(const ArrayJob&) = delete;

  ~ArrayJob() {
    try {
      cancel();
      if (::access(log_.c_str(), F_OK) != 0) return;
      read_file(log_).empty() ? void(remove_tree(log_)) : complain("what Slurm and the tasks printed is in " + log_);
    } catch (const std::exception& error) {
      complain(error.what(), fmt::format("run `scancel --name {}`", name_));
    }
  }

  void submit(const std::string& script, size_t elements, const remote::Ticket& ticket,
              const SlurmOptions& options) const {
    const Fd environment = memory_file(job_environment(ticket));
    const std::string throttle = options.most_at_once == 0 ? "" : fmt::format("%{}", options.most_at_once);
    std::vector<std::string> argv{"sbatch", "--output=" + log_, "--open-mode=append", "--export=ALL",
                                  fmt::format("--export-file=/proc/{}/fd/{}", ::getpid(), environment.get())};
    argv.insert(argv.end(), options.sbatch.begin(), options.sbatch.end());
    argv.insert(argv.end(), {"--job-name=" + name_, fmt::format("--array=0-{}{}", elements - 1, throttle)});
    if (const CapturedChild::Ending ending = ask_slurm(argv, script); ending.status != 0) {
      throw Error(fmt::format("Slurm refuses the job: {}", without_blanks(ending.errors)),
                  "pass what it needs with --sbatch, as in --sbatch=--partition=cpu");
    }
  }

  /// A controller that does not answer may still have the job.
  bool may_be_queued() const {
    const CapturedChild::Ending ending = ask_slurm({"squeue", "--noheader", "--me", "--all", "--name=" + name_});
    return ending.status != 0 || !without_blanks(ending.output).empty();
  }

 private:
  void cancel() const { ask_slurm({"scancel", fmt::format("--user={}", ::getuid()), "--name=" + name_}); }

  std::string name_;
  std::string log_;
};

/// Returns false if it was interrupted.
bool pause_for(Nanoseconds duration, int interruption) {
  bool is_interrupted = false;
  Poller poller;
  poller.watch(interruption, POLLIN, [&](short) { is_interrupted = true; });
  poller.wake_at(now(CLOCK_MONOTONIC) + duration);
  poller.wait();
  return !is_interrupted;
}

}  // namespace

void run_on_slurm(Store& store, const Chore& chore, std::span<const std::string> runs, const SlurmOptions& options,
                  const Oversight& oversight) {
  for (const std::string& option : options.sbatch) {
    if (!option.starts_with("--export") || option.starts_with("--export=ALL")) continue;
    throw Error(fmt::format("--sbatch={} would keep the store's ticket from the tasks", option),
                "leave it out, or write --export=ALL,NAME=VALUE");
  }
  forget_slurm_defaults();
  // Both keys last only as long as this job.
  const remote::KeyPair ours = remote::make_key_pair();
  const remote::KeyPair theirs = remote::make_key_pair();
  const remote::Front front(
      store.directory(), options.listen.empty() ? "*:0" : options.listen, ours,
      [&](std::string_view key) { return key == theirs.public_key; }, [](std::string_view what) { complain(what); });
  const remote::Ticket ticket = remote::make_ticket(store.directory(), front.address(), ours, theirs);

  const size_t elements = std::min(runs.size(), largest_array);
  const ArrayJob job(chore);
  job.submit(batch_script(store, chore, runs, elements), elements, ticket, options);
  for (Nanoseconds pause = first_pause; pause_for(pause, oversight.interruption) && job.may_be_queued();) {
    const Results results = stored_results(store, chore);
    oversight.progress(std::ranges::count_if(runs, [&](const std::string& run) { return results.contains(run); }));
    pause = std::min(pause + pause / 8, longest_pause);
  }
}

}  // namespace backtrail::sweep
