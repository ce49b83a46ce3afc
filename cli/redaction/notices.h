// Telling a reader that a run is a redacted copy, and what it lacks.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "cli/json.h"
#include "store/bundle/redaction.h"
#include "store/verify.h"

namespace backtrail {

Json redaction_json(const Redaction& redaction);
/// On stderr, with the first of its places. `where` is what lists them all.
void complain_of_redaction(const Redaction& redaction, std::string_view where = "`backtrail verify RUN --json`");
/// Complains if `run` is a copy in which anything was masked or withheld, and returns whether it is.
bool warn_if_redacted(Store& store, const RunSummary& run);

/// Of the runs that `verify` found whole, in the bundle at `path` or else in the store there.
std::vector<Redaction> redactions_among(const VerifyReport& report, const std::string& path, bool is_bundle);
void print_redactions(const std::vector<Redaction>& redactions);

/// A section of an incident's write-up. `remark` is Markdown.
std::string redaction_markdown(const Redaction& redaction, std::string_view remark);

}  // namespace backtrail
