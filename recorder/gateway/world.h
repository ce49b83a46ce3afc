// What lies beyond the gateway: the real network or, in a replay, the record of it.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "base/poller.h"
#include "recorder/files/location.h"
#include "recorder/gateway/address.h"
#include "recorder/gateway/tls.h"
#include "store/exchange.h"

namespace backtrail::recorder {

namespace gates {
class Customs;
class Inspection;
}  // namespace gates

struct Destination {
  std::string protocol;  ///< As in event::Connected, and so is `address`.
  std::string address;
  std::optional<InternetAddress> internet;
  std::optional<Location> place;  ///< Of a Unix socket's file, as the container sees it.
};

/// What becomes of a client's wish for TLS.
struct TlsTerms {
  bool is_opened = false;  ///< If not, the client's handshake is with the server itself.
  TlsOffice::Voucher voucher = TlsOffice::Voucher::authority;
  std::string protocol;
};

/// The far side of one connection, or of one socket's datagrams to one address. No method blocks.
class Line {
 public:
  virtual ~Line() = default;

  virtual void watch(Poller& /*poller*/) {}
  /// 0 once it is connected, or else an errno. Empty while it is dialling.
  virtual std::optional<int> outcome() const = 0;

  /// Whether `send` is to get the client's bytes as the log keeps them, and not as they were sent.
  virtual bool takes_kept_bytes() const { return false; }
  virtual void send(std::string_view bytes) = 0;
  /// See PieceKind::fresh. Only a line that takes kept bytes is told.
  virtual void begin_afresh() {}
  /// The client will send no more.
  virtual void close() {}
  /// How many of the client's bytes are waiting.
  virtual size_t backlog() const { return 0; }
  /// The server's next bytes, its close or a reset. It reads no further ahead than this is called.
  virtual std::optional<Piece> receive() = 0;

  /// Asked again and again until it answers. If TLS is opened, `send` and `receive` carry plain text from then on.
  virtual std::optional<TlsTerms> open_tls(const TlsOpening& /*opening*/) { return TlsTerms{}; }
  /// The client would not take our certificate.
  virtual void note_refused_tls() {}
};

class World {
 public:
  virtual ~World() = default;

  /// Whether a loopback address or Unix socket that is not forwarded leads there all the same.
  virtual bool claims(const Destination& destination) const = 0;
  virtual std::unique_ptr<Line> dial(Author author, const Destination& destination) = 0;
  /// An action is about to return.
  virtual void note_return() {}

  /// Is shown each database's schema, before any of its statements.
  std::function<void(const event::SchemaFound&)> on_schema = [](const event::SchemaFound&) {};
};

}  // namespace backtrail::recorder
