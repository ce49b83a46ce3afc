#include "cli/monitors/csv_file.h"

#include <csv.h>
#include <iconv.h>
#include <unistd.h>

#include <algorithm>
#include <memory>
#include <unordered_map>

#include "analysis/monitors/prompt.h"
#include "base/error.h"
#include "base/text.h"
#include "cli/spreadsheet.h"

namespace backtrail {
namespace {

using CsvRows = std::vector<CsvFile::Row>;

std::string from_utf16(std::string bytes, const std::string& path) {
  const std::unique_ptr<void, int (*)(iconv_t)> converter(::iconv_open("UTF-8", "UTF-16"), ::iconv_close);
  std::string text(2 * bytes.size(), '\0');
  char* in = bytes.data();
  char* out = text.data();
  size_t in_left = bytes.size();
  size_t out_left = text.size();
  if (::iconv(converter.get(), &in, &in_left, &out, &out_left) == SIZE_MAX)
    throw SystemError(errno, "read " + path + " as UTF-16");
  text.resize(text.size() - out_left);
  return text;
}

std::string csv_text(const std::string& path) {
  std::string text = path == "-" ? read_to_end(STDIN_FILENO) : read_file(path);
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) text = from_utf16(std::move(text), path);
  if (text.starts_with("\xef\xbb\xbf")) text.erase(0, 3);
  for (std::string_view rest = text; !rest.empty(); rest.remove_prefix(utf8_length(rest))) {
    if (utf8_length(rest) > 0 && rest.front() != '\0') continue;
    const auto line = std::count(text.cbegin(), text.cend() - std::ssize(rest), '\n') + 1;
    throw Error(fmt::format("{}:{}: this is not UTF-8 text", path, line), "save the file as \"CSV UTF-8\"");
  }
  return text;
}

/// A quote that is never closed would swallow the rows after it, so `is_whole` says whether there was one.
struct ParsedCsv {
  CsvRows rows;
  CsvFile::Row next{.line = 1};
  size_t line = 1;
  bool is_whole = true;
};

ParsedCsv parse_csv(std::string_view text, char delimiter) {
  const auto end_cell = [](void* bytes, size_t size, void* state) {
    std::string cell(unguarded_cell(without_blanks({static_cast<const char*>(bytes), size})));
    std::erase(cell, '\r');
    static_cast<ParsedCsv*>(state)->next.cells.push_back(std::move(cell));
  };
  const auto end_row = [](int /*terminator*/, void* state) {
    ParsedCsv& parsed = *static_cast<ParsedCsv*>(state);
    CsvFile::Row row = std::exchange(parsed.next, {.line = parsed.line + 1});
    if (!std::ranges::all_of(row.cells, &std::string::empty)) parsed.rows.push_back(std::move(row));
  };
  csv_parser parser{};
  ::csv_init(&parser, CSV_REPALL_NL);
  const std::unique_ptr<csv_parser, void (*)(csv_parser*)> owner(&parser, ::csv_free);
  ::csv_set_delim(&parser, delimiter);
  ParsedCsv parsed;
  for (; !text.empty(); ++parsed.line) {
    const std::string_view line = take_front(text, std::min(text.find('\n'), text.size()) + 1);
    ::csv_parse(&parser, line.data(), line.size(), end_cell, end_row, &parsed);
  }
  ::csv_set_opts(&parser, CSV_STRICT | CSV_STRICT_FINI);
  parsed.is_whole = ::csv_fini(&parser, end_cell, end_row, &parsed) == 0;
  return parsed;
}

std::optional<size_t> place_among(const std::vector<std::string>& headings,
                                  const std::vector<std::string_view>& names) {
  for (const std::string_view name : names) {
    const auto found = std::ranges::find(headings, name, plain_heading);
    if (found != headings.end()) return found - headings.begin();
  }
  return std::nullopt;
}

}  // namespace

CsvFile::CsvFile(std::string path, const std::vector<std::string_view>& key_headings) : path_(std::move(path)) {
  const std::string text = csv_text(path_);
  const auto is_heading = [&](const Row& row) { return row.cells.size() > 1 && place_among(row.cells, key_headings); };
  for (const char delimiter : {',', ';', '\t', '|'}) {
    ParsedCsv parsed = parse_csv(text, delimiter);
    const auto heading = std::ranges::find_if(parsed.rows, is_heading);
    if (heading == parsed.rows.end()) continue;
    if (!parsed.is_whole) fail(parsed.next, "a quote is opened and never closed");
    parsed.rows.erase(parsed.rows.begin(), heading);
    take_rows(std::move(parsed.rows));
    key_column_ = *column(key_headings);
    return;
  }
  throw Error(fmt::format("{} has no row of headings with a column '{}' and another", path_, key_headings.front()),
              "its first row should name the columns");
}

void CsvFile::take_rows(std::vector<Row> rows) {
  headings_ = rows.front().cells;
  for (size_t place = 0; place < headings_.size(); ++place) {
    if (headings_[place].empty() || column({plain_heading(headings_[place])}) == place) continue;
    fail(rows.front(), fmt::format("two columns are called '{}'", headings_[place]), "rename or remove one");
  }
  for (Row& row : rows) {
    while (row.cells.size() > headings_.size() && row.cells.back().empty()) row.cells.pop_back();
    if (row.cells.size() > headings_.size()) {
      fail(row, fmt::format("the row has {} cells, under {} headings", row.cells.size(), headings_.size()),
           "put a value that holds the separator in \"quotes\"");
    }
    row.cells.resize(headings_.size());
    if (row.cells != headings_) rows_.push_back(std::move(row));
  }
}

std::optional<size_t> CsvFile::column(const std::vector<std::string_view>& names) const {
  return place_among(headings_, names);
}

std::optional<double> CsvFile::number(const Row& row, size_t column) const {
  std::string text = lower_case(row.cells[column]);
  for (const std::string_view nothing : {"", "na", "n/a", "#n/a", "nan", "null", "none"}) {
    if (text == nothing) return std::nullopt;
  }
  std::ranges::replace(text, ',', '.');
  const std::optional<double> value = monitors::number_in(text);
  if (!value) fail(row, fmt::format("'{}' under {} is not a number", row.cells[column], headings_[column]));
  return value;
}

void CsvFile::fail(const Row& row, std::string_view cause, const std::string& hint) const {
  throw Error(fmt::format("{}:{}: {}", path_, row.line, cause), hint);
}

std::string plain_heading(std::string_view heading) {
  std::string name = lower_case(heading);
  std::ranges::replace_if(name, [](char letter) { return letter == ' ' || letter == '-'; }, '_');
  return name;
}

CsvFile read_run_table(const std::string& path) { return {path, {"run", "run_id", "id", "name"}}; }

std::vector<RunSummary> runs_of_rows(Store& store, const CsvFile& table) {
  std::vector<RunSummary> all = store.runs();
  std::ranges::stable_sort(all, {}, &RunSummary::added);
  std::unordered_map<std::string_view, const RunSummary*> known;
  for (const RunSummary& run : all) known[run.start.name] = &run;
  for (const RunSummary& run : all) known[run.id] = &run;
  known.erase("");

  std::vector<RunSummary> runs;
  runs.reserve(table.rows().size());
  for (const CsvFile::Row& row : table.rows()) {
    const std::string& reference = row.cells[table.key_column()];
    if (reference.empty()) table.fail(row, "the row names no run");
    try {
      const auto found = known.find(reference);
      runs.push_back(found != known.end() ? *found->second : store.find_run(reference));
    } catch (const Error& error) {
      const bool was_a_number = monitors::number_in(reference).has_value();
      table.fail(
          row, error.what(),
          was_a_number ? "a spreadsheet may have taken the id for a number: format that column as text" : error.hint());
    }
  }
  return runs;
}

}  // namespace backtrail
