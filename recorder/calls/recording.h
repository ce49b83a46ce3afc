// Turns what the tracer sees into events.
#pragma once

#include <map>

#include "recorder/calls/descriptor_budget.h"
#include "recorder/files/flows.h"
#include "recorder/files/resolver.h"
#include "recorder/gateway/gateway.h"
#include "recorder/inputs/inputs.h"
#include "recorder/policy/gate.h"
#include "recorder/sqlite/sessions.h"
#include "recorder/tracer/tracer.h"

namespace backtrail::recorder {

class Enforcer;

struct ProgramTraits {
  bool is_go = false;
  bool reads_cycles = false;
};

/// Gives a program a file of ours in place of one that it opens for reading, which leaves no mark on its file system
/// or its environment. The read of the real file, if there is one, is logged as usual.
class StandIn {
 public:
  virtual ~StandIn() = default;

  /// Asked at every such open, so it must say no cheaply. `path` is as the program gave it, and `place` is where that
  /// leads, if anywhere. Returns a description of its own, at offset 0, or else an empty Fd.
  virtual Fd offer(const Call& call, const std::string& path, const std::optional<Location>& place, int flags) = 0;
  /// The thread has become the program `binary`, and is stopped before its first instruction.
  virtual void on_program(Thread& /*thread*/, const Location& /*binary*/) {}
};

/// What the handlers of system calls work with.
struct Books {
  Books(RunWriter& writer, Container& container, const RunSetting& setting, const Snapshot& snapshot)
      : log(writer),
        resolver(container.root()),
        files(log, container.root(), setting, snapshot),
        sockets(container.socket_diagnostics()),
        gateway(log, container, setting, channels, flows) {}

  RunWriter& log;
  std::shared_ptr<gates::Customs> customs;  ///< Null without a policy. It outlives the gateway's connections.
  Resolver resolver;
  FileLedger files;
  Sockets sockets;
  Channels channels{log, files};
  FlowTracker flows{log, files, channels, sockets};
  Gateway gateway;
  Inputs inputs{log};
  sqlite::Sessions sqlite{log, files, resolver};
  DescriptorBudget descriptors;
  std::vector<StandIn*> stand_ins;
  policy::Gate* gate = nullptr;  ///< Null in a run without a policy.
  Enforcer* enforcer = nullptr;  ///< Likewise.
  /// Of each version of a program met so far.
  std::map<std::pair<ObjectId, Sequence>, ProgramTraits> program_traits;
};

/// From now on the process works for `action`, or for none if that is 0. So does all that it holds open.
void assign(Books& books, Process& process, ActionIndex action);

class Recording : public Observer {
 public:
  Recording(Books& books, std::vector<std::string> environment);

  bool traps(int number, const Arguments& arguments) const override;
  Reply on_call(Thread& thread, const seccomp_data& call) override;
  void on_start(Thread& thread, Thread* creator) override;
  void on_exec(Thread& thread) override;
  void on_entry(const Call& call) override;
  void on_result(const Call& call, int64_t result) override;
  CycleReading on_cycle_read(Thread& thread) override;
  void on_exit(Process& process, std::optional<int> exit_code) override;

 private:
  Reply record(Thread& thread, const seccomp_data& call);

  Books& books_;
  std::shared_ptr<const std::vector<std::string>> environment_;
};

}  // namespace backtrail::recorder
