#include "recorder/files/resolver.h"

#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "store/file_state.h"

namespace backtrail::recorder {
namespace {

constexpr int most_links = 40;  // The kernel's own limit.

struct Directory {
  std::shared_ptr<const Fd> fd;
  std::string path;  ///< Empty if unknown.

  std::string path_of(std::string_view name) const { return path.empty() ? "" : join_path(path, name); }
};

std::string link_to(int directory) { return directory == AT_FDCWD ? "cwd" : fmt::format("fd/{}", directory); }

/// The path that a link of /proc describes, if it describes one.
std::string described_path(int directory, const std::string& link) {
  std::string path = read_link(directory, link).value_or("");
  return path.starts_with('/') && !path.ends_with(" (deleted)") ? path : "";
}

Location behind_link(const std::shared_ptr<const Fd>& directory, const std::string& link) {
  return Location{described_path(directory->get(), link), directory, link, true}.again();
}

std::optional<Directory> enter_link(const Fd& directory, const std::string& link) {
  Fd fd = try_open_at(directory.get(), link, O_PATH | O_DIRECTORY);
  if (!fd) return std::nullopt;
  return Directory{std::make_shared<Fd>(std::move(fd)), described_path(directory.get(), link)};
}

/// One walk. `rest_` is the part of the path that lies beyond `here_`.
class Walk {
 public:
  Walk(const Task& task, Directory root, Directory start, std::string_view path, Scrutiny* scrutiny)
      : task_(task), root_(std::move(root)), here_(std::move(start)), rest_(path), scrutiny_(scrutiny) {}

  std::optional<Location> finish(FinalLink final_link) {
    std::optional<Location> place = go_to_end(final_link);
    if (!rests_on_others_) return place;
    if (place) place->rests_on_others = true;
    if (scrutiny_ != nullptr) scrutiny_->rests_on_others = true;
    return place || scrutiny_ != nullptr ? place : refuse(EAGAIN);
  }

 private:
  std::optional<Location> go_to_end(FinalLink final_link) {
    for (bool fresh = true;;) {
      if (scrutiny_ != nullptr && here_.path.empty()) return refuse(ENOENT);
      if (!trim()) return Location{.path = here_.path, .directory = here_.fd}.again();
      if (std::exchange(fresh, false) && !leap()) return std::nullopt;
      const size_t slash = rest_.find('/');
      const std::string name = rest_.substr(0, slash);
      rest_.erase(0, slash);
      if (name == ".") continue;
      if (name == "..") {
        if (!go_up()) return std::nullopt;
      } else if (here_.path == "/proc" && (name == "self" || name == "thread-self")) {
        enter_own_directory(name == "thread-self");
      } else if (rest_.empty() || !go_down(name)) {
        Location place = Location{here_.path_of(name), here_.fd, name}.again();
        const bool is_link = place.state && place.state->kind == FileKind::symlink;
        if (rest_.empty() && (!is_link || final_link == FinalLink::keep)) return place;
        if (!is_link) return refuse(place.state ? ENOTDIR : errno);
        if (++links_ > most_links) return refuse(ELOOP);
        if (here_.path.starts_with("/proc/")) {  // These links lead to an open file, whatever their text says.
          rests_on_others_ = rests_on_others_ || !is_within(here_.path, own_directory_);
          if (rest_.empty()) return behind_link(here_.fd, name);
          std::optional<Directory> beyond = enter_link(*here_.fd, name);
          if (!beyond) return std::nullopt;
          here_ = std::move(*beyond);
        } else {
          if (place.state->target.starts_with('/')) here_ = root_;
          rest_.insert(0, place.state->target);
        }
        fresh = true;
      }
    }
  }

  static std::optional<Location> refuse(int code) {
    errno = code;
    return std::nullopt;
  }

  /// Drops outer slashes, and returns whether anything is left.
  bool trim() {
    rest_.erase(0, rest_.find_first_not_of('/'));
    rest_.erase(rest_.find_last_not_of('/') + 1);
    return !rest_.empty();
  }

  /// Crosses all the leading directories in one call where no link or `..` is among them. False if one is missing.
  bool leap() {
    const size_t slash = rest_.rfind('/');
    if (slash == std::string::npos || rest_.find("..") < slash) return true;
    const std::string leading = rest_.substr(0, slash);
    Fd fd = open_beneath(here_.fd->get(), leading, O_PATH | O_DIRECTORY);
    if (!fd) return errno != ENOENT;
    here_ = {std::make_shared<Fd>(std::move(fd)), here_.path.empty() ? "" : normal_path(here_.path_of(leading))};
    rest_.erase(0, slash + 1);
    return true;
  }

  void enter_own_directory(bool of_thread) {
    if (scrutiny_ == nullptr) {
      here_ = {task_.directory(), own_directory_};
      return;
    }
    const std::string status = task_.entry("status");
    const auto id = [&](std::string_view field) {
      const std::vector<uint64_t> ids = numbers_after(status, field);
      const size_t depth = scrutiny_->is_contained ? 1 : 0;
      return std::to_string(depth < ids.size() ? ids[depth] : 0);
    };
    own_directory_ = "/proc/" + id("\nNStgid:");
    rest_.insert(0, id("\nNStgid:") + (of_thread ? "/task/" + id("\nNSpid:") : ""));
  }

  bool go_down(const std::string& name) {
    Fd fd = try_open_at(here_.fd->get(), name, O_PATH | O_DIRECTORY | O_NOFOLLOW);
    if (!fd) return false;
    here_ = {std::make_shared<Fd>(std::move(fd)), here_.path_of(name)};
    return true;
  }

  bool go_up() {
    if (here_.path == root_.path) return true;
    if (here_.path == "/proc/self") {  // Its descriptor is in the recorder's /proc, not the thread's.
      here_ = root_;
      return go_down("proc");
    }
    const std::string above(parent_path(here_.path));
    if (!go_down("..")) return false;
    here_.path = above;
    return true;
  }

  const Task& task_;
  Directory root_;
  Directory here_;
  std::string rest_;
  Scrutiny* scrutiny_;
  std::string own_directory_ = "/proc/self";
  bool rests_on_others_ = false;
  int links_ = 0;
};

}  // namespace

std::optional<Location> Resolver::resolve(const Task& task, int directory, std::string_view path, FinalLink final_link,
                                          Scrutiny* scrutiny) const {
  if (path.empty()) return behind(task, link_to(directory));
  std::optional<Directory> root = roots_differ_ ? enter_link(*task.directory(), "root") : Directory{root_, "/"};
  if (scrutiny != nullptr && scrutiny->is_rooted) root = enter_link(*task.directory(), link_to(directory));
  const std::optional<Directory> start = path[0] == '/' ? root : enter_link(*task.directory(), link_to(directory));
  if (!root || !start) return std::nullopt;
  return Walk(task, *root, *start, path, scrutiny).finish(final_link);
}

std::optional<Location> Resolver::glance(const Task& task, int directory, std::string_view path,
                                         FinalLink final_link) const {
  if (!path.empty() && path.find('/') == std::string_view::npos && path != "." && path != "..") {
    const std::string link = link_to(directory);
    const std::string base = described_path(task.directory()->get(), link);
    if (!base.empty() && !is_kernel_view(base)) {
      Location place = Location{join_path(base, path), task.directory(), join_path(link, path)}.again();
      if (!place.state || place.state->kind != FileKind::symlink) return place;
    }
  }
  return resolve(task, directory, path, final_link);
}

std::optional<FileState> Resolver::peek(const Task& task, int directory, std::string_view path,
                                        FinalLink final_link) const {
  if (path.empty()) return stat_file(task.directory()->get(), link_to(directory), true);
  const std::optional<Location> place = glance(task, directory, path, final_link);
  return place ? place->state : std::nullopt;
}

Location Resolver::behind(const Task& task, const std::string& link) { return behind_link(task.directory(), link); }

Location Resolver::behind(const Task& task, int fd) { return behind(task, link_to(fd)); }

}  // namespace backtrail::recorder
