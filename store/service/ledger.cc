#include "store/service/ledger.h"

#include <unistd.h>

#include <algorithm>
#include <unordered_set>

#include "base/error.h"
#include "base/text.h"
#include "store/format/codec.h"
#include "store/format/directory.h"
#include "store/format/keys.h"
#include "store/format/signer.h"

namespace backtrail {
namespace {

bool exists(const char* name) { return ::access(name, F_OK) == 0; }

std::optional<NoteSigner> load_signer() {
  const Fd directory = open_file(".", O_RDONLY | O_DIRECTORY);
  if (!exists(store_file::private_key)) {
    if (exists(store_file::public_key)) return std::nullopt;
    publish_file(directory.get(), store_file::private_key, NoteSigner::generate_key());
  }
  NoteSigner signer(read_file(store_file::private_key));
  if (!exists(store_file::public_key)) {
    publish_file(directory.get(), store_file::public_key, signer.verifier().encode() + '\n');
  }
  return signer;
}

/// A writer sends each content once and may name it at any later time, so until `gc` knows the writer to be gone, it
/// must keep them all. The key is the same when an Append is repeated, and no other writer's.
KeyValue pins_of(const request::Append& append) {
  std::string pins;
  for (const KeyValue& blob : append.blobs) pins += keys::pin_of(blob.key);
  const Digest hash = Hasher().update(std::to_string(append.added)).update(pins).finish();
  return {keys::of_run(keys::pins, append.run).append(keys::pin_of(hash.raw())), std::move(pins)};
}

std::unordered_set<std::string> read_pins(const Database& database) {
  std::unordered_set<std::string> pins;
  for (request::Scan scan{.prefix = std::string(keys::pins)};;) {
    const Reply reply = database.scan(scan);
    for (const KeyValue& record : reply.records) {
      for (std::string_view rest = record.value; !rest.empty();) pins.emplace(take_front(rest, keys::pin_size));
    }
    if (!reply.more) return pins;
    scan.from = reply.records.back().key + '\0';
  }
}

bool has_record(const Database& database, std::string_view table, const std::string& log) {
  return !database.scan({.prefix = keys::of_run(table, log), .limit = 1}).records.empty();
}

bool has_trace(const Database& database, const std::string& log) {
  try {
    return std::ranges::any_of(keys::of_logs, [&](std::string_view table) { return has_record(database, table, log); });
  } catch (const Error&) {
    return true;  // A damaged record is one too.
  }
}

}  // namespace

Ledger::Ledger(Database& database) : database_(database), signer_(load_signer()) {}

void Ledger::require_signer() const {
  if (!signer_) throw Error("the store has no signing key", "restore its file `key`, or choose another with --store");
}

void Ledger::append(request::Append append) {
  require_signer();
  std::vector<KeyValue> records;
  if (!append.blobs.empty()) records.push_back(pins_of(append));
  for (KeyValue& blob : append.blobs) {
    std::string key = keys::of(keys::blobs, blob.key);
    if (!database_.holds_durably(key)) records.push_back({std::move(key), std::move(blob.value)});
  }
  for (KeyValue& last : append.last_snapshots) {
    records.push_back({keys::of(keys::last_snapshots, last.key), std::move(last.value)});
  }
  add_batches(append, records);
  if (!records.empty()) database_.write(records);
}

void Ledger::add_batches(request::Append& append, std::vector<KeyValue>& records) const {
  const std::string head_key = keys::of_run(keys::heads, append.run);
  const std::optional<std::string> stored_head = database_.get(head_key);
  RunHead head = stored_head ? decode_head(*stored_head) : RunHead{.added = append.added};
  if (!head.signer.empty()) throw Error(fmt::format("run {} came in a bundle, and cannot grow", printable(append.run)));
  // A log must never sign two checkpoints that contradict each other.
  if (!stored_head && has_record(database_, keys::tombstones, append.run)) {
    throw Error(fmt::format("run {} was removed, and its id cannot be used again", printable(append.run)));
  }
  const uint64_t stored_events = head.events;

  for (request::Batch& batch : append.batches) {
    const Sequence end = batch.first + batch.events;
    const Digest leaf = leaf_hash(batch.bytes);
    std::string leaf_key = keys::of_batch(keys::leaves, append.run, end);
    if (end <= stored_events && database_.get(leaf_key) == leaf.raw()) continue;  // Its acknowledgement was lost.
    if (batch.first != head.events || batch.events == 0) {
      throw Error(fmt::format("run {} has {} events in the store, so a batch from event {} does not continue it",
                              printable(append.run), head.events, batch.first));
    }
    records.push_back({keys::of_batch(keys::batches, append.run, end), std::move(batch.bytes)});
    records.push_back({std::move(leaf_key), std::string(leaf.raw())});
    head.tree.append(leaf);
    head.events = end;
    head.actions += batch.actions;
    head.ended = head.ended || batch.ends_run;
  }

  if (head.events == stored_events) return;
  if (!stored_head) records.push_back({keys::of_run(keys::starts, append.run), std::move(append.start)});
  head.checkpoint = signer_->sign(checkpoint_text(append.run, head.tree));
  records.push_back({head_key, encode_head(head)});
}

void Ledger::adopt(request::Adopt adopt) {
  require_signer();
  std::vector<KeyValue> records;
  for (KeyValue& batch : adopt.batches) {
    const Sequence end = keys::end_in(batch.key);
    KeyValue leaf{keys::of_batch(keys::leaves, adopt.run, end), std::string(leaf_hash(batch.value).raw())};
    if (database_.get(leaf.key).value_or(leaf.value) != leaf.value) {
      throw Error(fmt::format("the store already has a run {}, with other events", printable(adopt.run)));
    }
    records.push_back({keys::of_batch(keys::batches, adopt.run, end), std::move(batch.value)});
    records.push_back(std::move(leaf));
  }
  if (!adopt.head.empty()) {
    RunHead head = decode_head(adopt.head);
    head.receipt = signer_->sign(receipt_text(adopt.run, head));
    records.push_back({keys::of_run(keys::starts, adopt.run), std::move(adopt.start)});
    records.push_back({keys::of_run(keys::heads, adopt.run), encode_head(head)});
  }
  database_.write(records);
}

bool Ledger::erase(const Request& request) {
  const auto* logs = std::get_if<request::Remove>(&request);
  const auto* garbage = std::get_if<request::Discard>(&request);
  if (logs != nullptr) remove(*logs);
  if (garbage != nullptr) discard(*garbage);
  return logs != nullptr || garbage != nullptr;
}

void Ledger::remove(const request::Remove& remove) {
  require_signer();
  std::vector<KeyValue> tombstones;
  Deletions deletions;
  for (const request::Removal& removal : remove.logs) {
    if (!has_trace(database_, removal.log)) continue;
    const Tombstone tombstone = tombstone_for(removal, remove.cause);
    tombstones.push_back({key_of(tombstone), signer_->sign(tombstone_text(tombstone))});
    for (const std::string_view table : keys::of_logs) deletions.prefixes.push_back(keys::of_run(table, removal.log));
  }
  database_.write(tombstones, deletions);
}

Tombstone Ledger::tombstone_for(const request::Removal& removal, const std::string& cause) const {
  Tombstone tombstone{.log = removal.log, .name = removal.name, .removed = now(), .cause = cause};
  try {
    const RunHead head = decode_head(database_.get(keys::of_run(keys::heads, removal.log)).value_or(""));
    const NoteVerifier key = signer_of(removal.log, head, signer_->verifier());
    if (key.open(head.checkpoint) != checkpoint_text(removal.log, head.tree)) return tombstone;
    tombstone.events = head.events;
    tombstone.key = key.encode();
    tombstone.checkpoint = head.checkpoint;
    return tombstone;
  } catch (const Error&) {
    return tombstone;  // A damaged run can be removed, but the store does not vouch for what it held.
  }
}

void Ledger::discard(const request::Discard& discard) {
  const auto is_blob = [](const std::string& key) { return key.starts_with(keys::blobs); };
  std::unordered_set<std::string> pins;
  if (std::ranges::any_of(discard.keys, is_blob)) pins = read_pins(database_);
  Deletions deletions;
  for (const std::string& key : discard.keys) {
    if (!is_blob(key) && !key.starts_with(keys::pins) && !key.starts_with(keys::last_snapshots)) {
      throw Error("a run's records cannot be deleted without a tombstone");
    }
    if (is_blob(key) && pins.contains(std::string(keys::pin_of(key.substr(keys::blobs.size()))))) continue;
    deletions.keys.push_back(key);
  }
  database_.write({}, deletions);
}

Reply look_up(const Database& database, const Request& request) {
  if (const auto* measure = std::get_if<request::Measure>(&request)) return database.measure(*measure);
  if (const auto* scan = std::get_if<request::Scan>(&request)) return database.scan(*scan);
  const auto* get = std::get_if<request::Get>(&request);
  if (get == nullptr) throw Error("the store is open only for reading");
  Reply reply;
  if (std::optional<std::string> value = database.get(get->key)) reply.records.push_back({get->key, std::move(*value)});
  return reply;
}

}  // namespace backtrail
