#include "store/format/tombstone.h"

#include <array>
#include <charconv>

#include "base/base64.h"
#include "base/error.h"
#include "base/text.h"
#include "store/format/keys.h"

namespace backtrail {
namespace {

/// The rest of the line that begins with `field`.
std::string_view tombstone_field(std::string_view text, std::string_view field) {
  const std::string start = fmt::format("\n{} ", field);
  const size_t found = text.find(start);
  if (found == std::string_view::npos) return {};
  text.remove_prefix(found + start.size());
  return text.substr(0, text.find('\n'));
}

}  // namespace

std::string key_of(const Tombstone& tombstone) {
  return keys::of_batch(keys::tombstones, tombstone.log, static_cast<uint64_t>(tombstone.removed));
}

std::string tombstone_text(const Tombstone& tombstone) {
  return fmt::format("backtrail/tombstone\nrun {}\nname {}\nremoved {}\ncause {}\nevents {}\nkey {}\ncheckpoint {}\n",
                     printable(tombstone.log), to_base64(tombstone.name), tombstone.removed, printable(tombstone.cause),
                     tombstone.events, printable(tombstone.key), to_base64(tombstone.checkpoint));
}

Tombstone parse_tombstone(std::string_view note) {
  const std::string_view text = note.substr(0, note.rfind("\n\n") + 1);
  const auto read_number = [&](std::string_view field, auto& number) {
    const std::string_view digits = tombstone_field(text, field);
    std::from_chars(digits.begin(), digits.end(), number);
  };
  Tombstone tombstone{.log = std::string(tombstone_field(text, "run")),
                      .name = from_exact_base64(tombstone_field(text, "name")).value_or(""),
                      .cause = std::string(tombstone_field(text, "cause")),
                      .key = std::string(tombstone_field(text, "key")),
                      .checkpoint = from_exact_base64(tombstone_field(text, "checkpoint")).value_or(""),
                      .note = std::string(note)};
  read_number("removed", tombstone.removed);
  read_number("events", tombstone.events);
  if (tombstone_text(tombstone) != text) throw Error("it is not in the form of a tombstone");
  return tombstone;
}

std::string describe_removal(const Tombstone& tombstone) {
  const time_t seconds = tombstone.removed / one_second;
  std::tm calendar{};
  std::array<char, 32> time{};
  std::strftime(time.data(), time.size(), "%F %T", ::gmtime_r(&seconds, &calendar));
  return fmt::format("was removed by `{}` at {} UTC", printable(tombstone.cause), time.data());
}

}  // namespace backtrail
