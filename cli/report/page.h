// The report as one HTML file. docs/report.md describes it, and page/ draws it.
#pragma once

#include <optional>
#include <vector>

#include "analysis/monitors/comparison.h"
#include "base/fd.h"
#include "cli/monitors/harms.h"
#include "store/store.h"

namespace backtrail::reporting {

struct PageContents {
  std::vector<RunSummary> runs;
  std::vector<monitors::Scorecard> cards;
  size_t uncompared = 0;  ///< That many of the cards, at the end, are shown but left out of the comparison.
  monitors::Terms terms;
  Harms harms;
  std::string program;               ///< How the commands that the page gives begin.
  std::optional<size_t> most_bytes;  ///< Of each text. By default it is the less, the more actions there are.
};

/// Holds one run in memory at a time. One that cannot be read is complained of and marked in the page. Returns those.
std::vector<std::string> write_page(Store& store, const PageContents& contents, const ByteSink& sink);

}  // namespace backtrail::reporting
