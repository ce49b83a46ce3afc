#include <algorithm>

#include "cli/command.h"
#include "cli/record_json.h"
#include "cli/terminal.h"
#include "store/notes.h"

namespace backtrail {
namespace {

/// It has no place in the run's sequence, and a note's start must not pass for the run's.
Json note_event_json(const RunSummary& note, const Event& event) {
  Json json = event.as<event::RunStarted>() == nullptr ? as_json(event)
                                                       : Json::object({{"sequence", nullptr},
                                                                       {"time", time_json(event.time)},
                                                                       {"action", 0},
                                                                       {"process", 0},
                                                                       {"type", "note_started"},
                                                                       {"name", note.start.name},
                                                                       {"labels", note.start.labels}});
  return json.set("sequence", nullptr).set("note", note.id);
}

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
  std::vector<RunSummary> notes = notes_about(store, run.id);
  std::ranges::sort(notes, {}, &RunSummary::started);
  for (const RunSummary& note : notes) {
    store.read_events(note.id, [&](const Event& event) {
      if (event.as<event::RunEnded>() == nullptr) print_event(note_event_json(note, event));
    });
  }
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
