#include "store/run_writer.h"

#include <sys/random.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <unordered_set>

#include "base/files.h"
#include "base/text.h"
#include "store/format/codec.h"
#include "store/format/directory.h"
#include "store/key_masks.h"
#include "store/notes.h"
#include "store/uploader.h"

namespace backtrail {
namespace {

/// Forgetting a digest only means sending its content again.
constexpr size_t most_remembered_digests = 200'000;

StoreLocks claim_run(const std::string& directory, const std::string& run) {
  if (!is_run_id(run) && !is_note_id(run)) throw Error(fmt::format("'{}' cannot be the id of a run", printable(run)));
  create_store(directory);
  StoreLocks locks(directory);
  if (!locks.acquire(StoreLocks::of_run(run), StoreLocks::Mode::exclusive)) {
    throw Error(fmt::format("run {} is already being written", run));
  }
  return locks;
}

/// Finds a key even where it spans two pieces.
class MaskingCutter {
 public:
  MaskingCutter(const BlobCutter::Sink& sink, const KeyMasks& masks) : cutter_(sink), masks_(masks) {}

  void add(std::string_view bytes) {
    if (masks_.empty()) return cutter_.add(bytes);
    waiting_ += bytes;
    pass_on(waiting_.size() - masks_.unfinished_end(waiting_));
  }

  Content finish() {
    pass_on(waiting_.size());
    return cutter_.finish();
  }

 private:
  void pass_on(size_t size) {
    std::string whole = std::exchange(waiting_, waiting_.substr(size));
    whole.resize(size);
    masks_.apply(whole);
    cutter_.add(whole);
  }

  BlobCutter cutter_;
  const KeyMasks& masks_;
  std::string waiting_;
};

}  // namespace

class RunWriter::Impl {
 public:
  Impl(const std::string& directory, std::string id)
      : run(std::move(id)), claim(claim_run(directory, run)), uploader(directory, run) {}

  const std::string run;
  const StoreLocks claim;
  Uploader uploader;
  KeyMasks masks;
  Sequence next_sequence = 0;
  std::unordered_set<Digest> sent;

  const BlobCutter::Sink send_if_new = [this](Blob blob) {
    if (sent.size() >= most_remembered_digests) sent.clear();
    if (sent.insert(blob.digest).second) {
      uploader.add(std::move(blob));
    } else {
      uploader.throw_if_failed();
    }
  };
};

RunWriter::RunWriter(const std::string& store_directory, std::string run)
    : impl_(std::make_unique<Impl>(real_path(store_directory), std::move(run))) {}

RunWriter::~RunWriter() = default;

const std::string& RunWriter::run() const { return impl_->run; }

Sequence RunWriter::next_sequence() const { return impl_->next_sequence; }

KeyMasks& RunWriter::masks() { return impl_->masks; }

Sequence RunWriter::append(Author author, EventBody body, Nanoseconds time) {
  if (std::holds_alternative<event::RunStarted>(body) != (impl_->next_sequence == 0)) {
    throw Error("a run must begin with its start, and have only one");
  }
  if (!impl_->masks.empty()) impl_->masks.apply(body);
  impl_->uploader.add(Event{.sequence = impl_->next_sequence, .time = time, .author = author, .body = std::move(body)});
  return impl_->next_sequence++;
}

Content RunWriter::put(std::string_view bytes) {
  MaskingCutter cutter(impl_->send_if_new, impl_->masks);
  cutter.add(bytes);
  return cutter.finish();
}

Content RunWriter::put_file(int fd) {
  MaskingCutter cutter(impl_->send_if_new, impl_->masks);
  read_whole_file(fd, [&](std::string_view piece) { cutter.add(piece); });
  return cutter.finish();
}

void RunWriter::remember_snapshot(const std::string& directory, const Content& snapshot, Nanoseconds began) {
  impl_->uploader.add_last_snapshot({directory, encode_last_snapshot({snapshot, began})});
}

void RunWriter::sync() { impl_->uploader.sync(); }

bool is_run_id(std::string_view run) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '-' || letter == '_';
  };
  return !run.empty() && run.size() <= 128 && run != "last" && std::ranges::all_of(run, is_plain);
}

std::string make_run_id() {
  std::array<char, 6> bytes{};
  must([&] { return ::getrandom(bytes.data(), bytes.size(), 0); }, "get random bytes");
  return to_hex({bytes.data(), bytes.size()});
}

}  // namespace backtrail
