#include "store/upkeep/removal.h"

#include <algorithm>
#include <map>
#include <span>

#include "base/error.h"
#include "base/text.h"
#include "store/backend.h"
#include "store/format/keys.h"
#include "store/format/ticket.h"
#include "store/notes.h"
#include "store/store.h"

namespace backtrail {
namespace {

constexpr int turn_patience_ms = 60'000;
constexpr size_t runs_in_one_write = 128;

const std::string& existing_directory(const Store& store) {
  if (store_exists(store.directory())) return store.directory();
  throw Error("there is no store at " + store.directory(), "pass --store DIR or set BACKTRAIL_STORE");
}

[[noreturn]] void refuse_live(const std::string& log) {
  if (is_note_id(log)) {
    throw Error(fmt::format("a note on run {} is being written", subject_of(log)), "try again when scoring has ended");
  }
  throw Error(fmt::format("run {} is live, and cannot be removed", printable(log)),
              fmt::format("end it first, with `backtrail stop {}`", printable(log)));
}

/// Adds the logs that have a record in `table`, stepping over the rest of each one's records.
void add_logs(Backend& backend, std::string_view table, std::set<std::string>& logs) {
  request::Scan scan{.prefix = std::string(table), .limit = 1};
  for (Reply reply = backend.ask(scan); !reply.records.empty(); reply = backend.ask(scan)) {
    const std::string& key = reply.records.front().key;
    logs.insert(keys::run_in(key));
    scan.from = std::max(key, keys::of_batch(table, keys::run_in(key), UINT64_MAX)) + '\0';
  }
}

void remove_together(Store& store, std::span<const Doomed> group, const std::string& cause) {
  request::Remove remove{.cause = cause};
  for (const Doomed& doomed : group) {
    remove.logs.push_back({doomed.run.log, doomed.run.name});
    for (const std::string& note : doomed.notes) remove.logs.push_back({note});
  }
  StoreLocks claims(store.directory());  // The import of a bundle could otherwise extend one meanwhile.
  for (const request::Removal& removal : remove.logs) {
    if (!claims.acquire(StoreLocks::of_run(removal.log), StoreLocks::Mode::exclusive, turn_patience_ms)) {
      refuse_live(removal.log);
    }
  }
  store.backend().ask(remove);
}

}  // namespace

Upkeep::Upkeep(Store& store) : store_(store), turn_(existing_directory(store)) {
  if (remote::is_joined(store.directory())) throw Error("this store is another host's", "run the command there");
  if (turn_.acquire(StoreLocks::upkeep, StoreLocks::Mode::exclusive, turn_patience_ms)) return;
  throw Error("another `gc` or `rm` is at work in the store " + store.directory(), "try again when it has ended");
}

std::vector<Doomed> plan_removal(Store& store, const std::vector<NamedLog>& runs) {
  std::multimap<std::string, std::string> notes;
  store.backend().for_each({.prefix = keys::of(keys::heads, note_mark)}, [&](const KeyValue& head) {
    const std::string note = keys::run_in(head.key);
    notes.emplace(subject_of(note), note);
  });
  const StoreLocks locks(store.directory());
  // The writer of a sealed log can take a moment to leave, and `remove_runs` waits for that.
  const auto require_ended = [&](const std::string& log) {
    if (locks.is_held_by_another(StoreLocks::of_run(log)) && store.find_run(log).state == RunState::live) {
      refuse_live(log);
    }
  };
  std::vector<Doomed> plan;
  for (const NamedLog& run : runs) {
    Doomed& doomed = plan.emplace_back(Doomed{run});
    for (auto [note, end] = notes.equal_range(run.log); note != end; ++note) doomed.notes.push_back(note->second);
    require_ended(run.log);
    std::ranges::for_each(doomed.notes, require_ended);
  }
  return plan;
}

void remove_runs(const Upkeep& upkeep, const std::vector<Doomed>& plan, const std::string& cause) {
  for (size_t done = 0; done < plan.size(); done += runs_in_one_write) {
    remove_together(upkeep.store(), std::span(plan).subspan(done, std::min(runs_in_one_write, plan.size() - done)),
                    cause);
  }
}

void find_logs(Backend& backend, std::set<std::string>& logs) {
  for (const std::string_view table : keys::of_logs) add_logs(backend, table, logs);
}

bool has_records(Backend& backend, const std::string& log) {
  return std::ranges::any_of(keys::of_logs, [&](std::string_view table) {
    return !backend.ask(request::Scan{.prefix = keys::of_run(table, log), .limit = 1}).records.empty();
  });
}

std::vector<Tombstone> read_tombstones(Backend& backend) {
  std::vector<Tombstone> tombstones;
  backend.for_each({.prefix = std::string(keys::tombstones)}, [&](const KeyValue& record) {
    try {
      tombstones.push_back(parse_tombstone(record.value));
    } catch (const Error&) {
      return;
    }
  });
  std::ranges::stable_sort(tombstones, {}, &Tombstone::removed);
  return tombstones;
}

std::optional<Tombstone> find_tombstone(Backend& backend, const std::string& reference) {
  if (reference.empty() || reference == "last") return std::nullopt;
  std::optional<Tombstone> exact;
  std::optional<Tombstone> named;
  std::map<std::string, Tombstone> prefixed;
  for (const Tombstone& tombstone : read_tombstones(backend)) {
    if (tombstone.log == reference) exact = tombstone;
    if (tombstone.name == reference) named = tombstone;
    if (tombstone.log.starts_with(reference)) prefixed[tombstone.log] = tombstone;
  }
  if (exact) return exact;
  if (named || prefixed.size() != 1) return named;
  return prefixed.begin()->second;
}

}  // namespace backtrail
