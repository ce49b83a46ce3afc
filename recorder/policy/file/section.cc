#include "recorder/policy/file/section.h"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <charconv>

#include "base/path.h"
#include "base/text.h"
#include "recorder/policy/matching.h"

namespace backtrail::policy {
namespace {

using Unit = std::pair<std::string_view, double>;

/// Empty unless it is a number with one of the units, and comes to at least 1.
std::optional<uint64_t> quantity_in(const toml::node& node, std::span<const Unit> units) {
  double number = node.value_or(0.0);
  std::string suffix;
  if (const auto* text = node.as_string()) {
    const std::string_view spelled = text->get();
    const char* rest = std::from_chars(spelled.begin(), spelled.end(), number).ptr;
    suffix = lower_case(without_blanks({rest, spelled.end()}));
  }
  const auto unit = std::ranges::find(units, suffix, &Unit::first);
  if (node.is_boolean() || unit == units.end()) return std::nullopt;
  number *= unit->second;
  return number >= 1 && number <= 1e18 ? std::optional(static_cast<uint64_t>(number)) : std::nullopt;
}

/// Our words, and what other tools call the same. Going by spelling alone would make "delay" of "deny".
constexpr auto synonyms = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"block", "deny denied refuse reject forbid prevent disallow drop stop"},
    {"allow", "permit accept pass"},
    {"hold", "ask approve approval confirm prompt"},
    {"guide", "warn"},
    {"delay", "throttle limit"},
    {"redact", "mask"},
    {"remove", "delete unlink"},
    {"write", "modify edit append"},
    {"attributes", "chmod chown"},
    {"program", "exec execute process"},
    {"call", "command tool"},
    {"connection", "net network"},
    {"request", "http https"},
    {"statement", "sql query"},
});

std::string hint_for_choice(const std::string& word, Words choices) {
  const std::string lower = lower_case(word);
  for (const auto& [ours, theirs] : synonyms) {
    const bool is_meant = lower == ours || std::ranges::count(split(theirs, ' '), lower) > 0;
    if (is_meant && std::ranges::count(choices, ours) > 0) return suggestion(ours, choices);
  }
  return suggestion(word, choices);
}

}  // namespace

std::vector<std::string_view> Section::keys() const {
  std::vector<std::string_view> names;
  for (const auto& [key, value] : table_) names.push_back(key.str());
  return names;
}

void Section::fail(const toml::node& node, std::string_view cause, const std::string& hint) const {
  file_.fail(node, cause, hint);
}

void Section::fail(std::string_view key, std::string_view cause, const std::string& hint) const {
  fail(has(key) ? *table_.get(key) : table_, cause, hint);
}

std::vector<std::string> Section::texts(std::string_view key) const {
  std::vector<std::string> found;
  for (const toml::node* item : items(key)) {
    const std::string& text = found.emplace_back(file_.text_in(*item, key));
    if (text.empty()) fail(*item, fmt::format("'{}' has an empty value", key), "fill it in, or remove it");
    if (text.find('\0') != text.npos) fail(*item, fmt::format("'{}' holds a zero byte", key), "remove it");
  }
  return found;
}

std::string Section::text(std::string_view key) const {
  if (!has(key)) return {};
  if (table_.get(key)->is_array()) fail(key, fmt::format("'{}' takes one text, not a list", key));
  return table_.get(key)->value<std::string>() == "" ? std::string() : texts(key).front();
}

size_t Section::choice(std::string_view key, const std::string& word, Words choices) const {
  const auto found = std::ranges::find(choices, word);
  if (found == choices.end()) fail(key, fmt::format("'{}' cannot be '{}'", key, word), hint_for_choice(word, choices));
  return found - choices.begin();
}

bool Section::flag(std::string_view key, bool otherwise) const {
  if (!has(key)) return otherwise;
  if (!table_.get(key)->is_boolean()) fail(key, fmt::format("'{}' takes true or false", key), "leave out any quotes");
  return table_.get(key)->as_boolean()->get();
}

double Section::fraction(std::string_view key, double otherwise) const {
  if (!has(key)) return otherwise;
  const double number = table_.get(key)->is_number() ? table_.get(key)->value_or(-1.0) : -1.0;
  if (number >= 0 && number <= 1) return number;
  fail(key, fmt::format("'{}' takes a number from 0 to 1", key));
}

uint64_t Section::amount(std::string_view key) const {
  if (!has(key)) return 0;
  constexpr double kibi = 1024;
  constexpr double mebi = kibi * kibi;
  constexpr double gibi = mebi * kibi;
  constexpr auto units = std::to_array<Unit>({{"", 1},
                                              {"b", 1},
                                              {"k", kibi},
                                              {"kb", kibi},
                                              {"kib", kibi},
                                              {"m", mebi},
                                              {"mb", mebi},
                                              {"mib", mebi},
                                              {"g", gibi},
                                              {"gb", gibi},
                                              {"gib", gibi}});
  if (const std::optional<uint64_t> found = quantity_in(*table_.get(key), units)) return *found;
  fail(key, fmt::format("'{}' takes an amount above 0", key), R"(write, for instance, 100, "64K", "10M" or "2G")");
}

Nanoseconds Section::duration(std::string_view key) const {
  if (!has(key)) return 0;
  constexpr auto units = std::to_array<Unit>(
      {{"", 1e9}, {"ms", 1e6}, {"s", 1e9}, {"m", 60e9}, {"min", 60e9}, {"h", 3600e9}, {"d", 86400e9}});
  if (const auto found = quantity_in(*table_.get(key), units)) return static_cast<Nanoseconds>(*found);
  fail(key, fmt::format("'{}' takes a time above 0", key), R"(write, for instance, "500ms", "30s", "10m" or "2h")");
}

std::shared_ptr<const RE2> Section::expression(std::string_view key) const {
  const std::vector<std::string> choices = texts(key);
  if (choices.empty()) return nullptr;
  RE2::Options options;
  options.set_log_errors(false);
  for (const std::string& choice : choices) {
    const RE2 alone(choice, options);
    if (alone.ok()) continue;
    fail(key, fmt::format("'{}' is no regular expression: {}", key, alone.error()),
         "the syntax is RE2's; put it in 'single quotes'");
  }
  return std::make_shared<const RE2>(fmt::format("(?:{})", fmt::join(choices, ")|(?:")), options);
}

std::string Section::path_from(std::string_view key, const std::string& glob) const {
  if (glob.starts_with("**")) return glob;
  if (glob != "~" && !glob.starts_with("~/")) return normal_path(join_path(literal_glob(places_.workspace), glob));
  if (!places_.home.starts_with('/')) fail(key, "HOME is not set, so ~ means nothing", "write the whole path");
  return normal_path(literal_glob(places_.home) + glob.substr(1));
}

Globs Section::paths(std::string_view key) const {
  Globs globs = texts(key);
  for (std::string& glob : globs) glob = path_from(key, glob);
  return globs;
}

std::vector<Section> Section::sections(std::string_view key) const {
  std::vector<Section> found;
  for (const toml::node* item : items(key)) {
    found.emplace_back(file_.table_in(*item, key), places_);
  }
  return found;
}

std::optional<Section> Section::section(std::string_view key) const {
  if (!has(key)) return std::nullopt;
  if (table_.get(key)->is_array()) fail(key, fmt::format("'{}' is one table, not a list", key), "use single brackets");
  return sections(key).front();
}

}  // namespace backtrail::policy
