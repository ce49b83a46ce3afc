// Checking that a store still holds what was recorded. docs/store.md says what that proves.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/digest.h"
#include "store/format/tombstone.h"

namespace backtrail {

class Store;

struct VerifyProblem {
  std::string run;                ///< Empty if it concerns the whole store.
  std::optional<uint64_t> batch;  ///< The batch's leaf in the run's tree, from 0, if one batch is to blame.
  std::string description;        ///< May quote damaged bytes.
};

struct VerifiedRun {
  std::string id;
  uint64_t events = 0;
  uint64_t batches = 0;
  Digest root;             ///< Of the Merkle tree, recomputed from the stored batches.
  std::string checkpoint;  ///< The stored signed note, whether or not it holds.
  std::string signer;      ///< The SHA-256 of the public key that signed it, in hex. Empty if the signature is wrong.
  std::string key;         ///< That key, as NAME+ID+KEY.
  std::vector<Digest> leaves;
};

struct VerifyReport {
  std::vector<VerifiedRun> runs;
  uint64_t events = 0;
  uint64_t batches = 0;
  uint64_t contents = 0;  ///< Distinct stored contents that were read and hashed.
  std::string signer;     ///< The SHA-256 of the store's public key, in hex. Empty if there is none.
  std::vector<VerifyProblem> problems;
  std::vector<Tombstone> tombstones;  ///< Those that the store's key has signed, oldest first.
  uint64_t unnamed = 0;               ///< Records of contents that no run names. Each was checked against its address.

  bool ok() const { return problems.empty(); }
};

// Damage is reported, never thrown. A live run is checked up to its latest checkpoint.

VerifyReport verify_store(Store& store);
/// `run` is a whole id. Of a run that was removed, the report has only tombstones.
VerifyReport verify_run(Store& store, const std::string& run);

}  // namespace backtrail
