// The flow tracker's findings as it makes them, for a policy, which cannot wait until they are in the log.
#pragma once

#include <memory>
#include <vector>

#include "recorder/files/channels.h"
#include "recorder/tracer/process.h"

namespace backtrail::recorder {

/// A file or a channel.
struct Carrier {
  ObjectId file = 0;
  std::shared_ptr<Channel> channel;

  auto operator<=>(const Carrier&) const = default;
};

/// One way between a process and something that it holds.
struct Reach {
  Process* process = nullptr;
  Author author;
  Carrier carrier;
  bool writes = false;
  bool is_counted = false;  ///< Whether the process's byte counters show if it has read from it.
};

/// It may look at the tracker, but must not change it.
class FlowObserver {
 public:
  virtual ~FlowObserver() = default;

  /// One process has what is in another's memory, as after a fork.
  virtual void on_copy(const Process& from, const Process& to) = 0;
  /// Data may have moved along each of these, all of one process.
  virtual void on_moves(const std::vector<Reach>& reaches) = 0;
  /// The process holds something more.
  virtual void on_hold(const Process& process) = 0;
  /// The file has been opened for writing.
  virtual void on_writer(ObjectId file, bool is_empty) = 0;
  virtual void on_exit(const Process& process) = 0;
  /// Every file has been stored as it stands.
  virtual void on_settled() = 0;
};

}  // namespace backtrail::recorder
