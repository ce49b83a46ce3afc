// Files are judged by their real paths, and a policy may name one through a link, as /lib or a linked ~/.ssh does.
#pragma once

#include <set>

#include "recorder/policy/policy.h"

namespace backtrail::recorder {

class Spellings {
 public:
  /// Follows the links in the policy's paths as they are now, when the run starts.
  Spellings(const policy::Policy& policy, int root);

  /// The attempt itself, and then the same under each path by which the policy knows its file.
  std::vector<policy::attempt::File> of(const policy::attempt::File& attempt) const;

 private:
  void follow(const policy::Globs& globs, int root);

  std::set<std::pair<std::string, std::string>> links_;  ///< The real path, and the one that was written.
};

}  // namespace backtrail::recorder
