#include "store/checkpoints/comparison.h"

#include <array>
#include <map>
#include <set>
#include <span>

#include "base/error.h"
#include "store/format/signed_note.h"

namespace backtrail {
namespace {

struct Outcome {
  Standing standing = Standing::unchanged;
  std::string description;
  std::optional<uint64_t> batch;
};

std::optional<Outcome> doubt_signature(const SavedCheckpoint& saved, const std::string& key) {
  try {
    if (key.empty()) throw Error("the run has no sound signature to compare with");
    NoteVerifier::parse(key).open(saved.note);
    return std::nullopt;
  } catch (const Error& error) {
    return Outcome{
        Standing::unsigned_by_its_key,
        fmt::format("the saved checkpoint does not hold under the run's key ({}): the file was changed, or the "
                    "run was signed again with another key",
                    error.what())};
  }
}

Outcome truncation(const SavedCheckpoint& saved, uint64_t batches, std::string_view when) {
  return {Standing::truncated,
          fmt::format("it was truncated{}: the saved checkpoint has {} batches, and {} are left", when, saved.batches,
                      batches),
          batches};
}

Outcome rewriting(const SavedCheckpoint& saved, std::string_view when) {
  return {Standing::rewritten, fmt::format("it was rewritten{}: batches 0 to {} are not those of the saved checkpoint",
                                           when, saved.batches - 1)};
}

Outcome outcome_of_present(const SavedCheckpoint& saved, const VerifiedRun& run) {
  if (const std::optional<Outcome> doubt = doubt_signature(saved, run.key)) return *doubt;
  if (run.leaves.size() < saved.batches) return truncation(saved, run.leaves.size(), "");
  MerkleTree then;
  for (const Digest& leaf : std::span(run.leaves).first(saved.batches)) then.append(leaf);
  if (then.root() != saved.root) return rewriting(saved, "");
  return {run.leaves.size() == saved.batches ? Standing::unchanged : Standing::grown};
}

/// A tombstone has no leaves, so a run that had grown cannot be compared with its earlier self.
Outcome outcome_of_removed(const SavedCheckpoint& saved, const Tombstone& tombstone) {
  constexpr std::string_view when = " before it was removed";
  for (const SavedCheckpoint& last : parse_checkpoints(tombstone.checkpoint, "a tombstone")) {
    if (const std::optional<Outcome> doubt = doubt_signature(saved, tombstone.key)) return *doubt;
    if (last.batches < saved.batches) return truncation(saved, last.batches, when);
    if (last.batches == saved.batches && last.root != saved.root) return rewriting(saved, when);
  }
  return {Standing::removed,
          fmt::format("it {}, and has a tombstone (--allow-removed accepts that)", describe_removal(tombstone))};
}

}  // namespace

std::string_view name_of(Standing standing) {
  constexpr std::array<std::string_view, 7> names{"unchanged", "grown",     "removed",      "gone",
                                                  "truncated", "rewritten", "bad-signature"};
  return names.at(static_cast<size_t>(standing));
}

CheckpointAudit hold_against(const std::vector<SavedCheckpoint>& saved, VerifyReport& report, Removals removals) {
  if (saved.empty()) return {};
  std::map<std::string_view, const VerifiedRun*> runs;
  for (const VerifiedRun& run : report.runs) {
    if (run.batches > 0 || !run.checkpoint.empty()) runs[run.id] = &run;  // Or else it was asked for, and is not there.
  }
  std::map<std::string_view, const Tombstone*> tombstones;
  for (const Tombstone& tombstone : report.tombstones) tombstones[tombstone.log] = &tombstone;
  const auto outcome_of = [&](const SavedCheckpoint& checkpoint) {
    if (runs.contains(checkpoint.log)) return outcome_of_present(checkpoint, *runs.at(checkpoint.log));
    if (tombstones.contains(checkpoint.log)) return outcome_of_removed(checkpoint, *tombstones.at(checkpoint.log));
    return Outcome{Standing::gone, "it is gone without a tombstone, unless the saved checkpoint is of another store"};
  };

  CheckpointAudit audit;
  std::set<std::string_view> covered;
  for (const SavedCheckpoint& checkpoint : saved) {
    Outcome outcome = outcome_of(checkpoint);
    audit.findings.push_back({checkpoint.log, checkpoint.batches, outcome.standing});
    covered.insert(checkpoint.log);
    if (outcome.description.empty() || (outcome.standing == Standing::removed && removals == Removals::allowed))
      continue;
    report.problems.push_back({checkpoint.log, outcome.batch, std::move(outcome.description)});
  }
  for (const VerifiedRun& run : report.runs) {
    if (!covered.contains(run.id)) audit.uncovered.push_back(run.id);
  }
  return audit;
}

}  // namespace backtrail
