#include "recorder/import/import.h"

#include <algorithm>
#include <deque>
#include <unordered_map>

#include "base/files.h"
#include "base/path.h"
#include "recorder/import/format.h"
#include "recorder/import/gist.h"
#include "recorder/import/mapping.h"
#include "store/run_writer.h"
#include "store/upkeep/removal.h"

namespace backtrail {
namespace {

using transcripts::Gist;
using transcripts::Transcript;

/// So many runs may be on their way to the store at once, which spares each the wait for the one before.
constexpr size_t most_unsynced_runs = 8;

std::string name_from_path(const std::string& path) {
  if (path == "-") return "stdin";
  const std::string real = real_path(path);
  std::string_view name = base_name(real);
  // These say nothing of the run, and their folders do.
  if (name == "events" || name == "trajectory.json") name = base_name(parent_path(real));
  for (const std::string_view suffix : {".gz", ".zst", ".jsonl", ".json", ".traj", ".trajectory", ".atif", ".otlp"}) {
    if (name.ends_with(suffix) && name != suffix) name.remove_suffix(suffix.size());
  }
  return std::string(name);
}

std::string label_of(const event::RunStarted& start, const std::string& key) {
  const auto found = start.labels.find(key);
  return found == start.labels.end() ? "" : found->second;
}

/// The same for all imports that could be of one conversation. Empty if nothing could tell.
std::string lineage_of(const event::RunStarted& start) {
  const std::string session = label_of(start, "session");
  if (session.empty() && start.origin == "-") return "";
  return fmt::format("{}\n{}\n{}", label_of(start, "format"), session.empty() ? start.origin : session, start.name);
}

Gist gist_of(const Transcript& run) {
  Gist gist;
  const auto hash = [](std::string_view text) { return Content{.digest = sha256(text), .size = text.size()}; };
  run.give_events(hash, [&](const Event& event) { gist.add(event); });
  return gist;
}

/// Of all that makes a run itself, which leaves out the name of its file.
Digest identity_of(const Transcript& run, const Gist& gist) {
  Hasher hasher;
  hasher.update(gist.digest().raw()).update(run.name);
  for (const auto& [key, value] : run.labels) hasher.update(fmt::format("\n{}={}", key, value));
  for (const auto& [key, value] : run.facts) hasher.update(fmt::format("\n{}:{}", key, value));
  return hasher.finish();
}

}  // namespace

class Importer::Impl {
 public:
  Impl(Store& store, ImportMapping mapping, Mode mode) : store_(store), mapper_(std::move(mapping)), mode_(mode) {
    const std::vector<RunSummary> all = store.runs();
    for (const RunSummary& run : all) {
      taken_ids_.insert(run.id);
      if (run.start.kind == RunKind::imported && run.state != RunState::interrupted) remember(run.id, run.start);
    }
    for (const Tombstone& removed : read_tombstones(store.backend())) taken_ids_.insert(removed.log);
  }

  void import(const ImportSource& source, const ImportProgress& progress) {
    if (source.path != "-" && report.taken_in.contains(real_path(source.path))) return;
    // Reading and storing each count for half.
    uint64_t size = 0;
    uint64_t read = 0;
    uint64_t stored = 0;
    const auto show = [&] { progress(read + std::min(stored, read), 2 * size); };
    transcripts::Reading reading(source, report, [&](uint64_t done, uint64_t total) {
      read = std::max(read, done);
      size = total;
      show();
    });
    copies_.clear();
    namesakes_.clear();
    reading.read_runs([&](Transcript& run) {
      add(run, source.path, [&](uint64_t bytes) {
        stored += bytes;
        show();
      });
    });
  }

  void finish() {
    sync_all_but(0);
    for (std::string& warning : mapper_.warnings()) report.warnings.push_back(std::move(warning));
  }

  ImportReport report;

 private:
  using OnStored = std::function<void(uint64_t bytes)>;

  void remember(const std::string& id, const event::RunStarted& start) {
    imports_[id] = start;
    if (const std::string old = label_of(start, "replaces"); !old.empty()) successors_[old] = id;
    if (const std::string lineage = lineage_of(start); !lineage.empty()) lineages_[lineage].push_back(id);
  }

  void add(Transcript& run, const std::string& path, const OnStored& on_stored) {
    mapper_.apply(run, report.keys);
    run.labels["format"] = run.format;
    run.labels.erase("replaces");
    if (run.directory.starts_with('/')) run.directory = normal_path(run.directory);
    const Gist gist = gist_of(run);
    const Digest identity = identity_of(run, gist);
    // One file may hold several runs that are alike, even in all that they did.
    const std::string seed = fmt::format("{} {}", identity.hex(), copies_[identity]++);
    std::string name = run.name.empty() ? name_from_path(path) : run.name;
    if (const size_t count = ++namesakes_[name]; count > 1) name += fmt::format("#{}", count);

    event::RunStarted start{.kind = RunKind::imported,
                            .name = std::move(name),
                            .origin = path == "-" ? path : real_path(path),
                            .labels = run.labels,
                            .recorder = "backtrail " BACKTRAIL_VERSION};
    if (run.directory.starts_with('/')) start.setting.workspace = run.directory;
    start.setting.environment = run.environment;

    ImportedRun placed = place(seed, start, gist);
    if (placed.is_new) {
      if (mode_ == Mode::store) write(placed.id, start, run, on_stored);
      if (mode_ == Mode::dry_run) unwritten_.insert(placed.id);
      taken_ids_.insert(placed.id);
      remember(placed.id, start);
    }
    placed.name = imports_.at(placed.id).name;
    placed.labels = imports_.at(placed.id).labels;
    placed.actions = run.calls();
    placed.messages = run.messages();
    report.runs.push_back(std::move(placed));
  }

  /// Finds the run that has all of this one, or else gives this one an id. That follows from its content, so that
  /// importing it again finds it. An import that was killed, replaced or removed keeps its id; the next takes another.
  ImportedRun place(const std::string& seed, event::RunStarted& start, const Gist& gist) {
    std::vector<std::string> relatives;
    if (const auto known = lineages_.find(lineage_of(start)); known != lineages_.end()) relatives = known->second;
    std::string id;
    for (int attempt = 0; id.empty() || taken_ids_.contains(id); ++attempt) {
      id = sha256(fmt::format("{} {}", seed, attempt)).hex().substr(0, id_length_);
      if (imports_.contains(id) && !successors_.contains(id)) return {.id = id, .is_new = false};
      if (successors_.contains(id)) relatives.push_back(latest_successor(id));
    }
    for (const std::string& relative : relatives) {
      if (successors_.contains(relative) || unwritten_.contains(relative)) continue;
      const Gist earlier = stored_gist(relative);
      const Labels& earlier_labels = imports_.at(relative).labels;
      const bool has_all_steps = gist.has_steps_of(earlier);
      const bool adds_nothing = earlier.has_scores_of(gist) && std::ranges::includes(earlier_labels, start.labels);
      if (earlier.has_steps_of(gist) && (!has_all_steps || adds_nothing)) return {.id = relative, .is_new = false};
      if (!has_all_steps) continue;
      start.labels["replaces"] = relative;
      start.labels.insert(earlier_labels.begin(), earlier_labels.end());
      return {.id = id, .replaces = relative};
    }
    return {.id = id};
  }

  std::string latest_successor(std::string id) const {
    // The labels of a stranger's bundle could go in a circle.
    for (size_t steps = successors_.size(); steps > 0 && successors_.contains(id); --steps) id = successors_.at(id);
    return id;
  }

  Gist stored_gist(const std::string& id) {
    sync_all_but(0);
    Gist gist;
    store_.read_events(id, [&](const Event& event) { gist.add(event); });
    return gist;
  }

  void write(const std::string& id, const event::RunStarted& start, const Transcript& run, const OnStored& on_stored) {
    sync_all_but(most_unsynced_runs - 1);
    auto writer = std::make_unique<RunWriter>(store_.directory(), id);
    Nanoseconds latest = run.started() == 0 ? now() : run.started();
    writer->append({}, start, latest);
    const auto put = [&](std::string_view text) {
      on_stored(text.size());
      return writer->put(text);
    };
    run.give_events(put, [&](Event event) {
      latest = std::max(latest, event.time);
      writer->append(event.author, std::move(event.body), event.time);
    });
    writer->append({}, event::RunEnded{}, latest);
    unsynced_.push_back(std::move(writer));
  }

  void sync_all_but(size_t count) {
    while (unsynced_.size() > count) {
      const std::unique_ptr<RunWriter> writer = std::move(unsynced_.front());
      unsynced_.pop_front();
      writer->sync();
    }
  }

  Store& store_;
  transcripts::Mapper mapper_;
  Mode mode_;
  size_t id_length_ = make_run_id().size();
  std::deque<std::unique_ptr<RunWriter>> unsynced_;

  // The store's runs, with those that were added since.
  std::set<std::string> taken_ids_;
  std::set<std::string> unwritten_;  ///< Those of a dry run.
  std::unordered_map<std::string, event::RunStarted> imports_;
  std::unordered_map<std::string, std::string> successors_;
  std::unordered_map<std::string, std::vector<std::string>> lineages_;

  // The runs of the present source.
  std::unordered_map<Digest, size_t> copies_;
  std::unordered_map<std::string, size_t> namesakes_;
};

Importer::Importer(Store& store, ImportMapping mapping, Mode mode)
    : impl_(std::make_unique<Impl>(store, std::move(mapping), mode)) {}

Importer::~Importer() = default;

void Importer::import(const ImportSource& source, const ImportProgress& progress) { impl_->import(source, progress); }

void Importer::finish() { impl_->finish(); }

ImportReport& Importer::report() { return impl_->report; }

std::set<std::string> replaced_imports(const std::vector<RunSummary>& runs) {
  std::set<std::string> named;
  for (const RunSummary& run : runs) {
    if (run.start.kind == RunKind::imported && run.state == RunState::sealed)
      named.insert(label_of(run.start, "replaces"));
  }
  std::set<std::string> replaced;
  for (const RunSummary& run : runs) {
    if (run.start.kind == RunKind::imported && named.contains(run.id)) replaced.insert(run.id);
  }
  return replaced;
}

}  // namespace backtrail
