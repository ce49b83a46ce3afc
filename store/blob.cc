#include "store/blob.h"

#include "base/error.h"
#include "base/text.h"
#include "store/backend.h"
#include "store/format/codec.h"
#include "store/format/compression.h"
#include "store/format/keys.h"

namespace backtrail {
namespace {

// A record's first byte.
constexpr char compressed_tag = 'z';
constexpr char chunked_tag = 'c';

constexpr size_t digest_size = sizeof(Digest::bytes);
constexpr const char* verify_hint = "run `backtrail verify` to see what else is affected";

[[noreturn]] void report_damaged_blob(const Digest& digest) {
  throw Error(fmt::format("content {} is damaged in the store", digest.hex()), verify_hint);
}

std::string fetch(Backend& backend, const Digest& digest) {
  std::optional<std::string> record = backend.get(keys::of(keys::blobs, digest.raw()));
  if (!record) throw Error(fmt::format("content {} is missing from the store", digest.hex()), verify_hint);
  return std::move(*record);
}

std::string open_chunk(const Digest& digest, std::string_view record) {
  if (!record.starts_with(compressed_tag)) report_damaged_blob(digest);
  std::string bytes;
  try {
    bytes = decompress(record.substr(1), chunk_size);
  } catch (const Error&) {
    report_damaged_blob(digest);
  }
  if (sha256(bytes) != digest) report_damaged_blob(digest);
  return bytes;
}

void read_chunks(Backend& backend, const Content& content, const Content& list, const ByteSink& sink) {
  // Each list is far shorter than what it lists, so lists of lists cannot go round in a circle.
  if (list.size > content.size / 2) report_damaged_blob(content.digest);
  Hasher whole;
  uint64_t size = 0;
  read_blob(backend, list, [&](std::string_view digests) {
    for (; !digests.empty(); digests.remove_prefix(digest_size)) {
      const Digest digest = Digest::from_raw(digests.substr(0, digest_size));
      const std::string chunk = open_chunk(digest, fetch(backend, digest));
      size += chunk.size();
      if (size > content.size) report_damaged_blob(content.digest);
      whole.update(chunk);
      sink(chunk);
    }
  });
  if (size != content.size || whole.finish() != content.digest) report_damaged_blob(content.digest);
}

}  // namespace

std::string encode_blob(const Blob& blob) {
  return blob.chunk_list ? chunked_tag + encode_content(*blob.chunk_list) : compressed_tag + compress(blob.bytes);
}

bool is_chunked(char first_byte) { return first_byte == chunked_tag; }

void BlobCutter::add(std::string_view bytes) {
  size_ += bytes.size();
  while (!bytes.empty()) {
    if (chunk_.size() == cut_at_) cut_chunk();
    const std::string_view piece = bytes.substr(0, cut_at_ - chunk_.size());
    chunk_ += piece;
    bytes.remove_prefix(piece.size());
  }
}

Content BlobCutter::finish() {
  if (list_) cut_chunk();
  const Digest digest = list_ ? whole_->finish() : sha256(chunk_);
  sink_(list_ ? Blob{.digest = digest, .chunk_list = list_->finish()} : Blob{digest, std::move(chunk_)});
  return {.digest = digest, .size = size_, .stored = true};
}

void BlobCutter::cut_chunk() {
  if (!list_) {
    whole_.emplace();
    list_ = std::make_unique<BlobCutter>(sink_, cut_at_);
  }
  whole_->update(chunk_);
  const Digest digest = sha256(chunk_);
  sink_({digest, std::exchange(chunk_, {})});
  list_->add(digest.raw());
}

void read_blob(Backend& backend, const Content& content, const ByteSink& sink) {
  const std::string record = fetch(backend, content.digest);
  if (content.size > 0 && record.starts_with(chunked_tag)) {
    read_chunks(backend, content, decode_content(record.substr(1)), sink);
    return;
  }
  const std::string bytes = open_chunk(content.digest, record);
  if (bytes.size() != content.size) report_damaged_blob(content.digest);
  if (!bytes.empty()) sink(bytes);
}

ChunkList read_chunk_list(Backend& backend, const Digest& digest) {
  const std::string record = fetch(backend, digest);
  if (!record.starts_with(chunked_tag)) report_damaged_blob(digest);
  ChunkList parts{.list = decode_content(record.substr(1))};
  read_blob(backend, parts.list, [&](std::string_view digests) {
    while (!digests.empty()) parts.chunks.push_back(Digest::from_raw(take_front(digests, digest_size)));
  });
  return parts;
}

void check_blob(Backend& backend, const Digest& digest) {
  if (const std::string record = fetch(backend, digest); !record.starts_with(chunked_tag)) {
    open_chunk(digest, record);
    return;
  }
  Hasher whole;
  for (const Digest& chunk : read_chunk_list(backend, digest).chunks) {
    whole.update(open_chunk(chunk, fetch(backend, chunk)));
  }
  if (whole.finish() != digest) report_damaged_blob(digest);
}

}  // namespace backtrail
