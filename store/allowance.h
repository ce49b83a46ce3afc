// A bound on what a file from elsewhere may make us hold, in proportion to its own size.
#pragma once

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <cstdlib>
#include <string_view>

#include "base/error.h"

namespace backtrail {

/// A reason to refuse a file that may well be whole.
class OverAllowance : public Error {
 public:
  using Error::Error;
};

/// Compression, and references to one long text, let a few bytes stand for any number. No honest file comes near this
/// much, unless it is nothing but repetition, for which the ratio can be raised.
class Allowance {
 public:
  static constexpr uint64_t for_any_file = uint64_t{128} << 20;
  static constexpr uint64_t usual_ratio = 1000;

  explicit Allowance(uint64_t file_size = 0, uint64_t ratio = usual_ratio)
      : file_size_(file_size), ratio_(std::max(ratio, chosen_ratio())) {}

  /// Takes account of more bytes of the file.
  void earn(uint64_t bytes) { file_size_ += bytes; }

  /// Throws OverAllowance if the total is then too much.
  void spend(uint64_t bytes) {
    spent_ += std::min(bytes, UINT64_MAX - spent_);
    if (spent_ <= for_any_file || (spent_ - for_any_file) / ratio_ < file_size_) return;
    throw OverAllowance(
        fmt::format("it expands to over {} MiB plus {} times its size, which is the limit", for_any_file >> 20, ratio_),
        "if you trust it, set BACKTRAIL_MOST_EXPANSION to a higher number");
  }

 private:
  static uint64_t chosen_ratio() {
    const char* variable = std::getenv("BACKTRAIL_MOST_EXPANSION");
    const std::string_view text = variable == nullptr ? "" : variable;
    uint64_t ratio = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), ratio);
    if (text.empty() || (error == std::errc() && end == text.end())) return ratio;
    throw Error(fmt::format("BACKTRAIL_MOST_EXPANSION is '{}'", text), "make it a whole number, such as 100000");
  }

  uint64_t file_size_;
  uint64_t ratio_;
  uint64_t spent_ = 0;
};

}  // namespace backtrail
