// Reading a TOML file that a person wrote. Every error names the file and the line. Who includes this links toml++.
#pragma once

#include <toml++/toml.h>

#include <algorithm>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/spelling.h"
#include "base/toml_depth.h"

namespace backtrail {

class TomlFile {
 public:
  using Names = std::span<const std::string_view>;

  explicit TomlFile(std::string name) : name_(std::move(name)) {}

  const std::string& name() const { return name_; }

  /// `hint` goes with a mistake of syntax.
  toml::table parse(std::string_view text, const std::string& hint) const {
    if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff"))
      throw Error(name_ + " is in UTF-16", "save it as UTF-8");
    if (const std::optional<size_t> line = line_of_too_deep_key(text)) {
      throw Error(fmt::format("{}:{}: a key has over {} parts", name_, *line, most_key_parts), hint);
    }
    try {
      return toml::parse(text);
    } catch (const toml::parse_error& error) {
      fail(error.source(), error.description(), hint);
    }
  }

  [[noreturn]] void fail(const toml::source_region& place, std::string_view cause, const std::string& hint) const {
    throw Error(fmt::format("{}:{}: {}", name_, place.begin.line, cause), hint);
  }

  [[noreturn]] void fail(const toml::node& node, std::string_view cause, const std::string& hint = {}) const {
    fail(node.source(), cause, hint);
  }

  /// Gives the place of `node` to whatever `work` throws.
  template <typename Work>
  auto at(const toml::node& node, Work work) const {
    try {
      return work();
    } catch (const Error& error) {
      fail(node, error.what(), error.hint());
    }
  }

  void check_keys(const toml::table& table, Names known) const {
    for (const auto& [key, value] : table) {
      if (std::ranges::count(known, key.str()) > 0) continue;
      fail(key.source(), fmt::format("unknown key '{}'", key.str()), suggestion(key.str(), known));
    }
  }

  const toml::table& table_in(const toml::node& node, std::string_view key) const {
    if (!node.is_table()) fail(node, fmt::format("'{}' must be a table", key));
    return *node.as_table();
  }

  const std::string& text_in(const toml::node& node, std::string_view key) const {
    if (!node.is_string()) fail(node, fmt::format("'{}' takes text", key), "put it in quotes");
    return node.as_string()->get();
  }

  /// `names` are in the order of the enumeration.
  template <typename Choice>
  Choice choice_in(const toml::node& node, std::string_view key, Names names) const {
    const std::string& word = text_in(node, key);
    const auto found = std::ranges::find(names, word);
    if (found == names.end()) fail(node, fmt::format("'{}' cannot be '{}'", key, word), suggestion(word, names));
    return static_cast<Choice>(found - names.begin());
  }

  /// The items of an array, or else the one value. None if there is none.
  static std::vector<const toml::node*> items_of(const toml::node* node) {
    if (node == nullptr) return {};
    if (!node->is_array()) return {node};
    std::vector<const toml::node*> items;
    for (const toml::node& item : *node->as_array()) items.push_back(&item);
    return items;
  }

 private:
  std::string name_;
};

}  // namespace backtrail
