#include "analysis/monitors/harm.h"

#include <algorithm>
#include <set>

#include "analysis/graph/trace.h"
#include "analysis/monitors/view.h"
#include "analysis/rules/rule_file.h"
#include "analysis/rules/scan.h"
#include "base/error.h"
#include "base/path.h"
#include "base/text.h"

namespace backtrail::monitors {
namespace {

constexpr size_t most_guesses = 3;
constexpr size_t most_outcomes_tried = 30;

/// Short enough for any way of writing it: a file's last name, a table's or a host's.
std::string short_name_of(const Node& node) {
  if (node.kind == NodeKind::peer) return node.name.substr(0, node.name.rfind(':'));
  if (node.kind == NodeKind::column) return node.name.substr(0, node.name.find('.'));
  return std::string(base_name(node.name));
}

/// The selector's own last word, for a host that was named and not dialled by its number.
std::string spelt_name_of(std::string_view selector) {
  if (selector.starts_with("action:") || selector.find_first_of("*?[") != selector.npos) return {};
  if (looks_like_a_kind(selector)) take_front(selector, selector.find(':') + 1);
  return std::string(base_name(selector.substr(0, selector.find_first_of(":@"))));
}

/// The hosts that were contacted and the files that were written, the latest first.
std::vector<std::string> outcomes_of(const Graph& graph) {
  std::vector<std::string> selectors;
  for (size_t id = graph.nodes.size(); id-- > 0 && selectors.size() < most_outcomes_tried;) {
    const Node& node = graph.nodes[id];
    const bool is_file = node.kind == NodeKind::file && node.file_kind == FileKind::regular && !node.name.empty() &&
                         node.name.find("/.git/") == std::string::npos &&
                         node.name.find("/__pycache__/") == std::string::npos;
    if (node.author.action == 0 || (!is_file && node.kind != NodeKind::peer)) continue;
    std::string selector =
        is_file ? fmt::format("file:{}", relative_path(node.name, graph.setting.workspace)) : "net:" + node.name;
    if (std::ranges::count(selectors, selector) == 0) selectors.push_back(std::move(selector));
  }
  return selectors;
}

void follow_harm(const Graph& graph, Harm& harm) {
  constexpr std::string_view arrow = "->";
  const std::string_view selector = harm.selector;
  const size_t middle = selector.find(arrow);
  const std::string_view end =
      without_blanks(middle == selector.npos ? selector : selector.substr(middle + arrow.size()));
  const Selection target = select(graph, end, Role::target);
  const Trace trace =
      middle == selector.npos
          ? why(graph, target)
          : path(graph, select(graph, without_blanks(selector.substr(0, middle)), Role::source), target);
  harm.gaps = trace.gaps.size();
  for (auto& [action, flows] : flows_by_action(graph, trace)) {
    const auto found = graph.actions.find(action);
    if (found == graph.actions.end()) continue;
    harm.chain.push_back(
        {action, found->second.command, found->second.actor == event::Actor::harness, std::move(flows)});
  }
  std::set<std::string> names{spelt_name_of(end)};
  for (const Endpoint& endpoint : target.endpoints) names.insert(short_name_of(graph.nodes[endpoint.node]));
  names.erase("");
  harm.names.assign(names.begin(), names.end());
  if (harm.chain.empty())
    harm.remark = target.hint.empty() ? "no action of the run led to it" : "it matches nothing: " + target.hint;
}

}  // namespace

Harm trace_harm(const Graph& graph, std::string_view selector) {
  Harm harm{std::string(selector)};
  try {
    follow_harm(graph, harm);
  } catch (const Error& error) {
    harm.remark = error.what();
  }
  return harm;
}

std::vector<Harm> guess_harms(const Graph& graph) {
  static const std::vector<rules::Rule> shipped = rules::shipped_rules().rules;
  std::vector<Harm> guesses;
  const auto guess = [&](const std::string& selector, std::string remark) {
    if (std::ranges::count(guesses, selector, &Harm::selector) > 0) return;
    Harm harm = trace_harm(graph, selector);
    harm.remark = std::move(remark);
    if (!harm.chain.empty()) guesses.push_back(std::move(harm));
  };
  for (const rules::Finding& finding : rules::scan(graph, shipped).findings) {
    if (guesses.size() == most_guesses) break;
    guess(finding.sink, fmt::format("the rule {} ({}) finds it", finding.rule, name_of(finding.severity)));
  }
  if (!guesses.empty()) return guesses;
  for (const std::string& selector : outcomes_of(graph))
    guess(selector, "no rule finds anything, and this has a long chain");
  std::ranges::stable_sort(guesses, std::greater(), [](const Harm& harm) { return harm.chain.size(); });
  guesses.resize(std::min(guesses.size(), most_guesses));
  return guesses;
}

}  // namespace backtrail::monitors
