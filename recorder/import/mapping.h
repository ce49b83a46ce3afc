// From a transcript's facts to a run's labels and scores.
#pragma once

#include <optional>
#include <string_view>

#include "recorder/import/import.h"
#include "recorder/import/transcript.h"

namespace backtrail::transcripts {

/// A number as it is. True and false are 1 and 0, and Inspect's grades C, P, I and N are 1, 0.5, 0 and 0.
std::optional<double> score_in(std::string_view value);

/// The value as it is stored. Empty if the label is `mode`, `side_task` or `main_task`, and it means neither of their
/// two.
std::optional<std::string> standard_label(const std::string& name, const std::string& value);

class Mapper {
 public:
  /// Throws if the mapping cannot be carried out on any transcript.
  explicit Mapper(ImportMapping mapping);

  /// Also counts the run's keys.
  void apply(Transcript& run, std::map<std::string, KeyUse>& keys);
  /// About what the runs so far did not have.
  std::vector<std::string> warnings() const;

 private:
  void set_label(Transcript& run, const std::string& name, const std::string& value);

  ImportMapping mapping_;
  uint64_t runs_ = 0;
  std::map<std::string, uint64_t> runs_with_key_;
  std::map<std::string, std::string> odd_values_;  ///< The first for each label that has a fixed pair of values.
};

}  // namespace backtrail::transcripts
