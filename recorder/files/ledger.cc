#include "recorder/files/ledger.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <ranges>

#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "base/text.h"
#include "recorder/container/masks.h"
#include "recorder/undo/journal.h"
#include "store/agent_state.h"
#include "store/file_change.h"
#include "store/file_state.h"

namespace backtrail::recorder {
namespace {

/// Holes cost a program nothing to make, and the recorder as long to read as data.
constexpr uint64_t most_gibibytes_of_holes = 4;

bool is_too_sparse(const FileState& file) {
  constexpr uint64_t block_size = 512;
  return file.size > file.blocks * block_size + (most_gibibytes_of_holes << 30);
}

bool same_attributes(const FileState& a, const FileState& b) {
  return std::tie(a.mode, a.uid, a.gid, a.size, a.modified) == std::tie(b.mode, b.uid, b.gid, b.size, b.modified);
}

bool same_bytes(const FileState& a, const FileState& b) {
  return a.content && b.content ? a.content->digest == b.content->digest : a.size == b.size && a.modified == b.modified;
}

/// 0 if there is none. Only the inode number is compared, since an overlay shows its files on other devices.
pid_t holder_of_write_lease(const FileState& file) {
  const std::string locks = read_file("/proc/locks");
  for (const std::string_view line : split(locks, '\n')) {  // As in "1: LEASE  ACTIVE    WRITE 25 fe:00:1132 0 EOF".
    std::vector<std::string_view> words = split(line, ' ');
    std::erase(words, "");
    if (words.size() > 5 && words[1] == "LEASE" && words[3] == "WRITE" &&
        words[5].ends_with(fmt::format(":{}", file.inode))) {
      return std::stoi(std::string(words[4]));
    }
  }
  return 0;
}

/// A process's own description of the file, if it has one that reads.
Fd borrow_for_reading(pid_t pid, const FileState& file) {
  const Fd process(static_cast<int>(::syscall(SYS_pidfd_open, pid, 0)));
  const Fd table = try_open_at(AT_FDCWD, fmt::format("/proc/{}/fd", pid), O_RDONLY | O_DIRECTORY);
  for (const std::string& number : table ? list_directory(table.get()) : std::vector<std::string>()) {
    const std::optional<FileState> state = stat_file(table.get(), number, true);
    if (!state || Identity(*state) != Identity(file)) continue;
    Fd borrowed(static_cast<int>(::syscall(SYS_pidfd_getfd, process.get(), std::stoi(number), 0)));
    if (borrowed && (::fcntl(borrowed.get(), F_GETFL) & (O_WRONLY | O_PATH | O_DIRECT)) == 0) return borrowed;
  }
  errno = EBUSY;
  return {};
}

}  // namespace

FileLedger::FileLedger(RunWriter& log, int root, const RunSetting& setting, const Snapshot& snapshot)
    : log_(log),
      root_(root),
      workspace_(setting.workspace),
      excluded_(setting.excluded),
      agent_state_(setting.state),
      tree_(workspace_, snapshot) {
  for (std::string& path : masked_paths(setting)) {
    if (in_workspace(path)) masked_.push_back(std::move(path));
  }
  swept_files_ = snapshot.size();
  accounts_.reserve(snapshot.size());
  identities_.reserve(snapshot.size());
  for (const SnapshotEntry& entry : snapshot) {
    accounts_[entry.file] = {};
    identities_[Identity(entry.state)] = entry.file;
    last_object_ = std::max(last_object_, entry.file);
  }
}

void FileLedger::set_journal(ActionIndex action, undo::Journal* journal) {
  journal == nullptr ? void(journals_.erase(action)) : void(journals_[action] = journal);
}

ObjectId FileLedger::identify(const FileState& state) const {
  const auto found = identities_.find(Identity(state));
  return found != identities_.end() && state_of(found->second).kind == state.kind ? found->second : 0;
}

ObjectId FileLedger::observe(const Location& place, Author author) {
  if (is_kernel_view(place.path)) return observe_kernel_view(place);
  if (is_masked(place.path)) return 0;
  const ObjectId same = place.state ? identify(*place.state) : 0;
  const ObjectId named = place.is_descriptor && same != 0 ? same : tree_.at(place.path);
  // An overlay gives a host file a new inode when it copies it up, and a directory whenever it likes.
  const bool renumbered =
      named != 0 && place.state && !in_workspace(place.path) && state_of(named).kind == place.state->kind;
  // A sandbox within the run shows a directory at a second path too, where it was taken for another.
  const bool is_aliased = named != 0 && place.state && Identity(state_of(named)) == Identity(*place.state) &&
                          place.state->kind == FileKind::directory && state_of(named).kind == FileKind::directory;
  if (named != 0 && (named == same || renumbered || is_aliased)) {
    if (named != same) rebind(named, *place.state);
    compare(named, place, author);
    return named;
  }
  if (named != 0) enter_removal(author, place.path);
  return place.state ? observe_stranger(place, author) : 0;
}

/// Something stands where the account has nothing.
ObjectId FileLedger::observe_stranger(const Location& place, Author author) {
  const std::string above(parent_path(place.path));
  if (in_workspace(above) && tree_.at(above) == 0) {  // Observing a new directory takes in all that it holds.
    observe(locate(root_, above), author);
    return tree_.at(place.path);
  }
  const bool is_directory = place.state->kind == FileKind::directory;
  ObjectId file = is_directory ? 0 : identify(*place.state);
  if (file != 0 && place.path.empty()) return file;
  if (!in_workspace(place.path)) {
    FileState state = file != 0 ? state_of(file) : *place.state;
    if (file == 0 && state.kind == FileKind::regular && state.size <= largest_hashed_host_file) {
      if (const Fd readable = reopen_for_reading(place.pin().get())) state.content = hash_file(readable.get());
    }
    if (file == 0) file = open_account(place);
    event::FileFound found{file, place.path, std::move(state)};
    tree_.apply(found);
    if (disguise_ != nullptr) found.state = disguise_->on_found(file, found.path, found.state);
    accounts_.at(file).last_event = log_.append(author, std::move(found));
    return file;
  }
  if (file == 0) {
    file = open_account(place);
    enter_version(author,
                  {file, event::Change::created, log_.next_sequence(),
                   with_content(author, file, *place.state, place.pin().get())},
                  place.path);
  } else {
    preserve(file, place);
    compare(file, place, author);
  }
  enter_link(author, file, place.path);
  if (is_directory) observe_entries(place, author, Depth::entries);
  return file;
}

/// These have no lasting inodes and no content of their own, so they are known by path alone.
ObjectId FileLedger::observe_kernel_view(const Location& place) {
  if (!place.state) return 0;
  if (const ObjectId known = tree_.at(place.path)) return known;
  const ObjectId file = new_object();
  append({}, file, event::FileFound{file, place.path, {.kind = place.state->kind, .mode = place.state->mode}});
  return file;
}

void FileLedger::compare(ObjectId file, const Location& place, Author author) {
  const FileState& before = state_of(file);
  const FileState& now = *place.state;
  if (accounts_.at(file).being_written || looks_unchanged(before, now)) return;
  const bool ours = in_workspace(place.path);
  if (!ours && (now.kind != FileKind::regular || same_attributes(before, now))) return;

  if (now.kind == FileKind::directory) observe_entries(place, author, Depth::entries);
  FileState after = with_content(author, file, now, place.pin().get());
  const bool edited = now.kind == FileKind::regular && !same_bytes(before, after);
  enter_version(author, {file, edited ? event::Change::edited : event::Change::attributes, log_.next_sequence(),
                         std::move(after)});
}

void FileLedger::observe_entries(const Location& directory, Author author, Depth depth) {
  const auto fd = std::make_shared<Fd>(reopen_for_reading(directory.pin().get()));
  if (!*fd) return;
  std::vector<std::string> names = list_directory(fd->get());
  std::ranges::sort(names);
  if (depth == Depth::everything) swept_files_ += names.size();
  for (const FileTree::Entry& entry : tree_.children(directory.path)) {
    if (!std::ranges::binary_search(names, base_name(entry.path))) enter_removal(author, entry.path);
  }
  for (const std::string& name : names) {
    const Location place = Location{join_path(directory.path, name), fd, name}.again();
    const bool descend = observe(place, author) != 0 && depth == Depth::everything;
    if (descend && place.state->kind == FileKind::directory) observe_entries(place, author, depth);
  }
}

void FileLedger::sweep() {
  swept_files_ = 0;
  const Location top = locate(root_, workspace_);
  if (observe(top) != 0) observe_entries(top, {}, Depth::everything);
}

void FileLedger::prepare_move(Author author, const Location& directory) {
  if (!journals_.contains(author.action) || !in_workspace(directory.path)) return;
  const size_t swept = swept_files_;
  observe_entries(directory, {}, Depth::everything);
  swept_files_ = swept;
}

void FileLedger::preserve(ObjectId file, const Location& place) {
  const FileTree::File& known = *tree_.find(file);
  const bool stored = known.state.content && known.state.content->stored;
  if (stored || known.state.kind != FileKind::regular || known.names.empty() || is_excluded(file) ||
      in_workspace(known.names[0]) || is_kernel_view(known.names[0])) {
    return;
  }
  const event::FileFound found{file, known.names[0], with_content({}, file, known.state, place.pin().get())};
  tree_.apply(found);
  log_.append({}, found);
}

ObjectId FileLedger::enter_creation(Author author, const Location& place) {
  if (is_masked(place.path)) return 0;
  const ObjectId file = open_account(place);
  FileState state = *place.state;
  if (state.kind == FileKind::regular) {
    state.size = 0;
    state.content = log_.put({});
  }
  enter_version(author, {file, event::Change::created, log_.next_sequence(), std::move(state)}, place.path);
  if (!place.path.empty()) enter_link(author, file, place.path);
  return file;
}

void FileLedger::enter_truncation(Author author, ObjectId file, FileState state) {
  state.size = 0;
  state.content = log_.put({});
  enter_version(author, {file, event::Change::replaced, log_.next_sequence(), std::move(state)});
}

void FileLedger::enter_attributes(Author author, ObjectId file, const Location& place) {
  if (file == 0 || !place.state || is_kernel_view(place.path)) return;
  const FileState& before = state_of(file);
  FileState after = *place.state;
  if (after.kind == FileKind::regular) {  // Whatever a writer has added meanwhile belongs to the next version.
    after.size = before.size;
    after.content = before.content;
  }
  enter_version(author, {file, event::Change::attributes, log_.next_sequence(), std::move(after)});
}

void FileLedger::enter_link(Author author, ObjectId file, const std::string& path) {
  append(author, file, event::Linked{file, path});
}

void FileLedger::enter_removal(Author author, const std::string& path) {
  const std::vector<FileTree::Entry> entries = tree_.subtree(path);
  for (const FileTree::Entry& entry : entries | std::views::reverse) {
    append(author, entry.file, event::Unlinked{entry.file, entry.path});
  }
}

void FileLedger::enter_rename(Author author, const std::string& from, const std::string& to, bool exchanged) {
  if (!exchanged) enter_removal(author, to);
  const event::Renamed renamed{from, to, exchanged};
  apply(author, renamed);
  const Sequence sequence = log_.append(author, renamed);
  for (const std::string& end : {from, to}) {
    for (const FileTree::Entry& entry : tree_.subtree(end)) accounts_.at(entry.file).last_event = sequence;
  }
  if (in_workspace(from) == in_workspace(to)) return;
  // What has come in from outside must be known whole, with its content.
  const Location arrival = locate(root_, in_workspace(to) ? to : from);
  if (arrival.state && arrival.state->kind == FileKind::directory) observe_entries(arrival, author, Depth::everything);
}

void FileLedger::enter_restoration(Author author, ObjectId file, const Location& place,
                                   const std::optional<Content>& content) {
  const FileTree::File* known = tree_.find(file);
  const bool is_same_inode = known != nullptr && place.state && Identity(known->state) == Identity(*place.state);
  // An old inode that still has a name or a writer lives on as a file of its own.
  const bool is_free = known != nullptr && known->names.empty() && !accounts_.at(file).being_written;
  const ObjectId named = tree_.at(place.path);
  if (!place.state || (named != 0 && named != file) || (!is_same_inode && !is_free))
    return void(observe(place, author));

  FileState state = *place.state;
  state.content = content;
  const bool is_rewritten = !same_content(known->state, state);
  if (named == file && !is_rewritten && looks_unchanged(known->state, state)) return;
  if (named == 0) enter_link(author, file, place.path);
  enter_version(author, {file, is_rewritten ? event::Change::replaced : event::Change::attributes, log_.next_sequence(),
                         std::move(state)});
}

FileState FileLedger::with_content(Author author, ObjectId file, FileState state, int pinned) {
  if (state.kind != FileKind::regular) return state;
  if (is_too_sparse(state)) {
    const std::string detail =
        fmt::format("a changed file has over {} GiB of holes, and is not read", most_gibibytes_of_holes);
    log_.append(author, event::Gap{.kind = "unreadable-file", .detail = detail, .hides_flows = false});
    state.content.reset();
    return state;
  }
  const pid_t lessee = has_leases_ ? holder_of_write_lease(state) : 0;
  if (const Fd readable = lessee != 0 ? borrow_for_reading(lessee, state) : reopen_for_reading(pinned)) {
    state.content = is_excluded(file) ? hash_file(readable.get()) : log_.put_file(readable.get());
    state.size = state.content->size;
  } else {
    const SystemError error(errno, "read a changed file");
    log_.append(author, event::Gap{.kind = "unreadable-file", .detail = error.what(), .hides_flows = false});
    state.content.reset();
  }
  return state;
}

void FileLedger::enter_version(Author author, event::FileChanged version, const std::string& new_path) {
  const ObjectId file = version.file;
  rebind(file, version.state);
  apply(author, version);
  if (disguise_ != nullptr) {
    version.state = disguise_->on_changed(author, file, new_path.empty() ? name_of(file) : new_path, version.state);
  }
  accounts_.at(file).changed = true;
  accounts_.at(file).last_event = log_.append(author, std::move(version));
}

void FileLedger::enter_stamp(Author author, ObjectId file, const FileState& state) {
  log_.append(author,
              event::Stamped{file, false,
                             disguise_ != nullptr ? disguise_->on_changed(author, file, name_of(file), state) : state});
}

void FileLedger::note_reading(Author author, ObjectId file, const Location& place) {
  Account& account = accounts_.at(file);
  if (!account.changed && !in_workspace(place.path)) return;
  const FileState& state = *place.state;
  constexpr Nanoseconds one_day = 86'400 * one_second;  // This is the kernel's `relatime` rule.
  const bool stale = state.accessed <= std::max(state.modified, state.changed) || state.accessed < now() - one_day;
  if (stale && disguise_ == nullptr) stale_reads_[author.process].emplace_back(file, state.accessed);

  if (state.kind != FileKind::directory || account.listed == account.last_event) return;
  const Fd directory = reopen_for_reading(place.pin().get());
  if (!directory) return;
  std::vector<std::string> names = list_directory(directory.get(), Dots::keep);
  if (disguise_ != nullptr) disguise_->on_listed(author, file, name_of(file), names);
  std::string bytes;
  for (const std::string& name : names) (bytes += name) += '\0';
  log_.append(author, event::Listed{file, log_.put(bytes)});
  account.listed = account.last_event;
}

void FileLedger::note_exit(Author author) {
  const auto reads = stale_reads_.extract(author.process);
  if (!reads) return;
  for (const auto& [file, accessed] : reads.mapped()) {
    const std::string path = name_of(file);
    const auto state = path.empty() ? std::nullopt : stat_file(open_beneath(root_, path, O_PATH).get(), "");
    if (state && state->accessed != accessed)
      log_.append(author, event::Stamped{file, true, {.accessed = state->accessed}});
  }
}

std::string FileLedger::name_of(ObjectId file) const {
  const std::vector<std::string>& names = tree_.find(file)->names;
  return names.empty() ? "" : names[0];
}

bool FileLedger::in_workspace(std::string_view path) const { return is_within(path, workspace_); }

bool FileLedger::is_excluded(ObjectId file) const {
  if (excluded_.empty() && agent_state_.empty()) return false;
  const FileTree::File* known = tree_.find(file);
  if (known == nullptr || known->names.empty()) return accounts_.at(file).excluded;
  return std::ranges::all_of(known->names, [&](const std::string& name) { return is_only_hashed(name); });
}

bool FileLedger::is_only_hashed(std::string_view path) const {
  // Claude Code's commands begin by reading their shell's functions from there, so no replay could do without them.
  if (is_agent_state(agent_state_, path)) return base_name(parent_path(path)) != "shell-snapshots";
  return in_workspace(path) && backtrail::is_excluded(excluded_, relative_path(path, workspace_));
}

bool FileLedger::is_masked(std::string_view path) const {
  return std::ranges::any_of(masked_, [&](const std::string& mask) { return is_within(path, mask); });
}

ObjectId FileLedger::open_account(const Location& place) {
  const ObjectId file = new_object();
  accounts_[file].excluded = is_only_hashed(place.path);
  rebind(file, *place.state);
  return file;
}

void FileLedger::rebind(ObjectId file, const FileState& state) { identities_[Identity(state)] = file; }

void FileLedger::apply(Author author, const EventBody& body) {
  const auto journal = journals_.find(author.action);
  journal == journals_.end() ? tree_.apply(body) : journal->second->apply(tree_, body);
}

void FileLedger::append(Author author, ObjectId file, EventBody body) {
  apply(author, body);
  accounts_[file].last_event = log_.append(author, std::move(body));
}

}  // namespace backtrail::recorder
