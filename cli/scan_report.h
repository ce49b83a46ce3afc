// What `scan` prints, in each of its formats.
#pragma once

#include <string>
#include <vector>

#include "analysis/rules/rule.h"
#include "analysis/rules/scan.h"
#include "cli/json.h"

namespace backtrail {

struct ScannedRun {
  std::string id;
  std::string name;
  std::string workspace;
  rules::Scan scan;
  std::string error;  ///< Why it could not be scanned.
  std::string store;  ///< If --store named it, so that the commands which are suggested must too.

  bool has_failed() const { return !error.empty(); }
};

/// The command that shows more of a finding.
std::string command_for(const ScannedRun& run, const rules::Finding& finding);
/// Its names in order, with arrows between them.
std::string line_of(const rules::Step& step);

void print_findings(const ScannedRun& run);
void print_scan_summary(const std::vector<ScannedRun>& runs);
Json scan_json(const std::vector<ScannedRun>& runs);
/// SARIF 2.1.0.
Json scan_sarif(const std::vector<ScannedRun>& runs, const std::vector<rules::Rule>& rules);

void print_rules(const std::vector<rules::Rule>& rules);
Json rules_json(const std::vector<rules::Rule>& rules);

}  // namespace backtrail
