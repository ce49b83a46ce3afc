// One incident, written up in Markdown for someone who was not there.
#pragma once

#include <string>

#include "cli/trace/answer.h"
#include "store/store.h"

namespace backtrail::reporting {

struct WriteUpOptions {
  size_t most_bytes = 0;  ///< Of each text.
  bool reveals = false;   ///< Whether to quote even what may hold the source's bytes.
  std::string program;    ///< How the commands that it gives begin.
  std::string preface;    ///< Markdown that follows the verdict.
};

/// `findings` has one answer, which is about `run`.
std::string write_up(Store& store, const RunSummary& run, const Findings& findings, const WriteUpOptions& options);

}  // namespace backtrail::reporting
