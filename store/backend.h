// The ways to reach a store's records.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "store/format/protocol.h"

namespace backtrail {

/// For one thread.
class Backend {
 public:
  virtual ~Backend() = default;

  /// Throws the failure, if the reply is one.
  virtual Reply ask(const Request& request) = 0;

  std::optional<std::string> get(std::string key);
  /// Gives every record that `scan` selects. The sink may use this backend.
  void for_each(request::Scan scan, const std::function<void(const KeyValue&)>& sink);
};

/// The shared service, which is started now if need be, and again whenever it dies. Once `cancel` becomes readable,
/// waiting for a reply throws.
std::unique_ptr<Backend> connect_to_service(const std::string& directory, int cancel = -1);

/// A process of the caller's own that opens the database read-only, for where no service can run.
std::unique_ptr<Backend> open_read_only(const std::string& directory);

}  // namespace backtrail
