#include "cli/command.h"
#include "cli/record_json.h"
#include "cli/terminal.h"
#include "recorder/undo/rollback.h"

namespace backtrail {
namespace {

int list_events(const Arguments& arguments) {
  Store store(arguments.store());
  const RunSummary run = store.find_run(arguments.value("RUN"));
  const bool follow = arguments.has("--follow");
  const bool as_array = arguments.has("--json");
  std::string_view separator;
  const auto print_event = [&](const Json& event) {
    if (as_array) {
      print("{}\n{}", std::exchange(separator, ","), event.compact());
    } else {
      print_json_line(event);
    }
    if (follow) flush_output();
  };
  const EventSink sink = [&](const Event& event) { print_event(as_json(event)); };
  if (as_array) print("[");
  if (follow) {
    store.follow_events(run.id, sink);
  } else {
    store.read_events(run.id, sink);
  }
  for (const Event& event : undo::noted_rollbacks(store, run.id)) print_event(as_json(event).set("sequence", nullptr));
  if (as_array) print("\n]\n");
  return exit_yes;
}

}  // namespace

Command events_command() {
  return {.name = "events",
          .summary = "Print a run's raw events as JSON Lines",
          .example = "backtrail events last | jq 'select(.type == \"executed\") | .argv'",
          .parameters = {run_parameter(), flag("-f,--follow", "Go on printing until the run ends"), json_flag()},
          .handler = list_events};
}

}  // namespace backtrail
