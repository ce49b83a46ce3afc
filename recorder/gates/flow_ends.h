// The sources and sinks that a policy's flow rules name. Each answer is the selectors that match, as they are written.
#pragma once

#include <string>
#include <vector>

#include "recorder/gates/analyst.h"
#include "recorder/policy/policy.h"

namespace backtrail::recorder::gates {

using Selectors = std::vector<std::string>;

/// All the rules' `from`, or all their `to`.
class FlowEnds {
 public:
  FlowEnds(const policy::Policy& policy, Selectors policy::Rule::* side, const RunSetting& setting);

  bool has_files() const { return !files_.empty(); }
  bool has_variables() const { return !variables_.empty(); }
  bool has_peers() const { return !peers_.empty(); }

  /// Of a file with these absolute names.
  Selectors of_file(const std::vector<std::string>& names) const;
  Selectors of_variable(std::string_view name) const;
  Selectors of_cell(const Cell& cell) const;
  Selectors of_peer(const policy::attempt::Connection& connection) const;

 private:
  struct End {
    std::string selector;
    policy::Globs globs;
  };

  std::vector<End> files_;
  std::vector<End> variables_;
  std::vector<End> tables_;
  std::vector<End> peers_;
};

}  // namespace backtrail::recorder::gates
