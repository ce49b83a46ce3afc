#include "recorder/gates/flow_gate.h"

#include <algorithm>
#include <csignal>

#include "base/path.h"
#include "store/file_state.h"

namespace backtrail::recorder::gates {
namespace {

std::string label_of(const Cell& cell) {
  return "db:" + cell.table + (cell.column.empty() || cell.column == "*" ? "" : '.' + cell.column);
}

}  // namespace

using policy::Answer;

FlowGate::FlowGate(policy::Gate& gate, FlowTracker& tracker, const FileLedger& files, const RunSetting& setting)
    : gate_(gate),
      tracker_(tracker),
      files_(files),
      setting_(setting),
      sources_(gate.policy(), &policy::Rule::from, setting),
      sinks_(gate.policy(), &policy::Rule::to, setting) {
  tracker.set_observer(&taint_);
}

Answer FlowGate::ask_to_open(Process& process, ObjectId file, const std::string& path, OpenMode mode) {
  if (taint_.is_own_state(process.author, path)) return {};
  if (mode.reads && tracker_.is_being_written(file)) taint_.catch_up();
  Marks marks = mode.reads ? taint_.of_file(file, path) : Marks();
  const bool may_matter = !taint_.is_clean() && (mode.writes || tracker_.is_being_written(file));
  if (marks.empty() && !may_matter) return {};
  if (!marks.empty()) tracker_.checkpoint(process);  // What it wrote before now is clean.
  Prospect prospect{.new_file = path};
  if (mode.reads) prospect.reaches.push_back({&process, process.author, {file}, false});
  if (mode.writes) prospect.reaches.push_back({&process, process.author, {file}, true});
  prospect.seeds.carriers[{file}] = std::move(marks);
  return ask_about(process.author, prospect);
}

Answer FlowGate::ask_to_name(Author author, const std::vector<Naming>& namings) {
  const auto is_into_sink = [&](const Naming& naming) { return !sinks_.of_file({naming.to}).empty(); };
  return std::ranges::any_of(namings, is_into_sink) ? ask_about(author, {.namings = namings}) : Answer{};
}

Answer FlowGate::ask_to_send(Author author, const std::shared_ptr<Channel>& channel,
                             const policy::attempt::Connection& connection) {
  if (taint_.is_clean() || !sinks_.has_peers()) return {};
  taint_.catch_up();
  Marks marks = channel ? taint_.of(Carrier{.channel = channel}) : taint_.of(author);
  std::erase_if(marks, [&](const Mark& mark) { return mark.server == connection.address; });
  if (marks.empty()) return {};
  std::vector<Leak> leaks;
  const bool has_name = !connection.names.empty() && !connection.names[0].starts_with("localhost:");
  add_leaks(leaks, author, marks, sinks_.of_peer(connection),
            "net:" + (has_name ? connection.names[0] : connection.address));
  return judge(author, leaks);
}

Answer FlowGate::ask_to_run(const Client& client, const std::vector<Move>& moves) {
  const Author& author = client.author;
  taint_.catch_up();
  const Marks given = client.way.sink ? taint_.of(Carrier{.channel = client.way.sink}) : taint_.of(author);
  for (const Move& move : moves) {
    Marks read;
    for (const Cell& cell : move.reads) add_marks(read, of_cell(cell, client.server), author.action);
    Marks written = read;
    if (move.from_client) add_marks(written, given, author.action);
    std::erase_if(written, [&](const Mark& mark) { return !mark.counts_for(author.action); });
    for (Mark& mark : written) mark.errand.reset();  // A table is no channel of a resident's.
    if (written.empty()) continue;
    std::vector<Leak> leaks;
    for (const Cell& cell : move.writes) add_leaks(leaks, author, written, sinks_.of_cell(cell), label_of(cell));
    if (Answer answer = judge(author, leaks); answer.kind != Answer::Kind::allow) return answer;
    if (move.to_client && !read.empty()) {
      if (client.way.source && author.action == 0) {
        for (Mark& mark : read) mark.errand = 0;  // It is no call's result.
      }
      Prospect prospect;
      (client.way.source ? prospect.seeds.carriers[{.channel = client.way.source}] : prospect.seeds.of(author)) = read;
      if (Answer answer = ask_about(author, prospect); answer.kind != Answer::Kind::allow) return answer;
      taint_.mark(prospect.seeds);
    }
    for (const Cell& cell : move.writes) add_marks(tables_[cell.table][cell.column], written);
  }
  return {};
}

Marks FlowGate::of_cell(const Cell& cell, const std::string& server) const {
  Marks marks;
  if (Selectors selectors = sources_.of_cell(cell); !selectors.empty()) {
    std::string source = cell.table == "*" ? selectors[0] : label_of(cell);
    marks.push_back({std::move(selectors), std::move(source), server});
  }
  const auto add_table = [&](const std::map<std::string, Marks>& columns, const std::string& wanted) {
    for (const auto& [column, held] : columns) {
      if (column == wanted || column == "*" || wanted == "*") add_marks(marks, held);
    }
  };
  if (cell.table == "*") {
    for (const auto& [table, columns] : tables_) add_table(columns, "*");
  }
  for (const std::string& table : {cell.table, std::string("*")}) {
    if (const auto found = tables_.find(table); found != tables_.end()) add_table(found->second, cell.column);
  }
  return marks;
}

void FlowGate::study(Author reader, const Location& place, Analyst& analyst) {
  constexpr uint64_t largest = 64 << 10;
  Selectors selectors = place.state->size <= largest ? sources_.of_file({place.path}) : Selectors();
  if (selectors.empty() || !studied_.emplace(place.path, place.state->changed).second) return;
  const Fd file = reopen_for_reading(place.pin().get());
  std::string text(place.state->size, '\0');
  text.resize(file ? read_fully(file.get(), text) : 0);
  Marks marks;
  add_marks(marks, {{std::move(selectors), std::string(relative_path(place.path, setting_.workspace))}}, reader.action);
  taint_.note_keys(analyst.keys_in(text), marks);
}

void FlowGate::review(Process& process) {
  if (!taint_.has_gained(process) || taint_.is_clean()) return;
  if (ask_about(process.author, {}).kind == Answer::Kind::allow) return;
  taint_.disregard(process);
  ::kill(process.pid, SIGKILL);
}

// The tracker may list holds that have since been closed, and it takes a look at each process to know.
Answer FlowGate::ask_about(Author author, const Prospect& prospect) {
  if (!sinks_.has_files() || leaks_in(author, prospect).empty()) return {};
  tracker_.verify_all();
  return judge(author, leaks_in(author, prospect));
}

std::vector<FlowGate::Leak> FlowGate::leaks_in(Author author, const Prospect& prospect) {
  taint_.catch_up();
  std::vector<Reach> reaches = taint_.reaches();
  reaches.insert(reaches.end(), prospect.reaches.begin(), prospect.reaches.end());
  Stains stains = taint_.foresee(reaches, prospect.seeds);
  std::vector<Leak> leaks;
  const auto add = [&](Author writer, const Marks& marks, const std::string& path) {
    if (marks.empty() || taint_.is_own_state(writer, path)) return;
    add_leaks(leaks, writer, marks, sinks_.of_file({path}), std::string(relative_path(path, setting_.workspace)));
  };
  for (const Reach& reach : reaches) {
    if (!reach.writes || reach.carrier.channel) continue;
    const FileTree::File* file = files_.tree().find(reach.carrier.file);
    for (const std::string& name : file != nullptr ? file->names : std::vector{prospect.new_file}) {
      add(reach.author, stains.of(reach.author), name);
    }
  }
  for (const Naming& naming : prospect.namings) {
    Marks marks = taint_.of_file(naming.file, naming.from);
    add_marks(marks, stains.carriers[{naming.file}]);
    add(author, marks, naming.to);
  }
  return leaks;
}

void FlowGate::add_leaks(std::vector<Leak>& leaks, Author author, const Marks& marks, const Selectors& to,
                         const std::string& sink) const {
  Marks carried;
  if (!to.empty()) add_marks(carried, marks, author.action);
  for (Mark& mark : carried) {
    if (!mark.counts_for(author.action) || allowed_.contains({author.action, mark.selectors, sink})) continue;
    if (author.action == 0) mark.actions.push_back(0);
    leaks.push_back({std::move(mark), to, sink, author.action});
  }
}

Answer FlowGate::judge(Author author, const std::vector<Leak>& leaks) {
  for (const auto& [mark, to, sink, writer] : leaks) {
    if (allowed_.contains({writer, mark.selectors, sink})) continue;
    Answer answer = gate_.ask(author, policy::attempt::Flow{mark.selectors, to, mark.source, sink, mark.actions});
    if (answer.kind != Answer::Kind::allow) return answer;
    allowed_.emplace(writer, mark.selectors, sink);
  }
  return {};
}

}  // namespace backtrail::recorder::gates
