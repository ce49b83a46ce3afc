#include "cli/upkeep/accounts.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "cli/terminal.h"
#include "store/notes.h"

namespace backtrail {

Json tombstone_json(const Tombstone& tombstone) {
  return Json::object({{"id", tombstone.log},
                       {"name", tombstone.name},
                       {"removed", format_utc(tombstone.removed)},
                       {"cause", tombstone.cause},
                       {"events", tombstone.events},
                       {"checkpoint", tombstone.checkpoint.empty() ? Json() : Json(tombstone.checkpoint)},
                       {"note", tombstone.note}});
}

void print_tombstones(const VerifyReport& report) {
  std::set<std::string_view> present;
  for (const VerifiedRun& run : report.runs) present.insert(run.id);
  std::set<std::string_view> removed;
  for (const Tombstone& tombstone : report.tombstones) removed.insert(tombstone.log);
  for (const Tombstone& tombstone : report.tombstones) {
    if (is_note_id(tombstone.log) && removed.contains(subject_of(tombstone.log))) continue;
    print("Tombstone: run {} {}, {}{}.\n", id_and_name(tombstone.log, tombstone.name), describe_removal(tombstone),
          tombstone.checkpoint.empty() ? "damaged" : "with " + count_of(tombstone.events, "event"),
          present.contains(tombstone.log) ? ", and has come back since" : "");
  }
}

Json audit_json(const CheckpointAudit& audit) {
  const auto finding_json = [](const CheckpointAudit::Finding& finding) {
    return Json::object({{"id", finding.log}, {"batches", finding.batches}, {"status", name_of(finding.standing)}});
  };
  return Json::object({{"checkpoints", Json::array(audit.findings, finding_json)}, {"uncovered", audit.uncovered}});
}

void print_audit(const CheckpointAudit& audit) {
  if (audit.findings.empty()) return;
  std::map<Standing, size_t> counts;
  for (const CheckpointAudit::Finding& finding : audit.findings) ++counts[finding.standing];
  std::string text;
  for (const auto& [standing, count] : counts) {
    text += fmt::format("{}{} {}", text.empty() ? "" : ", ", count, name_of(standing));
  }
  print("Against {}: {}.\n", count_of(audit.findings.size(), "saved checkpoint"), text);
  if (audit.uncovered.empty()) return;
  const size_t notes = std::ranges::count_if(audit.uncovered, is_note_id);
  print("No saved checkpoint covers {} and {}.\n", count_of(audit.uncovered.size() - notes, "run"),
        count_of(notes, "note"));
}

std::string id_and_name(std::string_view id, std::string_view name) {
  return name.empty() ? printable(id) : fmt::format("{} ({})", printable(id), abbreviated(name, 40));
}

}  // namespace backtrail
