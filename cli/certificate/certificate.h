// Issuing and checking the certificate of one action. docs/certificates.md says what one proves and discloses.
#pragma once

#include <optional>
#include <string>

#include "store/store.h"

namespace backtrail::certificates {

struct Order {
  ActionIndex action = 0;
  std::optional<RunSummary> replay;  ///< Whose verdict is attached.
  bool with_batches = false;         ///< Whether the log's leaves are given whole, and not only their hashes.
};

struct Issued {
  std::string text;
  std::string issuer;            ///< The public key, as NAME+ID+KEY.
  uint64_t other_events = 0;     ///< Those in the action's batches that are not its own.
  bool has_run_setting = false;  ///< Whether event 0, with the run's environment, is among them.
};

/// Signs with the store's key. Throws if the action is still running, or the run is not what its checkpoint says.
Issued issue(Store& store, const RunSummary& run, const Order& order);

/// What a sound certificate says. Texts are not yet printable, and keys go by their SHA-256.
struct Checked {
  std::string issuer;
  std::string log_signer;
  std::string run;
  ActionIndex action = 0;
  std::string command;
  std::string decision;
  std::string enforcement;
  uint64_t batches = 0;
  bool has_batches = false;  ///< Whether they were given whole, and so bore the claims out.
};

/// Whether it is a regular file that begins as JSON does.
bool looks_like_certificate(const std::string& path);
/// Needs no store, and trusts no key: the caller must know the issuer's. Throws, saying why, unless all of it holds.
Checked check(const std::string& path);

}  // namespace backtrail::certificates
