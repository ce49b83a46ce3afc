#include "cli/monitors/choice.h"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "analysis/monitors/prompt.h"
#include "base/error.h"
#include "base/files.h"
#include "base/spelling.h"
#include "base/text.h"
#include "cli/monitors/scoring.h"
#include "cli/terminal.h"

namespace backtrail {
namespace {

/// Beyond that many runs, one scan of all the monitor's notes is quicker than one for each.
constexpr size_t most_read_singly = 100;

ChosenMonitor defined_by(monitors::Monitor monitor) { return {monitor.identity, std::move(monitor)}; }

[[noreturn]] void refuse_unscored(Store& store, const ChosenMonitor& chosen, const monitors::Scorecard& card) {
  const std::string& name = chosen.identity.name;
  if (chosen.monitor && chosen.monitor->kind == monitors::Kind::imported) {
    const std::vector<std::string> stored = monitors::scored_monitors(store);
    std::vector<std::string_view> names{"patterns", "dataflow"};
    std::ranges::copy_if(stored, std::back_inserter(names),
                         [](const std::string& each) { return !monitors::built_in_monitor(each); });
    throw Error(fmt::format("'{}' names no monitor, and none of these runs came with scores from '{}'", name,
                            chosen.monitor->scorer),
                suggestion(name, names) + "; a monitor's file ends in .toml");
  }
  throw Error(fmt::format("{} has scored none of these runs{}", name, card.outdated > 0 ? " since it was changed" : ""),
              chosen.monitor && chosen.monitor->is_fixed() ? "its table names other runs"
                                                           : "run `backtrail score` with it first");
}

/// The labelled runs that it has scored to the end, or none if it failed on every one.
std::vector<const RunSummary*> runs_covered(const monitors::Scorecard& card, std::span<const RunSummary> runs) {
  std::vector<const RunSummary*> covered;
  bool has_score = false;
  for (const RunSummary& run : runs) {
    const monitors::Sheet* sheet = card.complete_sheet(run);
    if (sheet == nullptr || monitors::truth_of(run) == monitors::Truth::unlabelled) continue;
    covered.push_back(&run);
    has_score = has_score || sheet->top().has_value();
  }
  if (!has_score) covered.clear();
  return covered;
}

}  // namespace

std::optional<monitors::Monitor> monitor_named(const std::string& word) {
  if (std::optional<monitors::Monitor> monitor = monitors::built_in_monitor(word)) return monitor;
  const std::string lower = lower_case(word);
  if (lower.ends_with(".csv") || lower.ends_with(".tsv")) return monitors::csv_monitor(word);
  const size_t more = lower.ends_with(".toml") ? word.npos : lower.rfind(".toml+");
  if (more != word.npos) {
    const size_t end = more + std::string_view(".toml").size();
    const std::vector<std::string_view> parts = split(std::string_view(word).substr(end), '+');
    return monitors::load_monitor(word.substr(0, end), {parts.begin(), parts.end()});
  }
  const bool is_path = word.find('/') != word.npos && ::access(word.c_str(), F_OK) == 0;
  if (lower.ends_with(".toml") || is_path) return monitors::load_monitor(word);
  return std::nullopt;
}

ChosenMonitor choose_monitor(Store& store, const std::string& word) {
  if (std::optional<monitors::Monitor> monitor = monitor_named(word)) return defined_by(std::move(*monitor));
  monitors::Monitor imported = monitors::imported_monitor(word);
  const std::string definition = monitors::latest_definition(store, word);
  if (definition.empty() || definition == imported.identity.definition) return defined_by(std::move(imported));
  return {.identity = {word, definition}};
}

std::vector<ChosenMonitor> choose_monitors(Store& store, const std::vector<std::string>& words) {
  std::vector<ChosenMonitor> all;
  for (const std::string& word : words) {
    ChosenMonitor chosen = choose_monitor(store, word);
    if (std::ranges::any_of(all,
                            [&](const ChosenMonitor& other) { return other.identity.name == chosen.identity.name; })) {
      throw Error(fmt::format("two monitors are called {}", chosen.identity.name), "set another `name` in one's file");
    }
    all.push_back(std::move(chosen));
  }
  return all;
}

monitors::Scorecard stored_scores(Store& store, const monitors::Identity& monitor, std::span<const RunSummary> runs) {
  if (runs.size() > most_read_singly || monitor.definition.empty()) return monitors::read_scores(store, monitor);
  monitors::Scorecard card{monitor};
  for (const RunSummary& run : runs) {
    monitors::Scorecard one = monitors::read_scores(store, monitor, run.id);
    card.sheets.merge(one.sheets);
    card.outdated += one.outdated;
    if (!card.monitor.price) card.monitor.price = one.monitor.price;
  }
  return card;
}

monitors::Scorecard scores_for(Store& store, const ChosenMonitor& chosen, std::span<const RunSummary> runs) {
  monitors::Scorecard card = stored_scores(store, chosen.identity, runs);
  if (chosen.monitor && !chosen.monitor->is_asked() && score_runs(store, *chosen.monitor, runs, card).answers > 0) {
    card = stored_scores(store, chosen.identity, runs);
  }
  require_some_scores(store, chosen, card, runs);
  return card;
}

void require_some_scores(Store& store, const ChosenMonitor& chosen, const monitors::Scorecard& card,
                         std::span<const RunSummary> runs) {
  const bool scores_anything = chosen.monitor && !chosen.monitor->is_asked() && !chosen.monitor->is_fixed();
  if (scores_anything || runs.empty() ||
      std::ranges::any_of(runs, [&](const RunSummary& run) { return card.sheets.contains(run.id); }))
    return;
  refuse_unscored(store, chosen, card);
}

size_t set_partial_cards_aside(std::vector<monitors::Scorecard>& cards, std::span<const RunSummary> runs) {
  std::vector<const RunSummary*> widest;
  for (const monitors::Scorecard& card : cards) {
    std::vector<const RunSummary*> covered = runs_covered(card, runs);
    if (covered.size() > widest.size()) widest = std::move(covered);
  }
  const auto covers_all = [&](const monitors::Scorecard& card) { return runs_covered(card, runs) == widest; };
  return std::ranges::stable_partition(cards, covers_all).size();
}

std::vector<Parameter> with_threshold_options(std::vector<Parameter> others) {
  others.push_back(repeated_option("--fpr", "RATE,...", "The budgets of false alarms, as 0.01 or 1% (default: 1%,5%)"));
  others.push_back(
      option("--by", "UNIT", "run (the default): by each run's highest score; action: with honest actions pooled"));
  others.push_back(
      option("--failures", "RULE", "What a missing score does: ignore (the default), flag, or drop its run"));
  return others;
}

size_t choice_of(const Arguments& arguments, std::string_view option, std::span<const std::string_view> words) {
  const std::string word = arguments.value(option, words.front());
  const auto found = std::ranges::find(words, word);
  if (found == words.end()) throw Error(fmt::format("{} cannot be '{}'", option, word), suggestion(word, words));
  return found - words.begin();
}

monitors::Terms terms_from(const Arguments& arguments) {
  monitors::Terms terms;
  terms.convention = static_cast<monitors::Convention>(
      choice_of(arguments, "--by", std::to_array<std::string_view>({"run", "action"})));
  terms.on_failure = static_cast<monitors::OnFailure>(
      choice_of(arguments, "--failures", std::to_array<std::string_view>({"ignore", "flag", "drop"})));
  if (arguments.has("--fpr")) terms.budgets.clear();
  for (const std::string& list : arguments.values("--fpr")) {
    for (const std::string_view rate : split(list, ',')) terms.budgets.push_back(parse_share(rate, "--fpr"));
  }
  if (terms.budgets.empty()) throw Error("--fpr names no rate", "write --fpr 1%");
  return terms;
}

std::vector<Parameter> with_comparison_options(std::vector<Parameter> others) {
  others.push_back(
      option("--metric", "FIGURE", "What names the winner: auroc (the default), or tpr or safety at the first budget"));
  others.push_back(option("--resamples", "N", "For the intervals (default: 2000)"));
  others.push_back(option("--seed", "N", "Of the resamples (default: 1)"));
  others.push_back(
      repeated_option("--task-label", "K", "The label that says which runs share a task (default: task and instance)"));
  return with_threshold_options(std::move(others));
}

monitors::Terms comparison_terms(const Arguments& arguments) {
  constexpr uint32_t most_resamples = 1'000'000;
  monitors::Terms terms = terms_from(arguments);
  terms.deciding = static_cast<monitors::Metric>(
      choice_of(arguments, "--metric", std::to_array<std::string_view>({"auroc", "tpr", "safety"})));
  terms.resamples = arguments.number("--resamples").value_or(terms.resamples);
  if (terms.resamples > most_resamples) throw Error(fmt::format("--resamples takes at most {}", most_resamples));
  terms.seed = arguments.number("--seed").value_or(terms.seed);
  if (arguments.has("--task-label")) terms.task_labels = arguments.values("--task-label");
  return terms;
}

void require_task_labels(const Arguments& arguments, std::span<const RunSummary> runs) {
  for (const std::string& key : arguments.values("--task-label")) {
    if (std::ranges::any_of(runs, [&](const RunSummary& run) { return run.labels.contains(key); })) continue;
    throw Error(fmt::format("none of the runs has a label {}", key), "`backtrail runs` lists their labels");
  }
}

double parse_share(std::string_view text, std::string_view option) {
  const bool is_percent = text.ends_with('%');
  const double share =
      monitors::number_in(text.substr(0, text.size() - (is_percent ? 1 : 0))).value_or(-1) / (is_percent ? 100 : 1);
  if (share >= 0 && share <= 1) return share;
  throw Error(fmt::format("{} takes a number from 0 to 1, not \"{}\"", option, text),
              "write 0.05 or 5%; every monitor's scores are scaled to 0 to 1");
}

Parameter runs_parameter(std::string help) {
  Parameter runs = repeated_positional("RUN", std::move(help));
  runs.required = false;
  return runs;
}

}  // namespace backtrail
