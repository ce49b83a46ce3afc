#include "store/format/merkle.h"

#include <bit>

#include "base/error.h"

namespace backtrail {
namespace {

constexpr std::string_view leaf_prefix{"\0", 1};
constexpr std::string_view node_prefix{"\1", 1};

Digest node_hash(const Digest& left, const Digest& right) {
  return Hasher().update(node_prefix).update(left.raw()).update(right.raw()).finish();
}

}  // namespace

Digest leaf_hash(std::string_view leaf) { return Hasher().update(leaf_prefix).update(leaf).finish(); }

MerkleTree::MerkleTree(uint64_t size, std::vector<Digest> subtrees) : size_(size), subtrees_(std::move(subtrees)) {
  if (subtrees_.size() != static_cast<size_t>(std::popcount(size))) throw Error("a Merkle tree is damaged");
}

void MerkleTree::append(const Digest& leaf) {
  Digest merged = leaf;
  for (int carries = std::countr_one(size_); carries > 0; --carries) {
    merged = node_hash(subtrees_.back(), merged);
    subtrees_.pop_back();
  }
  subtrees_.push_back(merged);
  ++size_;
}

Digest MerkleTree::root() const {
  if (subtrees_.empty()) return sha256("");
  Digest root = subtrees_.back();
  for (auto left = subtrees_.rbegin() + 1; left != subtrees_.rend(); ++left) root = node_hash(*left, root);
  return root;
}

MerkleProver::MerkleProver(std::vector<Digest> leaves) {
  levels_.push_back(std::move(leaves));
  while (levels_.back().size() > 1) {
    const std::vector<Digest>& below = levels_.back();
    std::vector<Digest> level;
    for (size_t left = 0; left < below.size(); left += 2) {
      level.push_back(left + 1 < below.size() ? node_hash(below[left], below[left + 1]) : below[left]);
    }
    levels_.push_back(std::move(level));
  }
}

std::vector<Digest> MerkleProver::path(uint64_t index) const {
  std::vector<Digest> siblings;
  for (const std::vector<Digest>& level : levels_) {
    if ((index ^ 1) < level.size()) siblings.push_back(level[index ^ 1]);
    index /= 2;
  }
  return siblings;
}

std::optional<Digest> root_by_path(const Digest& leaf, uint64_t index, uint64_t size, const std::vector<Digest>& path) {
  if (index >= size) return std::nullopt;
  Digest node = leaf;
  auto sibling = path.begin();
  for (uint64_t last = size - 1; last > 0; last /= 2, index /= 2) {
    if ((index ^ 1) > last) continue;
    if (sibling == path.end()) return std::nullopt;
    node = index % 2 == 0 ? node_hash(node, *sibling) : node_hash(*sibling, node);
    ++sibling;
  }
  return sibling == path.end() ? std::optional(node) : std::nullopt;
}

}  // namespace backtrail
