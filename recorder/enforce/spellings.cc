#include "recorder/enforce/spellings.h"

#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "recorder/files/location.h"
#include "recorder/policy/matching.h"

namespace backtrail::recorder {

Spellings::Spellings(const policy::Policy& policy, int root) {
  for (const policy::Rule& rule : policy.rules) {
    if (rule.on == policy::On::file) follow(rule.conditions.path, root);
  }
  for (const auto& [name, stage] : policy.stages) {
    follow(stage.hide, root);
    follow(stage.read.value_or(policy::Globs()), root);
    follow(stage.write.value_or(policy::Globs()), root);
  }
}

void Spellings::follow(const policy::Globs& globs, int root) {
  for (const std::string& glob : globs) {
    std::string written = policy::fixed_prefix(glob);
    Fd place;
    while (!(place = open_in_root(root, written, O_PATH)) && written != "/")
      written = std::string(parent_path(written));
    const std::string real = read_link(AT_FDCWD, fmt::format("/proc/self/fd/{}", place.get())).value_or(written);
    if (real != written && real.starts_with('/') && !is_kernel_view(real)) links_.emplace(real, written);
  }
}

std::vector<policy::attempt::File> Spellings::of(const policy::attempt::File& attempt) const {
  std::vector<policy::attempt::File> all{attempt};
  for (const auto& [real, written] : links_) {
    if (!is_within(attempt.path, real)) continue;
    all.push_back({normal_path(join_path(written, relative_path(attempt.path, real))), attempt.access});
  }
  return all;
}

}  // namespace backtrail::recorder
