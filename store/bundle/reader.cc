#include "store/bundle/reader.h"

#include <unistd.h>

#include <array>
#include <charconv>

#include "base/text.h"
#include "store/bundle/format.h"
#include "store/file_state.h"
#include "store/format/signed_note.h"
#include "store/notes.h"
#include "store/references.h"
#include "store/run_writer.h"

namespace backtrail {
namespace {

constexpr uint64_t largest_note = uint64_t{64} << 10;
constexpr uint64_t largest_header = uint64_t{16} << 20;
constexpr uint64_t largest_batch = uint64_t{65} << 20;
constexpr uint64_t largest_snapshot = uint64_t{1} << 30;

constexpr std::string_view zstd_magic = "\x28\xb5\x2f\xfd";

std::string describe(const std::string& path, const VerifyProblem& problem) {
  std::string place = problem.run.empty() ? "" : " in run " + problem.run;
  if (problem.batch) place += fmt::format(", batch {}", *problem.batch);
  return fmt::format("the bundle {} is damaged or cut short{}: {}", path, place, problem.description);
}

/// A reason to refuse a bundle that may well be whole.
class Unreadable : public Error {
 public:
  using Error::Error;
};

Unreadable no_bundle(const std::string& path) {
  return Unreadable(fmt::format("{} is not a bundle", path), "`backtrail export RUN -o FILE` writes one");
}

}  // namespace

DamagedBundle::DamagedBundle(const std::string& path, VerifyProblem found)
    : Error(describe(path, found), "copy it again, or have it exported again"), problem(std::move(found)) {}

bool looks_like_bundle(const std::string& path) {
  const std::optional<FileState> state = stat_file(AT_FDCWD, path, true);
  const Fd file = state && state->kind == FileKind::regular ? try_open_at(AT_FDCWD, path, O_RDONLY) : Fd();
  std::array<char, 32> buffer;
  const std::string_view start(buffer.data(), file ? read_fully(file.get(), buffer) : 0);
  return start.starts_with(zstd_magic) || start.starts_with(bundle::header + std::string(1, '\0'));
}

template <typename Step>
auto BundleReader::checked(const Step& step) {
  try {
    return step();
  } catch (const Unreadable&) {
    throw;
  } catch (const OverAllowance& error) {
    throw Unreadable(fmt::format("the bundle {} is refused: {}", path_, error.what()), error.hint());
  } catch (const SystemError& error) {
    throw SystemError(error.code(), "read " + path_);
  } catch (const Error& error) {
    throw DamagedBundle(path_, {place_.run, place_.batch, error.what()});
  }
}

BundleReader::BundleReader(std::string path, BundleProgress progress)
    : path_(std::move(path)), progress_(std::move(progress)), file_(open_file(path_, O_RDONLY | O_NONBLOCK)) {
  if (!looks_like_bundle(path_)) throw no_bundle(path_);
  allowance_.earn(stat_file(file_.get(), "").value_or(FileState()).size);
  checked([&] {
    input_ = decompressed([this, file = bytes_of_file(file_.get())] {
      if (progress_) progress_(::lseek(file_.get(), 0, SEEK_CUR));
      return file();
    });
    tar_.emplace(input_);
    entry_ = tar_->next();
    read_header();
  });
}

Weigher BundleReader::weigher() { return std::bind_front(&Allowance::spend, &allowance_); }

void BundleReader::read_header() {
  if (entry_ && entry_->path != bundle::header) throw no_bundle(path_);
  const std::string text = take(bundle::header, largest_header);
  unsigned format = 0;
  if (text.starts_with(bundle::format_prefix)) {
    std::from_chars(text.data() + bundle::format_prefix.size(), text.data() + text.size(), format);
  }
  if (format == 0) throw Error("it names no format");
  if (format > bundle::current_format) {
    throw Unreadable(fmt::format("the bundle {} has format {}, and this backtrail reads only up to format {}", path_,
                                 format, bundle::current_format),
                     "upgrade backtrail");
  }
  const std::vector<std::string_view> lines = split(text, '\n');
  std::set<std::string_view> seen;
  for (const std::string_view id : std::span(lines).subspan(1)) {
    // A note follows its run, so that a bundle cannot speak of runs that it does not hold.
    const bool is_sound = is_run_id(id) || (is_note_id(id) && seen.contains(subject_of(id)));
    if (!is_sound || !seen.insert(id).second) throw Error("its list of runs is malformed");
    runs_.emplace_back(id);
  }
  if (runs_.empty()) throw Error("it lists no runs");
}

std::string BundleReader::take(const std::string& name, uint64_t limit) {
  if (!entry_ || entry_->path != name) throw Error(fmt::format("{} is missing", name));
  if (entry_->state.size > limit) throw Error(fmt::format("{} is over the limit of {} bytes", name, limit));
  allowance_.spend(entry_->state.size);
  std::string bytes;
  drain(tar_->solid_content(), [&](std::string_view piece) { bytes += piece; });
  entry_ = tar_->next();
  return bytes;
}

std::vector<BundledRun> BundleReader::read_runs(const BatchSink& sink) {
  std::vector<BundledRun> runs;
  runs.reserve(runs_.size());
  for (const std::string& id : runs_) runs.push_back(read_run(id, sink));
  place_ = {};
  return runs;
}

BundledRun BundleReader::read_run(const std::string& id, const BatchSink& sink) {
  place_ = {id};
  BundledRun run{id};
  const NoteVerifier signer = checked([&] { return NoteVerifier::parse(take(bundle::key_of(id), largest_note)); });
  run.head.signer = signer.encode();
  run.head.checkpoint = checked([&] { return take(bundle::checkpoint_of(id), largest_note); });
  while (entry_ && entry_->path.starts_with(bundle::batches_of(id))) {
    place_.batch = run.head.tree.size();
    const std::string bytes = checked([&] { return read_batch(run); });
    if (sink) sink(id, run.head.events, bytes);
  }
  place_.batch.reset();
  checked([&] {
    if (run.head.events == 0 || signer.open(run.head.checkpoint) != checkpoint_text(id, run.head.tree)) {
      throw Error("its batches are not the ones that were signed");
    }
  });
  return run;
}

std::string BundleReader::read_batch(BundledRun& run) {
  RunHead& head = run.head;
  const std::string name = entry_->path;
  std::string bytes = take(name, largest_batch);
  const Digest leaf = leaf_hash(bytes);
  if (name != bundle::batch_of(run.id, head.tree.size(), leaf)) throw Error("it is not the one that was exported");
  head.tree.append(leaf);
  for (const Event& event : decode_batch(bytes, weigher())) {
    const bool is_start = event.as<event::RunStarted>() != nullptr;
    if (event.sequence != head.events || is_start != (head.events == 0)) {
      throw Error(fmt::format("event {} is missing", head.events));
    }
    if (is_start) run.start = encode_batch({&event, 1}).bytes;
    if (event.as<event::ActionStarted>() != nullptr) ++head.actions;
    if (event.as<event::RunEnded>() != nullptr) head.ended = true;
    ++head.events;
    want(content_of(event.body), is_start);
  }
  return bytes;
}

void BundleReader::want(const std::optional<Content>& content, bool is_snapshot) {
  if (!content || !content->stored) return;
  Wanted& wanted = wanted_.try_emplace(bundle::content_of(content->digest), Wanted{*content}).first->second;
  if (wanted.content != *content) throw Error(fmt::format("content {} has two sizes", content->digest.hex()));
  if (is_snapshot && content->size > largest_snapshot) throw Error("a snapshot's list of files is over 1 GiB");
  if (is_snapshot && !wanted.is_snapshot) allowance_.spend(content->size);
  wanted.is_snapshot = wanted.is_snapshot || is_snapshot;
}

BundleReader::Wanted& BundleReader::claim_content() {
  const auto wanted = wanted_.find(entry_->path);
  if (wanted == wanted_.end() || wanted->second.arrived) {
    throw Error(fmt::format("it holds {}, which no run needs", entry_->path));
  }
  if (wanted->second.content.size != entry_->state.size) throw Error(fmt::format("{} was changed", entry_->path));
  wanted->second.arrived = true;
  return wanted->second;
}

std::string_view BundleReader::next_piece() { return checked(tar_->solid_content()); }

uint64_t BundleReader::read_contents(const ByteSink& sink, const std::function<void()>& finished) {
  while (entry_) {
    const Wanted wanted = checked([&] { return claim_content(); });
    Hasher hasher;
    std::string snapshot;
    for (std::string_view piece = next_piece(); !piece.empty(); piece = next_piece()) {
      hasher.update(piece);
      if (wanted.is_snapshot) snapshot += piece;
      if (sink) sink(piece);
    }
    checked([&] {
      if (hasher.finish() != wanted.content.digest) throw Error(fmt::format("{} was changed", entry_->path));
      for (const SnapshotEntry& file : decode_snapshot(snapshot, weigher())) want(file.state.content, false);
      entry_ = tar_->next();
    });
    if (finished) finished();
  }
  checked([&] {
    drain(input_);  // The frame's checksum comes last.
    for (const auto& [name, wanted] : wanted_) {
      if (!wanted.arrived) throw Error(fmt::format("{} is missing", name));
    }
  });
  return wanted_.size();
}

VerifyReport verify_bundle(const std::string& path, const BundleProgress& progress) {
  VerifyReport report;
  try {
    BundleReader reader(path, progress);
    std::map<std::string, std::vector<Digest>> leaves;
    const auto hash = [&](const std::string& run, Sequence, const std::string& bytes) {
      leaves[run].push_back(leaf_hash(bytes));
    };
    for (const BundledRun& run : reader.read_runs(hash)) {
      report.runs.push_back({.id = run.id,
                             .events = run.head.events,
                             .batches = run.head.tree.size(),
                             .root = run.head.tree.root(),
                             .checkpoint = run.head.checkpoint,
                             .signer = NoteVerifier::parse(run.head.signer).fingerprint(),
                             .key = run.head.signer,
                             .leaves = std::move(leaves[run.id])});
      report.events += run.head.events;
      report.batches += run.head.tree.size();
    }
    report.contents = reader.read_contents();
  } catch (const DamagedBundle& damage) {
    report.problems.push_back(damage.problem);
  }
  return report;
}

}  // namespace backtrail
