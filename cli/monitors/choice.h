// What the commands that take --monitor share.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "analysis/monitors/comparison.h"
#include "analysis/monitors/definition.h"
#include "cli/command.h"

namespace backtrail {

/// What --monitor takes, for a command's help.
constexpr const char* monitor_help = "patterns, dataflow, FILE.toml[+VIEW...], FILE.csv, or the name of stored scores";

struct ChosenMonitor {
  monitors::Identity identity;
  std::optional<monitors::Monitor> monitor;  ///< Empty if only its scores are at hand.
};

/// A built-in one, or that of FILE.csv, FILE.toml or FILE.toml+VIEW+VIEW. Empty for any other word.
std::optional<monitors::Monitor> monitor_named(const std::string& word);
/// A word that names no built-in monitor, file or stored scores is taken for a scorer of imported transcripts.
ChosenMonitor choose_monitor(Store& store, const std::string& word);
/// Throws if two have one name.
std::vector<ChosenMonitor> choose_monitors(Store& store, const std::vector<std::string>& words);

/// What the store has, for at least those runs.
monitors::Scorecard stored_scores(Store& store, const monitors::Identity& monitor, std::span<const RunSummary> runs);
/// Throws, with the likely cause, if there are runs and the card has none of them.
void require_some_scores(Store& store, const ChosenMonitor& chosen, const monitors::Scorecard& card,
                         std::span<const RunSummary> runs);
/// Its scores of at least those runs. A monitor that costs nothing first scores any that it has not. Throws if there
/// are runs, and it has scores for none.
monitors::Scorecard scores_for(Store& store, const ChosenMonitor& chosen, std::span<const RunSummary> runs);

/// Only the runs that every monitor has scored are compared, so one that was tried on a few would shut out the rest.
/// Moves to the end each that lacks a labelled run which the one with the most has, and returns how many those are.
size_t set_partial_cards_aside(std::vector<monitors::Scorecard>& cards, std::span<const RunSummary> runs);

/// `others`, with the options that choose the convention, the budgets and what a failure counts as.
std::vector<Parameter> with_threshold_options(std::vector<Parameter> others);
monitors::Terms terms_from(const Arguments& arguments);
/// `others`, with those and the options for the intervals and the winner.
std::vector<Parameter> with_comparison_options(std::vector<Parameter> others);
monitors::Terms comparison_terms(const Arguments& arguments);
/// Throws if --task-label names a label that none of the runs has.
void require_task_labels(const Arguments& arguments, std::span<const RunSummary> runs);
/// The place of the option's value among `words`, of which the first is the default.
size_t choice_of(const Arguments& arguments, std::string_view option, std::span<const std::string_view> words);
/// From "0.5" or "50%". Throws unless it is from 0 to 1.
double parse_share(std::string_view text, std::string_view option);

/// The optional "RUN..." of such a command.
Parameter runs_parameter(std::string help);

}  // namespace backtrail
