#include "cli/report/markdown.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"

namespace backtrail::reporting {
namespace {

/// More backticks than stand together anywhere in `text`, which therefore cannot close it.
std::string fence_for(std::string_view text, size_t shortest) {
  size_t length = shortest;
  size_t together = 0;
  for (const char byte : text) {
    together = byte == '`' ? together + 1 : 0;
    length = std::max(length, together + 1);
  }
  std::string fence(length, '`');
  return fence;
}

}  // namespace

std::string code_span(std::string_view text) {
  const std::string shown = text.empty() ? " " : printable(text);
  const std::string fence = fence_for(shown, 1);
  return fmt::format("{0}{1}{2}{1}{0}", fence, fence.size() > 1 ? " " : "", shown);
}

std::string code_block(std::string_view text, std::string_view language) {
  const std::string shown = printable(text, Layout::keep_lines);
  return fmt::format("{0}{1}\n{2}{3}{0}\n", fence_for(shown, 3), language, shown, shown.ends_with('\n') ? "" : "\n");
}

}  // namespace backtrail::reporting
