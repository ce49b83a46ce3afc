// The file in a store that lets `query` pass over runs.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "analysis/query/sqlite.h"
#include "analysis/query/table.h"

namespace backtrail {

/// Keeps, for each column and finished run, the sorted hashes of its values. It is derived, so no failure is an error:
/// where the file cannot be read or written, runs are read instead. Another build of the program begins it afresh,
/// since that may make other rows of the same events.
class IndexFile : public query::ValueIndex {
 public:
  explicit IndexFile(const std::string& store_directory);
  ~IndexFile() override { save(); }

  bool rules_out(std::string_view column, const RunSummary& run, std::string_view value) override;
  void learn(std::string_view column, const RunSummary& run, const std::vector<std::string>& values) override;

 private:
  bool is_open();
  void open();
  void save() noexcept;

  std::string path_;
  bool was_tried_ = false;
  query::Database database_;
  query::Prepared selection_;
  query::Prepared insertion_;
  std::vector<std::pair<int64_t, std::vector<uint32_t>>> unsaved_;
};

}  // namespace backtrail
