// How tombstones and saved checkpoints are reported.
#pragma once

#include "cli/json.h"
#include "store/checkpoints/comparison.h"
#include "store/verify.h"

namespace backtrail {

Json tombstone_json(const Tombstone& tombstone);
/// A line for each run. Those of its notes are left out.
void print_tombstones(const VerifyReport& report);

/// An object, to be merged into the report's.
Json audit_json(const CheckpointAudit& audit);
/// Prints nothing if no checkpoints were given.
void print_audit(const CheckpointAudit& audit);

/// The id, and the name in brackets if there is one. Printable.
std::string id_and_name(std::string_view id, std::string_view name);

}  // namespace backtrail
