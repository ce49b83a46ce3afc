#include "base/text.h"
#include "cli/command.h"
#include "cli/json.h"
#include "cli/named_runs.h"
#include "cli/run_selection.h"
#include "cli/terminal.h"
#include "store/checkpoints/saved.h"
#include "store/notes.h"

namespace backtrail {
namespace {

/// Replays are evidence too, so without a selection nothing is left out.
std::vector<SavedCheckpoint> gather_checkpoints(Store& store, const Arguments& arguments) {
  const bool is_narrowed = arguments.has("RUN") || arguments.has("--where") || arguments.has("--since");
  const std::vector<RunSummary> runs = is_narrowed ? named_or_selected_runs(store, arguments, "RUN") : store.runs();
  std::multimap<std::string, std::string> notes;
  if (!arguments.has("--no-notes")) {
    for (const RunSummary& note : store.notes(note_mark)) notes.emplace(subject_of(note.id), note.id);
  }
  std::vector<SavedCheckpoint> checkpoints;
  for (const RunSummary& run : runs) {
    checkpoints.push_back(current_checkpoint(store, run.id));
    for (auto [note, end] = notes.equal_range(run.id); note != end; ++note) {
      checkpoints.push_back(current_checkpoint(store, note->second));
    }
  }
  return checkpoints;
}

Json saved_checkpoint_json(const SavedCheckpoint& checkpoint) {
  return Json::object({{"id", checkpoint.log},
                       {"batches", checkpoint.batches},
                       {"root", checkpoint.root.hex()},
                       {"checkpoint", checkpoint.note}});
}

int print_checkpoints(const Arguments& arguments) {
  Store store(arguments.store());
  const std::vector<SavedCheckpoint> checkpoints = gather_checkpoints(store, arguments);
  if (arguments.has("--json")) {
    print_json(Json::object({{"checkpoints", Json::array(checkpoints, saved_checkpoint_json)}}));
  } else {
    for (const SavedCheckpoint& checkpoint : checkpoints) {
      print("{}{}", &checkpoint == checkpoints.data() ? "" : "\n", printable(checkpoint.note, Layout::keep_lines));
    }
  }
  if (checkpoints.empty()) complain_of_no_runs(store);
  return checkpoints.empty() ? exit_no : exit_yes;
}

}  // namespace

Command checkpoint_command() {
  Parameter runs = optional_positional("RUN", "Runs, live or not (default: all, replays included)");
  runs.repeated = true;
  return {.name = "checkpoint",
          .summary = "Print runs' signed checkpoints, to be kept elsewhere",
          .details =
              "A checkpoint holds hashes and no secrets. Against it, `verify --checkpoint` finds a run that was cut\n"
              "short, rewritten or removed, even by someone who has the store's key.",
          .example = "backtrail checkpoint >> /mnt/vault/kept.txt\nbacktrail verify --checkpoint /mnt/vault/kept.txt",
          .parameters = with_run_selection(
              {runs, flag("--no-notes", "Leave out the checkpoints of labels and scores"), json_flag()}),
          .handler = print_checkpoints};
}

}  // namespace backtrail
