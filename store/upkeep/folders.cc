#include "store/upkeep/folders.h"

#include <fts.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <memory>
#include <unordered_set>

#include "base/clock.h"
#include "base/digest.h"
#include "base/error.h"
#include "base/files.h"
#include "store/layout.h"

namespace backtrail {
namespace {

constexpr std::string_view image_scheme = "sha256:";
constexpr std::string_view aside_prefix = "discarded-";

Fd open_folder(const std::string& path) { return try_open_at(AT_FDCWD, path, O_RDONLY | O_DIRECTORY); }

std::vector<std::string> names_in(const std::string& path) {
  const Fd folder = open_folder(path);
  return folder ? list_directory(folder.get()) : std::vector<std::string>();
}

std::string images_in(const std::string& store) { return join_path(store, "images"); }

}  // namespace

uint64_t disk_usage(const std::string& path) {
  constexpr uint64_t block_size = 512;
  std::string root = path;
  std::array<char*, 2> roots{root.data(), nullptr};
  const std::unique_ptr<FTS, int (*)(FTS*)> walk(
      ::fts_open(roots.data(), FTS_PHYSICAL | FTS_XDEV | FTS_NOCHDIR, nullptr), ::fts_close);
  if (!walk) throw SystemError(errno, "measure " + path);
  std::unordered_set<ino_t> linked;
  uint64_t size = 0;
  while (const FTSENT* entry = ::fts_read(walk.get())) {
    if (entry->fts_info == FTS_DP || entry->fts_info == FTS_NS || entry->fts_info == FTS_ERR) continue;
    const struct stat& status = *entry->fts_statp;
    if (status.st_nlink == 1 || linked.insert(status.st_ino).second) size += status.st_blocks * block_size;
  }
  return size;
}

SessionFreeze::SessionFreeze(const std::string& store) {
  const std::string path = sessions_directory(store);
  ::mkdir(path.c_str(), 0700);
  sessions_ = open_folder(path);
  if (!sessions_ && errno == ENOENT) return;
  if (!sessions_) throw SystemError(errno, "open " + path);
  must([&] { return ::flock(sessions_.get(), LOCK_EX); }, "lock {}", path);
  for (const std::string& name : list_directory(sessions_.get())) {
    if (is_still_live(name)) {
      live.push_back(name);
    } else if (is_directory(join_path(path, name))) {
      dead.push_back(join_path(path, name));
    }
  }
}

bool SessionFreeze::is_still_live(const std::string& run) const {
  const Fd folder = try_open_at(sessions_.get(), run, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
  return folder && ::flock(folder.get(), LOCK_EX | LOCK_NB) != 0;
}

std::vector<StoredImage> list_images(const std::string& store) {
  std::vector<StoredImage> images;
  for (const std::string& name : names_in(images_in(store))) {
    if (name.size() != 2 * sizeof(Digest)) continue;
    images.push_back({std::string(image_scheme) + name, join_path(images_in(store), name)});
  }
  return images;
}

ImageTurn::ImageTurn(const std::string& store) : path_(images_in(store)), images_(open_folder(path_)) {
  if (images_ && ::flock(images_.get(), LOCK_EX | LOCK_NB) != 0) images_.close();
}

void ImageTurn::set_aside(const StoredImage& image) const {
  if (!images_) return;
  const std::string aside = fmt::format("{}/{}{}-{}", path_, aside_prefix, base_name(image.path), now());
  must([&] { return ::rename(image.path.c_str(), aside.c_str()); }, "remove {}", image.path);
  must([&] { return ::fsync(images_.get()); }, "remove {}", image.path);
}

void ImageTurn::clear_away() const {
  if (!images_) return;
  for (const std::string& name : names_in(path_)) {
    if (name == "unpacking" || name.starts_with(aside_prefix)) remove_tree(join_path(path_, name));
  }
  const std::string seen = join_path(path_, "seen");
  for (const std::string& name : names_in(seen)) {
    const std::string id = read_link(AT_FDCWD, join_path(seen, name)).value_or("");
    if (id.starts_with(image_scheme) && !is_directory(join_path(path_, id.substr(image_scheme.size())))) {
      remove_tree(join_path(seen, name));
    }
  }
}

}  // namespace backtrail
