// Calls that change names and attributes. Each completion looks at the file system again rather than trust the result,
// which a debugger may have kept from us, or the path, which another thread may have swapped.
#include <cstdio>

#include "recorder/calls/handlers.h"
#include "recorder/tracer/gaps.h"

namespace backtrail::recorder {
namespace {

bool still_there(const Location& place) {
  const std::optional<FileState> now = place.again().state;
  return now && Identity(*now) == Identity(*place.state);
}

bool has_moved(const Location& from, const Location& to) {
  if (to.state && Identity(*to.state) == Identity(*from.state)) return true;  // Two spellings of one name.
  return !still_there(from) && (to.state ? !still_there(to) : to.again().state.has_value());
}

/// Between two names of one file, rename does nothing, so nothing would show that it has acted on others.
Reply watch_idle_rename(Books& books, const Call& call, bool rests_on_others) {
  const bool is_in_doubt = rests_on_others || can_be_raced(books, call);
  return Reply::watch([&books, &process = call.process(), is_in_doubt](CallResult result) {
    if (result == 0 && is_in_doubt) log_race(books, process);
  });
}

}  // namespace

Reply on_create(Books& books, const Call& call) {
  const std::optional<Location> place = first_place(books, call, FinalLink::keep);
  if (!place) return watch_unresolved(books, call);
  prepare_change(books, *place);
  if (place->state) return watch_unresolved(books, call);
  return after_all_opens(
      Reply::watch([&books, &process = call.process(), author = call.author(), place = *place](CallResult result) {
        if (!failed(result) && !enter_if_created(books, author, place) && result) log_race(books, process);
      }));
}

Reply on_link(Books& books, const Call& call) {
  const auto from =
      first_place(books, call, (call.flags() & AT_SYMLINK_FOLLOW) != 0 ? FinalLink::follow : FinalLink::keep);
  const auto to = second_place(books, call);
  if (!from || !to) return watch_unresolved(books, call);
  const ObjectId file = prepare_change(books, *from);
  if (prepare_change(books, *to) != 0 || file == 0) return watch_unresolved(books, call);
  books.files.preserve(file, *from);
  auto finish = [&books, &process = call.process(), author = call.author(), file, from = *from,
                 to = *to](CallResult result) {
    if (failed(result)) return;
    const Location after = to.again();
    const std::optional<FileState> original = from.again().state;
    if (result && (!after.state || (original && original->inode != after.state->inode)))
      return log_race(books, process);
    if (!after.state) return;
    books.files.enter_link(author, file, after.path);
    books.files.enter_attributes(author, file, after);
    touch_directory(books, author, after);
  };
  return after_opens(Reply::watch(std::move(finish)), *from, to);
}

Reply on_remove(Books& books, const Call& call) {
  const std::optional<Location> place = first_place(books, call, FinalLink::keep);
  const ObjectId file = place ? prepare_change(books, *place) : 0;
  if (file == 0) return watch_unresolved(books, call);
  books.files.preserve(file, *place);
  std::optional<Location> survivor;  // The file's other names will have one link fewer.
  if (place->state->kind != FileKind::directory && place->state->links > 1) survivor = locate(place->pin(), "");
  auto finish = [&books, &process = call.process(), author = call.author(), file, place = *place,
                 survivor](CallResult result) {
    if (failed(result)) return;
    if (still_there(place)) return result ? log_race(books, process) : void();
    books.files.enter_removal(author, place.path);
    if (survivor) books.files.enter_attributes(author, file, survivor->again());
    touch_directory(books, author, place);
  };
  return after_opens(Reply::watch(std::move(finish)), *place);
}

Reply on_rename(Books& books, const Call& call) {
  const std::optional<Location> from = first_place(books, call, FinalLink::keep);
  const std::optional<Location> to = second_place(books, call);
  const ObjectId moved = from && to ? prepare_change(books, *from) : 0;
  if (moved == 0) return watch_unresolved(books, call);
  const ObjectId displaced = prepare_change(books, *to);
  if (moved == displaced) return watch_idle_rename(books, call, from->rests_on_others || to->rests_on_others);
  for (const auto& [file, place] : {std::pair{moved, &*from}, std::pair{displaced, &*to}}) {
    if (file == 0) continue;
    books.files.preserve(file, *place);
    if (place->state->kind != FileKind::directory) continue;
    books.flows.cut_within(place->path);
    books.files.prepare_move(call.author(), *place);
  }
  std::optional<Location> survivor;
  if (displaced != 0) survivor = locate(to->pin(), "");
  const bool exchange = (call.flags() & RENAME_EXCHANGE) != 0;
  auto finish = [=, &books, &process = call.process(), author = call.author(), from = *from,
                 to = *to](CallResult result) {
    if (failed(result) || (!result && still_there(from))) return;
    if (result && !has_moved(from, to)) return log_race(books, process);
    books.files.enter_rename(author, from.path, to.path, exchange);
    books.files.enter_attributes(author, moved, to.again());
    if (survivor && !books.files.tree().find(displaced)->names.empty()) {
      books.files.enter_attributes(author, displaced, survivor->again());
    }
    touch_directory(books, author, from);
    touch_directory(books, author, to);
  };
  return after_opens(Reply::watch(std::move(finish)), *from, to);
}

Reply on_attributes(Books& books, const Call& call) {
  const auto place =
      first_place(books, call, (call.flags() & AT_SYMLINK_NOFOLLOW) != 0 ? FinalLink::keep : FinalLink::follow);
  if (place && place->state && place->path.empty() && books.files.identify(*place->state) == 0) {
    return Reply::proceed();  // A pipe or a socket.
  }
  const ObjectId file = place ? prepare_change(books, *place) : 0;
  if (file == 0) return watch_unresolved(books, call);
  return Reply::watch([&books, call, author = call.author(), file, place = *place, start = now()](CallResult result) {
    const Location after = place.again();
    if (result == 0 && has_missed(books, call, place, after, start)) return;
    const bool elsewhere = !result && after.state && books.files.identify(*after.state) != file;
    if (!failed(result) && !elsewhere) books.files.enter_attributes(author, file, after);
  });
}

Reply on_set_xattr(Books& books, const Call& call) {
  const Address name = call.arguments.at(call.number == newer_call::setxattrat ? 3 : 1);
  if (call.thread.task.read_path(name).value_or("").starts_with("user.")) {
    log_gap(books.log, call.process(), "extended-attribute",
            "it sets an extended attribute, whose value is not followed");
  }
  return on_attributes(books, call);
}

}  // namespace backtrail::recorder
