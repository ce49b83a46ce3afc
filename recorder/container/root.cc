#include "recorder/container/root.h"

#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "base/process.h"
#include "recorder/container/masks.h"
#include "recorder/container/mirror.h"
#include "recorder/container/mounts.h"
#include "store/file_state.h"
#include "tools/helper_program.h"

namespace backtrail::recorder {
namespace {

// Until the pivot, the working directory is the plan's scratch folder, and the new root is this folder in it.
constexpr std::string_view new_root = "root";

std::string inside(std::string_view path) { return std::string(new_root) + std::string(path); }

bool exists(const std::string& path) { return ::access(path.c_str(), F_OK) == 0; }

void make_link(const std::string& target, const std::string& path) {
  must([&] { return ::symlink(target.c_str(), path.c_str()); }, "make the link {}", path);
}

/// On disk, as the host's would be, so that what programs leave there does not fill memory.
void mount_fresh_directory(const std::string& name, mode_t mode) {
  make_directories(name);
  must([&] { return ::chmod(name.c_str(), mode); }, "set the mode of /{}", name);
  bind_mount(name, inside("/" + name), Access::writable);
}

void mount_devices() {
  mount_new("tmpfs", inside("/dev"), MS_NOSUID, "mode=755");
  for (const char* device : {"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"}) {
    // A device on a read-only mount can be written, but the host's node cannot be given another mode.
    if (exists(device)) bind_mount(device, inside(device), Access::read_only);
  }
  mount_new("devpts", inside("/dev/pts"), MS_NOSUID | MS_NOEXEC, "newinstance,ptmxmode=0666,mode=620");
  mount_new("tmpfs", inside("/dev/shm"), MS_NOSUID | MS_NODEV, "mode=1777");
  make_link("pts/ptmx", inside("/dev/ptmx"));
  make_link("/proc/self/fd", inside("/dev/fd"));
  make_link("/proc/self/fd/0", inside("/dev/stdin"));
  make_link("/proc/self/fd/1", inside("/dev/stdout"));
  make_link("/proc/self/fd/2", inside("/dev/stderr"));
}

void mount_kernel_views() {
  try {
    mount_new("proc", inside("/proc"), MS_NOSUID | MS_NODEV | MS_NOEXEC);
  } catch (const SystemError& error) {  // Refused where part of /proc is covered, as it is in another container.
    throw Error(error.what(), namespace_advice());
  }
  // These check only that the writer's uid is 0, which it is in a container that root started.
  for (const char* path : {"/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/proc/bus", "/proc/fs", "/proc/acpi"}) {
    if (exists(inside(path))) bind_mount(inside(path), inside(path), Access::read_only);
  }
  bind_mount("/sys", inside("/sys"), Access::read_only);
}

std::vector<std::string> fresh_directories() { return {"/dev", "/proc", "/run", "/sys", "/tmp"}; }

void mount_helper() {
  bind_mount(installed_helper(), inside(tools::helper_path), Access::read_only);
  make_directories(inside(tools::helper_state_path));
}

void mount_fresh_directories() {
  mount_fresh_directory("tmp", 01777);
  mount_fresh_directory("run", 0755);
  make_directories("run/lock");  // /var/lock leads here.
  must([] { return ::chmod("run/lock", 01777); }, "set the mode of /run/lock");
  mount_helper();
  mount_devices();
  mount_kernel_views();
}

std::vector<std::string> mount_host_view(const ContainerPlan& plan, Privilege privilege) {
  const std::vector<std::string> fresh = fresh_directories();
  Mirror mirror("layers", privilege);
  make_directories(inside(""));
  bind_mount(inside(""), inside(""), Access::writable);
  mirror.show("/", inside(""), fresh);
  mount_fresh_directories();

  // Some places get a view of their own: those under a fresh directory, which would be lost, and, for an ordinary
  // user, writable ones under a directory of root's, which an overlay could not copy up.
  std::vector<std::string> places = plan.setting.exposed;
  if (privilege == Privilege::own_namespace) places.emplace_back("/var/tmp");
  if (const std::string home = variable(plan.setting, "HOME"); home.starts_with('/')) places.push_back(real_path(home));
  std::ranges::sort(places);
  for (const std::string& place : places) {
    const bool lost = !exists(inside(place));
    const bool wanted = lost || (privilege == Privilege::own_namespace && ::access(place.c_str(), W_OK) == 0);
    if (!wanted || !is_directory(place) || place == "/" || std::ranges::count(fresh, place) > 0) continue;
    make_directories(inside(place));
    mirror.show(place, inside(place));
  }
  return mirror.omissions();
}

/// Adds views of the host's exposed directories to `trees`.
std::vector<std::string> mount_image_view(const ContainerPlan& plan, Privilege privilege,
                                          std::map<std::string, Fd>& trees) {
  Mirror mirror("layers", privilege);
  make_directories(inside(""));
  mirror.overlay(plan.image, inside(""));
  // Until the pivot, a link of the image's leads to the host. These are the only paths that are used before it.
  for (const std::string& path : fresh_directories()) {
    const std::optional<FileState> state = stat_file(AT_FDCWD, inside(path));
    if (state && state->kind != FileKind::directory) {
      must([&] { return ::unlink(inside(path).c_str()); }, "replace the image's {}", path);
    }
  }
  mount_fresh_directories();

  for (const std::string& place : plan.setting.exposed) {
    if (!is_directory(place) || place == "/" || is_within(place, plan.setting.workspace)) continue;
    const std::string view = fmt::format("exposed-{}", trees.size());
    make_directories(view);
    mirror.show(place, view);
    trees.try_emplace(place, clone_tree(view, Access::writable));
  }
  return mirror.omissions();
}

/// After the pivot, an image's link can still lead through /proc into a host tree that this process holds open.
bool passes_link(const std::string& path) {
  return !open_beneath(open_file("/", O_PATH).get(), path, O_PATH) && errno == ELOOP;
}

void attach(const ContainerPlan& plan, const Fd& tree, const std::string& path) {
  if (!plan.image.empty() && passes_link(path)) {
    throw Error(fmt::format("cannot mount on {}: in the image, that path goes through a symbolic link", path),
                "use another path, or another image");
  }
  attach_tree(tree, path);
}

/// Adds what an image leaves to its runtime. Where that cannot be done, the run goes without.
void furnish_image(const RunSetting& setting) {
  const std::string home = normal_path(variable(setting, "HOME"));
  for (size_t end = 1; end <= home.size() && !passes_link(home); ++end) {
    if (end == home.size() || home[end] == '/') ::mkdir(home.substr(0, end).c_str(), 0755);
  }
  ::mkdir("/etc", 0755);
  if (passes_link("/etc/hosts")) return;
  const Fd hosts = try_open_at(AT_FDCWD, "/etc/hosts", O_WRONLY | O_CREAT | O_NONBLOCK, 0644);
  const std::optional<FileState> state = hosts ? stat_file(hosts.get(), "") : std::nullopt;
  if (state && state->size == 0) {
    write_all(hosts.get(), fmt::format("127.0.0.1 localhost\n::1 localhost\n127.0.1.1 {}\n", setting.host_name));
  }
}

/// Clients look for a forwarded socket's file before they connect. Anybody may replace it, as a setup's server will.
void mark_forwarded_socket(const std::string& path) {
  if (!path.starts_with('/') || exists(path) || passes_link(path)) return;
  const std::string folder(parent_path(path));
  for (size_t end = 1; end <= folder.size(); ++end) {
    const bool is_made =
        (end == folder.size() || folder[end] == '/') && ::mkdir(folder.substr(0, end).c_str(), 0755) == 0;
    if (is_made && end == folder.size()) ::chmod(folder.c_str(), 0777);
  }
  if (::mknod(path.c_str(), S_IFSOCK, 0) == 0) ::chmod(path.c_str(), 0777);
}

/// The host's /etc/resolv.conf, which may be a link into /run.
struct ResolverFile {
  std::string path = real_path("/etc/resolv.conf");
  Fd original = try_open_at(AT_FDCWD, path, O_RDONLY);

  void copy_into(const ContainerPlan& plan) const {
    const std::string place = plan.image.empty() ? path : "/etc/resolv.conf";
    if (!original || passes_link(std::string(parent_path(place))) || (plan.image.empty() && !is_within(place, "/run")))
      return;
    make_directories(std::string(parent_path(place)));
    ::unlink(place.c_str());
    const Fd copy = try_open_at(AT_FDCWD, place, O_WRONLY | O_CREAT | O_EXCL, 0644);
    if (copy) write_all(copy.get(), read_to_end(original.get()));
  }
};

/// Where to look, before the pivot, at what a mask will cover. Empty for an image's own file at the place of one of
/// the host's credentials.
std::string masked_file(const ContainerPlan& plan, const std::string& path) {
  const RunSetting& setting = plan.setting;
  if (plan.image.empty()) return path;
  if (is_within(path, setting.workspace)) {
    return join_path(plan.workspace_source, relative_path(path, setting.workspace));
  }
  const auto shows = [&](const std::string& tree) { return is_within(path, tree); };
  if (std::ranges::any_of(setting.persisted, shows) || std::ranges::any_of(setting.exposed, shows)) return path;
  return std::ranges::count(setting.hidden, path) > 0 ? plan.image + path : "";
}

/// Puts a folder of our own, with the same entries, over one that cannot be written.
void rebuild_folder(const std::string& folder) {
  const Fd original = open_file(folder, O_RDONLY | O_DIRECTORY);
  std::map<std::string, Fd> entries;
  for (const std::string& name : list_directory(original.get())) {
    const std::string path = join_path(folder, name);
    if (exists(path)) entries[path] = clone_tree(path, Access::read_only);
  }
  mount_new("tmpfs", folder, MS_NOSUID | MS_NODEV, "mode=755");
  for (const auto& [path, tree] : entries) attach_tree(tree, path);
}

void add_file(const ContainerPlan& plan, const std::string& path, const std::string& content) {
  const std::string source = fmt::format("/run/backtrail/{}", base_name(path));
  make_directories(std::string(parent_path(source)));
  write_file(source, content);
  try {
    attach(plan, clone_tree(source, Access::read_only), path);
  } catch (const SystemError&) {  // An ordinary user's overlay cannot write in a folder of root's.
    std::string folder(parent_path(path));
    while (!exists(folder)) folder = std::string(parent_path(folder));
    rebuild_folder(folder);
    attach(plan, clone_tree(source, Access::read_only), path);
  }
  ::unlink(source.c_str());
}

void pivot() {
  must([] { return ::chdir(inside("").c_str()); }, "enter the container's root");
  must([] { return ::syscall(SYS_pivot_root, ".", "."); }, "switch to the container's root");
  must([] { return ::umount2(".", MNT_DETACH); }, "let go of the host's root");
  must([] { return ::chdir("/"); }, "enter the container's root");
}

}  // namespace

std::string installed_helper() {
  std::string path = join_path(parent_path(own_executable()), tools::helper_name);
  if (!exists(path)) throw Error(path + " is missing", "backtrail-tool must be installed beside this program");
  return path;
}

std::vector<std::string> enter_new_root(const ContainerPlan& plan, Privilege privilege) {
  if (::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0) {
    throw Error(SystemError(errno, "make mounts for the container").what(), namespace_advice());
  }
  ::umask(022);
  must([&] { return ::chdir(plan.scratch.c_str()); }, "enter {}", plan.scratch);

  const std::vector<std::string> stores = paths_to(plan.store);

  // Host trees are picked up now and attached after the pivot, when no link in a target's path can lead to the host.
  // The map's order puts parents first.
  std::map<std::string, Fd> trees;
  const std::vector<std::string> masks = masked_paths(plan.setting);
  for (const std::string& path : plan.setting.persisted) trees[path] = clone_tree(path, Access::writable);
  trees[plan.setting.workspace] = clone_tree(plan.workspace_source, Access::writable);
  std::map<std::string, Fd> covers;
  for (const std::string& path : masks) {
    const std::string file = masked_file(plan, path);
    if (!exists(file)) continue;
    const std::string cover = fmt::format("mask-{}", covers.size());
    is_directory(file) ? make_directories(cover, 0700) : write_file(cover, "", 0600);
    // In the workspace, a write that seemed to succeed would neither land nor be recorded.
    covers[path] = clone_tree(cover, is_within(path, plan.setting.workspace) ? Access::read_only : Access::writable);
  }
  std::map<std::string, Fd> exceptions;
  for (const std::string& path : plan.setting.exposed) {
    const auto hides = [&](const auto& cover) { return is_within(path, cover.first); };
    if (exists(path) && (std::ranges::any_of(covers, hides) || !is_directory(path)) &&
        !is_within(path, plan.setting.workspace)) {
      exceptions[path] = clone_tree(path, Access::read_only);
    }
  }

  std::vector<std::string> omissions =
      plan.image.empty() ? mount_host_view(plan, privilege) : mount_image_view(plan, privilege, trees);
  const ResolverFile resolver;
  pivot();
  if (!plan.image.empty()) furnish_image(plan.setting);
  if (plan.setting.network.is_open) resolver.copy_into(plan);
  std::ranges::for_each(plan.setting.network.forwarded, mark_forwarded_socket);
  for (const auto& [path, tree] : trees) attach(plan, tree, path);
  for (const auto& [path, cover] : covers) {
    if (exists(path)) attach_tree(cover, path);
  }
  for (const auto& [path, tree] : exceptions) {
    if (!exists(path) || !plan.image.empty()) attach(plan, tree, path);
  }
  for (const auto& [path, content] : plan.added_files) add_file(plan, path, content);
  for (const std::string& path : plan.read_only) {
    if (exists(path) && !passes_link(path)) bind_mount(path, path, Access::read_only);
  }
  for (const std::string& path : stores) {
    if (exists(path)) mount_new("tmpfs", path, MS_RDONLY, "mode=0");
  }
  return omissions;
}

}  // namespace backtrail::recorder
