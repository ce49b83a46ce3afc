// Taking holds, crediting them and logging their flows. descriptors.cc checks which of them are still there.
#include "recorder/files/flows.h"

#include <algorithm>

#include "base/error.h"
#include "base/path.h"
#include "recorder/files/resolver.h"
#include "recorder/tracer/gaps.h"
#include "store/file_state.h"

namespace backtrail::recorder {
namespace {

/// A server with hundreds of connections is checked at fewer of its opens, so that each costs this many holds at most.
constexpr size_t holds_checked_per_open = 32;

bool is_action_stream(const Endpoint& endpoint) {
  const Channel* channel = endpoint.sink ? endpoint.sink.get() : endpoint.source.get();
  return channel != nullptr && channel->kind >= event::ChannelKind::action_input;
}

}  // namespace

void FlowTracker::start(Process& process, Process* parent) {
  Holdings& child = processes_[process.author.process];
  child.process = &process;
  child.action = process.author.action;
  child.traffic = Traffic{};
  if (parent == nullptr) return reconcile(child, Motion::stopped);
  const Holdings& inherited = holdings(*parent);
  for (Hold hold : inherited.holds) {
    hold.author = process.author;
    hold.read = hold.written = std::nullopt;
    hold.checked = moment();
    if (hold.file != 0 && hold.mode.writes) written_.add_writer(hold.file, process.author, true, [] { return Fd(); });
    child.holds.push_back(std::move(hold));
  }
  if (observer_ != nullptr) observer_->on_copy(*parent, process);
  for (const std::shared_ptr<FileSet>& files : inherited.mappable) {
    if (!files->empty()) child.mappable.insert(child.mappable.end() - 1, files);
  }
  child.mapped_files = inherited.mapped_files;
  for (const auto& files : {inherited.open_files, inherited.mapped_files}) {
    for (const ObjectId file : files) child.read_files.emplace(file, inherited.read_files.at(file));
  }
}

void FlowTracker::end_program(Process& process) {
  Holdings& held = holdings(process);
  if (process.ever_threaded || !process.witness->attached) credit(held, Motion::stopped);  // It ran on since the call.
  flush(held);
  release_if(held, [](const Hold& hold) { return hold.is_memory; });
  for (Hold& hold : held.holds) {
    hold.mapped = false;
    hold.checked = log_.next_sequence();
  }
  held.read_files.clear();
  held.open_files.clear();
  held.mapped_files.clear();
  held.mappable = {std::make_shared<FileSet>()};
  held.traffic = process.witness->task.traffic();  // The kernel's reading of the program counts too.
  held.uncounted = false;
}

void FlowTracker::exit(Process& process) {
  Holdings& held = holdings(process);
  credit(held, Motion::stopped);
  flush(held);
  release_if(held, [](const Hold&) { return true; });
  processes_.erase(process.author.process);
  if (observer_ != nullptr) observer_->on_exit(process);
}

void FlowTracker::reassign(Process& process, ActionIndex action) {
  Holdings& held = holdings(process);
  verify(held, Motion::running);
  flush(held);
  const Author successor{action, process.author.process};
  for (Hold& hold : held.holds) {
    if (hold.author.action != held.action) continue;
    if (hold.file != 0 && hold.mode.writes && action != held.action) {
      written_.capture(hold.file);
      written_.replace_writer(hold.file, hold.author, successor);
    }
    hold.author = successor;
  }
  for (Hold& hold : held.holds) {
    if (hold.author == successor) hold.checked = log_.next_sequence();
  }
  held.action = action;
}

void FlowTracker::let_go(Process& process) {
  checkpoint(process);
  release_if(holdings(process), [](const Hold&) { return true; });
}

void FlowTracker::lend(ObjectId file) {
  for (Holdings* writer : writers_of(file)) {
    for (Hold& hold : writer->holds) hold.is_lent = hold.is_lent || (hold.file == file && writer->process->is_resident);
  }
}

void FlowTracker::checkpoint(Process& process) { verify(holdings(process), Motion::stopped); }

void FlowTracker::checkpoint_if_useful(Process& process) {
  Holdings& held = holdings(process);
  const size_t count = std::ranges::count_if(
      held.holds, [](const Hold& hold) { return !hold.endpoint || !is_action_stream(*hold.endpoint); });
  if (count == 0 || held.skipped_checkpoints++ < count / holds_checked_per_open) return;
  held.skipped_checkpoints = 0;
  checkpoint(process);
}

void FlowTracker::rescan(Process& process) { reconcile(holdings(process), Motion::stopped); }

void FlowTracker::read(Process& process, ObjectId file, event::Direction direction) {
  if (observer_ != nullptr) observer_->on_moves({{&process, process.author, {file}}});
  Holdings& held = holdings(process);
  const auto [known, is_new] = held.read_files.try_emplace(file);
  if (is_new) held.mappable.back()->insert(file);
  const bool is_repeat = !is_new && known->second > ledger_.last_event(file) && !written_.contains(file);
  if (is_repeat && !process.is_resident) return;  // A resident may be reading it for another call.
  const Sequence sequence = log_.next_sequence();
  known->second = log_.append(process.author, event::Flow{file, direction, sequence, sequence});
}

void FlowTracker::inspect(Process& process, pid_t subject, const std::string& path) {
  for (const auto& [id, held] : processes_) {
    const std::vector<Thread*>& threads = held.process->threads;
    if (held.process == &process || std::ranges::find(threads, subject, &Thread::inner_id) == threads.end()) continue;
    if (observer_ != nullptr) observer_->on_copy(*held.process, process);
    Channel view{.name = path};
    const ObjectId channel = channels_.announce(process.author, view);
    const Sequence instant = moment();
    log_.append(held.process->author, event::Flow{channel, event::Direction::write, instant, instant});
    log_.append(process.author, event::Flow{channel, event::Direction::read, instant, moment()});
  }
}

void FlowTracker::hold_file(Process& process, int fd, ObjectId file, const Location& place, OpenMode mode) {
  if (mode.writes) {
    if (observer_ != nullptr) observer_->on_writer(file, place.state->size == 0);
    const bool first = !written_.has_writers(file);
    written_.add_writer(file, process.author, mode.appends, [&] { return place.pin(); });
    if (first) wake_readers(file);
  }
  if (mode.reads) read(process, file);
  if (!written_.has_writers(file)) return;
  add(holdings(process), {.fd = fd, .state = *place.state, .file = file, .mode = mode, .presumed_busy = fd < 0});
}

void FlowTracker::hold_channel(Process& process, int fd, const FileState& state, std::shared_ptr<Endpoint> endpoint) {
  const OpenMode mode{.reads = state.kind == FileKind::socket || endpoint->source,
                      .writes = state.kind == FileKind::socket || endpoint->sink};
  add(holdings(process), {.fd = fd, .state = state, .endpoint = std::move(endpoint), .mode = mode});
}

void FlowTracker::hold_socket(Process& process, int fd) {
  const std::shared_ptr<Socket> socket = sockets_.at(process.witness->task, fd);
  if (!socket || socket->protocol == Protocol::kernel) return;
  if (socket->protocol == Protocol::other) {
    return log_gap(log_, process, "socket",
                   "a socket that is not TCP, UDP or Unix, or is in another network namespace");
  }
  const auto is_it = [&](const Hold& hold) { return hold.endpoint == socket; };
  const std::optional<FileState> state = Resolver::behind(process.witness->task, fd).state;
  if (state && std::ranges::none_of(holdings(process).holds, is_it)) hold_channel(process, fd, *state, socket);
}

void FlowTracker::hold_memory(Process& process, const std::shared_ptr<Channel>& channel) {
  add(holdings(process), {.endpoint = endpoint_on(channel, {.reads = true, .writes = true}),
                          .mode = {.reads = true, .writes = true},
                          .is_memory = true});
}

void FlowTracker::mark_mapped(Process& process, int fd) {
  const std::optional<FileState> state =
      stat_file(process.witness->task.directory()->get(), fmt::format("fd/{}", fd), true);
  const ObjectId file = state ? ledger_.identify(*state) : 0;
  if (file == 0) return;
  Holdings& held = holdings(process);
  for (Hold& hold : held.holds) hold.mapped = hold.mapped || hold.file == file;
  if (held.read_files.contains(file) && std::ranges::count(held.mapped_files, file) == 0)
    held.mapped_files.push_back(file);
}

bool FlowTracker::Holdings::may_map(ObjectId file) const {
  return std::ranges::any_of(mappable, [&](const std::shared_ptr<FileSet>& files) { return files->contains(file); });
}

bool FlowTracker::has_exposed_memory(const Process& process) {
  const Holdings& held = holdings(process);
  return std::ranges::any_of(held.holds, &Hold::is_memory) ||
         written_.any_of([&](ObjectId file) { return held.may_map(file); });
}

void FlowTracker::send(Process& process, const std::shared_ptr<Channel>& inbox) {
  if (observer_ != nullptr) observer_->on_moves({{&process, process.author, {.channel = inbox}, true}});
  holdings(process).datagrams.try_emplace(inbox, Span{moment(), 0}).first->second.until = moment();
}

void FlowTracker::notice_closes(ObjectId file) {
  for (Holdings* writer : writers_of(file)) verify(*writer, Motion::running);
  if (!written_.has_writers(file)) written_.capture(file);
}

void FlowTracker::notice_closes(const std::shared_ptr<Channel>& channel) {
  const auto is_it = [&](const Hold& hold) {
    return hold.endpoint && (hold.endpoint->source == channel || hold.endpoint->sink == channel);
  };
  for (auto& [id, held] : processes_) {
    if (std::ranges::any_of(held.holds, is_it)) verify(held, Motion::running);
  }
}

void FlowTracker::prepare_write(ObjectId file, ActionIndex action) {
  for (Holdings* writer : writers_of(file)) verify(*writer, Motion::running);
  const ActionIndex pending = written_.pending_action(file);
  if (pending != 0 && pending != action) cut(file);
}

void FlowTracker::cut(ObjectId file) {
  for (Holdings* writer : writers_of(file)) {
    verify(*writer, Motion::running);
    for (Hold& hold : writer->holds) {
      if (hold.file == file) flush(hold);
    }
  }
  written_.capture(file);
}

void FlowTracker::cut_within(const std::string& directory) {
  const auto inside = [&](const std::string& name) { return is_within(name, directory); };
  for (const ObjectId file : written_.all()) {
    if (std::ranges::any_of(ledger_.tree().find(file)->names, inside)) cut(file);
  }
}

void FlowTracker::settle() {
  verify_all();
  for (auto& [id, held] : processes_) flush(held);
  for (const ObjectId file : written_.all()) written_.capture(file);
  if (observer_ != nullptr) observer_->on_settled();
}

void FlowTracker::credit(Holdings& holdings, Motion motion) {
  const Process& process = *holdings.process;
  const std::optional<Traffic> traffic = process.ever_threaded ? std::nullopt : process.witness->task.traffic();
  const bool counted = traffic && holdings.traffic && !holdings.uncounted;
  const bool has_read = !counted || traffic->read != holdings.traffic->read;
  const bool has_written = !counted || traffic->written != holdings.traffic->written;
  holdings.traffic = traffic;

  const Nanoseconds time = now();
  std::vector<Reach> moves;
  for (Hold& hold : holdings.holds) {
    const Sequence until = std::max(hold.checked, moment());
    const FileState seen = hold.file != 0 && hold.mode.writes ? written_.look(hold.file) : hold.state;
    // Reading a mapped file, and send and recv, move no counter.
    const bool silent = hold.is_memory || hold.state.kind == FileKind::socket;
    const bool read = hold.file != 0 ? hold.mode.reads : hold.endpoint->source && (has_read || silent);
    const bool is_others =
        hold.is_lent && hold.mode.writes && written_.is_explained_without(hold.file, hold.author, seen);
    const bool wrote = hold.file != 0 ? hold.mode.writes && !is_others && may_have_written(hold, seen, has_written)
                                      : hold.endpoint->sink && (has_written || silent);
    // A write that is blocked half-way has moved no counter, and its reader may have the first half.
    if (observer_ != nullptr) add_reaches(*holdings.process, hold, {read, wrote || hold.file == 0}, moves);
    if (read) hold.read = {hold.read ? hold.read->since : hold.checked, until};
    if (wrote) {
      const Sequence since =
          hold.file != 0 ? written_.credit(hold.file, hold.author, hold.checked, seen) : hold.checked;
      hold.written = {hold.written ? hold.written->since : since, std::max(since, until)};
    }
    // A call is counted when it returns, so a running thread may be in the middle of one that has already had effect.
    if (motion == Motion::running && !wrote) continue;
    hold.checked = until;
    hold.state = seen;
    hold.looked = time;
    hold.presumed_busy = false;
  }
  if (observer_ != nullptr) observer_->on_moves(moves);
}

bool FlowTracker::may_have_written(const Hold& hold, const FileState& seen, bool process_wrote) {
  if (hold.mapped || hold.presumed_busy) return true;
  // Only an overwrite in place, within one tick of the file system's clock, can leave size and times as they were.
  const bool could_hide = !hold.mode.appends && seen.size > 0 && is_racy(hold.state, hold.looked);
  return process_wrote && (could_hide || !looks_unchanged(hold.state, seen));
}

void FlowTracker::add(Holdings& holdings, Hold hold) {
  // A write cannot have reached a reader whose open was the last event.
  hold.checked = hold.file != 0 && hold.mode.writes ? log_.next_sequence() : moment();
  hold.looked = now();
  hold.author = holdings.process->author;
  if (hold.file == 0 || !hold.mode.writes) hold.author.action = holdings.action;
  holdings.holds.push_back(std::move(hold));
  if (observer_ != nullptr) observer_->on_hold(*holdings.process);
}

void FlowTracker::flush(Hold& hold) {
  const Author author = hold.author;
  if (const std::optional<Span> span = std::exchange(hold.read, std::nullopt)) {
    const ObjectId object = hold.file != 0 ? hold.file : channels_.announce(author, *hold.endpoint->source);
    log_.append(author, event::Flow{object, event::Direction::read, span->since, span->until});
  }
  if (const std::optional<Span> span = std::exchange(hold.written, std::nullopt)) {
    const ObjectId object = hold.file != 0 ? hold.file : channels_.announce(author, *hold.endpoint->sink);
    log_.append(author, event::Flow{object, event::Direction::write, span->since, span->until});
  }
}

void FlowTracker::flush(Holdings& holdings) {
  for (Hold& hold : holdings.holds) flush(hold);
  const Author author = holdings.process->author;
  for (const auto& [inbox, span] : std::exchange(holdings.datagrams, {})) {
    log_.append(author,
                event::Flow{channels_.announce(author, *inbox), event::Direction::write, span.since, span.until});
  }
}

void FlowTracker::release_if(Holdings& holdings, const std::function<bool(const Hold&)>& is_gone) {
  std::vector<std::pair<ObjectId, Author>> closed;
  for (auto hold = holdings.holds.begin(); hold != holdings.holds.end();) {
    if (!is_gone(*hold)) {
      ++hold;
      continue;
    }
    flush(*hold);
    if (hold->file != 0 && hold->mode.writes) closed.emplace_back(hold->file, hold->author);
    hold = holdings.holds.erase(hold);
  }
  for (const auto& [file, writer] : closed) written_.remove_writer(file, writer);
}

std::vector<FlowTracker::Holdings*> FlowTracker::writers_of(ObjectId file) {
  std::vector<Holdings*> writers;
  if (!written_.has_writers(file)) return writers;
  const auto writes_it = [&](const Hold& hold) { return hold.file == file && hold.mode.writes; };
  for (auto& [id, held] : processes_) {
    if (std::ranges::any_of(held.holds, writes_it)) writers.push_back(&held);
  }
  return writers;
}

}  // namespace backtrail::recorder
