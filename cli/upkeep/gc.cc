#include <algorithm>

#include "cli/command.h"
#include "cli/json.h"
#include "cli/options/quantities.h"
#include "cli/terminal.h"
#include "cli/upkeep/accounts.h"
#include "store/upkeep/collector.h"

namespace backtrail {
namespace {

Retention retention_from(const Arguments& arguments) {
  Retention retention;
  if (arguments.has("--older-than")) {
    constexpr int64_t latest = INT64_MAX / one_second;
    const int64_t moment = parse_moment(arguments.value("--older-than"), "--older-than");
    retention.added_before = std::clamp(moment, -latest, latest) * one_second;
  }
  if (arguments.has("--max-size")) retention.most_bytes = parse_byte_size(arguments.value("--max-size"), "--max-size");
  return retention;
}

Collection collect_or_forecast(Store& store, const Retention& retention, bool is_dry) {
  Progress progress("Collecting");
  const UpkeepProgress show = [&](std::string_view status) { progress.update(status); };
  return is_dry ? forecast_collection(store, retention, show) : collect_garbage(store, retention, show);
}

/// Live recorders can add more than is freed.
uint64_t bytes_freed(const Collection& collection) {
  return collection.before - std::min(collection.before, collection.after);
}

void print_collection(const Collection& collection, bool is_dry) {
  for (const RunSummary& run : collection.removed) {
    print("{} run {}, of {}.\n", is_dry ? "Would remove" : "Removed", id_and_name(run.id, run.start.name),
          format_time(run.added));
  }
  print("{} {}. The store {} {}.\n", is_dry ? "Would free about" : "Freed", format_size(bytes_freed(collection)),
        is_dry ? "would take" : "takes", format_size(std::min(collection.before, collection.after)));
}

int collect(const Arguments& arguments) {
  const Retention retention = retention_from(arguments);
  const bool is_dry = arguments.has("--dry-run");
  Store store(arguments.store());
  const Collection collection = collect_or_forecast(store, retention, is_dry);
  const bool fits = collection.after - collection.sessions <= retention.most_bytes.value_or(UINT64_MAX);
  if (arguments.has("--json")) {
    const auto removed_json = [](const RunSummary& run) {
      return Json::object({{"id", run.id}, {"name", run.start.name}});
    };
    print_json(Json::object({{"removed", Json::array(collection.removed, removed_json)},
                             {"before", collection.before},
                             {"after", collection.after},
                             {"freed", bytes_freed(collection)},
                             {"fits", fits},
                             {"dry_run", is_dry}}));
  } else {
    print_collection(collection, is_dry);
  }
  if (fits) return exit_yes;
  complain(
      fmt::format("the store {} larger than {}", is_dry ? "would stay" : "is still", arguments.value("--max-size")),
      "live runs and tombstones are never removed; `backtrail du` says what takes the space");
  return exit_no;
}

}  // namespace

Command gc_command() {
  return {.name = "gc",
          .summary = "Free the space that nothing uses, and keep the store to an age or a size",
          .details =
              "It is safe beside live runs, and removes a run only for a limit: then with a tombstone, as `rm` does.",
          .example = "backtrail gc\nbacktrail gc --older-than 30d --max-size 20G --dry-run",
          .parameters = {option("--older-than", "TIME", "Remove runs stored before an age (12h, 30d) or a date"),
                         option("--max-size", "SIZE", "Remove the oldest runs until the store fits (500M, 20G)"),
                         flag("--dry-run", "Only say what would be removed and freed"), json_flag()},
          .handler = collect};
}

}  // namespace backtrail
