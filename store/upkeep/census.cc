#include "store/upkeep/census.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "base/error.h"
#include "base/overloaded.h"
#include "base/text.h"
#include "store/backend.h"
#include "store/blob.h"
#include "store/format/keys.h"
#include "store/layout.h"
#include "store/notes.h"
#include "store/references.h"
#include "store/snapshot.h"
#include "store/upkeep/folders.h"
#include "store/upkeep/removal.h"

namespace backtrail {
namespace {

Use use_of_content(const EventBody& body) {
  return std::visit(Overloaded{
                        [](const event::RunStarted&) { return Use::snapshots; },
                        [](const event::StreamData&) { return Use::streams; },
                        [](const event::Exchanged&) { return Use::network; },
                        [](const event::Said&) { return Use::messages; },
                        [](const event::Shown&) { return Use::notes; },
                        [](const event::Judged&) { return Use::notes; },
                        [](const auto&) { return Use::files; },
                    },
                    body);
}

void for_each_outline(Backend& backend, const std::function<void(const std::string& key, const RecordOutline&)>& sink) {
  for (request::Measure measure;;) {
    const Reply reply = backend.ask(measure);
    for (const KeyValue& record : reply.records) sink(record.key, decode_outline(record.value));
    if (!reply.more || reply.records.empty()) return;
    measure.from = reply.records.back().key + '\0';
  }
}

/// Something that runs can share: a content's record, or an image.
struct Holding {
  static constexpr uint32_t nobody = UINT32_MAX;

  uint64_t size = 0;
  uint32_t first_user = nobody;
  uint32_t last_user = nobody;
  bool is_chunked = false;
};

/// Lists all records first, and then goes through the runs. What is written meanwhile is in no list, and so is never
/// taken for garbage.
class CensusTaker {
 public:
  CensusTaker(Store& store, const UpkeepProgress& progress)
      : store_(store), progress_(progress), locks_(store.directory()) {}

  Census take() && {
    list_records();
    list_folders();
    order_runs();
    for (user_ = 0; user_ < census_.runs.size(); ++user_) {
      progress_(fmt::format("run {} of {}", user_ + 1, census_.runs.size()));
      add_run(census_.runs[user_]);
    }
    add_strays();
    sort_holdings();
    uint64_t explained = 0;
    for (const auto& [use, size] : census_.uses) explained += size;
    census_.total = disk_usage(store_.directory());
    census_.uses[Use::other] = census_.total - std::min(census_.total, explained);
    return std::move(census_);
  }

 private:
  bool has_writer(const std::string& log) const { return locks_.is_held_by_another(StoreLocks::of_run(log)); }

  void list_records() {
    uint64_t count = 0;
    for_each_outline(store_.backend(), [&](const std::string& key, const RecordOutline& outline) {
      const std::string_view table = std::string_view(key).substr(0, 1);
      if (table == keys::blobs && key.size() == 1 + sizeof(Digest)) {
        records_[Digest::from_raw(key.substr(1))] = {.size = outline.size,
                                                     .is_chunked = is_chunked(outline.first_byte)};
      } else if (std::ranges::count(keys::of_logs, table) > 0) {
        logs_[keys::run_in(key)] += outline.size;
      } else if (table == keys::tombstones) {
        census_.uses[Use::tombstones] += outline.size;
      } else if (table == keys::pins) {
        list_pins(key, outline.size);
      }
      if (++count % 4096 == 0) progress_(fmt::format("{} records", count));
    });
  }

  void list_pins(const std::string& key, uint64_t size) {
    if (!has_writer(keys::run_in(key))) return;
    census_.uses[Use::uploads] += size;
    const std::string pins = store_.backend().get(key).value_or("");
    for (std::string_view rest = pins; !rest.empty();) pins_.emplace(take_front(rest, keys::pin_size));
  }

  void list_folders() {
    for (const StoredImage& image : list_images(store_.directory())) images_[image.id] = {disk_usage(image.path)};
    std::vector<std::string> live;
    std::vector<std::string> dead;
    {
      const SessionFreeze sessions(store_.directory());
      live = sessions.live;
      dead = sessions.dead;
    }
    for (const std::string& run : live) {
      census_.uses[Use::sessions] += disk_usage(session_directory(store_.directory(), run));
    }
    for (const std::string& folder : dead) census_.uses[Use::unused] += disk_usage(folder);
  }

  void order_runs() {
    for (const auto& [log, size] : logs_) {
      if (log.starts_with(note_mark)) notes_[std::string(subject_of(log))].push_back(log);
    }
    for (RunSummary& run : store_.runs()) {
      const std::vector<std::string>& notes = notes_[run.id];
      const bool is_busy = run.state == RunState::live ||
                           std::ranges::any_of(notes, [&](const std::string& note) { return has_writer(note); });
      census_.runs.push_back({.run = std::move(run), .notes = static_cast<uint32_t>(notes.size()), .is_busy = is_busy});
    }
    std::ranges::sort(census_.runs, std::greater(),
                      [](const RunSpace& space) { return std::tie(space.is_busy, space.run.added, space.run.id); });
  }

  void add_run(RunSpace& space) {
    uint64_t size = add_log(space.run.id);
    for (const std::string& note : notes_[space.run.id]) size += add_log(note);
    space.own += size;
    space.added += size;
    if (const auto image = images_.find(space.run.start.setting.image); image != images_.end()) {
      hold(image->second, Use::images);
    }
  }

  /// Notes without a run, and what has records but no summary.
  void add_strays() {
    while (!logs_.empty()) {
      const std::string log = logs_.begin()->first;
      const bool is_arriving = has_writer(log) && !store_.backend().get(keys::of_run(keys::heads, log));
      if (is_arriving) {
        census_.uses[Use::uploads] += logs_.extract(log).mapped();  // From a bundle, whose contents are pinned.
      } else {
        add_log(log);
      }
    }
  }

  /// Returns the size of the log's own records.
  uint64_t add_log(const std::string& log) {
    const auto listed = logs_.extract(log);
    const uint64_t size = listed ? listed.mapped() : 0;
    census_.uses[log.starts_with(note_mark) ? Use::notes : Use::events] += size;
    try {
      store_.read_events(log, [&](const Event& event) { add_event(event); });
    } catch (const Error& error) {
      if (!has_records(store_.backend(), log)) return size;  // It was removed just now.
      throw Error(fmt::format("cannot tell what run {} uses: {}", printable(log), error.what()),
                  fmt::format("`backtrail verify` shows any damage, and `backtrail rm {}` gives the run up",
                              shell_join({log})));
    }
    return size;
  }

  void add_event(const Event& event) {
    const std::optional<Content> content = content_of(event.body);
    if (!content || !content->stored) return;
    add_content(content->digest, use_of_content(event.body));
    if (event.as<event::RunStarted>() == nullptr) return;
    for (const SnapshotEntry& entry : load_snapshot(*content, store_)) {
      if (entry.state.content && entry.state.content->stored) add_content(entry.state.content->digest, Use::snapshots);
    }
  }

  /// A record that is not listed is either newer than the list, and then its chunks are pinned, or was never here.
  void add_content(const Digest& digest, Use use) {
    const auto record = records_.find(digest);
    if (record == records_.end() || !hold(record->second, use) || !record->second.is_chunked) return;
    const ChunkList parts = read_chunk_list(store_.backend(), digest);
    add_content(parts.list.digest, use);
    for (const Digest& chunk : parts.chunks) add_content(chunk, use);
  }

  /// False if the present run has it already.
  bool hold(Holding& holding, Use use) {
    if (std::exchange(holding.last_user, user_) == user_) return false;
    if (holding.first_user == Holding::nobody) {
      holding.first_user = user_;
      census_.uses[use] += holding.size;
    }
    if (user_ < census_.runs.size()) census_.runs[user_].shared += holding.size;
    return true;
  }

  /// Until now, each run's `shared` counts all that it holds.
  void credit(const Holding& holding) {
    if (holding.first_user >= census_.runs.size()) return;
    RunSpace& space = census_.runs[holding.first_user];
    space.added += holding.size;
    if (holding.last_user != holding.first_user) return;
    space.own += holding.size;
    space.shared -= holding.size;
  }

  void sort_holdings() {
    for (const auto& [id, image] : images_) {
      credit(image);
      if (image.first_user == Holding::nobody) census_.uses[Use::unused] += image.size;
    }
    std::vector<std::string> plain;
    for (const auto& [digest, record] : records_) {
      credit(record);
      if (record.first_user != Holding::nobody) continue;
      const bool is_pinned = pins_.contains(std::string(keys::pin_of(digest.raw())));
      census_.uses[is_pinned ? Use::uploads : Use::unused] += record.size;
      if (!is_pinned) (record.is_chunked ? census_.garbage : plain).push_back(keys::of(keys::blobs, digest.raw()));
    }
    std::ranges::sort(plain);
    std::ranges::move(plain, std::back_inserter(census_.garbage));
  }

  Store& store_;
  const UpkeepProgress& progress_;
  const StoreLocks locks_;
  Census census_;
  std::unordered_map<Digest, Holding> records_;
  std::map<std::string, Holding> images_;
  std::map<std::string, uint64_t> logs_;                   ///< The sizes of those that are still to be read.
  std::map<std::string, std::vector<std::string>> notes_;  ///< By their run.
  std::unordered_set<std::string> pins_;                   ///< Of live writers.
  uint32_t user_ = 0;                                      ///< The run being read. Strays come after the last.
};

}  // namespace

Census take_census(Store& store, const UpkeepProgress& progress) {
  return store_exists(store.directory()) ? CensusTaker(store, progress).take() : Census();
}

}  // namespace backtrail
