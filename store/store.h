// Reading a store.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/fd.h"
#include "store/event.h"

namespace backtrail {

enum class RunState { live, sealed, interrupted };

/// What the index knows of a run without reading it.
struct RunSummary {
  std::string id;
  event::RunStarted start;
  Labels labels;  ///< As they stand now: those of `start`, with later changes.
  Nanoseconds started = 0;
  RunState state = RunState::live;
  uint32_t actions = 0;
  uint64_t events = 0;
  Nanoseconds added = 0;  ///< When it was written here, which for an import can be long after it started.
};

using EventSink = std::function<void(const Event&)>;

class Backend;
class StoreLocks;

/// A connection to a store, for one thread. It starts the store's service when one is needed, and again if it dies.
class Store {
 public:
  enum class IfMissing { create, treat_as_empty };

  /// Throws if `directory` holds something else, or a store of a newer format.
  explicit Store(const std::string& directory, IfMissing if_missing = IfMissing::treat_as_empty);
  Store(Store&&) noexcept;
  ~Store();

  /// Absolute, with links resolved.
  const std::string& directory() const { return directory_; }

  /// Oldest first, and without notes.
  std::vector<RunSummary> runs();
  /// The notes whose ids begin so (store/notes.h), in the order that they were begun.
  std::vector<RunSummary> notes(std::string_view id_prefix);
  /// Takes an id, a unique prefix of one, a name or "last". Throws if that names no run, or is ambiguous. Where several
  /// runs would do, a name and "last" mean the one added latest, and "last" passes over replays if it can.
  RunSummary find_run(const std::string& reference);

  /// Gives the events from `first` on, in order. The sink may use this store.
  void read_events(const std::string& run, const EventSink& sink, Sequence first = 0);
  /// As read_events, and then gives new events as they are stored, until the run is no longer live.
  void follow_events(const std::string& run, const EventSink& sink);

  /// Streams stored content, checking it against its digest. Throws if it is missing or damaged.
  void read_content(const Content& content, const ByteSink& sink);
  std::string read_content(const Content& content);

  /// The stored records themselves, for the rest of store/.
  Backend& backend();

 private:
  bool exists();
  /// Of the runs or notes whose ids begin so, oldest first. An empty prefix leaves the notes out.
  std::vector<RunSummary> summaries(std::string_view id_prefix);
  /// `head` and `start` are the run's records.
  RunSummary summarize(const std::string& run, std::string_view head, std::string_view start);
  /// Returns the number of the next event to come.
  Sequence read_batches(const std::string& run, const EventSink& sink, Sequence first, bool wait);

  std::string directory_;
  std::unique_ptr<StoreLocks> locks_;  ///< Null until the store exists.
  std::unique_ptr<Backend> backend_;
};

}  // namespace backtrail
