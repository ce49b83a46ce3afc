// Files that are open for writing, and when their new content is stored.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "recorder/files/ledger.h"

namespace backtrail::recorder {

/// A file's content is stored when its last writer lets go, and not at each write, which the tracer never sees.
class WrittenFiles {
 public:
  WrittenFiles(RunWriter& log, FileLedger& ledger) : log_(log), ledger_(ledger) {}

  /// Whether the file may differ from its last stored version.
  bool contains(ObjectId file) const { return files_.contains(file); }
  bool has_writers(ObjectId file) const { return contains(file) && !files_.at(file).writers.empty(); }
  std::vector<ObjectId> all() const;
  /// Whether any of the files that have writers passes the test.
  bool any_of(const std::function<bool(ObjectId)>& test) const;
  /// The action whose writes are not yet stored, or 0.
  ActionIndex pending_action(ObjectId file) const;
  /// As it is now, without content.
  FileState look(ObjectId file) const;

  /// `pin` is called if the file has to be opened. A file that is only appended to loses nothing if storing it waits,
  /// so a loop of `echo >> log` costs one version and not one a line.
  void add_writer(ObjectId file, Author writer, bool appends, const std::function<Fd()>& pin);
  void remove_writer(ObjectId file, Author writer);
  void replace_writer(ObjectId file, Author writer, Author successor);
  /// Whether all that makes the file look as `seen` may be the work of others than `writer`.
  bool is_explained_without(ObjectId file, Author writer, const FileState& seen) const;

  /// Notes that `writer` may have written from `since` on, leaving the file as `seen`. Returns the earliest moment that
  /// can count towards the coming version.
  Sequence credit(ObjectId file, Author writer, Sequence since, const FileState& seen);

  /// Stores the file as it stands, if it has changed. The writers' flows must have been logged.
  void capture(ObjectId file);

 private:
  struct Pending {
    Author author;
    Sequence since = 0;
    FileState seen;
  };

  struct Written {
    Fd pinned;
    std::vector<Author> writers;
    Author last_writer;
    bool only_appended = true;
    std::optional<Pending> pending;
  };

  void store_version(ObjectId file, Written& written);

  RunWriter& log_;
  FileLedger& ledger_;
  std::map<ObjectId, Written> files_;
  std::deque<ObjectId> resting_;  ///< Appended to and closed, oldest first.
};

}  // namespace backtrail::recorder
