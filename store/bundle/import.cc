#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "store/backend.h"
#include "store/blob.h"
#include "store/bundle/bundle.h"
#include "store/bundle/reader.h"
#include "store/format/directory.h"
#include "store/format/keys.h"
#include "store/format/signer.h"
#include "store/uploader.h"

namespace backtrail {
namespace {

/// A run whose batches are smaller than this enters the store in one atomic write.
constexpr size_t largest_load = size_t{32} << 20;
constexpr int lock_patience_ms = 60'000;

/// Holds batches back, in a file with no name, until the rest of the bundle has been checked.
class Spool {
 public:
  struct Batch {
    Sequence end = 0;
    Digest leaf;
    off_t offset = 0;
    size_t size = 0;
  };

  explicit Spool(const std::string& directory) : file_(try_open_at(AT_FDCWD, directory, O_RDWR | O_TMPFILE)) {
    if (!file_) file_ = Fd(must([] { return ::memfd_create("batches", MFD_CLOEXEC); }, "make a temporary file"));
  }

  void add(const std::string& run, Sequence end, const std::string& bytes) {
    batches_[run].push_back({end, leaf_hash(bytes), ::lseek(file_.get(), 0, SEEK_END), bytes.size()});
    write_all(file_.get(), bytes);
  }

  const std::vector<Batch>& batches(const std::string& run) const { return batches_.at(run); }

  std::string read(const Batch& batch) const {
    std::string bytes(batch.size, '\0');
    ::lseek(file_.get(), batch.offset, SEEK_SET);
    if (read_fully(file_.get(), bytes) != batch.size) throw Error("a temporary file was cut short");
    return bytes;
  }

 private:
  Fd file_;
  std::map<std::string, std::vector<Batch>> batches_;
};

/// One of a run and its namesake in the store must continue the other, under the same key.
Arrival compare_with_store(Store& store, const BundledRun& run, const Spool& spool) {
  const auto conflict = [&](std::string_view difference) {
    return Error(fmt::format("the store already has a run {}, {}", run.id, difference),
                 "import the bundle into another store, with --store DIR");
  };
  const std::vector<Spool::Batch>& batches = spool.batches(run.id);
  size_t stored = 0;
  store.backend().for_each({.prefix = keys::of_run(keys::leaves, run.id)}, [&](const KeyValue& leaf) {
    if (stored < batches.size() && leaf.value != batches[stored].leaf.raw()) throw conflict("with other events");
    ++stored;
  });
  const std::optional<std::string> record = store.backend().get(keys::of_run(keys::heads, run.id));
  if (record) {
    const RunHead head = decode_head(*record);
    if (signer_of(run.id, head, read_store_key(store.directory())).encode() != run.head.signer) {
      throw conflict("signed with another key");
    }
    if (head.events >= run.head.events) return Arrival::already_here;
  }
  if (stored > batches.size()) throw conflict("left unfinished by the import of a later bundle");
  return record ? Arrival::extended : Arrival::added;
}

void store_contents(BundleReader& reader, const Store& store) {
  Uploader uploader(store.directory(), {});
  const BlobCutter::Sink upload = [&](Blob blob) { uploader.add(std::move(blob)); };
  std::optional<BlobCutter> cutter(upload);
  reader.read_contents([&](std::string_view piece) { cutter->add(piece); },
                       [&] {
                         cutter->finish();
                         cutter.emplace(upload);
                       });
  uploader.sync();
}

void adopt(Store& store, BundledRun run, const Spool& spool) {
  request::Adopt load{.run = run.id};
  size_t size = 0;
  for (const Spool::Batch& batch : spool.batches(run.id)) {
    if (size > 0 && size + batch.size > largest_load) {
      store.backend().ask(std::exchange(load, {.run = run.id}));
      size = 0;
    }
    load.batches.push_back({keys::of_batch(keys::batches, run.id, batch.end), spool.read(batch)});
    size += batch.size;
  }
  run.head.added = now();
  load.head = encode_head(run.head);
  load.start = std::move(run.start);
  store.backend().ask(load);
}

ArrivedRun admit(Store& store, const BundledRun& run, const Spool& spool) {
  const std::string signer = NoteVerifier::parse(run.head.signer).fingerprint();
  if (compare_with_store(store, run, spool) == Arrival::already_here) return {run.id, signer, Arrival::already_here};
  StoreLocks claim(store.directory());
  if (!claim.acquire(StoreLocks::of_run(run.id), StoreLocks::Mode::exclusive, lock_patience_ms)) {
    throw Error(fmt::format("run {} is being written by another process", run.id), "try again when that has ended");
  }
  const Arrival arrival = compare_with_store(store, run, spool);  // Another import may have come first.
  if (arrival != Arrival::already_here) adopt(store, run, spool);
  return {run.id, signer, arrival};
}

}  // namespace

std::vector<ArrivedRun> import_bundle(const std::string& path, Store& store, const BundleProgress& progress) {
  BundleReader reader(path, progress);
  create_store(store.directory());
  StoreLocks pins(store.directory());  // While this is held, `gc` keeps the contents that no run names yet.
  pins.acquire(StoreLocks::of_run({}), StoreLocks::Mode::shared);
  Spool spool(store.directory());
  const std::vector<BundledRun> runs = reader.read_runs(std::bind_front(&Spool::add, &spool));
  for (const BundledRun& run : runs) compare_with_store(store, run, spool);  // Any conflict comes before any write.
  store_contents(reader, store);
  std::vector<ArrivedRun> arrived;
  arrived.reserve(runs.size());
  for (const BundledRun& run : runs) arrived.push_back(admit(store, run, spool));
  return arrived;
}

}  // namespace backtrail
