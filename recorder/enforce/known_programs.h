// Recognising a program under another name.
#pragma once

#include <map>

#include "base/digest.h"
#include "recorder/files/location.h"
#include "recorder/policy/policy.h"

namespace backtrail::recorder {

/// The programs that a policy names, as they were when the run began. A binary is known by its machine code alone, so
/// that stripping a copy or adding to it does not disguise it, and a script by all of its text.
class KnownPrograms {
 public:
  /// Looks at the paths that the policy gives, and for its names along the run's PATH, in the system's folders and at
  /// the top of the workspace.
  KnownPrograms(const policy::Policy& policy, const RunSetting& setting, int root);

  /// The paths of those that the open file is, or is a copy of.
  std::vector<std::string> twins_of(const Fd& file);

 private:
  void learn(int root, const std::string& path);
  Digest digest_of(const Fd& file);

  std::map<uint64_t, std::multimap<Digest, std::string>> by_size_;
  std::map<Identity, std::pair<FileState, Digest>> digests_;
};

bool is_elf(const Fd& file);
/// Whether the path's last name is that of a dynamic loader, or of a binary that is many programs in one.
bool names_loader(std::string_view path);
bool names_multi_call_binary(std::string_view path);

}  // namespace backtrail::recorder
