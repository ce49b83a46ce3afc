// The real folder that an undo looks at and changes.
#pragma once

#include <unistd.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "recorder/files/location.h"
#include "store/writing/file.h"

namespace backtrail::undo {

/// Paths are absolute, as the run saw them. The agent may have planted links anywhere, and the record may be forged,
/// so no path is followed through a link or out of the folder. Folders that shut their owner out are opened up for as
/// long as this lives.
class Workspace {
 public:
  /// `root` is the folder that `run` saw at `path`.
  Workspace(Fd root, std::string path, const std::string& run);
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  ~Workspace();

  const std::string& path() const { return path_; }
  /// The folder in which what was moved waits on its way back. It exists only while an undo is unfinished.
  const std::string& parking() const { return parking_; }

  /// Empty if nothing is there.
  std::optional<FileState> look(const std::string& path);
  std::vector<std::string> list(const std::string& folder);
  /// Of a regular file, whatever its mode. Throws unless the file is the one that was `seen` there.
  Fd open(const std::string& path, const FileState& seen, int flags);
  /// For a call that adds, removes or renames the entry. Throws if its folder is missing.
  DirectoryEntry entry_to_change(const std::string& path);
  /// Moving a folder to another parent writes to it.
  void prepare_to_move(const std::string& folder) { open_folder(folder, W_OK); }
  void give_attributes(const std::string& path, const FileState& state);

 private:
  DirectoryEntry entry_at(const std::string& path, int access);
  Fd open_folder(const std::string& path, int access);

  struct Unlocked {
    Fd folder;
    uint32_t mode = 0;
  };

  Fd root_;
  std::string path_;
  std::string parking_;
  std::map<recorder::Identity, Unlocked> unlocked_;
};

}  // namespace backtrail::undo
