// Our own server, whose every tool call is an action in the run's container.
#pragma once

#include <list>

#include "cli/mcp/lazy_run.h"
#include "cli/mcp/peer.h"
#include "cli/mcp/toolbox.h"
#include "recorder/session/client.h"

namespace backtrail::mcp {

/// It speaks the stateless revision to a request that states it, and an older one after `initialize`.
class ToolServer final : public ServerPeer {
 public:
  /// `guidance` is added to the instructions that a client gets.
  ToolServer(LazyRun& run, std::string workspace, std::string guidance = {})
      : run_(run), workspace_(std::move(workspace)), guidance_(std::move(guidance)) {}

  void watch(Poller& poller, bool is_heard) override;
  void send(const Message& message) override;
  void close() override { is_closed_ = true; }
  size_t backlog() const override;
  bool has_finished() const override { return is_closed_ && calls_.empty(); }
  void abandon(std::string_view cause) override;

 private:
  /// All that is needed to answer a request.
  struct Asker {
    std::string id;  ///< As it was written.
    bool is_stateless = false;
  };

  struct Call {
    Asker asker;
    ToolUse use;
    std::optional<recorder::ActionClient> action;  ///< Empty while it waits for its turn.
    bool is_cancelled = false;
  };

  void advance() override;
  void take(const Message& message);
  void handle(const Message& request);
  void accept_call(const Asker& asker, RawJson params);
  void record_refusal(const Asker& asker, RawJson params, const std::string& cause);
  void begin(Call& call);
  /// Whether the call is over.
  bool follow(Call& call);
  void cancel(const std::string& id);

  /// `members` are those of the result, as JSON without the braces.
  void answer(const Asker& asker, const std::string& members);
  void answer_with_text(const Asker& asker, std::string_view text, bool is_error);
  std::string introduction() const;

  LazyRun& run_;
  std::string workspace_;
  std::string guidance_;
  std::list<Call> calls_;
  bool is_initialized_ = false;
  bool takes_batches_ = false;
  bool is_closed_ = false;
};

}  // namespace backtrail::mcp
