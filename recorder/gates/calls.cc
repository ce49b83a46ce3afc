#include "recorder/gates/calls.h"

#include <fmt/core.h>
#include <linux/openat2.h>
#include <sys/syscall.h>

#include <csignal>

#include "base/path.h"
#include "recorder/calls/handlers.h"
#include "recorder/gates/customs.h"

namespace backtrail::recorder::gates {

using policy::Answer;

namespace {

std::optional<Reply> reply_for(const Answer& answer) {
  if (answer.kind == Answer::Kind::allow) return std::nullopt;
  return answer.kind == Answer::Kind::wait ? Reply::postpone() : Reply::answer(-EACCES);
}

ObjectId file_at(Books& books, const Location& place) { return place.state ? books.files.identify(*place.state) : 0; }

Answer ask_about_open(Books& books, const Call& call, int flags) {
  const bool follows = (flags & O_NOFOLLOW) == 0 && (flags & (O_CREAT | O_EXCL)) != (O_CREAT | O_EXCL);
  const std::optional<Location> place = first_place(books, call, follows ? FinalLink::follow : FinalLink::keep);
  if (!place || (flags & O_PATH) != 0) return {};
  if (place->state ? place->state->kind != FileKind::regular : (flags & O_CREAT) == 0) return {};
  const OpenMode mode{.reads = (flags & O_ACCMODE) != O_WRONLY && (flags & O_TRUNC) == 0 && place->state,
                      .writes = (flags & O_ACCMODE) != O_RDONLY || !place->state};
  FlowGate& flows = *books.customs->flows();
  Answer answer = flows.ask_to_open(call.process(), file_at(books, *place), place->path, mode);
  if (answer.kind == Answer::Kind::allow && mode.reads) flows.study(call.author(), *place, books.customs->analyst());
  return answer;
}

/// What is at `from` or below it, with the names that it would have at `to`.
std::vector<FlowGate::Naming> namings_of(Books& books, const Location& from, const std::string& to) {
  if (!from.state) return {};
  if (from.state->kind != FileKind::directory) return {{books.files.observe(from), from.path, to}};
  std::vector<FlowGate::Naming> namings{{0, from.path, to}};
  for (const FileTree::Entry& entry : books.files.tree().subtree(from.path)) {
    namings.push_back({entry.file, entry.path, to + entry.path.substr(from.path.size())});
  }
  return namings;
}

Answer ask_about_naming(Books& books, const Call& call, bool is_rename) {
  FlowGate& flows = *books.customs->flows();
  const bool follows = !is_rename && (call.flags() & AT_SYMLINK_FOLLOW) != 0;
  const std::optional<Location> from = first_place(books, call, follows ? FinalLink::follow : FinalLink::keep);
  const std::optional<Location> to = second_place(books, call);
  if (!from || !to || !from->state) return {};
  const bool exchanges = is_rename && (call.flags() & RENAME_EXCHANGE) != 0;
  if (to->state && !exchanges && (!is_rename || (call.flags() & RENAME_NOREPLACE) != 0)) return {};  // It fails.
  std::vector<FlowGate::Naming> namings = namings_of(books, *from, to->path);
  if (exchanges) std::ranges::move(namings_of(books, *to, from->path), std::back_inserter(namings));
  Answer answer = flows.ask_to_name(call.author(), namings);
  if (answer.kind != Answer::Kind::allow) return answer;
  for (const auto& [file, name, new_name] : namings) {
    flows.taint().note_naming(call.author().action, file, name);
    if (file == 0) flows.taint().note_moving(name, new_name);
  }
  return answer;
}

/// A name is data too. And whoever serves a sink would follow a link in it.
Answer ask_about_creation(Books& books, const Call& call) {
  FlowGate& flows = *books.customs->flows();
  const std::optional<Location> place = first_place(books, call, FinalLink::keep);
  if (!place || place->state) return {};
  Answer answer = flows.ask_to_open(call.process(), 0, place->path, {.writes = true});
  if (answer.kind != Answer::Kind::allow || (call.number != SYS_symlink && call.number != SYS_symlinkat)) return answer;
  const Task& task = call.thread.task;
  const std::string target = join_path(parent_path(place->path), task.read_path(call.arguments[0]).value_or(""));
  const std::optional<Location> end = books.resolver.resolve(task, AT_FDCWD, target, FinalLink::follow);
  return end ? flows.ask_to_name(call.author(), namings_of(books, *end, place->path)) : answer;
}

Answer ask_about_call(Books& books, const Call& call, Handler handler) {
  if (handler == on_open) return ask_about_open(books, call, call.flags());
  if (handler == on_openat2) {
    const std::optional<open_how> how = call.thread.task.read<open_how>(call.arguments[2]);
    return how ? ask_about_open(books, call, static_cast<int>(how->flags)) : Answer{};
  }
  if (handler == on_execve) return ask_about_open(books, call, O_RDONLY);
  if (handler == on_rename || handler == on_link) return ask_about_naming(books, call, handler == on_rename);
  return handler == on_create ? ask_about_creation(books, call) : Answer{};
}

}  // namespace

void open_customs(Books& books, const RunSetting& setting, std::unique_ptr<Analyst> analyst) {
  books.customs = std::make_shared<Customs>(*books.gate, books.flows, books.files, setting, std::move(analyst));
  books.gateway.submit_to(*books.customs);
  books.sqlite.on_schema = [&customs = *books.customs](const event::SchemaFound& schema) { customs.learn(schema); };
}

// What the path foretold is checked again by what the call gave, since another thread may have swapped it.
Reply guard_flows(Books& books, const Call& call, const Trap& trap) {
  FlowGate* flows = books.customs->flows();
  if (flows == nullptr) return trap.handler(books, call);
  if (std::optional<Reply> refusal = reply_for(ask_about_call(books, call, trap.handler))) return std::move(*refusal);
  Reply reply = trap.handler(books, call);
  flows->review(call.process());
  if (!reply.completion) return reply;
  reply.completion = [flows, &process = call.process(), then = std::move(reply.completion)](CallResult result) {
    then(result);
    flows->review(process);
  };
  return reply;
}

void review_program(Books& books, Process& process) {
  FlowGate* flows = books.customs->flows();
  if (flows == nullptr) return;
  flows->taint().note_program(process);
  flows->review(process);
}

std::optional<Reply> stop_dialling(Books& books, const Call& call, Socket& socket, const GivenAddress& address) {
  const Destination destination = address.destination_for(socket);
  if (socket.admitted == destination.address || (address.place && !address.place->state)) return std::nullopt;
  Customs& customs = *books.customs;
  const std::string subject = fmt::format("{} {}", socket.inode, destination.address);
  const Answer answer = customs.clear_call(call.thread.task.id(), subject, [&] {
    return customs.for_dialling(call.author(), customs.connection_to(destination.protocol, destination.address));
  });
  if (answer.kind == Answer::Kind::allow) socket.admitted = destination.address;
  return reply_for(answer);
}

std::optional<Reply> stop_datagrams(Books& books, const Call& call, const GivenAddress& address, const Socket& socket) {
  Customs& customs = *books.customs;
  const Destination destination = address.destination_for(socket);
  const std::string subject = fmt::format("{} {}", socket.inode, destination.address);
  return reply_for(customs.clear_call(call.thread.task.id(), subject, [&] {
    const Crossing crossing{{call.author()}, 0, customs.connection_to(destination.protocol, destination.address)};
    Clearance all;
    for (const std::string& datagram : messages_to_send(call)) {
      std::ranges::move(customs.for_datagram(crossing, datagram, false), std::back_inserter(all));
    }
    return all;
  }));
}

void cut_socket(const Call& call, int fd) {
  const Fd copy = copy_socket({call.thread, call.number, {static_cast<uint64_t>(fd)}, {.fd = 0}});
  if (!copy || ::shutdown(copy.get(), SHUT_RDWR) != 0) ::kill(call.process().pid, SIGKILL);
}

Reply answer_sqlite(Books& books, const Call& call) {
  Customs& customs = *books.customs;
  const std::optional<sqlite::Report> report = call.thread.task.read<sqlite::Report>(call.arguments[1]);
  if (!report || report->topic != sqlite::Topic::leave) {
    const bool must_ask = report && report->topic == sqlite::Topic::begin && customs.reads_statements();
    return Reply::answer(books.sqlite.receive(call.thread, call.arguments[1]) |
                         (must_ask ? sqlite::must_ask_leave : 0));
  }
  const event::Query* query = books.sqlite.find_running(call.process(), *report);
  if (query == nullptr) return Reply::answer(0);
  const Answer answer = customs.clear_call(call.thread.task.id(), fmt::format("{}", query->since), [&] {
    return customs.for_passage({{call.author(), {}, query->server}}, {screens::Order{*query}});
  });
  return answer.kind == Answer::Kind::wait ? Reply::postpone()
                                           : Reply::answer(answer.kind == Answer::Kind::allow ? 1 : 0);
}

}  // namespace backtrail::recorder::gates
