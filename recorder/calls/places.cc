// What the handlers of calls that name a file have in common.
#include "base/path.h"
#include "recorder/calls/handlers.h"

namespace backtrail::recorder {
namespace {

std::optional<Location> place_at(Books& books, const Task& task, int fd, Address address, FinalLink final_link) {
  const std::optional<std::string> path = address == 0 ? "" : task.read_path(address);
  std::optional<Location> place = path ? books.resolver.resolve(task, fd, *path, final_link) : std::nullopt;
  return place && (place->is_descriptor || !place->path.empty()) ? place : std::nullopt;
}

}  // namespace

std::optional<Location> first_place(Books& books, const Call& call, FinalLink final_link) {
  const Address path = call.signature.path == Signature::none ? 0 : call.arguments.at(call.signature.path);
  return place_at(books, call.thread.task, call.fd(), path, final_link);
}

std::optional<Location> second_place(Books& books, const Call& call) {
  return place_at(books, call.thread.task, call.second_fd(), call.arguments.at(call.signature.second_path),
                  FinalLink::keep);
}

ObjectId prepare_change(Books& books, const Location& place) {
  if (!place.is_descriptor) books.files.observe(place.parent());
  const ObjectId file = books.files.observe(place);
  if (file != 0) books.flows.cut(file);
  return file;
}

void touch_directory(Books& books, Author author, const Location& entry) {
  books.files.enter_attributes(author, books.files.tree().at(parent_path(entry.path)), entry.parent());
}

bool enter_if_created(Books& books, Author author, const Location& place) {
  const Location after = place.again();
  if (place.state || !after.state || books.files.tree().at(place.path) != 0) return after.state.has_value();
  books.files.enter_creation(author, after);
  touch_directory(books, author, after);
  return true;
}

}  // namespace backtrail::recorder
