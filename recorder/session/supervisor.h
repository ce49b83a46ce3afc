// The process that records one run.
#pragma once

#include <list>

#include "recorder/session/warden.h"
#include "recorder/undo/transactions.h"

namespace backtrail::recorder {

/// Decides when actions begin and end. A recording never waits; a replay waits for its background jobs.
class Pacer {
 public:
  virtual ~Pacer() = default;

  virtual void watch(Poller& /*poller*/) {}
  /// Each is asked again and again until it agrees, and then the thing is done at once.
  virtual bool may_begin(ActionIndex /*index*/, const event::ActionStarted& /*call*/) { return true; }
  virtual bool may_end(ActionIndex /*index*/) { return true; }
  virtual bool may_stop() { return true; }

  /// Asked of a call that may begin.
  virtual Plumbing plumbing_for(const event::ActionStarted& /*call*/) { return {}; }
  /// The run is about to end, and no action can begin after this.
  virtual void on_stop() {}
};

/// One thread does everything, so that the log's order is the order in which things were allowed to happen.
class Supervisor {
 public:
  /// Listens in the session's `directory`. `tether`'s hang-up abandons the run, unless it has let go first.
  Supervisor(Container& container, Books& books, Actions& actions, Warden& warden, Observer& observer, Pacer& pacer,
             const std::string& directory, int tether);

  /// Has the tether's hang-up stop the run in good order instead.
  void seal_when_dropped() { is_sealed_when_dropped_ = true; }
  /// Returns once the run is sealed, or abandoned with no process left.
  void serve();
  /// Sends a last frame to everyone who is still waiting.
  void dismiss_clients(char kind, std::string_view payload = {});

 private:
  struct Client {
    std::shared_ptr<FrameStream> stream;
    std::optional<event::ActionStarted> call;  ///< Until it begins.
    char request = 0;                          ///< The message that brought it.
    std::optional<Frame> question;             ///< For the warden, until it has replied.
    std::optional<TerminalSize> terminal;
    std::optional<ActionIndex> action;
    bool hung_up = false;
    bool answered = false;
  };

  void watch(Poller& poller);
  void accept_client();
  void hear(Client& client);
  void obey(Client& client, const Frame& frame);
  void reply(Client& client);
  void begin_action(Client& client);
  void admit(Client& client, LiveAction& action);
  void set_going(Client& client, LiveAction& action);
  void assign_residents();
  void advance();
  void stop_if_unreachable();
  void wind_down();
  LiveAction* running_action(const Client& client);

  Container& container_;
  Books& books_;
  Actions& actions_;
  Warden& warden_;
  Pacer& pacer_;
  Tracer tracer_;
  undo::Transactions transactions_;
  Fd listener_;
  Fd socket_file_;
  int tether_;
  Fd stop_signals_;
  std::list<Client> clients_;
  ActionIndex assignment_ = 0;  ///< The action that the resident processes work for.
  bool stop_wanted_ = false;
  bool stopping_ = false;
  bool abandoned_ = false;
  bool is_sealed_when_dropped_ = false;
  Nanoseconds next_look_ = 0;  ///< At `socket_file_`.
};

}  // namespace backtrail::recorder
