// The rules by which runs grow, and go.
#pragma once

#include <optional>

#include "store/format/protocol.h"
#include "store/format/signed_note.h"
#include "store/format/tombstone.h"
#include "store/service/database.h"

namespace backtrail {

/// Adds batches to runs, in order and once each, and signs the result.
class Ledger {
 public:
  /// Makes the key of the store in the current directory, if it never had one.
  explicit Ledger(Database& database);

  /// Writes without syncing. Throws, and writes nothing, if a batch neither continues its run nor repeats a stored one.
  void append(request::Append append);
  /// Writes without syncing. Throws, and writes nothing, if that would change a stored batch.
  void adopt(request::Adopt adopt);
  /// Carries out a Remove or a Discard, without syncing. False for any other request.
  bool erase(const Request& request);

 private:
  void remove(const request::Remove& remove);
  void discard(const request::Discard& discard);
  Tombstone tombstone_for(const request::Removal& removal, const std::string& cause) const;
  void require_signer() const;
  void add_batches(request::Append& append, std::vector<KeyValue>& records) const;

  Database& database_;
  std::optional<NoteSigner> signer_;  ///< A copy made for others to read lacks it.
};

/// Answers a Get, a Scan or a Measure.
Reply look_up(const Database& database, const Request& request);

}  // namespace backtrail
