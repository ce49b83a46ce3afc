// Reading one table of a policy's file, with errors that name the line.
#pragma once

#include "base/toml_file.h"
#include "recorder/policy/policy.h"

namespace backtrail::policy {

using Words = TomlFile::Names;

/// Each function that reads a key gives an empty value if the table lacks it, and throws if it holds something else.
class Section {
 public:
  Section(const toml::table& table, const Places& places) : table_(table), places_(places), file_(places.file) {}

  const Places& places() const { return places_; }
  size_t line() const { return table_.source().begin.line; }
  bool has(std::string_view key) const { return table_.contains(key); }
  std::vector<std::string_view> keys() const;

  /// At the key's line or, if there is no such key, the table's.
  [[noreturn]] void fail(std::string_view key, std::string_view cause, const std::string& hint = {}) const;
  [[noreturn]] void fail(const toml::node& node, std::string_view cause, const std::string& hint = {}) const;
  void allow_only(Words known) const { file_.check_keys(table_, known); }

  std::string text(std::string_view key) const;
  /// A list, or one text alone.
  std::vector<std::string> texts(std::string_view key) const;
  /// The position of the word among `choices`.
  size_t choice(std::string_view key, const std::string& word, Words choices) const;
  bool flag(std::string_view key, bool otherwise) const;
  double fraction(std::string_view key, double otherwise) const;
  /// A positive whole number, or a text such as "10M".
  uint64_t amount(std::string_view key) const;
  /// A number of seconds, or a text such as "10m".
  Nanoseconds duration(std::string_view key) const;
  std::shared_ptr<const re2::RE2> expression(std::string_view key) const;
  Globs paths(std::string_view key) const;
  /// The glob, made absolute.
  std::string path_from(std::string_view key, const std::string& glob) const;

  /// The items of a list, or else the one value.
  std::vector<const toml::node*> items(std::string_view key) const { return TomlFile::items_of(table_.get(key)); }
  std::vector<Section> sections(std::string_view key) const;
  std::optional<Section> section(std::string_view key) const;

 private:
  const toml::table& table_;
  const Places& places_;
  TomlFile file_;
};

}  // namespace backtrail::policy
