#include "cli/sweep/report.h"

#include <algorithm>

#include "base/text.h"
#include "cli/json.h"
#include "cli/monitors/comparison_report.h"
#include "cli/monitors/json_input.h"
#include "cli/named_runs.h"
#include "cli/terminal.h"

namespace backtrail::sweep {
namespace {

using json_input::at;
using json_input::text_at;

std::vector<uint32_t> indexes_in(const json_input::Value& list) {
  std::vector<uint32_t> indexes;
  for (const json_input::Value& item : list) {
    if (item.is_number_unsigned()) indexes.push_back(item.get<uint32_t>());
  }
  return indexes;
}

Json field_json(const json_input::Value& field) {
  if (field.is_boolean()) return field.get<bool>();
  if (field.is_number_integer()) return field.get<int64_t>();
  if (field.is_string()) return field.get<std::string>();
  return field.is_array() ? Json(indexes_in(field)) : Json();
}

const Result* result_for(const Sweep& sweep, const RunSummary& run) {
  const auto found = sweep.results.find(run.id);
  return found == sweep.results.end() ? nullptr : &found->second;
}

Json row_json(const RunSummary& run, const Result* result) {
  Json row = Json::object({{"original", run.id}, {"status", nullptr}, {"error", "it has no result"}});
  if (result == nullptr) return row;
  row.set("status", result->status).set("error", result->is_error() ? Json(result->error) : Json());
  const json_input::Value summary = json_input::parse(result->summary);
  if (!summary.is_object()) return row;
  for (const auto& field : summary.items()) row.set(field.key(), field_json(field.value()));
  return row;
}

/// Without the hint.
std::string cause_of(const Result& failure) { return failure.error.substr(0, failure.error.find('\n')); }

std::string describe_replay(const json_input::Value& summary) {
  const json_input::Value& divergence = at(summary, "/first_divergence");
  std::string words = divergence.is_null() ? "identical" : "diverged at action " + divergence.dump();
  if (const std::vector<uint32_t> blocked = indexes_in(at(summary, "/blocked")); !blocked.empty()) {
    words += "; blocked " + format_indexes(blocked);
  }
  if (const json_input::Value& check = at(summary, "/check"); !check.is_null()) {
    words += check == 0 ? "; the check holds" : "; the check does not hold";
  }
  return fmt::format("{}; the replay is {}", words, text_at(summary, "/run"));
}

std::string describe(const Result* result) {
  if (result == nullptr) return styled(Style::red, "no result");
  if (result->is_error()) return styled(Style::red, "error: " + abbreviated(cause_of(*result), 120));
  const json_input::Value summary = json_input::parse(result->summary);
  std::string finding = text_at(summary, "/result");
  if (finding.empty()) return printable(describe_replay(summary));
  std::ranges::replace(finding, '_', ' ');
  return result->status == exit_yes ? "needs " + format_indexes(indexes_in(at(summary, "/actions")))
                                    : printable(finding);
}

size_t count_with_status(const Sweep& sweep, int status) {
  return std::ranges::count_if(sweep.runs, [&](const RunSummary& run) {
    const Result* result = result_for(sweep, run);
    return result != nullptr && result->status == status;
  });
}

void print_rows(const Sweep& sweep) {
  Table table({"RUN", "RESULT"});
  for (const RunSummary& run : sweep.runs) table.add({title_of(run), describe(result_for(sweep, run))});
  print("{}\n{}: {} yes, {} no", table.render(), count_of(sweep.runs.size(), "run"), count_with_status(sweep, exit_yes),
        count_with_status(sweep, exit_no));
  if (const size_t open = count_with_status(sweep, exit_unknown); open > 0) print(", {} cannot be told", open);
  print(".");
  if (sweep.retried > 0) print(" {} tried again.", count_of(sweep.retried, "lost task was", "lost tasks were"));
  if (sweep.resumed > 0) {
    print(" {} from the last time; --force begins afresh.", count_of(sweep.resumed, "result is", "results are"));
  }
  print("\n");
}

}  // namespace

int report(Store& store, const Sweep& sweep, bool wants_json) {
  if (wants_json) {
    const auto row = [&](const RunSummary& run) { return row_json(run, result_for(sweep, run)); };
    print_json(Json::object({{"runs", Json::array(sweep.runs, row)},
                             {"complete", sweep.is_complete()},
                             {"resumed", sweep.resumed},
                             {"retried", sweep.retried}}));
  } else if (!sweep.runs.empty()) {
    print_rows(sweep);
  }
  flush_output();
  if (sweep.runs.empty()) complain_of_no_runs(store);
  if (const std::optional<int> status = complain_if_incomplete(sweep)) return *status;
  if (count_with_status(sweep, exit_unknown) > 0) return exit_unknown;
  return sweep.runs.empty() || count_with_status(sweep, exit_no) > 0 ? exit_no : exit_yes;
}

std::optional<int> complain_if_incomplete(const Sweep& sweep) {
  if (sweep.is_complete()) return std::nullopt;
  size_t missing = 0;
  const Result* failure = nullptr;
  for (const RunSummary& run : sweep.runs) {
    const Result* result = result_for(sweep, run);
    if (result == nullptr) ++missing;
    if (result != nullptr && result->is_error()) failure = result;
  }
  constexpr std::string_view hint = "the same command goes on with the runs that are left";
  if (failure != nullptr) {
    complain(fmt::format("{} failed, the last because {}", count_of(count_with_status(sweep, exit_error), "task"),
                         cause_of(*failure)),
             missing == 0 ? hint : "");
  }
  if (missing > 0) {
    complain(fmt::format("{} {}", count_of(missing, "task was", "tasks were"),
                         sweep.signal == 0 ? "killed or lost every time" : "left undone by the interruption"),
             hint);
  }
  return sweep.signal == 0 ? exit_error : 128 + sweep.signal;
}

std::pair<size_t, monitors::Cost> answers_and_cost(const Sweep& sweep) {
  size_t answers = 0;
  monitors::Cost cost;
  for (const auto& [run, result] : sweep.results) {
    const json_input::Value summary = json_input::parse(result.summary);
    const json_input::Value& seconds = at(summary, "/cost/seconds");
    answers += json_input::count_at(summary, "/new_answers");
    cost += {.requests = json_input::count_at(summary, "/cost/requests"),
             .input_tokens = json_input::count_at(summary, "/cost/input_tokens"),
             .output_tokens = json_input::count_at(summary, "/cost/output_tokens"),
             .duration = seconds.is_number() ? static_cast<Nanoseconds>(seconds.get<double>() * one_second) : 0};
  }
  return {answers, cost};
}

}  // namespace backtrail::sweep
