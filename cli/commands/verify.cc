#include "store/verify.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "cli/certificate/certificate.h"
#include "cli/command.h"
#include "cli/json.h"
#include "cli/redaction/notices.h"
#include "cli/terminal.h"
#include "cli/upkeep/accounts.h"
#include "store/bundle/bundle.h"
#include "store/checkpoints/comparison.h"
#include "store/file_state.h"
#include "store/format/signed_note.h"
#include "store/notes.h"
#include "store/store.h"
#include "store/upkeep/removal.h"

namespace backtrail {
namespace {

/// The SHA-256 of each key that may have signed.
using Signers = std::set<std::string>;

Json report_json(const VerifyReport& report) {
  const auto run_json = [](const VerifiedRun& run) {
    return Json::object({{"id", run.id},
                         {"events", run.events},
                         {"batches", run.batches},
                         {"root", run.root.hex()},
                         {"checkpoint", run.checkpoint},
                         {"signer", run.signer.empty() ? Json() : Json(run.signer)}});
  };
  const auto problem_json = [](const VerifyProblem& problem) {
    return Json::object({{"run", problem.run.empty() ? Json() : Json(problem.run)},
                         {"batch", problem.batch},
                         {"description", problem.description}});
  };
  Json runs = Json::array();
  Json notes = Json::array();
  for (const VerifiedRun& run : report.runs) (is_note_id(run.id) ? notes : runs).push_back(run_json(run));
  return Json::object({{"ok", report.ok()},
                       {"problems", Json::array(report.problems, problem_json)},
                       {"runs", runs},
                       {"notes", notes},
                       {"events", report.events},
                       {"batches", report.batches},
                       {"contents", report.contents},
                       {"unnamed", report.unnamed},
                       {"tombstones", Json::array(report.tombstones, tombstone_json)},
                       {"signer", report.signer.empty() ? Json() : Json(report.signer)}});
}

void print_signers(const VerifyReport& report) {
  std::map<std::string, std::set<std::string>> others;
  bool uses_own_key = !report.tombstones.empty();
  for (const VerifiedRun& run : report.runs) {
    if (run.signer.empty() || run.signer == report.signer) {
      uses_own_key = !report.signer.empty();
    } else {
      others[run.signer].insert(is_note_id(run.id) ? std::string(subject_of(run.id)) : run.id);
    }
  }
  if (uses_own_key) print("Signer unverified: the key is the store's own, SHA-256 {}\n", report.signer);
  for (const auto& [signer, runs] : others) {
    print("Signer unverified: the key of {} came in a bundle, SHA-256 {}\n",
          runs.size() == 1 ? "run " + printable(*runs.begin()) : count_of(runs.size(), "run"), signer);
  }
}

void print_report(const VerifyReport& report, std::string_view whole) {
  print_tombstones(report);
  for (const VerifyProblem& problem : report.problems) {
    std::string place = problem.run.empty() ? std::string(whole) : "run " + problem.run;
    if (problem.batch) place += fmt::format(", batch {}", *problem.batch);
    print("{}: {}\n", printable(place), printable(problem.description));
  }
  const std::string verdict = report.ok()
                                  ? styled(Style::green, "Verified")
                                  : styled(Style::red, "FAILED with " + count_of(report.problems.size(), "problem"));
  const size_t notes = std::ranges::count_if(report.runs, is_note_id, &VerifiedRun::id);
  print("{}: {}{}, {} in {}, {}.\n", verdict, count_of(report.runs.size() - notes, "run"),
        notes == 0 ? "" : " with " + count_of(notes, "note"), count_of(report.events, "event"),
        count_of(report.batches, "batch", "batches"), count_of(report.contents, "stored content"));
  if (report.unnamed > 0) print("No run names {}, which `gc` frees.\n", count_of(report.unnamed, "more record"));
}

/// A bare word that names both a run and a file means the run, since an agent can leave a file called `last`.
bool names_file(const Arguments& arguments) {
  const std::string word = arguments.value("RUN");
  const std::optional<FileState> file = word.empty() ? std::nullopt : stat_file(AT_FDCWD, word, true);
  const bool has_slash = word.find('/') != std::string::npos;
  if (word.empty() || (file && has_slash)) return has_slash;
  if (!has_slash && (!file || file->kind != FileKind::regular)) return false;
  try {
    Store(arguments.store()).find_run(word);
    return false;
  } catch (const Error&) {
    return true;
  }
}

/// The id that `reference` stands for, even if the run is damaged, was removed, or is known only from a checkpoint.
std::string find_to_verify(Store& store, const std::string& reference, const std::vector<SavedCheckpoint>& saved) {
  try {
    return store.find_run(reference).id;
  } catch (const Error&) {
    if (has_records(store.backend(), reference) || std::ranges::count(saved, reference, &SavedCheckpoint::log) > 0) {
      return reference;
    }
    const std::vector<RunSummary> runs = store.runs();
    const bool is_prefix = std::ranges::any_of(runs, [&](const auto& run) { return run.id.starts_with(reference); });
    const std::optional<Tombstone> tombstone = find_tombstone(store.backend(), reference);
    if (tombstone && (tombstone->log == reference || tombstone->name == reference || !is_prefix)) return tombstone->log;
    throw;
  }
}

/// Leaves the checkpoints of these runs, and of their notes.
void keep_checkpoints_of(const std::set<std::string>& runs, std::vector<SavedCheckpoint>& saved) {
  if (saved.empty()) return;
  std::erase_if(saved, [&](const SavedCheckpoint& checkpoint) {
    return !runs.contains(checkpoint.log) && !runs.contains(std::string(subject_of(checkpoint.log)));
  });
  if (saved.empty()) throw Error("none of the checkpoints is of a run that is being verified", "give another file");
}

VerifyReport verify_file(const std::string& path, std::vector<SavedCheckpoint>& saved) {
  Progress progress("Verifying");
  VerifyReport report = verify_bundle(path, [&](uint64_t bytes) { progress.update(format_size(bytes)); });
  std::set<std::string> runs;
  for (const VerifiedRun& run : report.runs) runs.insert(run.id);
  if (!report.ok()) saved.clear();  // The check has ended early.
  keep_checkpoints_of(runs, saved);
  return report;
}

VerifyReport verify_in_store(const Arguments& arguments, std::vector<SavedCheckpoint>& saved) {
  if (!is_directory(arguments.store())) {
    throw Error("there is no store at " + arguments.store(), "pass --store DIR or set BACKTRAIL_STORE");
  }
  Store store(arguments.store());
  if (!arguments.has("RUN")) return verify_store(store);
  const std::string run = find_to_verify(store, arguments.value("RUN"), saved);
  keep_checkpoints_of({run}, saved);
  VerifyReport report = verify_run(store, run);
  const bool is_removed = report.ok() && std::ranges::count(report.runs, run, &VerifiedRun::id) == 0;
  if (is_removed && saved.empty() && !arguments.has("--allow-removed")) {
    report.problems.push_back({.run = run, .description = "it was removed, so there are no events to check"});
  }
  return report;
}

/// The SHA-256 of the public key that --key gives: as that, as the key itself, or as a file of either.
std::string expected_signer(const std::string& word) {
  const bool is_file = stat_file(AT_FDCWD, word, true).has_value();
  std::string text = is_file ? read_file(word) : word;
  std::erase_if(text, [](char byte) { return byte <= ' ' || byte > '~'; });  // Blanks, a BOM, and the zeros of UTF-16.
  std::string hex = lower_case(text);
  if (hex.size() == 2 * sizeof(Digest) && hex.find_first_not_of("0123456789abcdef") == std::string::npos) return hex;
  try {
    return NoteVerifier::parse(text).fingerprint();
  } catch (const Error&) {
    throw Error(is_file ? word + " does not hold a public key" : "--key is neither a public key nor a file",
                "give the file key.pub of the signer's store, its one line, or the key's SHA-256");
  }
}

std::string wrong_signer(const std::string& signer) {
  return fmt::format("it is signed by another key than the one given, with the SHA-256 {}", signer);
}

void print_certificate(const certificates::Checked& checked, bool is_signer_known) {
  print("{}: the certificate of action {} of run {}.\n  {}\n", styled(Style::green, "Verified"), checked.action,
        printable(checked.run), abbreviated(checked.command, 100));
  print("Decision: {}. Enforcement: {}.\n", printable(checked.decision), printable(checked.enforcement));
  print("The run's signed log includes its {}{}.\n", count_of(checked.batches, "batch", "batches"),
        checked.has_batches ? ", whose events bear out the call, decisions and outcome" : ", given by hash");
  if (checked.log_signer != checked.issuer)
    print("That log came in a bundle, under the key with the SHA-256 {}\n", checked.log_signer);
  if (is_signer_known) return print("Signed by the key given.\n");
  print("Intact, but signer unverified: pass --key. Its own key has the SHA-256 {}\n", checked.issuer);
}

int verify_certificate(const Arguments& arguments, const Signers& signers) {
  std::optional<certificates::Checked> checked;
  VerifyReport report;
  try {
    checked = certificates::check(arguments.value("RUN"));
    report.signer = checked->issuer;
    report.batches = checked->batches;
    if (!signers.empty() && !signers.contains(checked->issuer)) throw Error(wrong_signer(checked->issuer));
  } catch (const Error& error) {
    report.problems.push_back({.description = error.what()});
  }
  if (arguments.has("--json")) {
    const Json said = report.ok() ? Json::object({{"run", checked->run},
                                                  {"action", checked->action},
                                                  {"decision", checked->decision},
                                                  {"enforcement", checked->enforcement},
                                                  {"log_signer", checked->log_signer},
                                                  {"has_batches", checked->has_batches}})
                                  : Json();
    print_json(report_json(report).set("signer_verified", !signers.empty() && report.ok()).set("certificate", said));
  } else if (report.ok()) {
    print_certificate(*checked, !signers.empty());
  } else {
    print("{}: the certificate does not hold: {}.\n", styled(Style::red, "FAILED"),
          printable(report.problems.front().description));
  }
  return report.ok() ? exit_yes : exit_no;
}

void require_signers(const Signers& signers, VerifyReport& report) {
  for (const VerifiedRun& run : report.runs) {
    if (!run.signer.empty() && !signers.contains(run.signer)) {
      report.problems.push_back({.run = run.id, .description = wrong_signer(run.signer)});
    }
  }
  if (signers.contains(report.signer)) return;
  for (const Tombstone& tombstone : report.tombstones) {
    report.problems.push_back({.run = tombstone.log, .description = "its tombstone: " + wrong_signer(report.signer)});
  }
}

int verify(const Arguments& arguments) {
  std::vector<SavedCheckpoint> saved;
  for (const std::string& path : arguments.values("--checkpoint")) {
    std::ranges::move(read_checkpoints(path), std::back_inserter(saved));
  }
  Signers signers;
  for (const std::string& word : arguments.values("--key")) signers.insert(expected_signer(word));
  const bool is_file = names_file(arguments);
  if (is_file && certificates::looks_like_certificate(arguments.value("RUN"))) {
    if (!saved.empty()) throw Error("a certificate cannot be held against a checkpoint", "verify its run instead");
    return verify_certificate(arguments, signers);
  }
  VerifyReport report = is_file ? verify_file(arguments.value("RUN"), saved) : verify_in_store(arguments, saved);
  if (!signers.empty()) require_signers(signers, report);
  const CheckpointAudit audit =
      hold_against(saved, report, arguments.has("--allow-removed") ? Removals::allowed : Removals::are_problems);
  const std::vector<Redaction> redactions =
      redactions_among(report, is_file ? arguments.value("RUN") : arguments.store(), is_file);
  if (arguments.has("--json")) {
    print_json(report_json(report)
                   .set("signer_verified", !signers.empty() && report.ok())
                   .merge(audit_json(audit))
                   .set("redactions", Json::array(redactions, redaction_json)));
  } else {
    print_report(report, is_file ? "bundle" : "store");
    print_audit(audit);
    print_redactions(redactions);
    if (signers.empty()) print_signers(report);
    if (signers.size() == 1 && report.ok()) print("Signed by the key given. Its SHA-256 is {}\n", *signers.begin());
    if (signers.size() > 1 && report.ok()) print("Each run is signed by one of the keys given.\n");
  }
  return report.ok() ? exit_yes : exit_no;
}

}  // namespace

Command verify_command() {
  return {.name = "verify",
          .summary = "Check that the store, a run, a bundle or a certificate still holds what was signed",
          .example =
              "backtrail verify last\nbacktrail verify --checkpoint kept.txt --key key.pub\n"
              "backtrail verify run.bundle\nbacktrail verify action-4.json --key key.pub",
          .parameters =
              {optional_positional("RUN", "A run, or the file of a bundle or certificate (default: the store)"),
               repeated_option("--key", "KEY", "Who may have signed: a file such as key.pub, its line, or its SHA-256"),
               repeated_option("--checkpoint", "FILE", "What `checkpoint` printed: the runs may only have grown since"),
               flag("--allow-removed", "Accept a tombstone in place of a run that is named or has a checkpoint"),
               json_flag()},
          .handler = verify};
}

}  // namespace backtrail
