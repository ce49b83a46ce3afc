#include <array>
#include <charconv>

#include "base/base64.h"
#include "base/error.h"
#include "base/text.h"
#include "cli/certificate/certificate.h"
#include "cli/certificate/claims.h"
#include "cli/certificate/document.h"
#include "recorder/import/input.h"
#include "store/file_state.h"
#include "store/format/codec.h"

namespace backtrail::certificates {
namespace {

constexpr uint64_t largest_certificate = uint64_t{256} << 20;

std::string bytes_in(const Document& value) {
  const std::optional<std::string> bytes = from_exact_base64(value.get<std::string>());
  if (!bytes) throw Error("a part of its proof is not base64");
  return *bytes;
}

/// What the log's own signer vouches for.
struct SignedTree {
  uint64_t size = 0;
  Digest root;
};

SignedTree open_checkpoint(const NoteVerifier& key, const std::string& note, const std::string& run) {
  const std::string text = key.open(note);
  const std::vector<std::string_view> lines = split(text, '\n');
  if (lines.size() != 3 || lines[0] != "backtrail/run/" + run) throw Error("its checkpoint is not of its run");
  SignedTree tree{.root = Digest::from_raw(bytes_in(std::string(lines[2])))};
  std::from_chars(lines[1].begin(), lines[1].end(), tree.size);
  return tree;
}

void check_inclusion(const Document& leaf, const SignedTree& tree) {
  std::vector<Digest> path;
  for (const Document& hash : leaf.at("proof")) path.push_back(Digest::from_raw(bytes_in(hash)));
  const auto index = leaf.at("index").get<uint64_t>();
  if (root_by_path(Digest::from_raw(bytes_in(leaf.at("hash"))), index, tree.size, path) != tree.root) {
    throw Error(fmt::format("batch {} is not in the log that its checkpoint signs", index));
  }
}

void check_conduct(const Document& document, ActionIndex action) {
  Conduct conduct;
  for (const Document& leaf : document.at("log").at("leaves")) {
    const std::string batch = bytes_in(leaf.at("batch"));
    if (leaf_hash(batch).raw() != bytes_in(leaf.at("hash"))) throw Error("a batch is not the one that is proved");
    for (const Event& event : decode_batch(batch)) {
      if (event.author.action == action) conduct.apply(event);
    }
  }
  const Document derived = as_written(conduct.json(!document.at("policy").at("sha256").is_null()));
  for (const auto& member : derived.items()) {
    if (document.at(member.key()) != member.value()) {
      throw Error(fmt::format("its \"{}\" is not what its batches record", member.key()));
    }
  }
}

Checked check_document(const Document& document) {
  const Document& log = document.at("log");
  const Document& leaves = log.at("leaves");
  const NoteVerifier log_key = NoteVerifier::parse(log.at("key").get<std::string>());
  Checked checked{.issuer = NoteVerifier::parse(document.at("issuer").get<std::string>()).fingerprint(),
                  .log_signer = log_key.fingerprint(),
                  .run = document.at("run").at("id").get<std::string>(),
                  .action = document.at("action").at("index").get<ActionIndex>(),
                  .command = document.at("action").at("command").get<std::string>(),
                  .decision = document.at("decision").get<std::string>(),
                  .enforcement = document.at("enforcement").at("level").get<std::string>(),
                  .batches = leaves.size(),
                  .has_batches = !leaves.at(0).at("batch").is_null()};
  const SignedTree tree = open_checkpoint(log_key, log.at("checkpoint").get<std::string>(), checked.run);
  for (const Document& leaf : leaves) check_inclusion(leaf, tree);
  if (checked.has_batches) check_conduct(document, checked.action);
  return checked;
}

}  // namespace

bool looks_like_certificate(const std::string& path) {
  const std::optional<FileState> file = stat_file(AT_FDCWD, path, true);
  if (!file || file->kind != FileKind::regular) return false;
  std::array<char, 4096> buffer{};
  const std::string_view start(buffer.data(), read_fully(open_file(path, O_RDONLY).get(), buffer));
  constexpr std::string_view blanks_and_marks{" \t\r\n\xef\xbb\xbf\xff\xfe\0", 10};
  const size_t first = start.find_first_not_of(blanks_and_marks);
  return first != std::string_view::npos && start[first] == '{';
}

Checked check(const std::string& path) {
  transcripts::Spool text = transcripts::read_input(path).bytes;
  if (text.size() > largest_certificate) {
    throw Error(fmt::format("it is over {} MiB, which is the most that is read", largest_certificate >> 20));
  }
  const Document document = open(text.read({0, text.size()}));
  try {
    return check_document(document);
  } catch (const Document::exception& error) {
    throw Error(fmt::format("it is signed, but malformed: {}", error.what()));
  }
}

}  // namespace backtrail::certificates
