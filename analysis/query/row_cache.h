// The rows of the runs that a query has come to so far.
//
// A join may come back to any run at any time, and memory must not grow with the store. So a run is read when a scan
// first needs it, and never again: the columns that the query uses go into a temporary database, whose cache is
// bounded. Rows are only appended, so a run is a range of row numbers.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "analysis/query/sqlite.h"
#include "analysis/query/table.h"

namespace backtrail::query {

/// The values that a scan's rows must have, by column.
using Equalities = std::map<size_t, sqlite3_value*>;

class RowCache {
 public:
  class Scan;

  explicit RowCache(const Scope& scope);

  /// Every column that the query uses must be named before the first scan.
  void want(const TableDefinition& table, ColumnSet columns);

 private:
  struct Range {
    int64_t after = 0;
    int64_t last = 0;
  };

  /// The scans of one table that compare the same columns.
  struct Lookup {
    std::set<std::optional<size_t>> scanned;  ///< Which runs, until it has an index.
    bool has_index = false;
    std::vector<Prepared> idle;
  };

  struct Rows {
    const TableDefinition* table = nullptr;
    ColumnSet wanted = 0;
    Prepared insertion;
    int64_t count = 0;
    std::vector<std::optional<Range>> of_run;
    size_t next_unread = 0;
    std::map<ColumnSet, Lookup> lookups;
    std::map<size_t, std::vector<std::string>> to_index;  ///< By column, the values in the run that is being read.
  };

  Prepared prepare(const std::string& sql);
  Range read(Rows& rows, size_t run);
  void insert(const Fact& fact);
  Lookup& lookup_for(Rows& rows, std::optional<size_t> run, const Equalities& equalities);

  const Scope& scope_;
  Database database_;
  std::map<size_t, Rows> rows_;  ///< By kind of fact.
};

class RowCache::Scan {
 public:
  /// Without a `run`, it goes through all of them.
  Scan(RowCache& cache, const TableDefinition& table, std::optional<size_t> run, const Equalities& equalities);
  Scan(const Scan&) = delete;
  Scan& operator=(const Scan&) = delete;
  ~Scan();

  bool next();
  int64_t row_number() const { return ::sqlite3_column_int64(selection_.get(), 0); }
  /// As the cache keeps it. For a column of contents, use `content`.
  sqlite3_value* value(size_t column) const;
  std::optional<StreamContent> content(size_t column) const;

 private:
  /// An equality by which the scope's index can rule runs out.
  struct Sieve {
    std::string column;
    std::string value;
  };

  void choose_sieve(const Equalities& equalities);
  /// Returns false if every run that could have a row has been read.
  bool read_another();
  void aim_at(Range range);

  RowCache& cache_;
  Rows& rows_;
  Lookup& lookup_;
  bool is_of_one_run_;
  int64_t last_ = 0;
  Prepared selection_;
  std::optional<Sieve> sieve_;
  size_t next_to_sift_ = 0;
};

}  // namespace backtrail::query
