#include "cli/options/quantities.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstring>
#include <ctime>

#include "base/error.h"
#include "base/text.h"
#include "cli/command.h"

namespace backtrail {
namespace {

/// In seconds, from "90s", "30m", "2h", "7d" or "1w".
std::optional<int64_t> parse_age(const std::string& text, std::string_view option) {
  constexpr std::array<std::pair<char, int64_t>, 5> units{
      {{'s', 1}, {'m', 60}, {'h', 3600}, {'d', 86400}, {'w', 604800}}};
  if (text.size() < 2 || text.find_first_not_of("0123456789") != text.size() - 1) return std::nullopt;
  for (const auto& [suffix, seconds] : units) {
    if (text.back() == suffix) return seconds * parse_number(text.substr(0, text.size() - 1), option);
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

/// In bytes, from "b", "m", "mib" or "mb".
std::optional<double> size_of_unit(std::string_view unit) {
  if (unit == "b") return 1;
  const size_t power = unit.empty() ? std::string_view::npos : std::string_view("kmgt").find(unit.front());
  if (power == std::string_view::npos) return std::nullopt;
  unit.remove_prefix(1);
  if (!unit.empty() && unit != "ib" && unit != "b") return std::nullopt;
  return std::pow(unit == "b" ? 1000 : 1024, power + 1);
}

}  // namespace

int64_t parse_moment(const std::string& text, std::string_view option) {
  if (const std::optional<int64_t> age = parse_age(text, option)) return now() / one_second - *age;
  if (const std::optional<int64_t> date = parse_date(text)) return *date;
  throw Error(fmt::format("{} takes an age or a date, not \"{}\"", option, text),
              "write 30m, 2h, 7d, 2026-03-01 or 2026-03-01T14:05");
}

uint64_t parse_byte_size(std::string_view text, std::string_view option) {
  constexpr double largest = 1e18;
  double count = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), count, std::chars_format::fixed);
  const std::optional<double> unit = size_of_unit(lower_case(without_blanks({end, text.end()})));
  if (error != std::errc() || !unit || !std::isfinite(count) || count < 0) {
    throw Error(fmt::format("{} takes a size with its unit, not \"{}\"", option, text), "write 500M, 1.5G or 20GB");
  }
  return static_cast<uint64_t>(std::min(count * *unit, largest));
}

}  // namespace backtrail
