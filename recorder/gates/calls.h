// Where system calls meet the customs. They are for a run that has a policy, and an optional Reply is one that stops
// the call.
#pragma once

#include "recorder/calls/addresses.h"
#include "recorder/calls/table.h"
#include "recorder/gates/analyst.h"

namespace backtrail::recorder::gates {

/// The books must have their gate, and no process yet. `setting` must outlive them.
void open_customs(Books& books, const RunSetting& setting, std::unique_ptr<Analyst> analyst);

/// The trap's own reply, unless the call would open a way from marked data to a sink.
Reply guard_flows(Books& books, const Call& call, const Trap& trap);
/// The process has become another program, and has yet to run.
void review_program(Books& books, Process& process);

/// For a stream that is about to leave the run.
std::optional<Reply> stop_dialling(Books& books, const Call& call, Socket& socket, const GivenAddress& address);
/// For datagrams that leave by the kernel's own means.
std::optional<Reply> stop_datagrams(Books& books, const Call& call, const GivenAddress& address, const Socket& socket);
/// A tapped process is about to send on `fd`, and cannot be told no.
void cut_socket(const Call& call, int fd);

Reply answer_sqlite(Books& books, const Call& call);

}  // namespace backtrail::recorder::gates
