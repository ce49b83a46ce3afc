// Drafting the policy that allows what some runs did, and little else.
#pragma once

#include <map>
#include <set>

#include "cli/policy/stored_attempts.h"

namespace backtrail {

class PolicyDraft {
 public:
  void learn(Store& store, const RunSummary& run);
  /// In TOML.
  std::string text() const;

 private:
  using Names = std::set<std::string>;

  void note(const policy::Attempt& attempt, const RunSetting& setting);

  std::vector<std::string> runs_;
  bool has_import_ = false;
  Names programs_;
  Names changed_;
  Names retouched_;  ///< Those of which only the attributes were changed.
  Names hosts_;
  std::map<std::string, Names> methods_;                         ///< By host.
  std::map<std::pair<std::string, std::string>, Names> tables_;  ///< By engine and kind. "" stands for no table.
};

}  // namespace backtrail
