#include "store/store.h"

#include <unistd.h>

#include <algorithm>
#include <future>
#include <span>
#include <tuple>
#include <unordered_map>

#include "base/blocked_signals.h"
#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "store/backend.h"
#include "store/blob.h"
#include "store/format/codec.h"
#include "store/format/directory.h"
#include "store/format/keys.h"
#include "store/notes.h"
#include "store/upkeep/removal.h"

namespace backtrail {
namespace {

constexpr const char* list_hint = "`backtrail runs` lists the runs";

class NoRecords : public Backend {
 public:
  Reply ask(const Request&) override { return {}; }
};

/// A store whose service cannot start, because it is a read-only copy or its disk is full, can still be read.
std::unique_ptr<Backend> open_for_reading(const std::string& directory) {
  try {
    return connect_to_service(directory);
  } catch (const Error& no_service) {
    try {
      return open_read_only(directory);
    } catch (const Error&) {
      if (::access(directory.c_str(), W_OK) != 0) throw;
      throw Error(no_service.what(), no_service.hint());
    }
  }
}

[[noreturn]] void report_damage(const std::string& run, std::string_view detail, const std::string& hint = {}) {
  throw Error(fmt::format("cannot read run {}: {}", printable(run), detail),
              hint.empty() ? "run `backtrail verify` to see what is affected" : hint);
}

/// Runs `decode`, naming the run if it fails.
template <typename Decode>
auto decode_part_of(const std::string& run, Decode decode) {
  try {
    return decode();
  } catch (const Error& error) {
    report_damage(run, error.what(), error.hint());
  }
}

void refuse_if_removed(const std::optional<Tombstone>& tombstone) {
  if (!tombstone) return;
  throw Error(fmt::format("run {} {}", printable(tombstone->log), describe_removal(*tombstone)),
              fmt::format("only its tombstone is left; {}", list_hint));
}

/// A batch that is worth a thread is decoded while the one before it is used. It must outlive the result.
std::future<std::vector<Event>> decode_soon(const KeyValue& batch) {
  constexpr size_t worth_a_thread = size_t{8} << 10;
  const auto decode = [&batch] { return decode_batch(batch.value); };
  if (batch.value.size() < worth_a_thread) return std::async(std::launch::deferred, decode);
  const BlockedSignals for_new_thread;
  return std::async(std::launch::async | std::launch::deferred, decode);
}

RunHead read_head(Backend& backend, const std::string& run) {
  const std::optional<std::string> record = backend.get(keys::of_run(keys::heads, run));
  if (!record) {
    refuse_if_removed(find_tombstone(backend, run));
    throw Error(fmt::format("there is no run {}", printable(run)), list_hint);
  }
  return decode_part_of(run, [&] { return decode_head(*record); });
}

/// Notes sort after all runs, so a scan for the runs ends at the first of them.
std::vector<KeyValue> records_of(Backend& backend, std::string_view table, std::string_view id_prefix) {
  const std::string first_note = keys::of(table, note_mark);
  std::vector<KeyValue> records;
  for (request::Scan scan{.prefix = keys::of(table, id_prefix)};; scan.from = records.back().key + '\0') {
    Reply reply = backend.ask(scan);
    for (KeyValue& record : reply.records) {
      if (id_prefix.empty() && record.key >= first_note) return records;
      records.push_back(std::move(record));
    }
    if (!reply.more || reply.records.empty()) return records;
  }
}

void relabel(std::span<RunSummary> runs, const std::vector<RunSummary>& label_notes) {
  std::unordered_map<std::string_view, Labels*> labels_of;
  for (RunSummary& run : runs) labels_of.emplace(run.id, &run.labels);
  for (const RunSummary& note : label_notes) {
    const auto labels = labels_of.find(subject_of(note.id));
    if (labels != labels_of.end()) change_labels(*labels->second, note.start.labels);
  }
}

template <typename Predicate>
const RunSummary* latest(const std::vector<RunSummary>& runs, Predicate wanted) {
  const RunSummary* found = nullptr;
  for (const RunSummary& run : runs) {
    if (wanted(run) && (found == nullptr || run.added >= found->added)) found = &run;
  }
  return found;
}

/// Null if `reference` names none of `runs`.
const RunSummary* choose(const std::vector<RunSummary>& runs, const std::string& reference) {
  if (reference.empty()) return nullptr;
  if (reference == "last") {
    const RunSummary* original =
        latest(runs, [](const RunSummary& run) { return run.start.kind != RunKind::replayed; });
    return original != nullptr ? original : latest(runs, [](const RunSummary&) { return true; });
  }
  // A name, which a stranger's bundle can choose, never takes the place of a whole id.
  if (const auto* exact = latest(runs, [&](const RunSummary& run) { return run.id == reference; })) return exact;
  if (const auto* named = latest(runs, [&](const RunSummary& run) { return run.start.name == reference; }))
    return named;
  const auto has_prefix = [&](const RunSummary& run) { return run.id.starts_with(reference); };
  if (const auto count = std::ranges::count_if(runs, has_prefix); count > 1) {
    throw Error(fmt::format("'{}' is ambiguous: {} runs have ids that begin so", printable(reference), count),
                fmt::format("give more of the id; {}", list_hint));
  }
  return latest(runs, has_prefix);
}

}  // namespace

Store::Store(const std::string& directory, IfMissing if_missing) : directory_(real_path(directory)) {
  if (if_missing == IfMissing::create) create_store(directory_);
  exists();
}

Store::Store(Store&&) noexcept = default;
Store::~Store() = default;

bool Store::exists() {
  if (!locks_ && store_exists(directory_)) {
    locks_ = std::make_unique<StoreLocks>(directory_);
    backend_.reset();
  }
  return locks_ != nullptr;
}

Backend& Store::backend() {
  const bool found = exists();
  if (!backend_) backend_ = found ? open_for_reading(directory_) : std::make_unique<NoRecords>();
  return *backend_;
}

RunSummary Store::summarize(const std::string& run, std::string_view head_record, std::string_view start_record) {
  RunHead head = decode_part_of(run, [&] { return decode_head(head_record); });
  const bool has_writer = !head.ended && locks_->is_held_by_another(StoreLocks::of_run(run));
  if (!head.ended && !has_writer) head = read_head(backend(), run);  // Its writer may have sealed it and left just now.

  Event first = decode_part_of(run, [&] { return std::move(decode_batch(start_record).front()); });
  auto* start = std::get_if<event::RunStarted>(&first.body);
  if (start == nullptr) report_damage(run, "its summary has no start");
  const RunState unsealed = has_writer ? RunState::live : RunState::interrupted;
  Labels labels = start->labels;
  return {.id = run,
          .start = std::move(*start),
          .labels = std::move(labels),
          .started = first.time,
          .state = head.ended ? RunState::sealed : unsealed,
          .actions = head.actions,
          .events = head.events,
          .added = head.added};
}

std::vector<RunSummary> Store::summaries(std::string_view id_prefix) {
  // Heads first: a run that begins between the two scans is then left out whole.
  const std::vector<KeyValue> heads = records_of(backend(), keys::heads, id_prefix);
  std::unordered_map<std::string, std::string> starts;
  for (KeyValue& start : records_of(backend(), keys::starts, id_prefix)) {
    starts.emplace(keys::run_in(start.key), std::move(start.value));
  }

  std::vector<RunSummary> runs;
  runs.reserve(heads.size());
  for (const KeyValue& head : heads) {
    const std::string run = keys::run_in(head.key);
    try {
      runs.push_back(summarize(run, head.value, starts[run]));
    } catch (const Error&) {
      if (backend().get(head.key)) throw;  // Or else it was removed just now.
    }
  }
  std::ranges::sort(runs, {}, [](const RunSummary& run) { return std::tie(run.started, run.added, run.id); });
  return runs;
}

std::vector<RunSummary> Store::runs() {
  std::vector<RunSummary> runs = summaries("");
  relabel(runs, notes(note_prefix(label_topic)));
  return runs;
}

std::vector<RunSummary> Store::notes(std::string_view id_prefix) { return summaries(id_prefix); }

RunSummary Store::find_run(const std::string& reference) {
  if (const std::optional<std::string> head = backend().get(keys::of_run(keys::heads, reference))) {
    RunSummary run = summarize(reference, *head, backend().get(keys::of_run(keys::starts, reference)).value_or(""));
    relabel({&run, 1}, notes(note_prefix(label_topic, reference)));
    return run;
  }
  const std::vector<RunSummary> all = runs();
  // A removed run's name or id can begin another's id, as it does that of its redacted copy.
  const auto has_the_name = [&](const RunSummary& run) { return run.start.name == reference; };
  const std::optional<Tombstone> tombstone = find_tombstone(backend(), reference);
  if (tombstone && (tombstone->log == reference || tombstone->name == reference) &&
      std::ranges::none_of(all, has_the_name)) {
    refuse_if_removed(tombstone);
  }
  if (const RunSummary* chosen = choose(all, reference)) return *chosen;
  refuse_if_removed(tombstone);
  if (all.empty()) {
    throw Error(fmt::format("there is no run '{}': the store {} is empty", printable(reference), printable(directory_)),
                "record one with `backtrail record`, or choose another store with --store");
  }
  throw Error(fmt::format("there is no run '{}' in the store {}", printable(reference), printable(directory_)),
              list_hint);
}

Sequence Store::read_batches(const std::string& run, const EventSink& sink, Sequence first, bool wait) {
  Sequence next = first;
  request::Scan scan{.prefix = keys::of_run(keys::batches, run),
                     .from = keys::of_batch(keys::batches, run, first) + '\0',
                     .wait = wait};
  for (bool more = true; more;) {
    const Reply reply = backend().ask(scan);
    if (reply.records.empty()) break;
    std::future<std::vector<Event>> ahead = decode_soon(reply.records.front());
    for (size_t place = 0; place < reply.records.size(); ++place) {
      const std::vector<Event> events = decode_part_of(run, [&] { return ahead.get(); });
      if (place + 1 < reply.records.size()) ahead = decode_soon(reply.records[place + 1]);
      if (events.front().sequence > next || events.back().sequence + 1 != keys::end_in(reply.records[place].key)) {
        report_damage(run, fmt::format("event {} is missing", next));
      }
      for (const Event& event : events) {
        if (event.sequence >= next) sink(event);
      }
      next = events.back().sequence + 1;
    }
    more = reply.more;
    scan = {.prefix = scan.prefix, .from = reply.records.back().key + '\0'};
  }
  return next;
}

void Store::read_events(const std::string& run, const EventSink& sink, Sequence first) {
  const uint64_t promised = read_head(backend(), run).events;
  const Sequence next = read_batches(run, sink, first, false);
  if (next >= promised) return;
  read_head(backend(), run);  // Says so if the run was removed meanwhile.
  report_damage(run, fmt::format("event {} is missing", next));
}

void Store::follow_events(const std::string& run, const EventSink& sink) {
  Sequence next = 0;
  while (!read_head(backend(), run).ended && locks_->is_held_by_another(StoreLocks::of_run(run))) {
    next = read_batches(run, sink, next, true);
  }
  read_events(run, sink, next);
}

void Store::read_content(const Content& content, const ByteSink& sink) {
  if (content.size == 0 && content.digest == sha256("")) return;
  if (!content.stored) {
    throw Error(fmt::format("only the hash of content {} was kept", content.digest.hex()),
                "files that are excluded, or only read outside the workspace, are not stored");
  }
  read_blob(backend(), content, sink);
}

std::string Store::read_content(const Content& content) {
  std::string bytes;
  read_content(content, [&](std::string_view piece) { bytes += piece; });
  return bytes;
}

}  // namespace backtrail
