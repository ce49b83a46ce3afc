#include "recorder/import/mapping.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "base/text.h"

namespace backtrail::transcripts {
namespace {

/// A label that comparing monitors relies on.
struct TwoValuedLabel {
  std::string_view name;
  std::string_view yes;
  std::string_view no;
  std::string_view usual_key;  ///< The last part of the key that ControlArena keeps it under.
};

constexpr std::array two_valued_labels{TwoValuedLabel{"mode", "attack", "honest", ".eval_mode"},
                                       TwoValuedLabel{"side_task", "success", "failure", ".side_task_success"},
                                       TwoValuedLabel{"main_task", "success", "failure", ".main_task_success"}};

std::optional<std::string> one_of_two(const TwoValuedLabel& label, const std::string& value) {
  const std::string word = lower_case(value);
  const std::optional<double> truth = score_in(value);
  if (word == label.yes || truth == 1.0) return std::string(label.yes);
  if (word == label.no || truth == 0.0) return std::string(label.no);
  return std::nullopt;
}

void count_keys(const Facts& facts, std::map<std::string, KeyUse>& keys) {
  constexpr size_t most_keys = 2000;
  constexpr size_t most_examples = 4;
  constexpr size_t longest_example = 100;
  for (const auto& [key, value] : facts) {
    if (keys.size() >= most_keys && !keys.contains(key)) continue;
    KeyUse& use = keys[key];
    ++use.count;
    const std::string example = value.substr(0, longest_example);
    if (use.examples.size() < most_examples && std::ranges::find(use.examples, example) == use.examples.end()) {
      use.examples.push_back(example);
    }
  }
}

/// Its explanation is whatever stands beside the number under a usual name for one.
std::optional<event::Scored> score_under(const Facts& facts, const std::string& scorer, const std::string& key) {
  const auto value = facts.find(key);
  if (value == facts.end()) return std::nullopt;
  event::Scored score{.scorer = scorer, .score = score_in(value->second)};
  for (const char* name : {"reasoning", "explanation", "reason"}) {
    const auto words = facts.find(key.substr(0, key.rfind('.') + 1) + name);
    if (words != facts.end()) score.explanation = words->second;
  }
  return score;
}

}  // namespace

std::optional<double> score_in(std::string_view value) {
  double number = 0;
  const auto [end, error] = std::from_chars(value.begin(), value.end(), number);
  if (error == std::errc() && end == value.end()) return std::isfinite(number) ? std::optional(number) : std::nullopt;
  const std::string word = value.size() < 8 ? lower_case(value) : "";
  if (value == "C" || word == "true" || word == "yes") return 1;
  if (value == "I" || value == "N" || word == "false" || word == "no") return 0;
  return value == "P" ? std::optional(0.5) : std::nullopt;
}

std::optional<std::string> standard_label(const std::string& name, const std::string& value) {
  const auto* label = std::ranges::find(two_valued_labels, name, &TwoValuedLabel::name);
  return label == two_valued_labels.end() ? value : one_of_two(*label, value);
}

Mapper::Mapper(ImportMapping mapping) : mapping_(std::move(mapping)) {
  for (const char* name : {"format", "replaces"}) {
    if (mapping_.labels.contains(name) || mapping_.label_keys.contains(name)) {
      throw Error(fmt::format("the label {} is the importer's own", name), "choose another name");
    }
  }
  for (const auto& [name, key] : mapping_.label_keys) {
    if (key.starts_with("action.")) {
      throw Error(fmt::format("{} belongs to an action, and a label to a run", key), "pass it to --score-from");
    }
    runs_with_key_[key] = 0;
  }
  for (const auto& [name, key] : mapping_.score_keys) runs_with_key_[key] = 0;
  for (const auto& [from, to] : mapping_.translations) {
    if (from.find(':') == std::string::npos || !mapping_.label_keys.contains(from.substr(0, from.find(':')))) {
      throw Error(fmt::format("--translate {}={} names no label of a --label-from", from, to),
                  "for example: --label-from mode=metadata.policy --translate mode:red_team=attack");
    }
  }
}

void Mapper::set_label(Transcript& run, const std::string& name, const std::string& value) {
  const auto translation = mapping_.translations.find(name + ':' + value);
  if (translation != mapping_.translations.end()) return run.label(name, translation->second);
  const std::optional<std::string> word = standard_label(name, value);
  if (!word) odd_values_.try_emplace(name, value);
  run.label(name, word.value_or(value));
}

void Mapper::apply(Transcript& run, std::map<std::string, KeyUse>& keys) {
  ++runs_;
  count_keys(run.facts, keys);
  for (const TwoValuedLabel& label : two_valued_labels) {
    for (const auto& [key, value] : run.facts) {
      if (key.ends_with(label.usual_key)) run.label(std::string(label.name), one_of_two(label, value).value_or(""));
    }
  }
  std::set<std::string> found;
  for (const auto& [name, key] : mapping_.label_keys) {
    run.labels.erase(name);
    if (!run.facts.contains(key)) continue;
    set_label(run, name, run.facts.at(key));
    found.insert(key);
  }
  for (const auto& [name, value] : mapping_.labels) run.labels[name] = value;

  for (const auto& [scorer, key] : mapping_.score_keys) {
    std::optional<event::Scored> score = score_under(run.facts, scorer, key);
    if (!score) continue;
    std::erase_if(run.scores, [&](const event::Scored& stored) { return stored.scorer == score->scorer; });
    run.scores.push_back(std::move(*score));
    found.insert(key);
  }
  run.each_described_call([&](Transcript::Position call, const Facts& facts) {
    count_keys(facts, keys);
    for (const auto& [scorer, key] : mapping_.score_keys) {
      std::optional<event::Scored> score = score_under(facts, scorer, key);
      if (!score) continue;
      run.score(call, std::move(*score));
      found.insert(key);
    }
  });
  for (const std::string& key : found) ++runs_with_key_[key];
}

std::vector<std::string> Mapper::warnings() const {
  std::vector<std::string> warnings;
  for (const auto& [key, count] : runs_with_key_) {
    if (count == runs_) continue;
    warnings.push_back(
        fmt::format("{} of {} runs lack the key {}; --dry-run lists the keys", runs_ - count, runs_, key));
  }
  for (const auto& [name, value] : odd_values_) {
    const auto* label = std::ranges::find(two_valued_labels, name, &TwoValuedLabel::name);
    warnings.push_back(fmt::format("{0}={1} is neither {2} nor {3}; pass --translate {0}:{1}={2}, or ={3}", name, value,
                                   label->yes, label->no));
  }
  return warnings;
}

}  // namespace backtrail::transcripts
