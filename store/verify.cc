#include "store/verify.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/error.h"
#include "store/backend.h"
#include "store/format/codec.h"
#include "store/format/keys.h"
#include "store/format/signer.h"
#include "store/notes.h"
#include "store/references.h"
#include "store/store.h"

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
    ++report.contents;
  }

  Store& store;
  std::optional<NoteVerifier> signer;
  VerifyReport report;

 private:
  std::set<std::pair<Digest, uint64_t>> sound_contents_;
};

/// The signature vouches for the root, and the root for the batches' bytes. The stored leaf hashes prove nothing by
/// themselves: they tell which batch is to blame when the root is wrong.
class RunCheck {
 public:
  RunCheck(Audit& audit, std::string run) : audit_(audit), run_(std::move(run)) {}

  void run() {
    audit_.attempt({run_}, [&] { read_head(); });
    audit_.attempt({run_}, [&] { read_leaves(); });
    audit_.attempt({run_}, [&] { check_batches(); });
    if (head_) {
      audit_.attempt({run_, {}, "the checkpoint does not hold: "}, [&] { check_checkpoint(); });
      if (!batch_is_to_blame_) audit_.attempt({run_}, [&] { check_summary(); });
    }
    audit_.report.runs.push_back({.id = run_,
                                  .events = found_.events,
                                  .batches = found_.tree.size(),
                                  .root = found_.tree.root(),
                                  .checkpoint = head_ ? head_->checkpoint : "",
                                  .signer = signer_});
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

  void read_head() {
    const std::optional<std::string> record = backend().get(keys::of_run(keys::heads, run_));
    if (!record) throw Error("the run's summary and checkpoint are missing");
    head_ = decode_head(*record);
  }

  /// Whether a record was added after the head was read, as they are to a live run, or lies beyond any checkpoint.
  bool is_after_head(const Record& record) const { return head_ && keys::end_in(record.key) > head_->events; }

  void read_leaves() {
    backend().for_each({.prefix = keys::of_run(keys::leaves, run_)}, [&](const Record& record) {
      if (!is_after_head(record)) leaves_.emplace(keys::end_in(record.key), Leaf{leaves_.size(), record.value});
    });
  }

  void check_batches() {
    Sequence last_end = 0;
    try {
      backend().for_each({.prefix = keys::of_run(keys::batches, run_)}, [&](const Record& record) {
        last_end = keys::end_in(record.key);
        if (!is_after_head(record)) check_batch(last_end, record.value);
      });
    } catch (const Error&) {
      if (leaves_.empty()) throw;
      check_remaining_batches_singly();
    }
    blame_leaves_before(UINT64_MAX);
    if (head_ && last_end > decode_head(backend().get(keys::of_run(keys::heads, run_)).value_or("")).events) {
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
    signer_ = signer.fingerprint();
    if (!batch_is_to_blame_ && signed_text != checkpoint_text(run_, found_.tree)) {
      throw Error("the stored batches are not the ones that were signed");
    }
  }

  void check_summary() {
    const auto facts = [](const RunHead& head) { return std::tie(head.events, head.actions, head.ended, head.tree); };
    const std::optional<std::string> start = backend().get(keys::of_run(keys::starts, run_));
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
  std::string signer_;
  Sequence next_ = 0;
  bool batch_is_to_blame_ = false;
};

/// Adds the runs that have a record in `table`, stepping over the rest of each run's records.
void collect_runs(Backend& backend, std::string_view table, std::set<std::string>& runs) {
  request::Scan scan{.prefix = std::string(table), .limit = 1};
  for (Reply reply = backend.ask(scan); !reply.records.empty(); reply = backend.ask(scan)) {
    const std::string& key = reply.records.front().key;
    runs.insert(keys::run_in(key));
    scan.from = std::max(key, keys::of_batch(table, keys::run_in(key), UINT64_MAX)) + '\0';
  }
}

}  // namespace

VerifyReport verify_store(Store& store) {
  Audit audit(store);
  std::set<std::string> runs;
  // A run is found by any trace of it, since removing its summary must not hide it.
  audit.attempt({}, [&] {
    for (const std::string_view table : {keys::heads, keys::starts, keys::leaves, keys::batches}) {
      collect_runs(store.backend(), table, runs);
    }
  });
  if (!runs.empty()) audit.load_signer();
  for (const std::string& run : runs) RunCheck(audit, run).run();
  return std::move(audit.report);
}

VerifyReport verify_run(Store& store, const std::string& run) {
  Audit audit(store);
  audit.load_signer();
  RunCheck(audit, run).run();
  audit.attempt({run}, [&] {
    for (const RunSummary& note : notes_about(store, run)) RunCheck(audit, note.id).run();
  });
  return std::move(audit.report);
}

}  // namespace backtrail
