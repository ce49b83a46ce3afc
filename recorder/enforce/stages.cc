#include "recorder/enforce/stages.h"

#include <algorithm>

#include "base/path.h"
#include "recorder/policy/matching.h"

namespace backtrail::recorder {
namespace {

constexpr auto folders_of_the_system = std::to_array<std::string_view>(
    {"/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc", "/opt", "/proc", "/sys", "/run/backtrail"});

std::string only(std::string_view verb, const policy::Globs& globs, const std::string& workspace) {
  std::string text = "may " + std::string(verb) + (globs.empty() ? " nothing" : " only ");
  for (const std::string& glob : globs)
    text.append(&glob == globs.data() ? "" : ", ").append(relative_path(glob, workspace));
  return text;
}

}  // namespace

std::span<const std::string_view> system_folders() { return folders_of_the_system; }

std::string stage_objection(const policy::Stage& stage, const std::vector<policy::attempt::File>& spellings,
                            const std::string& workspace) {
  const std::string& path = spellings.at(0).path;
  const auto is_among = [&](const policy::Globs& globs) {
    return std::ranges::any_of(spellings,
                               [&](const policy::attempt::File& file) { return policy::covers(globs, file.path); });
  };
  if (is_among(stage.hide)) return "may not touch that path";
  const bool is_writable = stage.write && is_among(*stage.write);
  if (spellings.at(0).access != policy::attempt::Access::read) {
    return !stage.write || is_writable ? "" : only("write", *stage.write, workspace);
  }
  if (!stage.read || is_writable || is_among(*stage.read)) return {};
  const auto holds_it = [&](std::string_view folder) { return is_within(path, folder); };
  const auto lies_below = [&](const std::string& glob) { return is_within(policy::fixed_prefix(glob), path); };
  const bool is_the_systems = !is_within(path, workspace) && std::ranges::any_of(folders_of_the_system, holds_it);
  return is_the_systems || std::ranges::any_of(*stage.read, lies_below) ? "" : only("read", *stage.read, workspace);
}

}  // namespace backtrail::recorder
