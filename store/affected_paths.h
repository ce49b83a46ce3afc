// Which names an event is about.
#pragma once

#include <string>
#include <vector>

#include "store/file_tree.h"

namespace backtrail {

/// The paths that the event may change when it is applied to `tree`.
std::vector<std::string> paths_affected(const FileTree& tree, const EventBody& body);

}  // namespace backtrail
