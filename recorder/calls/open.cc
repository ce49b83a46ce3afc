// Calls that give a process a descriptor for a file.
#include <linux/openat2.h>
#include <sys/stat.h>

#include "recorder/calls/handlers.h"
#include "recorder/tracer/gaps.h"

namespace backtrail::recorder {
namespace {

/// What was known before the call ran.
struct Opening {
  int flags = 0;
  std::optional<Location> place;
  ObjectId file = 0;
  std::shared_ptr<Channel> fifo;  ///< Claimed in advance: the other end may come and go before this open returns.
  bool can_be_raced = false;

  bool has(int wanted) const { return (flags & wanted) == wanted; }
  OpenMode mode() const {
    const int access = flags & O_ACCMODE;
    return {.reads = access == O_RDONLY || access == O_RDWR,
            .writes = access == O_WRONLY || access == O_RDWR,
            .appends = has(O_APPEND) && !has(O_TRUNC) && file != 0};
  }
  bool may_change_something() const { return mode().writes || has(O_TRUNC) || has(O_CREAT); }
};

/// Whether the descriptor leads elsewhere than the path did. Either may have been swapped, so neither is proof.
bool is_at_odds(const Opening& opening, const Location& opened) {
  if (!opening.can_be_raced || !opening.place || opening.has(O_TMPFILE)) return false;
  if (opened.path == opening.place->path || (is_kernel_view(opened.path) && is_kernel_view(opening.place->path)))
    return false;
  const std::optional<FileState> named = opening.place->again().state;
  return !named || Identity(*named) != Identity(*opened.state);
}

/// The file that the open gave. The descriptor is the evidence: another thread may have swapped the path.
ObjectId opened_file(Books& books, Process& process, const Opening& opening, Location& place) {
  const bool is_as_foreseen = opening.place && (place.path == opening.place->path || place.path.empty());
  const ObjectId known = books.files.identify(*place.state);
  const bool is_named = known != 0 && !books.files.tree().find(known)->names.empty();
  const bool was_absent = is_as_foreseen && !opening.place->state;
  if (opening.has(O_TMPFILE) || (opening.has(O_CREAT) && was_absent && !is_named)) {
    if (was_absent) place.path = opening.place->path;
    const ObjectId file = books.files.enter_creation(process.author, place);
    if (was_absent) touch_directory(books, process.author, *opening.place);
    return file;
  }
  ObjectId file = known;
  if (is_as_foreseen && opening.file != 0 && (known == 0 || known == opening.file)) {
    books.files.rebind(file = opening.file, *place.state);
  } else {
    file = books.files.observe(place, opening.may_change_something() ? process.author : Author{});
    books.flows.notice_closes(file);
  }
  if (file != 0 && opening.has(O_TRUNC) && place.state->kind == FileKind::regular) {
    books.files.enter_truncation(process.author, file, *place.state);
  }
  return file;
}

void finish_open(Books& books, Thread& thread, const Opening& opening, CallResult result) {
  if (failed(result) || (!result && (!opening.place || opening.has(O_TMPFILE)))) return;
  Process& process = thread.process;
  const int fd = static_cast<int>(result.value_or(-1));
  Location place = result ? Resolver::behind(thread.task, fd) : opening.place->again();
  if (!place.state) {
    if (result && thread.task.exists()) {
      log_gap(books.log, process, "unreadable-process",
              "it opened a file through a descriptor that cannot be inspected");
    }
    return;
  }
  if (is_at_odds(opening, place)) log_race(books, process);
  const FileState& state = *place.state;
  if (state.kind == FileKind::fifo) {
    const auto channel = opening.fifo ? opening.fifo : books.channels.pipe(state, books.files.identify(state));
    return books.flows.hold_channel(process, fd, state, endpoint_on(channel, opening.mode()));
  }
  if (opening.mode().reads && is_input_file(place.path) && !process.is_resident) process.is_stepped = true;
  if (state.kind == FileKind::device) {
    if (is_terminal(place))
      books.flows.hold_channel(process, fd, state,
                               books.channels.terminal(process.author.action, state, opening.mode()));
    return;
  }
  if (is_kernel_view(place.path)) {
    if (opening.place && is_kernel_view(opening.place->path)) place.path = opening.place->path;  // Keeps "self".
    check_kernel_view(books, process, place.path, opening.mode().writes);
    if (opening.mode().reads) books.flows.read(process, books.files.observe(place));
    return;
  }
  if (const ObjectId file = opened_file(books, process, opening, place)) {
    if (opening.mode().reads) books.files.note_reading(process.author, file, place);
    books.flows.hold_file(process, fd, file, place, opening.mode());
  }
}

/// Whether the outcome of a read-only open is plain from the path, so that a second stop can be saved.
bool is_foreseeable(Books& books, const Opening& opening) {
  if (opening.can_be_raced || !opening.place || opening.may_change_something()) return false;
  const std::optional<FileState>& state = opening.place->state;
  if (!state) return true;
  if (is_input_file(opening.place->path)) return false;
  const bool plain =
      state->kind == FileKind::directory || (state->kind == FileKind::regular && !opening.has(O_DIRECTORY));
  return plain && (state->mode & S_IROTH) != 0 && opening.file != 0 && !books.flows.is_being_written(opening.file);
}

std::optional<Reply> give_stand_in(Books& books, const Call& call, const std::string& path, const Opening& opening) {
  if (opening.may_change_something()) return std::nullopt;
  for (StandIn* stand_in : books.stand_ins) {
    Fd file = stand_in->offer(call, path, opening.place, opening.flags);
    if (!file) continue;
    if (const ObjectId real = opening.place ? books.files.observe(*opening.place) : 0) {
      books.flows.checkpoint_if_useful(call.process());
      books.flows.read(call.process(), real);
    }
    return Reply::give(std::move(file), opening.flags);
  }
  return std::nullopt;
}

Reply begin_open(Books& books, const Call& call, int flags, bool resolves_plainly) {
  if ((flags & O_PATH) != 0) return Reply::proceed();  // Such a descriptor cannot be read or written.
  Opening opening{.flags = flags, .can_be_raced = can_be_raced(books, call)};
  Process& process = call.process();
  const Task& task = call.thread.task;
  if (const auto path = resolves_plainly ? task.read_path(call.arguments.at(call.signature.path)) : std::nullopt) {
    const auto final_link =
        opening.has(O_NOFOLLOW) || opening.has(O_CREAT | O_EXCL) ? FinalLink::keep : FinalLink::follow;
    errno = ENOENT;
    if (!path->empty()) {
      opening.place = call.thread.attached ? books.resolver.glance(task, call.fd(), *path, final_link)
                                           : books.resolver.resolve(task, call.fd(), *path, final_link);
    }
    const bool leads_nowhere = !opening.place && errno == ENOENT;
    if (std::optional<Reply> reply = give_stand_in(books, call, *path, opening)) return std::move(*reply);
    if (leads_nowhere && !opening.can_be_raced && !opening.may_change_something()) return as_foreseen(call, {});
    if (opening.place && opening.place->rests_on_others) opening.can_be_raced = true;
    if (opening.place && opening.place->path.empty() && !opening.place->is_descriptor) opening.place.reset();
  }

  const FileState* state = opening.place && opening.place->state ? &*opening.place->state : nullptr;
  if (state != nullptr && state->kind == FileKind::device && !is_terminal(*opening.place) &&
      !is_input_file(opening.place->path) && !opening.can_be_raced) {
    return as_foreseen(call, opening.place);
  }
  if (opening.mode().writes && !has_room_for_writer(books, process)) return Reply::answer(-ENFILE);
  if (opening.place && opening.has(O_CREAT) && state == nullptr) books.files.observe(opening.place->parent());
  const bool is_pipe = state != nullptr && state->kind == FileKind::fifo;
  const bool is_file =
      state == nullptr || (state->kind != FileKind::device && !(is_pipe && opening.place->path.empty()));
  if (opening.place && is_file) opening.file = books.files.observe(*opening.place);
  if (state != nullptr) books.flows.checkpoint_if_useful(process);
  if (opening.file != 0 && !opening.may_change_something()) books.flows.notice_closes(opening.file);

  if (is_foreseeable(books, opening)) {
    if (state == nullptr) return as_foreseen(call, opening.place);
    if (is_kernel_view(opening.place->path)) check_kernel_view(books, process, opening.place->path, false);
    books.files.note_reading(process.author, opening.file, *opening.place);
    books.flows.read(process, opening.file);
    return as_foreseen(call, opening.place);
  }

  if (opening.may_change_something() || is_pipe) books.flows.checkpoint(process);
  if (opening.file != 0 && opening.may_change_something()) {
    const bool keeps_content = opening.mode().appends && !opening.mode().reads;
    keeps_content ? books.flows.prepare_write(opening.file, process.author.action) : books.flows.cut(opening.file);
    if (opening.mode().writes || opening.has(O_TRUNC)) books.files.preserve(opening.file, *opening.place);
  }
  if (is_pipe) {
    books.flows.notice_closes(books.channels.pipe(*state, opening.file));
    opening.fifo = books.channels.pipe(*state, opening.file);
  }
  const Blocking blocking = is_pipe && !opening.has(O_NONBLOCK) ? Blocking::maybe : Blocking::never;
  Reply reply = Reply::watch(
      [&books, &thread = call.thread, opening](CallResult result) { finish_open(books, thread, opening, result); },
      blocking);
  if (!opening.may_change_something()) return reply;
  return after_opens_of(books, std::move(reply), opening.place, opening.file);
}

}  // namespace

Reply on_open(Books& books, const Call& call) { return begin_open(books, call, call.flags(), true); }

Reply on_openat2(Books& books, const Call& call) {
  const std::optional<open_how> how = call.thread.task.read<open_how>(call.arguments[2]);
  if (!how) return watch_unresolved(books, call);
  // The other RESOLVE_ flags can only make the call fail.
  Reply reply = begin_open(books, call, static_cast<int>(how->flags), (how->resolve & RESOLVE_IN_ROOT) == 0);
  if (reply.kind != Reply::Kind::proceed ||
      (!call.process().ever_threaded && !books.flows.has_exposed_memory(call.process()))) {
    return reply;
  }
  // These flags lie in memory, where they can be swapped as a path can.
  reply.completion = [&books, &thread = call.thread, flags = how->flags,
                      then = std::move(reply.completion)](CallResult result) {
    const std::optional<int> given = result >= 0 ? thread.task.open_flags(static_cast<int>(*result)) : std::nullopt;
    if (given && ((*given ^ flags) & (O_ACCMODE | O_PATH)) != 0) log_race(books, thread.process);
    if (then) then(result);
  };
  return reply;
}

Reply on_memfd_create(Books& books, const Call& call) {
  books.flows.checkpoint(call.process());
  if (!has_room_for_writer(books, call.process())) return Reply::answer(-ENFILE);
  return Reply::watch([&books, &thread = call.thread](CallResult result) {
    finish_open(books, thread, {.flags = O_RDWR | O_TMPFILE}, result);
  });
}

Reply on_lease(Books& books, const Call& /*call*/) {
  books.files.expect_leases();
  return Reply::proceed();
}

Reply on_descriptors_arriving(Books& books, const Call& call) {
  return Reply::watch([&books, &process = call.process()](CallResult result) {
    if (!failed(result)) books.flows.rescan(process);
  });
}

}  // namespace backtrail::recorder
