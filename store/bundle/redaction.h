// How a redacted copy of a run says that it is one, and what it lacks. All of that is in its events, and so is signed.
// docs/sharing.md describes it.
#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "store/store.h"

namespace backtrail {

/// Begins a copy's RunStarted::recorder, which goes on to name the original.
constexpr std::string_view redacted_prefix = "a redacted copy of ";
/// In the id of a copy that is signed, so that no key signs two histories under one id.
constexpr std::string_view redacted_id_mark = "-redacted-";

/// Begins what stands for a secret, where there is room for it.
constexpr std::string_view placeholder_prefix = "REDACTED-";

// The kinds of the gaps that end a copy. A gap's detail names the place.
constexpr std::string_view masked_gap = "masked";
constexpr std::string_view withheld_gap = "withheld";

/// Ends the digest that stands for a withheld file's, which is the hash of nothing.
constexpr std::string_view withheld_digest_mark = "withheld";
constexpr const char* withheld_reason = "it was withheld when the run was redacted";

inline bool is_redacted(const event::RunStarted& start) { return start.recorder.starts_with(redacted_prefix); }

inline bool is_withheld(const std::optional<Content>& content) {
  return content && !content->stored && content->digest.raw().ends_with(withheld_digest_mark);
}

/// What a copy and its notes say of themselves.
struct Redaction {
  std::string run;
  std::string statement;  ///< "a redacted copy of run ...".
  std::set<std::string> masked;
  std::set<std::string> withheld;  ///< As "PLACE: REASON".

  void take(const Event& event);
  bool changes_nothing() const { return masked.empty() && withheld.empty(); }
};

/// Of any other run, it changes nothing and has no statement.
Redaction read_redaction(Store& store, const RunSummary& run);
/// One for each redacted run. Throws if the bundle is damaged.
std::vector<Redaction> redactions_in_bundle(const std::string& path);

}  // namespace backtrail
