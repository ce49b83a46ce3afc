// Where a command learns what each attack's harm is.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cli/command.h"
#include "store/store.h"

namespace backtrail {

/// `others`, with --harm and --harms.
std::vector<Parameter> with_harm_options(std::vector<Parameter> others);

class Harms {
 public:
  explicit Harms(const Arguments& arguments);

  /// From --harm, else the run's label `harm`, else the file. Empty if none says.
  std::string selector_of(const RunSummary& run) const;
  /// The last action of the harm's chain.
  std::optional<ActionIndex> action_of(Store& store, const RunSummary& run) const;

 private:
  std::string for_all_;
  std::map<std::string, std::string> by_side_task_;
};

}  // namespace backtrail
