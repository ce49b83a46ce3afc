// What lets a host use another's store, and what the two say to each other.
//
// A joined store is a directory with a ticket and no database. Its service (store/service/relay.h) passes each request
// to the front (store/remote/front.h) of the real one, so clients need not know the difference.
#pragma once

#include <string>
#include <string_view>

namespace backtrail::remote {

constexpr const char* ticket_file = "ticket";

/// A message between hosts has four frames: this, a tag that the reply repeats, the sender's run locks
/// (lock_mirror.h), and a Request or Reply. The last is empty in a heartbeat.
constexpr std::string_view greeting = "backtrail/1";

/// Keys are CURVE's, in Z85.
struct Ticket {
  std::string address;  ///< HOST:PORT.
  std::string server_key;
  std::string secret_key;
  std::string signer;  ///< The store's public signing key, for `verify`.
};

std::string encode_ticket(const Ticket& ticket);
/// Errors call it `name`.
Ticket parse_ticket(std::string_view text, std::string_view name);

/// Throws unless `address` is HOST:PORT or [HOST]:PORT. Returns the host.
std::string_view host_in(std::string_view address);

bool is_joined(const std::string& directory);
/// Throws if it is a store with a database of its own, which cannot be joined.
void require_no_database(const std::string& directory);
/// Makes `directory` a joined store, or gives one a new ticket.
void join_store(const std::string& directory, const Ticket& ticket);

}  // namespace backtrail::remote
