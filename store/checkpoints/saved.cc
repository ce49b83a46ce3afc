#include "store/checkpoints/saved.h"

#include <charconv>

#include "base/base64.h"
#include "base/error.h"
#include "base/text.h"
#include "store/backend.h"
#include "store/format/keys.h"
#include "store/format/signer.h"
#include "store/store.h"

namespace backtrail {
namespace {

constexpr std::string_view origin_prefix = "backtrail/run/";
constexpr std::string_view signature_mark = "\u2014 ";
constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
constexpr size_t largest_checkpoint_file = size_t{256} << 20;
constexpr const char* checkpoint_hint = "give a file that `backtrail checkpoint > FILE` wrote";

class CheckpointParser {
 public:
  CheckpointParser(std::string_view text, std::string_view source) : rest_(text), source_(source) { advance(); }

  bool is_done() const { return line_.empty(); }

  SavedCheckpoint next() {
    SavedCheckpoint checkpoint;
    expect(line_.starts_with(origin_prefix) && line_ != origin_prefix, "an origin such as backtrail/run/ID");
    checkpoint.log = line_.substr(origin_prefix.size());
    take(checkpoint.note);

    std::from_chars(line_.begin(), line_.end(), checkpoint.batches);
    expect(line_ == std::to_string(checkpoint.batches), "the number of batches");
    take(checkpoint.note);

    const std::string root = from_exact_base64(line_).value_or("");
    expect(root.size() == sizeof(Digest), "a root hash in base64");
    checkpoint.root = Digest::from_raw(root);
    take(checkpoint.note);

    checkpoint.note += '\n';
    expect(line_.starts_with(signature_mark), "a signature, which begins with an em dash in UTF-8");
    while (line_.starts_with(signature_mark)) take(checkpoint.note);
    return checkpoint;
  }

 private:
  void advance() {
    line_ = {};
    while (line_.empty() && !rest_.empty()) {
      line_ = take_front(rest_, rest_.find_first_of("\r\n"));
      take_front(rest_, rest_.starts_with("\r\n") ? 2 : 1);
      ++number_;
      if (line_.starts_with(byte_order_mark)) line_.remove_prefix(byte_order_mark.size());
      line_ = line_.starts_with('#') ? std::string_view() : without_blanks(line_);
    }
  }

  void take(std::string& note) {
    note.append(line_).push_back('\n');
    advance();
  }

  void expect(bool is_met, std::string_view what) const {
    if (is_met) return;
    throw Error(is_done() ? fmt::format("{} ends where a checkpoint needs {}", source_, what)
                          : fmt::format("{}, line {}: a checkpoint needs {} here", source_, number_, what),
                checkpoint_hint);
  }

  std::string_view rest_;
  std::string_view source_;
  std::string_view line_;  ///< Empty at the end.
  size_t number_ = 0;
};

}  // namespace

SavedCheckpoint current_checkpoint(Store& store, const std::string& log) {
  try {
    const std::optional<std::string> record = store.backend().get(keys::of_run(keys::heads, log));
    if (!record) throw Error("it is no longer in the store");
    const RunHead head = decode_head(*record);
    const NoteVerifier signer = signer_of(log, head, read_store_key(store.directory()));
    if (signer.open(head.checkpoint) != checkpoint_text(log, head.tree)) throw Error("it does not match the summary");
    return {log, head.tree.size(), head.tree.root(), head.checkpoint};
  } catch (const Error& error) {
    throw Error(fmt::format("cannot give the checkpoint of run {}: {}", printable(log), error.what()),
                "run `backtrail verify` to see what is affected");
  }
}

std::vector<SavedCheckpoint> parse_checkpoints(std::string_view text, std::string_view source) {
  std::vector<SavedCheckpoint> checkpoints;
  for (CheckpointParser parser(text, source); !parser.is_done();) checkpoints.push_back(parser.next());
  return checkpoints;
}

std::vector<SavedCheckpoint> read_checkpoints(const std::string& path) {
  std::string text;
  read_to_end(open_file(path, O_RDONLY).get(), [&](std::string_view piece) {
    if (piece.find('\0') != std::string_view::npos) {
      throw Error(path + " holds zero bytes, as UTF-16 and binary files do", "save the checkpoints as UTF-8");
    }
    text += piece;
    if (text.size() > largest_checkpoint_file) throw Error(path + " is larger than 256 MiB", checkpoint_hint);
  });
  std::vector<SavedCheckpoint> checkpoints = parse_checkpoints(text, path);
  if (checkpoints.empty()) throw Error(path + " holds no checkpoint", checkpoint_hint);
  return checkpoints;
}

}  // namespace backtrail
