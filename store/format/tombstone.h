// What stays of a run or a note that was removed: a note that the store signs. docs/store.md gives its text.
#pragma once

#include <string>
#include <string_view>

#include "base/clock.h"

namespace backtrail {

struct Tombstone {
  std::string log;  ///< The id of the run or note.
  std::string name;
  Nanoseconds removed = 0;
  std::string cause;  ///< The command that removed it.
  // These are empty if its summary was damaged.
  uint64_t events = 0;
  std::string key;         ///< Of its signer, as NAME+ID+KEY.
  std::string checkpoint;  ///< Its last.

  std::string note;  ///< The signed note that it was read from.
};

/// Its key in the database. A run that has come back in a bundle can be removed again.
std::string key_of(const Tombstone& tombstone);

/// The text to sign.
std::string tombstone_text(const Tombstone& tombstone);
/// Checks no signature. Throws unless the note's text is one that `tombstone_text` writes.
Tombstone parse_tombstone(std::string_view note);

/// "was removed by `rm` at 2026-03-01 14:05:09 UTC".
std::string describe_removal(const Tombstone& tombstone);

}  // namespace backtrail
