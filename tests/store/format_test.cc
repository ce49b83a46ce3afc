#include <bit>
#include <set>

#include "base/error.h"
#include "store/format/codec.h"
#include "store/format/compression.h"
#include "store/format/protocol.h"
#include "store/format/signed_note.h"
#include "tests/store/test_store.h"
#include "tests/support/catch.h"

namespace backtrail {
namespace {

using namespace std::string_literals;

std::vector<Event> numbered(const std::vector<EventBody>& bodies, Sequence first = 0) {
  std::vector<Event> events;
  events.reserve(bodies.size());
  for (const EventBody& body : bodies) events.push_back({.sequence = first++, .body = body});
  return events;
}

/// No field has its default value, and no two of a struct have the same.
std::vector<Event> one_of_each_kind() {
  const Content content{sha256("content"), 1ULL << 40, true};
  const FileState state{FileKind::symlink, 04755, 2, 3, 4, 5, 6, 7, 8, -9, 10, 11, 12, content, "tar\xffget"};
  const NetworkSetting network{true, {"127.0.0.1:1"}, {"*.test"}, "trusted", "authority", "key"};
  const event::Query query{event::Engine::redis,
                           1,
                           2,
                           "server",
                           "0",
                           {"a=/b"},
                           "text",
                           {std::nullopt, "", "x"},
                           3,
                           event::Fate::unknown,
                           "error",
                           0,
                           {"c"},
                           {{""}, {}, {std::nullopt}},
                           true,
                           true};
  const RunSetting setting{"/w", {"A=b", ""}, {"*.o"}, {"/e"},     {"/h"},  {"/p"},    false,  "host",  1,
                           2,    077,         "image", "its name", network, {"agent"}, {"/s"}, {"KEY"}, "policy"};
  std::vector<Event> events = numbered(
      {event::RunStarted{RunKind::replayed, "name", "origin", {{"k", "v"}, {"", "\0"s}}, setting, content, "us"},
       event::RunEnded{},
       event::ActionStarted{"bash",
                            "a\0b"s,
                            {"bash", "-c", ""},
                            5,
                            true,
                            event::Actor::harness,
                            "call",
                            6,
                            "{}",
                            "sub",
                            "/d",
                            {"A=c"},
                            "stage",
                            event::Undo::always},
       event::Said{event::Speaker::reasoning, content, "sub"},
       event::Scored{"scorer", 0.5, "because"},
       event::Shown{content, {1, 2}},
       event::Judged{1, 0.25, event::Failure::none, "reason", {2}, content, 3, 4, 5, 6},
       event::Decided{event::Checkpoint::output, event::Ruling::redacted, "rule", "kind", "subject", "reason", "ticket",
                      "approver", 1},
       event::RolledBack{event::RollbackCause::dry_run, 1, {2}, true, {"path"}, {"lasting"}},
       event::Assigned{},
       event::StreamData{Stream::error, content},
       event::ActionEnded{event::Ending::cancelled, 0},
       event::ProcessStarted{3, 4},
       event::Executed{"/bin/x", {"x"}, "/d", {"A", "B=c"}},
       event::ProcessExited{-1},
       event::FileFound{1, "/\xfe", state},
       event::FileChanged{2, event::Change::attributes, 3, state},
       event::Linked{4, "/l"},
       event::Unlinked{5, "/u"},
       event::Renamed{"/a", "/b", true},
       event::ChannelOpened{6, event::ChannelKind::action_error, "fifo", 7},
       event::Flow{8, event::Direction::execute, 9, UINT64_MAX},
       event::Connected{"tcp", "h:1", 111, 10, 11, true},
       event::Exchanged{12, content},
       event::Requested{13, 14, "GET", "url", 15, 16, 17},
       event::Resolved{18, "name", "A", "error", {"answer"}},
       query,
       event::SchemaFound{event::Engine::mysql, "s", "d", {"CREATE"}},
       event::Gap{"kind", "detail", false},
       event::ThreadStarted{19},
       event::InputsRead{20, event::InputKind::usage, -21, 2, {INT64_MIN, 0, INT64_MAX, -1}},
       event::Listed{22, content},
       event::Stamped{23, true, state},
       event::Progressed{24, UINT64_MAX},
       event::Strayed{"strayed", "how"},
       event::Minimized{"check", "setup", {{3, "a"}, {7, "b"}}, "c"}},
      1000);
  for (Event& event : events) {
    event.time = event.sequence % 2 == 0 ? INT64_MAX - static_cast<int64_t>(event.sequence) : INT64_MIN;
    event.author = {static_cast<ActionIndex>(event.sequence), static_cast<ProcessId>(event.sequence + 1)};
  }
  return events;
}

template <size_t... Index>
std::vector<EventBody> default_bodies(std::index_sequence<Index...>) {
  return {EventBody(std::in_place_index<Index>)...};
}

/// The bytes of a batch of `body` before compression.
std::string packed(const EventBody& body) { return decompress(encode_batch(numbered({body})).bytes, 4096); }

/// The batch of `one`, with 200 in the first byte in which that of `other` differs.
std::string with_unknown_value(const EventBody& one, const EventBody& other) {
  std::string bytes = packed(one);
  *std::ranges::mismatch(bytes, packed(other)).in1 = static_cast<char>(200);
  return compress(bytes);
}

/// RFC 6962's definition, word for word.
Digest tree_hash(std::span<const std::string> leaves) {
  if (leaves.size() == 1) return sha256('\0' + leaves[0]);
  const size_t split = std::bit_floor(leaves.size() - 1);
  return sha256(fmt::format("\1{}{}", tree_hash(leaves.first(split)).raw(), tree_hash(leaves.subspan(split)).raw()));
}

}  // namespace

TEST_CASE("every kind of event survives encoding") {
  const std::vector<Event> events = one_of_each_kind();
  std::set<size_t> kinds;
  for (const Event& event : events) kinds.insert(event.body.index());
  REQUIRE(kinds.size() == std::variant_size_v<EventBody>);
  CHECK(decode_batch(encode_batch(events).bytes) == events);

  const auto defaults = numbered(default_bodies(std::make_index_sequence<std::variant_size_v<EventBody>>()));
  CHECK(decode_batch(encode_batch(defaults).bytes) == defaults);
}

TEST_CASE("a batch takes only as many events as fit") {
  CHECK(encode_batch(numbered(std::vector<EventBody>(5000, event::Flow{}))).events == most_events_in_batch);
  const std::vector<Event> large = numbered(std::vector<EventBody>(4, event::Gap{.detail = std::string(3 << 20, 'x')}));
  const EncodedBatch batch = encode_batch(large);
  CHECK(batch.events == 1);
  CHECK(decode_batch(batch.bytes) == std::vector{large[0]});
  CHECK_THROWS_WITH(encode_batch(numbered({event::Gap{.detail = std::string(65 << 20, 'x')}})), mentions("the limit"));
}

TEST_CASE("a batch cut at any byte is refused") {
  const std::string stored = encode_batch(one_of_each_kind()).bytes;
  for (size_t size = 0; size < stored.size(); ++size) REQUIRE_THROWS_AS(decode_batch(stored.substr(0, size)), Error);
  const std::string inner = decompress(stored, 1 << 20);
  for (size_t size = 0; size < inner.size(); ++size) {
    REQUIRE_THROWS_AS(decode_batch(compress(inner.substr(0, size))), Error);
  }
}

TEST_CASE("damage to any bit of a message gives a value or an Error, and nothing worse") {
  const auto refusals = [](const std::string& sound, const std::function<void(const std::string&)>& decode) {
    size_t count = 0;
    for (size_t bit = 0; bit < 8 * sound.size(); ++bit) {
      std::string bytes = sound;
      bytes[bit / 8] = static_cast<char>(bytes[bit / 8] ^ (1 << bit % 8));
      try {
        decode(bytes);
      } catch (const Error&) {
        ++count;
      }
    }
    return count;
  };
  CHECK(refusals(decompress(encode_batch(one_of_each_kind()).bytes, 1 << 20),
                 [](const std::string& bytes) { decode_batch(compress(bytes)); }) > 0);
  const auto decode_list = [](std::string_view bytes) { return decode_snapshot(bytes); };
  CHECK(refusals(encode_snapshot({{.path = ".", .file = 1}, {.path = "a", .file = 2}}), decode_list) > 0);
  CHECK(refusals(encode_head({.tree = MerkleTree(1, {sha256("")}), .checkpoint = "note"}), decode_head) > 0);
  CHECK(refusals(encode_request(request::Append{.run = "r", .batches = {{"bytes"}}}), decode_request) > 0);
}

TEST_CASE("an event from a newer release is refused, not dropped") {
  CHECK_THROWS_WITH(decode_batch(with_unknown_value(event::Linked{}, event::Unlinked{})), mentions("the kind 200"));
  CHECK_THROWS_WITH(decode_batch(with_unknown_value(event::Flow{.direction = event::Direction::write},
                                                    event::Flow{.direction = event::Direction::execute})),
                    mentions("the value 200"));
}

TEST_CASE("a snapshot of many pages survives encoding") {
  Snapshot snapshot;
  for (ObjectId file = 1; file <= 2500; ++file) {
    snapshot.push_back({std::to_string(file), file, {.inode = file}, file % 7 == 0});
  }
  CHECK(decode_snapshot(encode_snapshot(snapshot)) == snapshot);
  CHECK(decode_snapshot(encode_snapshot({})).empty());
}

TEST_CASE("the Merkle tree gives the roots of Certificate Transparency's test vectors") {
  const std::vector<std::pair<std::string, std::string>> leaves_and_roots = {
      {"", "6e340b9cffb37a989ca544e6bb780a2c78901d3fb33738768511a30617afa01d"},
      {"\0"s, "fac54203e7cc696cf0dfcb42c92a1d9dbaf70ad9e621f4bd8d98662f00e3c125"},
      {"\x10", "aeb6bcfe274b70a14fb067a5e5578264db0fa9b51af5e0ba159158f329e06e77"},
      {" !", "d37ee418976dd95753c1c73862b9398fa2a2cf9b4ff0fdfe8b30cd95209614b7"},
      {"01", "4e3bbb1f7b478dcfe71fb631631519a3bca12c9aefca1612bfce4c13a86264d4"},
      {"@ABC", "76e67dadbcdf1e10e1b74ddc608abd2f98dfb16fbce75277b5232a127f2087ef"},
      {"PQRSTUVW", "ddb89be403809e325750d3d263cd78929c2942b7942a34b77e122c9594a74c8c"},
      {"`abcdefghijklmno", "5dc9da79a70659a9ad559cb701ded9a2ab9d823aad2f4960cfe370eff4604328"}};
  MerkleTree tree;
  CHECK(tree.root() == sha256(""));
  for (const auto& [leaf, root] : leaves_and_roots) {
    tree.append(leaf_hash(leaf));
    CHECK(tree.root().hex() == root);
  }
}

TEST_CASE("a Merkle tree resumed at any size agrees with the recursive definition") {
  std::vector<std::string> leaves;
  MerkleTree tree;
  for (unsigned size = 1; size <= 70; ++size) {
    leaves.push_back(noise(size, size));
    tree = decode_head(encode_head({.tree = tree})).tree;
    tree.append(leaf_hash(leaves.back()));
    REQUIRE(tree.root() == tree_hash(leaves));
  }
  CHECK_THROWS_AS(MerkleTree(3, {sha256("")}), Error);
}

TEST_CASE("the example of the signed note specification opens") {
  const std::string key = "example.com/foo+530d903a+AekyeRrm56hApGFkyQR4ZCbV54Id2LKaANYcrnKv3U2k";
  const std::string signature =
      "\n\u2014 example.com/foo "
      "Uw2QOkn8srV1yJGh2VYRlL1Tnagv1YEq6TfXppzi2ONncAlTgK7Ztg1ERYNZXsYjOBH3mFXmRKuwHjG1Yu72IneyaQM=\n";
  const NoteVerifier verifier = NoteVerifier::parse(key + "\r\n");
  CHECK(verifier.encode() == key);
  CHECK(verifier.open("This is an example message.\n" + signature) == "This is an example message.\n");
  CHECK_THROWS_WITH(verifier.open("This is another message.\n" + signature), mentions("signature is wrong"));
  for (size_t size = 0; size < key.size(); ++size) CHECK_THROWS_AS(NoteVerifier::parse(key.substr(0, size)), Error);
}

TEST_CASE("a checkpoint opens only with the key that signed it") {
  const NoteSigner signer(NoteSigner::generate_key());
  const NoteSigner other(NoteSigner::generate_key());
  const std::string text = checkpoint_text("abc", {});
  CHECK(text == "backtrail/run/abc\n0\n47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU=\n");
  const std::string note = signer.sign(text);
  CHECK(NoteVerifier::parse(signer.verifier().encode()).open(note) == text);
  CHECK_THROWS_WITH(other.verifier().open(note), mentions("not signed by the expected key"));
  CHECK(signer.verifier().open(other.sign(text) + note.substr(text.size() + 1)) == text);
  CHECK_THROWS_AS(NoteSigner("not a key"), Error);
}

}  // namespace backtrail
