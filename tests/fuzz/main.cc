// Tries each target on its seeds and on random changes to them, with no need for clang or coverage.
//
//   fuzz_tests [--seed N] [--mutants N] [TARGET...]
//   fuzz_tests --list | --write-seeds FOLDER TARGET | --input FILE TARGET
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>
#include <random>
#include <span>

#include "base/error.h"
#include "base/fd.h"
#include "tests/fuzz/target.h"

namespace backtrail::fuzz {
namespace {

using namespace std::string_view_literals;

/// A longer seed is there for its depth or its size, and is only tried as it is.
constexpr size_t longest_mutated = size_t{16} << 10;
/// Of processor time, so that a busy machine makes no difference.
constexpr time_t patience_seconds = 20;

struct Effort {
  unsigned seed = 1;
  unsigned mutants = 400;
};

class Mutator {
 public:
  Mutator(Inputs seeds, unsigned seed) : seeds_(std::move(seeds)), random_(seed) {
    std::erase_if(seeds_, [](const std::string& bytes) { return bytes.size() > longest_mutated; });
  }

  std::string next() {
    std::string bytes = seeds_.at(below(seeds_.size()));
    for (size_t changes = 1 + below(3); changes > 0; --changes) change(bytes);
    return bytes;
  }

 private:
  size_t below(size_t limit) { return random_() % limit; }

  std::string stretch_of(const std::string& bytes) {
    const size_t start = below(bytes.size() + 1);
    return bytes.substr(start, 1 + below(24));
  }

  void change(std::string& bytes) {
    constexpr std::array telling{"\0"sv,
                                 "\xff"sv,
                                 "\x7f"sv,
                                 "\xff\xff\xff\xff"sv,
                                 "\0\0\0\0"sv,
                                 "\r\n"sv,
                                 "\n"sv,
                                 "\""sv,
                                 "'"sv,
                                 "\\"sv,
                                 "("sv,
                                 ")"sv,
                                 "["sv,
                                 "{"sv,
                                 "}"sv,
                                 ","sv,
                                 " "sv,
                                 "-1"sv,
                                 "0"sv,
                                 "2147483648"sv,
                                 "9223372036854775807"sv,
                                 "1e999"sv,
                                 "null"sv};
    const size_t at = below(bytes.size() + 1);
    const std::string_view word = telling.at(below(telling.size()));
    switch (below(8)) {
      case 0:
        if (at < bytes.size()) bytes[at] = static_cast<char>(bytes[at] ^ (1 << below(8)));
        break;
      case 1:
        bytes.replace(at, 1, 1, static_cast<char>(below(256)));
        break;
      case 2:
        bytes.replace(at, word.size(), word);
        break;
      case 3:
        bytes.insert(at, word);
        break;
      case 4:
        bytes.erase(at, below(8) == 0 ? bytes.size() : 1 + below(12));
        break;
      case 5:
        bytes.insert(at, stretch_of(seeds_.at(below(seeds_.size()))));
        break;
      case 6:
        bytes.replace(at, 8, stretch_of(bytes));
        break;
      default:
        repeat(bytes, at);
    }
  }

  /// Makes lists long, and brackets deep.
  void repeat(std::string& bytes, size_t at) {
    const std::string stretch = bytes.substr(at, 1 + below(12));
    for (size_t copies = below(16) == 0 ? 300 : 2; copies > 0; --copies) bytes.insert(at, stretch);
  }

  Inputs seeds_;
  std::mt19937 random_;
};

/// Keeps each input in `latest` while it is tried, for whoever finds this process dead.
void try_target(const Target& target, Effort effort, int latest) {
  const auto attempt = [&](std::string_view input) {
    must([&] { return ::pwrite(latest, input.data(), input.size(), 0); }, "keep the input");
    must([&] { return ::ftruncate(latest, std::ssize(input)); }, "keep the input");
    const itimerval patience{.it_value = {.tv_sec = patience_seconds}};
    ::setitimer(ITIMER_PROF, &patience, nullptr);
    return try_input(target, input);
  };
  const Inputs seeds = seeds_of(target);
  expect(!seeds.empty() && attempt(seeds.front()), "the first seed is a sound input");
  std::ranges::for_each(std::span(seeds).subspan(1), attempt);
  Mutator mutator(seeds, effort.seed);
  const unsigned mutants = effort.mutants / target.cost;
  unsigned taken = 0;
  for (unsigned done = 0; done < mutants; ++done) taken += attempt(mutator.next()) ? 1 : 0;
  fmt::print("{:16} {:3} seeds, {:6} mutants, {:6} of them taken\n", target.name, seeds.size(), mutants, taken);
}

/// Each target has a process of its own, so that a crash is one more failure.
bool passes(const Target& target, Effort effort) {
  const Fd latest(must([] { return ::memfd_create("input", MFD_CLOEXEC); }, "make a file in memory"));
  std::fflush(stdout);
  const pid_t child = must([] { return ::fork(); }, "fork");
  if (child == 0) {
    try_target(target, effort, latest.get());
    std::exit(0);
  }
  int status = 0;
  must([&] { return ::waitpid(child, &status, 0); }, "wait for a target");
  if (status == 0) return true;
  const std::string path = fmt::format("failed-{}", target.name);
  write_file(path, read_to_end(latest.get()));
  fmt::print("{:16} FAILED ({}). Try it again with --input {} {}\n", target.name,
             WIFSIGNALED(status) ? ::strsignal(WTERMSIG(status)) : "it exited", path, target.name);
  return false;
}

void write_seeds(const Target& target, const std::string& folder) {
  size_t number = 0;
  for (const std::string& seed : seeds_of(target)) {
    if (seed.size() <= longest_mutated) write_file(fmt::format("{}/seed-{}", folder, ++number), seed);
  }
}

bool all_pass(std::span<const std::string> words) {
  Effort effort;
  for (; words.size() > 1 && (words[0] == "--seed" || words[0] == "--mutants"); words = words.subspan(2)) {
    (words[0] == "--seed" ? effort.seed : effort.mutants) = std::stoul(words[1]);
  }
  Targets chosen = words.empty() ? all_targets() : Targets();
  for (const std::string& name : words) chosen.push_back(target_named(name));
  return std::ranges::count_if(chosen, [&](const Target& target) { return !passes(target, effort); }) == 0;
}

int run(const std::vector<std::string>& words) {
  if (words.size() == 1 && words[0] == "--list") {
    for (const Target& target : all_targets()) fmt::print("{}\n", target.name);
  } else if (words.size() == 3 && words[0] == "--write-seeds") {
    write_seeds(target_named(words[2]), words[1]);
  } else if (words.size() == 3 && words[0] == "--input") {
    target_named(words[2]).check(read_file(words[1]));
  } else if (!all_pass(words)) {
    return 1;
  }
  return 0;
}

}  // namespace
}  // namespace backtrail::fuzz

int main(int argc, char** argv) {
  try {
    return backtrail::fuzz::run({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 2;
  }
}
