// The service's life from launch to exit.
#pragma once

#include <span>

namespace rocksdb {
class Env;
}  // namespace rocksdb

namespace backtrail {

/// Returns the exit status. Clients start the service (store/backend.cc) with a socket as its standard input, on which
/// it first says, as a Reply, whether it could start. `environment` is for the Database.
int run_service(std::span<char* const> argv, rocksdb::Env* environment = nullptr);

}  // namespace backtrail
