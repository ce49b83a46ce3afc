// How events name each other, their authors and their contents.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "base/digest.h"

namespace backtrail {

/// An event's place in its run, from 0. It is the run's logical clock.
using Sequence = uint64_t;
/// Counts from 1, in the order that actions began. 0 means no action.
using ActionIndex = uint32_t;
/// Counts from 1 and, unlike a pid, is never used twice in a run. 0 means no process.
using ProcessId = uint32_t;
/// A file (one life of an inode, whatever its names) or a channel. The snapshot's files come first, from 1.
using ObjectId = uint32_t;

using Labels = std::map<std::string, std::string>;

/// Bytes, named by their SHA-256.
struct Content {
  Digest digest;
  uint64_t size = 0;
  bool stored = false;  ///< False where only the hash was kept.

  bool operator==(const Content&) const = default;
};

}  // namespace backtrail
