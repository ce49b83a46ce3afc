#include "recorder/import/import.h"

#include "base/error.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/json.h"
#include "cli/terminal.h"
#include "recorder/import/input.h"
#include "store/bundle/bundle.h"
#include "store/bundle/redaction.h"
#include "store/notes.h"

namespace backtrail {
namespace {

constexpr const char* imported_before = " (imported before)";

Json imported_run_json(const ImportedRun& run, const std::string& file, const std::string& format) {
  return Json::object({{"id", run.id},
                       {"name", run.name},
                       {"file", file},
                       {"format", format},
                       {"actions", uint64_t{run.actions}},
                       {"messages", uint64_t{run.messages}},
                       {"labels", run.labels},
                       {"new", run.is_new},
                       {"replaces", run.replaces.empty() ? Json() : Json(run.replaces)}});
}

void print_keys(const std::map<std::string, KeyUse>& keys) {
  if (keys.empty()) return print("\nNo keys for --label-from or --score-from.\n");
  Table table({"KEY", "FOUND IN", "VALUES"});
  for (const auto& [key, use] : keys) {
    std::string values;
    for (const std::string& example : use.examples) (values += values.empty() ? "" : ", ") += abbreviated(example, 24);
    table.add({printable(key), count_of(use.count, key.starts_with("action.") ? "action" : "run"), values});
  }
  print("\n{}", table.render());
}

class ImportCommand {
 public:
  explicit ImportCommand(const Arguments& arguments)
      : as_json_(arguments.has("--json")),
        is_dry_(arguments.has("--dry-run")),
        store_(arguments.store(), is_dry_ ? Store::IfMissing::treat_as_empty : Store::IfMissing::create),
        importer_(store_,
                  {.labels = arguments.pairs("--label"),
                   .label_keys = arguments.pairs("--label-from"),
                   .score_keys = arguments.pairs("--score-from"),
                   .translations = arguments.pairs("--translate")},
                  is_dry_ ? Importer::Mode::dry_run : Importer::Mode::store) {}

  int run(const std::vector<std::string>& paths) {
    const std::vector<ImportSource> sources = find_sources(paths);
    for (const ImportSource& source : sources) total_ += source.size + 1;
    for (const ImportSource& source : sources) {
      try_to_import(source);
      tell_news(source.path);
      done_ += source.size + 1;
    }
    importer_.finish();
    tell_news("");
    progress_.clear();
    if (ids_.empty() && status_ == exit_yes) {
      fail(paths.front(),
           Error("found no transcript in " + shell_join(paths), "import one file to see why it is none"));
    }
    as_json_ ? print_document() : print_summary();
    return status_;
  }

 private:
  void try_to_import(const ImportSource& source) {
    try {
      if (looks_like_bundle(source.path) && !transcripts::holds_compressed_json(source.path))
        return import_a_bundle(source);
      importer_.import(source, [&](uint64_t done, uint64_t total) {
        const double share = static_cast<double>(done) / static_cast<double>(total + 1);
        // The size of standard input is known only once it has been read.
        source.size == 0
            ? progress_.update(done, total)
            : progress_.update(done_ + static_cast<uint64_t>(share * static_cast<double>(source.size)), total_);
      });
    } catch (const NoTranscript& error) {
      if (source.was_named) return fail(source.path, error);
      ++importer_.report().skipped["file that is no transcript"];
    } catch (const Error& error) {
      fail(source.path, error);
    }
  }

  void import_a_bundle(const ImportSource& source) {
    if (is_dry_)
      throw Error(source.path + " is a bundle, and --dry-run is for transcripts", "`backtrail verify` checks one");
    const auto show = [&](uint64_t bytes) { progress_.update(format_size(bytes)); };
    for (const ArrivedRun& arrived : import_bundle(source.path, store_, show)) {
      if (is_note_id(arrived.id)) continue;
      const RunSummary run = store_.find_run(arrived.id);
      const char* remark = arrived.arrival == Arrival::already_here ? imported_before
                           : arrived.arrival == Arrival::extended   ? " (continues an earlier import)"
                                                                    : "";
      tell({run.id, run.start.name, run.actions},
           (is_redacted(run.start) ? "a bundle, redacted and signed by " : "a bundle signed by ") + arrived.signer,
           remark);
    }
  }

  void tell_news(const std::string& file) {
    ImportReport& report = importer_.report();
    for (const ImportedRun& run : std::exchange(report.runs, {})) {
      const std::string replacement = run.replaces.empty() ? "" : fmt::format(" (replaces {})", run.replaces);
      tell(run, report.format, run.is_new ? replacement : imported_before);
      if (as_json_) details_.push_back(imported_run_json(run, file, report.format));
    }
    for (const std::string& warning : std::exchange(report.warnings, {})) {
      progress_.clear();
      complain("warning: " + warning);
      warnings_.push_back(warning);
    }
  }

  void tell(const ImportedRun& run, std::string_view origin, std::string_view remark) {
    ids_.push_back(run.id);
    if (as_json_) return;
    progress_.clear();
    print("{}  {}  {} from {}{}\n", run.id, printable(run.name), count_of(run.actions, "action"), origin, remark);
  }

  void fail(const std::string& file, const Error& error) {
    progress_.clear();
    complain(error.what(), error.hint());
    failures_.push_back(Json::object({{"file", file}, {"error", error.what()}}));
    status_ = exit_error;
  }

  void print_summary() {
    const ImportReport& report = importer_.report();
    std::string skipped;
    for (const auto& [kind, count] : report.skipped)
      skipped += fmt::format("{}{} ({})", skipped.empty() ? "" : ", ", kind, count);
    flush_output();
    if (!skipped.empty()) complain("skipped: " + skipped);
    if (!is_dry_ || ids_.empty()) return;
    print_keys(report.keys);
    print("\nNothing was stored.\n");
  }

  void print_document() {
    Json skipped = Json::object();
    for (const auto& [kind, count] : importer_.report().skipped) skipped.set(kind, count);
    Json document = Json::object({{"runs", ids_},
                                  {"failed", failures_},
                                  {"transcripts", details_},
                                  {"skipped", skipped},
                                  {"warnings", warnings_}});
    const auto key_json = [](const auto& entry) {
      return Json::object({{"key", entry.first}, {"count", entry.second.count}, {"values", entry.second.examples}});
    };
    if (is_dry_) document.set("keys", Json::array(importer_.report().keys, key_json));
    print_json(document);
  }

  bool as_json_;
  bool is_dry_;
  Store store_;
  Importer importer_;
  Progress progress_{"Importing"};
  uint64_t done_ = 0;
  uint64_t total_ = 0;
  std::vector<std::string> ids_;
  std::vector<std::string> warnings_;
  Json details_ = Json::array();
  Json failures_ = Json::array();
  int status_ = exit_yes;
};

int import_files(const Arguments& arguments) { return ImportCommand(arguments).run(arguments.values("FILE")); }

}  // namespace

Command import_command() {
  return {
      .name = "import",
      .summary = "Turn agents' transcripts into runs, or read bundles in",
      .details =
          "Reads Inspect, Claude Code, Codex, SWE-agent, mini-swe-agent, OpenHands, ATIF, OpenTelemetry and plain\n"
          "message lists. A file that cannot be read is reported, and the others are still imported.",
      .example =
          "backtrail import ~/.claude/projects\nbacktrail import logs/ --dry-run\n"
          "backtrail import logs/ --label-from mode=metadata.eval_mode",
      .parameters = {repeated_positional("FILE", "A transcript, a bundle, a folder of them, or - for standard input"),
                     flag("--dry-run", "Store nothing, and list the keys that labels and scores can come from"),
                     repeated_option("--label", "K=V", "Give every run this label"),
                     repeated_option("--label-from", "LABEL=KEY", "Take a label's value from a key"),
                     repeated_option("--translate", "LABEL:OLD=NEW", "Replace one value of such a label"),
                     repeated_option("--score-from", "SCORER=KEY", "Take a score of each run or action from a key"),
                     json_flag()},
      .handler = import_files};
}

}  // namespace backtrail
