#include "base/text.h"
#include "cli/command.h"
#include "cli/record_json.h"
#include "cli/run_selection.h"
#include "cli/terminal.h"

namespace backtrail {
namespace {

std::string describe_state(RunState state) {
  const Style style = state == RunState::live ? Style::green : state == RunState::sealed ? Style::plain : Style::red;
  return styled(style, name_of(state));
}

std::string describe_labels(const Labels& labels) {
  std::string text;
  for (const auto& [key, value] : labels) text += fmt::format("{}={} ", abbreviated(key, 32), abbreviated(value, 32));
  return text;
}

void print_table(const std::vector<RunSummary>& runs) {
  Table table({"RUN", "NAME", "STARTED", "ACTIONS", "KIND", "STATE", "LABELS"});
  for (const RunSummary& run : runs) {
    table.add({printable(run.id), abbreviated(run.start.name, 40), format_time(run.started),
               std::to_string(run.actions), std::string(name_of(run.start.kind)), describe_state(run.state),
               describe_labels(run.labels)});
  }
  print_bytes(table.render());
}

int list_runs(const Arguments& arguments) {
  Store store(arguments.store());
  const std::vector<RunSummary> runs = select_runs(store, arguments);
  if (arguments.has("--json")) {
    print_json(Json::array(runs, [](const RunSummary& run) { return as_json(run); }));
  } else if (!runs.empty()) {
    print_table(runs);
  }
  if (!runs.empty()) return exit_yes;
  if (arguments.has("--where") || arguments.has("--since")) {
    complain("no run matches", "run `backtrail runs --all` to see every run and its labels");
    return exit_no;
  }
  if (!arguments.has("--json")) {
    complain("there are no runs in " + store.directory(), "make one with `backtrail record` or `backtrail import`");
  }
  return exit_yes;
}

}  // namespace

Command runs_command() {
  return {.name = "runs",
          .summary = "List the runs in the store, oldest first",
          .example = "backtrail runs --where mode=attack --since 7d",
          .parameters = with_run_selection({json_flag()}),
          .handler = list_runs};
}

}  // namespace backtrail
