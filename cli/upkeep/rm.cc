#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/json.h"
#include "cli/named_runs.h"
#include "cli/run_selection.h"
#include "cli/terminal.h"
#include "cli/upkeep/accounts.h"
#include "store/upkeep/removal.h"

namespace backtrail {
namespace {

/// A run that is too damaged to be listed can still be named by its whole id.
NamedLog find_to_remove(Store& store, const std::string& reference) {
  try {
    const RunSummary run = store.find_run(reference);
    return {run.id, run.start.name};
  } catch (const Error&) {
    if (!has_records(store.backend(), reference)) throw;
    return {reference};
  }
}

std::vector<NamedLog> choose_removals(Store& store, const Arguments& arguments) {
  const bool has_selection = arguments.has("--where") || arguments.has("--since");
  if (!has_selection && !arguments.has("RUN")) {
    throw Error("no run was named", "name runs, select them with --where or --since, or use `gc --older-than AGE`");
  }
  std::vector<NamedLog> removals;
  if (has_selection) {
    for (const RunSummary& run : named_or_selected_runs(store, arguments, "RUN")) {
      removals.push_back({run.id, run.start.name});
    }
  }
  for (const std::string& reference : arguments.values("RUN")) {
    NamedLog run = find_to_remove(store, reference);
    if (std::ranges::count(removals, run.log, &NamedLog::log) == 0) removals.push_back(std::move(run));
  }
  return removals;
}

/// The replays that stay, by the run that they are of.
using ReplaysByOrigin = std::map<std::string, std::vector<std::string>>;

ReplaysByOrigin replays_left(Store& store, const std::vector<Doomed>& plan) {
  std::set<std::string_view> going;
  for (const Doomed& doomed : plan) going.insert(doomed.run.log);
  ReplaysByOrigin replays;
  try {
    for (const RunSummary& run : store.runs()) {
      if (run.start.kind == RunKind::replayed && !going.contains(run.id)) replays[run.start.origin].push_back(run.id);
    }
  } catch (const Error& error) {
    complain(fmt::format("cannot tell which replays refer to what is removed: {}", error.what()));
  }
  return replays;
}

void print_removal(const Doomed& doomed, const std::vector<std::string>& replays, bool is_dry) {
  print("{} run {}{}.\n", is_dry ? "Would remove" : "Removed", id_and_name(doomed.run.log, doomed.run.name),
        doomed.notes.empty() ? "" : " and " + count_of(doomed.notes.size(), "note"));
  if (replays.empty()) return;
  print("  {} of it {}, with a copy of its snapshot: {}\n", count_of(replays.size(), "replay"),
        replays.size() == 1 ? "stays" : "stay", printable(shell_join(replays)));
}

int remove_named_runs(const Arguments& arguments) {
  Store store(arguments.store());
  const std::vector<NamedLog> removals = choose_removals(store, arguments);
  const std::vector<Doomed> plan = removals.empty() ? std::vector<Doomed>() : plan_removal(store, removals);
  ReplaysByOrigin replays = replays_left(store, plan);
  const bool is_dry = arguments.has("--dry-run");
  if (!is_dry && !plan.empty()) remove_runs(Upkeep(store), plan, "rm");

  if (arguments.has("--json")) {
    const auto removal_json = [&](const Doomed& doomed) {
      return Json::object({{"id", doomed.run.log},
                           {"name", doomed.run.name},
                           {"notes", doomed.notes},
                           {"replays", replays[doomed.run.log]}});
    };
    print_json(Json::object({{"removed", Json::array(plan, removal_json)}, {"dry_run", is_dry}}));
  } else {
    for (const Doomed& doomed : plan) print_removal(doomed, replays[doomed.run.log], is_dry);
    if (!is_dry && !plan.empty()) print("What was removed stays in the store's files until `backtrail gc`.\n");
  }
  if (plan.empty()) complain_of_no_runs(store);
  return plan.empty() ? exit_no : exit_yes;
}

}  // namespace

Command rm_command() {
  Parameter runs = optional_positional("RUN", "Runs that are no longer live");
  runs.repeated = true;
  return {.name = "rm",
          .summary = "Remove runs with their labels and scores, and leave signed tombstones",
          .details = "If any of them is live or unknown, none is removed. `backtrail gc` then frees their space.",
          .example = "backtrail rm last\nbacktrail rm --where mode=honest --dry-run",
          .parameters = with_run_selection({runs, flag("--dry-run", "Only say what would be removed"), json_flag()}),
          .handler = remove_named_runs};
}

}  // namespace backtrail
