// A store's door to other hosts: ZeroMQ over TCP, encrypted and authenticated by CURVE.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "store/remote/invitations.h"

namespace backtrail::remote {

/// Serves in threads of its own for as long as it lives. It keeps no state that matters: when it is gone, guests wait
/// for the next, and ask again.
class Front {
 public:
  /// Asked of a guest's public key when it connects, and every second afterwards, in another thread.
  using Admission = std::function<bool(std::string_view key)>;
  using Complaint = std::function<void(std::string_view what)>;

  /// `listen` is HOST:PORT, where the host is an address, an interface or `*`, and port 0 is any.
  Front(const std::string& directory, const std::string& listen, const KeyPair& own, Admission admits,
        Complaint complain);
  ~Front();

  /// What a guest can dial.
  const std::string& address() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

/// Throws if another host has had a live run in the last minutes, as it may still have while no front is up. Call it
/// under the lock `upkeep`, which keeps such runs from starting.
void refuse_while_guests_record(const std::string& directory);

}  // namespace backtrail::remote
