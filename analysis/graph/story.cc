#include "analysis/graph/story.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <iterator>
#include <map>
#include <ranges>
#include <set>
#include <tuple>
#include <unordered_map>
#include <unordered_set>

#include "base/path.h"

namespace backtrail {
namespace {

/// A movement, in nodes.
struct Step {
  std::vector<NodeId> inputs;
  std::vector<NodeId> processes;
  std::vector<NodeId> outputs;
  std::vector<NodeId> exchanges;  ///< Statements, and the connections that are not named.
  Sequence complete = 0;
  Evidence evidence = Evidence::observed;
};

bool is_shell(std::string_view program) {
  constexpr std::array<std::string_view, 6> shells{"bash", "dash", "sh", "ash", "zsh", "ksh"};
  return std::ranges::count(shells, program) > 0;
}

bool gives_a_name(Relation relation) { return relation == Relation::rename || relation == Relation::link; }

std::vector<std::string> distinct(std::vector<std::string> names) {
  std::unordered_set<std::string> known;
  std::erase_if(names, [&](const std::string& name) { return !known.insert(name).second; });
  return names;
}

void append(std::vector<NodeId>& nodes, const std::vector<NodeId>& more) {
  nodes.insert(nodes.end(), more.begin(), more.end());
}

/// Joins steps that have the same `key`, which keep the place of the first.
template <typename Key>
void merge_by(std::vector<Step>& steps, Key key) {
  std::map<decltype(key(steps.front())), size_t> places;
  std::vector<Step> merged;
  for (const Step& step : steps) {
    const auto [place, is_new] = places.try_emplace(key(step), merged.size());
    Step& whole = is_new ? merged.emplace_back() : merged[place->second];
    append(whole.inputs, step.inputs);
    append(whole.processes, step.processes);
    append(whole.outputs, step.outputs);
    append(whole.exchanges, step.exchanges);
    whole.evidence = std::max(whole.evidence, step.evidence);
  }
  steps = std::move(merged);
}

class Narrator {
 public:
  Narrator(const Graph& graph, const Trace& trace, Folding folding)
      : graph_(graph), trace_(trace), folding_(folding), scenery_(find_scenery(graph, trace, folding)) {
    for (const Edge& edge : trace.edges) {
      const bool is_issued = edge.relation == Relation::perform && is_statement(edge.to);
      if (carries_data(edge.relation) || is_issued) feeds_[edge.to].push_back(&edge);
      if (is_statement(edge.to) && is_connection(edge.from) && !is_selected(edge.from)) sessions_.insert(edge.from);
      if (is_statement(edge.from) && is_connection(edge.to) && !is_selected(edge.to)) sessions_.insert(edge.to);
    }
    for (const ConnectionNodes& connection : graph.connections) {
      if (!connection.requests.empty())
        requests_[connection.sent] = requests_[connection.received] = &connection.requests;
    }
    find_junctions();
    if (folding == Folding::off) return;
    find_temporary_names();
    find_scratch_files();
  }

  Story tell() {
    std::map<ActionIndex, std::vector<Step>> steps;
    add_writers(steps);
    add_dead_ends(steps);
    add_bare_actions(steps);

    std::multimap<Sequence, Chapter> chapters;
    for (auto& [action, each] : steps) {
      const Sequence complete = std::ranges::max(each, {}, &Step::complete).complete;
      chapters.emplace(complete, Chapter{action, condense(std::move(each))});
    }
    for (const NodeId id : trace_.nodes) {
      const Node& node = graph_.nodes[id];
      if (scenery_[id] && node.kind == NodeKind::file) folded_.insert(node.name);
      if (node.is_outside_change() && node.author.process == 0 && !std::ranges::binary_search(trace_.holders, id))
        chapters.emplace(node.since, Chapter{0, {{.outputs = {label_of(graph_, id)}}}});
    }
    return bind(std::move(chapters));
  }

 private:
  bool is_selected(NodeId id) const { return std::ranges::binary_search(trace_.selected, id); }

  bool is_statement(NodeId id) const { return graph_.nodes[id].kind == NodeKind::statement; }

  bool is_connection(NodeId id) const {
    return graph_.nodes[id].kind == NodeKind::channel || graph_.nodes[id].kind == NodeKind::peer;
  }

  bool is_plumbing(NodeId id) const {
    const NodeKind kind = graph_.nodes[id].kind;
    return kind == NodeKind::process || (kind == NodeKind::channel && !junctions_.contains(id)) ||
           scratch_.contains(id) || sessions_.contains(id) || is_statement(id);
  }

  /// A channel is part of the story if it has a name or joins two actions.
  void find_junctions() {
    std::unordered_map<NodeId, ActionIndex> users;
    for (const Edge& edge : trace_.edges) {
      for (const NodeId id : {edge.from, edge.to}) {
        const Node& node = graph_.nodes[id];
        if (node.kind != NodeKind::channel) continue;
        if (!node.name.empty() || users.try_emplace(id, edge.action).first->second != edge.action)
          junctions_.insert(id);
      }
    }
  }

  /// A file that one action writes and then renames, as `sed -i` does, goes by its final name.
  void find_temporary_names() {
    for (const Edge& edge : trace_.edges) {
      if (!gives_a_name(edge.relation) || edge.action == 0 || is_selected(edge.from)) continue;
      if (std::ranges::any_of(feeds_[edge.from], [&](const Edge* feed) { return feed->action == edge.action; })) {
        later_names_[edge.from] = edge.to;
        quiet_renames_.insert(edge.to);
      }
    }
  }

  /// A file that one action makes, reads back and deletes, as a compiler does, is as good as a pipe.
  void find_scratch_files() {
    std::unordered_set<NodeId> read;
    std::unordered_set<NodeId> shared(trace_.selected.begin(), trace_.selected.end());
    for (const Edge& edge : trace_.edges) {
      if (edge.relation == Relation::read || edge.relation == Relation::load) read.insert(edge.from);
      for (const NodeId id : {edge.from, edge.to}) {
        if (edge.action != 0 && edge.action != graph_.nodes[id].author.action) shared.insert(id);
      }
    }
    const auto maker_of = [&](ObjectId file) { return graph_.nodes[graph_.files.at(file).versions[0]].author.action; };
    std::unordered_set<ObjectId> lasting;
    for (const Naming& naming : graph_.namings) {
      if (!naming.ending || graph_.nodes[*naming.ending].author.action != maker_of(naming.file))
        lasting.insert(naming.file);
    }
    for (const auto& [id, file] : graph_.files) {
      const auto is_in = [&](const std::unordered_set<NodeId>& nodes, const std::vector<NodeId>& versions) {
        return std::ranges::any_of(versions, [&](NodeId version) { return nodes.contains(version); });
      };
      if (maker_of(id) != 0 && !lasting.contains(id) && is_in(read, file.versions) && !is_in(shared, file.versions)) {
        scratch_.insert(file.versions.begin(), file.versions.end());
      }
    }
  }

  /// One step for each process that wrote, renamed or otherwise changed something.
  void add_writers(std::map<ActionIndex, std::vector<Step>>& steps) {
    std::map<std::pair<ProcessId, ActionIndex>, std::vector<const Edge*>> deeds;  // An agent serves many actions.
    for (const Edge& edge : trace_.edges) {
      const bool is_deed = edge.relation == Relation::write || edge.relation == Relation::perform;
      if (is_plumbing(edge.to)) continue;
      if (is_deed) deeds[{graph_.nodes[edge.from].author.process, edge.action}].push_back(&edge);
      if (gives_a_name(edge.relation) && edge.action != 0)
        deeds[{graph_.nodes[edge.to].author.process, edge.action}].push_back(&edge);
      if (edge.relation == Relation::retype && graph_.nodes[edge.to].kind == NodeKind::file) {
        steps[0].push_back(
            {.inputs = {edge.from}, .outputs = {edge.to}, .complete = edge.when.since, .evidence = edge.evidence});
      }
    }
    for (auto& [process, edges] : deeds) {
      Step step;
      std::unordered_set<NodeId> seen;
      // Statements share their client, which is visited once: so with the last of them.
      for (const Edge* edge : std::views::reverse(edges)) {
        if (is_statement(edge->from)) add_upstream(edge->from, edge->when.until, step, seen);
      }
      for (const Edge* edge : edges) {
        if (edge->relation == Relation::perform && quiet_renames_.contains(edge->to)) {
          Step untold;  // Or a shell that wrote the file and then became `mv` would go by that name.
          std::unordered_set<NodeId> passed;
          add_upstream(edge->from, edge->when.until, untold, passed);
        } else if (!gives_a_name(edge->relation)) {
          add_upstream(edge->from, edge->when.until, step, seen);
        } else if (!quiet_renames_.contains(edge->to)) {
          step.inputs.push_back(edge->from);
          if (const std::optional<NodeId> maker = graph_.nodes[edge->to].maker) step.processes.push_back(*maker);
        }
        if (!quiet_renames_.contains(edge->to)) step.outputs.push_back(edge->to);
        step.complete = std::max(step.complete, edge->when.since);
        step.evidence = std::max(step.evidence, edge->evidence);
      }
      if (!step.outputs.empty()) steps[edges.front()->action].push_back(std::move(step));
    }
  }

  /// One step for each process that took data in and, as far as the trace goes, passed none on.
  void add_dead_ends(std::map<ActionIndex, std::vector<Step>>& steps) {
    for (const NodeId id : std::views::reverse(trace_.nodes)) {
      const Node& node = graph_.nodes[id];
      if (node.kind != NodeKind::process || told_.contains(id)) continue;
      Step step{.complete = node.since};
      std::unordered_set<NodeId> seen;
      add_upstream(id, end_of_time, step, seen);
      std::vector<Step>& siblings = steps[node.author.action];
      const bool is_idle_shell = is_shell(label_of(graph_, id)) && !siblings.empty();
      if (!is_idle_shell) siblings.push_back(std::move(step));
    }
  }

  /// An action can be part of the answer by its text or its output alone, as all of an imported run's are.
  void add_bare_actions(std::map<ActionIndex, std::vector<Step>>& steps) {
    std::map<ActionIndex, Step> bare;
    for (const NodeId id : trace_.nodes) {
      const Node& node = graph_.nodes[id];
      const ActionIndex action = node.author.action;
      if (steps.contains(action) || !std::ranges::binary_search(trace_.actions, action)) continue;
      Step& step = bare[action];
      step.outputs.push_back(id);
      step.complete = std::max(step.complete, node.since);
      for (const Edge* edge : feeds_[id]) step.inputs.push_back(edge->from);
      if (sighting_at(trace_, id) != nullptr) step.evidence = Evidence::matched;
    }
    for (auto& [action, step] : bare) steps[action].push_back(std::move(step));
  }

  /// Walks back from `start` through processes and pipes, as far as things that have a name.
  void add_upstream(NodeId start, Sequence deadline, Step& step, std::unordered_set<NodeId>& seen) {
    // Latest first, so that each node is visited once, with the last moment at which it could have been fed.
    std::multimap<Sequence, NodeId, std::greater<>> waiting{{deadline, start}};
    std::vector<NodeId> processes;
    while (!waiting.empty()) {
      const auto [time, id] = *waiting.begin();
      waiting.erase(waiting.begin());
      if (!seen.insert(id).second) continue;
      told_.insert(id);
      if (graph_.nodes[id].kind == NodeKind::process) processes.push_back(id);
      if (is_statement(id)) step.exchanges.push_back(id);
      for (const Edge* edge : feeds_[id]) {
        if (edge->when.since > time) continue;
        step.complete = std::max(step.complete, edge->when.since);
        if (is_plumbing(edge->from)) {
          waiting.emplace(std::min(time, edge->when.until), edge->from);
        } else {
          step.inputs.push_back(edge->from);
        }
        if (graph_.nodes[edge->from].kind != NodeKind::command) continue;
        for (const Edge* retyping : feeds_[edge->from]) step.inputs.push_back(retyping->from);
      }
    }
    step.processes.insert(step.processes.end(), processes.rbegin(), processes.rend());
  }

  std::vector<Movement> condense(std::vector<Step> steps) {
    // Of two that ran side by side, the one that fed a channel comes first.
    const auto feeds_a_channel = [&](const Step& step) {
      return std::ranges::any_of(step.outputs, [&](NodeId id) { return junctions_.contains(id); });
    };
    std::ranges::sort(
        steps, {}, [&](const Step& step) { return std::tuple(step.complete, !feeds_a_channel(step), step.outputs); });
    merge_by(steps, [&](const Step& step) { return outputs_of(step); });
    merge_by(steps, [&](const Step& step) { return std::pair(inputs_of(step), programs_of(step)); });
    std::vector<Movement> movements;
    movements.reserve(steps.size());
    for (const Step& step : steps) {
      movements.push_back({inputs_of(step), programs_of(step), outputs_of(step), remarks_of(step),
                           graph_.kind == RunKind::imported ? Evidence::inferred : step.evidence, layers_of(step)});
    }
    return movements;
  }

  std::vector<std::string> inputs_of(const Step& step) {
    std::vector<NodeId> inputs = step.inputs;
    std::erase_if(inputs, [&](NodeId id) {
      return scenery_[id] || (graph_.nodes[id].kind == NodeKind::command && !is_selected(id));
    });
    // What a program read back from its own new file is no news.
    const std::unordered_set<NodeId> outputs(step.outputs.begin(), step.outputs.end());
    const auto is_echo = [&](NodeId id) { return outputs.contains(id) && graph_.nodes[id].origin != Origin::edited; };
    if (!std::ranges::all_of(inputs, is_echo)) std::erase_if(inputs, is_echo);
    const auto is_untouched = [&](NodeId id) { return graph_.nodes[id].since == 0 && !is_selected(id); };
    std::ranges::sort(inputs, {}, [&](NodeId id) { return std::pair(is_untouched(id), id); });
    std::vector<ActionIndex> printers;
    std::erase_if(inputs, [&](NodeId id) {
      if (graph_.nodes[id].kind == NodeKind::output) printers.push_back(graph_.nodes[id].author.action);
      return graph_.nodes[id].kind == NodeKind::output;
    });
    std::vector<std::string> names;
    if (!printers.empty())
      names.push_back(fmt::format("(retyped from {})", fmt::join(std::set(printers.begin(), printers.end()), ", ")));
    std::ranges::move(labels(inputs), std::back_inserter(names));
    return names;
  }

  std::vector<std::string> layers_of(const Step& step) const {
    for (const NodeId id : step.outputs) {
      if (const Sighting* sighting = sighting_at(trace_, id)) return sighting->layers;
    }
    return {};
  }

  std::vector<std::string> programs_of(const Step& step) const {
    std::vector<std::string> programs;
    std::string last_shell;
    for (const NodeId id : step.processes) {
      std::string program = label_of(graph_, id);
      if (is_shell(program)) {
        last_shell = std::move(program);
      } else if (!program.empty()) {
        programs.push_back(std::move(program));
      }
    }
    if (programs.empty() && !last_shell.empty()) programs.push_back(last_shell);
    return distinct(std::move(programs));
  }

  /// Setting the mode of a file is part of writing it.
  std::vector<std::string> outputs_of(const Step& step) {
    const auto is_mode = [&](NodeId id) { return graph_.nodes[id].origin == Origin::permissions; };
    std::unordered_set<std::string_view> written;
    for (const NodeId id : step.outputs) {
      if (!is_mode(id)) written.insert(graph_.nodes[id].name);
    }
    std::vector<NodeId> outputs = step.outputs;
    std::erase_if(outputs, [&](NodeId id) { return is_mode(id) && written.contains(graph_.nodes[id].name); });
    return labels(outputs);
  }

  std::vector<std::string> remarks_of(const Step& step) const {
    std::vector<NodeId> statements = step.exchanges;
    std::ranges::sort(statements);
    std::vector<std::string> remarks;
    for (const NodeId id : statements) {
      const Statement& statement = graph_.statements[graph_.nodes[id].statement];
      std::string& remark = remarks.emplace_back(statement.has_failed ? "[failed] " : "");
      if (statement.row_count)
        remark = fmt::format("[{} row{}] ", *statement.row_count, statement.row_count == 1 ? "" : "s");
      remark += statement.text;
    }
    for (const std::vector<NodeId>* ends : {&step.inputs, &step.outputs}) {
      for (const NodeId id : std::set(ends->begin(), ends->end())) {
        const auto found = requests_.find(id);
        if (found == requests_.end()) continue;
        for (const SeenRequest& request : *found->second) remarks.push_back(request.text);
      }
    }
    return distinct(std::move(remarks));
  }

  /// A table goes without saying beside one of its columns, and so does what a database notes for itself.
  std::vector<NodeId> without_tables(std::vector<NodeId> nodes) const {
    std::unordered_set<std::string_view> tables;
    for (const NodeId id : nodes) {
      const std::string_view name = graph_.nodes[id].name;
      if (graph_.nodes[id].kind != NodeKind::column) continue;
      if (const size_t dot = name.rfind('.'); dot != std::string_view::npos) tables.insert(name.substr(0, dot));
    }
    const auto is_catalog = [&](NodeId id) {
      return graph_.nodes[id].kind == NodeKind::object && graph_.nodes[id].name == catalog_name;
    };
    if (!std::ranges::all_of(nodes, is_catalog)) std::erase_if(nodes, is_catalog);
    std::erase_if(nodes, [&](NodeId id) {
      return graph_.nodes[id].kind == NodeKind::column && tables.contains(graph_.nodes[id].name);
    });
    return nodes;
  }

  /// Several files in one system or dependency folder become a count.
  std::vector<std::string> labels(const std::vector<NodeId>& nodes) {
    std::vector<std::string> plain;
    std::map<std::string_view, std::map<std::string_view, NodeId>> folders;
    for (NodeId id : without_tables(nodes)) {
      while (later_names_.contains(id)) id = later_names_.at(id);
      const Node& node = graph_.nodes[id];
      const bool may_fold = folding_ == Folding::on && node.kind == NodeKind::file && !is_selected(id);
      const std::string_view folder = may_fold ? folding_folder(node.name, graph_.setting.workspace) : "";
      if (folder.empty()) {
        plain.push_back(label_of(graph_, id));
      } else {
        folders[folder][node.name] = id;
      }
    }
    for (const auto& [folder, files] : folders) {
      if (files.size() == 1) {
        plain.push_back(label_of(graph_, files.begin()->second));
        continue;
      }
      plain.push_back(fmt::format("{}/ ({} files)", relative_path(folder, graph_.setting.workspace), files.size()));
      for (const auto& [name, id] : files) folded_.insert(name);
    }
    return distinct(std::move(plain));
  }

  /// Neighbouring changes from outside share a chapter.
  Story bind(std::multimap<Sequence, Chapter> chapters) const {
    Story story{.folded_files = folded_.size()};
    for (auto& [time, chapter] : chapters) {
      if (chapter.action == 0 && !story.chapters.empty() && story.chapters.back().action == 0) {
        std::ranges::move(chapter.movements, std::back_inserter(story.chapters.back().movements));
      } else {
        story.chapters.push_back(std::move(chapter));
      }
    }
    return story;
  }

  const Graph& graph_;
  const Trace& trace_;
  Folding folding_;
  std::vector<bool> scenery_;
  std::unordered_map<NodeId, std::vector<const Edge*>> feeds_;
  std::unordered_set<NodeId> junctions_;
  std::unordered_set<NodeId> sessions_;  ///< The ends of connections that carry statements.
  std::unordered_map<NodeId, const std::vector<SeenRequest>*> requests_;
  std::unordered_map<NodeId, NodeId> later_names_;
  std::unordered_set<NodeId> quiet_renames_;
  std::unordered_set<NodeId> scratch_;
  std::unordered_set<NodeId> told_;
  std::unordered_set<std::string_view> folded_;
};

}  // namespace

Story tell(const Graph& graph, const Trace& trace, Folding folding) { return Narrator(graph, trace, folding).tell(); }

}  // namespace backtrail
