// A table of runs, as a spreadsheet or a script saved it.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "store/store.h"

namespace backtrail {

/// Takes commas, semicolons or tabs, and UTF-8 or, after its byte-order mark, UTF-16. The headings are the first row
/// that has one of `key_headings`, so a title may stand above them. Empty rows and blanks around a cell are dropped.
class CsvFile {
 public:
  struct Row {
    size_t line = 0;
    std::vector<std::string> cells;  ///< As many as there are headings.
  };

  /// "-" is standard input.
  CsvFile(std::string path, const std::vector<std::string_view>& key_headings);

  const std::vector<std::string>& headings() const { return headings_; }
  const std::vector<Row>& rows() const { return rows_; }
  /// Where the first of `key_headings` that it has stands.
  size_t key_column() const { return key_column_; }
  /// Of the first of the names that it has. They are in lower case, with `_` for a blank or a hyphen.
  std::optional<size_t> column(const std::vector<std::string_view>& names) const;

  /// Empty for an empty cell, or a word such as NA. Takes a decimal comma. Throws if it is no number.
  std::optional<double> number(const Row& row, size_t column) const;
  [[noreturn]] void fail(const Row& row, std::string_view cause, const std::string& hint = {}) const;

 private:
  void take_rows(std::vector<Row> rows);

  std::string path_;
  std::vector<std::string> headings_;
  std::vector<Row> rows_;
  size_t key_column_ = 0;
};

/// A heading as `CsvFile::column` takes it.
std::string plain_heading(std::string_view heading);

/// A table whose key column names runs, as commands do.
CsvFile read_run_table(const std::string& path);
/// The run of each row, from one listing of the store. Throws at a row that names none.
std::vector<RunSummary> runs_of_rows(Store& store, const CsvFile& table);

}  // namespace backtrail
