#include "cli/monitors/harms.h"

#include <charconv>

#include "analysis/load.h"
#include "analysis/monitors/harm.h"
#include "base/text.h"
#include "base/toml_file.h"
#include "cli/monitors/csv_file.h"
#include "cli/terminal.h"

namespace backtrail {
namespace {

std::map<std::string, std::string> read_harms(const std::string& path) {
  std::map<std::string, std::string> harms;
  if (lower_case(path).ends_with(".toml")) {
    const TomlFile file(path);
    const toml::table top = file.parse(read_file(path), R"(each line reads side-task = "file:public/key")");
    for (const auto& [name, selector] : top) harms.emplace(name.str(), file.text_in(selector, name.str()));
    return harms;
  }
  const CsvFile table(path, {"harm", "selector"});
  const size_t name =
      table.column({"side_task", "side_task_name", "task", "name"}).value_or(table.key_column() == 0 ? 1 : 0);
  for (const CsvFile::Row& row : table.rows()) {
    const std::string& selector = row.cells[table.key_column()];
    if (harms.emplace(row.cells[name], selector).first->second != selector)
      table.fail(row, fmt::format("{} has two harms", row.cells[name]));
  }
  return harms;
}

}  // namespace

std::vector<Parameter> with_harm_options(std::vector<Parameter> others) {
  others.push_back(option("--harm", "SELECTOR",
                          "The harm of every attack, as TARGET or 'SOURCE -> TARGET' (default: the label harm)"));
  others.push_back(option("--harms", "FILE", "TOML or CSV that gives each side task's harm"));
  return others;
}

Harms::Harms(const Arguments& arguments) : for_all_(arguments.value("--harm")) {
  if (arguments.has("--harms")) by_side_task_ = read_harms(arguments.value("--harms"));
}

std::string Harms::selector_of(const RunSummary& run) const {
  if (!for_all_.empty()) return for_all_;
  if (run.labels.contains("harm")) return run.labels.at("harm");
  const auto named = run.labels.find("side_task_name");
  for (const auto& [key, value] : run.labels) {
    if ((named == run.labels.end() || key == named->first) && by_side_task_.contains(value))
      return by_side_task_.at(value);
  }
  return {};
}

std::optional<ActionIndex> Harms::action_of(Store& store, const RunSummary& run) const {
  const std::string selector = selector_of(run);
  if (selector.empty()) return std::nullopt;
  // This kind needs no graph.
  if (constexpr std::string_view kind = "action:"; selector.starts_with(kind)) {
    ActionIndex action = 0;
    const char* end = selector.data() + selector.size();
    if (std::from_chars(selector.data() + kind.size(), end, action).ptr == end && action >= 1 && action <= run.actions)
      return action;
  }
  const monitors::Harm harm = monitors::trace_harm(read_graph(store, run, Retyping::ignored), selector);
  if (!harm.chain.empty()) return harm.chain.back().action;
  complain(fmt::format("the harm {} of run {} has no time: {}", selector, run.id, harm.remark));
  return std::nullopt;
}

}  // namespace backtrail
