// Commands that a report gives its reader to run.
#pragma once

#include <string>
#include <vector>

namespace backtrail::reporting {

/// One printable line that gives bash these very words. One with a control character, or that is not UTF-8, is $'...'.
std::string shell_line(const std::vector<std::string>& words);

}  // namespace backtrail::reporting
