#include "tests/fuzz/target.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <stdexcept>

#include "base/error.h"
#include "base/fd.h"
#include "base/files.h"
#include "base/path.h"
#include "base/temporary_folder.h"
#include "base/text.h"

namespace backtrail::fuzz {
namespace {

Inputs divided(std::string_view text, std::string_view separator) {
  Inputs parts;
  for (size_t end = 0; end != std::string_view::npos; take_front(text, separator.size())) {
    end = text.find(separator);
    parts.emplace_back(take_front(text, end));
  }
  return parts;
}

/// Undoes %XX, %{COUNT:TEXT%} and a % that joins two lines, up to the end of `text` or of a repetition.
std::string expanded(std::string_view& text) {
  std::string bytes;
  for (;;) {
    bytes += take_front(text, text.find('%'));
    const std::string_view mark = take_front(text, 2);
    if (mark.empty() || mark == "%}") return bytes;
    if (mark == "%{") {
      const int count = std::stoi(std::string(take_front(text, text.find(':') + 1)));
      const std::string repeated = expanded(text);
      for (int done = 0; done < count; ++done) bytes += repeated;
    } else if (mark != "%\n") {
      bytes += static_cast<char>(std::stoi(fmt::format("{}{}", mark.substr(1), take_front(text, 1)), nullptr, 16));
    }
  }
}

}  // namespace

const Targets& all_targets() {
  static const Targets targets = [] {
    Targets all;
    for (const Targets& some : {wire_targets(), store_targets(), file_targets(), analysis_targets()}) {
      all.insert(all.end(), some.begin(), some.end());
    }
    return all;
  }();
  return targets;
}

const Target& target_named(std::string_view name) {
  const auto found = std::ranges::find(all_targets(), name, &Target::name);
  if (found == all_targets().end()) throw Error(fmt::format("there is no target '{}': --list names them", name));
  return *found;
}

Inputs seeds_of(const Target& target) {
  Inputs seeds = target.make_seeds == nullptr ? Inputs() : target.make_seeds();
  const std::string path = fmt::format("{}/{}.txt", BACKTRAIL_SEEDS, target.name);
  if (::access(path.c_str(), F_OK) != 0) return seeds;
  std::string file = '\n' + read_file(path);
  file.pop_back();
  for (const std::string& section : divided(file, "\n%% ")) {
    std::string_view text = section;
    take_front(text, text.find('\n'));  // The title.
    if (!take_front(text, 1).empty()) seeds.push_back(expanded(text));
  }
  return seeds;
}

bool try_input(const Target& target, std::string_view input) {
  try {
    target.check(input);
    return true;
  } catch (const Error& error) {
    expect(target.refusal == Refusal::by_error, fmt::format("it never throws, yet: {}", error.what()));
    return false;
  }
}

void expect(bool holds, std::string_view property, std::source_location place) {
  if (!holds) throw std::logic_error(fmt::format("{}:{}: expected: {}", place.file_name(), place.line(), property));
}

Inputs parts_of(std::string_view input, size_t count) {
  Inputs parts = divided(input, part_separator);
  parts.resize(std::max(parts.size(), count));
  return parts;
}

std::vector<std::string_view> pieces_of(std::string_view bytes, size_t size) {
  std::vector<std::string_view> pieces;
  while (!bytes.empty()) pieces.push_back(take_front(bytes, size));
  return pieces;
}

const std::string& scratch_folder() {
  static const TemporaryDirectory folder(join_path(temporary_folder(), "backtrail-fuzz-"));
  return folder.path();
}

std::string scratch_file(const std::string& name, std::string_view bytes) {
  std::string path = join_path(scratch_folder(), name);
  ::unlink(path.c_str());  // Some file systems write a file out at once if it is truncated instead.
  write_file(path, bytes);
  return path;
}

}  // namespace backtrail::fuzz

/// libFuzzer's way in. One program serves every target.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  using namespace backtrail::fuzz;
  static const char* const name = std::getenv("BACKTRAIL_FUZZ_TARGET");
  static const Target& target = target_named(name == nullptr ? "" : name);
  try_input(target, {reinterpret_cast<const char*>(bytes), size});
  return 0;
}
