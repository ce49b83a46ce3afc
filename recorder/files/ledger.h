// Keeps the log's account of the files true.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "recorder/files/location.h"
#include "store/file_tree.h"
#include "store/run_writer.h"

namespace backtrail::undo {
class Journal;
}

namespace backtrail::recorder {

/// In a replay, gives files the times, inode numbers and order that they had in the recording.
class FileDisguise {
 public:
  virtual ~FileDisguise() = default;

  /// The file was found, or has changed, as `real` says. Returns how it is to look from now on.
  virtual FileState on_found(ObjectId file, const std::string& path, const FileState& real) = 0;
  virtual FileState on_changed(Author author, ObjectId file, const std::string& path, const FileState& real) = 0;
  virtual void on_listed(Author author, ObjectId directory, const std::string& path,
                         std::vector<std::string>& names) = 0;
};

/// Every event about a file goes through here. Before a call touches a place, `observe` squares the account with what
/// is there, so that any difference is known to come from outside the run; afterwards the call's own effect is entered.
class FileLedger {
 public:
  /// A file outside the workspace that is larger than this is known by its size and times, and not hashed.
  static constexpr uint64_t largest_hashed_host_file = uint64_t{16} << 20;

  FileLedger(RunWriter& log, int root, const RunSetting& setting, const Snapshot& snapshot);

  /// The log then gets files as the programs see them, while `tree` goes on holding the truth.
  void set_disguise(FileDisguise* disguise) { disguise_ = disguise; }

  /// The action's changes go through `journal` from now on, or no longer if that is null.
  void set_journal(ActionIndex action, undo::Journal* journal);

  /// From now on, look for a lease before opening a file, which would break it and signal its holder.
  void expect_leases() { has_leases_ = true; }

  const FileTree& tree() const { return tree_; }
  const FileState& state_of(ObjectId file) const { return tree_.find(file)->state; }
  /// The event that last changed the file or one of its names.
  Sequence last_event(ObjectId file) const { return accounts_.at(file).last_event; }
  /// 0 if the file has not been met.
  ObjectId identify(const FileState& state) const;
  /// The file now has this inode, as after an overlay has copied it up.
  void rebind(ObjectId file, const FileState& state);
  /// A number for something that is not a file.
  ObjectId new_object() { return ++last_object_; }

  /// Returns the file that is there, or 0. Differences are put down to `author`.
  ObjectId observe(const Location& place, Author author = {});
  /// Observes the whole workspace.
  void sweep();
  /// Observes all that is in a directory which `author` is about to move, if the move may have to be undone.
  void prepare_move(Author author, const Location& directory);
  /// How many entries the last sweep, or the snapshot, found.
  size_t swept_files() const { return swept_files_; }
  /// Stores the content of a file outside the workspace, which is about to be lost.
  void preserve(ObjectId file, const Location& place);

  /// A regular file is entered as empty: what it holds was written later.
  ObjectId enter_creation(Author author, const Location& place);
  void enter_truncation(Author author, ObjectId file, FileState state);
  /// Logs a version even if the clock has not ticked, so that a replay has as many versions as its recording.
  void enter_attributes(Author author, ObjectId file, const Location& place);
  void enter_link(Author author, ObjectId file, const std::string& path);
  /// Takes all that is known below the path with it.
  void enter_removal(Author author, const std::string& path);
  void enter_rename(Author author, const std::string& from, const std::string& to, bool exchanged);

  /// An undo has put `file` back at the place, with `content` if it is a regular one. It keeps its number, and so its
  /// history, even if it had to be made anew.
  void enter_restoration(Author author, ObjectId file, const Location& place, const std::optional<Content>& content);

  /// While a file is open for writing, `observe` leaves its content to WrittenFiles.
  void set_being_written(ObjectId file, bool written) { accounts_.at(file).being_written = written; }
  /// Reads a regular file as it stands, hashing or storing it as the setting says.
  FileState with_content(Author author, ObjectId file, FileState state, int pinned);
  /// `new_path` is for a file that is about to be linked there.
  void enter_version(Author author, event::FileChanged version, const std::string& new_path = {});
  /// Logs how a file looks after an append that is not yet stored.
  void enter_stamp(Author author, ObjectId file, const FileState& state);

  /// A process is opening the file to read it. Logs a directory's order, unless it is known or the host's affair.
  void note_reading(Author author, ObjectId file, const Location& place);
  /// Logs the access times that a process's reading has moved.
  void note_exit(Author author);

 private:
  struct Account {
    Sequence last_event = 0;
    std::optional<Sequence> listed;
    bool being_written = false;
    bool changed = false;
    bool excluded = false;  ///< It was made under an excluded name.
  };

  bool in_workspace(std::string_view path) const;
  bool is_excluded(ObjectId file) const;
  bool is_only_hashed(std::string_view path) const;
  bool is_masked(std::string_view path) const;
  ObjectId open_account(const Location& place);
  void apply(Author author, const EventBody& body);
  void append(Author author, ObjectId file, EventBody body);
  std::string name_of(ObjectId file) const;

  ObjectId observe_stranger(const Location& place, Author author);
  ObjectId observe_kernel_view(const Location& place);
  void compare(ObjectId file, const Location& place, Author author);
  enum class Depth { entries, everything };
  void observe_entries(const Location& directory, Author author, Depth depth);

  RunWriter& log_;
  int root_;
  std::string workspace_;
  std::vector<std::string> excluded_;
  std::vector<std::string> agent_state_;
  std::vector<std::string> masked_;  ///< Within the workspace.
  FileTree tree_;
  std::unordered_map<ObjectId, Account> accounts_;
  std::unordered_map<Identity, ObjectId, Identity::Hash> identities_;
  /// By process: the files whose access time was due to move when it opened them, with the time that they had.
  std::unordered_map<ProcessId, std::vector<std::pair<ObjectId, Nanoseconds>>> stale_reads_;
  std::unordered_map<ActionIndex, undo::Journal*> journals_;
  FileDisguise* disguise_ = nullptr;
  bool has_leases_ = false;
  ObjectId last_object_ = 0;
  size_t swept_files_ = 0;
};

}  // namespace backtrail::recorder
