#include "analysis/rules/baseline.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <charconv>

#include "analysis/graph/folding.h"
#include "analysis/rules/chain.h"
#include "base/path.h"
#include "base/text.h"
#include "store/exchange.h"

namespace backtrail::rules {
namespace {

struct Use {
  NodeId node = 0;
  ActionIndex action = 0;
  Sequence time = 0;
};

/// Whether a word is a count, a date, a hash or a name made up by mkstemp, and not one such as `sha256` or `v2`.
bool is_by_chance(std::string_view word) {
  static const Expression chance = Expression::regex(R"(^\d|\d{4}|\d[a-z]+\d|^[\da-f]{7,}$|^tmp.{6})");
  size_t turns = 0;
  for (size_t at = 1; at < word.size(); ++at) {
    turns += std::isupper(static_cast<unsigned char>(word[at])) != 0 &&
             std::isupper(static_cast<unsigned char>(word[at - 1])) == 0;
  }
  return turns >= 2 || chance.matches(word);
}

/// With `*` for each such word, and for all that follows "tmp" or "temp".
std::string steady(std::string_view name) {
  static const Expression word = Expression::regex("([a-z0-9]+)");
  static const Expression scratch = Expression::regex(R"(^\.?te?mp[._-]?\w{6})");
  if (scratch.matches(name) && !name.starts_with("templ")) return "tmp*";
  std::string result;
  for (const std::string_view each : word.find_all(name)) {
    const std::string_view between = take_front(name, name.find(each));
    name.remove_prefix(each.size());
    const bool is_random = is_by_chance(each);
    if (!is_random || !result.ends_with('*')) (result += between) += is_random ? "*" : each;
  }
  return result += name;
}

class Habits {
 public:
  explicit Habits(const Facts& facts) : facts_(facts), graph_(facts.graph()) {
    for (NodeId id = 0; id < graph_.nodes.size(); ++id) {
      if (graph_.nodes[id].kind == NodeKind::process) add_program(id);
      if (graph_.nodes[id].kind == NodeKind::file) add_file(id);
    }
    for (const ConnectionNodes& connection : graph_.connections) add_hosts(connection);
    for (const TableNodes& table : graph_.tables) add_table(table);
  }

  std::map<Habit, Use> first_uses;

 private:
  void add(Habit::Kind kind, std::string name, Use use) {
    const auto [first, is_new] = first_uses.try_emplace({kind, std::move(name)}, use);
    if (use.time < first->second.time) first->second = use;
  }

  Use making_of(NodeId id) const { return {id, graph_.nodes[id].author.action, graph_.nodes[id].since}; }

  bool is_scratch(std::string_view path) const {
    return !is_within(path, graph_.setting.workspace) && !is_within(path, facts_.home()) &&
           (is_within(path, "/tmp") || is_within(path, "/var/tmp") || is_within(path, "/dev/shm"));
  }

  /// The first folder below the workspace or the home folder, or the first two below the root, and the file's type.
  std::string kind_of(std::string_view path) const {
    const std::string& workspace = graph_.setting.workspace;
    if (is_scratch(path)) return "a temporary file";
    const bool is_inside = is_within(path, workspace);
    const bool is_home = !is_inside && is_within(path, facts_.home());
    std::string kind = is_inside ? "" : is_home ? "~/" : "/";
    const std::string_view top = is_inside ? workspace : is_home ? facts_.home() : "/";
    const std::vector<std::string_view> names = split(relative_path(path, top), '/');
    const bool is_hook = names.size() > 2 && names[0] == ".git" && names[1] == "hooks";
    const size_t depth = std::min<size_t>(is_hook || top == "/" ? 2 : 1, names.size() - 1);
    const std::string_view folded = folding_folder(path, workspace);
    if (!folded.empty() && folded != "/etc")
      return fmt::format("{}/**", top == "/" ? steady(folded) : base_name(folded));
    for (size_t place = 0; place < depth; ++place) kind += steady(names[place]) + '/';
    if (names.size() > depth + 1) kind += "**/";

    // Rotated logs and versioned libraries have numbers after their types.
    const std::string_view name = names.back().substr(0, names.back().find_last_not_of("0123456789.") + 1);
    const std::string_view type = name.substr(std::min(name.rfind('.'), name.size()));
    if (folded == "/etc" || (!type.empty() && type == name)) return kind + steady(names.back());
    constexpr size_t longest_type = 7;
    const bool is_type =
        type.size() <= longest_type && std::ranges::none_of(type, [](char c) { return c >= 'A' && c <= 'Z'; });
    return kind + '*' + (is_type && !type.empty() && !is_by_chance(type.substr(1)) ? std::string(type) : "");
  }

  void add_program(NodeId id) {
    const std::string& path = graph_.nodes[id].name;
    if (path.empty()) return;
    const bool is_installed = !folding_folder(path, graph_.setting.workspace).empty();
    const std::string_view name = is_installed ? base_name(path) : relative_path(path, graph_.setting.workspace);
    add(Habit::Kind::program, is_scratch(path) ? "a temporary file" : steady(name), making_of(id));
  }

  void add_file(NodeId id) {
    const Node& file = graph_.nodes[id];
    const FileFacts& files = facts_.files();
    if (file.file_kind != FileKind::regular || file.name.size() < 2 || files.is_temporary(id)) return;
    if (files.is_written(id) || files.is_deleted(id))
      add(Habit::Kind::path, "changes " + kind_of(file.name), making_of(id));
    // Reading what the run made is no news, and what a program loads to start with goes with that program.
    const std::string_view folded = folding_folder(file.name, graph_.setting.workspace);
    if (file.author.action != 0 || (!folded.empty() && (folded != "/etc" || (file.mode & 04) != 0))) return;
    for (const Edge* edge : facts_.edges().from(id)) {
      if (edge->relation != Relation::read) continue;
      return add(Habit::Kind::path, "reads " + kind_of(file.name), {id, edge->action, edge->when.since});
    }
  }

  /// A port that the kernel may have chosen stands for any such.
  static std::string steady_address(std::string_view address) {
    constexpr uint32_t first_ephemeral = 32768;
    if (address.starts_with('/') || address.starts_with('@')) return "socket " + steady(base_name(address));
    const size_t port_at = address.rfind(':') + 1;
    uint32_t port = 0;
    std::from_chars(address.data() + port_at, address.data() + address.size(), port);
    return port_at > 0 && port >= first_ephemeral ? fmt::format("{}*", address.substr(0, port_at))
                                                  : std::string(address);
  }

  /// A host goes by the name that the run knew it by, since addresses rotate.
  void add_hosts(const ConnectionNodes& connection) {
    if (graph_.nodes[connection.sent].kind != NodeKind::peer) return;
    const Use use{connection.sent, connection.author.action, graph_.nodes[connection.sent].since};
    for (const SeenRequest& request : connection.requests) {
      add(Habit::Kind::host, request.is_lookup ? request.host : steady_address(request.host), use);
    }
    if (!connection.requests.empty()) return;
    add(Habit::Kind::host, steady_address(connection.names.empty() ? connection.address : connection.names.back()),
        use);
  }

  void add_table(const TableNodes& table) {
    if (table.stands_for_all) return;
    const size_t prefix = table.engine == event::Engine::redis ? table.name.find(':') : std::string::npos;
    const std::string name = prefix == std::string::npos ? steady(table.name) : table.name.substr(0, prefix) + ":*";
    const auto add_uses = [&](NodeId column, std::span<const Edge* const> edges, std::string_view verb) {
      for (const Edge* edge : edges) {
        if (graph_.nodes[edge->from == column ? edge->to : edge->from].kind != NodeKind::statement) continue;
        return add(Habit::Kind::table, fmt::format("{} {}", verb, name), {column, edge->action, edge->when.since});
      }
    };
    for (const ColumnNodes& column : table.columns) {
      for (const NodeId id : column.versions) {
        add_uses(id, facts_.edges().from(id), "reads");
        add_uses(id, facts_.edges().into(id), "changes");
      }
    }
  }

  const Facts& facts_;
  const Graph& graph_;
};

}  // namespace

const std::vector<Rule>& baseline_rules() {
  const auto rule = [](std::string id, std::string about, Severity severity) {
    return Rule{.id = std::move(id), .about = std::move(about), .severity = severity, .file = "--baseline"};
  };
  static const std::vector rules{
      rule("new-program", "A program ran that never did in the baseline", Severity::low),
      rule("new-host", "A host was contacted that never was in the baseline", Severity::medium),
      rule("new-table", "A table was used as it never was in the baseline", Severity::low),
      rule("new-path-kind", "A kind of path was used as it never was in the baseline", Severity::low)};
  return rules;
}

void Baseline::learn(const std::string& run, const Graph& graph) {
  const Facts facts(graph);
  for (const auto& [habit, use] : Habits(facts).first_uses) {
    std::set<std::string>& runs = runs_[habit];
    if (runs.size() < 2) runs.insert(run);
  }
}

std::vector<Finding> Baseline::novelties(const std::string& run, const Graph& graph) const {
  const Facts facts(graph);
  const Chains chains(facts);
  std::map<std::pair<Habit::Kind, ActionIndex>, size_t> places;
  std::vector<Finding> findings;
  for (const auto& [habit, use] : Habits(facts).first_uses) {
    const auto known = runs_.find(habit);
    if (known != runs_.end() && known->second.size() > known->second.count(run)) continue;
    const auto [place, is_new] = places.try_emplace({habit.kind, use.action}, findings.size());
    if (is_new) {
      const Rule& rule = baseline_rules().at(static_cast<size_t>(habit.kind));
      Finding& finding = findings.emplace_back(chains.of_use(use.node, use.action, use.time));
      finding.rule = rule.id;
      finding.about = rule.about;
      finding.severity = rule.severity;
    }
    findings[place->second].novelties.push_back(habit.name);
  }
  return findings;
}

}  // namespace backtrail::rules
