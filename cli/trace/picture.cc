#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <map>
#include <ranges>
#include <set>

#include "analysis/graph/outline.h"
#include "base/child.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/process.h"
#include "cli/terminal.h"
#include "cli/trace/answer.h"

namespace backtrail {
namespace {

constexpr size_t label_width = 64;
constexpr size_t most_names_in_a_box = 4;
constexpr std::string_view matched_colour = "#c62828";
constexpr std::string_view quiet_colour = "#607080";

/// Graphviz reads a label as HTML, and backslash escapes in that.
std::string escaped(std::string_view printable_text) {
  std::string text;
  for (const char c : printable_text) {
    if (std::string_view("<>&\"").find(c) != std::string_view::npos) {
      text += fmt::format("&#{};", static_cast<int>(c));
    } else {
      text.append(c == '\\' ? 2 : 1, c);
    }
  }
  return text;
}

std::string small(std::string_view colour, std::string_view printable_text) {
  return fmt::format(R"(<br/><font point-size="10" color="{}">{}</font>)", colour, escaped(printable_text));
}

std::string_view shape_of(NodeKind kind) {
  switch (kind) {
    case NodeKind::file:
      return "note";
    case NodeKind::column:
    case NodeKind::object:
      return "cylinder";
    case NodeKind::peer:
      return "hexagon";
    case NodeKind::process:
    case NodeKind::statement:
    case NodeKind::command:
      return "box";
    default:
      return "ellipse";
  }
}

std::string style_of(Tie tie) {
  if (tie == Tie::matched) return fmt::format(R"(color="{}", penwidth=2.4, weight=4)", matched_colour);
  if (tie == Tie::enabling) return "style=dashed";
  return tie == Tie::retyped ? "style=dotted, penwidth=2" : "weight=2";
}

std::string_view fill_of(bool is_selected, bool is_action) {
  if (is_selected) return "#ffe082";
  return is_action ? "#e3edf9" : "white";
}

std::string action_label(const Answer& answer, ActionIndex action) {
  return fmt::format(R"(<b>{}</b>  <font face="Courier">{} </font>)", action,
                     escaped(command_of(answer.graph, action, label_width))) +
         (answer.is_confirmed(action) ? small("#2e7d32", "confirmed by replay") : "");
}

std::string things_label(const Shape& shape) {
  const size_t shown = shape.names.size() <= most_names_in_a_box + 1 ? shape.names.size() : most_names_in_a_box;
  std::string label;
  for (const std::string& name : shape.names | std::views::take(shown)) {
    label += (label.empty() ? "" : "<br/>") + escaped(abbreviated(name, label_width));
  }
  if (shown < shape.names.size()) label += small(quiet_colour, fmt::format("and {} more", shape.names.size() - shown));
  if (!shape.layers.empty()) label += small(matched_colour, fmt::format("as {}", fmt::join(shape.layers, " of ")));
  return label;
}

/// The name of each node begins with `stem`.
std::string outline_dot(const Answer& answer, const Outline& outline, std::string_view stem, std::set<Tie>& ties) {
  std::string dot;
  for (size_t place = 0; place < outline.shapes.size(); ++place) {
    const Shape& shape = outline.shapes[place];
    const bool is_action = shape.action != 0;
    dot += fmt::format("  {}{} [label=<{} >, shape={}, fillcolor=\"{}\"{}];\n", stem, place,
                       is_action ? action_label(answer, shape.action) : things_label(shape), shape_of(shape.kind),
                       fill_of(shape.is_selected, is_action), is_action ? R"(, style="filled,rounded")" : "");
  }
  for (const Arrow& arrow : outline.arrows) {
    ties.insert(arrow.tie);
    const bool is_retyped = outline.shapes[arrow.from].kind == NodeKind::output;
    dot += fmt::format("  {}{} -> {}{} [{}{}];\n", stem, arrow.from, stem, arrow.to, style_of(arrow.tie),
                       is_retyped ? R"(, label=" retyped")" : "");
  }
  return dot;
}

std::string detailed_dot(const Answer& answer, std::string_view stem, std::set<Tie>& ties) {
  const Graph& graph = answer.graph;
  const Trace& trace = answer.trace;
  std::map<ActionIndex, std::vector<NodeId>> clusters;
  for (const NodeId id : trace.nodes) clusters[graph.nodes[id].author.action].push_back(id);
  std::string dot;
  for (const auto& [action, nodes] : clusters) {
    dot += fmt::format("  subgraph {}_{}{} {{\n", action == 0 ? "before" : "cluster", stem, action);
    if (action != 0) dot += fmt::format("    label=<{}>;\n", action_label(answer, action));
    for (const NodeId id : nodes) {
      const std::string label = label_of(graph, id);
      const NodeKind kind = graph.nodes[id].kind;
      dot += fmt::format("    {}{} [label=<{} >, shape={}, fillcolor=\"{}\"];\n", stem, id,
                         escaped(label.empty() ? "(start)" : abbreviated(label, label_width)), shape_of(kind),
                         fill_of(std::ranges::binary_search(trace.selected, id), kind == NodeKind::process));
    }
    dot += "  }\n";
  }
  for (const Edge& edge : trace.edges) {
    const Tie tie = tie_of(trace, edge);
    ties.insert(tie);
    dot += fmt::format("  {}{} -> {}{} [label=\" {}\", {}];\n", stem, edge.from, stem, edge.to, name_of(edge.relation),
                       style_of(tie));
  }
  return dot;
}

/// Across runs, each has a frame, and arrows join the files that one left and another found.
std::string runs_dot(const Findings& findings, Folding folding, std::set<Tie>& ties) {
  const auto stem_of = [&](size_t place) { return findings.timeline == nullptr ? "n" : fmt::format("r{}n", place); };
  std::string dot;
  std::vector<Outline> outlines(findings.answers.size());
  for (size_t place = 0; place < outlines.size(); ++place) {
    const Answer& answer = findings.answers[place];
    if (folding == Folding::on) outlines[place] = outline_of(answer.graph, answer.trace);
    const std::string body = folding == Folding::on ? outline_dot(answer, outlines[place], stem_of(place), ties)
                                                    : detailed_dot(answer, stem_of(place), ties);
    if (findings.timeline == nullptr) return body;
    dot += fmt::format("  subgraph cluster_r{} {{\n  label=<{}>; fontsize=11; labeljust=l; color=\"{}\";\n{}  }}\n",
                       place, escaped(findings.title_of(answer)), quiet_colour, body);
  }
  const auto name_at = [&](const RunVersion& end) {
    const size_t place = findings.place_of(end);
    const NodeId node = end.version.node;
    return fmt::format("{}{}", stem_of(place), folding == Folding::on ? outlines[place].places.at(node) : node);
  };
  std::set<std::string> arrows;
  for (const Crossing& crossing : findings.crossings) {
    const Trace& later = findings.answers[findings.place_of(crossing.to)].trace;
    const Tie tie = sighting_at(later, crossing.to.version.node) != nullptr ? Tie::matched : Tie::data;
    ties.insert(tie);
    arrows.insert(fmt::format("  {} -> {} [label=\" {}\", minlen=2, {}];\n", name_at(crossing.from),
                              name_at(crossing.to), crossing.changes.empty() ? "" : "changed since", style_of(tie)));
  }
  return fmt::format("{}{}", dot, fmt::join(arrows, ""));
}

std::string title_of(const Findings& findings, const std::set<Tie>& ties) {
  constexpr std::array<std::string_view, 4> keys{"dashed: made it possible", "grey: data could pass",
                                                 "dotted: other text was retyped", "red: the same bytes were seen"};
  std::vector<std::string_view> legend;
  for (const Tie tie : ties | std::views::reverse) legend.push_back(keys.at(static_cast<size_t>(tie)));
  std::string title = fmt::format("<b>{}</b>", escaped(findings.headline()));
  const auto is_inferred = [](const Answer& answer) { return answer.graph.kind == RunKind::imported; };
  if (std::ranges::any_of(findings.answers, is_inferred)) title += small(quiet_colour, "inferred from a transcript");
  if (!legend.empty()) title += small(quiet_colour, fmt::format("{}", fmt::join(legend, ";  ")));
  size_t gaps = 0;
  for (const Answer& answer : findings.answers) gaps += answer.trace.gaps.size();
  if (gaps > 0) title += small(matched_colour, count_of(gaps, "gap") + " in the record could change this answer");
  if (const size_t changes = findings.unrecorded.size(); changes > 0) {
    title += small(matched_colour, count_of(changes, "change was", "changes were") + " never recorded");
  }
  return title + "<br/> ";
}

/// It writes to our standard output.
pid_t start_graphviz(int input) {
  try {
    return start_child({.argv = {"dot", "-Tsvg"}, .streams = {input, STDOUT_FILENO, STDERR_FILENO}}, "Graphviz's dot");
  } catch (const SystemError& error) {
    if (error.code() != ENOENT) throw;
    throw Error("SVG needs Graphviz's dot", "install the package graphviz, or use --format dot");
  }
}

}  // namespace

std::string trace_dot(const Findings& findings, Folding folding) {
  std::set<Tie> ties;
  const std::string body = runs_dot(findings, folding, ties);
  return fmt::format(R"(digraph trace {{
  graph [label=<{0}>, labelloc=t, fontname=Helvetica, fontsize=14, ranksep=0.28, nodesep=0.35, pad=0.25];
  node [fontname=Helvetica, fontsize=12, style=filled, color="{1}", margin="0.14,0.06", height=0.3];
  edge [fontname=Helvetica, fontsize=10, color="{1}", fontcolor="{1}", arrowsize=0.7];
{2}}}
)",
                     title_of(findings, ties), quiet_colour, body);
}

void print_svg(const std::string& dot) {
  // Laying out takes much more than linear time, and nobody could read the result.
  constexpr ptrdiff_t most_lines = 5000;
  if (std::ranges::count(dot, '\n') > most_lines) {
    throw Error(fmt::format("the picture would have over {} nodes and edges", most_lines),
                "ask about less, leave out --all, or lay out --format dot yourself");
  }
  flush_output();
  Pipe input = make_pipe();
  const pid_t child = start_graphviz(input.reader.get());
  input.reader.close();
  write_all(input.writer.get(), dot);
  input.writer.close();
  if (const int status = wait_for_exit(child); status != 0) {
    throw Error(fmt::format("Graphviz's dot failed with status {}", status), "--format dot shows what it was given");
  }
}

}  // namespace backtrail
