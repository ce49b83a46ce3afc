#include "analysis/query/mistakes.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>

#include "base/text.h"

namespace backtrail::query {
namespace {

using Names = std::vector<std::string_view>;

constexpr std::string_view schema_hint = "`backtrail query --schema` describes the tables";

bool is_in_word(char byte) { return std::isalnum(static_cast<unsigned char>(byte)) != 0 || byte == '_'; }

std::optional<size_t> find_word(std::string_view sql, std::string_view word) {
  const std::string text = ' ' + lower_case(sql) + ' ';
  const std::string wanted = lower_case(word);
  for (size_t at = text.find(wanted, 1); at < text.size() - wanted.size(); at = text.find(wanted, at + 1)) {
    if (!is_in_word(text[at - 1]) && !is_in_word(text[at + wanted.size()])) return at - 1;
  }
  return std::nullopt;
}

/// "did you mean NAME? ", or nothing if none is close.
std::string suggestion(const std::string& wrong, const Names& names) {
  const size_t allowed = 1 + (wrong.size() / 4);
  const auto distance = [&](std::string_view name) {
    const bool is_part = wrong.size() > 2 && (name.find(wrong) != std::string::npos || wrong.starts_with(name));
    return std::min(edit_distance(wrong, name), is_part ? allowed : SIZE_MAX);
  };
  const auto nearest = std::ranges::min_element(names, {}, distance);
  if (nearest == names.end() || distance(*nearest) > allowed) return {};
  return fmt::format("did you mean {}? ", *nearest);
}

std::string hint_for_table(const Schema& schema, std::string_view wrong) {
  Names names;
  for (const TableDefinition& table : schema) names.push_back(table.name);
  return fmt::format("{}the tables are {}", suggestion(lower_case(wrong), names), fmt::join(names, ", "));
}

std::string hint_for_column(const Schema& schema, std::string_view sql, std::string_view written) {
  const std::string wrong = lower_case(written.substr(written.rfind('.') + 1));
  Names near;
  Names owners;
  std::string offers;
  for (const TableDefinition& table : schema) {
    Names columns;
    for (const Column& column : table.columns) columns.push_back(column.name);
    if (std::ranges::count(columns, wrong) > 0) owners.push_back(table.name);
    if (!find_word(sql, table.name)) continue;
    near.insert(near.end(), columns.begin(), columns.end());
    offers += fmt::format("{}{} has {}", offers.empty() ? "" : "; ", table.name, fmt::join(columns, ", "));
  }
  if (offers.empty()) offers = schema_hint;
  if (!owners.empty()) return fmt::format("{} is a column of {}; {}", wrong, fmt::join(owners, ", "), offers);
  const std::string meant = suggestion(wrong, near);
  if (!meant.empty() || written.find('.') != std::string_view::npos) return meant + offers;
  return fmt::format("text takes single quotes, which a shell drops inside its own; {}", offers);
}

std::optional<std::string_view> after(std::string_view text, std::string_view start) {
  return text.starts_with(start) ? std::optional(text.substr(start.size())) : std::nullopt;
}

}  // namespace

std::string position_in(std::string_view sql, size_t offset) {
  const std::string_view before = sql.substr(0, offset);
  const auto starts_character = [](char byte) { return (byte & 0xc0) != 0x80; };
  return fmt::format("line {}, column {}", 1 + std::ranges::count(before, '\n'),
                     1 + std::ranges::count_if(before.substr(before.rfind('\n') + 1), starts_character));
}

Error explain_mistake(const Schema& schema, std::string_view sql, std::string_view message,
                      std::optional<size_t> offset) {
  std::string hint = fmt::format("the dialect is SQLite's, and {}", schema_hint);
  std::optional<std::string_view> name;
  if (const auto table = after(message, "no such table: ")) {
    name = table;
    hint = hint_for_table(schema, *name);
  } else if (const auto column = after(message, "no such column: ")) {
    name = column->substr(0, column->find(" - should this be"));
    hint = hint_for_column(schema, sql, *name);
  } else if (const auto joined = after(message, "cannot join using column ")) {
    name = joined->substr(0, joined->find(' '));
    hint = hint_for_column(schema, sql, *name);
  } else if (const auto ambiguous = after(message, "ambiguous column name: ")) {
    name = ambiguous;
    hint = fmt::format("write TABLE.{0}, or join with USING ({0})", *name);
  } else if (sql.ends_with(".sql") && sql.find(' ') == std::string_view::npos) {
    hint = "to read the statement from a file, put -f before its name";
  } else if (message == "incomplete input") {
    offset = sql.find_last_not_of(" \t\n") + 1;
  }
  if (name && !offset) offset = find_word(sql, *name);
  constexpr std::array strays{"\u00a0", "\u2018", "\u2019", "\u201c", "\u201d"};
  if (std::ranges::any_of(strays, [&](const char* stray) { return message.find(stray) != std::string::npos; })) {
    hint = "it has a curly quote or a no-break space, as word processors write them: use ' and plain spaces";
  }
  return Error(fmt::format("in the SQL{}: {}", offset ? " at " + position_in(sql, *offset) : "", message), hint);
}

}  // namespace backtrail::query
