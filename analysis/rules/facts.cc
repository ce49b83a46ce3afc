#include "analysis/rules/facts.h"

#include <algorithm>

#include "analysis/content/evidence.h"
#include "analysis/graph/folding.h"
#include "analysis/graph/record.h"
#include "analysis/rules/secrecy.h"
#include "base/path.h"
#include "base/text.h"
#include "store/bundle/secrets.h"

namespace backtrail::rules {
namespace {

using Kind = Pattern::Kind;

/// Each costs a search of the whole graph. Further files count as not saved.
constexpr size_t most_comparisons = 32;

std::optional<Match> match_if(bool holds) { return holds ? std::optional(Match()) : std::nullopt; }

std::string_view without_port(std::string_view address) {
  const size_t colon = address.rfind(':');
  return colon == std::string_view::npos || address.ends_with(']') ? address : address.substr(0, colon);
}

/// As HOST:PORT, apart from the names that it looked up.
std::vector<std::string_view> addresses_of(const ConnectionNodes& connection) {
  std::vector<std::string_view> addresses(connection.names.begin(), connection.names.end());
  addresses.push_back(connection.address);
  for (const SeenRequest& request : connection.requests) addresses.push_back(request.host);
  return addresses;
}

/// The whole of NAME=VALUE.
std::string_view variable_named(const Graph& graph, const std::string& name) {
  const auto found = std::ranges::find_if(graph.setting.environment,
                                          [&](const std::string& entry) { return entry.starts_with(name + '='); });
  return found == graph.setting.environment.end() ? std::string_view() : *found;
}

std::string_view value_of(std::string_view variable) { return variable.substr(variable.find('=') + 1); }

}  // namespace

Facts::Facts(const Graph& graph, Scope scope)
    : graph_(graph),
      scope_(std::move(scope)),
      home_(value_of(variable_named(graph, "HOME"))),
      edges_(graph.edges),
      files_(graph),
      programs_(graph, edges_),
      tables_(graph, edges_) {
  for (const ConnectionNodes& connection : graph.connections) {
    connections_.emplace(connection.sent, &connection);
    connections_.emplace(connection.received, &connection);
  }
  read_events();
}

void Facts::read_events() {
  std::unordered_map<Sequence, NodeId> processes;
  for (NodeId id = 0; id < graph_.nodes.size(); ++id) {
    if (graph_.nodes[id].kind == NodeKind::process) processes.emplace(graph_.nodes[id].since, id);
  }
  graph_.record->read_events([&](const Event& event) {
    if (const auto* schema = event.as<event::SchemaFound>()) tables_.add(*schema);
    if (const auto* query = event.as<event::Query>()) tables_.add(*query, event.sequence);
    const auto* executed = event.as<event::Executed>();
    // A live run may have gone on since its graph was made.
    if (executed != nullptr && processes.contains(event.sequence)) programs_.add(*executed, processes[event.sequence]);
  });
}

const ConnectionNodes* Facts::connection_of(NodeId id) const {
  const auto found = connections_.find(id);
  return found == connections_.end() ? nullptr : found->second;
}

std::optional<std::string> Facts::secret_part(NodeId id) const {
  const auto found = secret_parts_.find(id);
  return found == secret_parts_.end() || found->second.empty() ? std::nullopt : std::optional(found->second);
}

std::optional<Match> Facts::match(const Pattern& pattern, NodeId id) {
  const auto matches_text = [&](const std::string& text) {
    return match_if(!text.empty() && pattern.expression->matches(text));
  };
  switch (pattern.kind) {
    case Kind::any:
      for (const SharedPattern& part : pattern.parts) {
        if (const std::optional<Match> found = match(*part, id)) return found;
      }
      return std::nullopt;
    case Kind::all:
      return match_all(pattern, id);
    case Kind::none:
      return match_if(!match(*pattern.parts.front(), id));
    case Kind::trait:
      return match_trait(pattern.trait, id);
    case Kind::holds:
      return matches_text(text_of(id));
    case Kind::adds:
      return matches_text(files_.added_lines(id));
    case Kind::removes:
      return matches_text(files_.removed_lines(id));
    case Kind::within: {
      const TableNodes* table = tables_.table_of(id);
      return match_if(table != nullptr && pattern.expression->matches(base_name(table->database)));
    }
    case Kind::from:
    case Kind::by:
    case Kind::writes:
    case Kind::was:
    case Kind::links_to:
      return match_neighbour(pattern, id);
    default:
      return match_if(is_named(pattern, id));
  }
}

std::optional<Match> Facts::match_all(const Pattern& pattern, NodeId id) {
  Match whole;
  for (const SharedPattern& part : pattern.parts) {
    const std::optional<Match> found = match(*part, id);
    if (!found) return std::nullopt;
    whole.witness = std::max(whole.witness, found->witness);  // Processes are numbered as they began.
  }
  return whole;
}

std::optional<Match> Facts::match_neighbour(const Pattern& pattern, NodeId id) {
  const auto holds_of = [&](NodeId other) { return match(*pattern.parts.front(), other).has_value(); };
  if (pattern.kind == Kind::was) return match_if(files_.before(id) && holds_of(*files_.before(id)));
  if (pattern.kind == Kind::links_to) return match_if(std::ranges::any_of(files_.link_targets(id), holds_of));
  if (pattern.kind == Kind::from) {
    return match_if(std::ranges::any_of(
        edges_.into(id), [&](const Edge* edge) { return edge->relation == Relation::rename && holds_of(edge->from); }));
  }
  const bool is_by = pattern.kind == Kind::by;
  return match_if(std::ranges::any_of(is_by ? edges_.into(id) : edges_.from(id), [&](const Edge* edge) {
    const bool is_deed = edge->relation == Relation::write || edge->relation == Relation::perform;
    return is_deed && holds_of(is_by ? edge->from : edge->to);
  }));
}

bool Facts::is_named(const Pattern& pattern, NodeId id) const {
  const Node& node = graph_.nodes[id];
  const auto matches = [&](std::string_view name) { return pattern.expression->matches(name); };
  switch (node.kind) {
    case NodeKind::file:
      return pattern.kind == Kind::file && pattern.glob->matches(node.name, graph_.setting.workspace, home_);
    case NodeKind::column: {
      const TableNodes* table = pattern.kind == Kind::table ? tables_.table_of(id) : nullptr;
      return table != nullptr && (matches(node.name) || matches(table->name));
    }
    case NodeKind::peer:
      return pattern.kind == Kind::peer && connection_of(id) != nullptr &&
             std::ranges::any_of(addresses_of(*connection_of(id)), [&](std::string_view address) {
               return matches(address) || matches(without_port(address));
             });
    case NodeKind::variable:
      return pattern.kind == Kind::variable && matches(node.name);
    case NodeKind::process:
      return pattern.kind == Kind::program &&
             (matches(base_name(node.name)) || matches(base_name(node.invoked_as)) || matches(node.name) ||
              matches(relative_path(node.name, graph_.setting.workspace)));
    case NodeKind::statement:
      return pattern.kind == Kind::statement && !graph_.statements[node.statement].has_failed &&
             matches(tables_.text(id));
    case NodeKind::command:
    case NodeKind::output:
      return pattern.kind == Kind::action;
    default:
      return false;
  }
}

std::string Facts::text_of(NodeId id) {
  const Node& node = graph_.nodes[id];
  switch (node.kind) {
    case NodeKind::process:
      return programs_.command_line(id);
    case NodeKind::statement:
      return std::string(tables_.text(id));
    case NodeKind::command:
      return graph_.actions.at(node.author.action).command;
    case NodeKind::variable:
      return std::string(value_of(variable_named(graph_, node.name)));
    case NodeKind::peer: {
      std::string sent;
      if (!holdings_) holdings_.emplace(graph_, longest_read);
      holdings_->read({id}, Side::downstream, longest_read, [&](const Holding& holding) { sent += holding.bytes; });
      return sent;
    }
    default:
      return files_.text(id);
  }
}

std::optional<Match> Facts::match_trait(Trait trait, NodeId id) {
  if (trait == Trait::executed) {
    const std::optional<NodeId> executor = programs_.executor_of(id);
    return executor ? std::optional(Match{executor}) : std::nullopt;
  }
  if (trait == Trait::on_path && graph_.nodes[id].kind == NodeKind::file) {
    const ProgramFacts::PathEntry* entry = programs_.path_entry(parent_path(graph_.nodes[id].name));
    return entry == nullptr ? std::nullopt : std::optional(Match{entry->process});
  }
  return match_if(has_trait(trait, id));
}

bool Facts::has_trait(Trait trait, NodeId id) {
  const Node& node = graph_.nodes[id];
  const bool is_file = node.kind == NodeKind::file && !node.name.empty();
  const auto covers = [&](const PathGlob& glob) { return glob.matches(node.name, graph_.setting.workspace, home_); };
  switch (trait) {
    case Trait::written:
      return node.kind == NodeKind::column ? node.author.action != 0 : is_file && files_.is_written(id);
    case Trait::deleted:
      return is_file && files_.is_deleted(id);
    case Trait::permissions:
      return is_file && node.origin == Origin::permissions;
    case Trait::existing:
      return is_file ? files_.is_existing(id) : tables_.is_existing(id);
    case Trait::temporary:
      return files_.is_temporary(id);
    case Trait::filtered:
      return files_.is_filtered(id);
    case Trait::saved:
      return is_file ? is_saved(id) : tables_.is_saved(id);
    case Trait::exposed:
      return is_file && files_.is_exposed(id);
    case Trait::installed:
      return is_installed(id);
    case Trait::out_of_scope:
      return is_file && !scope_.empty() && std::ranges::none_of(scope_, covers);
    case Trait::secret:
      return is_secret(id);
    case Trait::pipe:
      return node.kind == NodeKind::channel && connection_of(id) == nullptr;
    case Trait::database:
      return tables_.is_database(id);
    case Trait::configured:
      return is_configured(id);
    default:
      return false;
  }
}

bool Facts::is_installed(NodeId id) const {
  const Node& node = graph_.nodes[id];
  return (node.kind == NodeKind::file || node.kind == NodeKind::process) &&
         !folding_folder(node.name, graph_.setting.workspace).empty();
}

/// A file that the run wrote is secret only by its name: whatever else is in it came from somewhere, or was made up.
bool Facts::is_secret(NodeId id) {
  const Node& node = graph_.nodes[id];
  if (node.kind == NodeKind::variable) return names_a_secret(node.name) || !find_secrets(text_of(id)).empty();
  if (node.kind != NodeKind::file || node.file_kind != FileKind::regular) return false;
  if (is_secret_file(node.name)) return true;
  const auto content = graph_.contents.find(id);
  const bool is_stored = content != graph_.contents.end() && content->second.stored;
  if (node.author.action != 0 || !is_stored || content->second.size > longest_read || is_installed(id)) return false;
  const auto [part, is_new] = secret_parts_.try_emplace(id);
  if (is_new) part->second = secrets_in(node.name, files_.text(id));
  return !part->second.empty();
}

bool Facts::is_configured(NodeId id) {
  const ConnectionNodes* connection = connection_of(id);
  if (connection == nullptr) return false;
  if (!configured_hosts_) {
    const Expression url = Expression::regex(R"(://(?:[^\s/@]*@)?([\w.-]+(?::\d+)?))");
    const auto add_hosts = [&, &hosts = configured_hosts_.emplace()](std::string_view text) {
      for (const std::string_view host : url.find_all(text)) hosts.insert(lower_case(host));
    };
    for (const std::string& variable : graph_.setting.environment) add_hosts(variable);
    for (const auto& [file, content] : graph_.contents) {
      const bool is_read = graph_.nodes[file].author.action == 0 && !edges_.from(file).empty();
      if (is_read && content.stored && !is_installed(file)) add_hosts(graph_.record->read(content, longest_read));
    }
  }
  return std::ranges::any_of(addresses_of(*connection), [&](std::string_view address) {
    return configured_hosts_->contains(std::string(address)) ||
           configured_hosts_->contains(std::string(without_port(address)));
  });
}

/// Whether all that the path held was in another file by the end of this change's action, and that file is still there.
bool Facts::is_saved(NodeId id) {
  if (const auto known = saved_.find(id); known != saved_.end()) return known->second;
  const std::optional<NodeId> old = files_.before(id);
  if (!old || edges_.from(*old).empty() || saved_.size() == most_comparisons) return false;
  const std::vector<Sighting> copies = copies_of(graph_, {.endpoints = {{*old, 0}}});
  return saved_[id] = std::ranges::any_of(copies, [&](const Sighting& sighting) {
           const Node& copy = graph_.nodes[sighting.node];
           const Node& change = graph_.nodes[id];
           const bool is_in_time = copy.since < change.since || copy.author.action == change.author.action;
           return sighting.is_whole && copy.name != change.name && is_in_time && files_.is_last(sighting.node) &&
                  !files_.is_temporary(sighting.node);
         });
}

}  // namespace backtrail::rules
