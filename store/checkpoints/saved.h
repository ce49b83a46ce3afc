// Checkpoints that are kept outside the store.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/digest.h"

namespace backtrail {

class Store;

struct SavedCheckpoint {
  std::string log;  ///< The id of the run or note.
  uint64_t batches = 0;
  Digest root;
  std::string note;  ///< As it was signed, with all its signatures.
};

/// The latest of a run or a note, which may be live. Throws if its signature does not hold.
SavedCheckpoint current_checkpoint(Store& store, const std::string& log);

/// Takes any number of signed notes, as an editor or a mail may have left them: blank lines, blanks around a line,
/// byte-order marks and lines that begin with # do not count. Checks no signature. `source` names the text in errors.
std::vector<SavedCheckpoint> parse_checkpoints(std::string_view text, std::string_view source);
/// Throws if the file holds none.
std::vector<SavedCheckpoint> read_checkpoints(const std::string& path);

}  // namespace backtrail
