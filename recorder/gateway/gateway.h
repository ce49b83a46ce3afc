// Every connection of a run: which way it goes, and the record of what passes over it.
//
// The container's network leads nowhere, so what the gateway does not carry does not leave.
#pragma once

#include <list>
#include <map>
#include <set>

#include "recorder/files/flows.h"
#include "recorder/gateway/datagrams.h"
#include "recorder/gateway/relay.h"
#include "recorder/gateway/taps.h"

namespace backtrail::recorder {

enum class Route {
  inside,    ///< To another of the run's processes, or to nobody.
  direct,    ///< Outside, by the kernel's own means, since there is no container.
  relayed,   ///< Outside, through the gateway.
  refused,   ///< Outside, in a run that has no network.
  to_setup,  ///< To the server that a replay's setup has started on that port.
};

class Gateway {
 public:
  /// It leads nowhere until it is given a world.
  Gateway(RunWriter& log, Container& container, const RunSetting& setting, Channels& channels, FlowTracker& flows);

  void lead_to(std::unique_ptr<World> world);
  /// From now on nothing passes but what they clear. They must outlive it.
  void submit_to(gates::Customs& customs) { customs_ = &customs; }
  TlsOffice& office() { return office_; }
  Taps& taps() { return taps_; }

  void note_action(ActionIndex index, const event::ActionStarted& call);
  /// A process of the run has bound a socket. `name` is as in Peer.
  void note_bound(Author author, const Socket& socket, const std::string& name);
  /// The connections of the process go with it to the action that it now works for.
  void note_assigned(const Process& process);
  void note_exit(Process& process);

  Route route(const Socket& socket, const Destination& destination, const std::string& name) const;
  /// The inside server that a `to_setup` route leads to.
  std::optional<InternetAddress> listener_on(uint16_t port) const;

  /// For a relayed stream: dials, and then connects `copy`, which is the client's socket. Returns as `start_connecting`
  /// does, or nothing if it is to be asked again. `bind` is called just before the socket is connected.
  std::optional<int> connect(Author author, const std::shared_ptr<Socket>& socket, const Destination& destination,
                             int copy, const std::function<void()>& bind);
  /// For relayed datagrams from a socket with that port. Returns 0 or an errno.
  int open_datagrams(Author author, const std::shared_ptr<Socket>& socket, uint16_t port,
                     const Destination& destination, const Endpoint& way);
  /// Logs a connection that is not relayed, or any failure. Returns the event.
  event::Connected log_attempt(Author author, const Destination& destination, const Endpoint& way, int error,
                               bool outside);
  /// Listens to a connection that is not relayed, which the call has just made.
  void tap(const Call& call, const Socket& socket, const event::Connected& connected);

  void watch(Poller& poller);
  void advance();
  /// An action is about to return. Takes what clients have sent so far, and stores all that has passed.
  void settle();
  /// The run's processes have gone. Waits for as long as servers go on taking what was sent, and ends every record.
  void finish();

 private:
  struct Dial {
    Author author;
    std::shared_ptr<Socket> socket;
    Destination destination;
    std::unique_ptr<Line> line;
    Nanoseconds patient_until = 0;  ///< The client's call is held until then, so that it can get the true outcome.
    std::optional<Door> door;       ///< Once its socket has been connected.
  };

  struct Relayed {
    std::shared_ptr<Socket> socket;
    Relay relay;
  };

  std::shared_ptr<Conversation> converse(Author author, const event::Connected& connected);
  /// Null if no rule could be about what passes.
  std::shared_ptr<gates::Inspection> inspect(Author author, const Endpoint& way, const event::Connected& connected);
  /// Logs the outcome, and starts the relay if there is to be one.
  void conclude(Dial& dial, int outcome);
  void conclude_held(Dial& dial, int outcome);
  /// Returns as `start_connecting` does.
  int lead_to_door(Dial& dial, Door::State state, int copy);
  void abandon(Dial& dial);
  // These end the connections whose clients stopped waiting before they got in.
  void abandon_dials();
  void abandon_relays();
  void store();

  RunWriter& log_;
  Container& container_;
  const RunSetting& setting_;
  Channels& channels_;
  FlowTracker& flows_;
  TlsOffice office_;
  std::optional<Routing> routing_;
  std::unique_ptr<World> world_;
  gates::Customs* customs_ = nullptr;

  std::set<ActionIndex> setups_;
  std::set<std::pair<Protocol, std::string>> bound_;
  std::set<uint16_t> setup_ports_;

  std::list<Dial> dials_;
  std::vector<std::unique_ptr<Line>> abandoned_;  ///< Kept until `advance`, since the poller may yet call them.
  std::optional<Nanoseconds> roll_call_at_;
  std::list<Relayed> relays_;
  std::optional<Datagrams> datagrams_;
  Taps taps_;
  std::vector<std::weak_ptr<Conversation>> conversations_;
  std::optional<Nanoseconds> store_by_;
};

}  // namespace backtrail::recorder
