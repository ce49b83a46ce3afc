#include "cli/report/shell_line.h"

#include "base/text.h"

namespace backtrail::reporting {
namespace {

std::string shell_word(const std::string& word) {
  if (printable(word) == word) return shell_join({word});
  std::string guarded;
  for (const char byte : word) {
    if (byte == '\\' || byte == '\'') guarded += '\\';
    guarded += byte;
  }
  return "$'" + printable(guarded) + '\'';
}

}  // namespace

std::string shell_line(const std::vector<std::string>& words) {
  std::string line;
  for (const std::string& word : words) (line += line.empty() ? "" : " ") += shell_word(word);
  return line;
}

}  // namespace backtrail::reporting
