#include "cli/run_selection.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <ctime>

#include "base/error.h"
#include "recorder/import/import.h"

namespace backtrail {
namespace {

/// In seconds, from "90s", "30m", "2h", "7d" or "1w".
std::optional<int64_t> parse_age(const std::string& text) {
  constexpr std::array<std::pair<char, int64_t>, 5> units{
      {{'s', 1}, {'m', 60}, {'h', 3600}, {'d', 86400}, {'w', 604800}}};
  if (text.size() < 2 || text.find_first_not_of("0123456789") != text.size() - 1) return std::nullopt;
  for (const auto& [suffix, seconds] : units) {
    if (text.back() == suffix) return seconds * parse_number(text.substr(0, text.size() - 1), "--since");
  }
  return std::nullopt;
}

/// strptime takes the 31st of any month.
bool is_real_day(std::tm calendar) {
  const int month = calendar.tm_mon;
  ::timegm(&calendar);
  return calendar.tm_mon == month;
}

/// In seconds since the epoch.
std::optional<int64_t> parse_date(std::string text) {
  std::ranges::replace(text, 'T', ' ');
  for (const char* format : {"%Y-%m-%d %H:%M:%S", "%Y-%m-%d %H:%M", "%Y-%m-%d"}) {
    std::tm calendar{.tm_isdst = -1};
    const char* rest = ::strptime(text.c_str(), format, &calendar);
    if (rest == nullptr || !is_real_day(calendar)) continue;
    if (*rest == '.') rest += 1 + std::strspn(rest + 1, "0123456789");
    if (*rest == '\0') return std::mktime(&calendar);
    std::tm zone{};
    rest = ::strptime(rest, "%z", &zone);
    if (rest != nullptr && *rest == '\0') return ::timegm(&calendar) - zone.tm_gmtoff;
  }
  return std::nullopt;
}

int64_t parse_since(const std::string& text) {
  if (const std::optional<int64_t> age = parse_age(text)) return now() / one_second - *age;
  if (const std::optional<int64_t> date = parse_date(text)) return *date;
  throw Error(fmt::format("--since takes an age or a date, not \"{}\"", text),
              "write 30m, 2h, 7d, 2026-03-01 or 2026-03-01T14:05");
}

}  // namespace

std::vector<Parameter> with_run_selection(std::vector<Parameter> parameters) {
  parameters.push_back(repeated_option("--where", "K=V", "Only runs with this label"));
  parameters.push_back(
      option("--since", "TIME", "Only runs begun since an age (30m, 2h, 7d) or a date (2026-03-01T14:05)"));
  parameters.push_back(flag("--all", "Replays too, and imports that were replaced"));
  return parameters;
}

std::vector<RunSummary> select_runs(Store& store, const Arguments& arguments) {
  const Labels wanted = arguments.pairs("--where");
  const int64_t since = arguments.has("--since") ? parse_since(arguments.value("--since")) : INT64_MIN;
  const bool all = arguments.has("--all");
  std::vector<RunSummary> runs = store.runs();
  const std::set<std::string> replaced = replaced_imports(runs);
  std::erase_if(runs, [&](const RunSummary& run) {
    const bool is_set_aside = run.start.kind == RunKind::replayed || replaced.contains(run.id);
    return (is_set_aside && !all) || run.started / one_second < since || !std::ranges::includes(run.labels, wanted);
  });
  return runs;
}

}  // namespace backtrail
