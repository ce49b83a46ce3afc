// A stream to a real server:
//
//     relay <-> interposer, during a database login <-> our TLS, if opened <-> server's socket
#include <sys/un.h>

#include <algorithm>
#include <deque>

#include "base/error.h"
#include "base/path.h"
#include "recorder/gateway/live_world.h"
#include "recorder/gateway/wire.h"
#include "recorder/protocols/interposer.h"

namespace backtrail::recorder {
namespace {

class LiveStream : public Line, public LoginContext {
 public:
  LiveStream(Switchboard& board, Author author, Destination destination, Fd file)
      : board_(board), author_(author), destination_(std::move(destination)), file_(std::move(file)) {
    dial();
  }

  void watch(Poller& poller) override {
    if (dialling_ && !destination_.internet) {  // A Unix socket cannot be polled for room in its listener's queue.
      dial();
      poller.wake_at(now(CLOCK_MONOTONIC) + 10 * one_millisecond);
    } else if (dialling_) {
      poller.watch(server_.socket(), POLLOUT, [this](short) { end_dialling(pending_error()); });
    } else if (const short events = server_.events(arrived_.empty()); events != 0) {
      poller.watch(server_.socket(), events, [this](short) {
        server_.flush();
        if (arrived_.empty()) read();
      });
    }
  }

  std::optional<int> outcome() const override { return outcome_; }

  void send(std::string_view bytes) override {
    if (!has_proposed_tls_ && preamble_.size() < longest_preamble) preamble_ += bytes.substr(0, longest_preamble);
    if (has_ended_ && server_.is_deaf() && arrived_.empty()) arrived_.push_back({PieceKind::reset});
    if (!interposer_) return write(bytes);
    Interposer::Outgoing outgoing;
    interposer_->from_client(bytes, outgoing);
    carry(std::move(outgoing));
  }

  void close() override {
    wants_close_ = true;
    if (interposer_ && is_logging_in_) return;  // It may have more to say.
    if (tls_) {
      tls_->close();
      server_.send(tls_->take_outgoing());
    }
    server_.close();
  }

  size_t backlog() const override { return server_.backlog(); }

  std::optional<Piece> receive() override {
    if (arrived_.empty() || is_deciding_) return std::nullopt;
    Piece piece = std::move(arrived_.front());
    arrived_.pop_front();
    return piece;
  }

  std::optional<TlsTerms> open_tls(const TlsOpening& opening) override {
    if (!std::exchange(has_proposed_tls_, true)) begin_handshake(opening);
    if (dialling_ || awaits_tunnel_) return std::nullopt;
    if (!tls_) return TlsTerms{};
    if (tls_->state() == TlsSession::State::handshake && !has_ended_) return std::nullopt;
    is_deciding_ = false;
    const bool works = tls_->state() == TlsSession::State::open || tls_->state() == TlsSession::State::closed;
    const bool is_trusted = works && tls_->distrust().empty();
    // Database clients do not check certificates unless told to, and their logins cannot be begun again. A client
    // that does check refuses a certificate that nobody vouches for, as it would have the server's.
    if (opening.is_database || (is_trusted && !tls_->was_asked_for_certificate())) {
      if (!works) return std::nullopt;
      return TlsTerms{true, is_trusted ? TlsOffice::Voucher::authority : TlsOffice::Voucher::nobody, tls_->protocol()};
    }
    step_aside();
    return open_tls(opening);
  }

  void note_refused_tls() override { board_.unopened.emplace(destination_.address, tls_name_); }

  bool wants_schema(event::Engine engine, const std::string& database) override {
    schema_ = {engine, destination_.address, database};
    is_logging_in_ = !board_.known_schemas.contains(schema_);
    return is_logging_in_;
  }

  void log(event::SchemaFound schema) override {
    schema.server = destination_.address;
    if (!board_.known_schemas.insert(schema_).second) return;
    board_.world.on_schema(schema);
    board_.log.append(author_, std::move(schema));
  }

  void log(event::Gap gap) override {
    gap.detail = fmt::format("{}: {}", destination_.address, gap.detail);
    board_.log.append(author_, std::move(gap));
  }

  std::string channel_binding() const override { return tls_ ? tls_->channel_binding() : std::string(); }

 private:
  static constexpr size_t longest_preamble = 64 << 10;

  void dial() {
    const std::optional<InternetAddress>& internet = destination_.internet;
    if (!internet && !file_) return end_dialling(ENOENT);
    Fd socket = open_host_socket(internet ? internet->family() : AF_UNIX, SOCK_STREAM);
    if (!socket) return end_dialling(errno);
    server_ = Wire(std::move(socket));
    sockaddr_un local{.sun_family = AF_UNIX};  // By descriptor, so that neither a long path nor a new link matters.
    fmt::format("/proc/self/fd/{}", file_.get()).copy(local.sun_path, sizeof local.sun_path - 1);
    const int status = internet ? ::connect(server_.socket(), internet->get(), internet->size())
                                : ::connect(server_.socket(), reinterpret_cast<const sockaddr*>(&local), sizeof local);
    dialling_ = status != 0 && errno == (internet ? EINPROGRESS : EAGAIN);
    if (!dialling_) end_dialling(status == 0 ? 0 : errno);
  }

  int pending_error() const {
    int error = 0;
    socklen_t size = sizeof error;
    ::getsockopt(server_.socket(), SOL_SOCKET, SO_ERROR, &error, &size);
    return error;
  }

  void end_dialling(int error) {
    dialling_ = false;
    const bool was_reset = error == ECONNRESET || error == EPIPE;  // After it had been accepted.
    const bool is_first = !outcome_;
    if (is_first) outcome_ = was_reset ? 0 : error;
    if (error != 0) return end({PieceKind::reset});
    if (!is_first) server_.send(preamble_);
  }

  void begin_handshake(const TlsOpening& opening) {
    const std::optional<InternetAddress>& internet = destination_.internet;
    const std::string host = internet ? internet->host() : "localhost";
    tls_name_ = opening.server_name.empty() ? host : opening.server_name;
    const auto covers = [&](const std::string& glob) {
      const std::string named = fmt::format("{}:{}", tls_name_, internet ? internet->port() : 0);
      return glob == destination_.address ||
             std::ranges::any_of(std::array{host, destination_.address, tls_name_, named},
                                 [&](const std::string& name) { return glob_matches(glob, name); });
    };
    std::vector<std::string> protocols = opening.protocols;
    const bool needs_http2 = std::erase(protocols, "h2") > 0 && protocols.empty();
    const NetworkSetting& network = board_.setting.network;
    if (needs_http2 || network.authority.empty() || std::ranges::any_of(network.untouched, covers) ||
        board_.unopened.contains({destination_.address, tls_name_})) {
      return;
    }
    tls_ = board_.office.call(tls_name_, protocols);
    is_deciding_ = true;
    server_.send(tls_->take_outgoing());
  }

  /// Leaves the server to the client's own judgement, on a new connection.
  void step_aside() {
    board_.unopened.emplace(destination_.address, tls_name_);
    tls_.reset();
    interposer_.reset();
    arrived_.clear();
    has_ended_ = false;
    awaits_tunnel_ = !preamble_.empty();
    dial();
  }

  void write(std::string_view plain) {
    if (!tls_) return server_.send(plain);
    tls_->send(plain);
    server_.send(tls_->take_outgoing());
  }

  void read() {
    std::string_view bytes = server_.read();
    if (awaits_tunnel_) {  // The client has had the proxy's answer to its CONNECT once already.
      tunnel_answer_ += bytes;
      awaits_tunnel_ = tunnel_answer_.find("\r\n\r\n") == std::string::npos && tunnel_answer_.size() < longest_preamble;
    } else if (tls_) {
      take(tls_->receive(bytes));
      server_.send(tls_->take_outgoing());
    } else {
      take(bytes);
    }
    const TlsSession::State state = tls_ ? tls_->state() : TlsSession::State::open;
    if (state == TlsSession::State::closed) return end({PieceKind::server_closed});
    if (state == TlsSession::State::failed || server_.input() == Wire::Input::broken) return end({PieceKind::reset});
    if (server_.input() == Wire::Input::closed) end({PieceKind::server_closed, tls_ ? "abruptly" : ""});
  }

  void take(std::string_view plain) {
    if (plain.empty()) return;
    if (!interposer_) return arrived_.push_back({PieceKind::server, std::string(plain)});
    Interposer::Outgoing outgoing;
    interposer_->from_server(plain, outgoing);
    carry(std::move(outgoing));
  }

  void carry(Interposer::Outgoing outgoing) {
    write(outgoing.to_server);
    if (!outgoing.to_client.empty()) arrived_.push_back({PieceKind::server, std::move(outgoing.to_client)});
    if (!interposer_->is_done()) return;
    interposer_.reset();
    if (wants_close_) close();
  }

  void end(Piece piece) {
    if (std::exchange(has_ended_, true)) return;
    awaits_tunnel_ = false;
    if (interposer_) {
      Interposer::Outgoing outgoing;
      interposer_->finish(outgoing);
      carry(std::move(outgoing));
      interposer_.reset();
    }
    arrived_.push_back(std::move(piece));
  }

  Switchboard& board_;
  Author author_;
  Destination destination_;
  Fd file_;

  Wire server_;
  std::optional<int> outcome_;
  std::deque<Piece> arrived_;
  bool dialling_ = false;
  bool wants_close_ = false;
  bool has_ended_ = false;

  std::unique_ptr<Interposer> interposer_ = make_interposer(*this);
  std::tuple<event::Engine, std::string, std::string> schema_;
  bool is_logging_in_ = false;

  std::unique_ptr<TlsClient> tls_;
  std::string tls_name_;
  std::string preamble_;  ///< What the client sent before its ClientHello.
  std::string tunnel_answer_;
  bool has_proposed_tls_ = false;
  bool is_deciding_ = false;  ///< Until then, what arrives may be for nobody.
  bool awaits_tunnel_ = false;
};

}  // namespace

std::unique_ptr<Line> dial_stream(Switchboard& board, Author author, const Destination& destination, Fd file) {
  return std::make_unique<LiveStream>(board, author, destination, std::move(file));
}

}  // namespace backtrail::recorder
