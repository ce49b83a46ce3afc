// The kernel reads a call's path after we have, and the path or what it leads to can be swapped in between.
//
// A watched call is checked by its effect, and one that has missed what it seemed to name is a gap. An open is left
// unwatched only if nothing but a trapped call could change its meaning, and such a call then waits for it.
#include <algorithm>

#include "recorder/calls/handlers.h"
#include "recorder/tracer/gaps.h"
#include "store/file_state.h"

namespace backtrail::recorder {
namespace {

bool is_path_exposed(const Call& call, int8_t argument) {
  const Address address = argument == Signature::none ? 0 : call.arguments.at(argument);
  if (address == 0) return false;
  const std::optional<std::string> path = call.thread.task.read_path(address);
  return !path || !call.thread.task.has_to_itself(address, path->size() + 1);
}

bool can_be_passed_through(const Location& place) {
  return place.state && (place.state->kind == FileKind::directory || place.state->kind == FileKind::symlink);
}

}  // namespace

bool can_be_raced(Books& books, const Call& call) {
  const Process& process = call.process();
  if (process.ever_threaded || process.borrows_memory) return true;
  return books.flows.has_exposed_memory(process) &&
         (is_path_exposed(call, call.signature.path) || is_path_exposed(call, call.signature.second_path));
}

void log_race(Books& books, Process& process) {
  log_gap(books.log, process, "raced-path", "a path or descriptor was swapped during a call, which met another file");
}

// A few calls succeed and do nothing, so a change time that stands still means little unless a race was possible.
bool has_missed(Books& books, const Call& call, const Location& before, const Location& after, Nanoseconds start) {
  const bool is_untouched = before.state && after.state && looks_unchanged(*before.state, *after.state) &&
                            !is_racy(*before.state, start) && !is_kernel_view(before.path);
  if (!is_untouched || (!before.rests_on_others && !can_be_raced(books, call))) return false;
  log_race(books, call.process());
  return true;
}

Reply as_foreseen(const Call& call, const std::optional<Location>& place) {
  call.thread.foreseen_path = place ? place->path : "";
  return Reply::proceed();
}

Reply after_opens(Reply reply, const Location& place, const std::optional<Location>& other) {
  if (can_be_passed_through(place) || (other && can_be_passed_through(*other)))
    return after_all_opens(std::move(reply));
  reply.misleads = [path = place.path, second = other ? other->path : place.path](const Thread& opener) {
    return opener.foreseen_path == path || opener.foreseen_path == second;
  };
  return reply;
}

Reply after_all_opens(Reply reply) {
  reply.misleads = [](const Thread&) { return true; };
  return reply;
}

Reply after_opens_of(Books& books, Reply reply, const std::optional<Location>& place, ObjectId file) {
  if (!place) return after_all_opens(std::move(reply));
  reply.misleads = [&books, path = place->path, file](const Thread& opener) {
    return opener.foreseen_path == path || books.flows.may_map(opener.process, file);
  };
  return reply;
}

}  // namespace backtrail::recorder
