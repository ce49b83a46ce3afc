// Between plain values and the messages of store/schema.capnp. Decoding damaged bytes throws Error.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "store/event.h"
#include "store/format/merkle.h"
#include "store/snapshot.h"

namespace backtrail {

constexpr size_t most_events_in_batch = 4096;

/// Is told about how much memory each part of a record will take, before that is decoded. It may throw.
using Weigher = std::function<void(uint64_t bytes)>;

struct EncodedBatch {
  std::string bytes;
  size_t events = 0;
};

/// Encodes as many of `events` as fit one batch, and at least one. They must be numbered consecutively. Throws if the
/// first alone is too large.
EncodedBatch encode_batch(std::span<const Event> events);
/// Throws, and drops nothing, if an event is of a kind that this program does not know.
std::vector<Event> decode_batch(std::string_view bytes, const Weigher& weigh = {});

std::string encode_snapshot(const Snapshot& snapshot);
/// Takes a list that would be far larger in memory than any real one of its length for damaged.
Snapshot decode_snapshot(std::string_view bytes, const Weigher& weigh = {});

struct LastSnapshot {
  Content snapshot;
  Nanoseconds began = 0;
};

std::string encode_last_snapshot(const LastSnapshot& last);
LastSnapshot decode_last_snapshot(std::string_view bytes);

/// A run as far as it is stored.
struct RunHead {
  Nanoseconds added = 0;
  uint64_t events = 0;
  uint32_t actions = 0;
  bool ended = false;
  MerkleTree tree;
  std::string checkpoint;
  std::string signer;  ///< The checkpoint's key, if the run came in a bundle. See store/format/signer.h.
  std::string receipt;
};

std::string encode_head(const RunHead& head);
RunHead decode_head(std::string_view bytes);

std::string encode_content(const Content& content);
Content decode_content(std::string_view bytes);

}  // namespace backtrail
