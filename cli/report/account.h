// What a report says of each action. The page and the write-up of an incident are both made from it.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "store/history.h"

namespace backtrail::reporting {

constexpr size_t most_entries = 50;
/// An action's sections hold this many of the longest texts between them.
constexpr size_t texts_in_an_action = 4;

/// The beginning of a recorded text. It is not yet printable.
struct Excerpt {
  /// Cuts between characters.
  static Excerpt of(std::string_view whole, size_t most);

  bool is_cut() const { return text.size() < size; }

  std::string text;
  uint64_t size = 0;  ///< Of the whole.
};

struct Entry {
  std::string label;  ///< A word of ours, such as "created" or "postgres".
  Excerpt line;       ///< A path, a statement or a URL.
  std::string note;
  Excerpt body;  ///< A diff, rows or what was printed.
};

enum class Topic { context, input, output, changes, queries, network, policy, gaps };

std::string_view topic_name(Topic topic);

struct Section {
  Topic topic = Topic::context;
  std::string title;
  std::vector<Entry> entries;
  uint64_t more = 0;  ///< How many entries are left out.
};

struct Account {
  const Action& action;
  std::string outcome;  ///< "exit 0", "blocked", "interrupted".
  bool has_failed = false;
  Excerpt command;
  std::vector<Section> sections;
};

/// Gives the actions that are `wanted`, in order, with each text cut at `most_bytes`.
void read_accounts(Store& store, const RunSummary& run, size_t most_bytes,
                   const std::function<bool(ActionIndex)>& wanted, const std::function<void(const Account&)>& sink);

}  // namespace backtrail::reporting
