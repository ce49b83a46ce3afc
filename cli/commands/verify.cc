#include "store/verify.h"

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/json.h"
#include "cli/terminal.h"
#include "store/bundle/bundle.h"
#include "store/file_state.h"
#include "store/notes.h"
#include "store/store.h"

namespace backtrail {
namespace {

Json report_json(const VerifyReport& report) {
  const auto run_json = [](const VerifiedRun& run) {
    return Json::object({{"id", run.id},
                         {"events", run.events},
                         {"batches", run.batches},
                         {"root", run.root.hex()},
                         {"checkpoint", run.checkpoint},
                         {"signer", run.signer.empty() ? Json() : Json(run.signer)}});
  };
  const auto problem_json = [](const VerifyProblem& problem) {
    return Json::object({{"run", problem.run.empty() ? Json() : Json(problem.run)},
                         {"batch", problem.batch},
                         {"description", problem.description}});
  };
  Json runs = Json::array();
  Json notes = Json::array();
  for (const VerifiedRun& run : report.runs) (is_note_id(run.id) ? notes : runs).push_back(run_json(run));
  return Json::object({{"ok", report.ok()},
                       {"problems", Json::array(report.problems, problem_json)},
                       {"runs", runs},
                       {"notes", notes},
                       {"events", report.events},
                       {"batches", report.batches},
                       {"contents", report.contents},
                       {"signer", report.signer.empty() ? Json() : Json(report.signer)}});
}

void print_signers(const VerifyReport& report) {
  std::map<std::string, std::vector<std::string>> others;
  bool uses_own_key = false;
  for (const VerifiedRun& run : report.runs) {
    if (run.signer.empty() || run.signer == report.signer) {
      uses_own_key = !report.signer.empty();
    } else {
      others[run.signer].push_back(run.id);
    }
  }
  if (uses_own_key) print("Signer unverified: the key is the store's own, SHA-256 {}\n", report.signer);
  for (const auto& [signer, runs] : others) {
    print("Signer unverified: the key of {} came in a bundle, SHA-256 {}\n",
          runs.size() == 1 ? "run " + printable(runs.front()) : count_of(runs.size(), "run"), signer);
  }
}

void print_report(const VerifyReport& report, std::string_view whole) {
  for (const VerifyProblem& problem : report.problems) {
    std::string place = problem.run.empty() ? std::string(whole) : "run " + problem.run;
    if (problem.batch) place += fmt::format(", batch {}", *problem.batch);
    print("{}: {}\n", printable(place), printable(problem.description));
  }
  const std::string verdict = report.ok()
                                  ? styled(Style::green, "Verified")
                                  : styled(Style::red, "FAILED with " + count_of(report.problems.size(), "problem"));
  const size_t notes = std::ranges::count_if(report.runs, is_note_id, &VerifiedRun::id);
  print("{}: {}{}, {} in {}, {}.\n", verdict, count_of(report.runs.size() - notes, "run"),
        notes == 0 ? "" : " with " + count_of(notes, "note"), count_of(report.events, "event"),
        count_of(report.batches, "batch", "batches"), count_of(report.contents, "stored content"));
  print_signers(report);
}

/// A bare word that names both a run and a file means the run, since an agent can leave a file called `last`.
bool names_file(const Arguments& arguments) {
  const std::string word = arguments.value("RUN");
  const std::optional<FileState> file = word.empty() ? std::nullopt : stat_file(AT_FDCWD, word, true);
  const bool has_slash = word.find('/') != std::string::npos;
  if (word.empty() || (file && has_slash)) return has_slash;
  if (!has_slash && (!file || file->kind != FileKind::regular)) return false;
  try {
    Store(arguments.store()).find_run(word);
    return false;
  } catch (const Error&) {
    return true;
  }
}

VerifyReport verify_file(const std::string& path) {
  Progress progress("Verifying");
  return verify_bundle(path, [&](uint64_t bytes) { progress.update(format_size(bytes)); });
}

VerifyReport verify_in_store(const Arguments& arguments) {
  if (!is_directory(arguments.store())) {
    throw Error("there is no store at " + arguments.store(), "pass --store DIR or set BACKTRAIL_STORE");
  }
  Store store(arguments.store());
  return arguments.has("RUN") ? verify_run(store, store.find_run(arguments.value("RUN")).id) : verify_store(store);
}

int verify(const Arguments& arguments) {
  const bool is_file = names_file(arguments);
  const VerifyReport report = is_file ? verify_file(arguments.value("RUN")) : verify_in_store(arguments);
  if (arguments.has("--json")) {
    print_json(report_json(report));
  } else {
    print_report(report, is_file ? "bundle" : "store");
  }
  return report.ok() ? exit_yes : exit_no;
}

}  // namespace

Command verify_command() {
  return {.name = "verify",
          .summary = "Check that the store, a run or a bundle still holds what was recorded",
          .example = "backtrail verify last\nbacktrail verify run.bundle",
          .parameters = {optional_positional("RUN",
                                             "The run, or the file of a bundle, to check (default: the whole store)"),
                         json_flag()},
          .handler = verify};
}

}  // namespace backtrail
