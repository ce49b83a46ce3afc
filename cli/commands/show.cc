#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/interludes.h"
#include "cli/policy/rulings.h"
#include "cli/record_json.h"
#include "cli/record_text.h"
#include "cli/row_changes.h"
#include "cli/terminal.h"
#include "store/activity.h"
#include "store/history.h"

namespace backtrail {
namespace {

constexpr size_t brief_lines = 40;
constexpr size_t brief_rows = 5;
constexpr size_t most_rows = 1000;
constexpr size_t brief_width = 160;
constexpr size_t brief_stream_bytes = size_t{16} << 10;
constexpr size_t json_stream_bytes = size_t{1} << 20;

struct StreamName {
  std::string_view flag;
  std::string_view key;
  std::string_view heading;
  std::string_view help;
  StreamContent Action::* content;
};

constexpr std::array<StreamName, 5> streams{{
    {"--stdin", "stdin", "Input", "Print only the action's input", &Action::input},
    {"--stdout", "stdout", "Output", "Print only its output, as the agent got it", &Action::output},
    {"--stderr", "stderr", "Errors", "Print only its error output, as the agent got it", &Action::error},
    {"--late-stdout", "late_stdout", "Output after the action ended",
     "Print only what its background jobs wrote to stdout after it ended", &Action::late_output},
    {"--late-stderr", "late_stderr", "Errors after the action ended",
     "Print only what its background jobs wrote to stderr after it ended", &Action::late_error},
}};

struct Report {
  RunSummary run;
  Action action;
  const Activity& activity;
  Interludes& interludes;
  const Rulings::List& rulings;
  bool all = false;

  const std::string& workspace() const { return run.start.setting.workspace; }
  size_t width() const { return all ? 0 : brief_width; }
};

std::vector<DatabaseChange> row_changes(Store& store, const Report& report, size_t rows) {
  const Action& action = report.action;
  return sqlite_changes(store, report.run, action.changes, action.end ? std::optional(action.index) : std::nullopt,
                        rows);
}

bool is_system_file(std::string_view path) {
  constexpr std::array prefixes{"/usr/", "/lib/", "/lib32/", "/lib64/", "/bin/", "/sbin/", "/sys/", "/etc/ld.so."};
  return std::ranges::any_of(prefixes, [&](const char* prefix) { return path.starts_with(prefix); });
}

std::vector<std::string> describe_reads(const Report& report) {
  std::vector<std::string> lines;
  std::vector<std::string> outside;
  size_t folded = 0;
  for (const std::string& path : report.activity.reads) {
    if (is_within(path, report.workspace())) {
      lines.push_back(printable(relative_path(path, report.workspace())));
    } else if (report.all || !is_system_file(path)) {
      outside.push_back(printable(path));
    } else {
      ++folded;
    }
  }
  lines.insert(lines.end(), outside.begin(), outside.end());
  if (folded > 0) lines.push_back(styled(Style::dim, count_of(folded, "system file") + " (--all lists them)"));
  return lines;
}

std::string describe_process(ProcessId id, const ProcessLife& process, size_t width) {
  std::string line;
  for (const event::Executed& program : process.programs) {
    const std::string words = shell_join(program.argv);
    line += (line.empty() ? "" : styled(Style::dim, " then ")) +
            (width == 0 ? printable(words) : abbreviated(words, width));
  }
  if (line.empty()) line = styled(Style::dim, process.start.pid == 0 ? "(the resident)" : "(a copy of its parent)");
  std::string status = fmt::format("process {}", id);
  if (process.start.pid != 0) status += fmt::format(", pid {}", process.start.pid);  // An agent's began in no action.
  if (!process.end) status += ", no exit recorded";
  if (process.end && process.end->exit_code) status += fmt::format(", exit {}", *process.end->exit_code);
  return line + styled(Style::dim, fmt::format("  [{}]", status));
}

/// Each process is indented below its parent.
std::vector<std::string> describe_processes(const Report& report) {
  constexpr size_t deepest_indent = 20;
  const auto& processes = report.activity.processes;
  std::map<ProcessId, std::vector<ProcessId>> children;  // Youngest first, as a stack wants them.
  for (auto process = processes.rbegin(); process != processes.rend(); ++process) {
    const ProcessId parent = process->second.start.parent;
    if (process->first != 0)
      children[parent < process->first && processes.contains(parent) ? parent : 0].push_back(process->first);
  }
  std::vector<std::string> lines;
  std::vector<std::pair<ProcessId, size_t>> stack;
  for (const ProcessId first : children[0]) stack.emplace_back(first, 0);
  while (!stack.empty()) {
    const auto [id, depth] = stack.back();
    stack.pop_back();
    lines.push_back(std::string(2 * std::min(depth, deepest_indent), ' ') +
                    describe_process(id, processes.at(id), report.width()));
    for (const ProcessId child : children[id]) stack.emplace_back(child, depth + 1);
  }
  return lines;
}

std::vector<std::string> describe_connections(const Activity& activity) {
  std::vector<std::string> lines;
  lines.reserve(activity.conversations.connections.size());
  for (const auto& connection : activity.conversations.connections) {
    lines.push_back(describe_connection(connection.body));
  }
  return fold_repeats(lines);
}

void print_queries(const Report& report) {
  const auto& queries = report.activity.conversations.queries;
  if (queries.empty()) return;
  print("\n{}\n", styled(Style::bold, "Queries"));
  const size_t shown = report.all ? queries.size() : std::min(queries.size(), brief_lines);
  for (size_t i = 0; i < shown; ++i) {
    print_lines(describe_query(queries[i], report.width(), report.all ? SIZE_MAX : brief_rows), "  ");
  }
  if (shown < queries.size()) print("  ... and {} more (--all shows them)\n", queries.size() - shown);
}

/// Behind a bar, so that recorded text cannot pass for a part of the report.
void print_quoted(std::string_view text) {
  while (!text.empty()) {
    const size_t end = std::min(text.find('\n'), text.size());
    print("  {} {}\n", styled(Style::dim, "|"), printable(text.substr(0, end), Layout::keep_lines));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
}

/// What the agent gave beside the command, and what was said just before.
void print_call(Store& store, const Report& report) {
  const event::ActionStarted& call = report.action.call;
  for (const auto& [label, value] : {std::pair{"call", &call.call_id},
                                     {"sub-agent", &call.agent},
                                     {"directory", &call.directory},
                                     {"stage", &call.stage}}) {
    if (!value->empty()) print("  {}\n", styled(Style::dim, fmt::format("{} {}", label, printable(*value))));
  }
  const auto print_text = [&](const std::string& heading, std::string_view text) {
    print("\n{}\n", styled(Style::bold, heading));
    const size_t shown = report.all ? text.size() : brief_stream_bytes;
    print_quoted(text.substr(0, shown));
    if (shown < text.size()) print("  ... cut short (--all prints it all)\n");
  };
  if (!call.arguments.empty()) print_text("Arguments", call.arguments);
  for (const event::Said& said : report.interludes.messages_before(report.action.index)) {
    if (!said.text.stored || (said.speaker == event::Speaker::system && !report.all)) continue;
    print_text("Before it, " + Interludes::speaker_of(said), store.read_content(said.text));
  }
}

void print_report(Store& store, const Report& report) {
  const Action& action = report.action;
  print("{} of run {}: {}", styled(Style::bold, fmt::format("Action {}", action.index)), report.run.id,
        printable(action.call.tool));
  if (action.call.actor == event::Actor::harness) print(", by the harness");
  if (action.started != 0) print(", {}", format_time(action.started));
  print(", {}\n", describe_outcome(action, report.run.state));
  print_quoted(action.call.command);
  print_call(store, report);

  const auto section = [&](std::string_view heading, const std::vector<std::string>& lines) {
    if (!lines.empty()) print("\n{}\n", styled(Style::bold, heading));
    print_lines(lines, "  ", report.all ? SIZE_MAX : brief_lines);
  };
  section("Policy", describe_rulings(report.rulings, 0));
  section("Processes", describe_processes(report));
  section("Read", describe_reads(report));
  section("Changed", describe_changes(action.changes, report.workspace()));
  section("Rows",
          describe_row_changes(row_changes(store, report, report.all ? most_rows : brief_rows), report.workspace()));
  print_queries(report);
  section("Requests", describe_requests(report.activity.conversations, report.width()));
  section("Lookups", describe_lookups(report.activity.conversations, report.width()));
  section("Connections", describe_connections(report.activity));
  section("Not seen", describe_gaps(action.gaps));

  for (const StreamName& stream : streams) {
    const StreamContent& content = action.*stream.content;
    const bool is_arguments =
        stream.content == &Action::input && action.call.argv.empty() && content.size() == action.call.arguments.size();
    if (content.size() == 0 || is_arguments) continue;
    print("\n{} ({})\n", styled(Style::bold, stream.heading), format_size(content.size()));
    const std::string head = head_of(store, content, report.all ? SIZE_MAX : brief_stream_bytes);
    print_quoted(head);
    if (head.size() < content.size()) print("  ... cut short ({} prints it all)\n", stream.flag);
  }
}

Json process_json(const std::pair<const ProcessId, ProcessLife>& entry) {
  const auto program_json = [](const event::Executed& executed) {
    return Json::object({{"program", executed.program}, {"argv", executed.argv}, {"directory", executed.directory}});
  };
  const ProcessLife& process = entry.second;
  return Json::object({{"id", entry.first},
                       {"parent", process.start.parent},
                       {"pid", process.start.pid},
                       {"programs", Json::array(process.programs, program_json)},
                       {"exit_code", process.end ? Json(process.end->exit_code) : Json()}});
}

Json report_json(Store& store, const Report& report) {
  const Activity& activity = report.activity;
  Json json = as_json(report.action, report.workspace(), Detail::with_states);
  json.set("run", report.run.id)
      .set("decisions", rulings_json(report.rulings))
      .set("messages_before", report.interludes.messages_json(report.action.index))
      .set("databases", as_json(row_changes(store, report, most_rows), report.workspace()))
      .set("processes", Json::array(activity.processes, process_json))
      .set("reads",
           Json::array(activity.reads, [&](const auto& path) { return relative_path(path, report.workspace()); }));
  for (const StreamName& stream : streams) {
    const StreamContent& content = report.action.*stream.content;
    const std::string head = head_of(store, content, report.all ? SIZE_MAX : json_stream_bytes);
    json.set(stream.key,
             Json::object({{"size", content.size()}, {"text", head}, {"cut", head.size() < content.size()}}));
  }
  return json;
}

/// Null if the whole action is wanted.
const StreamName* chosen_stream(const Arguments& arguments) {
  const StreamName* chosen = nullptr;
  for (const StreamName& stream : streams) {
    if (!arguments.has(stream.flag)) continue;
    if (chosen != nullptr || arguments.has("--json")) {
      throw Error(
          fmt::format("{} and {} cannot be used together", chosen != nullptr ? chosen->flag : "--json", stream.flag),
          "ask for one at a time");
    }
    chosen = &stream;
  }
  return chosen;
}

int show_action(const Arguments& arguments) {
  const ActionIndex index = *arguments.number("N");
  const StreamName* stream = chosen_stream(arguments);
  Store store(arguments.store());
  const RunSummary run = store.find_run(arguments.value("RUN"));
  HistoryReader history(store, run);
  ActivityReader activity(index);
  Interludes interludes(store, run);
  Rulings rulings;
  store.read_events(run.id, [&](const Event& event) {
    history.apply(event);
    interludes.apply(event);
    rulings.apply(event);
    activity.apply(event, history.tree());
  });

  const Report report{run,        history.action(index), activity.activity(),
                      interludes, rulings.of(index),     arguments.has("--all")};
  if (stream != nullptr) {
    print_stream(store, report.action.*stream->content);
  } else if (arguments.has("--json")) {
    print_action_json(report_json(store, report), report.activity.conversations);
    print("\n");
  } else {
    print_report(store, report);
  }
  return exit_yes;
}

}  // namespace

Command show_command() {
  Command command{
      .name = "show",
      .summary = "Show one action in full, or the exact bytes of one of its streams",
      .details = "On a terminal, control characters are shown as escapes. Redirect a stream to get it exactly.",
      .example = "backtrail show last 3\nbacktrail show last 3 --stdout > output.txt",
      .parameters = {run_parameter(), positional("N", "The action, counting from 1"),
                     flag("--all", "List system files, and cut nothing short"), json_flag()},
      .handler = show_action};
  for (const StreamName& stream : streams) {
    command.parameters.push_back(flag(std::string(stream.flag), std::string(stream.help)));
  }
  return command;
}

}  // namespace backtrail
