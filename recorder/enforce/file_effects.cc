#include "recorder/enforce/file_effects.h"

#include <linux/fs.h>
#include <linux/openat2.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include <algorithm>
#include <cstdio>

#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "recorder/calls/handlers.h"
#include "store/file_state.h"

namespace backtrail::recorder {
namespace {

using policy::attempt::Access;

constexpr auto unrecorded_traps = std::to_array<Trap>({
    {newer_call::file_setattr, on_attributes, {.fd = 0, .path = 1, .flags = 4}},
    {SYS_ioctl, on_attributes, {.fd = 0}, condition::equal(1, FS_IOC_SETFLAGS)},
    {SYS_ioctl, on_attributes, {.fd = 0}, condition::equal(1, FS_IOC_FSSETXATTR)},
});

constexpr auto plain_devices = std::to_array<std::string_view>(
    {"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/ptmx", "/dev/pts"});

bool is_of_kind(const Location& place, FileKind kind) { return place.state && place.state->kind == kind; }

/// Works out one call. Each step does nothing once there is an error.
class Examination {
 public:
  Examination(Books& books, const Call& call, bool is_contained)
      : books_(books), call_(call), task_(call.thread.task), scrutiny_{.is_contained = is_contained} {}

  FileEffects of(Handler kind) && {
    const bool keeps_link = (call_.flags() & AT_SYMLINK_NOFOLLOW) != 0;
    if (kind == on_open) open(call_.flags());
    if (kind == on_openat2) open_as_told();
    if (kind == on_create) create(first(Link::is_entry));
    if (kind == on_bind) bind();
    if (kind == on_link) link();
    if (kind == on_rename) rename();
    if (kind == on_remove) add(first(Link::is_entry), Access::remove);
    if (kind == on_execve) add(first(keeps_link ? Link::is_kept : Link::is_followed), Access::read);
    if (kind == on_attributes || kind == on_set_xattr) {
      add(first(keeps_link ? Link::is_kept : Link::is_followed), Access::attributes);
    }
    // A descriptor's right to write was judged when it was opened.
    if (kind == on_truncate && call_.signature.path != Signature::none) add(first(Link::is_followed), Access::write);
    if (scrutiny_.rests_on_others) effects_.company = Company::everyone;
    return std::move(effects_);
  }

 private:
  /// What becomes of a link at the end of a path. A slash after it undoes `is_kept`, but not `is_entry`.
  enum class Link { is_followed, is_kept, is_entry };
  using Place = std::optional<Location>;

  Place fail(int error) {
    if (effects_.error == 0) effects_.error = error;
    return std::nullopt;
  }

  void note_memory(Address address, size_t size) {
    if (!task_.has_to_itself(address, size)) effects_.company = Company::everyone;
  }

  Place first(Link link) { return argument(call_.fd(), call_.signature.path, link); }
  Place second() { return argument(call_.second_fd(), call_.signature.second_path, Link::is_entry); }

  Place argument(int fd, int index, Link link) {
    const Address address = index == Signature::none ? 0 : call_.arguments.at(index);
    if (address == 0) return fd == AT_FDCWD && !takes_empty_path() ? fail(EFAULT) : find(fd, "", link);
    const std::optional<std::string> path = task_.read_path(address);
    if (!path) return fail(errno == ENAMETOOLONG || errno == EPERM ? errno : EFAULT);
    note_memory(address, path->size() + 1);
    return path->empty() && !takes_empty_path() ? fail(ENOENT) : find(fd, *path, link);
  }

  bool takes_empty_path() const { return !is_open_ && (call_.flags() & AT_EMPTY_PATH) != 0; }

  Place find(int fd, const std::string& path, Link link) {
    const bool follows = link == Link::is_followed || (link == Link::is_kept && path.ends_with('/'));
    Place place = books_.resolver.resolve(task_, fd, path, follows ? FinalLink::follow : FinalLink::keep, &scrutiny_);
    if (place && place->state) return place;
    int error = errno;
    if (place && !stat_file(place->directory->get(), place->name, place->is_descriptor)) error = errno;
    const Location start = Resolver::behind(task_, fd == AT_FDCWD ? "cwd" : fmt::format("fd/{}", fd));
    if (!path.starts_with('/') && !start.state) return fail(error == ENOENT ? EBADF : error);
    effects_.missing = place ? place->path : normal_path(join_path(start.path, path));
    return place && !place->is_descriptor && error == ENOENT ? place : fail(error == 0 ? ENOENT : error);
  }

  void add_path(const std::string& path, Access access) { effects_.attempts.push_back({path, access}); }

  /// For the file that is there, if any. What is done to a file is done under each of its names that is known.
  void add(const Place& place, Access access) {
    if (!place || !place->state) return;
    std::vector<std::string> names;
    if (!place->path.empty()) names.push_back(place->path);
    const FileState& state = *place->state;
    const bool has_other_names = state.kind != FileKind::directory && state.links > names.size();
    if (const ObjectId file = has_other_names && access != Access::remove ? books_.files.identify(state) : 0) {
      for (const std::string& name : books_.files.tree().find(file)->names) {
        if (name != place->path) names.push_back(name);
      }
    }
    if (names.empty() && state.links > 0 && read_link(place->directory->get(), place->name).value_or("/")[0] == '/') {
      fail(EACCES);  // It has a name, which cannot be learnt.
    }
    for (const std::string& name : names) add_path(name, access);
  }

  void create(const Place& place) {
    if (place && !place->state) add_path(place->path, Access::create);
  }

  void open_as_told() {
    const std::optional<open_how> how = task_.read<open_how>(call_.arguments[2]);
    if (!how) return void(fail(EFAULT));
    note_memory(call_.arguments[2], sizeof(open_how));
    scrutiny_.is_rooted = (how->resolve & RESOLVE_IN_ROOT) != 0;
    open(static_cast<int>(how->flags));
  }

  void open(int flags) {
    is_open_ = true;
    const auto has = [&](int wanted) { return (flags & wanted) == wanted; };
    if (has(O_PATH)) return;
    const Place place = first(has(O_NOFOLLOW) || has(O_CREAT | O_EXCL) ? Link::is_kept : Link::is_followed);
    if (!place || (place->state ? has(O_CREAT | O_EXCL) : !has(O_CREAT))) return;
    const auto holds_it = [&](std::string_view device) { return is_within(place->path, device); };
    if (is_of_kind(*place, FileKind::device) && std::ranges::any_of(plain_devices, holds_it)) return;
    const bool writes = (flags & O_ACCMODE) != O_RDONLY || has(O_TRUNC);
    const bool reads = (flags & O_ACCMODE) != O_WRONLY;
    if (place->state && !has(O_TMPFILE)) {
      if (writes) add(place, Access::write);
      if (reads) add(place, Access::read);
      return;
    }
    const std::string path = has(O_TMPFILE) ? join_path(place->path, "(unnamed)") : place->path;
    add_path(path, Access::create);
    if (writes) add_path(path, Access::write);
    if (reads) add_path(path, Access::read);
  }

  void bind() {
    sockaddr_un address{};
    const size_t size = std::min<size_t>(static_cast<socklen_t>(call_.arguments[2]), sizeof address);
    if (!task_.read(call_.arguments[1], {reinterpret_cast<char*>(&address), size})) return void(fail(EFAULT));
    note_memory(call_.arguments[1], size);
    const std::string path(address.sun_path, ::strnlen(address.sun_path, sizeof address.sun_path));
    if (address.sun_family == AF_UNIX && !path.empty()) create(find(AT_FDCWD, path, Link::is_entry));
  }

  // Whoever has the new name can read and write the file through it.
  void link() {
    const Place from = first((call_.flags() & AT_SYMLINK_FOLLOW) != 0 ? Link::is_followed : Link::is_kept);
    const Place to = second();
    if (!from || !from->state || !to || to->state) return;
    add(from, Access::write);
    add(from, Access::read);
    add_path(to->path, Access::create);
    add_path(to->path, Access::write);
  }

  void rename() {
    const Place from = first(Link::is_entry);
    const Place to = second();
    if (!from || !from->state || !to || (to->state && (call_.flags() & RENAME_NOREPLACE) != 0)) return;
    move(*from, to->path);
    if (to->state && (call_.flags() & RENAME_EXCHANGE) != 0) return move(*to, from->path);
    add(to, Access::remove);
  }

  // A folder takes all that it holds along, and a file that leaves its path can be read at the new one.
  void move(const Location& from, const std::string& to) {
    add_path(from.path, Access::remove);
    add_path(to, Access::create);
    if (!is_of_kind(from, FileKind::directory)) {
      add_path(to, Access::write);
      return add_path(from.path, Access::read);
    }
    const auto folder = std::make_shared<const Fd>(
        try_open_at(from.directory->get(), from.name.empty() ? "." : from.name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW));
    if (!*folder) return void(fail(errno));
    if (from.path.size() > PATH_MAX) return void(fail(ENAMETOOLONG));  // Which also bounds this recursion.
    for (const std::string& name : list_directory(folder->get())) {
      move(Location{join_path(from.path, name), folder, name}.again(), join_path(to, name));
    }
  }

  Books& books_;
  const Call& call_;
  const Task& task_;
  Scrutiny scrutiny_;
  bool is_open_ = false;
  FileEffects effects_;
};

}  // namespace

std::span<const Trap> unrecorded_file_calls() { return unrecorded_traps; }
std::span<const std::string_view> harmless_devices() { return plain_devices; }

FileUse file_use_of(const Trap& trap, const Call& call) {
  if (trap.handler == on_execve) return FileUse::runs;
  if (trap.handler == on_open && (call.flags() & O_PATH) != 0) return FileUse::none;
  if (trap.handler == on_open && (call.flags() & (O_ACCMODE | O_CREAT | O_TRUNC)) == O_RDONLY) return FileUse::reads;
  constexpr std::array kinds{on_open,   on_openat2, on_create,     on_bind,      on_link,
                             on_rename, on_remove,  on_attributes, on_set_xattr, on_truncate};
  return std::ranges::count(kinds, trap.handler) > 0 ? FileUse::changes : FileUse::none;
}

FileEffects file_effects_of(Books& books, const Trap& trap, const Call& call, bool is_contained) {
  try {
    return Examination(books, call, is_contained).of(trap.handler);
  } catch (const SystemError& error) {  // A folder that cannot be listed is no reason to end the run.
    return {.error = error.code()};
  }
}

}  // namespace backtrail::recorder
