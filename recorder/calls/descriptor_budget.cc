#include "recorder/calls/descriptor_budget.h"

#include <fcntl.h>
#include <sys/resource.h>

#include "base/files.h"

namespace backtrail::recorder {

bool DescriptorBudget::take() {
  constexpr size_t reserve = 128;  // For following paths, storing contents and answering clients.
  constexpr size_t most_for_each = 4;
  if (credit_ == 0) {
    rlimit limit{};
    ::getrlimit(RLIMIT_NOFILE, &limit);
    const Fd table = try_open_at(AT_FDCWD, "/proc/self/fd", O_RDONLY | O_DIRECTORY);
    const size_t needed = table ? list_directory(table.get()).size() + reserve : limit.rlim_cur;
    if (needed + most_for_each > limit.rlim_cur) return false;
    credit_ = (limit.rlim_cur - needed) / most_for_each;
  }
  --credit_;
  return true;
}

}  // namespace backtrail::recorder
