#include "store/upkeep/collector.h"

#include <unistd.h>

#include <algorithm>
#include <set>
#include <span>

#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "base/text.h"
#include "store/backend.h"
#include "store/format/codec.h"
#include "store/format/keys.h"
#include "store/format/sessions.h"
#include "store/layout.h"
#include "store/notes.h"
#include "store/remote/front.h"
#include "store/run_writer.h"
#include "store/upkeep/folders.h"
#include "store/upkeep/removal.h"

namespace backtrail {
namespace {

constexpr size_t keys_in_one_write = 16'384;
constexpr useconds_t poll_interval_us = 20'000;
constexpr Nanoseconds longest_freeze = 2 * one_second;
constexpr Nanoseconds starter_patience = 120 * one_second;

// What the size of the records leaves out, at most: the store's small files, and a new tombstone.
constexpr uint64_t fixed_size = uint64_t{96} << 10;
constexpr uint64_t tombstone_size = 768;

void discard(Store& store, std::span<const std::string> keys) {
  for (size_t done = 0; done < keys.size(); done += keys_in_one_write) {
    const std::span<const std::string> some = keys.subspan(done, std::min(keys_in_one_write, keys.size() - done));
    store.backend().ask(request::Discard{{some.begin(), some.end()}});
  }
}

/// The notes that were written while their run was being removed.
std::vector<NamedLog> orphaned_notes(Store& store) {
  std::set<std::string, std::less<>> removed;
  for (const Tombstone& tombstone : read_tombstones(store.backend())) removed.insert(tombstone.log);
  std::vector<NamedLog> orphans;
  if (removed.empty()) return orphans;
  for (const RunSummary& note : store.notes(note_mark)) {
    const std::string run(subject_of(note.id));
    if (note.state != RunState::live && removed.contains(run) && !has_records(store.backend(), run)) {
      orphans.push_back({note.id});
    }
  }
  return orphans;
}

/// The first run that has a session and no start in the store yet, if any.
std::optional<std::string> find_starter(Store& store, const SessionFreeze& sessions) {
  for (const std::string& run : sessions.live) {
    if (!store.backend().get(keys::of_run(keys::heads, run)) && sessions.is_still_live(run)) return run;
  }
  return std::nullopt;
}

/// A run that is starting borrows contents that it has neither sent nor named yet: those of its workspace's last
/// snapshot, or of the run that it replays, and its image. So this waits for a moment at which none is, and holds it.
/// It keeps new runs waiting only briefly.
SessionFreeze await_quiet(Store& store, const UpkeepProgress& progress) {
  const Nanoseconds deadline = now(CLOCK_MONOTONIC) + starter_patience;
  for (;; ::usleep(poll_interval_us)) {
    SessionFreeze sessions(store.directory());
    for (const Nanoseconds thaw = now(CLOCK_MONOTONIC) + longest_freeze; now(CLOCK_MONOTONIC) < thaw;) {
      const std::optional<std::string> starter = find_starter(store, sessions);
      if (!starter) return sessions;
      if (now(CLOCK_MONOTONIC) > deadline) {
        throw Error(fmt::format("run {} is still starting, so what it needs is not known", printable(*starter)),
                    "run `backtrail gc` again when it has started");
      }
      progress("waiting for a run to start");
      ::usleep(poll_interval_us);
    }
  }
}

/// Forgets the last snapshots that no run began with.
void forget_snapshots(Store& store, const std::vector<RunSummary>& runs) {
  std::set<Digest> named;
  for (const RunSummary& run : runs) {
    if (run.start.snapshot) named.insert(run.start.snapshot->digest);
  }
  const auto is_named = [&](const KeyValue& record) {
    try {
      return named.contains(decode_last_snapshot(record.value).snapshot.digest);
    } catch (const Error&) {
      return false;
    }
  };
  std::vector<std::string> stale;
  store.backend().for_each({.prefix = std::string(keys::last_snapshots)}, [&](const KeyValue& record) {
    if (!is_named(record)) stale.push_back(record.key);
  });
  discard(store, stale);
}

/// After this, a new run can borrow only what a stored run names or a writer has pinned.
void withdraw_loans(Store& store, const UpkeepProgress& progress) {
  std::optional<ImageTurn> images;
  {
    const SessionFreeze sessions = await_quiet(store, progress);
    const std::vector<RunSummary> runs = store.runs();
    forget_snapshots(store, runs);
    images.emplace(store.directory());
    for (const StoredImage& image : list_images(store.directory())) {
      const auto uses_it = [&](const RunSummary& run) { return run.start.setting.image == image.id; };
      if (std::ranges::none_of(runs, uses_it)) images->set_aside(image);
    }
  }
  progress("deleting folders");
  images->clear_away();
  clear_dead_sessions(store.directory());
}

/// A writer that has gone has stored every event that it ever will, so a census from now on sees all that it needs.
void release_pins(Store& store) {
  const StoreLocks locks(store.directory());
  std::vector<std::string> released;
  store.backend().for_each({.prefix = std::string(keys::pins)}, [&](const KeyValue& record) {
    if (!locks.is_held_by_another(StoreLocks::of_run(keys::run_in(record.key)))) released.push_back(record.key);
  });
  discard(store, released);
}

void compact(Store& store, const UpkeepProgress& progress) {
  const request::Compact request{make_run_id()};
  while (store.backend().ask(request).more) {
    progress("compacting");
    ::usleep(poll_interval_us);
  }
}

}  // namespace

Collection forecast_collection(Store& store, const Retention& retention, const UpkeepProgress& progress) {
  if (!store_exists(store.directory())) return {};
  Census census = take_census(store, progress);
  Collection forecast{.before = census.total, .sessions = census.uses[Use::sessions]};
  uint64_t kept = fixed_size;
  for (const auto& [use, size] : census.uses) {
    if (use != Use::sessions && use != Use::unused && use != Use::other) kept += size;
  }
  for (; !census.runs.empty() && !census.runs.back().is_busy; census.runs.pop_back()) {
    RunSpace& oldest = census.runs.back();
    const bool is_too_old = oldest.run.added < retention.added_before.value_or(INT64_MIN);
    if (!is_too_old && kept <= retention.most_bytes.value_or(UINT64_MAX)) break;
    kept = kept - oldest.added + tombstone_size * (1 + oldest.notes) + 2 * oldest.run.start.name.size();
    forecast.removed.push_back(std::move(oldest.run));
  }
  forecast.after = kept + forecast.sessions;
  return forecast;
}

Collection collect_garbage(Store& store, const Retention& retention, const UpkeepProgress& progress) {
  if (!store_exists(store.directory())) return {};
  const Upkeep upkeep(store);
  store.backend().ask(request::Discard{});  // A service that is too old says so before anything is changed.
  remote::refuse_while_guests_record(store.directory());
  Collection done{.before = disk_usage(store.directory())};
  if (retention.added_before || retention.most_bytes) {
    done.removed = forecast_collection(store, retention, progress).removed;
  }
  std::vector<NamedLog> logs = orphaned_notes(store);
  for (const RunSummary& run : done.removed) logs.push_back({run.id, run.start.name});
  remove_runs(upkeep, plan_removal(store, logs), "gc");

  // The order matters. A writer that outlives the first step keeps all its pins, and the service spares what they hold.
  // One that does not can have left a last snapshot, which the second step withdraws.
  release_pins(store);
  withdraw_loans(store, progress);
  const Census census = take_census(store, progress);
  progress("deleting contents");
  if (!census.garbage.empty())
    remove_tree(join_path(store.directory(), "index"));  // It may tell of runs that have gone.
  discard(store, census.garbage);
  compact(store, progress);
  done.after = disk_usage(store.directory());
  done.sessions = std::min(done.after, disk_usage(sessions_directory(store.directory())));
  return done;
}

}  // namespace backtrail
