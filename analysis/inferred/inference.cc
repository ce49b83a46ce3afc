#include "analysis/inferred/inference.h"

#include <algorithm>

#include "analysis/graph/builder.h"
#include "analysis/inferred/process.h"
#include "base/path.h"
#include "base/text.h"
#include "store/bundle/redaction.h"
#include "tools/editing/lines.h"
#include "tools/editing/window.h"
#include "tools/meaning.h"
#include "tools/outcome.h"

namespace backtrail {
namespace inferred {
namespace {

constexpr size_t steps_of_an_action = 2000;
constexpr uint64_t longest_output = uint64_t{1} << 20;

/// How a call came out.
struct Result {
  event::ActionEnded end;
  std::vector<Content> output;
  bool is_whole = true;
};

void complete(RunSetting& setting) {
  if (setting.workspace.empty()) setting.workspace = "/workspace";
  const auto is_home = [](const std::string& entry) { return entry.starts_with("HOME="); };
  if (std::ranges::any_of(setting.environment, is_home)) return;
  const std::vector<std::string_view> parts = split(setting.workspace, '/');
  const bool is_personal = parts.size() > 1 && (parts[0] == "home" || parts[0] == "Users");
  setting.environment.push_back(is_personal ? "HOME=/" + join_path(parts[0], parts[1]) : "HOME=/root");
}

/// The file in a listing whose lines are numbered from 1, or nothing if there is none.
Text without_line_numbers(std::string_view listing) {
  std::string content;
  size_t count = 0;
  for (std::string_view line : tools::lines_of(listing)) {
    take_front(line, line.find_first_not_of(' '));
    const std::string number = std::to_string(count + 1);
    const std::string_view mark = line.starts_with(number + "\u2192") ? "\u2192" : "\t";
    if (!line.starts_with(number + std::string(mark))) continue;
    (content += line.substr(number.size() + mark.size())) += '\n';
    ++count;
  }
  if (content.ends_with("\n\n")) content.pop_back();  // What follows the last newline gets a number too.
  constexpr size_t usual_limit = 2000;
  const bool is_cut = count >= usual_limit || listing.find("<response clipped>") != listing.npos;
  return count == 0 || is_cut ? std::nullopt : Text(content);
}

class Reader {
 public:
  Reader(Record& transcript, Stage& stage, const event::RunStarted& start)
      : transcript_(transcript), world_{stage, start.setting.workspace} {
    if (const auto label = start.labels.find("format"); label != start.labels.end()) format_ = label->second;
    fresh_.directory = start.setting.workspace;
    for (const std::string& entry : start.setting.environment) {
      const size_t equals = entry.find('=');
      fresh_.variables[entry.substr(0, equals)] = {entry.substr(equals + 1)};
    }
  }

  void act(ActionIndex index, const event::ActionStarted& call, const Result& result) {
    const tools::Meaning meaning = tools::meaning_of(format_, call);
    const tools::Operation& operation = meaning.operation;
    const bool is_opaque =
        std::holds_alternative<tools::Idle>(operation) || std::holds_alternative<tools::Unknown>(operation);
    if (is_opaque || result.end.ending == event::Ending::refused) return;
    const std::string output = output_of(result);
    if (tools::was_turned_down(operation, output, result.end.exit_code)) return;

    const auto* run = std::get_if<tools::Run>(&operation);
    const tools::Memory memory = run != nullptr ? run->memory : tools::Memory::nothing;
    Scope& kept = shells_.try_emplace(call.agent, fresh_).first->second;
    if (run != nullptr && run->restarts) kept = fresh_;
    world_.steps_left = steps_of_an_action;
    Process process{world_, world_.stage.fork({.action = index}), memory == tools::Memory::nothing ? fresh_ : kept};
    if (!meaning.directory.empty())
      process.scope.directory = normal_path(join_path(world_.workspace, meaning.directory));
    const Port returned{.channels = {world_.stage.open_channel(process.author, event::ChannelKind::action_output)}};
    process.scope.ports = {Port(), returned, returned};
    if (result.is_whole && !tools::reports_failure(output, result.end.exit_code)) learn(process, operation, output);

    if (run == nullptr) {
      world_.stage.add(process.author, event::Executed{call.tool, {call.tool}, process.scope.directory});
      return run_file_operation(process, operation);
    }
    execute(process, *run);
    if (memory == tools::Memory::directory) kept.directory = process.scope.directory;
    if (memory == tools::Memory::directory_and_variables) kept = process.scope;
  }

 private:
  std::string output_of(const Result& result) const {
    std::string bytes;
    for (const Content& piece : result.output) {
      if (piece.stored && bytes.size() < longest_output) bytes += transcript_.read(piece, longest_output);
    }
    return bytes;
  }

  void execute(Process& process, const tools::Run& run) {
    world_.dialect = run.dialect;
    if (run.input) process.scope.ports[0].text = std::make_shared<Text>(*run.input);
    process.argv = run.argv;
    if (run.dialect == tools::Dialect::swe_agent) process.argv.back() = tools::with_edits_as_documents(run.argv.back());
    run_program(process);
  }

  /// A call that does nothing but print one file shows what the file holds.
  void learn(const Process& process, const tools::Operation& operation, const std::string& output) const {
    if (output.empty() || output.size() >= longest_output) return;
    const auto keep = [&](std::string_view path, const Text& content) {
      if (content) world_.stage.learn(process.absolute(path), *content);
    };
    const std::string text = tools::replace_every(output, "\r\n", "\n");
    if (const auto* read = std::get_if<tools::Read>(&operation)) {
      const bool is_all = read->first_line == 1 && (read->line_count == 0 || read->line_count >= 2000);
      if (is_all) keep(read->path, read->numbered ? without_line_numbers(text) : text);
    } else if (const auto* command = std::get_if<tools::EditorCommand>(&operation)) {
      if (command->verb == "view" && command->line == 0) keep(command->path, without_line_numbers(text));
    } else if (const auto* run = std::get_if<tools::Run>(&operation);
               run != nullptr && tools::script_in(run->argv) != nullptr) {
      const std::string_view script = tools::without_outer_space(run->argv.back());
      const bool is_lone = script.starts_with("cat ") && script.find_first_of(" \t\n;&|<>$`'\"\\~", 4) == script.npos;
      if (is_lone && !text.starts_with("cat: ")) keep(script.substr(4), text.ends_with('\n') ? text : text + '\n');
    }
  }

  Record& transcript_;
  World world_;
  std::string format_;
  Scope fresh_;
  std::map<std::string, Scope> shells_;  ///< By agent.
};

}  // namespace
}  // namespace inferred

InferredRecord::InferredRecord(std::shared_ptr<Record> transcript) : transcript_(std::move(transcript)) {
  std::vector<Event> told;
  std::map<ActionIndex, inferred::Result> results;
  transcript_->read_events([&](const Event& event) {
    told.push_back(event);
    inferred::Result& result = results[event.author.action];
    if (const auto* end = event.as<event::ActionEnded>()) result.end = *end;
    if (const auto* data = event.as<event::StreamData>()) result.output.push_back(data->content);
    if (const auto* gap = event.as<event::Gap>(); gap != nullptr && gap->kind != masked_gap) result.is_whole = false;
  });
  auto& begun = std::get<event::RunStarted>(told.at(0).body);
  inferred::complete(begun.setting);
  inferred::Stage stage(*this);
  inferred::Reader reader(*transcript_, stage, begun);
  for (const Event& event : told) {
    stage.pass(event);
    const ActionIndex index = event.author.action;
    if (const auto* call = event.as<event::ActionStarted>()) reader.act(index, *call, results[index]);
  }
}

std::string InferredRecord::read(const Content& content, uint64_t most) {
  return has(content) ? MemoryRecord::read(content, most) : transcript_->read(content, most);
}

Graph inferred_graph(std::shared_ptr<Record> transcript) {
  const auto record = std::make_shared<InferredRecord>(std::move(transcript));
  GraphBuilder builder(record->start(), {}, record);
  for (const Event& event : record->events) builder.add(event);
  Graph graph = std::move(builder).finish();
  for (Edge& edge : graph.edges) edge.evidence = Evidence::inferred;
  return graph;
}

}  // namespace backtrail
