// Who may use a store from another host. The store keeps its own CURVE key, and the public key of each guest.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "store/format/ticket.h"

namespace backtrail::remote {

/// In Z85.
struct KeyPair {
  std::string public_key;
  std::string secret_key;
};

KeyPair make_key_pair();
/// The same ever after the first call.
KeyPair store_key_pair(const std::string& directory);

/// The store must have had its service started, which makes its signing key.
Ticket make_ticket(const std::string& directory, const std::string& address, const KeyPair& server,
                   const KeyPair& guest);

/// The ticket's secret key is kept nowhere else. Throws if `name` has been invited already.
Ticket invite(const std::string& directory, const std::string& name, const std::string& address);
void revoke(const std::string& directory, const std::string& name);
/// In order.
std::vector<std::string> invited_names(const std::string& directory);
bool is_invited(const std::string& directory, std::string_view public_key);

std::string own_host_name();

}  // namespace backtrail::remote
