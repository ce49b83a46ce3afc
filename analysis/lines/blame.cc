#include "analysis/lines/blame.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <ranges>
#include <set>

#include "analysis/graph/trace.h"
#include "base/path.h"

namespace backtrail {
namespace {

class Blamer {
 public:
  Blamer(LineTracker& tracker, const std::string& run, Spacing spacing)
      : tracker_(tracker), versions_(tracker.versions()), graph_(tracker.graph()), run_(run), spacing_(spacing) {}

  void add(LinePlace place) {
    std::vector<Hop> way = way_to(place);
    const LinePlace birth = way.empty() ? place : way.back().from;
    std::erase_if(way, [](const Hop& hop) {
      return hop.parent->passage == Passage::kept || hop.parent->passage == Passage::finished;
    });
    Key key{birth.version, tracker_.writers(birth), {}};
    for (const Hop& hop : way) key.parents.push_back(hop.parent);
    const auto [known, is_new] = places_.try_emplace(key, blame_.credits.size());
    if (is_new) blame_.credits.push_back(credit_for(key, way));
    blame_.lines.push_back({place.line, birth.line, known->second});
    note_uncompared(birth, key.writers);
  }

  Blame finish() && {
    std::vector<BlindSpot> gaps = gaps_behind(graph_, involved_);
    for (const auto& [action, inputs] : uncompared_) {
      const size_t others = inputs.paths.size() - 1;
      const std::string_view path = relative_path(*inputs.paths.begin(), graph_.setting.workspace);
      const std::string what = others == 0 ? "which is" : fmt::format("or {} more, which are", others);
      gaps.push_back({"uncompared", fmt::format("lines may have come from {}, {} not stored or too large", path, what),
                      graph_.nodes[inputs.version].author, graph_.nodes[inputs.version].since});
    }
    if (!gaps.empty()) blame_.gaps[run_] = std::move(gaps);
    return std::move(blame_);
  }

 private:
  struct Key {
    NodeId version = 0;
    std::vector<ActionIndex> writers;
    std::vector<const Parent*> parents;

    auto operator<=>(const Key&) const = default;
  };

  /// What one action read, and could not be compared with what it wrote.
  struct Uncompared {
    NodeId version = 0;
    std::set<std::string_view> paths;
  };

  std::vector<Hop> way_to(LinePlace place) {
    std::vector<Hop> way = tracker_.way_to(place);
    while (spacing_ == Spacing::ignored && way.size() < graph_.nodes.size()) {
      const LinePlace birth = way.empty() ? place : way.back().from;
      const std::optional<LinePlace> before = respaced_from(birth);
      if (!before) break;
      const Parent respacing{before->version, Passage::respaced};
      way.push_back({*before, birth, &respacings_.try_emplace(birth.version, respacing).first->second});
      std::ranges::copy(tracker_.way_to(*before), std::back_inserter(way));
    }
    return way;
  }

  std::optional<LinePlace> respaced_from(LinePlace birth) {
    const auto squeezed = [&](LinePlace place) {
      return without_spacing((*versions_.lines(place.version))[place.line]);
    };
    const std::optional<LinePlace> before = tracker_.changed_from(birth);
    return before && squeezed(*before) == squeezed(birth) ? before : std::nullopt;
  }

  Credit credit_for(const Key& key, const std::vector<Hop>& way) {
    Credit credit{.run = run_, .actions = key.writers, .path = versions_.path_of(key.version), .version = key.version};
    if (key.writers.empty()) {
      credit.writer = graph_.nodes[key.version].origin == Origin::original ? Writer::before : Writer::outside;
    }
    credit.or_earlier = tracker_.descent(key.version).may_be_older();
    involve(key.version);
    for (const Hop& hop : std::views::reverse(way)) add_carriers(hop, credit.carriers);
    return credit;
  }

  void add_carriers(const Hop& hop, std::vector<Carrier>& carriers) {
    const Parent& parent = *hop.parent;
    if (parent.route.size() == 1 && parent.route[0].relation == Relation::keep) return;  // An undo put it back.
    const ActionIndex last =
        parent.route.empty() ? graph_.nodes[hop.to.version].author.action : parent.route.back().action;
    const auto add = [&](ActionIndex action, Passage passage) {
      carriers.push_back(
          {run_, action, passage, versions_.path_of(hop.from.version), versions_.path_of(hop.to.version)});
    };
    std::set<ActionIndex> told{0, last};
    for (const Edge& edge : parent.route) {
      if (told.insert(edge.action).second) add(edge.action, parent.was_packed ? Passage::packed : parent.passage);
    }
    add(last, parent.passage);
    involve(hop.to.version);
  }

  void involve(NodeId version) {
    involved_.push_back(version);
    for (const Edge* edge : versions_.edges_into(version)) {
      if (graph_.nodes[edge->from].kind == NodeKind::process) involved_.push_back(edge->from);
    }
  }

  /// A line needs no other source if its action spells it out, or it is much like the one that it replaced.
  void note_uncompared(LinePlace birth, const std::vector<ActionIndex>& writers) {
    const std::vector<NodeId>& files = tracker_.descent(birth.version).uncompared;
    if (files.empty() || in_doubt_.contains(birth.version)) return;
    const std::shared_ptr<const Lines> text = versions_.lines(birth.version);
    if (!writers.empty() && tracker_.typed(writers.front()).holds((*text)[birth.line])) return;
    const std::optional<LinePlace> before = tracker_.changed_from(birth);
    if (before && are_much_alike((*versions_.lines(before->version))[before->line], (*text)[birth.line])) return;
    in_doubt_.insert(birth.version);
    const ActionIndex action = graph_.nodes[birth.version].author.action;
    Uncompared& inputs = uncompared_.try_emplace(action, Uncompared{birth.version}).first->second;
    for (const NodeId file : files) inputs.paths.insert(graph_.nodes[file].name);
  }

  LineTracker& tracker_;
  Versions& versions_;
  const Graph& graph_;
  const std::string& run_;
  Spacing spacing_;
  Blame blame_;
  std::map<Key, size_t> places_;
  std::vector<NodeId> involved_;
  std::map<NodeId, Parent> respacings_;
  std::set<NodeId> in_doubt_;
  std::map<ActionIndex, Uncompared> uncompared_;
};

}  // namespace

std::string_view name_of(Writer writer) {
  constexpr std::array names{"action", "before", "outside", "unrecorded"};
  return names.at(static_cast<size_t>(writer));
}

Blame blame(LineTracker& tracker, const std::string& run, NodeId version, const std::vector<LineIndex>& lines,
            Spacing spacing) {
  Blamer blamer(tracker, run, spacing);
  for (const LineIndex line : lines) blamer.add({version, line});
  return std::move(blamer).finish();
}

}  // namespace backtrail
