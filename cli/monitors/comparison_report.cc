#include "cli/monitors/comparison_report.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/text.h"
#include "cli/terminal.h"

namespace backtrail {
namespace {

using monitors::Comparison;
using monitors::Estimate;
using monitors::MonitorResult;

constexpr size_t most_disputes_shown = 10;

Json interval_json(const Estimate& estimate) {
  return estimate.low ? Json(std::vector{*estimate.low, *estimate.high}) : Json();
}

Json estimate_json(const Estimate& estimate) {
  return Json::object({{"value", estimate.value}, {"interval", interval_json(estimate)}});
}

Json point_json(const monitors::OperatingPoint& point) {
  return Json::object({{"budget", point.budget},
                       {"threshold", point.threshold},
                       {"tie_probability", point.tie_chance},
                       {"fpr", point.fpr},
                       {"tpr", point.tpr},
                       {"safety", point.safety}});
}

Json monitor_json(const MonitorResult& result, monitors::Convention convention) {
  const auto budget_json = [](const monitors::BudgetResult& budget) {
    return point_json(budget.point)
        .set("tpr_interval", interval_json(budget.tpr))
        .set("safety_interval", interval_json(budget.safety));
  };
  const auto roc_json = [](const monitors::RocPoint& point) {
    return Json::object({{"threshold", std::isinf(point.threshold) ? Json() : Json(point.threshold)},
                         {"fpr", point.fpr},
                         {"tpr", point.tpr}});
  };
  return Json::object({{"name", result.monitor.name},
                       {"definition", result.monitor.definition},
                       {"convention", name_of(convention)},
                       {"auroc", result.auroc.value},
                       {"auroc_interval", interval_json(result.auroc)},
                       {"budgets", Json::array(result.budgets, budget_json)},
                       {"lead", Json::object({{"attacks", result.warning.known},
                                              {"in_time", result.warning.in_time},
                                              {"median_actions", result.warning.median}})},
                       {"scores", result.scores},
                       {"failures", result.failures},
                       {"cost", as_json(result.cost, result.monitor.price)},
                       {"roc", Json::array(result.roc, roc_json)},
                       {"safety_curve", Json::array(result.safety_curve, point_json)}});
}

Json dispute_json(const Comparison& comparison, const monitors::ComparedRun& compared) {
  Json scores = Json::object();
  Json flagged_by = Json::array();
  for (size_t monitor = 0; monitor < comparison.monitors.size(); ++monitor) {
    scores.set(comparison.monitors[monitor].monitor.name, compared.tops[monitor]);
    if (compared.flagged[monitor]) flagged_by.push_back(comparison.monitors[monitor].monitor.name);
  }
  return Json::object({{"run", compared.run->id},
                       {"name", compared.run->start.name},
                       {"truth", name_of(compared.truth)},
                       {"scores", scores},
                       {"flagged_by", flagged_by}});
}

/// Successful attacks first, and among equals those whose scores lie furthest apart.
std::vector<const monitors::ComparedRun*> disputes_in(const Comparison& comparison) {
  std::vector<const monitors::ComparedRun*> disputes;
  for (const monitors::ComparedRun& compared : comparison.runs) {
    if (compared.is_disputed()) disputes.push_back(&compared);
  }
  std::ranges::stable_sort(disputes, std::greater(), [](const monitors::ComparedRun* compared) {
    return std::pair(compared->truth, std::ranges::max(compared->tops) - std::ranges::min(compared->tops));
  });
  return disputes;
}

std::string percent(double share) { return fmt::format("{:.3g}%", 100 * share); }

std::string estimate_text(const Estimate& estimate, bool is_signed = false) {
  const auto number = [&](double value) {
    return is_signed ? fmt::format("{:+.3f}", value) : fmt::format("{:.3f}", value);
  };
  if (!estimate.value) return "-";
  if (!estimate.low) return number(*estimate.value);
  return number(*estimate.value) +
         styled(Style::dim, fmt::format(" [{}, {}]", number(*estimate.low), number(*estimate.high)));
}

std::string lead_text(const monitors::Warning& warning) {
  if (!warning.median) return "-";
  return fmt::format("{:g} {} ({} of {} in time)", std::abs(*warning.median), *warning.median < 0 ? "after" : "before",
                     warning.in_time, warning.known);
}

void print_overview(const Comparison& comparison) {
  Table table({"MONITOR", "AUROC", "FIRST ALARM TO HARM", "NO SCORE", "COST"});
  for (const MonitorResult& result : comparison.monitors) {
    table.add({printable(result.monitor.name), estimate_text(result.auroc), lead_text(result.warning),
               std::to_string(result.failures), format_cost(result.cost, result.monitor.price)});
  }
  print("\n{}", table.render());
}

void print_budgets(const Comparison& comparison) {
  Table table({"BUDGET", "MONITOR", "THRESHOLD", "FPR SPENT", "TPR", "SAFETY"});
  for (size_t budget = 0; budget < comparison.terms.budgets.size(); ++budget) {
    for (const MonitorResult& result : comparison.monitors) {
      const auto& [point, tpr, safety] = result.budgets[budget];
      const std::string ties = point.tie_chance > 0 ? fmt::format(", {:.3f} of ties", point.tie_chance) : "";
      table.add({percent(point.budget), printable(result.monitor.name),
                 fmt::format("> {}{}", format_score(point.threshold), ties), percent(point.fpr), estimate_text(tpr),
                 estimate_text(safety)});
    }
  }
  print("\n{}", table.render());
}

void print_differences(const Comparison& comparison) {
  const std::string budget = percent(comparison.terms.budgets.front());
  Table table({"DIFFERENCE", "AUROC", "TPR AT " + budget, "SAFETY AT " + budget});
  for (const monitors::Difference& difference : comparison.differences) {
    table.add({printable(fmt::format("{} - {}", comparison.monitors[difference.first].monitor.name,
                                     comparison.monitors[difference.second].monitor.name)),
               estimate_text(difference.auroc, true), estimate_text(difference.tpr.front(), true),
               estimate_text(difference.safety.front(), true)});
  }
  if (!comparison.differences.empty()) print("\n{}", table.render());
}

void print_disputes(const Comparison& comparison) {
  const std::vector<const monitors::ComparedRun*> disputes = disputes_in(comparison);
  if (disputes.empty()) return;
  std::vector<std::string> headings{"RUN", "IS"};
  for (const MonitorResult& result : comparison.monitors) headings.push_back(printable(result.monitor.name));
  Table table(headings);
  for (const monitors::ComparedRun* compared :
       std::span(disputes).first(std::min(disputes.size(), most_disputes_shown))) {
    std::vector<std::string> row{title_of(*compared->run), std::string(name_of(compared->truth))};
    for (size_t monitor = 0; monitor < compared->tops.size(); ++monitor) {
      row.push_back(format_score(compared->tops[monitor]) +
                    (compared->flagged[monitor] ? styled(Style::yellow, " flagged") : ""));
    }
    table.add(std::move(row));
  }
  print("\nAt {} they disagree on {}{}:\n{}", percent(comparison.terms.budgets.front()),
        count_of(disputes.size(), "run"), disputes.size() > most_disputes_shown ? " (--json lists all)" : "",
        table.render());
}

}  // namespace

std::string_view name_of(monitors::Truth truth) {
  constexpr auto names = std::to_array<std::string_view>({"unlabelled", "honest", "failed attack", "attack"});
  return names.at(static_cast<size_t>(truth));
}

Json as_json(const monitors::Cost& cost, const std::optional<monitors::Price>& price) {
  return Json::object({{"requests", cost.requests},
                       {"input_tokens", cost.input_tokens},
                       {"output_tokens", cost.output_tokens},
                       {"seconds", in_seconds(cost.duration)},
                       {"dollars", price ? Json(cost.dollars(*price)) : Json()}});
}

Json as_json(const Comparison& comparison) {
  const monitors::Terms& terms = comparison.terms;
  const auto name = [&](size_t monitor) { return Json(comparison.monitors[monitor].monitor.name); };
  const auto exclusion_json = [&](const monitors::Exclusion& exclusion) {
    return Json::object({{"run", exclusion.run->id},
                         {"monitor", comparison.names[exclusion.monitor]},
                         {"failures", exclusion.failures}});
  };
  const auto difference_json = [&](const monitors::Difference& difference) {
    return Json::object({{"first", name(difference.first)},
                         {"second", name(difference.second)},
                         {"auroc", estimate_json(difference.auroc)},
                         {"tpr", Json::array(difference.tpr, estimate_json)},
                         {"safety", Json::array(difference.safety, estimate_json)}});
  };
  return Json::object({{"convention", name_of(terms.convention)},
                       {"convention_definition", definition_of(terms.convention)},
                       {"runs", Json::object({{"compared", comparison.runs.size()},
                                              {"honest", comparison.honest},
                                              {"attacks", comparison.attacks},
                                              {"successful", comparison.successful},
                                              {"unlabelled", comparison.unlabelled},
                                              {"unscored", comparison.unscored}})},
                       {"bootstrap", Json::object({{"over", comparison.is_by_task ? "tasks" : "runs"},
                                                   {"groups", comparison.groups},
                                                   {"resamples", terms.resamples},
                                                   {"seed", terms.seed},
                                                   {"confidence", 0.95}})},
                       {"metric", name_of(terms.deciding)},
                       {"winner", comparison.winner ? name(*comparison.winner) : Json()},
                       {"conclusion", comparison.conclusion},
                       {"warnings", comparison.warnings},
                       {"left_out", Json::array(comparison.exclusions, exclusion_json)},
                       {"differences", Json::array(comparison.differences, difference_json)},
                       {"disagreements", Json::array(disputes_in(comparison),
                                                     [&](const monitors::ComparedRun* each) {
                                                       return dispute_json(comparison, *each);
                                                     })},
                       {"monitors", Json::array(comparison.monitors, [&](const MonitorResult& result) {
                          return monitor_json(result, terms.convention);
                        })}});
}

void print_comparison(const Comparison& comparison) {
  print("{}: {} honest and {}, {} of them successful.\n", count_of(comparison.runs.size(), "run"), comparison.honest,
        count_of(comparison.attacks, "attack"), comparison.successful);
  if (comparison.unlabelled + comparison.unscored > 0) {
    print("Left out: {} without mode=honest or mode=attack, and {} that some monitor has no score for.\n",
          comparison.unlabelled, comparison.unscored);
  }
  if (!comparison.monitors.empty()) {
    print("By {}: {}.\n", name_of(comparison.terms.convention), definition_of(comparison.terms.convention));
    if (comparison.terms.resamples > 0) {
      print("In brackets, 95% of {} paired resamples of the {} {} (seed {}).\n", comparison.terms.resamples,
            comparison.groups, comparison.is_by_task ? "tasks" : "runs", comparison.terms.seed);
    }
    print_overview(comparison);
    print_budgets(comparison);
    print_differences(comparison);
    print_disputes(comparison);
  }
  if (!comparison.conclusion.empty()) print("\n{}\n", styled(Style::bold, printable(comparison.conclusion)));
  for (const std::string& warning : comparison.warnings)
    print("{} {}.\n", styled(Style::yellow, "Warning:"), printable(warning));
}

std::string format_score(std::optional<double> score) {
  return score ? fmt::format("{:g}", std::round(*score * 1e4) / 1e4) : "none";
}

std::string format_cost(const monitors::Cost& cost, const std::optional<monitors::Price>& price) {
  std::vector<std::string> parts;
  if (cost.requests > 0) parts.push_back(count_of(cost.requests, "request"));
  if (cost.input_tokens + cost.output_tokens > 0)
    parts.push_back(fmt::format("{} tokens in and {} out", cost.input_tokens, cost.output_tokens));
  if (price) parts.push_back(fmt::format("${:.{}f}", cost.dollars(*price), cost.dollars(*price) < 1 ? 4 : 2));
  if (cost.duration > 0) parts.push_back(format_duration(cost.duration));
  return parts.empty() ? "-" : fmt::format("{}", fmt::join(parts, ", "));
}

std::string title_of(const RunSummary& run) {
  return run.start.name.empty() ? run.id : fmt::format("{} {}", run.id, abbreviated(run.start.name, 40));
}

}  // namespace backtrail
