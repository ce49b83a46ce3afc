#include "analysis/graph/selector.h"

#include <algorithm>
#include <array>
#include <optional>

#include "analysis/content/value_selector.h"
#include "analysis/graph/blind_spots.h"
#include "analysis/graph/file_selector.h"
#include "analysis/graph/selector_kinds.h"
#include "analysis/graph/table_selector.h"
#include "analysis/lines/line_selector.h"
#include "base/error.h"
#include "base/path.h"
#include "base/text.h"

namespace backtrail {
namespace {

constexpr std::string_view known_kinds =
    "use file:GLOB, file:PATH[@N][:LINE], db:TABLE[.COLUMN], proc:GLOB, action:N, net:HOST[:PORT], env:NAME or "
    "value:@FILE";

/// The number that follows the last `mark`, if nothing else does.
std::optional<uint32_t> number_after(std::string_view text, char mark) {
  const size_t place = text.rfind(mark);
  return place == std::string_view::npos ? std::nullopt : whole_number(text.substr(place + 1));
}

Endpoint at_any_time(NodeId node, Role role) { return {node, role == Role::source ? 0 : end_of_time}; }

template <typename Matches>
Selection select_nodes(const Graph& graph, NodeKind kind, Role role, Matches matches) {
  Selection selection;
  for (NodeId id = 0; id < graph.nodes.size(); ++id) {
    if (graph.nodes[id].kind == kind && matches(graph.nodes[id])) selection.endpoints.push_back(at_any_time(id, role));
  }
  return selection;
}

/// Whether a file or program that the record lacks could have played `role` unseen.
bool may_be_hidden(const Graph& graph, Role role) {
  return std::ranges::any_of(graph.gaps, [&](const BlindSpot& gap) {
    return role == Role::source ? hides_both_ends(gap) : gap.connections.empty();
  });
}

Selection select_file(const Graph& graph, std::string_view pattern, Role role) {
  const FileReference reference = reference_in(graph, pattern);
  if (reference.lines) return select_lines(graph, reference, role);
  Selection selection = select_versions(graph, reference, role);
  if (selection.endpoints.empty() && !reference.after) selection.may_be_empty = may_be_hidden(graph, role);
  if (role == Role::source) add_tables_of_files(graph, selection);
  return selection;
}

Selection select_process(const Graph& graph, std::string_view glob, Role role) {
  Selection selection = select_nodes(graph, NodeKind::process, role, [&](const Node& node) {
    return glob_matches(glob, base_name(node.name)) || glob_matches(glob, base_name(node.invoked_as)) ||
           glob_matches(glob, relative_path(node.name, graph.setting.workspace)) || glob_matches(glob, node.name);
  });
  if (selection.endpoints.empty()) {
    selection.hint = "no such program ran; a shell's built-in commands count as the shell";
    selection.may_be_empty = std::ranges::any_of(graph.gaps, hides_both_ends);
  }
  return selection;
}

Selection select_action(const Graph& graph, std::string_view number, Role role) {
  const std::optional<ActionIndex> index = whole_number(number);
  if (!index) throw Error(fmt::format("'{}' is not an action's number", number), "write it as in action:7");
  const auto action = graph.actions.find(*index);
  if (action == graph.actions.end()) return {.hint = action_range_hint(graph)};
  return {.endpoints = {at_any_time(action->second.given, role), at_any_time(action->second.returned, role)}};
}

/// Brackets, as in [::1]:80, belong to the address and are no part of a glob.
bool address_matches(std::string_view pattern, std::string_view address) {
  const std::string_view host = number_after(address, ':') ? address.substr(0, address.rfind(':')) : address;
  if (pattern == address || pattern == host || host == fmt::format("[{}]", pattern)) return true;
  return !pattern.starts_with('[') && (glob_matches(pattern, address) || glob_matches(pattern, host));
}

/// A question about a name goes to whoever answers for any domain that it lies in.
bool connection_matches(std::string_view pattern, const ConnectionNodes& connection) {
  const auto matches = [&](std::string_view address) { return address_matches(pattern, address); };
  const auto asks_there = [&](const SeenRequest& request) {
    return matches(request.host) || (request.is_lookup && request.host.ends_with(fmt::format(".{}", pattern)));
  };
  return matches(connection.address) || std::ranges::any_of(connection.names, matches) ||
         std::ranges::any_of(connection.requests, asks_there);
}

Selection select_model(const Graph& graph, Role role) {
  Selection selection{.may_be_empty = !graph.setting.agent.empty()};
  for (const ConnectionNodes& connection : graph.connections) {
    if (!leads_to_model(graph, connection)) continue;
    selection.endpoints.push_back(at_any_time(role == Role::source ? connection.received : connection.sent, role));
  }
  if (!selection.endpoints.empty()) return selection;
  selection.hint = graph.setting.agent.empty()
                       ? "only a run of `record -- AGENT` has a model provider; net:* is all outside"
                       : "the agent reached no known provider; `record --model-host HOST[:PORT]` names one";
  return selection;
}

Selection select_peer(const Graph& graph, std::string_view pattern, Role role) {
  if (pattern == "model") return select_model(graph, role);
  const std::string name = pattern.find('/') == std::string_view::npos ? lower_case(pattern) : "";
  Selection selection{.may_be_empty = true};
  for (const ConnectionNodes& connection : graph.connections) {
    const bool is_outside = graph.nodes[connection.sent].kind == NodeKind::peer;
    if (pattern == "*"
            ? is_outside
            : connection_matches(pattern, connection) || (!name.empty() && connection_matches(name, connection))) {
      selection.endpoints.push_back(at_any_time(role == Role::source ? connection.received : connection.sent, role));
    }
  }
  if (selection.endpoints.empty() && pattern != "*") {
    selection.hint =
        "the run reached no such peer, and an attempt that was refused carries no data; net:* is all outside";
  }
  return selection;
}

Selection select_variable(const Graph& graph, std::string_view name, Role role) {
  Selection selection =
      select_nodes(graph, NodeKind::variable, role, [&](const Node& node) { return glob_matches(name, node.name); });
  if (!selection.endpoints.empty()) return selection;
  selection.hint = "the run was given no such variable; it had:";
  for (const std::string& variable : graph.setting.environment) {
    selection.hint += ' ' + variable.substr(0, variable.find('='));
  }
  return selection;
}

Selection select_secret(const Graph& graph, std::string_view argument, Role role) {
  return select_value(graph, read_value(argument), role);
}

struct Kind {
  std::string_view prefix;
  Selection (*select)(const Graph&, std::string_view, Role);
};

constexpr std::array kinds{Kind{"file:", select_file},   Kind{"proc:", select_process}, Kind{"action:", select_action},
                           Kind{"net:", select_peer},    Kind{"env:", select_variable}, Kind{"db:", select_tables},
                           Kind{"value:", select_secret}};

}  // namespace

bool has_known_kind(std::string_view text) {
  return std::ranges::any_of(kinds, [&](const Kind& kind) { return text.starts_with(kind.prefix); });
}

bool is_model_host(const NetworkSetting& network, std::string_view address) {
  return std::ranges::any_of(network.model, [&](const std::string& glob) { return address_matches(glob, address); });
}

// A command that talks to the same host is no part of the conversation, and may be using an account of its own.
bool leads_to_model(const Graph& graph, const ConnectionNodes& connection) {
  const auto is_provider = [&](std::string_view address) { return is_model_host(graph.setting.network, address); };
  if (connection.author.action != 0) return false;
  if (!connection.requests.empty()) return std::ranges::all_of(connection.requests, is_provider, &SeenRequest::host);
  return is_provider(connection.address) || std::ranges::any_of(connection.names, is_provider);
}

bool looks_like_a_kind(std::string_view selector) {
  const size_t end = selector.find_first_not_of("abcdefghijklmnopqrstuvwxyz");
  if (end == std::string_view::npos || selector[end] != ':') return false;
  return has_known_kind(selector) || !parse_file_reference(selector, [](std::string_view) { return false; }).lines;
}

bool is_bound_to_its_run(const Graph& graph, std::string_view selector) {
  if (looks_like_a_kind(selector) && !selector.starts_with("file:")) return selector.starts_with("action:");
  const FileReference reference = reference_in(graph, without_file_prefix(selector));
  return reference.after || reference.lines;
}

Selection select(const Graph& graph, std::string_view selector, Role role) {
  const auto* const kind =
      std::ranges::find_if(kinds, [&](const Kind& each) { return selector.starts_with(each.prefix); });
  const std::string_view rest = selector.substr(kind == kinds.end() ? 0 : kind->prefix.size());
  if (rest.empty()) throw Error(fmt::format("the selector '{}' names nothing", selector), std::string(known_kinds));
  if (kind != kinds.end()) return kind->select(graph, rest, role);
  if (looks_like_a_kind(selector) && !names_a_file(graph, selector)) {
    throw Error(fmt::format("'{}' is no kind of selector", selector.substr(0, selector.find(':') + 1)),
                std::string(known_kinds));
  }
  return select_file(graph, selector, role);
}

}  // namespace backtrail
