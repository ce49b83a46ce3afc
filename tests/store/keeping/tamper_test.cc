// Seeded tampering with a store's records. BACKTRAIL_TAMPER_ROUNDS and BACKTRAIL_TAMPER_SEED give a longer or other
// run.
#include <algorithm>
#include <cstdlib>
#include <random>

#include "base/error.h"
#include "store/backend.h"
#include "store/blob.h"
#include "store/checkpoints/comparison.h"
#include "store/format/codec.h"
#include "store/format/keys.h"
#include "store/format/signed_note.h"
#include "store/notes.h"
#include "store/snapshot.h"
#include "store/upkeep/removal.h"
#include "tests/store/test_store.h"
#include "tests/support/catch.h"

namespace backtrail {
namespace {

constexpr uint64_t batches_in_log = 7;
constexpr uint64_t events_in_batch = 3;
const std::array<std::string, 3> tampered_logs{"sealed", "interrupted", "~score.sealed.1"};

unsigned setting(const char* name, unsigned otherwise) {
  const char* value = std::getenv(name);
  return value == nullptr ? otherwise : std::stoul(value);
}

/// The content that only this batch names. Each log has one of several chunks.
std::string content_in(const std::string& log, uint64_t batch) {
  return noise(batch == 4 ? chunk_size + 99 : 50 + 400 * batch, log.size() * 100 + batch);
}

/// Its first batch names its content through a snapshot.
void write_log(const std::string& store, const std::string& log) {
  RunWriter writer(store, log);
  for (uint64_t batch = 0; batch < batches_in_log; ++batch) {
    const Content content = writer.put(content_in(log, batch));
    std::vector<Event> events{
        {.body = event::StreamData{.content = content}}, {.body = event::Gap{"a"}}, {.body = event::Gap{"b"}}};
    if (batch == 0) {
      events[0].body = event::RunStarted{.snapshot = save_snapshot({{"file", 1, {.content = content}}}, writer)};
    }
    const bool ends_run = batch + 1 == batches_in_log && log != "interrupted";
    if (ends_run) events.back().body = event::RunEnded{};
    writer.sync();
    // A writer cuts its batches by the clock.
    for (uint64_t index = 0; index < events.size(); ++index) events[index].sequence = batch * events_in_batch + index;
    Store(store).backend().ask(
        request::Append{.run = log,
                        .start = encode_batch(std::span(events).first(1)).bytes,
                        .batches = {{encode_batch(events).bytes, events[0].sequence, events_in_batch, 0, ends_run}}});
  }
}

/// One batch of one log, and the ways to get at it.
struct Victim {
  Records& records;
  const NoteSigner& stolen_key;
  std::string log;
  uint64_t batch = 0;
  uint64_t chance = 0;

  std::string key(std::string_view table, uint64_t index) const {
    return keys::of_batch(table, log, (index + 1) * events_in_batch);
  }
  std::string& bytes() { return records.at(key(keys::batches, batch)); }
  uint64_t another_batch() const { return (batch + 1 + chance % (batches_in_log - 1)) % batches_in_log; }
  ptrdiff_t place() const { return static_cast<ptrdiff_t>(chance % events_in_batch); }

  /// The record of its content or, if that has chunks, of one of them.
  std::string blob(uint64_t index) const {
    const std::string content = content_in(log, index);
    const size_t start = content.size() > chunk_size ? chance % 2 * chunk_size : 0;
    return keys::of(keys::blobs, sha256(content.substr(start, chunk_size)).raw());
  }

  void edit_events(const std::function<void(std::vector<Event>&)>& edit) {
    std::vector<Event> events = decode_batch(bytes());
    edit(events);
    for (Sequence sequence = batch * events_in_batch; Event & event : events) event.sequence = sequence++;
    bytes() = encode_batch(events).bytes;
  }

  void change_event() {
    edit_events([&](std::vector<Event>& events) { events[1 + chance % 2].time += 1; });
  }

  void mend_leaf() { records[key(keys::leaves, batch)] = leaf_hash(bytes()).raw(); }

  void erase_batch(uint64_t index) {
    records.erase(key(keys::batches, index));
    records.erase(key(keys::leaves, index));
  }

  /// Makes the summary and the signature fit the first `count` batches.
  void sign_again(uint64_t count) {
    std::string& record = records.at(keys::of_run(keys::heads, log));
    RunHead head{.events = count * events_in_batch, .ended = count == batches_in_log && decode_head(record).ended};
    for (uint64_t index = 0; index < count; ++index) head.tree.append(leaf_hash(records.at(key(keys::batches, index))));
    head.checkpoint = stolen_key.sign(checkpoint_text(log, head.tree));
    record = encode_head(head);
  }
};

/// What `verify` must say of an attack.
enum class Blame {
  batch,
  batches,  ///< A range that holds the batch.
  run,
  store,
  checkpoint,  ///< Nothing, unless it is given a saved checkpoint, and then the run.
};

struct Attack {
  const char* name;
  Blame blame;
  void (*carry_out)(Victim&);
};

void remove_event(Victim& at) {
  at.edit_events([&](std::vector<Event>& events) { events.erase(events.begin() + at.place()); });
}

void reorder_events(Victim& at) {
  at.edit_events([&](std::vector<Event>& events) { std::swap(events[at.chance % 2], events[2]); });
}

void add_event(Victim& at) {
  at.edit_events(
      [&](std::vector<Event>& events) { events.insert(events.begin() + at.place(), {.body = event::Gap{}}); });
}

void exchange_batches(Victim& at) {
  for (const std::string_view table : {keys::batches, keys::leaves}) {
    std::swap(at.records.at(at.key(table, at.batch)), at.records.at(at.key(table, at.another_batch())));
  }
}

void add_batch(Victim& at) {
  const Sequence first = batches_in_log * events_in_batch;
  at.batch = batches_in_log;
  at.records[at.key(keys::batches, at.batch)] = encode_batch(std::vector<Event>(3, {first, 0, {}, event::Gap{}})).bytes;
  at.mend_leaf();
}

void change_event_and_leaf(Victim& at) {
  at.change_event();
  at.mend_leaf();
}

void add_false_blob(Victim& at) {
  at.records[keys::of(keys::blobs, sha256("a future file").raw())] = encode_blob({.bytes = noise(9, at.chance)});
}

void add_summary(Victim& at) {
  at.records[keys::of_run(keys::heads, at.log) + "2"] = at.records.at(keys::of_run(keys::heads, "sealed"));
}

void change_tombstone(Victim& at) {
  std::string& note = at.records.lower_bound(std::string(keys::tombstones))->second;
  note[at.chance % note.size()] ^= 1;
  at.log = "removed";
}

void rewrite_and_sign(Victim& at) {
  change_event_and_leaf(at);
  at.sign_again(batches_in_log);
}

void truncate_and_sign(Victim& at) {
  const uint64_t count = std::max<uint64_t>(at.batch, 1);
  for (uint64_t index = count; index < batches_in_log; ++index) at.erase_batch(index);
  at.sign_again(count);
}

void erase_log(Victim& at) {
  std::erase_if(at.records, [&](const auto& record) { return record.first.substr(1).starts_with(at.log + '/'); });
}

constexpr std::array<Attack, 19> attacks{{
    {"event changed", Blame::batch, [](Victim& at) { at.change_event(); }},
    {"event removed", Blame::batch, remove_event},
    {"events reordered", Blame::batch, reorder_events},
    {"event added", Blame::batch, add_event},
    {"bit of a batch flipped", Blame::batch, [](Victim& at) { at.bytes()[at.chance % at.bytes().size()] ^= 4; }},
    {"batch removed with its hash", Blame::batch, [](Victim& at) { at.erase_batch(at.batch); }},
    {"batches exchanged with their hashes", Blame::batch, exchange_batches},
    {"batch added with its hash", Blame::batch, add_batch},
    {"blob changed", Blame::batch, [](Victim& at) { at.records.at(at.blob(at.batch)).back() ^= 1; }},
    {"blob removed", Blame::batch, [](Victim& at) { at.records.erase(at.blob(at.batch)); }},
    {"blobs exchanged", Blame::batch,
     [](Victim& at) { std::swap(at.records.at(at.blob(at.batch)), at.records.at(at.blob(at.another_batch()))); }},
    {"event changed with its batch's hash", Blame::batches, change_event_and_leaf},
    {"blob added under a false address", Blame::store, add_false_blob},
    {"summary removed", Blame::run, [](Victim& at) { at.records.erase(keys::of_run(keys::heads, at.log)); }},
    {"summary added", Blame::run, add_summary},
    {"tombstone changed", Blame::run, change_tombstone},
    {"run rewritten with the store's key", Blame::checkpoint, rewrite_and_sign},
    {"run truncated with the store's key", Blame::checkpoint, truncate_and_sign},
    {"run erased whole", Blame::checkpoint, erase_log},
}};

/// Seven leaves make subtrees of four, two and one.
bool names_subtree(const VerifyProblem& problem, uint64_t batch) {
  if (batch == 6) return problem.batch == batch;
  return problem.description.ends_with(batch < 4 ? "batches 0 to 3" : "batches 4 to 5");
}

bool is_blamed(const VerifyReport& report, Blame blame, const std::string& log, uint64_t batch) {
  return std::ranges::any_of(report.problems, [&](const VerifyProblem& problem) {
    if (problem.run != (blame == Blame::store ? "" : log)) return false;
    if (blame == Blame::batches) return names_subtree(problem, batch);
    return blame != Blame::batch || problem.batch == batch;
  });
}

}  // namespace

TEST_CASE("seeded tampering is always found, and blamed on the right run and batch") {
  const TestStore test;
  std::vector<SavedCheckpoint> saved;
  for (const std::string& log : tampered_logs) write_log(test.path(), log);
  write_log(test.path(), "removed");
  {
    Store store(test.path());
    remove_runs(Upkeep(store), plan_removal(store, {{"removed"}}), "rm");
    for (const std::string& log : tampered_logs) saved.push_back(current_checkpoint(store, log));
  }
  const NoteSigner stolen_key(read_file(test.path() + "/key"));
  Records sound;
  test.tamper([&](Records& records) { sound = records; });
  const auto verify_after = [&](const std::function<void(Records&)>& edit) {
    test.tamper([&](Records& records) { edit(records = sound); });
    Store store(test.path());
    return verify_store(store);
  };

  const unsigned seed = setting("BACKTRAIL_TAMPER_SEED", 1);
  const unsigned rounds = setting("BACKTRAIL_TAMPER_ROUNDS", 1);
  std::mt19937 random(seed);
  size_t all_found = 0;
  for (const Attack& attack : attacks) {
    unsigned found = 0;
    for (unsigned round = 0; round < rounds; ++round) {
      std::string log = tampered_logs.at(random() % tampered_logs.size());
      uint64_t batch = random() % batches_in_log;
      VerifyReport report = verify_after([&](Records& records) {
        Victim victim{records, stolen_key, log, batch, random()};
        attack.carry_out(victim);
        log = victim.log;
        batch = victim.batch;
      });
      INFO(attack.name << ": " << log << ", batch " << batch << ", seed " << seed << ", round " << round);
      if (attack.blame == Blame::checkpoint) {
        CHECK(report.ok());
        hold_against(saved, report, Removals::allowed);
      }
      const bool is_found = is_blamed(report, attack.blame, log, batch);
      CHECK(is_found);
      found += is_found ? 1 : 0;
    }
    fmt::print("{:<40} {} tried, {} found\n", attack.name, rounds, found);
    all_found += found;
  }
  fmt::print("tampering: {} tried, {} found\n", rounds * attacks.size(), all_found);

  VerifyReport untouched = verify_after([](Records&) {});
  hold_against(saved, untouched, Removals::are_problems);
  CHECK(untouched.ok());
}

}  // namespace backtrail
