// One incident, written up in Markdown for someone who was not there.
#pragma once

#include <string>

#include "cli/trace/answer.h"
#include "store/store.h"

namespace backtrail::reporting {

/// What becomes of an output, a diff or rows in which the source's bytes were seen.
enum class SourceBytes { withheld, shown };

/// `findings` has one answer, which is about `run`. `preface` is Markdown that follows the verdict.
std::string write_up(Store& store, const RunSummary& run, const Findings& findings, size_t most_bytes,
                     SourceBytes source_bytes, std::string_view preface = {});

}  // namespace backtrail::reporting
