#include "recorder/calls/recording.h"

#include <algorithm>

#include "recorder/calls/handlers.h"
#include "recorder/calls/table.h"
#include "recorder/enforce/enforcer.h"
#include "recorder/gates/calls.h"
#include "recorder/tracer/gaps.h"

namespace backtrail::recorder {

void assign(Books& books, Process& process, ActionIndex action) {
  books.inputs.flush(process);
  books.flows.reassign(process, action);
  process.author.action = action;
  books.log.append(process.author, event::Assigned{});
  books.gateway.note_assigned(process);
}

Recording::Recording(Books& books, std::vector<std::string> environment) : books_(books) {
  std::ranges::sort(environment);
  environment_ = std::make_shared<std::vector<std::string>>(std::move(environment));
}

bool Recording::traps(int number, const Arguments& arguments) const { return find_trap(number, arguments) != nullptr; }

Reply Recording::on_call(Thread& thread, const seccomp_data& call) {
  if (books_.enforcer == nullptr) return record(thread, call);
  return books_.enforcer->guard(thread, call, [&] { return record(thread, call); });
}

Reply Recording::record(Thread& thread, const seccomp_data& call) {
  if (!is_native(call)) {
    log_gap(books_.log, thread.process, "foreign-calls", "it makes 32-bit system calls, which are not decoded");
    return is_refused(call.nr & ~x32_bit) ? Reply::answer(-ENOSYS) : Reply::proceed(Blocking::maybe);
  }
  if (!thread.attached) log_debugger_gap(books_, thread.process);  // The debugger may be another action's.
  const Arguments arguments = arguments_of(call);
  const Trap* trap = find_trap(call.nr, arguments);
  if (trap == nullptr || (thread.process.is_resident && is_input(*trap))) return Reply::proceed();
  const Call made{thread, call.nr, arguments, trap->signature, call.instruction_pointer};
  Reply reply = books_.customs ? gates::guard_flows(books_, made, *trap) : trap->handler(books_, made);
  reply.is_step = is_step(*trap);
  return reply;
}

void Recording::on_start(Thread& thread, Thread* creator) {
  Process& process = thread.process;
  if (thread.task.id() != process.pid) {
    thread.ordinal = ++process.threads_started;
    books_.log.append(process.author, event::ThreadStarted{thread.inner_id});
    return make_room_for(books_, process);
  }
  books_.inputs.add(process);
  Process* parent = creator == nullptr ? nullptr : &creator->process;
  if (parent != nullptr) {
    books_.flows.rescan(*parent);
    ++parent->steps;
    process.is_stepped = parent->is_stepped;
    process.is_overheard = parent->is_overheard;
    process.call_gate = parent->call_gate;
    process.has_sqlite_probe = parent->has_sqlite_probe;
  }
  process.environment = parent == nullptr ? environment_ : parent->environment;
  books_.log.append(process.author,
                    event::ProcessStarted{parent == nullptr ? 0 : parent->author.process, thread.inner_id});
  books_.flows.start(process, parent);
  if (parent != nullptr && parent->is_tapped) books_.gateway.taps().rescan(process);
  if (books_.enforcer != nullptr) books_.enforcer->on_start(process, parent);
  if (parent != nullptr) make_room_for(books_, process);
  if (thread.attached) return;
  log_debugger_gap(books_, process);
  books_.flows.rescan(process);  // It has been running for a while.
}

void Recording::on_exec(Thread& thread) {
  enter_program(books_, thread);
  if (thread.process.is_tapped) books_.gateway.taps().rescan(thread.process);
  if (books_.customs) gates::review_program(books_, thread.process);
}

void Recording::on_entry(const Call& call) {
  if (const std::optional<int> fd = books_.gateway.taps().on_entry(call)) gates::cut_socket(call, *fd);
}

void Recording::on_result(const Call& call, int64_t result) {
  if (call.process().is_stepped) on_stepped_result(books_, call, result);
  if (call.process().is_tapped) books_.gateway.taps().on_result(call, result);
}

CycleReading Recording::on_cycle_read(Thread& thread) {
  const CycleReading real = read_cycles();
  const InputValues given =
      books_.inputs.give(thread, event::InputKind::cycles, 0, {static_cast<int64_t>(real.cycles), real.cpu});
  return {static_cast<uint64_t>(given.at(0)), static_cast<uint32_t>(given.at(1))};
}

void Recording::on_exit(Process& process, std::optional<int> exit_code) {
  if (books_.enforcer != nullptr) books_.enforcer->on_exit(process);
  if (process.has_dumped_core) check_core_dump(books_, process);
  books_.sqlite.end_program(process);
  books_.gateway.note_exit(process);
  books_.flows.exit(process);
  books_.files.note_exit(process.author);
  books_.inputs.remove(process);
  books_.log.append(process.author, event::ProcessExited{exit_code});
}

}  // namespace backtrail::recorder
