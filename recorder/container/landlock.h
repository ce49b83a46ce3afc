// Rights that the kernel takes from a process for good; see landlock(7).
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace backtrail::recorder {

/// Each list holds the only trees in which that may be done. An absent one takes no right away.
struct Confinement {
  using Trees = std::optional<std::vector<std::string>>;

  Trees read;
  Trees write;
  Trees create;
  Trees remove;
  bool connects = true;  ///< Over TCP.

  bool limits_files() const { return read || write || create || remove; }
};

/// Whether this kernel has a Landlock that lets files move between folders, which its first version does not.
bool has_landlock();

/// Confines the caller and its descendants, as far as the kernel can. A tree that does not exist stands for the nearest
/// folder above it that does, short of the root.
void confine(const Confinement& confinement);

}  // namespace backtrail::recorder
