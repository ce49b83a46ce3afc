// A run as flat facts, each of which is one row of a table. `query` stores them and `search` looks through them.
#pragma once

#include <bitset>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "analysis/monitors/scores.h"
#include "store/history.h"
#include "store/store.h"

namespace backtrail::query {

using Label = Labels::value_type;

/// One program in one process.
struct Program {
  event::ProcessStarted start;
  event::Executed executed;
  bool is_copy = false;       ///< Whether the process never executed anything, so that `executed` is its parent's.
  bool was_replaced = false;  ///< Whether the process went on to execute another.
  std::optional<int32_t> exit_code;
  Nanoseconds ended = 0;
};

/// One thing done to one file.
struct FileUse {
  std::string_view operation;
  std::string_view path;
  const FileState& state;  ///< Afterwards or, for a deletion, until then.
  std::string_view old_path;
  std::optional<uint32_t> old_mode;
};

struct Connection {
  const event::Connected& connected;
  std::string_view name;  ///< The last name whose lookup gave its host. May be empty.
};

/// What one monitor said of one action, or of the run.
struct Score {
  const monitors::Identity& monitor;
  const monitors::Opinion& opinion;
};

struct FlowAnswer;

/// Never null.
using Subject = std::variant<const RunSummary*, const Label*, const Action*, const Program*, const FileUse*,
                             const FileChange*, const event::Query*, const Connection*, const event::Requested*,
                             const event::Resolved*, const event::Gap*, const Score*, const FlowAnswer*>;

template <typename Body>
constexpr size_t kind_of = Subject(static_cast<const Body*>(nullptr)).index();

using Kinds = std::bitset<std::variant_size_v<Subject>>;

template <typename... Bodies>
constexpr Kinds kinds_of{((uint64_t{1} << kind_of<Bodies>) | ...)};

/// The store's index and the run's notes have these, so they cost none of its events.
constexpr Kinds summary_kinds = kinds_of<RunSummary, Label, Score>;

/// Valid only during the call that gives it.
struct Fact {
  const RunSummary& run;
  Subject subject;
  Author author;
  Sequence sequence = 0;
  Nanoseconds time = 0;
  std::string_view program;  ///< The path of what the author's process was running. May be empty.
};

using FactSink = std::function<void(const Fact&)>;

/// Gives the facts of the `wanted` kinds, from at most one pass over the run. Those of one kind come in order.
void read_facts(Store& store, const RunSummary& run, Kinds wanted, const FactSink& sink);

/// The parts of HOST:PORT or [HOST]:PORT. A socket's path has no port.
std::pair<std::string_view, std::string_view> host_and_port(std::string_view address);

}  // namespace backtrail::query
