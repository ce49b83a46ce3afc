// The table of parsers, each with what must hold for any input. docs/fuzzing.md says how it is used.
#pragma once

#include <cstdint>
#include <source_location>
#include <string>
#include <string_view>
#include <vector>

namespace backtrail::fuzz {

using Inputs = std::vector<std::string>;

/// What a parser does with input that it cannot take. Nothing but Error is ever thrown.
enum class Refusal { never, by_error };

struct Target {
  std::string_view name;
  Refusal refusal = Refusal::never;
  void (*check)(std::string_view input) = nullptr;
  /// Seeds that have to be computed, beside those in seeds/NAME.txt.
  Inputs (*make_seeds)() = nullptr;
  /// How many times slower than most it is, and so by how much its share of mutants is cut.
  unsigned cost = 1;
};

using Targets = std::vector<Target>;

Targets analysis_targets();
Targets file_targets();
Targets store_targets();
Targets wire_targets();

const Targets& all_targets();
/// Throws if there is none.
const Target& target_named(std::string_view name);
Inputs seeds_of(const Target& target);

/// Returns whether the input was taken, and not refused. Throws if the target's promise was broken.
bool try_input(const Target& target, std::string_view input);

// For the checks.

/// Throws what is no Error, unless the property holds.
void expect(bool holds, std::string_view property, std::source_location place = std::source_location::current());

/// Divides an input that has several parts, such as a patch and a file, or the turns of a conversation.
constexpr std::string_view part_separator = "\n~~\n";
/// At least `count`, with empty ones for those that are missing.
Inputs parts_of(std::string_view input, size_t count = 1);

/// `bytes` in pieces of at most `size`.
std::vector<std::string_view> pieces_of(std::string_view bytes, size_t size);
/// A small size that follows from the input, so that all of them get tried.
inline size_t piece_size_for(std::string_view input) { return 1 + input.size() % 7 + input.size() / 1000; }

/// A folder that is removed when the process exits.
const std::string& scratch_folder();
/// Writes a file there, and returns its path.
std::string scratch_file(const std::string& name, std::string_view bytes);

/// A short run with most kinds of event, as one batch before its compression.
std::string packed_sample_batch();

}  // namespace backtrail::fuzz
