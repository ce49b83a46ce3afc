// `--redact`: copies of some runs without their secrets, in a store of their own. Whatever is written from that store
// is redacted, so no format has to know how. docs/sharing.md says what is masked, and what remains.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "analysis/redaction/secret_set.h"
#include "base/files.h"
#include "cli/command.h"
#include "cli/json.h"
#include "store/bundle/redaction.h"
#include "store/store.h"

namespace backtrail {

/// Adds --redact and --secret.
std::vector<Parameter> with_redaction(std::vector<Parameter> parameters);
/// Throws at --secret without --redact.
bool wants_redaction(const Arguments& arguments);

std::vector<std::string> ids_of(const std::vector<RunSummary>& runs);

class RedactedStore {
 public:
  /// Copies that go out with a signature need ids of their own. A report names the originals.
  enum class Ids { fresh, kept };

  /// Takes the runs' notes too. `selectors` name more secrets. Throws unless every run verifies.
  RedactedStore(Store& source, const std::vector<std::string>& runs, const std::vector<std::string>& selectors,
                Ids ids);

  Store& store() { return store_; }
  /// In the order of their originals.
  const std::vector<RunSummary>& runs() const { return runs_; }
  const std::vector<Redaction>& redactions() const { return redactions_; }
  const std::string& id_of_copy(const std::string& original) const { return ids_.at(original); }

  /// For a text that goes out with the copies, and does not come from them.
  std::string masked(std::string text);
  /// What selects in the copies that which `selector` does in the originals.
  std::string translated(const std::string& selector);

  /// Says on stderr what was masked and withheld.
  void tell() const;
  Json json() const;

 private:
  TemporaryDirectory directory_;
  Store store_;
  redaction::SecretSet secrets_;
  std::map<std::string, std::string> ids_;  ///< By those of the originals.
  std::vector<RunSummary> runs_;
  std::vector<Redaction> redactions_;
  std::vector<std::string> warnings_;
};

}  // namespace backtrail
