#include "recorder/gateway/gateway.h"

#include <algorithm>
#include <system_error>

#include "base/error.h"
#include "recorder/files/socket_diagnostics.h"
#include "recorder/gates/inspection.h"

namespace backtrail::recorder {
namespace {

/// Longer than most round trips. A client whose server takes longer waits for its own next SYN, up to a second more.
constexpr Nanoseconds longest_held_call = 300 * one_millisecond;
constexpr Nanoseconds longest_unstored = 500 * one_millisecond;
constexpr Nanoseconds between_roll_calls = one_second;
constexpr Nanoseconds longest_stalled_farewell = 10 * one_second;

bool is_forwarded(const NetworkSetting& network, const Destination& destination) {
  const auto has = [&](const std::string& address) { return std::ranges::count(network.forwarded, address) > 0; };
  const std::optional<InternetAddress>& internet = destination.internet;
  return has(destination.address) || (internet && has(fmt::format("localhost:{}", internet->port())) &&
                                      (internet->host() == "127.0.0.1" || internet->host() == "::1"));
}

bool has_gone(const Socket& socket, const std::set<uint64_t>& open) {
  return socket.protocol == Protocol::tcp && !open.contains(socket.inode);
}

}  // namespace

Gateway::Gateway(RunWriter& log, Container& container, const RunSetting& setting, Channels& channels,
                 FlowTracker& flows)
    : log_(log),
      container_(container),
      setting_(setting),
      channels_(channels),
      flows_(flows),
      office_(setting.network) {
  if (!setting.contained || !setting.network.is_open) return;
  routing_.emplace(container);
  datagrams_.emplace(container, *routing_);
}

void Gateway::lead_to(std::unique_ptr<World> world) {
  world_ = std::move(world);
  world_->on_schema = [this](const event::SchemaFound& schema) {
    if (customs_ != nullptr) customs_->learn(schema);
  };
}

void Gateway::note_action(ActionIndex index, const event::ActionStarted& call) {
  store();  // A replay sends nothing that was stored after an action's start until that action has begun.
  if (call.actor == event::Actor::harness && call.tool == "setup") setups_.insert(index);
  if (customs_ != nullptr && customs_->flows() != nullptr) customs_->flows()->taint().note_action(index, call);
}

void Gateway::note_bound(Author author, const Socket& socket, const std::string& name) {
  bound_.emplace(socket.protocol, name);
  if (socket.protocol == Protocol::tcp && setups_.contains(author.action)) setup_ports_.insert(std::stoi(name));
}

void Gateway::note_assigned(const Process& process) {
  for (const auto& weak : conversations_) {
    const std::shared_ptr<Conversation> conversation = weak.lock();
    if (!conversation || conversation->author().process != process.author.process) continue;
    if (conversation->author() != process.author) conversation->store();
    conversation->set_author(process.author);
  }
}

void Gateway::note_exit(Process& process) {
  taps_.on_exit(process);
  for (auto& [socket, relay] : relays_) {
    if (relay.conversation().author() != process.author) continue;
    relay.drain();
    if (const Process* heir = flows_.holder_of(*socket, process)) relay.conversation().set_author(heir->author);
  }
  std::erase_if(dials_, [&](Dial& dial) {
    if (dial.author != process.author) return false;
    const Process* heir = dial.door ? flows_.holder_of(*dial.socket, process) : nullptr;
    if (heir != nullptr) dial.author = heir->author;
    if (heir == nullptr) abandon(dial);
    return heir == nullptr;
  });
}

void Gateway::abandon(Dial& dial) {
  log_attempt(dial.author, dial.destination, {}, EINPROGRESS, true);
  abandoned_.push_back(std::move(dial.line));
}

void Gateway::abandon_dials() {
  const std::set<uint64_t> open = open_internet_sockets(container_.socket_diagnostics(), IPPROTO_TCP);
  std::erase_if(dials_, [&](Dial& dial) {
    const bool is_abandoned = dial.door && has_gone(*dial.socket, open);
    if (is_abandoned) abandon(dial);
    return is_abandoned;
  });
}

void Gateway::abandon_relays() {
  const std::set<uint64_t> open = open_internet_sockets(container_.socket_diagnostics(), IPPROTO_TCP);
  std::erase_if(relays_, [&](Relayed& relayed) {
    if (relayed.relay.has_client() || !has_gone(*relayed.socket, open)) return false;
    relayed.relay.drain();  // It may have come and gone.
    if (!relayed.relay.has_client()) relayed.relay.conversation().finish();
    return !relayed.relay.has_client();
  });
}

std::optional<InternetAddress> Gateway::listener_on(uint16_t port) const {
  const std::optional<std::string> host = find_listener(container_.socket_diagnostics(), port);
  return host ? InternetAddress::from(*host, port) : std::nullopt;
}

Route Gateway::route(const Socket& socket, const Destination& destination, const std::string& name) const {
  const std::optional<InternetAddress>& internet = destination.internet;
  const bool is_near = !internet || is_containers_own(*internet);
  const bool was_bound = bound_.contains({socket.protocol, name});
  if (!setting_.contained) return is_near && was_bound ? Route::inside : Route::direct;

  const bool is_tcp = socket.protocol == Protocol::tcp;
  if (!is_near && is_tcp && setup_ports_.contains(internet->port()) && listener_on(internet->port())) {
    return Route::to_setup;
  }
  if (is_near) {
    const bool is_taken = was_bound && (!is_tcp || listener_on(internet->port()));
    const bool leaves = is_forwarded(setting_.network, destination) || (world_ && world_->claims(destination));
    if (is_taken || !leaves) return Route::inside;
  }
  const bool can_carry = socket.protocol != Protocol::unix_datagram && !(internet && internet->is_multicast());
  return setting_.network.is_open && world_ && can_carry ? Route::relayed : Route::refused;
}

std::optional<int> Gateway::connect(Author author, const std::shared_ptr<Socket>& socket,
                                    const Destination& destination, int copy, const std::function<void()>& bind) {
  auto dial = std::ranges::find_if(dials_, [&](const Dial& each) { return each.socket == socket && !each.door; });
  const Nanoseconds time = now(CLOCK_MONOTONIC);
  if (dial == dials_.end()) {
    // A replay deals out outcomes in the order of the log, so an attempt that was given up must come before its repeat.
    if (std::ranges::any_of(dials_, [](const Dial& each) { return each.door.has_value(); })) abandon_dials();
    dial = dials_.insert(dials_.end(),
                         {author, socket, destination, world_->dial(author, destination), time + longest_held_call});
  }
  const std::optional<int> outcome = dial->line->outcome();
  if (!outcome && time < dial->patient_until) return std::nullopt;

  // A refusal goes through the kernel, because programs word it differently if a non-blocking call gives it at once.
  const bool is_tcp = socket->protocol == Protocol::tcp;
  int error = outcome.value_or(0);
  if (error == 0 || (error == ECONNREFUSED && is_tcp)) {
    const Door::State state = error != 0           ? Door::State::locked
                              : !outcome && is_tcp ? Door::State::held
                                                   : Door::State::open;
    bind();
    error = lead_to_door(*dial, state, copy);
  }
  const bool is_led = (error == 0 || error == EINPROGRESS) && outcome.value_or(0) == 0;
  if (is_led) Sockets::lead_outside(*socket, destination.address);
  if (is_led && !outcome) return error;
  conclude(*dial, is_led ? 0 : outcome > 0 ? *outcome : error);
  dials_.erase(dial);
  return error;
}

int Gateway::lead_to_door(Dial& dial, Door::State state, int copy) {
  try {
    return dial.door.emplace(container_, *dial.socket, state).lead(copy);
  } catch (const SystemError& error) {
    if (error.code() != EADDRINUSE) throw;
    return EADDRNOTAVAIL;  // What the kernel says when it is out of ports itself.
  }
}

// All that a closing door can tell its client is ECONNREFUSED, and a replay must tell it the same.
void Gateway::conclude_held(Dial& dial, int outcome) {
  if (outcome != 0 && outcome != ECONNREFUSED && dial.socket->protocol == Protocol::tcp) {
    log_.append(dial.author, event::Gap{"socket",
                                        fmt::format("{}: the client was refused, in place of a late \"{}\"",
                                                    dial.destination.address, std::generic_category().message(outcome)),
                                        false});
    outcome = ECONNREFUSED;
  }
  conclude(dial, outcome);
}

void Gateway::conclude(Dial& dial, int outcome) {
  const event::Connected connected = log_attempt(dial.author, dial.destination, *dial.socket, outcome, true);
  if (outcome != 0) return;
  const std::optional<InternetAddress>& internet = dial.destination.internet;
  relays_.push_back({dial.socket, Relay(std::move(*dial.door), std::move(dial.line), converse(dial.author, connected),
                                        inspect(dial.author, *dial.socket, connected), office_,
                                        internet ? internet->host() : "localhost")});
}

int Gateway::open_datagrams(Author author, const std::shared_ptr<Socket>& socket, uint16_t port,
                            const Destination& destination, const Endpoint& way) {
  std::unique_ptr<Line> line = world_->dial(author, destination);
  int error = line->outcome().value_or(0);
  if (error == 0) {
    const auto opener = [this, author, destination, way] {
      return converse(author, log_attempt(author, destination, way, 0, true));
    };
    const event::Connected connected{.protocol = destination.protocol, .address = destination.address, .outside = true};
    error = datagrams_->add(*socket, port, destination, {std::move(line), opener, inspect(author, way, connected)});
  }
  if (error != 0) log_attempt(author, destination, way, error, true);
  return error;
}

event::Connected Gateway::log_attempt(Author author, const Destination& destination, const Endpoint& way, int error,
                                      bool outside) {
  const auto number = [&](const std::shared_ptr<Channel>& channel) {
    return channel && error == 0 ? channels_.announce(author, *channel) : 0;
  };
  event::Connected connected{destination.protocol, destination.address, error,
                             number(way.sink),     number(way.source),  outside};
  log_.append(author, connected);
  return connected;
}

std::shared_ptr<Conversation> Gateway::converse(Author author, const event::Connected& connected) {
  auto conversation = std::make_shared<Conversation>(log_, setting_.network, author, connected);
  conversation->inform(customs_);
  conversations_.push_back(conversation);
  return conversation;
}

std::shared_ptr<gates::Inspection> Gateway::inspect(Author author, const Endpoint& way,
                                                    const event::Connected& connected) {
  if (customs_ == nullptr) return nullptr;
  gates::Crossing crossing{{author, way, connected.address}, connected.sent};
  if (connected.outside) crossing.outside = customs_->connection_to(connected.protocol, connected.address);
  // A stage's lack of a network is no rule, and a stream meets that when it is dialled.
  const bool matters = connected.outside
                           ? !customs_->is_exempt(author, *crossing.outside) &&
                                 (customs_->reads_streams() || customs_->counts_bytes() || connected.protocol == "udp")
                           : customs_->reads_inside();
  return matters ? std::make_shared<gates::Inspection>(*customs_, std::move(crossing)) : nullptr;
}

void Gateway::tap(const Call& call, const Socket& socket, const event::Connected& connected) {
  taps_.add(call.process(), call.fd(), socket, converse(call.author(), connected),
            inspect(call.author(), socket, connected));
}

void Gateway::watch(Poller& poller) {
  for (Dial& dial : dials_) {
    if (!dial.line->outcome()) dial.line->watch(poller);
    if (!dial.door) poller.wake_at(std::max(dial.patient_until, now(CLOCK_MONOTONIC) + one_millisecond));
  }
  bool awaits_client = !dials_.empty();
  for (auto& [socket, relay] : relays_) {
    relay.watch(poller);
    awaits_client = awaits_client || !relay.has_client();
  }
  if (!awaits_client) roll_call_at_.reset();
  if (awaits_client && !roll_call_at_) roll_call_at_ = now(CLOCK_MONOTONIC) + between_roll_calls;
  if (roll_call_at_) poller.wake_at(*roll_call_at_);
  if (datagrams_) datagrams_->watch(poller);
  const auto has_unstored = [](const auto& weak) { return !weak.expired() && weak.lock()->has_unstored(); };
  if (!store_by_ && std::ranges::any_of(conversations_, has_unstored))
    store_by_ = now(CLOCK_MONOTONIC) + longest_unstored;
  if (store_by_) poller.wake_at(*store_by_);
}

void Gateway::advance() {
  const auto is_answered = [](const Dial& dial) { return dial.door && dial.line->outcome(); };
  if (std::ranges::any_of(dials_, is_answered) || (roll_call_at_ && now(CLOCK_MONOTONIC) >= *roll_call_at_)) {
    roll_call_at_.reset();
    abandon_dials();
    abandon_relays();
  }
  abandoned_.clear();
  std::erase_if(dials_, [&](Dial& dial) {
    if (!is_answered(dial)) return false;
    conclude_held(dial, *dial.line->outcome());
    return true;
  });
  std::erase_if(relays_, [](Relayed& relayed) {
    relayed.relay.advance();
    if (!relayed.relay.is_over()) return false;
    relayed.relay.conversation().finish();
    return true;
  });
  if (datagrams_) datagrams_->advance();
  taps_.advance();
  if (store_by_ && now(CLOCK_MONOTONIC) >= *store_by_) store();
}

void Gateway::settle() {
  for (Relayed& relayed : relays_) relayed.relay.drain();
  if (datagrams_) datagrams_->drain();
  advance();
  store();
  if (world_) world_->note_return();
}

void Gateway::store() {
  std::erase_if(conversations_, [](const auto& weak) { return weak.expired(); });
  for (const auto& weak : conversations_) weak.lock()->store();
  store_by_.reset();
}

void Gateway::finish() {
  const auto is_sending = [](const Relayed& relayed) { return relayed.relay.is_sending(); };
  Poller poller;
  std::optional<uint64_t> progress;
  for (Nanoseconds deadline = 0;; poller.wait()) {
    settle();
    uint64_t passed_on = 0;
    for (const auto& [socket, relay] : relays_) passed_on += relay.passed_on();
    const bool has_moved = std::exchange(progress, passed_on) != passed_on;
    const Nanoseconds time = now(CLOCK_MONOTONIC);
    if (has_moved) deadline = time + longest_stalled_farewell;
    if (!has_moved && (time >= deadline || std::ranges::none_of(relays_, is_sending))) break;
    watch(poller);
    poller.wake_at(has_moved ? time : deadline);
  }
  for (auto& [socket, relay] : relays_) {
    if (relay.is_sending()) {
      relay.conversation().log(
          event::Gap{"socket", "the run ended before the server had taken all that was sent", false});
    }
    relay.conversation().finish();
  }
  relays_.clear();
}

}  // namespace backtrail::recorder
