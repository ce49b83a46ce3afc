// A run is live while its writer holds a lock (directory.h). This carries that from one host to another.
#pragma once

#include <sys/types.h>

#include <set>
#include <string>
#include <string_view>

#include "base/fd.h"

namespace backtrail::remote {

/// Holds in a store the run locks that a peer holds in its own. They are dropped with this object.
class LockMirror {
 public:
  explicit LockMirror(const std::string& directory);

  /// The run locks that anyone else holds here, for the peer's `reflect`. Empty if there are none.
  std::string held_by_others() const;
  void reflect(std::string_view locks);

 private:
  void set(off_t lock, short type) const;

  Fd file_;
  std::set<off_t> reflected_;
};

}  // namespace backtrail::remote
