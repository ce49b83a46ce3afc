// A file's bytes, however they were packed.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "recorder/import/spool.h"

namespace backtrail::transcripts {

struct Input {
  Spool bytes;
  bool is_zip = false;
  std::map<std::string, Extent> members;  ///< Of a zip archive. Where a name is repeated, the last.
  std::string problem;                    ///< Why unpacking stopped early, if it did.
  uint64_t packed_size = 0;
};

/// Takes "-" for standard input. Unpacks gzip, zstd and zip, and turns UTF-16 into UTF-8. Throws OverAllowance
/// for a compression bomb.
Input read_input(const std::string& path);
/// The files one after another, each on a new line.
Input read_inputs(const std::vector<std::string>& paths);

/// Tells a transcript that was compressed with zstd from a bundle, which is too.
bool holds_compressed_json(const std::string& path);

}  // namespace backtrail::transcripts
