// What an agent typed or wrote, as tools and analysis take it apart.
#include <algorithm>
#include <memory>

#include "analysis/content/passwords.h"
#include "analysis/content/retyping.h"
#include "analysis/content/views.h"
#include "analysis/deeds/deeds.h"
#include "analysis/graph/builder.h"
#include "analysis/graph/selector.h"
#include "analysis/graph/trace.h"
#include "analysis/inferred/inference.h"
#include "analysis/lineage/reader.h"
#include "analysis/rules/expression.h"
#include "base/base64.h"
#include "base/path.h"
#include "base/text.h"
#include "store/bundle/secrets.h"
#include "store/format/codec.h"
#include "store/format/compression.h"
#include "tests/fuzz/target.h"
#include "tools/editing/patch.h"
#include "tools/editing/window.h"
#include "tools/invocation.h"
#include "tools/meaning.h"

namespace backtrail::fuzz {
namespace {

/// A transcript's format, a tool's name and its arguments.
void check_tool_call(std::string_view input) {
  const Inputs parts = parts_of(input, 3);
  const tools::Operation operation = tools::meaning_of(parts[0], {.tool = parts[1], .arguments = parts[2]}).operation;
  tools::readable_form(parts[0], parts[1], parts[2]);
  if (tools::obstacle_to(operation).empty()) expect(!tools::invoke(operation).call.argv.empty(), "it has a program");
}

/// A patch and a file.
void check_patch(std::string_view input) {
  const Inputs parts = parts_of(input, 2);
  for (const tools::FilePatch& patch : tools::parse_patch(parts[0])) tools::apply_hunks(parts[1], patch);
}

/// A file, and then the words of a command.
void check_editor(std::string_view input) {
  const Inputs parts = parts_of(input);
  const tools::EditorCommand command = tools::parse_editor_command(std::span(parts).subspan(1));
  if (command.verb == "str_replace" || command.verb == "insert") tools::apply_editor_command(parts[0], command);
}

/// A file, the old text and the new.
void check_replacement(std::string_view input) {
  const Inputs parts = parts_of(input, 3);
  tools::apply_replacements(parts[0], {{parts[1], parts[2], parts.size() > 3}});
}

/// A file, and then the words of a command.
void check_window(std::string_view input) {
  const Inputs parts = parts_of(input, 2);
  tools::with_edits_as_documents(parts[0]);
  tools::Window window(parts[0], 1, 3);
  const std::span<const std::string> words = std::span(parts).subspan(2);
  parts[1] == "insert" ? window.insert(words) : window.edit(words, "input\n");
  window.scroll(2);
  window.show("file");
  expect(window.top() >= 0, "the window stays in the file");
}

Graph graph_of_scripts(const Inputs& scripts) {
  const auto record = std::make_shared<MemoryRecord>();
  const auto add = [&](ActionIndex action, EventBody body) {
    record->events.push_back({.sequence = record->events.size(), .author = {action}, .body = std::move(body)});
  };
  add(0, event::RunStarted{.kind = RunKind::imported, .setting = {.environment = {"TOKEN=secret"}}});
  ActionIndex action = 0;
  for (const std::string& script : scripts) {
    add(++action, event::ActionStarted{.tool = "bash", .command = script});
    add(action, event::ActionEnded{.exit_code = 0});
  }
  add(0, event::RunEnded{});
  return inferred_graph(record);
}

void expect_sound(const Graph& graph) {
  for (const Edge& edge : graph.edges) {
    expect(edge.from < graph.nodes.size() && edge.to < graph.nodes.size(), "edges join nodes");
  }
}

/// A script for each action. They are acted out on an imagined machine, and nothing is executed.
void check_shell(std::string_view input) { expect_sound(graph_of_scripts(parts_of(input))); }

void check_selector(std::string_view input) {
  if (input.find("value:") != std::string_view::npos) return;  // It names a file to read.
  static const Graph graph =
      graph_of_scripts({"printf 'a\\nb\\n' > notes; cp notes copy; ln -s copy link",
                        "psql -c 'insert into users (name) values (1)'; curl -d @copy example.org"});
  is_bound_to_its_run(graph, input);
  impact(graph, select(graph, input, Role::source));
  why(graph, select(graph, input, Role::target));
}

/// A query for each part, in one session.
template <event::Engine engine>
void check_lineage(std::string_view input) {
  lineage::QueryReader reader;
  lineage::Session session{.dialect = {engine}};
  for (const std::string& text : parts_of(input)) {
    event::Query query{.engine = engine, .text = text};
    if (engine == event::Engine::redis) {
      for (const std::string_view word : split(text, ' ')) query.parameters.emplace_back(word);
    }
    std::vector<lineage::Deed> deeds = lineage::deeds_of(query);
    lineage::add_hidden_deeds(*reader.read(query, session).steps, text, deeds);
  }
  session.undo_to(0);
}

/// The events of a stranger's bundle can say anything, of anything.
void check_forged_run(std::string_view input) {
  const auto record = std::make_shared<MemoryRecord>();
  record->keep("text");
  record->events = decode_batch(compress(input));
  const auto* start = record->events.front().as<event::RunStarted>();
  if (start == nullptr || record->events.front().sequence != 0) return;  // The bundle's reader refuses it.
  GraphBuilder builder(*start, {{".", 1, {.kind = FileKind::directory}}, {"key", 2}}, record);
  for (const Event& event : record->events) builder.add(event);
  Graph graph = std::move(builder).finish();
  add_retyping(graph);
  expect_sound(graph);
  impact(graph, select(graph, "file:/**", Role::source));
}

void check_content(std::string_view input) {
  size_t plain = 0;
  for_each_view(input, Side::downstream, [&](const View& view) { plain += view.bytes == input ? 1 : 0; });
  expect(plain > 0 || input.size() < 64, "one view is the bytes as they are");
  passwords_in(input);
  find_secrets(input);
}

void check_text(std::string_view input) {
  const auto is_control = [](unsigned char byte) { return byte < ' ' || byte == 0x7f; };
  expect(std::ranges::none_of(printable(input), is_control), "printable text has no control characters");
  expect(from_exact_base64(to_base64(input)) == input, "base64 survives");
  const std::optional<std::string> decoded = from_exact_base64(input);
  expect(!decoded || to_base64(*decoded) == input, "bytes have one spelling in base64");
  expect(normal_path(normal_path(input)) == normal_path(input), "a normal path stays as it is");
}

/// A pattern and a name.
void check_glob(std::string_view input) {
  const Inputs parts = parts_of(input, 2);
  glob_matches(parts[0], parts[1]);
  rules::Expression::path_glob(parts[0]).matches(parts[1]);
  rules::Expression::name_glob(parts[0]).matches(parts[1]);
}

}  // namespace

Targets analysis_targets() {
  using enum Refusal;
  return {
      {"tool-call", by_error, check_tool_call},
      {"patch", by_error, check_patch},
      {"editor", by_error, check_editor},
      {"replacement", by_error, check_replacement},
      {"window", by_error, check_window},
      {"shell", never, check_shell, nullptr, 2},
      {"selector", by_error, check_selector},
      {"postgres-sql", never, check_lineage<event::Engine::postgres>, nullptr, 2},
      {"mysql-sql", never, check_lineage<event::Engine::mysql>, nullptr, 2},
      {"sqlite-sql", never, check_lineage<event::Engine::sqlite>, nullptr, 4},
      {"redis-command", never, check_lineage<event::Engine::redis>},
      {"forged-run", by_error, check_forged_run, [] { return Inputs{packed_sample_batch()}; }},
      {"content", never, check_content, nullptr, 4},
      {"text", never, check_text},
      {"glob", by_error, check_glob},
  };
}

}  // namespace backtrail::fuzz
