#include "store/format/lock_mirror.h"

#include <algorithm>
#include <charconv>
#include <vector>

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "store/format/directory.h"

namespace backtrail::remote {
namespace {

// The range of StoreLocks::of_run.
constexpr off_t first_run_lock = off_t{1} << 56;
constexpr off_t past_run_locks = off_t{1} << 57;

/// The kernel searches a file's locks one by one.
constexpr size_t most_reflected = 10'000;

}  // namespace

LockMirror::LockMirror(const std::string& directory)
    : file_(open_file(join_path(directory, store_file::locks), O_RDWR | O_CREAT)) {}

std::string LockMirror::held_by_others() const {
  std::string locks;
  // The kernel names any one lock in a range, so the parts on either side of it are asked about next.
  for (std::vector<std::pair<off_t, off_t>> ranges{{first_run_lock, past_run_locks}}; !ranges.empty();) {
    const auto [begin, end] = ranges.back();
    ranges.pop_back();
    if (begin == end) continue;
    struct flock found{.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = begin, .l_len = end - begin};
    must([&] { return ::fcntl(file_.get(), F_OFD_GETLK, &found); }, "inspect the store's locks");
    if (found.l_type == F_UNLCK || found.l_len != 1) continue;
    locks += fmt::format("{:x} ", found.l_start);
    ranges.insert(ranges.end(), {{begin, found.l_start}, {found.l_start + 1, end}});
  }
  return locks;
}

void LockMirror::reflect(std::string_view locks) {
  std::set<off_t> wanted;
  for (const std::string_view word : split(locks, ' ')) {
    off_t lock = 0;
    std::from_chars(word.begin(), word.end(), lock, 16);
    if (lock >= first_run_lock && lock < past_run_locks && wanted.size() < most_reflected) wanted.insert(lock);
  }
  for (const off_t lock : reflected_) {
    if (!wanted.contains(lock)) set(lock, F_UNLCK);
  }
  for (const off_t lock : wanted) {
    if (!reflected_.contains(lock)) set(lock, F_RDLCK);
  }
  reflected_ = std::move(wanted);
}

/// It fails only where someone here has the lock too, which then shows as held all the same.
void LockMirror::set(off_t lock, short type) const {
  const struct flock range{.l_type = type, .l_whence = SEEK_SET, .l_start = lock, .l_len = 1};
  ::fcntl(file_.get(), F_OFD_SETLK, &range);
}

}  // namespace backtrail::remote
