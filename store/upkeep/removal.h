// Removing runs, and finding the tombstones that take their place.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "store/format/directory.h"
#include "store/format/tombstone.h"

namespace backtrail {

class Backend;
class Store;

/// The turn to remove things from a store, which one command has at a time.
class Upkeep {
 public:
  /// Throws if there is no store, if it is read-only, or if another command keeps the turn for long.
  explicit Upkeep(Store& store);

  Store& store() const { return store_; }

 private:
  Store& store_;
  StoreLocks turn_;
};

struct NamedLog {
  std::string log;  ///< The id of a run or a note.
  std::string name;
};

/// A run, or a lone note, and the notes that go with it.
struct Doomed {
  NamedLog run;
  std::vector<std::string> notes;
};

/// Adds their notes to `runs`. Throws if any of them is being written.
std::vector<Doomed> plan_removal(Store& store, const std::vector<NamedLog>& runs);
/// Each run goes at once with its notes, or stays whole. Its contents stay until garbage is collected.
void remove_runs(const Upkeep& upkeep, const std::vector<Doomed>& plan, const std::string& cause);

/// Adds the ids of the runs and notes that have any record, as far as damage lets it get before it throws.
void find_logs(Backend& backend, std::set<std::string>& logs);
bool has_records(Backend& backend, const std::string& log);

/// Of runs and notes, oldest first. It checks no signature, and leaves out what it cannot parse: `verify` reports
/// those.
std::vector<Tombstone> read_tombstones(Backend& backend);
/// The latest of the run with this id, name or unique prefix.
std::optional<Tombstone> find_tombstone(Backend& backend, const std::string& reference);

}  // namespace backtrail
