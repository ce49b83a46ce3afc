#include "recorder/files/written_files.h"

#include <algorithm>

#include "store/file_state.h"

namespace backtrail::recorder {
namespace {

constexpr size_t most_resting_files = 64;

}  // namespace

std::vector<ObjectId> WrittenFiles::all() const {
  std::vector<ObjectId> files;
  files.reserve(files_.size());
  for (const auto& [file, written] : files_) files.push_back(file);
  return files;
}

bool WrittenFiles::any_of(const std::function<bool(ObjectId)>& test) const {
  return std::ranges::any_of(files_,
                             [&](const auto& entry) { return !entry.second.writers.empty() && test(entry.first); });
}

ActionIndex WrittenFiles::pending_action(ObjectId file) const {
  const auto found = files_.find(file);
  return found != files_.end() && found->second.pending ? found->second.pending->author.action : 0;
}

FileState WrittenFiles::look(ObjectId file) const {
  return stat_file(files_.at(file).pinned.get(), "").value_or(ledger_.state_of(file));
}

void WrittenFiles::add_writer(ObjectId file, Author writer, bool appends, const std::function<Fd()>& pin) {
  Written& written = files_[file];
  if (!written.pinned) written.pinned = pin();
  written.writers.push_back(writer);
  written.last_writer = writer;
  written.only_appended = written.only_appended && appends;
  std::erase(resting_, file);
  ledger_.set_being_written(file, true);
}

void WrittenFiles::remove_writer(ObjectId file, Author writer) {
  Written& written = files_.at(file);
  written.writers.erase(std::ranges::find(written.writers, writer));
  written.last_writer = writer;
  if (!written.writers.empty()) return;
  if (!written.only_appended) return capture(file);
  if (written.pending) ledger_.enter_stamp(writer, file, look(file));
  resting_.push_back(file);
  if (resting_.size() > most_resting_files) capture(resting_.front());
}

void WrittenFiles::replace_writer(ObjectId file, Author writer, Author successor) {
  Written& written = files_.at(file);
  *std::ranges::find(written.writers, writer) = successor;
  if (written.last_writer == writer) written.last_writer = successor;
}

bool WrittenFiles::is_explained_without(ObjectId file, Author writer, const FileState& seen) const {
  const Written& written = files_.at(file);
  const auto is_other = [&](const Author& other) { return other.action != writer.action; };
  return std::ranges::any_of(written.writers, is_other) ||
         looks_unchanged(written.pending ? written.pending->seen : ledger_.state_of(file), seen);
}

Sequence WrittenFiles::credit(ObjectId file, Author writer, Sequence since, const FileState& seen) {
  since = std::max(since, ledger_.last_event(file) + 1);
  std::optional<Pending>& pending = files_.at(file).pending;
  pending = {writer, pending ? std::min(pending->since, since) : since, seen};
  return since;
}

void WrittenFiles::capture(ObjectId file) {
  const auto found = files_.find(file);
  if (found == files_.end()) return;
  store_version(file, found->second);
  if (!found->second.writers.empty()) return;
  files_.erase(found);
  std::erase(resting_, file);
  ledger_.set_being_written(file, false);
}

void WrittenFiles::store_version(ObjectId file, Written& written) {
  const std::optional<Pending> pending = std::exchange(written.pending, std::nullopt);
  const FileState before = ledger_.state_of(file);
  const FileState now = look(file);
  if (!pending && looks_unchanged(before, now)) return;
  const Author author = pending ? pending->author : written.last_writer;
  const FileState after = ledger_.with_content(author, file, now, written.pinned.get());
  const bool same_bytes = before.content && after.content && before.content->digest == after.content->digest;
  if (same_bytes && looks_unchanged(before, after)) return;

  Sequence since = pending ? pending->since : log_.next_sequence();
  const bool rewritten = !same_bytes || before.modified != after.modified;
  if (rewritten && (!pending || !looks_unchanged(pending->seen, look(file)))) {
    // Some of this was written after anyone was last seen writing, so it may have come from any of them.
    for (const Author& writer : written.writers.empty() ? std::vector{written.last_writer} : written.writers) {
      log_.append(writer, event::Flow{file, event::Direction::write, log_.next_sequence(), log_.next_sequence()});
    }
  }
  since = std::min(since, log_.next_sequence());
  ledger_.enter_version(author, {file, rewritten ? event::Change::edited : event::Change::attributes, since, after});
}

}  // namespace backtrail::recorder
