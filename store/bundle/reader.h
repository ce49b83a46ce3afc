// Reading a bundle in one pass, checking all of it on the way.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "store/allowance.h"
#include "store/archive.h"
#include "store/bundle/bundle.h"
#include "store/format/codec.h"

namespace backtrail {

class DamagedBundle : public Error {
 public:
  DamagedBundle(const std::string& path, VerifyProblem found);

  VerifyProblem problem;
};

struct BundledRun {
  std::string id;
  RunHead head;       ///< As its batches add up, with its checkpoint and signer.
  std::string start;  ///< Its record in keys::starts.
};

/// Call `read_runs` and then `read_contents`. What a sink gets is vouched for only once both have returned. They throw
/// DamagedBundle for damage, and pass on what a sink throws.
class BundleReader {
 public:
  /// `end` is the number of the event after the batch's last.
  using BatchSink = std::function<void(const std::string& run, Sequence end, const std::string& bytes)>;

  /// Throws a plain Error if the file is no bundle, or is of a newer format.
  BundleReader(std::string path, BundleProgress progress);

  std::vector<BundledRun> read_runs(const BatchSink& sink = {});
  /// Calls `finished` after each content's last piece. Returns how many there were.
  uint64_t read_contents(const ByteSink& sink = {}, const std::function<void()>& finished = {});

 private:
  struct Wanted {
    Content content;
    bool is_snapshot = false;
    bool arrived = false;
  };

  /// Runs `step`, and takes its failure for damage at the current place.
  template <typename Step>
  auto checked(const Step& step);

  void read_header();
  Weigher weigher();
  std::string_view next_piece();
  /// The bytes of the current entry, which must be called `name`. Moves on to the next entry.
  std::string take(const std::string& name, uint64_t limit);
  BundledRun read_run(const std::string& id, const BatchSink& sink);
  std::string read_batch(BundledRun& run);
  void want(const std::optional<Content>& content, bool is_snapshot);
  Wanted& claim_content();

  std::string path_;
  BundleProgress progress_;
  Fd file_;
  Allowance allowance_;  ///< For events and lists of files, which later commands hold in memory. Contents are streamed.
  ByteSource input_;
  std::optional<TarReader> tar_;
  std::optional<TarEntry> entry_;  ///< Empty at the end.
  VerifyProblem place_;
  std::vector<std::string> runs_;
  std::map<std::string, Wanted> wanted_;  ///< By the name of its entry.
};

}  // namespace backtrail
