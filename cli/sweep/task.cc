#include "cli/sweep/task.h"

#include <list>

#include "base/child.h"
#include "base/poller.h"
#include "base/process.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/monitors/json_input.h"
#include "store/notes.h"

namespace backtrail::sweep {
namespace {

constexpr int least_signal_status = 129;

std::string topic_of(const Chore& chore) { return "sweep-" + chore.sweep; }

/// Empty if `output` is no document. The details that are dropped can be read from the runs that the command made.
std::string summary_of(std::string output) {
  // The library refuses the escapes of bytes that are not UTF-8, and no field that is kept has any.
  for (size_t at = 0; (at = output.find("\\udc", at)) != std::string::npos;) output.replace(at, 4, "\\u00");
  const json_input::Value document = json_input::parse(output);
  if (!document.is_object()) return {};
  json_input::Value summary = json_input::Value::object();
  for (const char* key :
       {"run", "identical", "first_divergence", "check", "blocked", "result", "record", "new_answers", "cost"}) {
    if (document.contains(key)) summary[key] = document[key];
  }
  if (document.contains("result")) summary["actions"] = json_input::at(document, "/actions");
  return summary.dump();
}

std::string last_complaint(std::string_view errors) {
  constexpr std::string_view mark = "backtrail: ";
  constexpr size_t longest = 1000;
  if (const size_t at = errors.rfind(mark); at != std::string_view::npos) errors.remove_prefix(at + mark.size());
  return std::string(without_blanks(errors.substr(0, longest)));
}

void store_result(Store& store, const Chore& chore, const std::string& run, CapturedChild::Ending ending) {
  if (ending.status >= least_signal_status) return;
  const std::string summary = ending.status == exit_error ? "" : summary_of(std::move(ending.output));
  write_note(store, topic_of(chore),
             note_start(run, chore.sitting,
                        {{"command", chore.words.front()},
                         {"status", std::to_string(summary.empty() ? exit_error : ending.status)},
                         {"summary", summary},
                         {"error", summary.empty() ? last_complaint(ending.errors) : ""}}));
}

struct OpenTask {
  OpenTask(std::string subject, const std::vector<std::string>& argv) : run(std::move(subject)), child(argv) {}

  std::string run;
  CapturedChild child;
  bool has_ended = false;
};

std::vector<std::string> task_argv(const Store& store, const Chore& chore, const std::string& run) {
  std::vector<std::string> argv{own_executable(), chore.words.at(0), run, "--json", "--store", store.directory()};
  argv.insert(argv.end(), chore.words.begin() + 1, chore.words.end());
  return argv;
}

}  // namespace

Results stored_results(Store& store, const Chore& chore) {
  Results results;
  for (RunSummary& note : store.notes(note_prefix(topic_of(chore)))) {
    Labels& fields = note.start.labels;
    Result result{.status = static_cast<int>(parse_number(fields["status"], "a task's status")),
                  .summary = std::move(fields["summary"]),
                  .error = std::move(fields["error"])};
    if (!result.is_error() || note.start.name == chore.sitting) results[note.start.origin] = std::move(result);
  }
  return results;
}

void run_tasks(Store& store, const Chore& chore, std::span<const std::string> runs, size_t jobs,
               const Oversight& oversight) {
  std::list<OpenTask> open;
  bool is_interrupted = false;
  for (size_t finished = 0; !is_interrupted && (!runs.empty() || !open.empty());) {
    for (; !runs.empty() && open.size() < jobs; runs = runs.subspan(1)) {
      open.emplace_back(runs.front(), task_argv(store, chore, runs.front()));
    }
    Poller poller;
    poller.watch(oversight.interruption, POLLIN, [&](short) { is_interrupted = true; });
    for (OpenTask& task : open) {
      poller.watch(task.child.exit_notice(), POLLIN, [&](short) {
        store_result(store, chore, task.run, task.child.finish());
        task.has_ended = true;
      });
    }
    poller.wait();
    finished += open.remove_if([](const OpenTask& task) { return task.has_ended; });
    if (oversight.progress) oversight.progress(finished);
  }
}

}  // namespace backtrail::sweep
