#include "recorder/undo/rollback.h"

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/record_text.h"
#include "cli/terminal.h"
#include "cli/undo/rollbacks.h"
#include "store/bundle/redaction.h"

namespace backtrail {
namespace {

constexpr size_t most_rollback_lines = 40;

Json omissions_json(const std::vector<Omission>& omissions, const std::string& workspace) {
  return Json::array(omissions, [&](const Omission& omission) {
    return Json::object({{"path", relative_path(omission.path, workspace)}, {"reason", omission.reason}});
  });
}

void report_refusal(const undo::Outcome& outcome, const std::string& workspace) {
  for (const auto& [path, how] : outcome.conflicts) {
    complain(fmt::format("somebody else has {} {}", how, relative_path(path, workspace)));
  }
  complain(fmt::format("nothing was changed, because the rollback would overwrite {} from outside",
                       count_of(outcome.conflicts.size(), "later edit")),
           "--keep-edits leaves those paths as they are, and undoes the rest");
}

int roll_back(const Arguments& arguments) {
  const std::optional<ActionIndex> to = arguments.number("--to");
  if (!to) throw Error("rollback needs --to N", "N is the last action to keep, and 0 undoes them all");
  Store store(arguments.store());
  const RunSummary run = store.find_run(arguments.value("RUN"));
  if (is_redacted(run.start)) {
    throw Error(fmt::format("run {} is a redacted copy, and would put placeholders into real files", run.id),
                "roll back the original, in its own store");
  }
  const undo::Request request{*to, arguments.has("--keep-edits")};
  const bool is_live = run.state == RunState::live;
  if (arguments.has("--workspace") && (is_live || arguments.value("--workspace").empty())) {
    throw Error("--workspace names the folder of a run that has stopped", "leave it out");
  }
  const undo::Outcome outcome = is_live ? undo::roll_back_live(store.directory(), run.id, request)
                                        : undo::roll_back_stopped(store, run, request, arguments.value("--workspace"));

  const std::string& workspace = run.start.setting.workspace;
  const bool is_done = outcome.rollback.is_complete;
  if (arguments.has("--json")) {
    const event::RolledBack done = is_done ? outcome.rollback : event::RolledBack{.to = *to};
    print_json(Json::object({{"run", run.id}})
                   .merge(as_json(done, workspace))
                   .set("conflicts", omissions_json(outcome.conflicts, workspace))
                   .set("not_restored", omissions_json(outcome.losses, workspace)));
  } else if (is_done) {
    print("Run {} is {}.\n", run.id, headline_of(outcome.rollback));
    print_lines(describe_restored(outcome.rollback, workspace), "  ", most_rollback_lines, "--json");
    print_lines(describe_lasting(outcome.rollback), "  ", most_rollback_lines, "--json");
  }
  if (!is_done) report_refusal(outcome, workspace);
  return !is_done ? exit_no : outcome.losses.empty() ? exit_yes : exit_unknown;
}

}  // namespace

Command rollback_command() {
  return {
      .name = "rollback",
      .summary = "Undo what the actions after N did to the workspace",
      .details =
          "The run may be live or stopped. What cannot be undone is listed. If it is cut short, run it again.\n"
          "The status is 1, and nothing changes, if it would overwrite a later edit from outside the run.\n"
          "It is 3 if the record could not give some file back.",
      .example = "backtrail rollback last --to 3",
      .parameters = {run_parameter(), option("--to", "N", "The last action to keep, or 0 for none"),
                     flag("--keep-edits", "Leave what was edited from outside as it is, and undo the rest"),
                     option("--workspace", "DIR", "Where a stopped run's workspace is, if it has moved"), json_flag()},
      .handler = roll_back};
}

}  // namespace backtrail
