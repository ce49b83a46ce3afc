// The store's formats. Each is mutated before its compression, which would otherwise refuse nearly every change.
#include <algorithm>

#include "base/error.h"
#include "base/path.h"
#include "store/archive.h"
#include "store/bundle/bundle.h"
#include "store/bundle/format.h"
#include "store/format/codec.h"
#include "store/format/compression.h"
#include "store/format/protocol.h"
#include "store/format/signed_note.h"
#include "store/patch.h"
#include "store/run_writer.h"
#include "store/sqlite_rows.h"
#include "tests/fuzz/target.h"

namespace backtrail::fuzz {
namespace {

constexpr const char* sample_run = "0123456789ab";

Content content_named(std::string_view bytes) { return {sha256(bytes), bytes.size(), true}; }

FileState file_holding(std::string_view bytes) {
  return {.mode = 0644, .size = bytes.size(), .content = content_named(bytes)};
}

Snapshot sample_snapshot() {
  return {{".", 1, {.kind = FileKind::directory}},
          {"key", 2, file_holding("text")},
          {"link", 3, {.kind = FileKind::symlink, .target = "key"}}};
}

std::vector<Event> sample_events() {
  using namespace event;
  const Content text = content_named("text");
  const std::vector<EventBody> bodies{
      RunStarted{.labels = {{"mode", "attack"}},
                 .setting = {.workspace = "/w", .environment = {"A=b"}},
                 .snapshot = content_named(encode_snapshot(sample_snapshot()))},
      ActionStarted{.tool = "bash", .command = "cp key d/a", .argv = {"cp"}},
      ProcessStarted{.pid = 2},
      FileFound{4, "/bin/cp", file_holding("text")},
      Executed{"/bin/cp", {"cp"}, "/w", {"A"}},
      Flow{4, Direction::read, 3, 4},
      FileChanged{5, Change::created, 5, file_holding("text")},
      Linked{5, "/w/d/a"},
      Flow{5, Direction::write, 5, 7},
      Renamed{"/w/d", "/w/e"},
      ChannelOpened{6, ChannelKind::socket},
      ChannelOpened{7, ChannelKind::socket},
      Connected{"tcp", "db:5432", 0, 6, 7, true},
      Flow{6, Direction::write, 10, 12},
      SchemaFound{.server = "db:5432", .definitions = {"create table t (a int)"}},
      Query{.session = 6,
            .since = 12,
            .server = "db:5432",
            .text = "update t set a=$1",
            .parameters = {"1"},
            .rows = {{"x"}}},
      Requested{6, 12, "GET", "http://db/", 200},
      Resolved{6, "db", "A", "", {"192.0.2.1"}},
      Unlinked{5, "/w/e/a"},
      InputsRead{.values = {1, 2}},
      StreamData{Stream::output, text},
      Gap{"kind", "detail"},
      ProcessExited{0},
      ActionEnded{.exit_code = 0},
      RunEnded{},
  };
  std::vector<Event> events;
  events.reserve(bodies.size());
  for (const EventBody& body : bodies) {
    const Author author = events.empty() ? Author() : Author{1, events.size() > 1 ? 1U : 0U};
    events.push_back({.sequence = events.size(), .author = author, .body = body});
  }
  return events;
}

const NoteSigner& sample_signer() {
  static const NoteSigner signer(NoteSigner::generate_key());
  return signer;
}

void check_batch(std::string_view input) {
  const std::string once = encode_batch(decode_batch(compress(input))).bytes;
  expect(encode_batch(decode_batch(once)).bytes == once, "what was decoded survives encoding");
}

void check_snapshot(std::string_view input) {
  const Snapshot snapshot = decode_snapshot(input);
  expect(decode_snapshot(encode_snapshot(snapshot)) == snapshot, "what was decoded survives encoding");
}

void check_head(std::string_view input) {
  const RunHead head = decode_head(input);
  expect(decode_head(encode_head(head)).tree.root() == head.tree.root(), "what was decoded survives encoding");
}

Inputs head_seeds() {
  return {encode_head({.events = 9, .tree = MerkleTree(3, {sha256("a"), sha256("b")}), .checkpoint = "note"})};
}

void check_request(std::string_view input) {
  const std::string once = encode_request(decode_request(input));
  expect(encode_request(decode_request(once)) == once, "what was decoded survives encoding");
}

Inputs request_seeds() {
  return {encode_request(request::Get{"key"}), encode_request(request::Scan{"prefix", "from"}),
          encode_request(request::Append{.run = sample_run, .blobs = {{"key", "value"}}, .batches = {{"bytes", 1, 2}}}),
          encode_request(request::Adopt{.run = sample_run, .batches = {{"key", "value"}}})};
}

void check_reply(std::string_view input) {
  const std::string once = encode_reply(decode_reply(input));
  expect(encode_reply(decode_reply(once)) == once, "what was decoded survives encoding");
}

/// A key and a note.
void check_note(std::string_view input) {
  const Inputs parts = parts_of(input, 2);
  const NoteVerifier key = NoteVerifier::parse(parts[0]);
  expect(parts[0].starts_with(key.encode()), "a key has one spelling");
  expect(key.open(parts[1]) == "signed\n", "no text opens but the one that was signed");
}

Inputs note_seeds() {
  return {sample_signer().verifier().encode().append(part_separator) + sample_signer().sign("signed\n")};
}

std::string archive_of(const Inputs& names_and_contents) {
  std::string bytes;
  CompressedTarWriter writer([&](std::string_view piece) { bytes += piece; });
  for (size_t at = 0; at + 1 < names_and_contents.size(); at += 2) {
    writer.add(names_and_contents[at], names_and_contents[at + 1]);
  }
  writer.finish();
  return bytes;
}

ByteSource source_of(std::string_view bytes) {
  return [bytes]() mutable { return std::exchange(bytes, {}); };
}

void check_archive(std::string_view input) {
  TarReader tar(decompressed(source_of(input)));
  while (const std::optional<TarEntry> entry = tar.next()) {
    uint64_t size = 0;
    drain(tar.solid_content(), [&](std::string_view piece) { size += piece.size(); });
    expect(size <= entry->state.size, "no file is longer than it says");
  }
}

Inputs archive_seeds() {
  const std::string compressed = archive_of({"file", "text", std::string(120, 'n'), "a name that needs a pax header"});
  std::string plain;
  drain(decompressed(source_of(compressed)), [&](std::string_view piece) { plain += piece; });
  return {compressed, plain};
}

/// Names and contents in turn.
void check_bundle(std::string_view input) {
  const VerifyReport report = verify_bundle(scratch_file("bundle", archive_of(parts_of(input))));
  if (!report.problems.empty()) throw Error(report.problems.front().description);
  expect(report.events == sample_events().size() && report.contents == 2, "only the whole run verifies");
}

Inputs bundle_seeds() {
  const std::string batch = encode_batch(sample_events()).bytes;
  const std::string snapshot = encode_snapshot(sample_snapshot());
  MerkleTree tree;
  tree.append(leaf_hash(batch));
  const std::vector<std::pair<std::string, std::string>> entries{
      {bundle::header, fmt::format("{}1\n{}\n", bundle::format_prefix, sample_run)},
      {bundle::key_of(sample_run), sample_signer().verifier().encode()},
      {bundle::checkpoint_of(sample_run), sample_signer().sign(checkpoint_text(sample_run, tree))},
      {bundle::batch_of(sample_run, 0, leaf_hash(batch)), batch},
      {bundle::content_of(sha256(snapshot)), snapshot},
      {bundle::content_of(sha256("text")), "text"}};
  std::string seed;
  for (const auto& [name, bytes] : entries) seed += fmt::format("{1}{0}{2}{0}", part_separator, name, bytes);
  return {seed};
}

/// A database, its write-ahead log and its journal.
void check_sqlite_file(std::string_view input) {
  static Store store(join_path(scratch_folder(), "store"), Store::IfMissing::create);
  static RunWriter writer(store.directory(), make_run_id());
  if (writer.next_sequence() == 0) writer.append({}, event::RunStarted{});
  const auto stored = [](const std::string& bytes) {
    return FileState{.size = bytes.size(), .content = writer.put(bytes)};
  };
  const Inputs parts = parts_of(input, 3);
  const SqliteFiles files{stored(parts[0]), stored(parts[1]), stored(parts[2])};
  writer.sync();
  for (const TableChange& table : compare_sqlite(store, {}, files, 10).tables) {
    expect(table.updated == 0 && table.deleted == 0, "all that a new database holds was inserted");
  }
}

void check_diff(std::string_view input) {
  const Inputs parts = parts_of(input, 2);
  expect(text_diff(parts[0], parts[1]).empty() == (parts[0] == parts[1]), "only equal texts have no diff");
  expect(hunks_between(parts[0], parts[1]).empty() == (parts[0] == parts[1]), "only equal texts have no hunks");
}

}  // namespace

std::string packed_sample_batch() { return decompress(encode_batch(sample_events()).bytes, SIZE_MAX / 2); }

Targets store_targets() {
  using enum Refusal;
  return {
      {"batch", by_error, check_batch, [] { return Inputs{packed_sample_batch()}; }},
      {"snapshot", by_error, check_snapshot, [] { return Inputs{encode_snapshot(sample_snapshot())}; }},
      {"run-head", by_error, check_head, head_seeds},
      {"store-request", by_error, check_request, request_seeds},
      {"store-reply", by_error, check_reply, [] { return Inputs{encode_reply({{{"key", "value"}}, true, "cause"})}; }},
      {"signed-note", by_error, check_note, note_seeds},
      {"archive", by_error, check_archive, archive_seeds},
      {"bundle", by_error, check_bundle, bundle_seeds, 5},
      {"sqlite-file", never, check_sqlite_file, nullptr, 20},
      {"diff", never, check_diff},
  };
}

}  // namespace backtrail::fuzz
