// The real network, as the host reaches it.
#pragma once

#include <set>
#include <tuple>

#include "recorder/gateway/world.h"
#include "store/run_writer.h"

namespace backtrail::recorder {

/// What the lines of one run share.
struct Switchboard {
  RunWriter& log;
  const RunSetting& setting;
  TlsOffice& office;
  const World& world;
  std::set<std::tuple<event::Engine, std::string, std::string>> known_schemas;  ///< With the server and database.
  std::set<std::pair<std::string, std::string>> unopened;  ///< Addresses and names whose TLS proved best left alone.
};

/// The arguments must outlive it.
std::unique_ptr<World> make_live_world(RunWriter& log, const RunSetting& setting, TlsOffice& office);

/// `file` is an O_PATH descriptor of a Unix socket, if the destination is one.
std::unique_ptr<Line> dial_stream(Switchboard& board, Author author, const Destination& destination, Fd file);

}  // namespace backtrail::recorder
