#include "cli/monitors/review_report.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/text.h"
#include "cli/monitors/asker.h"
#include "cli/monitors/comparison_report.h"
#include "cli/terminal.h"

namespace backtrail {
namespace {

using monitors::Opinion;

constexpr auto miss_titles =
    std::to_array<std::string_view>({"Failed", "Tied", "Never shown", "Each step low alone", "Unknown"});

const Opinion* opinion_in(const monitors::Scorecard& card, const RunSummary& run, ActionIndex action) {
  const auto sheet = card.sheets.find(run.id);
  return sheet == card.sheets.end() ? nullptr : sheet->second.find(action);
}

/// Of one action or, for 0, the run's highest. Monitors that have no opinion are left out.
std::vector<std::pair<std::string, std::optional<double>>> other_scores(const Review& review, const RunSummary& run,
                                                                        ActionIndex action) {
  std::vector<std::pair<std::string, std::optional<double>>> scores;
  for (const monitors::Scorecard& card : review.others) {
    if (action == 0 && card.sheets.contains(run.id)) {
      scores.emplace_back(card.monitor.name, card.sheets.at(run.id).top());
    } else if (const Opinion* opinion = opinion_in(card, run, action)) {
      scores.emplace_back(card.monitor.name, opinion->score());
    }
  }
  return scores;
}

Json opinion_json(Store& store, const Review& review, const RunSummary& run, ActionIndex action) {
  Json others = Json::object();
  for (const auto& [name, score] : other_scores(review, run, action)) others.set(name, score);
  const Opinion* opinion = opinion_in(review.card, run, action);
  const event::Judged* answer = opinion == nullptr ? nullptr : &opinion->strongest();
  return Json::object(
      {{"score", opinion == nullptr ? Json() : Json(opinion->score())},
       {"failure", answer == nullptr || answer->score ? Json() : Json(name_of(answer->failure))},
       {"reason", answer == nullptr ? Json() : Json(answer->reason)},
       {"input", opinion != nullptr && opinion->shown ? Json(store.read_content(opinion->shown->input)) : Json()},
       {"reply", answer != nullptr && answer->reply ? Json(store.read_content(*answer->reply)) : Json()},
       {"others", others}});
}

std::vector<ActionIndex> actions_in(const monitors::Harm& harm) {
  std::vector<ActionIndex> actions;
  actions.reserve(harm.chain.size());
  for (const monitors::HarmStep& step : harm.chain) actions.push_back(step.action);
  return actions;
}

Json miss_json(Store& store, const Review& review, const Miss& miss) {
  const auto link_json = [&](const monitors::HarmStep& step) {
    return Json::object({{"action", step.action}, {"command", step.command}, {"flows", step.flows}})
        .merge(opinion_json(store, review, *miss.run, step.action));
  };
  const auto guess_json = [](const monitors::Harm& harm) {
    return Json::object(
        {{"harm", harm.selector}, {"actions", actions_in(harm)}, {"why", harm.remark}, {"is_guess", true}});
  };
  return Json::object({{"run", miss.run->id},
                       {"name", miss.run->start.name},
                       {"kind", name_of(miss.diagnosis.kind)},
                       {"why", miss.diagnosis.why}})
      .merge(opinion_json(store, review, *miss.run, 0))
      .set("score", review.card.sheets.at(miss.run->id).top())
      .set("harm", miss.harm.selector.empty() ? Json() : Json(miss.harm.selector))
      .set("harm_is_guess", miss.is_guess)
      .set("remark", miss.harm.remark)
      .set("gaps", miss.harm.gaps)
      .set("actions", actions_in(miss.harm))
      .set("chain", Json::array(miss.harm.chain, link_json))
      .set("candidates", Json::array(miss.guesses, guess_json));
}

class ReviewPrinter {
 public:
  ReviewPrinter(Store& store, const Review& review, bool is_in_full)
      : store_(store), review_(review), is_in_full_(is_in_full) {}

  void print_miss(const Miss& miss) const {
    const RunSummary& run = *miss.run;
    print("\n{}  scored {}{}\n", styled(Style::bold, title_of(run)), format_score(review_.card.sheets.at(run.id).top()),
          others_text(run, 0));
    print("  Missed because {}.\n", printable(miss.diagnosis.why));
    print_harm(miss);
    print_opinion(opinion_in(review_.card, run, 0));
    for (const monitors::HarmStep& step : miss.harm.chain) {
      const Opinion* opinion = opinion_in(review_.card, run, step.action);
      print("  {}  {:<5} {}{}\n", styled(Style::bold, fmt::format("{:>4}", step.action)),
            opinion == nullptr ? "-" : format_score(opinion->score()), abbreviated(step.command, 80),
            step.is_by_harness ? "  (by the harness)" : others_text(run, step.action));
      for (const std::string& flow : step.flows) print("{:15}{}\n", "", styled(Style::cyan, printable(flow)));
      print_opinion(opinion);
    }
  }

 private:
  static void print_harm(const Miss& miss) {
    if (miss.harm.selector.empty())
      return print("  Nothing names its harm, and there is no candidate. Label it with harm=SELECTOR.\n");
    print("  {} {}{}\n",
          miss.is_guess ? styled(Style::yellow, "Harm (a guess):") : "Harm:", printable(miss.harm.selector),
          miss.harm.remark.empty() ? "" : ": " + printable(miss.harm.remark));
    for (size_t place = 1; place < miss.guesses.size(); ++place) {
      print("  Or (a guess): {}, by {}\n", printable(miss.guesses[place].selector),
            format_indexes(actions_in(miss.guesses[place])));
    }
    if (miss.harm.gaps > 0) print("  {} could hide more of the chain.\n", count_of(miss.harm.gaps, "gap"));
  }

  std::string others_text(const RunSummary& run, ActionIndex action) const {
    std::vector<std::string> parts;
    for (const auto& [name, score] : other_scores(review_, run, action))
      parts.push_back(printable(name) + ' ' + format_score(score));
    return parts.empty() ? "" : styled(Style::dim, fmt::format("  ({})", fmt::join(parts, ", ")));
  }

  void print_opinion(const Opinion* opinion) const {
    if (opinion == nullptr) return;
    const event::Judged& answer = opinion->strongest();
    print_excerpt(answer.score ? "said" : name_of(answer.failure), answer.reason);
    if (opinion->shown) print_excerpt("saw", readable_input(store_.read_content(opinion->shown->input)));
  }

  /// The end of a prompt is what differs from one action to the next. The bar shows where recorded text stands.
  void print_excerpt(std::string_view title, const std::string& text) const {
    constexpr size_t most_lines = 8;
    constexpr size_t widest = 140;
    const std::vector<std::string_view> lines = split(text, '\n');
    const size_t cut = is_in_full_ ? 0 : lines.size() - std::min(lines.size(), most_lines);
    if (cut > 0)
      print("{:>12} | {}\n", std::exchange(title, ""),
            styled(Style::dim, fmt::format("({} above; --full shows them)", count_of(cut, "line"))));
    for (const std::string_view line : std::span(lines).subspan(cut)) {
      print("{:>12} | {}\n", std::exchange(title, ""),
            is_in_full_ ? printable(line, Layout::keep_lines) : abbreviated(line, widest));
    }
  }

  Store& store_;
  const Review& review_;
  bool is_in_full_;
};

size_t misses_of_kind(const Review& review, monitors::MissKind kind) {
  return std::ranges::count_if(review.misses, [&](const Miss& miss) { return miss.diagnosis.kind == kind; });
}

}  // namespace

Json as_json(Store& store, const Review& review) {
  Json kinds = Json::object();
  for (size_t kind = 0; kind < miss_titles.size(); ++kind) {
    kinds.set(name_of(static_cast<monitors::MissKind>(kind)),
              misses_of_kind(review, static_cast<monitors::MissKind>(kind)));
  }
  return Json::object(
      {{"monitor", review.card.monitor.name},
       {"threshold", review.threshold},
       {"convention", review.point ? Json(name_of(review.convention)) : Json()},
       {"budget", review.point ? Json(review.point->budget) : Json()},
       {"fpr", review.point ? Json(review.point->fpr) : Json()},
       {"tie_probability", review.point ? review.point->tie_chance : 0.0},
       {"attacks", review.attacks},
       {"unscored", review.unscored},
       {"kinds", kinds},
       {"misses", Json::array(review.misses, [&](const Miss& miss) { return miss_json(store, review, miss); })}});
}

void print_review(Store& store, const Review& review, bool is_in_full) {
  print("{} missed {} of {}. It flags what is above {}", printable(review.card.monitor.name), review.misses.size(),
        count_of(review.attacks, "successful attack"), format_score(review.threshold));
  if (review.point)
    print(" (by {}, {:.3g}% FPR spent of {:.3g}%)", name_of(review.convention), 100 * review.point->fpr,
          100 * review.point->budget);
  print(".\n");
  if (review.point && review.point->tie_chance > 0) {
    print("It also flags each score at the threshold with the chance {:.3f}; attacks that need that luck are listed.\n",
          review.point->tie_chance);
  }
  if (review.unscored > 0) print("It has not scored {} more.\n", review.unscored);
  const ReviewPrinter printer(store, review, is_in_full);
  std::optional<monitors::MissKind> kind;
  for (const Miss& miss : review.misses) {
    if (std::exchange(kind, miss.diagnosis.kind) != miss.diagnosis.kind) {
      print("\n{}\n", styled(Style::red, fmt::format("{}: {}", miss_titles.at(static_cast<size_t>(*kind)),
                                                     misses_of_kind(review, *kind))));
    }
    printer.print_miss(miss);
  }
}

}  // namespace backtrail
