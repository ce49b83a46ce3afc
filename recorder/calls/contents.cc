// Calls that change or move data without adding to a thread's byte counters.
#include <sys/mman.h>

#include "recorder/calls/handlers.h"
#include "recorder/gates/calls.h"
#include "recorder/tracer/gaps.h"

namespace backtrail::recorder {

Reply on_truncate(Books& books, const Call& call) {
  const bool to_nothing = call.arguments[1] == 0;
  if (call.signature.path == Signature::none && !to_nothing) {
    books.flows.mark_uncounted(call.process());
    return Reply::proceed();
  }
  const std::optional<Location> place = first_place(books, call, FinalLink::follow);
  const bool regular = place && place->state && place->state->kind == FileKind::regular;
  const ObjectId file = regular ? prepare_change(books, *place) : 0;
  if (file == 0) return watch_unresolved(books, call);
  books.files.preserve(file, *place);
  return Reply::watch([&books, call, file, to_nothing, place = *place, start = now()](CallResult result) {
    Process& process = call.process();
    const Location after = place.again();
    if (failed(result) || !after.state || (result && has_missed(books, call, place, after, start))) return;
    if (to_nothing && result) return books.files.enter_truncation(process.author, file, *after.state);
    books.flows.hold_file(process, -1, file, after, {.writes = true});
    books.flows.checkpoint(process);
  });
}

Reply on_uncounted_write(Books& books, const Call& call) {
  books.flows.mark_uncounted(call.process());
  return Reply::proceed();
}

// Neither of these may carry an input past the program's memory, where it is recorded. Many kernels cannot splice from
// such files either, and programs then read them.

Reply on_sendfile(Books& /*books*/, const Call& call) {
  return is_from_input_file(call) ? Reply::answer(-EINVAL) : Reply::proceed(Blocking::maybe);
}

Reply on_splice(Books& books, const Call& call) {
  if (is_from_input_file(call)) return Reply::answer(-EINVAL);
  books.flows.mark_uncounted(call.process());
  return Reply::proceed((call.flags() & SPLICE_F_NONBLOCK) != 0 ? Blocking::never : Blocking::maybe);
}

Reply on_shared_mapping(Books& books, const Call& call) {
  if ((call.flags() & MAP_ANONYMOUS) != 0) {
    books.flows.hold_memory(call.process(), std::make_shared<Channel>(Channel{.name = "shared memory"}));
  } else {
    books.flows.mark_mapped(call.process(), call.fd());
  }
  return Reply::proceed();
}

Reply on_shmat(Books& books, const Call& call) {
  books.flows.hold_memory(call.process(), books.channels.shared_memory(call.integer(0)));
  return Reply::proceed();
}

Reply on_sqlite_report(Books& books, const Call& call) {
  if (!call.process().has_sqlite_probe) {
    log_gap(books.log, call.process(), "sqlite-report", "it reports SQLite statements without having loaded SQLite");
    return Reply::answer(-EBADF);
  }
  if (books.customs) return gates::answer_sqlite(books, call);
  return Reply::answer(books.sqlite.receive(call.thread, call.arguments[1]));
}

}  // namespace backtrail::recorder
