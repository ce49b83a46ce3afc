#include "cli/redaction/redacted_store.h"

#include <unistd.h>

#include <algorithm>

#include "analysis/content/value_selector.h"
#include "analysis/redaction/gathering.h"
#include "base/error.h"
#include "base/path.h"
#include "base/temporary_folder.h"
#include "cli/redaction/notices.h"
#include "cli/redaction/run_copier.h"
#include "cli/terminal.h"
#include "store/format/directory.h"
#include "store/format/signed_note.h"
#include "store/notes.h"
#include "store/run_writer.h"
#include "store/verify.h"

namespace backtrail {
namespace {

/// A run or a note, as far as it has been verified.
struct Original {
  RunSummary summary;
  VerifiedRun verified;

  /// Whether a random key, which no copy has, went into its hashes. An import's id and root are hashes of its
  /// transcript alone, against which a guess at a masked password could be tested.
  bool is_salted() const { return !summary.start.setting.network.fingerprint_key.empty(); }

  std::vector<Event> read(Store& store) const {
    std::vector<Event> events;
    store.read_events(summary.id, [&](const Event& event) {
      if (event.sequence < verified.events) events.push_back(event);  // A live run may have grown since.
    });
    return events;
  }

  std::string statement() const {
    const std::string which = is_salted() ? fmt::format("run {} with the root {}", summary.id, verified.root.hex())
                                          : std::string("an imported run");
    return fmt::format("{}{}, signed by {} and written by {}", redacted_prefix, which, verified.signer,
                       summary.start.recorder);
  }
};

/// A copy is signed anew, which must not make a damaged run look whole.
Original verified_original(Store& store, RunSummary summary) {
  const VerifyReport report = verify_run(store, summary.id);
  const auto verified = std::ranges::find(report.runs, summary.id, &VerifiedRun::id);
  if (!report.ok() || verified == report.runs.end()) {
    throw Error(fmt::format("cannot redact run {}, which does not verify", summary.id),
                "run `backtrail verify` to see why");
  }
  return {std::move(summary), *verified};
}

/// Each run comes before its notes.
std::vector<Original> verified_originals(Store& store, const std::vector<std::string>& runs) {
  std::vector<Original> originals;
  for (const std::string& run : runs) {
    originals.push_back(verified_original(store, store.find_run(run)));
    for (RunSummary& note : notes_about(store, run)) originals.push_back(verified_original(store, std::move(note)));
  }
  return originals;
}

std::string key_path(const Store& store) { return join_path(store.directory(), store_file::private_key); }
bool has_key(const Store& store) { return ::access(key_path(store).c_str(), R_OK) == 0; }

/// With the store's key as the salt, a secret has one placeholder in all that the store gives out.
std::string salt_of(const Store& store) {
  return "backtrail/redaction\n" + (has_key(store) ? read_file(key_path(store)) : NoteSigner::generate_key());
}

std::string id_for_copy(const Original& original, RedactedStore::Ids ids, const redaction::SecretSet& secrets) {
  constexpr size_t id_size = 12;
  const std::string& id = original.summary.id;
  std::string stem = original.is_salted() ? id : secrets.blinded(id).hex().substr(0, id_size);
  if (ids == RedactedStore::Ids::kept) return stem;
  return fmt::format("{}{}{}", stem.substr(0, id_size), redacted_id_mark, make_run_id().substr(0, id_size / 2));
}

}  // namespace

std::vector<Parameter> with_redaction(std::vector<Parameter> parameters) {
  parameters.push_back(flag("--redact", "Mask the secrets that are recognised, and withhold what cannot be masked"));
  parameters.push_back(repeated_option("--secret", "SELECTOR",
                                       "With --redact, one more: file:GLOB, env:NAME, db:TABLE.COLUMN or value:@FILE"));
  return parameters;
}

bool wants_redaction(const Arguments& arguments) {
  if (arguments.has("--secret") && !arguments.has("--redact")) throw Error("--secret needs --redact", "pass both");
  return arguments.has("--redact");
}

std::vector<std::string> ids_of(const std::vector<RunSummary>& runs) {
  std::vector<std::string> ids(runs.size());
  std::ranges::transform(runs, ids.begin(), &RunSummary::id);
  return ids;
}

RedactedStore::RedactedStore(Store& source, const std::vector<std::string>& runs,
                             const std::vector<std::string>& selectors, Ids ids)
    : directory_(join_path(temporary_folder(), "backtrail-redacted-")),
      store_(join_path(directory_.path(), "store"), Store::IfMissing::create),
      secrets_(salt_of(source)) {
  if (has_key(source)) {
    must([&] { return ::symlink(key_path(source).c_str(), key_path(store_).c_str()); }, "link to the store's key");
  } else if (ids == Ids::fresh) {
    warnings_.emplace_back("the store has no signing key, so the copies are signed by one that nobody knows");
  }
  Progress progress("Redacting");
  redaction::Gathering gathering(source, secrets_, selectors);
  const std::vector<Original> originals = verified_originals(source, runs);
  size_t steps = 0;
  for (const Original& original : originals) {
    progress.update(steps++, 2 * originals.size());
    std::vector<Event> events = original.read(source);
    gathering.take(original.summary, events);
    if (!is_note_id(original.summary.id)) ids_[original.summary.id] = id_for_copy(original, ids, secrets_);
  }
  gathering.finish();
  for (const std::string& path : gathering.unknown()) {
    warnings_.push_back(
        fmt::format("only the hash of {} is known, so its bytes cannot be recognised elsewhere: "
                    "give them with --secret value:@FILE",
                    path));
  }

  redaction::Copying copying{source, store_.directory(), secrets_, gathering.stored(), ids_};
  for (const Original& original : originals) {
    progress.update(steps++, 2 * originals.size());
    std::vector<Event> events = original.read(source);
    std::string id = original.summary.id;
    if (is_note_id(id)) {
      const std::string subject(subject_of(id));
      id.replace(id.find('.') + 1, subject.size(), ids_.at(subject));
    } else {
      auto& start = std::get<event::RunStarted>(events.at(0).body);
      start.recorder = original.statement();
      start.labels["redacted"] = "yes";
      id = ids_.at(id);
    }
    copy_run(copying, id, std::move(events));
  }
  for (const std::string& run : runs) {
    redactions_.push_back(read_redaction(store_, runs_.emplace_back(store_.find_run(ids_.at(run)))));
  }
}

std::string RedactedStore::masked(std::string text) {
  mask_or_withhold(secrets_, redaction::TextKind::prose, text);
  return text;
}

std::string RedactedStore::translated(const std::string& selector) {
  constexpr std::string_view kind = "value:";
  std::string text = selector;
  if (!selector.starts_with(kind)) {
    mask_or_withhold(secrets_, redaction::TextKind::path, text);
    return text;
  }
  const std::string path = join_path(directory_.path(), make_run_id());
  write_file(path, masked(read_value(text.substr(kind.size()))));
  return fmt::format("{}@{}", kind, path);
}

void RedactedStore::tell() const {
  for (const Redaction& redaction : redactions_) {
    if (!redaction.changes_nothing()) complain_of_redaction(redaction, "--json");
  }
  for (const std::string& warning : warnings_) complain(warning);
  complain(std::ranges::all_of(redactions_, &Redaction::changes_nothing) ? "no secret was recognised"
                                                                         : "only recognised secrets are masked",
           "read it before you share it; --secret names more");
}

Json RedactedStore::json() const {
  return Json::object({{"ids", ids_}, {"runs", Json::array(redactions_, redaction_json)}, {"warnings", warnings_}});
}

}  // namespace backtrail
