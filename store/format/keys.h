// The keys of the database. Each begins with a letter that says what its value is.
#pragma once

#include <array>
#include <string>
#include <string_view>

#include "store/event.h"

namespace backtrail::keys {

constexpr std::string_view batches = "b";  ///< RUN/END: a batch, whose last event is END - 1.
constexpr std::string_view blobs = "c";    ///< DIGEST: a content, or the way to its chunks (store/blob.h).
constexpr std::string_view heads = "h";    ///< RUN/: a RunHead.
constexpr std::string_view leaves = "l";   ///< RUN/END: that batch's leaf hash.
constexpr std::string_view starts = "s";   ///< RUN/: a batch of event 0 alone, to list runs without reading them.
constexpr std::string_view last_snapshots = "w";  ///< DIRECTORY: a LastSnapshot.

constexpr std::string_view pins = "p";        ///< RUN/HASH: the `pin_of` each record that one Append brought.
constexpr std::string_view tombstones = "t";  ///< RUN/TIME: a signed note (store/format/tombstone.h).

/// The tables that make up a run or a note.
inline constexpr std::array of_logs{heads, starts, leaves, batches};

constexpr size_t pin_size = 8;

/// A pin keeps a content that a writer has sent, and may yet name in an event. A short one can only keep too much.
inline std::string_view pin_of(std::string_view digest) { return digest.substr(0, pin_size); }

inline std::string of(std::string_view table, std::string_view name) { return std::string(table).append(name); }

inline std::string of_run(std::string_view table, std::string_view run) { return of(table, run) + '/'; }

/// Numbered by its end, so that the first key after event N's is that of the batch which holds it. Big-endian, to sort.
inline std::string of_batch(std::string_view table, std::string_view run, Sequence end) {
  std::string key = of_run(table, run);
  for (int shift = 56; shift >= 0; shift -= 8) key += static_cast<char>(end >> shift);
  return key;
}

inline std::string run_in(std::string_view key) { return std::string(key.substr(1, key.find('/') - 1)); }

inline Sequence end_in(std::string_view key) {
  Sequence end = 0;
  for (const char byte : key.substr(key.find('/') + 1)) end = end << 8 | static_cast<uint8_t>(byte);
  return end;
}

}  // namespace backtrail::keys
