#include "store/verify.h"

#include <algorithm>
#include <bit>
#include <map>
#include <set>
#include <unordered_set>

#include "base/error.h"
#include "store/backend.h"
#include "store/blob.h"
#include "store/format/codec.h"
#include "store/format/keys.h"
#include "store/format/signer.h"
#include "store/notes.h"
#include "store/references.h"
#include "store/store.h"
#include "store/upkeep/removal.h"

namespace backtrail {
namespace {

/// What the checks of all runs share.
class Audit {
 public:
  explicit Audit(Store& audited) : store(audited) {}

  /// Reports a failure of `check` as a problem, which begins with `subject`.
  void attempt(const VerifyProblem& subject, const std::function<void()>& check) {
    try {
      check();
    } catch (const Error& error) {
      report.problems.push_back({subject.run, subject.batch, subject.description + error.what()});
    }
  }

  void load_signer() {
    if (std::exchange(has_sought_signer_, true)) return;
    attempt({.description = "no signature can be checked: "}, [&] {
      signer = read_store_key(store.directory());
      report.signer = signer->fingerprint();
    });
  }

  /// Reads each sound content once, and throws for a damaged one every time.
  void check_content(const std::optional<Content>& content) {
    if (!content || !content->stored || sound_contents_.contains({content->digest, content->size})) return;
    store.read_content(*content, [](std::string_view) {});
    sound_contents_.emplace(content->digest, content->size);
    remember_records(*content);
    ++report.contents;
  }

  /// A record that nothing names is no evidence. But a later run that had the same address to store would take it over.
  void check_unnamed_records() {
    store.backend().for_each({.prefix = std::string(keys::blobs)}, [&](const KeyValue& record) {
      attempt({.description = "a record that no run names: "}, [&] {
        const Digest digest = Digest::from_raw(record.key.substr(keys::blobs.size()));
        if (named_records_.contains(digest)) return;
        ++report.unnamed;
        try {
          check_blob(store.backend(), digest);
        } catch (const Error&) {
          if (store.backend().get(record.key)) throw;  // Or else it was collected just now.
        }
      });
    });
  }

  /// Those of one run and its notes, or all if `run` is empty.
  void check_tombstones(const std::string& run) {
    store.backend().for_each({.prefix = std::string(keys::tombstones)}, [&](const KeyValue& record) {
      const std::string log = keys::run_in(record.key);
      if (!run.empty() && log != run && !(is_note_id(log) && subject_of(log) == run)) return;
      load_signer();
      if (!signer) return;
      attempt({log, {}, "its tombstone does not hold: "}, [&] {
        signer->open(record.value);
        Tombstone tombstone = parse_tombstone(record.value);
        if (key_of(tombstone) != record.key) throw Error("it was made for another run, or at another time");
        report.tombstones.push_back(std::move(tombstone));
      });
    });
    std::ranges::stable_sort(report.tombstones, {}, &Tombstone::removed);
  }

  bool has_tombstone(const std::string& log) {
    return !store.backend()
                .ask(request::Scan{.prefix = keys::of_run(keys::tombstones, log), .limit = 1})
                .records.empty();
  }

  bool was_removed(const std::string& log) { return has_tombstone(log) && !has_records(store.backend(), log); }

  Store& store;
  std::optional<NoteVerifier> signer;
  VerifyReport report;

 private:
  void remember_records(const Content& content) {
    named_records_.insert(content.digest);
    if (content.size <= chunk_size) return;
    const ChunkList listed = read_chunk_list(store.backend(), content.digest);
    named_records_.insert(listed.chunks.begin(), listed.chunks.end());
    remember_records(listed.list);
  }

  std::set<std::pair<Digest, uint64_t>> sound_contents_;
  std::unordered_set<Digest> named_records_;
  bool has_sought_signer_ = false;
};

/// The signature vouches for the root, and the root for the batches' bytes. The stored leaf hashes prove nothing by
/// themselves: they tell which batch is to blame when the root is wrong.
class RunCheck {
 public:
  RunCheck(Audit& audit, std::string run) : audit_(audit), run_(std::move(run)) {}

  void run() {
    const size_t earlier_problems = audit_.report.problems.size();
    audit_.load_signer();
    audit_.attempt({run_}, [&] { read_head(); });
    audit_.attempt({run_}, [&] { read_leaves(); });
    audit_.attempt({run_}, [&] { check_batches(); });
    if (head_) {
      audit_.attempt({run_, {}, "the checkpoint does not hold: "}, [&] { check_checkpoint(); });
      if (!batch_is_to_blame_) audit_.attempt({run_}, [&] { check_summary(); });
      audit_.attempt({run_}, [&] { check_origin(); });
    }
    if (audit_.report.problems.size() > earlier_problems && was_removed()) {
      audit_.report.problems.resize(earlier_problems);
      return;
    }
    audit_.report.runs.push_back({.id = run_,
                                  .events = found_.events,
                                  .batches = found_.tree.size(),
                                  .root = found_.tree.root(),
                                  .checkpoint = head_ ? head_->checkpoint : "",
                                  .signer = signer_ ? signer_->fingerprint() : "",
                                  .key = signer_ ? signer_->encode() : "",
                                  .leaves = std::move(found_leaves_)});
    audit_.report.events += found_.events;
    audit_.report.batches += found_.tree.size();
  }

 private:
  struct Leaf {
    uint64_t index = 0;
    std::string hash;
  };

  Backend& backend() { return audit_.store.backend(); }

  void blame(uint64_t batch, std::string description) {
    audit_.report.problems.push_back({run_, batch, std::move(description)});
    batch_is_to_blame_ = true;
  }

  /// Perhaps while it was being checked.
  bool was_removed() {
    try {
      return audit_.was_removed(run_);
    } catch (const Error&) {
      return false;
    }
  }

  /// The record of a table that has one for each run.
  std::optional<std::string> only_record(std::string_view table) {
    const std::string key = keys::of_run(table, run_);
    if (!backend().ask(request::Scan{.prefix = key, .from = key + '\0', .limit = 1}).records.empty()) {
      throw Error("a second summary was added to the run");
    }
    return backend().get(key);
  }

  void read_head() {
    const std::optional<std::string> record = only_record(keys::heads);
    if (!record) throw Error("the run's summary and checkpoint are missing");
    head_ = decode_head(*record);
  }

  /// Whether a record was added after the head was read, as they are to a live run, or lies beyond any checkpoint.
  bool is_after_head(const KeyValue& record) const { return head_ && keys::end_in(record.key) > head_->events; }

  void read_leaves() {
    backend().for_each({.prefix = keys::of_run(keys::leaves, run_)}, [&](const KeyValue& record) {
      last_end_ = keys::end_in(record.key);
      if (!is_after_head(record)) leaves_.emplace(last_end_, Leaf{leaves_.size(), record.value});
    });
  }

  void check_batches() {
    try {
      backend().for_each({.prefix = keys::of_run(keys::batches, run_)}, [&](const KeyValue& record) {
        last_end_ = std::max(last_end_, keys::end_in(record.key));
        if (!is_after_head(record)) check_batch(keys::end_in(record.key), record.value);
      });
    } catch (const Error&) {
      if (leaves_.empty()) throw;
      check_remaining_batches_singly();
    }
    blame_leaves_before(UINT64_MAX);
    if (head_ && next_ < head_->events && found_.tree.size() < head_->tree.size()) {
      blame(found_.tree.size(), fmt::format("the batches of events {} to {} are missing", next_, head_->events - 1));
    }
    if (head_ && last_end_ > decode_head(backend().get(keys::of_run(keys::heads, run_)).value_or("")).events) {
      blame(head_->tree.size(), "a batch was added after the last checkpoint");
    }
  }

  /// A scan cannot get past a record that the disk has damaged.
  void check_remaining_batches_singly() {
    for (const auto& [end, leaf] : std::map(leaves_)) {
      try {
        if (const auto bytes = backend().get(keys::of_batch(keys::batches, run_, end))) check_batch(end, *bytes);
      } catch (const Error& error) {
        blame_leaves_before(end);
        blame(leaf.index, error.what());
        leaves_.erase(end);
        next_ = end;
      }
    }
  }

  /// Leaves are forgotten as their batches are met, so those that are passed over have lost theirs.
  void blame_leaves_before(Sequence end) {
    for (auto leaf = leaves_.begin(); leaf != leaves_.end() && leaf->first < end; leaf = leaves_.erase(leaf)) {
      blame(leaf->second.index, fmt::format("the batch of events {} to {} is missing", next_, leaf->first - 1));
      next_ = leaf->first;
    }
  }

  void check_batch(Sequence end, const std::string& bytes) {
    blame_leaves_before(end);
    const auto leaf = leaves_.extract(end);
    const uint64_t index = leaf ? leaf.mapped().index : found_.tree.size();
    const Digest hash = leaf_hash(bytes);
    found_.tree.append(hash);
    found_leaves_.push_back(hash);
    const Sequence first = std::exchange(next_, end);
    if (!leaf || leaf.mapped().hash != hash.raw()) {
      blame(index, fmt::format("the batch of events {} to {} is not the one that was stored", first, end - 1));
      return;
    }
    try {
      const std::vector<Event> events = decode_batch(bytes);
      if (events.front().sequence != first || events.back().sequence + 1 != end) {
        throw Error(fmt::format("events {} to {} stand where {} to {} should", events.front().sequence,
                                events.back().sequence, first, end - 1));
      }
      for (const Event& event : events) check_event(index, event);
    } catch (const Error& error) {
      blame(index, error.what());
    }
  }

  void check_event(uint64_t batch, const Event& event) {
    ++found_.events;
    if (event.as<event::ActionStarted>() != nullptr) ++found_.actions;
    if (event.as<event::RunEnded>() != nullptr) found_.ended = true;
    if (event.sequence == 0) first_event_ = event;
    if (const auto* start = event.as<event::RunStarted>(); start != nullptr && start->snapshot) {
      audit_.attempt({run_, batch, "the snapshot: "}, [&] { check_snapshot(batch, *start->snapshot); });
    } else if (const std::optional<Content> content = content_of(event.body)) {
      audit_.attempt({run_, batch, fmt::format("event {}: ", event.sequence)}, [&] { audit_.check_content(content); });
    }
  }

  void check_snapshot(uint64_t batch, const Content& snapshot) {
    audit_.check_content(snapshot);
    for (const SnapshotEntry& entry : load_snapshot(snapshot, audit_.store)) {
      audit_.attempt({run_, batch, fmt::format("{} in the snapshot: ", entry.path)},
                     [&] { audit_.check_content(entry.state.content); });
    }
  }

  void check_checkpoint() {
    if (!audit_.signer) return;
    const NoteVerifier signer = signer_of(run_, *head_, *audit_.signer);
    const std::string signed_text = signer.open(head_->checkpoint);
    signer_ = signer;
    if (batch_is_to_blame_ || signed_text == checkpoint_text(run_, found_.tree)) return;
    if (signed_text != checkpoint_text(run_, head_->tree) || head_->tree.size() != found_.tree.size()) {
      throw Error("the stored batches are not the ones that were signed");
    }
    blame_subtrees();
  }

  /// A batch was forged together with its leaf hash. The signed root still vouches for the summary's subtrees.
  void blame_subtrees() {
    uint64_t first = 0;
    for (size_t index = 0; index < head_->tree.subtrees().size(); ++index) {
      const uint64_t size = std::bit_floor(head_->tree.size() - first);
      if (head_->tree.subtrees()[index] != found_.tree.subtrees()[index]) {
        audit_.report.problems.push_back(
            {run_, size == 1 ? std::optional(first) : std::nullopt,
             fmt::format("the stored batches are not the ones that were signed: the change is in {}",
                         size == 1 ? "this one" : fmt::format("batches {} to {}", first, first + size - 1))});
      }
      first += size;
    }
    batch_is_to_blame_ = true;
  }

  /// A note or a replay that was made in this store shows that its run was here too.
  void check_origin() {
    const auto* start = first_event_ ? first_event_->as<event::RunStarted>() : nullptr;
    if (start == nullptr || !head_->signer.empty() || start->origin.empty()) return;
    if (start->kind != RunKind::note && start->kind != RunKind::replayed) return;
    if (has_records(backend(), start->origin) || audit_.has_tombstone(start->origin)) return;
    audit_.report.problems.push_back(
        {start->origin, {}, fmt::format("it is gone without a tombstone, though {} refers to it", run_)});
  }

  void check_summary() {
    const auto facts = [](const RunHead& head) { return std::tie(head.events, head.actions, head.ended, head.tree); };
    const std::optional<std::string> start = only_record(keys::starts);
    if (facts(*head_) != facts(found_) || !start || decode_batch(*start).front() != first_event_) {
      throw Error("the run's summary does not match its events");
    }
  }

  Audit& audit_;
  const std::string run_;
  std::optional<RunHead> head_;
  std::map<Sequence, Leaf> leaves_;  ///< By the end of their batch.
  RunHead found_;                    ///< What the batches add up to.
  std::optional<Event> first_event_;
  std::vector<Digest> found_leaves_;
  std::optional<NoteVerifier> signer_;
  Sequence last_end_ = 0;  ///< Of any leaf or batch.
  Sequence next_ = 0;
  bool batch_is_to_blame_ = false;
};

}  // namespace

VerifyReport verify_store(Store& store) {
  Audit audit(store);
  std::set<std::string> logs;
  // A run is found by any trace of it, since removing its summary must not hide it.
  audit.attempt({}, [&] { find_logs(store.backend(), logs); });
  const bool is_readable = audit.report.ok();
  for (const std::string& log : logs) RunCheck(audit, log).run();
  if (is_readable) audit.attempt({}, [&] { audit.check_tombstones({}); });
  // After damage, what a run names is not known.
  if (audit.report.ok()) audit.attempt({}, [&] { audit.check_unnamed_records(); });
  return std::move(audit.report);
}

VerifyReport verify_run(Store& store, const std::string& run) {
  Audit audit(store);
  RunCheck(audit, run).run();
  audit.attempt({run}, [&] {
    for (const RunSummary& note : notes_about(store, run)) RunCheck(audit, note.id).run();
    audit.check_tombstones(run);
  });
  return std::move(audit.report);
}

}  // namespace backtrail
