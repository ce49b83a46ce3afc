#include "store/writing/file.h"

#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <array>

#include "base/error.h"
#include "store/bundle/redaction.h"

namespace backtrail {
namespace {

/// Leaves a hole for each block of zeros.
void write_sparsely(int fd, std::string_view bytes) {
  constexpr size_t block_size = 4096;
  const auto starts_with_hole = [](std::string_view rest) {
    return rest.substr(0, block_size).find_first_not_of('\0') == std::string_view::npos;
  };
  while (!bytes.empty()) {
    const bool hole = starts_with_hole(bytes);
    size_t length = block_size;
    while (length < bytes.size() && starts_with_hole(bytes.substr(length)) == hole) length += block_size;
    const std::string_view stretch = bytes.substr(0, length);
    if (hole) {
      must([&] { return ::lseek(fd, static_cast<off_t>(stretch.size()), SEEK_CUR); }, "seek");
    } else {
      write_all(fd, stretch);
    }
    bytes.remove_prefix(stretch.size());
  }
}

}  // namespace

std::optional<std::string> reason_to_omit(const FileState& state) {
  if (state.kind == FileKind::device) return "it is a device";
  if (state.kind != FileKind::regular) return std::nullopt;
  if (!state.content) return "it could not be read when it was recorded";
  if (is_withheld(state.content)) return withheld_reason;
  if (!state.content->stored) return "only its hash was recorded";
  return std::nullopt;
}

void require_room(int directory, uint64_t bytes) {
  struct statvfs disk{};
  if (::fstatvfs(directory, &disk) != 0 || disk.f_blocks == 0) return;  // Not every file system says.
  const uint64_t room = uint64_t{::geteuid() == 0 ? disk.f_bfree : disk.f_bavail} * disk.f_frsize;
  if (bytes <= room) return;
  throw Error(fmt::format("the files take {} MiB, and the disk has {} MiB free", bytes >> 20, room >> 20),
              "make room, or use another disk");
}

void fill_file(const Fd& file, const std::string& path, const FileState& state,
               const std::function<void(const ByteSink&)>& source) {
  constexpr uint64_t stat_block_size = 512;
  const bool sparse = state.blocks * stat_block_size < state.size;
  off_t size = 0;
  source([&](std::string_view piece) {
    try {
      (sparse ? write_sparsely : write_all)(file.get(), piece);
      size += static_cast<off_t>(piece.size());
    } catch (const SystemError& error) {
      throw SystemError(error.code(), "write " + path);
    }
  });
  if (sparse) must([&] { return ::ftruncate(file.get(), size); }, "write {}", path);
}

void make_special_file(const DirectoryEntry& entry, const FileState& state) {
  must(
      [&] {
        const char* name = entry.name.c_str();
        if (state.kind == FileKind::symlink) return ::symlinkat(state.target.c_str(), entry.parent.get(), name);
        return ::mknodat(entry.parent.get(), name, state.kind == FileKind::fifo ? S_IFIFO : S_IFSOCK, 0);
      },
      "make {}", entry.path);
}

void make_hard_link(const DirectoryEntry& existing, const DirectoryEntry& entry) {
  must(
      [&] { return ::linkat(existing.parent.get(), existing.name.c_str(), entry.parent.get(), entry.name.c_str(), 0); },
      "link {} to {}", entry.path, existing.path);
}

void set_attributes(const DirectoryEntry& entry, const FileState& state) {
  const int parent = entry.parent.get();
  const char* name = entry.name.c_str();
  mode_t mode = state.mode;
  const bool owned = ::fchownat(parent, name, state.uid, state.gid, AT_SYMLINK_NOFOLLOW) == 0;
  // A program that could not be given to its owner must not run with our rights instead.
  if (!owned && state.kind != FileKind::directory) mode &= ~(S_ISUID | S_ISGID);
  const std::array times{to_timespec(state.accessed), to_timespec(state.modified)};
  const bool timed = ::utimensat(parent, name, times.data(), AT_SYMLINK_NOFOLLOW) == 0;
  if (!timed && errno == EPERM && entry.path == ".") return;  // The caller's directory is someone else's.
  if (!timed) throw SystemError(errno, "set the times of " + entry.path);
  if (state.kind == FileKind::symlink) return;
  must([&] { return ::fchmodat(parent, name, mode, AT_SYMLINK_NOFOLLOW); }, "set the mode of {}", entry.path);
}

}  // namespace backtrail
