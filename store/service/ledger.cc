#include "store/service/ledger.h"

#include <unistd.h>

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

}  // namespace

Ledger::Ledger(Database& database) : database_(database), signer_(load_signer()) {}

void Ledger::require_signer() const {
  if (!signer_) throw Error("the store has no signing key", "restore its file `key`, or choose another with --store");
}

void Ledger::append(request::Append append) {
  require_signer();
  std::vector<Record> records;
  for (Record& blob : append.blobs) {
    std::string key = keys::of(keys::blobs, blob.key);
    if (!database_.holds_durably(key)) records.push_back({std::move(key), std::move(blob.value)});
  }
  for (Record& last : append.last_snapshots) {
    records.push_back({keys::of(keys::last_snapshots, last.key), std::move(last.value)});
  }
  add_batches(append, records);
  if (!records.empty()) database_.write(records);
}

void Ledger::add_batches(request::Append& append, std::vector<Record>& records) const {
  const std::string head_key = keys::of_run(keys::heads, append.run);
  const std::optional<std::string> stored_head = database_.get(head_key);
  RunHead head = stored_head ? decode_head(*stored_head) : RunHead{.added = append.added};
  if (!head.signer.empty()) throw Error(fmt::format("run {} came in a bundle, and cannot grow", printable(append.run)));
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
  std::vector<Record> records;
  for (Record& batch : adopt.batches) {
    const Sequence end = keys::end_in(batch.key);
    Record leaf{keys::of_batch(keys::leaves, adopt.run, end), std::string(leaf_hash(batch.value).raw())};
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

Reply look_up(const Database& database, const Request& request) {
  if (const auto* scan = std::get_if<request::Scan>(&request)) return database.scan(*scan);
  const auto* get = std::get_if<request::Get>(&request);
  if (get == nullptr) throw Error("the store is open only for reading");
  Reply reply;
  if (std::optional<std::string> value = database.get(get->key)) reply.records.push_back({get->key, std::move(*value)});
  return reply;
}

}  // namespace backtrail
