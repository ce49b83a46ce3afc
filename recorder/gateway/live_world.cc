#include "recorder/gateway/live_world.h"

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "recorder/gateway/wire.h"

namespace backtrail::recorder {
namespace {

class DatagramLine : public Line {
 public:
  explicit DatagramLine(const InternetAddress& address)
      : socket_(open_host_socket(address.family(), SOCK_DGRAM)),
        outcome_(socket_ && ::connect(socket_.get(), address.get(), address.size()) == 0 ? 0 : errno) {}

  void watch(Poller& poller) override {
    poller.watch(socket_.get(), POLLIN, [this](short) { is_readable_ = true; });
  }

  std::optional<int> outcome() const override { return outcome_; }

  void send(std::string_view bytes) override {
    const auto attempt = [&] { return ::send(socket_.get(), bytes.data(), bytes.size(), 0); };
    if (retry(attempt) >= 0 || errno != ECONNREFUSED) return;
    was_refused_ = true;  // An earlier datagram was.
    retry(attempt);
  }

  std::optional<Piece> receive() override {
    if (std::exchange(was_refused_, false)) return Piece{PieceKind::reset};
    if (!std::exchange(is_readable_, false)) return std::nullopt;
    const std::span<char> buffer = read_buffer();
    const ssize_t count = retry([&] { return ::recv(socket_.get(), buffer.data(), buffer.size(), 0); });
    if (count >= 0) return Piece{PieceKind::server, std::string(buffer.data(), count)};
    return errno == EAGAIN ? std::nullopt : std::optional(Piece{PieceKind::reset});
  }

 private:
  Fd socket_;
  int outcome_;
  bool is_readable_ = false;
  bool was_refused_ = false;
};

class LiveWorld : public World {
 public:
  LiveWorld(RunWriter& log, const RunSetting& setting, TlsOffice& office) : board_{log, setting, office, *this} {}

  bool claims(const Destination& destination) const override {
    const std::optional<Location>& place = destination.place;
    if (!place || !place->state || place->state->kind != FileKind::socket) return false;
    const auto holds_it = [&](const std::string& folder) { return is_within(place->path, folder); };
    return holds_it(board_.setting.workspace) || std::ranges::any_of(board_.setting.persisted, holds_it);
  }

  std::unique_ptr<Line> dial(Author author, const Destination& destination) override {
    if (destination.protocol == "udp") return std::make_unique<DatagramLine>(*destination.internet);
    Fd file;
    if (std::ranges::count(board_.setting.network.forwarded, destination.address) > 0 && !destination.internet) {
      // The run may be able to write there, and a link of its making could lead to any socket of the host's.
      file = open_beneath(open_file("/", O_PATH).get(), destination.address, O_PATH);
    } else if (destination.place) {
      file = destination.place->pin();
    }
    return dial_stream(board_, author, destination, std::move(file));
  }

 private:
  Switchboard board_;
};

}  // namespace

std::unique_ptr<World> make_live_world(RunWriter& log, const RunSetting& setting, TlsOffice& office) {
  return std::make_unique<LiveWorld>(log, setting, office);
}

}  // namespace backtrail::recorder
