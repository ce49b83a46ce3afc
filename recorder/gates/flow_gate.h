// Flow rules as gates.
//
// Bytes that leave pass through the gateway, which asks about them. But nothing stops a process at `write`, so a file
// is guarded by never letting a way stand open from marked data to it: the call that would complete one is refused.
#pragma once

#include "recorder/gates/taint.h"
#include "recorder/policy/gate.h"

namespace backtrail::recorder::gates {

/// The two ways between a database and its client. Without channels, the database is inside the client's process.
struct Client {
  Author author;
  Endpoint way;
  std::string server;
};

/// Every question may be asked again while its answer is to wait.
class FlowGate {
 public:
  /// A file that is about to have another name. `file` is 0 if it has not been met.
  struct Naming {
    ObjectId file = 0;
    std::string from;
    std::string to;
  };

  /// All must outlive it, and it must outlive the tracker's use.
  FlowGate(policy::Gate& gate, FlowTracker& tracker, const FileLedger& files, const RunSetting& setting);

  Taint& taint() { return taint_; }

  /// The process is in a trapped call. `file` is 0 if it has not been met, or is yet to be made.
  policy::Answer ask_to_open(Process& process, ObjectId file, const std::string& path, OpenMode mode);
  policy::Answer ask_to_name(Author author, const std::vector<Naming>& namings);
  /// About what is in the channel or, without one, in the author's process.
  policy::Answer ask_to_send(Author author, const std::shared_ptr<Channel>& channel,
                             const policy::attempt::Connection& connection);
  policy::Answer ask_to_run(const Client& client, const std::vector<Move>& moves);

  /// Looks for keys in a file that is about to be read, if it is a source.
  void study(Author reader, const Location& place, Analyst& analyst);

  /// Kills a stopped process if it has completed a way by a call that could not be refused, as `accept` cannot.
  void review(Process& process);

 private:
  struct Leak {
    Mark mark;
    Selectors to;
    std::string sink;
    ActionIndex writer = 0;  ///< Once it is allowed, it stays so for all that this action and its jobs do.
  };

  /// What would be so after a call.
  struct Prospect {
    std::vector<Reach> reaches;
    std::string new_file;  ///< The name of the carrier that is neither file nor channel.
    std::vector<Naming> namings;
    Stains seeds;
  };

  policy::Answer ask_about(Author author, const Prospect& prospect);
  std::vector<Leak> leaks_in(Author author, const Prospect& prospect);
  void add_leaks(std::vector<Leak>& leaks, Author author, const Marks& marks, const Selectors& to,
                 const std::string& sink) const;
  policy::Answer judge(Author author, const std::vector<Leak>& leaks);
  Marks of_cell(const Cell& cell, const std::string& server) const;

  policy::Gate& gate_;
  FlowTracker& tracker_;
  const FileLedger& files_;
  const RunSetting& setting_;
  FlowEnds sources_;
  FlowEnds sinks_;
  Taint taint_{tracker_, files_, sources_, setting_};
  std::map<std::string, std::map<std::string, Marks>> tables_;  ///< By name and column, whatever the server.
  std::set<std::pair<std::string, Nanoseconds>> studied_;       ///< Paths, and when they last changed.
  std::set<std::tuple<ActionIndex, Selectors, std::string>> allowed_;
};

}  // namespace backtrail::recorder::gates
