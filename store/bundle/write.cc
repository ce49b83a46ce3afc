#include <map>
#include <unordered_map>
#include <unordered_set>

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "store/archive.h"
#include "store/backend.h"
#include "store/bundle/bundle.h"
#include "store/bundle/format.h"
#include "store/format/keys.h"
#include "store/format/signer.h"
#include "store/references.h"

namespace backtrail {
namespace {

/// A content to be written, and the first place where a run has it.
struct Cargo {
  Content content;
  std::string run;
  std::string place;  ///< Empty for a snapshot, and for a file until the run has named it.
  ObjectId file = 0;
};

struct Manifest {
  std::vector<Cargo> snapshots;
  std::vector<Cargo> others;
  std::unordered_set<Digest> listed;
};

/// Goes through one run's events, listing their contents and looking for secrets in the events themselves.
class RunSurvey {
 public:
  RunSurvey(Store& store, std::string run, Manifest& manifest, SecretFinder& secrets)
      : store_(store), run_(std::move(run)), manifest_(manifest), secrets_(secrets), first_(manifest.others.size()) {}

  void take(const Event& event) {
    action_ = event.author.action;
    std::visit([this](const auto& body) { see(body); }, event.body);
    // Whatever `see` had no better name for.
    if (const auto content = content_of(event.body)) list(content, fmt::format("event {}", event.sequence));
  }

  void finish() {
    for (Cargo& cargo : std::span(manifest_.others).subspan(first_)) {
      if (cargo.file == 0) continue;
      const auto name = names_.find(cargo.file);
      cargo.place = name == names_.end() ? "a file with no name" : "file " + name->second;
    }
    for (const auto& [file, name] : all_names_) {
      if (!stored_files_.contains(file)) continue;
      secrets_.move_to(run_, "file " + name);
      secrets_.look_at_file_name(name);
    }
  }

 private:
  void see(const auto&) {}

  void see(const event::RunStarted& start) {
    workspace_ = start.setting.workspace;
    see_variables(start.setting.environment);
    for (const auto& [key, value] : start.labels) see_text("label " + key, value);
    if (!start.snapshot || !start.snapshot->stored) return;
    manifest_.snapshots.push_back({*start.snapshot, run_});
    manifest_.listed.insert(start.snapshot->digest);
    for (const SnapshotEntry& entry : load_snapshot(*start.snapshot, store_)) {
      name(entry.file, entry.path);
      see_file(entry.file, entry.state);
    }
  }

  void see(const event::ActionStarted& call) {
    see_text(fmt::format("command of action {}", action_), call.command + '\n' + shell_join(call.argv));
  }

  void see(const event::Executed& executed) {
    see_text(fmt::format("arguments of a program in action {}", action_), shell_join(executed.argv));
    see_variables(executed.environment_changes);
  }

  void see(const event::StreamData& data) {
    list(data.content, fmt::format("{} of action {}", data.stream == Stream::input ? "input" : "output", action_));
  }

  void see(const event::FileFound& found) {
    name(found.file, found.path);
    see_file(found.file, found.state);
  }

  void see(const event::FileChanged& changed) { see_file(changed.file, changed.state); }
  void see(const event::Linked& linked) { name(linked.file, linked.path); }

  /// Editors write under a passing name, and then rename.
  void see(const event::Renamed& renamed) {
    if (const auto file = files_.find(shown(renamed.from)); file != files_.end()) name(file->second, renamed.to);
  }

  void see_text(std::string place, std::string_view text) {
    secrets_.move_to(run_, std::move(place));
    secrets_.look_at(text);
  }

  void see_variables(const std::vector<std::string>& entries) {
    for (const std::string& entry : entries) {
      const size_t equals = entry.find('=');
      if (equals == std::string::npos) continue;
      secrets_.move_to(run_, "variable " + entry.substr(0, equals));
      secrets_.look_at_variable(entry);
    }
  }

  void see_file(ObjectId file, const FileState& state) {
    if (state.content && state.content->stored && state.content->size > 0) stored_files_.insert(file);
    list(state.content, {}, file);
  }

  std::string shown(const std::string& path) const { return std::string(relative_path(path, workspace_)); }

  void name(ObjectId file, const std::string& path) {
    names_[file] = shown(path);
    files_[shown(path)] = file;
    all_names_.emplace(file, shown(path));
  }

  void list(const std::optional<Content>& content, std::string place, ObjectId file = 0) {
    if (!content || !content->stored || !manifest_.listed.insert(content->digest).second) return;
    manifest_.others.push_back({*content, run_, std::move(place), file});
  }

  Store& store_;
  const std::string run_;
  Manifest& manifest_;
  SecretFinder& secrets_;
  const size_t first_;  ///< This run's first cargo among the manifest's others.
  std::string workspace_;
  ActionIndex action_ = 0;
  std::unordered_map<ObjectId, std::string> names_;  ///< The latest of each.
  std::unordered_map<std::string, ObjectId> files_;
  std::set<std::pair<ObjectId, std::string>> all_names_;
  std::unordered_set<ObjectId> stored_files_;
};

void write_run(Store& store, const std::string& run, CompressedTarWriter& tar, RunSurvey& survey) {
  const std::optional<std::string> record = store.backend().get(keys::of_run(keys::heads, run));
  if (!record) throw Error(fmt::format("there is no run {}", run));
  const RunHead head = decode_head(*record);
  const NoteVerifier signer = signer_of(run, head, read_store_key(store.directory()));
  tar.add(bundle::key_of(run), signer.encode() + '\n');
  tar.add(bundle::checkpoint_of(run), head.checkpoint);

  MerkleTree tree;
  store.backend().for_each({.prefix = keys::of_run(keys::batches, run)}, [&](const KeyValue& batch) {
    if (keys::end_in(batch.key) > head.events) return;  // A live run has grown since.
    const Digest leaf = leaf_hash(batch.value);
    tar.add(bundle::batch_of(run, tree.size(), leaf), batch.value);
    tree.append(leaf);
    for (const Event& event : decode_batch(batch.value)) survey.take(event);
  });
  if (signer.open(head.checkpoint) != checkpoint_text(run, tree)) {
    throw Error("the stored batches are not the ones that were signed");
  }
  survey.finish();
}

}  // namespace

BundleSummary write_bundle(Store& store, const std::vector<std::string>& runs, const ByteSink& sink) {
  BundleSummary summary;
  CompressedTarWriter tar([&](std::string_view bytes) {
    summary.size += bytes.size();
    sink(bytes);
  });
  std::string header = fmt::format("{}{}\n", bundle::format_prefix, bundle::current_format);
  for (const std::string& run : runs) header += run + '\n';
  tar.add(bundle::header, header);

  Manifest manifest;
  SecretFinder secrets;
  for (const std::string& run : runs) {
    RunSurvey survey(store, run, manifest, secrets);
    try {
      write_run(store, run, tar, survey);
    } catch (const SystemError&) {
      throw;
    } catch (const Error& error) {
      throw Error(fmt::format("cannot export run {}: {}", run, error.what()), "run `backtrail verify` to see why");
    }
  }

  // Snapshots go first, so that a reader knows of every content before it comes.
  std::unordered_set<Digest> written;
  for (const std::vector<Cargo>* hold : {&manifest.snapshots, &manifest.others}) {
    for (const Cargo& cargo : *hold) {
      if (!written.insert(cargo.content.digest).second) continue;
      tar.begin(bundle::content_of(cargo.content.digest), cargo.content.size);
      secrets.move_to(cargo.run, cargo.place);
      store.read_content(cargo.content, [&](std::string_view piece) {
        tar.write(piece);
        if (!cargo.place.empty()) secrets.look_at(piece);
      });
    }
  }
  tar.finish();
  summary.contents = written.size();
  summary.secrets = secrets.report();
  return summary;
}

}  // namespace backtrail
