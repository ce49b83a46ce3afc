#include <algorithm>
#include <csignal>

#include "base/error.h"
#include "base/files.h"
#include "base/output_file.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/export/atif.h"
#include "cli/json.h"
#include "cli/named_runs.h"
#include "cli/redaction/redacted_store.h"
#include "cli/run_selection.h"
#include "cli/terminal.h"
#include "store/bundle/bundle.h"
#include "store/minimized.h"
#include "store/notes.h"

namespace backtrail {
namespace {

/// The runs to export, each once, and what their reader should be told.
struct Shipment {
  std::vector<std::string> runs;
  std::vector<std::string> notes;

  /// A replay means little without the run that it was compared with, so that goes in before it.
  void add(const RunSummary& run, const std::vector<RunSummary>& all) {
    if (!visited.insert(run.id).second) return;
    if (run.start.kind == RunKind::replayed) add_origin(run, all);
    if (run.state == RunState::live) {
      notes.push_back(fmt::format("run {} is live, so the bundle has it only as far as it has got", run.id));
    }
    if (!run.start.setting.image.empty()) {
      notes.push_back(fmt::format("the bundle does not hold the image {}, which a replay of run {} needs",
                                  run.start.setting.image_name, run.id));
    }
    runs.push_back(run.id);
  }

  void add_origin(const RunSummary& replay, const std::vector<RunSummary>& all) {
    const auto origin = std::ranges::find(all, replay.start.origin, &RunSummary::id);
    notes.push_back(fmt::format("run {} is a replay of {}, which is {}", replay.id, replay.start.origin,
                                origin == all.end() ? "not in the store" : "included"));
    if (origin != all.end()) add(*origin, all);
  }

  /// What `minimize` found goes with the run, so that `why` gives the same answer in the other store.
  void add_findings(Store& store, const RunSummary& run, const std::vector<RunSummary>& all) {
    const size_t before = runs.size();
    for (const std::string& id : runs_of_minimized(store, run, all)) {
      if (std::ranges::find(all, id, &RunSummary::id) != all.end() && visited.insert(id).second) runs.push_back(id);
    }
    if (runs.size() == before) return;
    notes.push_back(fmt::format("what `minimize` found about run {} is included, as {}", run.id,
                                count_of(runs.size() - before, "more run")));
  }

  std::set<std::string> visited;
};

std::vector<RunSummary> chosen_runs(Store& store, const Arguments& arguments) {
  const bool selects = arguments.has("--where") || arguments.has("--since") || arguments.has("--all");
  if (selects == arguments.has("RUN")) {
    throw Error("export takes either runs by name, or --where, --since and --all",
                "for example: backtrail export last -o run.bundle");
  }
  return named_or_selected_runs(store, arguments, "RUN");
}

/// Labels and scores go with a run.
std::vector<std::string> with_their_notes(Store& store, const std::vector<std::string>& runs) {
  std::vector<std::string> all = runs;
  for (const std::string& run : runs) {
    for (const RunSummary& note : notes_about(store, run)) all.push_back(note.id);
  }
  return all;
}

void prepare_to_write(const std::string& path, const Store& store) {
  if (is_within(real_path(path), store.directory())) {
    throw Error(fmt::format("{} is inside the store", path), "write it somewhere else");
  }
  ::signal(SIGXFSZ, SIG_IGN);  // A limit on file size should fail a write, with a reason, as a full disk does.
}

BundleSummary write_to(const std::string& path, Store& store, const std::vector<std::string>& runs) {
  OutputFile file(path);
  Progress progress("Exporting");
  uint64_t written = 0;
  BundleSummary summary = write_bundle(store, runs, [&](std::string_view bytes) {
    file.write(bytes);
    progress.update(format_size(written += bytes.size()));
  });
  file.commit();
  return summary;
}

void warn_of(const SecretReport& secrets) {
  constexpr size_t most_named = 20;
  size_t named = 0;
  for (const Secret& secret : secrets.found) {
    if (named++ == most_named) {
      complain(fmt::format("and {}{} more, which --json lists", secrets.cut ? "over " : "",
                           secrets.found.size() - most_named));
      break;
    }
    complain(fmt::format("possible secret in run {}, {}: {}", secret.run, secret.place, secret.kind));
  }
  complain("a bundle is as secret as the store: it holds the runs' files, commands, output and variables",
           "--redact masks the secrets in it");
}

Json secret_json(const Secret& secret) {
  return Json::object({{"run", secret.run}, {"place", secret.place}, {"kind", secret.kind}});
}

void complain_of_no_runs() {
  complain("no run matches, so nothing was written", "`backtrail runs` lists the runs and their labels");
}

/// A trajectory is one run, so several go into a folder.
int write_trajectories(Store& store, const std::vector<RunSummary>& runs, const Arguments& arguments,
                       const Json& redaction) {
  const std::string path = arguments.value("--output", "-");
  if (path == "-") {
    for (const RunSummary& run : runs) write_atif(store, run, print_bytes);
    return runs.empty() ? exit_no : exit_yes;
  }
  const bool is_folder = runs.size() > 1 || path.ends_with('/') || is_directory(path);
  if (is_folder && !runs.empty()) make_directories(real_path(path), 0700);
  std::vector<std::string> files;
  Progress progress("Exporting");
  for (const RunSummary& run : runs) {
    progress.update(files.size(), runs.size());
    OutputFile file(files.emplace_back(is_folder ? join_path(path, run.id + ".json") : path));
    write_atif(store, run, [&](std::string_view bytes) { file.write(bytes); });
    file.commit();
  }
  progress.clear();
  if (arguments.has("--json")) {
    const Json ids = Json::array(runs, [](const RunSummary& run) { return Json(run.id); });
    print_json(Json::object({{"runs", ids}, {"files", files}, {"redaction", redaction}}));
  } else if (!runs.empty()) {
    print("Exported {} to {}\n", count_of(runs.size(), "run"), printable(path));
  }
  return runs.empty() ? exit_no : exit_yes;
}

int export_as_atif(const Arguments& arguments) {
  Store store(arguments.store());
  const std::vector<RunSummary> runs = chosen_runs(store, arguments);
  if (runs.empty()) complain_of_no_runs();
  if (const std::string path = arguments.value("--output", "-"); path != "-") prepare_to_write(path, store);
  if (!wants_redaction(arguments) || runs.empty()) return write_trajectories(store, runs, arguments, {});
  RedactedStore copies(store, ids_of(runs), arguments.values("--secret"), RedactedStore::Ids::kept);
  copies.tell();
  return write_trajectories(copies.store(), copies.runs(), arguments, copies.json());
}

int export_as_bundle(const Arguments& arguments) {
  const std::string path = arguments.value("--output");
  if (path.empty() || path == "-") throw Error("export needs a file to write", "pass -o FILE");
  Store store(arguments.store());
  const std::vector<RunSummary> chosen = chosen_runs(store, arguments);
  const std::vector<RunSummary> all = store.runs();
  Shipment selection;
  for (const RunSummary& run : chosen) selection.add(run, all);
  for (const RunSummary& run : chosen) selection.add_findings(store, run, all);

  BundleSummary summary;
  Json redaction;
  prepare_to_write(path, store);
  if (chosen.empty()) {
    complain_of_no_runs();
  } else if (wants_redaction(arguments)) {
    RedactedStore copies(store, selection.runs, arguments.values("--secret"), RedactedStore::Ids::fresh);
    selection.runs = ids_of(copies.runs());
    summary = write_to(path, copies.store(), with_their_notes(copies.store(), selection.runs));
    summary.secrets = {};  // What still looks like one is a placeholder.
    for (const std::string& note : selection.notes) complain(note);
    copies.tell();
    redaction = copies.json();
  } else {
    summary = write_to(path, store, with_their_notes(store, selection.runs));
    for (const std::string& note : selection.notes) complain(note);
    warn_of(summary.secrets);
  }
  if (arguments.has("--json")) {
    print_json(Json::object({{"file", chosen.empty() ? Json() : Json(path)},
                             {"runs", selection.runs},
                             {"size", summary.size},
                             {"contents", summary.contents},
                             {"secrets", Json::array(summary.secrets.found, secret_json)},
                             {"secrets_cut", summary.secrets.cut},
                             {"notes", selection.notes},
                             {"redaction", redaction}}));
  } else if (!chosen.empty()) {
    print("Exported {} to {} ({})\n", count_of(selection.runs.size(), "run"), printable(path),
          format_size(summary.size));
  }
  return chosen.empty() ? exit_no : exit_yes;
}

int export_runs(const Arguments& arguments) {
  const std::string format = arguments.value("--format", "bundle");
  if (format == "atif") return export_as_atif(arguments);
  if (format == "bundle") return export_as_bundle(arguments);
  throw Error(fmt::format("export has no format \"{}\"", format), "pass --format bundle or --format atif");
}

}  // namespace

Command export_command() {
  Parameter runs = repeated_positional("RUN", "A run to export");
  runs.required = false;
  return {.name = "export",
          .summary = "Write runs as one bundle, for another store to import, or as ATIF",
          .details =
              "A bundle is as secret as the store. Secrets that are noticed in it are named on stderr.\n"
              "With --redact, copies of the runs go out, with placeholders for those secrets.",
          .example =
              "backtrail export last -o run.bundle\nbacktrail --store other import run.bundle\n"
              "backtrail export last --redact --secret db:users.email -o shared.bundle\n"
              "backtrail export last --format atif -o trajectory.json",
          .parameters = with_run_selection(with_redaction(
              {runs, option("-o,--output", "FILE", "The file to write or, for several runs as ATIF, the folder"),
               option("--format", "FORMAT", "bundle (the default), or atif for the conversation alone"), json_flag()})),
          .handler = export_runs};
}

}  // namespace backtrail
