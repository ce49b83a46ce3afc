// Squaring a process's holds with its descriptor table.
#include <sys/stat.h>

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "recorder/files/flows.h"
#include "recorder/files/resolver.h"
#include "recorder/tracer/gaps.h"
#include "store/file_state.h"

namespace backtrail::recorder {
namespace {

bool same_inode(const FileState& a, const FileState& b) { return a.inode == b.inode && a.device == b.device; }

bool same_ways(const OpenMode& a, const OpenMode& b) { return a.reads == b.reads && a.writes == b.writes; }

}  // namespace

// The usual case costs one stat a hold. Only when a descriptor has moved or gone is the whole table read.
// Descriptors are looked at before counters, so that nothing is written between the last credit and the release.
void FlowTracker::verify(Holdings& holdings, Motion motion) {
  const Task& task = holdings.process->witness->task;
  const auto in_place = [&](const Hold& hold) {
    if (hold.is_memory) return true;
    if (hold.fd < 0) return hold.may_be_mapped() && task.maps_inode(hold.state.inode);
    const std::optional<FileState> state = stat_file(task.directory()->get(), fmt::format("fd/{}", hold.fd), true);
    return state && same_inode(*state, hold.state);
  };
  std::ranges::all_of(holdings.holds, in_place) ? credit(holdings, motion) : reconcile(holdings, motion);
  // A reader needs watching only while somebody writes.
  release_if(holdings, [&](const Hold& hold) { return hold.file != 0 && !written_.has_writers(hold.file); });
}

void FlowTracker::reconcile(Holdings& holdings, Motion motion) {
  Process& process = *holdings.process;
  std::vector<Descriptor> table = list_descriptors(process);
  const auto descriptor_of = [&](const Hold& hold) {
    return std::ranges::find_if(table, [&](const Descriptor& descriptor) {
      return same_inode(descriptor.state, hold.state) && same_ways(descriptor.mode, hold.mode);
    });
  };
  // A thread that is running can move a descriptor from ahead of the reading to behind it. It cannot do so twice.
  const auto is_missing = [&](const Hold& hold) { return !hold.is_memory && descriptor_of(hold) == table.end(); };
  if ((motion == Motion::running || process.ever_threaded) && std::ranges::any_of(holdings.holds, is_missing)) {
    for (Descriptor& descriptor : list_descriptors(process)) table.push_back(std::move(descriptor));
  }
  for (Hold& hold : holdings.holds) {
    const auto descriptor = descriptor_of(hold);
    hold.fd = descriptor == table.end() ? -1 : descriptor->number;
  }
  credit(holdings, motion);
  release_if(holdings, [&](const Hold& hold) {
    return hold.fd < 0 && !hold.is_memory &&
           !(hold.may_be_mapped() && process.witness->task.maps_inode(hold.state.inode));
  });

  holdings.open_files.clear();
  for (const Descriptor& descriptor : table) {
    const auto is_it = [&](const Hold& hold) {
      return same_inode(descriptor.state, hold.state) && same_ways(descriptor.mode, hold.mode);
    };
    if (std::ranges::none_of(holdings.holds, is_it)) adopt(holdings, descriptor);
    const ObjectId file = descriptor.state.kind == FileKind::regular ? ledger_.identify(descriptor.state) : 0;
    if (holdings.read_files.contains(file)) holdings.open_files.push_back(file);
  }
}

std::vector<FlowTracker::Descriptor> FlowTracker::list_descriptors(Process& process) {
  std::vector<Descriptor> table;
  const Task& task = process.witness->task;
  const Fd directory = try_open_at(task.directory()->get(), "fd", O_RDONLY | O_DIRECTORY);
  if (!directory) {
    // A dying process's table is closed to us as well, but there is nothing left in it.
    if (errno == EACCES && !task.entry("cmdline").empty()) {
      log_gap(log_, process, "unreadable-process", "it has made itself undumpable, which hides its descriptors");
    }
    return table;
  }
  for (const std::string& name : list_directory(directory.get())) {
    std::optional<FileState> state = stat_file(directory.get(), name, true);
    struct stat link{};  // The link's own permission bits are the mode of the open.
    if (!state || state->kind == FileKind::directory ||
        ::fstatat(directory.get(), name.c_str(), &link, AT_SYMLINK_NOFOLLOW) != 0) {
      continue;
    }
    const OpenMode mode{.reads = (link.st_mode & S_IRUSR) != 0, .writes = (link.st_mode & S_IWUSR) != 0};
    if (mode.reads || mode.writes) table.push_back({std::stoi(name), std::move(*state), mode});
  }
  return table;
}

void FlowTracker::adopt(Holdings& holdings, const Descriptor& descriptor) {
  Process& process = *holdings.process;
  const auto& [fd, state, mode] = descriptor;
  if (state.kind == FileKind::socket) return hold_socket(process, fd);
  if (state.kind == FileKind::fifo) {
    return hold_channel(process, fd, state, endpoint_on(channels_.pipe(state, ledger_.identify(state)), mode));
  }
  const Location place = Resolver::behind(process.witness->task, fd);
  if (!place.state || !same_inode(*place.state, state) || is_kernel_view(place.path)) return;
  if (state.kind == FileKind::device) {
    if (is_terminal(place)) hold_channel(process, fd, state, channels_.terminal(process.author.action, state, mode));
    return;
  }
  // Some of the kernel's own objects, such as a pidfd, pass for nameless regular files.
  const ObjectId file = place.path.empty() ? ledger_.identify(state) : ledger_.observe(place);
  if (file != 0) hold_file(process, fd, file, place, mode);
}

const Process* FlowTracker::holder_of(const Endpoint& endpoint, const Process& except) {
  const auto is_it = [&](const Hold& hold) { return hold.endpoint.get() == &endpoint; };
  for (auto& [id, held] : processes_) {
    if (held.process == &except || std::ranges::none_of(held.holds, is_it)) continue;
    verify(held, Motion::running);
    if (std::ranges::any_of(held.holds, is_it)) return held.process;
  }
  return nullptr;
}

void FlowTracker::verify_all() {
  for (auto& [id, held] : processes_) verify(held, Motion::running);
}

void FlowTracker::add_reaches(Process& process, const Hold& hold, OpenMode ways, std::vector<Reach>& reaches) {
  if (hold.file != 0) {
    if (ways.reads) reaches.push_back({&process, process.author, {hold.file}});
    if (ways.writes) reaches.push_back({&process, hold.author, {hold.file}, true});
    return;
  }
  const auto& [source, sink] = *hold.endpoint;
  const bool is_counted = !hold.is_memory && hold.state.kind != FileKind::socket;
  if (ways.reads && source) reaches.push_back({&process, process.author, {.channel = source}, false, is_counted});
  if (ways.writes && sink) reaches.push_back({&process, process.author, {.channel = sink}, true});
}

std::vector<Reach> FlowTracker::reaches() const {
  std::vector<Reach> all;
  for (const auto& [id, held] : processes_) {
    for (const Hold& hold : held.holds) add_reaches(*held.process, hold, hold.mode, all);
  }
  return all;
}

bool FlowTracker::may_have_read(Process& process) {
  const Holdings& held = holdings(process);
  const std::optional<Traffic> traffic = process.ever_threaded ? std::nullopt : process.witness->task.traffic();
  return !traffic || !held.traffic || held.uncounted || traffic->read != held.traffic->read;
}

// Whoever still has the file open for reading, as `tail -f` does, or mapped, will see what is written from now on.
void FlowTracker::wake_readers(ObjectId file) {
  for (auto& [id, held] : processes_) {
    const auto is_it = [&](const Hold& hold) { return hold.file == file && hold.mode.reads; };
    if (!held.may_map(file) || std::ranges::any_of(held.holds, is_it)) continue;
    const FileState state = written_.look(file);
    const std::vector<Descriptor> table =
        held.read_files.contains(file) ? list_descriptors(*held.process) : std::vector<Descriptor>();
    const auto open = std::ranges::find_if(table, [&](const Descriptor& descriptor) {
      return !descriptor.mode.writes && same_inode(descriptor.state, state);
    });
    const bool mapped = std::ranges::count(held.mapped_files, file) > 0;
    if (open == table.end() && !mapped && !held.process->witness->task.maps_inode(state.inode)) continue;
    add(held, {.fd = open == table.end() ? -1 : open->number,
               .state = state,
               .file = file,
               .mode = {.reads = true},
               .mapped = mapped});
  }
}

}  // namespace backtrail::recorder
