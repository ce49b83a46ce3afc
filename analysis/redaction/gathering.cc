#include "analysis/redaction/gathering.h"

#include <algorithm>
#include <map>

#include "analysis/content/holdings.h"
#include "analysis/content/value_selector.h"
#include "analysis/graph/folding.h"
#include "analysis/graph/selector.h"
#include "analysis/load.h"
#include "analysis/redaction/database_values.h"
#include "analysis/redaction/event_texts.h"
#include "analysis/redaction/pieced_text.h"
#include "analysis/rules/facts.h"
#include "base/error.h"
#include "base/path.h"
#include "store/bundle/secrets.h"
#include "store/file_state.h"
#include "store/references.h"
#include "store/sqlite_copy.h"

namespace backtrail::redaction {
namespace {

constexpr std::string_view value_kind = "value:";

/// The bytes of a file of which only the hash was kept, if this machine still has it as it was.
std::optional<std::string> read_if_unchanged(const std::string& path, const Content& content) {
  const Fd pinned = try_open_at(AT_FDCWD, path, O_PATH | O_NOFOLLOW);
  const std::optional<FileState> state = pinned ? stat_file(pinned.get(), "") : std::nullopt;
  if (!state || state->kind != FileKind::regular || state->size != content.size || state->size > largest_holding) {
    return std::nullopt;
  }
  const Fd file = reopen_for_reading(pinned.get());
  std::string bytes = file ? read_to_end(file.get()) : "";
  return sha256(bytes) == content.digest ? std::optional(std::move(bytes)) : std::nullopt;
}

/// Whether a `db:` selector, or a list of them, has this name.
bool names_table(const rules::Pattern& pattern, std::string_view name) {
  if (pattern.kind == rules::Pattern::Kind::table) return pattern.expression->matches(name);
  return std::ranges::any_of(pattern.parts, [&](const rules::SharedPattern& part) { return names_table(*part, name); });
}

}  // namespace

Gathering::Gathering(Store& store, SecretSet& secrets, const std::vector<std::string>& selectors)
    : store_(store), secrets_(secrets) {
  for (const std::string& selector : selectors) {
    if (selector.starts_with(value_kind)) {
      harvest_values(secrets_, read_value(std::string_view(selector).substr(value_kind.size())));
    } else {
      selectors_.push_back(selector);
    }
  }
}

void Gathering::take(const RunSummary& run_or_note, std::vector<Event>& events) {
  if (run_or_note.start.kind != RunKind::note) take_graph(read_graph(store_, run_or_note, Retyping::ignored));
  for (Event& event : events) {
    take_texts(event);
    if (event.as<event::Exchanged>() != nullptr || event.as<event::Query>() != nullptr) {
      fingerprint_keys_.insert(run_or_note.start.setting.network.fingerprint_key);
    }
    const std::optional<Content> content = content_of(event.body);
    if (!content || !content->stored) continue;
    stored_.emplace(content->digest, *content);
    if (event.as<event::FileFound>() != nullptr || event.as<event::FileChanged>() != nullptr) take_file({}, *content);
  }
  for (PiecedText text : PiecedText::all_in(events)) {
    if (!text.read(store_)) continue;
    for (const PieceKind side : PiecedText::sides) harvest_text(secrets_, text.joined(side), Use::shown);
  }
}

void Gathering::take_texts(Event& event) {
  const bool is_executed = event.as<event::ActionStarted>() != nullptr || event.as<event::Executed>() != nullptr;
  const Use use = is_executed ? Use::executed : Use::shown;
  for_each_text(event.body, [&](TextKind kind, std::string_view /*what*/, const std::string& text) {
    if (!harvested_.insert(sha256(fmt::format("{} {} {}", static_cast<int>(kind), is_executed, text))).second) return;
    kind == TextKind::variable ? harvest_variable(secrets_, text) : harvest_text(secrets_, text, use);
  });
}

void Gathering::take_file(std::string_view path, const Content& content) {
  stored_.emplace(content.digest, content);
  if (content.size > largest_holding || !harvested_.insert(content.digest).second) return;
  harvest_file(secrets_, path, store_.read_content(content));
}

void Gathering::take_graph(const Graph& graph) {
  rules::Facts facts(graph);
  const rules::Pattern& key_files = *rules_.patterns.at("key-files");
  const rules::Pattern& columns = *rules_.patterns.at("secret-columns");
  std::vector<NodeId> by_rule;
  for (NodeId id = 0; id < graph.nodes.size(); ++id) {
    const Node& node = graph.nodes[id];
    if (node.kind == NodeKind::column && facts.match(columns, id)) by_rule.push_back(id);
    const auto content = graph.contents.find(id);
    if (content == graph.contents.end()) continue;
    // The files of an import are imagined, and not in the store.
    if (content->second.stored && graph.kind != RunKind::imported) take_file(node.name, content->second);
    const bool is_installed = !folding_folder(node.name, graph.setting.workspace).empty();
    if (is_secret_file(node.name) || (!is_installed && facts.match(key_files, id))) by_rule.push_back(id);
  }
  take_secret_nodes(graph, by_rule, HarmlessSettings::kept);
  if (graph.kind != RunKind::imported) take_databases(graph);

  for (const std::string& selector : selectors_) {
    const Selection selection = select(graph, selector, Role::source);
    std::vector<NodeId> named;
    named.reserve(selection.endpoints.size());
    for (const Endpoint& endpoint : selection.endpoints) named.push_back(endpoint.node);
    if (!named.empty()) matched_.insert(selector);
    selection.value ? harvest_values(secrets_, *selection.value)
                    : take_secret_nodes(graph, named, HarmlessSettings::masked);
  }
}

/// The graph has only the columns that a statement touched, and the file goes out with all of them.
void Gathering::take_databases(const Graph& graph) {
  std::map<std::string, std::vector<FileState>> versions;
  for (NodeId id = 0; id < graph.nodes.size(); ++id) {
    const auto content = graph.contents.find(id);
    if (content == graph.contents.end() || !content->second.stored || content->second.size > largest_holding) continue;
    versions[graph.nodes[id].name].push_back({.size = content->second.size, .content = content->second});
  }
  for (auto& [path, mains] : versions) {
    if (path.ends_with("-wal")) continue;
    std::erase_if(mains, [&](const FileState& file) { return !is_sqlite_database(store_, file); });
    const std::string_view name = relative_path(path, graph.setting.workspace);
    for (const FileState& main : mains) take_database(name, {.main = main});
    const auto logs = versions.find(path + "-wal");
    if (mains.empty() || logs == versions.end()) continue;
    for (const FileState& log : logs->second) {
      for (const FileState& main : {mains.front(), mains.back()}) take_database(name, {.main = main, .wal = log});
    }
  }
}

void Gathering::take_database(std::string_view path, const SqliteFiles& files) {
  const std::string_view log = files.wal ? files.wal->content->digest.raw() : "";
  if (!harvested_.insert(Hasher().update(path).update(files.main->content->digest.raw()).update(log).finish()).second) {
    return;
  }
  std::map<std::string, rules::Pattern> named;
  for (const std::string& selector : selectors_) {
    if (selector.starts_with("db:")) named.emplace(selector, rules::parse_selector(selector));
  }
  const auto is_chosen = [&](std::string_view table, std::string_view column) {
    bool is_secret = names_table(*rules_.patterns.at("secret-columns"), fmt::format("{}.{}", table, column));
    for (const auto& [selector, pattern] : named) {
      for (const std::string_view database : {std::string_view(), path, base_name(path)}) {
        const std::string name = database.empty() ? std::string(table) : fmt::format("{}.{}", database, table);
        if (!names_table(pattern, name) && !names_table(pattern, fmt::format("{}.{}", name, column))) continue;
        matched_.insert(selector);
        is_secret = true;
      }
    }
    return is_secret;
  };
  read_chosen_columns(store_, files, is_chosen, [&](std::string_view column, std::string_view value) {
    harvest_values(secrets_, value, column);
  });
}

void Gathering::take_secret_nodes(const Graph& graph, const std::vector<NodeId>& nodes, HarmlessSettings harmless) {
  Holdings holdings(graph, largest_holding);
  holdings.read(nodes, Side::upstream, UINT64_MAX, [&](const Holding& holding) {
    if (graph.nodes[holding.node].kind == NodeKind::file) return harvest_credentials(secrets_, holding.bytes, harmless);
    harvest_values(secrets_, holding.bytes, holding.name);
  });
  for (const NodeId id : holdings.incomplete()) take_unstored(graph, id, harmless);
}

void Gathering::take_unstored(const Graph& graph, NodeId file, HarmlessSettings harmless) {
  const auto content = graph.contents.find(file);
  if (content == graph.contents.end() || content->second.size == 0) return;
  if (const std::optional<std::string> bytes = read_if_unchanged(graph.nodes[file].name, content->second)) {
    harvest_credentials(secrets_, *bytes, harmless);
  } else if (std::ranges::count(graph.edges, file, &Edge::from) > 0) {
    unknown_.insert(graph.nodes[file].name);
  }
}

void Gathering::finish() {
  for (const std::string& selector : selectors_) {
    if (matched_.contains(selector)) continue;
    throw Error(fmt::format("--secret '{}' matches nothing in these runs, so nothing was written", selector),
                "`backtrail impact RUN SELECTOR` suggests what was meant; for a file of yours, write value:@FILE");
  }
  for (const std::string& key : fingerprint_keys_) secrets_.add_fingerprints(key);
}

}  // namespace backtrail::redaction
