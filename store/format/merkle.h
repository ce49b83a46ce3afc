// The Merkle tree of RFC 6962, section 2.1.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "base/digest.h"

namespace backtrail {

Digest leaf_hash(std::string_view leaf);

/// A tree that only grows. It keeps one hash for each bit set in its size, which is all that the next root needs.
class MerkleTree {
 public:
  MerkleTree() = default;
  /// Resumes from another tree's `size` and `subtrees`. Throws if they do not fit each other.
  MerkleTree(uint64_t size, std::vector<Digest> subtrees);

  /// Takes the result of `leaf_hash`.
  void append(const Digest& leaf);
  Digest root() const;

  uint64_t size() const { return size_; }
  /// The roots of the complete subtrees, largest first.
  const std::vector<Digest>& subtrees() const { return subtrees_; }

  bool operator==(const MerkleTree&) const = default;

 private:
  uint64_t size_ = 0;
  std::vector<Digest> subtrees_;
};

/// A whole tree, for proving that leaves are in it.
class MerkleProver {
 public:
  /// Takes the results of `leaf_hash`.
  explicit MerkleProver(std::vector<Digest> leaves);

  /// The audit path of section 2.1.1: the leaf's sibling first.
  std::vector<Digest> path(uint64_t index) const;

 private:
  std::vector<std::vector<Digest>> levels_;  ///< From the leaves up. A node without a sibling moves up as it is.
};

/// The root of a tree of `size` leaves that has this leaf and path. Empty if the path cannot be one of that place.
std::optional<Digest> root_by_path(const Digest& leaf, uint64_t index, uint64_t size, const std::vector<Digest>& path);

}  // namespace backtrail
