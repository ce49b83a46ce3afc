// The effects that no undo takes back.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "recorder/undo/survey.h"

namespace backtrail::undo {

class LastingEffects {
 public:
  /// Takes the events of the actions that are undone.
  void note(const Event& event);

  /// A line for each, with what the journal has outside the workspace and what the survey leaves in it.
  std::vector<std::string> describe(const Journal& journal, const Survey& survey, const RunSetting& setting) const;

 private:
  void add(std::string line);

  std::vector<std::string> lines_;
  std::map<std::string, uint64_t> counts_;
  std::set<ObjectId> outside_;  ///< The connections that left the run.
};

}  // namespace backtrail::undo
