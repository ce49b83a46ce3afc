#include <algorithm>
#include <array>
#include <set>
#include <span>

#include "base/text.h"
#include "cli/command.h"
#include "cli/json.h"
#include "cli/named_runs.h"
#include "cli/record_json.h"
#include "cli/run_selection.h"
#include "cli/terminal.h"
#include "store/upkeep/census.h"

namespace backtrail {
namespace {

constexpr size_t most_runs_shown = 20;

struct KindOfUse {
  Use use;
  std::string_view name;
  std::string_view meaning;
};

constexpr std::array kinds_of_use{
    KindOfUse{Use::events, "events", "the runs' logs"},
    KindOfUse{Use::notes, "notes", "labels, scores and what monitors saw"},
    KindOfUse{Use::snapshots, "snapshots", "workspaces as runs found them"},
    KindOfUse{Use::files, "files", "later versions of files"},
    KindOfUse{Use::streams, "streams", "actions' input and output"},
    KindOfUse{Use::network, "network", "recorded traffic"},
    KindOfUse{Use::messages, "messages", "conversations"},
    KindOfUse{Use::images, "images", "unpacked images"},
    KindOfUse{Use::tombstones, "tombstones", "of removed runs"},
    KindOfUse{Use::uploads, "uploads", "held for live runs"},
    KindOfUse{Use::sessions, "sessions", "live runs' working files"},
    KindOfUse{Use::unused, "unused", "`backtrail gc` frees it"},
    KindOfUse{Use::other, "other", "the database's own files, and deleted records until `gc`"},
};

uint64_t size_of_use(const Census& census, Use use) { return census.uses.contains(use) ? census.uses.at(use) : 0; }

Census census_with_progress(Store& store) {
  Progress progress("Measuring");
  return take_census(store, [&](std::string_view status) { progress.update(status); });
}

Json census_json(const Census& census) {
  Json kinds = Json::object();
  for (const KindOfUse& kind : kinds_of_use) kinds.set(kind.name, size_of_use(census, kind.use));
  const auto space_json = [](const RunSpace& space) {
    return Json::object({{"id", space.run.id},
                         {"name", space.run.start.name},
                         {"kind", name_of(space.run.start.kind)},
                         {"state", name_of(space.run.state)},
                         {"own", space.own},
                         {"shared", space.shared}});
  };
  return Json::object({{"total", census.total}, {"kinds", kinds}, {"runs", Json::array(census.runs, space_json)}});
}

void print_census(const Census& census, const std::string& store, size_t most_runs) {
  Table kinds;
  for (const KindOfUse& kind : kinds_of_use) {
    const uint64_t size = size_of_use(census, kind.use);
    if (size > 0) kinds.add({"  " + std::string(kind.name), format_size(size), styled(Style::dim, kind.meaning)});
  }
  print("{} takes {}.\n{}", printable(store), format_size(census.total), kinds.render());
  if (census.runs.empty()) return;
  Table runs({"RUN", "NAME", "STARTED", "KIND", "OWN", "SHARED"});
  const size_t shown = std::min(most_runs, census.runs.size());
  for (const RunSpace& space : std::span(census.runs).first(shown)) {
    runs.add({printable(space.run.id), abbreviated(space.run.start.name, 40), format_time(space.run.started),
              std::string(name_of(space.run.start.kind)), format_size(space.own), format_size(space.shared)});
  }
  print("\n{}", runs.render());
  if (shown < census.runs.size())
    print("And {}, which --all lists.\n", count_of(census.runs.size() - shown, "smaller run"));
}

int measure_store(const Arguments& arguments) {
  Store store(arguments.store());
  const bool is_narrowed = arguments.has("RUN") || arguments.has("--where") || arguments.has("--since");
  std::set<std::string> wanted;
  if (is_narrowed) {
    for (const RunSummary& run : named_or_selected_runs(store, arguments, "RUN")) wanted.insert(run.id);
  }
  Census census = census_with_progress(store);
  if (is_narrowed) std::erase_if(census.runs, [&](const RunSpace& space) { return !wanted.contains(space.run.id); });
  std::ranges::stable_sort(census.runs, std::greater(), &RunSpace::own);
  if (arguments.has("--json")) {
    print_json(census_json(census));
  } else {
    print_census(census, store.directory(), is_narrowed || arguments.has("--all") ? SIZE_MAX : most_runs_shown);
  }
  if (!is_narrowed || !wanted.empty()) return exit_yes;
  complain_of_no_runs(store);
  return exit_no;
}

}  // namespace

Command du_command() {
  Parameter runs = optional_positional("RUN", "The runs to list (default: the 20 largest, replays included)");
  runs.repeated = true;
  return {.name = "du",
          .summary = "Say where the store's space went, by kind and by run",
          .details = "OWN is what `rm` and `gc` would free of a run. SHARED is what other runs use too.",
          .example = "backtrail du\nbacktrail du --since 7d --json",
          .parameters = with_run_selection({runs, json_flag()}),
          .handler = measure_store};
}

}  // namespace backtrail
