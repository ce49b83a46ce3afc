// Writing recorded files to a real directory. A record may be hostile: nothing here follows a link or `..` out of the
// directory.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "store/file_change.h"
#include "store/snapshot.h"
#include "store/store.h"

namespace backtrail {

/// Opens, by relative path, a stand-in for a regular file whose content was not stored. Empty if there is none.
using Lender = std::function<Fd(const std::string& path, const FileState& state)>;

/// Writes a workspace into `directory`, which exists and is empty, in the order of its entries: contents, holes, hard
/// links, modes, times, and owners as far as the caller may give files away. Returns what it left out, by relative
/// path: files whose content was not stored, and devices. Throws at once if the disk has no room for them.
std::vector<Omission> restore_workspace(Store& store, const Snapshot& entries, const std::string& directory,
                                        const SnapshotProgress& progress = {}, const Lender& lender = {});

/// Makes the `changes` that lie within `workspace` to its copy in `directory`, replacing whatever is in their way.
/// A file that was edited in place is again, so that its other names and its readers see the edit. Returns what it left
/// out, as above, and also where the copy lacks the folder for a change.
std::vector<Omission> apply_changes(Store& store, const std::vector<FileChange>& changes, const std::string& workspace,
                                    const std::string& directory, const Lender& lender = {});

}  // namespace backtrail
