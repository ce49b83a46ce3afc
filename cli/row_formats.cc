#include "cli/row_formats.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/overloaded.h"
#include "base/text.h"
#include "cli/json.h"
#include "cli/spreadsheet.h"
#include "cli/terminal.h"

namespace backtrail {
namespace {

using query::Blob;
using query::Value;
using Row = std::vector<Value>;
using Cells = std::vector<std::string>;

/// With as many digits as tell it from every other, and never like an integer.
std::string real_text(double real) {
  const std::string text = fmt::to_string(real);
  return text.find_first_not_of("-0123456789") == std::string::npos ? text + ".0" : text;
}

/// It has yet to be made printable.
std::string text_of(const Value& value) {
  return std::visit(Overloaded{
                        [](std::monostate) { return std::string(); },
                        [](Blob blob) { return fmt::format("x'{}'", to_hex(blob.bytes)); },
                        [](double real) { return real_text(real); },
                        [](auto plain) { return fmt::format("{}", plain); },
                    },
                    value);
}

/// The first rows settle the columns' widths. A wider cell after those only pushes its own line out.
class TablePrinter final : public RowPrinter {
 public:
  TablePrinter(Cells columns, size_t widest) : widest_(widest), widths_(columns.size()) {
    for (std::string& name : columns) name = shown(name);
    hold(std::move(columns));
  }

  void add(const Row& row) override {
    Cells cells;
    for (const Value& value : row) cells.push_back(value.index() == 0 ? "NULL" : shown(text_of(value)));
    if (held_.empty()) return print_line(cells, Style::plain);
    hold(std::move(cells));
    if (held_.size() > most_held_rows || held_bytes_ > most_held_bytes) finish();
  }

  void finish() override {
    if (held_.size() == 1) return;
    for (const Cells& cells : held_) print_line(cells, &cells == &held_.front() ? Style::bold : Style::plain);
    held_.clear();
  }

 private:
  static constexpr size_t most_held_rows = 1000;
  static constexpr size_t most_held_bytes = size_t{1} << 20;
  static constexpr size_t widest_padding = 120;

  static size_t characters_in(std::string_view cell) {
    return cell.size() - std::ranges::count_if(cell, [](char byte) { return (byte & 0xc0) == 0x80; });
  }

  std::string shown(std::string_view text) const { return widest_ == 0 ? printable(text) : abbreviated(text, widest_); }

  void hold(Cells cells) {
    for (size_t column = 0; column < cells.size(); ++column) {
      widths_[column] = std::clamp(characters_in(cells[column]), widths_[column], widest_padding);
      held_bytes_ += cells[column].size();
    }
    held_.push_back(std::move(cells));
  }

  void print_line(const Cells& cells, Style style) const {
    std::string line;
    for (size_t column = 0; column + 1 < cells.size(); ++column) {
      const size_t room = widths_[column] - std::min(widths_[column], characters_in(cells[column]));
      (line += cells[column]).append(room + 2, ' ');
    }
    print_bytes(styled(style, line + cells.back()) + '\n');
  }

  size_t widest_;
  std::vector<size_t> widths_;
  std::vector<Cells> held_;  ///< The headings, and the first rows.
  size_t held_bytes_ = 0;
};

/// RFC 4180.
class CsvPrinter final : public RowPrinter {
 public:
  explicit CsvPrinter(const Cells& columns) : headings_(columns) {}

  void add(const Row& row) override {
    finish();
    print_record(row);
  }

  void finish() override {
    const Cells names = std::exchange(headings_, {});
    if (!names.empty()) print_record(Row(names.begin(), names.end()));
  }

 private:
  static std::string field_of(const Value& value) {
    const auto* recorded = std::get_if<std::string_view>(&value);
    if (recorded == nullptr) return guarded_cell(text_of(value));  // A real can be -inf.
    std::string text = guarded_cell(printable(*recorded, Layout::keep_lines));
    if (!text.empty() && text.find_first_of("\",;\t\n") == std::string::npos) return text;
    std::string field = "\"";
    for (const char byte : text) field.append(byte == '"' ? 2 : 1, byte);
    return field + '"';
  }

  static void print_record(const Row& row) {
    std::string record;
    for (const Value& value : row) (record += field_of(value)) += ',';
    record.pop_back();
    print("{}\r\n", record.empty() ? "\"\"" : record);  // Readers skip an empty line.
  }

  Cells headings_;  ///< Until they are printed.
};

class JsonPrinter final : public RowPrinter {
 public:
  explicit JsonPrinter(const Cells& columns) {
    for (const std::string& name : columns) keys_.push_back(Json(name).compact());
  }

  void add(const Row& row) override {
    std::string text = std::exchange(is_first_, false) ? "[\n  {" : ",\n  {";
    for (size_t column = 0; column < row.size(); ++column) {
      text += fmt::format("{}{}: {}", column == 0 ? "" : ", ", keys_[column], json_of(row[column]).compact());
    }
    print_bytes(text + '}');
  }

  void finish() override { print_bytes(is_first_ ? "[]\n" : "\n]\n"); }

 private:
  static Json json_of(const Value& value) {
    return std::visit(
        Overloaded{
            [](std::monostate) { return Json(); },
            [](Blob blob) { return Json::object({{"blob", to_hex(blob.bytes)}}); },
            [](double real) { return std::isinf(real) ? Json::object({{"real", real_text(real)}}) : Json(real); },
            [](auto plain) { return Json(plain); },
        },
        value);
  }

  Cells keys_;
  bool is_first_ = true;
};

}  // namespace

std::unique_ptr<RowPrinter> table_printer(std::vector<std::string> columns, size_t widest) {
  return std::make_unique<TablePrinter>(std::move(columns), widest);
}

std::unique_ptr<RowPrinter> csv_printer(const std::vector<std::string>& columns) {
  return std::make_unique<CsvPrinter>(columns);
}

std::unique_ptr<RowPrinter> json_printer(const std::vector<std::string>& columns) {
  return std::make_unique<JsonPrinter>(columns);
}

}  // namespace backtrail
