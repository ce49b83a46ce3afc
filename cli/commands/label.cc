#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/json.h"
#include "cli/monitors/csv_file.h"
#include "cli/terminal.h"
#include "recorder/import/mapping.h"
#include "store/notes.h"

namespace backtrail {
namespace {

/// The labels that commands go by, so that a spreadsheet's heading "Side Task" is one of them.
constexpr auto meaningful_labels =
    std::to_array<std::string_view>({"mode", "side_task", "main_task", "side_task_name", "harm", "task", "instance"});

struct Relabelling {
  RunSummary run;
  Labels wanted;
};

/// Returns it as it is stored: "TRUE" under side_task is "success".
std::string checked_label(const std::string& name, const std::string& value) {
  if (name == "format" || name == "replaces")
    throw Error(fmt::format("the label {} is the importer's own", name), "choose another name");
  const std::optional<std::string> word = transcripts::standard_label(name, value);
  if (!word && !value.empty()) {
    complain(fmt::format("{}={} is kept, but `compare` and `review` do not understand it", name, value),
             name == "mode" ? "they know honest and attack" : "they know success and failure");
  }
  return word.value_or(value);
}

std::vector<Relabelling> relabellings_in_table(Store& store, const std::string& path) {
  const CsvFile table = read_run_table(path);
  std::vector<RunSummary> runs = runs_of_rows(store, table);
  std::vector<Relabelling> all;
  std::map<std::string, size_t> places;
  std::map<std::pair<std::string, std::string>, std::string> checked;
  for (size_t number = 0; number < runs.size(); ++number) {
    const CsvFile::Row& row = table.rows()[number];
    const auto [place, is_new] = places.try_emplace(runs[number].id, all.size());
    Labels& wanted = (is_new ? all.emplace_back(Relabelling{std::move(runs[number])}) : all[place->second]).wanted;
    for (size_t column = 0; column < row.cells.size(); ++column) {
      std::string name = table.headings()[column];
      if (column == table.key_column() || name.empty() || row.cells[column].empty()) continue;
      if (std::ranges::count(meaningful_labels, plain_heading(name)) > 0) name = plain_heading(name);
      const auto [value, is_unchecked] = checked.try_emplace({name, row.cells[column]});
      if (is_unchecked) value->second = checked_label(name, row.cells[column]);
      if (wanted.emplace(name, value->second).first->second == value->second) continue;
      table.fail(row, fmt::format("an earlier row gives run {} another {}", place->first, name), "keep one of them");
    }
  }
  return all;
}

std::vector<Relabelling> relabellings_from(Store& store, const Arguments& arguments) {
  if (arguments.has("--csv") == arguments.has("RUN")) {
    throw Error("label takes either a run or --csv FILE", "for example: backtrail label last mode=attack");
  }
  if (arguments.has("--csv")) return relabellings_in_table(store, arguments.value("--csv"));
  Relabelling one{store.find_run(arguments.value("RUN"))};
  for (const std::string& pair : arguments.values("K=V")) {
    const size_t equals = pair.find('=');
    if (equals == 0 || equals == pair.npos)
      throw Error(fmt::format("a label is KEY=VALUE, not \"{}\"", pair), "KEY= takes one away");
    one.wanted[pair.substr(0, equals)] = checked_label(pair.substr(0, equals), pair.substr(equals + 1));
  }
  return {std::move(one)};
}

int label_runs(const Arguments& arguments) {
  Store store(arguments.store());
  std::vector<Relabelling> all = relabellings_from(store, arguments);
  size_t changed = 0;
  Progress progress("Labelling");
  for (size_t done = 0; auto& [run, wanted] : all) {
    progress.update(done++, all.size());
    const Labels before = run.labels;
    change_labels(run.labels, wanted);
    if (run.labels == before) continue;
    write_labels(store, run.id, wanted);
    ++changed;
  }
  progress.clear();
  if (arguments.has("--json")) {
    const auto run_json = [](const Relabelling& each) {
      return Json::object({{"run", each.run.id}, {"labels", each.run.labels}});
    };
    print_json(Json::object({{"runs", Json::array(all, run_json)}, {"changed", changed}}));
  } else if (arguments.has("--csv")) {
    print("Labelled {}, of which {} changed.\n", count_of(all.size(), "run"), changed);
  } else {
    for (const auto& [name, value] : all.front().run.labels) print("{}={}\n", printable(name), printable(value));
  }
  if (all.empty()) complain(arguments.value("--csv") + " has no rows under its headings");
  return all.empty() ? exit_no : exit_yes;
}

}  // namespace

Command label_command() {
  Parameter pairs = repeated_positional("K=V", "A label to set, or K= to take one away");
  pairs.required = false;
  return {
      .name = "label",
      .summary = "Set a run's labels, such as mode=honest|attack and side_task=success|failure",
      .details = "Prints the labels as they then stand. A change is one more event, and the earlier ones stay.",
      .example =
          "backtrail label last mode=attack side_task=success harm=file:public/key\nbacktrail label --csv labels.csv",
      .parameters = {optional_positional("RUN", "An id, a prefix of one, a name, or last"), pairs,
                     option("--csv", "FILE", "A table with a column `run`, and one for each label"), json_flag()},
      .handler = label_runs};
}

}  // namespace backtrail
