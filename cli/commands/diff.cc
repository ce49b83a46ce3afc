#include "base/path.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/record_json.h"
#include "cli/record_text.h"
#include "cli/row_changes.h"
#include "cli/terminal.h"
#include "cli/undo/rollbacks.h"
#include "store/history.h"
#include "store/patch.h"
#include "store/workspace_state.h"

namespace backtrail {
namespace {

constexpr uint32_t usual_rows = 1000;

struct Span {
  std::vector<FileChange> changes;
  std::optional<ActionIndex> end;  ///< The state that they lead to.
};

Span chosen_span(Store& store, const RunSummary& run, const Arguments& arguments) {
  require_snapshot(run);
  if (arguments.has("--undone")) {
    return {undone_changes(store, run, parse_number(arguments.value("RANGE"), "with --undone, the action"))};
  }
  if (!arguments.has("RANGE")) return {changes_between(store, run, 0, std::nullopt)};
  const std::string range = arguments.value("RANGE");
  const size_t dots = range.find("..");
  if (dots == std::string::npos) {
    const ActionIndex index = parse_number(range, "the action");
    HistoryReader reader(store, run);
    store.read_events(run.id, [&](const Event& event) { reader.apply(event); });
    Action action = reader.action(index);
    return {std::move(action.changes), action.end ? std::optional(index) : std::nullopt};
  }
  const auto state = [](const std::string& text) -> std::optional<ActionIndex> {
    if (text.empty()) return std::nullopt;
    return parse_number(text, "each end of N..M");
  };
  const std::optional<ActionIndex> end = state(range.substr(dots + 2));
  return {changes_between(store, run, state(range.substr(0, dots)).value_or(0), end), end};
}

/// Keeps what lies inside the workspace, or outside it. A move across its edge leaves a creation or a deletion.
std::vector<FileChange> on_one_side(std::vector<FileChange> changes, const std::string& workspace, bool inside) {
  const auto wanted = [&](const std::string& path) { return is_within(path, workspace) == inside; };
  for (FileChange& change : changes) {
    if (change.kind != ChangeKind::renamed || wanted(change.from) == wanted(change.path)) continue;
    change =
        wanted(change.path)
            ? FileChange{.path = change.path, .kind = ChangeKind::created, .file = change.file, .after = change.after}
            : FileChange{
                  .path = change.from, .kind = ChangeKind::deleted, .file = change.file, .before = change.before};
  }
  std::erase_if(changes, [&](const FileChange& change) { return !wanted(change.path); });
  return changes;
}

void print_for_terminal(std::string_view file_patch) {
  bool in_header = true;
  for (const std::string_view line : split(file_patch, '\n')) {
    if (line == "GIT binary patch") return print("Binary files differ: redirect the output to get their patch.\n");
    in_header = in_header && !line.starts_with("@@");
    Style style = in_header ? Style::bold : Style::plain;
    if (!in_header && line[0] == '@') style = Style::cyan;
    if (!in_header && line[0] == '+') style = Style::green;
    if (!in_header && line[0] == '-') style = Style::red;
    print("{}\n", styled(style, printable(line, Layout::keep_lines)));
  }
}

/// A patch of several actions also has what a recorded agent did between them.
void print_agents_own_changes(Store& store, const RunSummary& run, const Arguments& arguments,
                              const std::vector<FileChange>& shown) {
  const std::string range = arguments.value("RANGE", "..");
  const size_t dots = range.find("..");
  if (run.start.setting.agent.empty() || dots == std::string::npos) return;
  const auto end_of = [](const std::string& text, ActionIndex open) {
    return text.empty() ? open : parse_number(text, "N..M");
  };
  const ActionIndex first = end_of(range.substr(0, dots), 0);
  const ActionIndex last = end_of(range.substr(dots + 2), UINT32_MAX);
  std::set<std::string> paths;
  for (const auto& [before, effects] : read_history(store, run).outside) {
    for (const FileChange& change : effects.changes) {
      if (before > first && before <= last && effects.by_resident.contains(change.file)) paths.insert(change.path);
    }
  }
  for (const FileChange& change : shown) {
    if (!paths.contains(change.path)) continue;
    print("# changed outside any tool call: {}\n", printable(relative_path(change.path, run.start.setting.workspace)));
  }
}

int show_diff(const Arguments& arguments) {
  Store store(arguments.store());
  const RunSummary run = store.find_run(arguments.value("RUN"));
  const std::string& workspace = run.start.setting.workspace;
  const bool inside = !arguments.has("--system");
  Span span = chosen_span(store, run, arguments);
  const std::vector<FileChange> changes = on_one_side(std::move(span.changes), workspace, inside);
  const std::vector<DatabaseChange> databases =
      arguments.has("--undone")
          ? std::vector<DatabaseChange>()
          : sqlite_changes(store, run, changes, span.end, arguments.number("--rows").value_or(usual_rows));
  if (!arguments.has("--json")) {
    // git passes over whatever comes before the first patch.
    for (const std::string& line : describe_row_changes(databases, workspace)) print("# {}\n", line);
    print_agents_own_changes(store, run, arguments, changes);
  }

  std::string patch;
  ByteSink sink = output_is_terminal() ? print_for_terminal : print_bytes;
  if (arguments.has("--json")) sink = [&](std::string_view part) { patch += part; };
  const PatchOmissions omitted = write_patch(store, changes, inside ? workspace : "/", sink);
  if (arguments.has("--json")) {
    print_json(Json::object({{"run", run.id},
                             {"changes", as_json(changes, workspace)},
                             {"databases", as_json(databases, workspace)},
                             {"patch", patch},
                             {"omitted", as_json(omitted.files)}}));
  }
  warn_of_omissions(omitted.files);
  if (omitted.git_paths > 0) {
    complain(fmt::format("left out {} below .git, which git does not patch", count_of(omitted.git_paths, "change")),
             "`backtrail log` lists them, and `backtrail checkout` writes them");
  }
  return omitted.files.empty() ? exit_yes : exit_unknown;
}

}  // namespace

Command diff_command() {
  return {.name = "diff",
          .summary = "Print a run's changes to files as a patch that `git apply` takes",
          .example = "backtrail diff last 4\nbacktrail diff last 0..7 > first-seven.patch",
          .parameters = {run_parameter(),
                         optional_positional("RANGE",
                                             "N: what action N changed. N..M: from the state after N to that after M"),
                         flag("--system", "The changes outside the workspace instead, with paths from /"),
                         flag("--undone", "What action N had changed when --atomic or --dry-run undid it"),
                         option("--rows", "N", "List at most N changed rows of each SQLite table (default 1000)"),
                         json_flag()},
          .handler = show_diff};
}

}  // namespace backtrail
