// Exact descriptions of real trees, and random scripts that change them.
#pragma once

#include <random>
#include <string>

namespace backtrail {

/// A line for each entry, with its kind, mode, owner, modification time, content or target, and which entries are one
/// file. It shares no code with the product's view of files.
std::string inventory_of(const std::string& folder);

/// A shell script that makes a tree with every kind of entry in the current folder.
extern const char* const varied_tree;

/// Several changes to such a tree, of which some fail, as a script for bash.
std::string random_changes(std::mt19937& random);

}  // namespace backtrail
