// Stands in front of a server, changes nothing that passes unless a policy does, and records each `tools/call` as an
// action.
#pragma once

#include <map>
#include <memory>

#include "cli/mcp/lazy_run.h"
#include "cli/mcp/peer.h"
#include "recorder/session/client.h"

namespace backtrail::mcp {

struct ProxyOptions {
  bool is_serial = false;         ///< Whether a call waits until the one before it is answered.
  std::optional<event::Gap> gap;  ///< What cannot be seen of every call.
  bool has_policy = false;
  bool screens_texts = false;  ///< Whether the policy has rules on output.
};

/// A call is on record before the server gets it, and so are its effects and its result before the client gets that.
class RecordingProxy final : public ServerPeer {
 public:
  RecordingProxy(std::unique_ptr<ServerPeer> server, LazyRun& run, ProxyOptions options)
      : server_(std::move(server)), run_(run), options_(std::move(options)) {}

  void watch(Poller& poller, bool is_heard) override;
  void send(const Message& message) override;
  void close() override { is_closed_ = true; }
  size_t backlog() const override { return server_->backlog(); }
  bool has_finished() const override;
  void abandon(std::string_view cause) override;
  std::optional<int> exit_code() const override { return server_->exit_code(); }

 private:
  /// A request that the server has not answered.
  struct Open {
    std::string id;  ///< As it was written.
    std::optional<recorder::AssignedAction> action;
    bool is_call = false;  ///< One that was cancelled loses its action when the next begins.
    bool is_endless = false;
    bool is_cancelled = false;
  };

  void advance() override;
  void forward(const Message& message);
  /// Returns the answer to a call that the policy blocks, which is then not open.
  std::optional<Message> open(const Message& request);
  void note_cancellation(const std::string& id);
  void end_cancelled_calls();
  void deliver(Message message);
  /// Records a call's outcome, and returns what the client is to get, if anything.
  std::optional<Message> settle(const Message& response);
  void fail(Open& request, std::string_view cause, event::ActionEnded end);
  bool is_in_call() const;

  std::unique_ptr<ServerPeer> server_;
  LazyRun& run_;
  ProxyOptions options_;
  std::map<std::string, Open> open_;  ///< By Message::id.
  std::deque<Message> held_;          ///< Calls that wait for their turn.
  bool is_closed_ = false;
  bool is_server_closed_ = false;
  std::optional<Nanoseconds> give_up_at_;  ///< On a server that has nothing left to do, and does not end.
};

}  // namespace backtrail::mcp
