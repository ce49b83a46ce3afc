// Listening to connections that are not relayed: those between the run's own processes, whose peer credentials and
// passed descriptors must stay as they are, and all those of a run without a container.
//
// No filter can pick out one socket's reads and writes, so a client is stopped at every call while it holds a tapped
// socket. A tap between two of the run's processes is taken off as soon as its protocol proves unknown.
#pragma once

#include <list>
#include <map>

#include "recorder/files/sockets.h"
#include "recorder/gateway/conversation.h"
#include "recorder/tracer/call.h"

namespace backtrail::recorder {

/// The bytes that a call such as `sendto` or `sendmmsg` is about to send, message by message.
std::vector<std::string> messages_to_send(const Call& call);

class Taps {
 public:
  /// The process has just connected `fd`. `inspection` may be null.
  void add(Process& process, int fd, const Socket& socket, std::shared_ptr<Conversation> conversation,
           std::shared_ptr<gates::Inspection> inspection);
  /// Finds the tapped sockets of a process that has been forked, has executed, or was sent descriptors.
  void rescan(Process& process);
  void on_exit(Process& process);

  /// Returns the call's descriptor if a policy will not have it send what it is about to.
  std::optional<int> on_entry(const Call& call);
  void on_result(const Call& call, int64_t result);

  /// Ends the taps that nobody holds any more.
  void advance();

 private:
  struct Tap {
    uint64_t inode = 0;
    bool is_datagram = false;
    std::shared_ptr<Conversation> conversation;  ///< Null once the tap is off.
    std::shared_ptr<gates::Inspection> inspection;
    std::string cleared;  ///< What the inspection has seen, and no call has sent yet.
    /// One thread's receive can be reported before another's send that it answers, and then waits here.
    std::set<pid_t> senders;
    std::string early_answer;
    bool server_closed = false;
  };

  using Table = std::map<int, std::shared_ptr<Tap>>;

  std::shared_ptr<Tap> tap_of(const Process& process, int fd) const;
  void follow_descriptors(const Call& call, int64_t result);
  static bool may_send(Tap& tap, const Call& call, bool is_seen);
  static void release_answer(Tap& tap);
  static void feed(Tap& tap, Side side, std::string_view bytes);
  static void take_off(Tap& tap);
  void update(Process& process);

  std::list<std::shared_ptr<Tap>> taps_;
  std::map<ProcessId, Table> tables_;
};

}  // namespace backtrail::recorder
