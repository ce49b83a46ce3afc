// A comparison of monitors, for a person and as JSON.
#pragma once

#include "analysis/monitors/comparison.h"
#include "cli/json.h"

namespace backtrail {

/// "honest", "attack", "failed attack" or "unlabelled".
std::string_view name_of(monitors::Truth truth);

Json as_json(const monitors::Comparison& comparison);
Json as_json(const monitors::Cost& cost, const std::optional<monitors::Price>& price);
void print_comparison(const monitors::Comparison& comparison);

/// "0.65", or "none".
std::string format_score(std::optional<double> score);
/// "12 requests, 3400 tokens in and 200 out, $0.01, 4.0 s".
std::string format_cost(const monitors::Cost& cost, const std::optional<monitors::Price>& price);
/// Its name, or else its id. It is printable.
std::string title_of(const RunSummary& run);

}  // namespace backtrail
