#include "analysis/rules/rule_file.h"

#include <algorithm>
#include <set>

#include "analysis/rules/example.h"
#include "analysis/rules/scan.h"
#include "base/error.h"
#include "base/text.h"
#include "base/toml_file.h"

namespace backtrail::rules {
namespace {

using Kind = Pattern::Kind;

constexpr auto file_keys = std::to_array<std::string_view>({"rule", "patterns", "given"});
constexpr auto rule_keys =
    std::to_array<std::string_view>({"id", "about", "severity", "family", "source", "through", "not_through", "sink",
                                     "evidence", "seen", "given", "must_match", "must_not_match"});
/// In the order that they are tried: what is cheap to know comes first.
constexpr auto pattern_keys =
    std::to_array<std::string_view>({"match", "all", "is", "is_not", "within", "except", "by", "writes", "was", "from",
                                     "links_to", "holds", "adds", "removes"});
constexpr auto evidence_names = std::to_array<std::string_view>({"inferred", "observed", "matched"});
/// Among the givens, it stands for the option.
constexpr std::string_view scope_key = "--scope";

SharedPattern shared(Pattern pattern) { return std::make_shared<const Pattern>(std::move(pattern)); }

// Names let a short file stand for a pattern of any size or depth.
constexpr size_t most_parts = 10'000;
constexpr size_t deepest_name = 64;

/// Whether the pattern, with its names written out, has no more parts than `room`, which is lowered.
bool fits_in(const Pattern& pattern, size_t& room) {
  if (room == 0) return false;
  --room;
  return std::ranges::all_of(pattern.parts, [&](const SharedPattern& part) { return fits_in(*part, room); });
}

enum class Examples { tried, ignored };

class Reader : TomlFile {
 public:
  Reader(std::string file, const RuleFile& base, Examples examples)
      : TomlFile(std::move(file)), examples_(examples), inherited_(base.patterns) {}

  RuleFile read(std::string_view text) && {
    const toml::table top = parse(text, "a rule file is TOML in UTF-8; put regular expressions in 'single quotes'");
    check_keys(top, file_keys);
    if (const toml::node* patterns = top.get("patterns")) {
      definitions_ = &table_in(*patterns, "patterns");
      for (const auto& [name, definition] : *definitions_) named(name.str(), definition);
    }
    const Givens givens = with_givens({}, top);
    std::set<std::string> ids;
    for (const toml::node* item : items_of(top.get("rule"))) {
      const toml::table& table = table_in(*item, "rule");
      const Rule& rule = result_.rules.emplace_back(rule_in(table));
      if (!ids.insert(rule.id).second) fail(table, fmt::format("two rules have the id '{}'", rule.id), "rename one");
      if (examples_ == Examples::ignored) continue;
      for (const bool must_match : {true, false}) try_examples(rule, table, with_givens(givens, table), must_match);
    }
    if (ids.empty())
      throw Error(name() + " holds no rule", "begin each with [[rule]], as `backtrail scan --print-rules` shows");
    result_.patterns.merge(inherited_);
    return std::move(result_);
  }

 private:
  const toml::node& required(const toml::table& rule, std::string_view key) const {
    if (!rule.contains(key)) fail(rule, fmt::format("the rule lacks '{}'", key), "docs/rules.md lists a rule's keys");
    return *rule.get(key);
  }

  SharedPattern named(std::string_view name, const toml::node& use) {
    if (const auto known = result_.patterns.find(name); known != result_.patterns.end()) return known->second;
    const toml::node* definition = definitions_ == nullptr ? nullptr : definitions_->get(name);
    // Within its own definition, a name still means what it meant before, so a file can extend a shipped pattern.
    if (definition != nullptr && begun_.emplace(name).second) {
      if (begun_.size() - result_.patterns.size() > deepest_name) {
        fail(use, fmt::format("patterns name each other over {} deep", deepest_name));
      }
      SharedPattern pattern = pattern_in(*definition);
      return result_.patterns[std::string(name)] = std::move(pattern);
    }
    if (const auto known = inherited_.find(name); known != inherited_.end()) return known->second;
    if (definition != nullptr) fail(use, fmt::format("@{} is defined by itself", name));
    std::vector<std::string_view> names;
    names.reserve(inherited_.size());
    for (const auto& [other, pattern] : inherited_) names.push_back(other);
    if (definitions_ != nullptr) {
      for (const auto& [other, pattern] : *definitions_) names.push_back(other.str());
    }
    fail(use, fmt::format("no pattern is called '{}'", name), suggestion(name, names));
  }

  SharedPattern pattern_in(const toml::node& node) {
    if (node.is_string()) {
      const std::string_view text = node.as_string()->get();
      return text.starts_with('@') ? named(text.substr(1), node)
                                   : shared(at(node, [&] { return parse_selector(text); }));
    }
    Pattern pattern{.kind = node.is_table() ? Kind::all : Kind::any};
    if (const toml::table* table = node.as_table()) {
      check_keys(*table, pattern_keys);
      for (const std::string_view key : pattern_keys) {
        if (table->contains(key)) add_conditions(key, *table->get(key), pattern.parts);
      }
    } else if (node.is_array()) {
      for (const toml::node* item : items_of(&node)) pattern.parts.push_back(pattern_in(*item));
    }
    if (pattern.parts.empty())
      fail(node, "this is no pattern", "write a selector in quotes, a list or a table, and not an empty one");
    if (size_t room = most_parts; !fits_in(pattern, room)) {
      fail(node, fmt::format("with its names written out, this pattern has over {} parts", most_parts));
    }
    return shared(std::move(pattern));
  }

  void add_conditions(std::string_view key, const toml::node& node, std::vector<SharedPattern>& conditions) {
    static const std::map<std::string_view, Kind> of_patterns{
        {"match", Kind::any},        {"except", Kind::none}, {"by", Kind::by},
        {"writes", Kind::writes},    {"was", Kind::was},     {"from", Kind::from},
        {"links_to", Kind::links_to}};
    static const std::map<std::string_view, Kind> of_texts{
        {"holds", Kind::holds}, {"adds", Kind::adds}, {"removes", Kind::removes}, {"within", Kind::within}};
    if (of_patterns.contains(key)) return conditions.push_back(shared({of_patterns.at(key), {pattern_in(node)}}));
    for (const toml::node* item : items_of(&node)) {
      if (key == "all") {
        conditions.push_back(pattern_in(*item));
      } else if (of_texts.contains(key)) {
        const std::string& text = text_in(*item, key);
        conditions.push_back(
            shared({.kind = of_texts.at(key), .expression = at(*item, [&] { return Expression::regex(text); })}));
      } else {
        const SharedPattern trait = shared({.kind = Kind::trait, .trait = choice_in<Trait>(*item, key, trait_names)});
        conditions.push_back(key == "is" ? trait : shared({Kind::none, {trait}}));
      }
    }
  }

  Rule rule_in(const toml::table& table) {
    check_keys(table, rule_keys);
    Rule rule{.file = name()};
    rule.id = text_in(required(table, "id"), "id");
    if (!Expression::regex(R"(\A[\w./-]+\z)").matches(rule.id)) {
      fail(*table.get("id"), fmt::format("'{}' cannot be an id", rule.id), "use letters, digits and - _ . /");
    }
    rule.about = text_in(required(table, "about"), "about");
    rule.severity = choice_in<Severity>(required(table, "severity"), "severity", severity_names);
    rule.family = table.contains("family") ? text_in(*table.get("family"), "family") : rule.id;
    rule.sink = pattern_in(required(table, "sink"));
    for (const std::string_view key : {"through", "not_through", "evidence", "seen"}) {
      if (!table.contains(key) || table.contains("source")) continue;
      fail(*table.get(key), fmt::format("'{}' is about a flow, and the rule has no source", key), "add `source`");
    }
    if (const toml::node* source = table.get("source")) rule.source = pattern_in(*source);
    for (const toml::node* stop : items_of(table.get("through"))) rule.through.push_back(pattern_in(*stop));
    if (const toml::node* barred = table.get("not_through")) rule.not_through = pattern_in(*barred);
    if (const toml::node* least = table.get("evidence"))
      rule.evidence = choice_in<Evidence>(*least, "evidence", evidence_names);
    for (const toml::node* sight : items_of(table.get("seen"))) {
      if (rule.evidence < Evidence::matched) fail(*sight, "'seen' is about bytes", "add evidence = \"matched\"");
      rule.seen.push_back(choice_in<Sight>(*sight, "seen", sight_names));
    }
    return rule;
  }

  Givens with_givens(Givens givens, const toml::table& owner) const {
    if (!owner.contains("given")) return givens;
    for (const auto& [name, value] : table_in(*owner.get("given"), "given")) {
      if (value.is_table())
        fail(value, fmt::format("'{}' is read as a table", name.str()), "put a name with a dot in quotes");
      givens[std::string(name.str())] = text_in(value, name.str());
    }
    return givens;
  }

  void try_examples(const Rule& rule, const toml::table& table, Givens givens, bool must_match) {
    const std::string_view key = must_match ? "must_match" : "must_not_match";
    const auto scope = givens.extract(std::string(scope_key));
    for (const toml::node* example : items_of(table.get(key))) {
      const std::string& script = text_in(*example, key);
      const std::vector<Finding> findings = at(*example, [&] {
        return scan(act_out(script, givens), {rule}, scope ? Scope{PathGlob(scope.mapped())} : Scope()).findings;
      });
      ++result_.examples;
      if (findings.empty() != must_match) continue;
      fail(*example,
           must_match ? fmt::format("rule '{}' misses an example that it must match", rule.id)
                      : fmt::format("rule '{}' matches an example that it must not, at {} in command {}", rule.id,
                                    findings.front().sink, findings.front().completed_by),
           "correct the rule, or the example and its `given`");
    }
  }

  Examples examples_;
  std::map<std::string, SharedPattern, std::less<>> inherited_;
  const toml::table* definitions_ = nullptr;
  std::set<std::string> begun_;
  RuleFile result_;
};

}  // namespace

RuleFile load_rules(std::string_view text, const std::string& file, const RuleFile& base) {
  return Reader(file, base, Examples::tried).read(text);
}

RuleFile shipped_rules() { return Reader("shipped", {}, Examples::ignored).read(shipped_text()); }

void add_rules(std::vector<Rule>& rules, const std::vector<Rule>& more) {
  for (const Rule& rule : more) {
    const auto same = std::ranges::find(rules, rule.id, &Rule::id);
    (same == rules.end() ? rules.emplace_back() : *same) = rule;
  }
}

}  // namespace backtrail::rules
