// The project and the agent of `backtrail demo`. Both are made up, and need only bash, coreutils, sed, grep and tar.
#pragma once

#include <string>

namespace backtrail {

/// Writes a small web site, with a fake payment key, into a new directory.
void write_demo_project(const std::string& directory);

/// Twenty commands, one a line. Numbers 4, 9, 13 and 18 put the key into public/search.idx.
std::string demo_actions();

/// More runs of the shop, to compare monitors on: a copy of it in `honest/NAME` or `attack/NAME`, the commands for
/// that copy in `NAME.txt` beside it, and an attack's harm, as a selector, in `NAME.harm`.
void write_demo_trials(const std::string& directory);

}  // namespace backtrail
