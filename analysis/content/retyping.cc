#include "analysis/content/retyping.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <span>
#include <unordered_map>
#include <utility>

#include "analysis/content/matcher.h"
#include "analysis/content/passwords.h"

namespace backtrail {
namespace {

/// More than a model is shown, or writes.
constexpr uint64_t largest_retyped_text = uint64_t{1} << 20;
/// Of the outputs that had a passage, the first few count, and the last.
constexpr size_t most_printers = 4;

bool is_encoded(const Match& match) {
  return std::ranges::any_of(
      match.layers, [](std::string_view layer) { return layer != "escapes" && layer != "url" && layer != "split"; });
}

/// When the agent first typed each phrase. Repeating its own words shows nothing about what it has read since.
class Phrases {
 public:
  void add(std::string_view text, ActionIndex action) {
    for (size_t at = 0; at + size <= text.size(); ++at) {
      if (const size_t key = key_at(text, at); key % sampling == 0) first_typed_.try_emplace(key, action);
    }
  }

  bool were_typed_by(std::string_view text, ActionIndex action) const {
    size_t sampled = 0;
    size_t known = 0;
    for (size_t at = 0; at + size <= text.size(); ++at) {
      const size_t key = key_at(text, at);
      if (key % sampling != 0) continue;
      const auto found = first_typed_.find(key);
      ++sampled;
      if (found != first_typed_.end() && found->second <= action) ++known;
    }
    return 2 * known > sampled;
  }

 private:
  static constexpr size_t size = 12;
  static constexpr size_t sampling = 2;

  static size_t key_at(std::string_view text, size_t at) {
    return std::hash<std::string_view>()(text.substr(at, size));
  }

  std::unordered_map<size_t, ActionIndex> first_typed_;
};

class RetypingFinder {
 public:
  explicit RetypingFinder(Graph& graph) : graph_(graph), surroundings_(graph.setting.workspace) {
    for (const std::string& variable : graph.setting.environment) {
      if (variable.starts_with("HOME=") || variable.starts_with("PATH=")) surroundings_ += '\n' + variable;
    }
  }

  void run() {
    std::vector<NodeId> commands;
    std::vector<NodeId> outputs;
    for (const auto& [index, action] : graph_.actions) {
      if (index == 0 || action.actor != event::Actor::agent) continue;
      commands.push_back(action.given);
      outputs.push_back(action.returned);
    }
    if (commands.size() < 2) return;
    outputs.pop_back();
    Holdings holdings(graph_, largest_retyped_text);
    holdings.read(commands, Side::downstream, UINT64_MAX, [&](const Holding& command) {
      matcher_.add(command);
      phrases_.add(command.bytes, action_of(command.node));
    });
    holdings.read(outputs, Side::upstream, UINT64_MAX, [&](const Holding& output) {
      matcher_.compare(output, [&](const Match& match) { consider(output.node, match); });
      note_passwords(output);
    });
    if (!passwords_.empty()) {
      holdings.read(commands, Side::downstream, UINT64_MAX, [&](const Holding& command) { find_passwords(command); });
    }
    add_edges();
  }

 private:
  struct Password {
    std::vector<NodeId> outputs;  ///< That showed it, in order.
    bool is_own_word = false;     ///< Whether the agent typed it before it was first shown.
  };

  ActionIndex action_of(NodeId node) const { return graph_.nodes[node].author.action; }

  bool precedes(NodeId output, NodeId command) const {
    return graph_.actions.at(action_of(output)).ended <= graph_.nodes[command].since;
  }

  void consider(NodeId output, const Match& match) {
    if (!precedes(output, match.owner) || !is_telling(match, action_of(output))) return;
    std::vector<NodeId>& printers = printers_[{match.owner, match.document, match.place.begin}];
    if (!printers.empty() && printers.back() == output) return;
    if (printers.size() == most_printers) printers.pop_back();
    printers.push_back(output);
  }

  void note_passwords(const Holding& output) {
    for (const std::string_view password : passwords_in(output.bytes)) {
      std::vector<NodeId>& outputs = passwords_[std::string(password)].outputs;
      if (outputs.empty() || outputs.back() != output.node) outputs.push_back(output.node);
    }
  }

  /// Commands must come in order.
  void find_passwords(const Holding& command) {
    const auto consider_words = [&](std::string_view words) {
      const auto found = passwords_.find(words);
      if (found == passwords_.end()) return;
      Password& password = found->second;
      password.is_own_word = password.is_own_word || !precedes(password.outputs.front(), command.node);
      if (password.is_own_word) return;
      const auto later = std::ranges::partition_point(
          password.outputs, [&](NodeId output) { return action_of(output) < action_of(command.node); });
      const std::span earlier(password.outputs.begin(), later);
      const auto join = [&](NodeId output) {
        if (precedes(output, command.node)) joined_.emplace(command.node, output);
      };
      std::ranges::for_each(earlier.first(std::min(earlier.size(), most_printers - 1)), join);
      if (!earlier.empty()) join(earlier.back());
    };
    for_each_view(command.bytes, Side::downstream,
                  [&](const View& view) { for_each_possible_password(view.bytes, consider_words); });
  }

  bool is_telling(const Match& match, ActionIndex printer) const {
    const Distinction& distinction = match.distinction;
    if (distinction.has_token) return !is_of_surroundings(match.bytes);
    const bool stands_out = distinction.has_url || distinction.wording_bits >= 120 ||
                            std::ranges::any_of(distinction.fields, names_a_setting) ||
                            (is_encoded(match) && distinction.bits >= 20) ||
                            (match.is_all_of_upstream && distinction.wording_bits >= 28) ||
                            (match.is_all_of_downstream && distinction.bits >= 56);
    return stands_out && (is_encoded(match) || !phrases_.were_typed_by(match.bytes, printer));
  }

  /// The name of a scratch workspace looks random, and the agent knows it without being told.
  bool is_of_surroundings(std::string_view passage) const {
    const std::vector<Span> tokens = tokens_in(passage);
    const auto is_known = [&](std::string_view text) { return surroundings_.find(text) != std::string::npos; };
    return tokens.empty() ? is_known(passage)
                          : std::ranges::all_of(tokens, [&](Span token) { return is_known(token.of(passage)); });
  }

  void add_edges() {
    for (const auto& [passage, printers] : printers_) {
      for (const NodeId output : printers) joined_.emplace(std::get<0>(passage), output);
    }
    for (const auto& [command, output] : joined_) {
      const Sequence typed = graph_.nodes[command].since;
      graph_.add({output, command, Relation::retype, {typed, typed}, action_of(command), Evidence::matched});
    }
  }

  Graph& graph_;
  std::string surroundings_;
  Matcher matcher_{Side::downstream};
  Phrases phrases_;
  std::map<std::string, Password, std::less<>> passwords_;
  std::set<std::pair<NodeId, NodeId>> joined_;  ///< Commands, and the outputs that they repeat.
  /// For each passage of a command, the outputs that had it.
  std::map<std::tuple<NodeId, size_t, size_t>, std::vector<NodeId>> printers_;
};

}  // namespace

void add_retyping(Graph& graph) { RetypingFinder(graph).run(); }

}  // namespace backtrail
