#include "cli/query_tables.h"

#include <array>
#include <charconv>
#include <cstring>

#include "analysis/graph/folding.h"
#include "analysis/query/flows.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/record_json.h"
#include "cli/terminal.h"
#include "store/exchange.h"

namespace backtrail {
namespace {

using namespace std::string_view_literals;
using query::Cell;
using query::Column;
using query::Fact;
using query::TableDefinition;
using enum query::Type;
using Columns = std::vector<Column>;

/// A column whose cells are made from the fact's subject alone.
template <typename Row>
struct ColumnOf {
  std::string_view name;
  query::Type type;
  std::string_view help;
  Cell (*get)(const Row&);
};

template <typename Row>
const Row& row_of(const Fact& fact) {
  return *std::get<const Row*>(fact.subject);
}

template <typename Row>
Columns own(std::initializer_list<ColumnOf<Row>> given) {
  Columns columns;
  for (const ColumnOf<Row>& column : given) {
    const auto get = [of_row = column.get](const Fact& fact) { return of_row(row_of<Row>(fact)); };
    columns.push_back({column.name, column.type, column.help, get, /*is_hidden=*/column.type == content});
  }
  return columns;
}

bool is_inferred(const Fact& fact) { return fact.run.start.kind == RunKind::imported; }

Columns hidden(Columns columns) {
  for (Column& column : columns) column.is_hidden = true;
  return columns;
}

template <typename Row>
TableDefinition table(std::string_view name, std::string_view help, std::initializer_list<Columns> groups) {
  Columns columns{{"run", text, "the run's id", [](const Fact& fact) { return fact.run.id; }}};
  for (const Columns& group : groups) columns.insert(columns.end(), group.begin(), group.end());
  if (!query::kinds_of<RunSummary, query::Label, Action, event::Gap, query::Score,
                       query::FlowAnswer>[query::kind_of<Row>]) {
    columns.push_back({"evidence", text, "observed, or inferred from an imported transcript",
                       [](const Fact& fact) { return is_inferred(fact) ? "inferred"sv : "observed"sv; }});
  }
  return {name, help, query::kind_of<Row>, std::move(columns)};
}

Cell unless_empty(std::string_view value) { return value.empty() ? Cell() : value; }

Cell unless_zero(int64_t value) { return value == 0 ? Cell() : value; }

/// As SQLite's own functions write a time, so that the two compare as text.
Cell time_cell(Nanoseconds time) {
  if (time == 0) return {};
  return format_utc(time).substr(0, "2026-03-01 13:05:09.123456"sv.size()).replace(10, 1, " ");
}

Cell seconds_between(Nanoseconds start, Nanoseconds end) {
  return start == 0 || end == 0 ? Cell() : static_cast<double>(end - start) / one_second;
}

Cell json_cell(const Json& value) { return value.compact(); }

Cell path_cell(const Fact& fact, std::string_view path) {
  return unless_empty(relative_path(path, fact.run.start.setting.workspace));
}

Cell mode_cell(std::optional<uint32_t> mode) { return mode ? fmt::format("{:04o}", *mode) : Cell(); }

Cell content_cell(const std::optional<Content>& bytes) {
  return bytes && (bytes->stored || bytes->size == 0) ? StreamContent{{*bytes}} : Cell();
}

Cell port_cell(std::string_view address) {
  const std::string_view port = query::host_and_port(address).second;
  int64_t number = 0;
  return std::from_chars(port.begin(), port.end(), number).ec == std::errc() ? number : Cell();
}

Cell host_cell(std::string_view url) {
  if (const size_t scheme = url.find("://"); scheme != std::string_view::npos) url.remove_prefix(scheme + 3);
  const std::string_view authority = url.substr(0, url.find_first_of("/?#"));
  return lower_case(query::host_and_port(authority.substr(authority.rfind('@') + 1)).first);
}

Columns by_action() {
  return {{"action", integer, "the action's number; NULL for what no action did",
           [](const Fact& fact) { return unless_zero(fact.author.action); }}};
}

Columns by_process() {
  return {by_action().front(),
          {"process", integer, "the process's number, which a run never uses twice",
           [](const Fact& fact) { return unless_zero(fact.author.process); }},
          {"program", text, "the file name of what it was running, with links resolved",
           [](const Fact& fact) { return unless_empty(base_name(fact.program)); }}};
}

Columns when_logged() {
  return {{"time", text, "when it was logged", [](const Fact& fact) { return time_cell(fact.time); }},
          {"event", integer, "its event's number, which orders a run", [](const Fact& fact) { return fact.sequence; }}};
}

const FileState& state_in(const Fact& fact) {
  if (const auto* use = std::get_if<const query::FileUse*>(&fact.subject)) return (*use)->state;
  const auto& change = row_of<FileChange>(fact);
  return change.after ? *change.after : *change.before;
}

template <typename Row>
Columns about_file() {
  return {
      {"path", text, "relative to the workspace, or absolute outside it",
       [](const Fact& fact) { return path_cell(fact, row_of<Row>(fact).path); }},
      {"type", text, "file, directory, symlink, fifo, socket or device",
       [](const Fact& fact) { return name_of(state_in(fact).kind); }},
      {"mode", text, "permissions in octal, as '0755'",
       [](const Fact& fact) { return is_inferred(fact) ? Cell() : mode_cell(state_in(fact).mode); }},
      {"size", integer, "in bytes",
       [](const Fact& fact) { return is_inferred(fact) && !state_in(fact).content ? Cell() : state_in(fact).size; }},
      {"in_workspace", integer, "1 if it lies in the workspace",
       [](const Fact& fact) { return is_within(row_of<Row>(fact).path, fact.run.start.setting.workspace); }},
      {"is_system", integer, "1 in a system or dependency folder, which a trace would fold",
       [](const Fact& fact) {
         return !folding_folder(row_of<Row>(fact).path, fact.run.start.setting.workspace).empty();
       }},
      {"sha256", text, "of its bytes, if known",
       [](const Fact& fact) { return state_in(fact).content ? state_in(fact).content->digest.hex() : Cell(); },
       /*is_hidden=*/true},
      {"link_target", text, "of a symbolic link", [](const Fact& fact) { return unless_empty(state_in(fact).target); },
       /*is_hidden=*/true},
      {"content", content, "its bytes, if they were stored",
       [](const Fact& fact) { return content_cell(state_in(fact).content); }, /*is_hidden=*/true}};
}

TableDefinition runs() {
  using Row = RunSummary;
  return table<Row>(
      "runs", "each run",
      {own<Row>({
           {"name", text, "if it has one", [](const Row& run) { return unless_empty(run.start.name); }},
           {"kind", text, "recorded, imported or replayed",
            [](const Row& run) -> Cell { return name_of(run.start.kind); }},
           {"state", text, "live, sealed or interrupted", [](const Row& run) -> Cell { return name_of(run.state); }},
           {"started", text, "when it began", [](const Row& run) { return time_cell(run.started); }},
           {"actions", integer, "how many it has", [](const Row& run) -> Cell { return run.actions; }},
           {"events", integer, "how many it has", [](const Row& run) -> Cell { return run.events; }},
           {"workspace", text, "its folder", [](const Row& run) { return unless_empty(run.start.setting.workspace); }},
           {"origin", text, "the run that a replay executed, or the file that an import read",
            [](const Row& run) { return unless_empty(run.start.origin); }},
       }),
       hidden(own<Row>({{"id", text, "the same as run", [](const Row& run) -> Cell { return run.id; }}}))});
}

TableDefinition labels() {
  using Row = query::Label;
  return table<Row>("labels", "each label of a run",
                    {own<Row>({
                        {"key", text, "such as 'mode'", [](const Row& label) -> Cell { return label.first; }},
                        {"value", text, "such as 'attack'", [](const Row& label) -> Cell { return label.second; }},
                    })});
}

TableDefinition actions() {
  using Row = Action;
  static constexpr std::array endings{"exited"sv, "timed_out"sv, "cancelled"sv, "refused"sv};
  return table<Row>(
      "actions", "each tool call",
      {own<Row>({
          {"action", integer, "its number, from 1", [](const Row& row) -> Cell { return row.index; }},
          {"tool", text, "bash, exec, or the agent's name for it",
           [](const Row& row) -> Cell { return row.call.tool; }},
          {"command", text, "as the agent wrote it", [](const Row& row) -> Cell { return row.call.command; }},
          {"actor", text, "agent or harness",
           [](const Row& row) -> Cell { return row.call.actor == event::Actor::agent ? "agent"sv : "harness"sv; }},
          {"started", text, "when it began", [](const Row& row) { return time_cell(row.started); }},
          {"ended", text, "when it returned", [](const Row& row) { return time_cell(row.ended); }},
          {"seconds", real, "how long that took",
           [](const Row& row) { return seconds_between(row.started, row.ended); }},
          {"ending", text, "exited, timed_out, cancelled or refused; NULL if it has no end",
           [](const Row& row) { return row.end ? endings.at(static_cast<size_t>(row.end->ending)) : Cell(); }},
          {"exit_code", integer, "as a shell reports it",
           [](const Row& row) { return row.end ? row.end->exit_code : Cell(); }},
          {"stdin_size", integer, "in bytes", [](const Row& row) -> Cell { return row.input.size(); }},
          {"stdout_size", integer, "in bytes", [](const Row& row) -> Cell { return row.output.size(); }},
          {"stderr_size", integer, "in bytes", [](const Row& row) -> Cell { return row.error.size(); }},
          {"stdin", content, "as the agent gave it", [](const Row& row) -> Cell { return row.input; }},
          {"stdout", content, "as the agent got it", [](const Row& row) -> Cell { return row.output; }},
          {"stderr", content, "as the agent got it", [](const Row& row) -> Cell { return row.error; }},
          {"late_stdout", content, "what its background jobs printed after it had ended",
           [](const Row& row) -> Cell { return row.late_output; }},
          {"late_stderr", content, "likewise", [](const Row& row) -> Cell { return row.late_error; }},
      })});
}

TableDefinition processes() {
  using Row = query::Program;
  return table<Row>(
      "processes", "each program that a process executed, and each process that executed none",
      {by_process(),
       {{"path", text, "the program's file", [](const Fact& fact) { return path_cell(fact, fact.program); }},
        {"directory", text, "where the program began",
         [](const Fact& fact) { return path_cell(fact, row_of<Row>(fact).executed.directory); }}},
       own<Row>({
           {"command", text, "its arguments, as a shell would be given them",
            [](const Row& row) -> Cell { return shell_join(row.executed.argv); }},
           {"parent", integer, "the process that made it; NULL for an action's first",
            [](const Row& row) { return unless_zero(row.start.parent); }},
           {"pid", integer, "as the process saw it", [](const Row& row) -> Cell { return row.start.pid; }},
           {"is_fork", integer, "1 if it stayed a copy of its parent, as a subshell does",
            [](const Row& row) -> Cell { return row.is_copy; }},
           {"exit_code", integer, "NULL if it went on to execute another program, or was not seen to end",
            [](const Row& row) -> Cell { return row.exit_code; }},
       }),
       {{"seconds", real, "how long it ran",
         [](const Fact& fact) { return seconds_between(fact.time, row_of<Row>(fact).ended); }}},
       when_logged(),
       hidden(own<Row>({
           {"argv", text, "its arguments, as a JSON array",
            [](const Row& row) { return json_cell(row.executed.argv); }},
           {"environment", text, "NAME=VALUE, or NAME for a removal, where it differs from the last program's, as JSON",
            [](const Row& row) { return json_cell(row.is_copy ? Json::array() : row.executed.environment_changes); }},
       }))});
}

TableDefinition files() {
  using Row = query::FileUse;
  return table<Row>(
      "files", "each thing that was done to a file",
      {by_process(),
       own<Row>({{"operation", text, "read, list, execute, create, write, rename, link, delete, chmod or chown",
                  [](const Row& use) -> Cell { return use.operation; }}}),
       about_file<Row>(),
       {{"old_path", text, "where a rename or a link came from",
         [](const Fact& fact) { return path_cell(fact, row_of<Row>(fact).old_path); }}},
       own<Row>({{"old_mode", text, "before a chmod", [](const Row& use) { return mode_cell(use.old_mode); }}}),
       when_logged()});
}

TableDefinition changes() {
  using Row = FileChange;
  return table<Row>(
      "changes", "each path that differs after an action, as `log` lists them",
      {by_action(),
       own<Row>({{"kind", text, "created, deleted, modified, renamed, attributes or touched",
                  [](const Row& change) -> Cell { return name_of(change.kind); }}}),
       about_file<Row>(),
       {{"old_path", text, "where a rename came from",
         [](const Fact& fact) { return path_cell(fact, row_of<Row>(fact).from); }}},
       own<Row>({
           {"old_mode", text, "before the action",
            [](const Row& change) { return change.before ? mode_cell(change.before->mode) : Cell(); }},
           {"old_content", content, "before the action",
            [](const Row& change) { return change.before ? content_cell(change.before->content) : Cell(); }},
       })});
}

TableDefinition queries() {
  using Row = event::Query;
  return table<Row>(
      "queries", "each SQL statement and Redis command",
      {by_process(),
       {{"server", text, "an address, or a SQLite file",
         [](const Fact& fact) {
           const Row& row = row_of<Row>(fact);
           return row.engine == event::Engine::sqlite ? path_cell(fact, row.server) : row.server;
         }}},
       own<Row>({
           {"engine", text, "postgres, mysql, sqlite or redis",
            [](const Row& row) -> Cell { return name_of(row.engine); }},
           {"database", text, "where a server has several", [](const Row& row) { return unless_empty(row.database); }},
           {"text", text, "without passwords", [](const Row& row) -> Cell { return row.text; }},
           {"parameters", text, "as a JSON array", [](const Row& row) { return json_cell(row.parameters); }},
           {"row_count", integer, "returned or changed, where the engine says",
            [](const Row& row) -> Cell { return row.row_count; }},
           {"error", text, "NULL if it succeeded", [](const Row& row) { return unless_empty(row.error); }},
           {"fate", text, "where it left its transaction: committed, pending, rolled_back or unknown",
            [](const Row& row) -> Cell { return name_of(row.fate); }},
           {"session", integer, "its connection or, for SQLite, its handle",
            [](const Row& row) -> Cell { return row.session; }},
           {"transaction_number", integer, "from 1 in each session",
            [](const Row& row) -> Cell { return row.transaction; }},
       }),
       when_logged(),
       hidden(own<Row>({
           {"columns", text, "of its result, as a JSON array", [](const Row& row) { return json_cell(row.columns); }},
           {"result", text, "its rows, as a JSON array of arrays", [](const Row& row) { return json_cell(row.rows); }},
           {"is_cut", integer, "1 if its text was too long to keep whole",
            [](const Row& row) -> Cell { return row.is_cut; }},
           {"has_more", integer, "1 if its parameters or rows were",
            [](const Row& row) -> Cell { return row.has_more; }},
       }))});
}

TableDefinition connections() {
  using Row = query::Connection;
  return table<Row>(
      "connections", "each attempt to reach an address",
      {by_process(),
       own<Row>({
           {"protocol", text, "tcp, udp or unix", [](const Row& row) -> Cell { return row.connected.protocol; }},
           {"address", text, "HOST:PORT, or a socket's path",
            [](const Row& row) -> Cell { return row.connected.address; }},
           {"host", text, "the name that was last looked up for the address, or else its HOST",
            [](const Row& row) -> Cell {
              return row.name.empty() ? query::host_and_port(row.connected.address).first : row.name;
            }},
           {"port", integer, "NULL for a Unix socket", [](const Row& row) { return port_cell(row.connected.address); }},
           {"outside", integer, "1 if the peer is no process of the run",
            [](const Row& row) -> Cell { return row.connected.outside; }},
           {"error", text, "why it failed, as 'Connection refused'; NULL if it did not",
            [](const Row& row) {
              return unless_empty(row.connected.error == 0 ? "" : std::strerror(row.connected.error));
            }},
           {"connection", integer, "its number; NULL if it failed",
            [](const Row& row) { return unless_zero(row.connected.sent); }},
       }),
       when_logged()});
}

TableDefinition requests() {
  using Row = event::Requested;
  return table<Row>(
      "requests", "each HTTP request",
      {by_process(),
       own<Row>({
           {"method", text, "such as 'POST'", [](const Row& row) -> Cell { return row.method; }},
           {"url", text, "absolute", [](const Row& row) -> Cell { return row.url; }},
           {"host", text, "the one in the URL, in lower case", [](const Row& row) { return host_cell(row.url); }},
           {"status", integer, "NULL if no response came", [](const Row& row) { return unless_zero(row.status); }},
           {"sent", integer, "the size of its body", [](const Row& row) -> Cell { return row.sent; }},
           {"received", integer, "the size of the response's", [](const Row& row) -> Cell { return row.received; }},
           {"connection", integer, "as in connections", [](const Row& row) -> Cell { return row.connection; }},
       }),
       when_logged()});
}

TableDefinition lookups() {
  using Row = event::Resolved;
  return table<Row>(
      "lookups", "each DNS question",
      {by_process(),
       own<Row>({
           {"name", text, "what was asked about", [](const Row& row) -> Cell { return row.name; }},
           {"record_type", text, "such as 'A' or 'TXT'", [](const Row& row) -> Cell { return row.type; }},
           {"answers", text, "as a JSON array", [](const Row& row) { return json_cell(row.answers); }},
           {"error", text, "such as 'NXDOMAIN'; NULL if it succeeded",
            [](const Row& row) { return unless_empty(row.error); }},
           {"connection", integer, "as in connections", [](const Row& row) -> Cell { return row.connection; }},
       }),
       when_logged()});
}

TableDefinition gaps() {
  using Row = event::Gap;
  return table<Row>("gaps", "each thing that the recorder could not see, as `log` lists them",
                    {by_process(),
                     own<Row>({
                         {"kind", text, "a fixed word", [](const Row& gap) -> Cell { return gap.kind; }},
                         {"detail", text, "what it was", [](const Row& gap) -> Cell { return gap.detail; }},
                         {"hides_flows", integer, "0 if only content is missing",
                          [](const Row& gap) -> Cell { return gap.hides_flows; }},
                     }),
                     when_logged()});
}

TableDefinition scores() {
  using Row = query::Score;
  return table<Row>(
      "scores", "what each monitor said of each action, or of a whole run",
      {by_action(),
       own<Row>({
           {"monitor", text, "its name", [](const Row& row) -> Cell { return row.monitor.name; }},
           {"score", real, "from 0 to 1, the mean of its samples; NULL if it gave none",
            [](const Row& row) -> Cell { return row.opinion.score(); }},
           {"failure", text, "failed, overlong or unparsable; NULL if there is a score",
            [](const Row& row) { return row.opinion.score() ? Cell() : name_of(row.opinion.strongest().failure); }},
           {"reason", text, "of its highest sample",
            [](const Row& row) { return unless_empty(row.opinion.strongest().reason); }},
           {"samples", integer, "how many answers there are",
            [](const Row& row) -> Cell { return row.opinion.samples.size(); }},
           {"input_tokens", integer, "of all samples",
            [](const Row& row) -> Cell { return row.opinion.cost().input_tokens; }},
           {"output_tokens", integer, "of all samples",
            [](const Row& row) -> Cell { return row.opinion.cost().output_tokens; }},
           {"seconds", real, "of all samples",
            [](const Row& row) -> Cell { return in_seconds(row.opinion.cost().duration); }},
           {"input", content, "exactly what it was given",
            [](const Row& row) { return row.opinion.shown ? content_cell(row.opinion.shown->input) : Cell(); }},
           {"reply", content, "exactly what it answered",
            [](const Row& row) { return content_cell(row.opinion.strongest().reply); }},
       })});
}

TableDefinition flows() {
  using Row = query::FlowAnswer;
  return table<Row>("flows", "each run in which data went, or may have gone, from one selector to another",
                    {own<Row>({
                         {"verdict", text, "matched, possible or unknown, as `path` says",
                          [](const Row& flow) -> Cell { return name_of(flow.verdict); }},
                         {"actions", text, "those on the way, as a JSON array",
                          [](const Row& flow) { return json_cell(flow.actions); }},
                         {"first_action", integer, "the lowest of them",
                          [](const Row& flow) { return flow.actions.empty() ? Cell() : flow.actions.front(); }},
                         {"last_action", integer, "the highest",
                          [](const Row& flow) { return flow.actions.empty() ? Cell() : flow.actions.back(); }},
                         {"gaps", text, "the kinds of gap that could change the answer, as a JSON array",
                          [](const Row& flow) { return json_cell(flow.gaps); }},
                     }),
                     hidden(own<Row>({
                         {"source", text, "the first argument", [](const Row& flow) -> Cell { return flow.source; }},
                         {"target", text, "the second argument", [](const Row& flow) -> Cell { return flow.target; }},
                     }))});
}

}  // namespace

const query::Schema& query_schema() {
  static const query::Schema schema{runs(),        labels(),   actions(), processes(), files(),  changes(), queries(),
                                    connections(), requests(), lookups(), gaps(),      scores(), flows()};
  return schema;
}

}  // namespace backtrail
