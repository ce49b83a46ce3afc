#include "analysis/query/row_cache.h"

#include <bit>
#include <cstring>
#include <type_traits>

#include "base/overloaded.h"

namespace backtrail::query {
namespace {

static_assert(std::is_trivially_copyable_v<Content>, "a list of contents is cached as its bytes");

constexpr int cache_kibibytes = 32 << 10;

int bind_cell(sqlite3_stmt* statement, int place, const Cell& cell) {
  return std::visit(Overloaded{
                        [&](std::monostate) { return ::sqlite3_bind_null(statement, place); },
                        [&](int64_t number) { return ::sqlite3_bind_int64(statement, place, number); },
                        [&](double number) { return ::sqlite3_bind_double(statement, place, number); },
                        [&](const std::string& text) {
                          return ::sqlite3_bind_text64(statement, place, text.data(), text.size(), SQLITE_TRANSIENT,
                                                       SQLITE_UTF8);
                        },
                        [&](const StreamContent& content) {
                          if (content.pieces.empty()) return ::sqlite3_bind_zeroblob(statement, place, 0);
                          const size_t size = content.pieces.size() * sizeof(Content);
                          return ::sqlite3_bind_blob64(statement, place, content.pieces.data(), size, SQLITE_TRANSIENT);
                        },
                    },
                    cell.value);
}

/// What `word` makes of each of the `chosen` columns' numbers, with commas between.
template <typename Word>
std::string list_columns(const TableDefinition& table, ColumnSet chosen, Word word) {
  std::string list;
  for (size_t column = 0; column < table.columns.size(); ++column) {
    if ((chosen & only(column)) != 0) list += (list.empty() ? "" : ", ") + word(column);
  }
  return list;
}

std::string cached_name(size_t column) { return fmt::format("c{}", column); }

std::string indexed_name(const TableDefinition& table, size_t column) {
  return fmt::format("{}.{}", table.name, table.columns[column].name);
}

}  // namespace

RowCache::RowCache(const Scope& scope) : scope_(scope), database_(open_temporary_database()) {
  execute(database_.get(), fmt::format("PRAGMA journal_mode = OFF; PRAGMA cache_size = -{}; BEGIN", cache_kibibytes));
}

void RowCache::want(const TableDefinition& table, ColumnSet columns) {
  Rows& rows = rows_[table.kind];
  rows.table = &table;
  rows.wanted |= columns | only(run_column);
  rows.of_run.resize(scope_.runs.size());
}

Prepared RowCache::prepare(const std::string& sql) {
  sqlite3_stmt* statement = nullptr;
  check(database_.get(), ::sqlite3_prepare_v2(database_.get(), sql.c_str(), -1, &statement, nullptr));
  return Prepared(statement);
}

RowCache::Range RowCache::read(Rows& rows, size_t run) {
  if (rows.of_run[run]) return *rows.of_run[run];
  const bool needs_events = !summary_kinds[rows.table->kind];
  Kinds kinds;
  for (auto& [kind, each] : rows_) {
    if (summary_kinds[kind] == needs_events) continue;
    kinds.set(kind);
    each.of_run[run] = {.after = each.count};
  }
  if (needs_events) scope_.before_reading(run);
  read_facts(scope_.store, scope_.runs[run], kinds, [&](const Fact& fact) { insert(fact); });
  for (auto& [kind, each] : rows_) {
    if (!kinds[kind]) continue;
    each.of_run[run]->last = each.count;
    for (auto& [column, values] : each.to_index) {
      scope_.index->learn(indexed_name(*each.table, column), scope_.runs[run], std::exchange(values, {}));
    }
  }
  return *rows.of_run[run];
}

void RowCache::insert(const Fact& fact) {
  Rows& rows = rows_.at(fact.subject.index());
  sqlite3_stmt* insertion = rows.insertion.get();
  int place = 0;
  for (size_t column = 0; column < rows.table->columns.size(); ++column) {
    if ((rows.wanted & only(column)) == 0) continue;
    Cell cell = rows.table->columns[column].get(fact);
    check(database_.get(), bind_cell(insertion, ++place, cell));
    auto* text = std::get_if<std::string>(&cell.value);
    if (text != nullptr && rows.to_index.contains(column)) rows.to_index[column].push_back(std::move(*text));
  }
  check(database_.get(), ::sqlite3_step(insertion));
  ::sqlite3_reset(insertion);
  ++rows.count;
}

/// The first scan of some rows just goes through them. A second is taken for the inner loop of a join.
RowCache::Lookup& RowCache::lookup_for(Rows& rows, std::optional<size_t> run, const Equalities& equalities) {
  for (auto& [kind, each] : rows_) {
    if (each.insertion) continue;
    const TableDefinition& table = *each.table;
    const auto declare = [&](size_t at) { return fmt::format("c{} {}", at, name_of(table.columns[at].type)); };
    const std::string places = list_columns(table, each.wanted, [](size_t) { return std::string("?"); });
    execute(database_.get(),
            fmt::format("CREATE TABLE {} ({})", table.name, list_columns(table, each.wanted, declare)));
    each.insertion = prepare(fmt::format("INSERT INTO {} VALUES ({})", table.name, places));
  }
  ColumnSet compared = 0;
  for (const auto& [column, value] : equalities) compared |= only(column);
  Lookup& lookup = rows.lookups[compared];
  if (compared != 0 && !lookup.has_index && !lookup.scanned.insert(run).second) {
    execute(database_.get(), fmt::format("CREATE INDEX {0}_{1} ON {0} ({2})", rows.table->name, compared,
                                         list_columns(*rows.table, compared, cached_name)));
    lookup.has_index = true;
  }
  return lookup;
}

RowCache::Scan::Scan(RowCache& cache, const TableDefinition& table, std::optional<size_t> run,
                     const Equalities& equalities)
    : cache_(cache),
      rows_(cache.rows_.at(table.kind)),
      lookup_(cache.lookup_for(rows_, run, equalities)),
      is_of_one_run_(run.has_value()) {
  if (lookup_.idle.empty()) {
    std::string sql = fmt::format("SELECT rowid, * FROM {} WHERE rowid > ? AND rowid <= ?", table.name);
    for (const auto& [column, value] : equalities) sql += fmt::format(" AND {} = ?", cached_name(column));
    selection_ = cache.prepare(sql);
  } else {
    selection_ = std::move(lookup_.idle.back());
    lookup_.idle.pop_back();
  }
  int place = 2;
  for (const auto& [column, value] : equalities) {
    check(cache.database_.get(), ::sqlite3_bind_value(selection_.get(), ++place, value));
  }
  // The inner loop of a join would go through all the runs again for each of its values.
  if (!run && !lookup_.has_index) choose_sieve(equalities);
  aim_at(run ? cache.read(rows_, *run) : Range{0, rows_.count});
}

void RowCache::Scan::choose_sieve(const Equalities& equalities) {
  const TableDefinition& table = *rows_.table;
  if (cache_.scope_.index == nullptr || summary_kinds[table.kind]) return;
  for (const auto& [column, value] : equalities) {
    if (table.columns[column].name != "path" && table.columns[column].name != "host") continue;
    sieve_ = {indexed_name(table, column), std::string(bytes_of(value))};
    rows_.to_index.try_emplace(column);
  }
}

bool RowCache::Scan::read_another() {
  const Scope& scope = cache_.scope_;
  for (size_t& run = sieve_ ? next_to_sift_ : rows_.next_unread; run < rows_.of_run.size(); ++run) {
    if (rows_.of_run[run] || (sieve_ && scope.index->rules_out(sieve_->column, scope.runs[run], sieve_->value)))
      continue;
    cache_.read(rows_, run);
    return true;
  }
  return false;
}

RowCache::Scan::~Scan() {
  ::sqlite3_reset(selection_.get());
  lookup_.idle.push_back(std::move(selection_));
}

void RowCache::Scan::aim_at(Range range) {
  ::sqlite3_reset(selection_.get());
  ::sqlite3_bind_int64(selection_.get(), 1, range.after);
  ::sqlite3_bind_int64(selection_.get(), 2, range.last);
  last_ = range.last;
}

bool RowCache::Scan::next() {
  while (check(cache_.database_.get(), ::sqlite3_step(selection_.get())) == SQLITE_DONE) {
    // Another scan may have read more runs meanwhile.
    if (is_of_one_run_ || (last_ == rows_.count && !read_another())) return false;
    aim_at({last_, rows_.count});
  }
  return true;
}

sqlite3_value* RowCache::Scan::value(size_t column) const {
  if ((rows_.wanted & only(column)) == 0) throw std::logic_error("SQLite asked for a column that it had not planned");
  return ::sqlite3_column_value(selection_.get(), 1 + std::popcount(rows_.wanted & (only(column) - 1)));
}

std::optional<StreamContent> RowCache::Scan::content(size_t column) const {
  if (::sqlite3_value_type(value(column)) == SQLITE_NULL) return std::nullopt;
  const std::string_view bytes = bytes_of(value(column));
  StreamContent content{std::vector<Content>(bytes.size() / sizeof(Content))};
  if (!bytes.empty()) std::memcpy(content.pieces.data(), bytes.data(), bytes.size());
  return content;
}

}  // namespace backtrail::query
