// The report as one HTML file. docs/report.md describes it, and page/ draws it.
#pragma once

#include <optional>
#include <vector>

#include "analysis/monitors/comparison.h"
#include "base/fd.h"
#include "store/store.h"

namespace backtrail::reporting {

struct PageContents {
  std::vector<RunSummary> runs;
  std::vector<monitors::Scorecard> cards;
  monitors::Terms terms;
  std::optional<size_t> most_bytes;  ///< Of each text. By default it is the less, the more actions there are.
};

/// Holds one run in memory at a time. One that cannot be read is complained of and marked in the page. Returns those.
std::vector<std::string> write_page(Store& store, const PageContents& contents, const ByteSink& sink);

}  // namespace backtrail::reporting
