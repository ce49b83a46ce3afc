#include "recorder/image/folder.h"

#include <algorithm>
#include <array>
#include <climits>

#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "store/file_state.h"

namespace backtrail::recorder {
namespace {

constexpr std::array<std::string_view, 5> fresh_directories{"/dev", "/proc", "/run", "/sys", "/tmp"};

/// Gets a file's path in the folder, its state, and an O_PATH descriptor of it.
using Visitor = std::function<void(const std::string& path, const FileState& state, int pinned)>;

/// Visits in the order of names, following no links.
void walk(int pinned, const std::string& path, const Visitor& visit, std::vector<std::string>& left_out) {
  if (path.size() >= PATH_MAX) throw Error(fmt::format("a path is over {} bytes long", PATH_MAX - 1));
  const std::optional<FileState> state = stat_file(pinned, "");
  if (!state) return left_out.push_back(path);
  visit(path, *state, pinned);
  if (state->kind != FileKind::directory || std::ranges::count(fresh_directories, path) > 0) return;
  const Fd directory = try_open_at(pinned, ".", O_RDONLY | O_DIRECTORY);
  if (!directory) return left_out.push_back(path);
  std::vector<std::string> names = list_directory(directory.get());
  std::ranges::sort(names);
  for (const std::string& name : names) {
    walk(try_open_at(directory.get(), name, O_PATH | O_NOFOLLOW).get(), join_path(path, name), visit, left_out);
  }
}

}  // namespace

Digest copy_folder(int folder, TreeBuilder& tree, std::vector<std::string>& left_out) {
  Hasher whole;
  std::map<std::pair<uint64_t, uint64_t>, std::string> first_names;
  const auto copy = [&](const std::string& path, const FileState& state, int pinned) {
    if (state.kind == FileKind::device || state.kind == FileKind::socket) return;
    TarEntry entry{path, state};
    const Fd file = state.kind == FileKind::regular ? reopen_for_reading(pinned) : Fd();
    if (state.kind == FileKind::regular && !file) return left_out.push_back(path);
    if (file && state.links > 1) {
      const auto [first, is_new] = first_names.try_emplace({state.device, state.inode}, path);
      if (!is_new) entry = {.path = path, .same_file = first->second};
    }
    Hasher content;
    tree.add(entry, file ? hashed(bytes_of_file(file.get()), content) : ByteSource());
    whole.update(fmt::format("{1}{0}{2} {3:o} {4} {5} {6} {7}{8}{0}", '\0', path, static_cast<int>(state.kind),
                             state.mode, state.uid, state.gid, content.finish().hex(), state.target, entry.same_file));
  };
  walk(folder, "/", copy, left_out);
  return whole.finish();
}

std::optional<Digest> stamp_of(const std::string& path, const std::string& tag) {
  const Nanoseconds began = now();
  Hasher stamp;
  stamp.update(tag + '\0');
  bool holds = true;
  const auto add = [&](const std::string& name, const FileState& state, int) {
    const bool is_stream = name == "/" && state.kind != FileKind::regular && state.kind != FileKind::directory;
    holds = holds && !is_stream && !is_racy(state, began);
    stamp.update(fmt::format("{}{}{} {} {} {} {}\n", name, '\0', state.device, state.inode, state.size, state.modified,
                             state.changed));
  };
  std::vector<std::string> unread;
  walk(open_file(path, O_PATH).get(), "/", add, unread);
  return holds ? std::optional(stamp.finish()) : std::nullopt;
}

}  // namespace backtrail::recorder
