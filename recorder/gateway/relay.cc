#include "recorder/gateway/relay.h"

#include "base/error.h"
#include "recorder/gates/inspection.h"

namespace backtrail::recorder {
namespace {

/// A TLS client sends its hello at one go. One of another protocol may send the same first bytes, and wait.
constexpr Nanoseconds longest_hello = one_second;

// A refusal must follow the answers to all that went before it. So the server is told that nothing more will come, and
// the refusal is given when it hangs up. Some servers drop their work at that news, so it waits for a first answer.
constexpr Nanoseconds longest_wait_for_answer = one_second;
constexpr Nanoseconds longest_wait_for_close = 5 * one_second;

}  // namespace

Relay::Relay(Door door, std::unique_ptr<Line> line, std::shared_ptr<Conversation> conversation,
             std::shared_ptr<gates::Inspection> inspection, TlsOffice& office, std::string host)
    : door_(std::move(door)),
      line_(std::move(line)),
      conversation_(std::move(conversation)),
      inspection_(std::move(inspection)),
      office_(office),
      host_(std::move(host)) {
  if (line_->takes_kept_bytes()) conversation_->dictate_to(*line_);
  door_->open();
  admit();
}

bool Relay::is_held() const { return inspection_ && inspection_->is_waiting(); }

bool Relay::is_refused() const { return inspection_ && inspection_->refusal(); }

bool Relay::is_sending() const {
  return (line_->backlog() > 0 && !line_->takes_kept_bytes()) || (inspection_ && inspection_->is_delayed());
}

bool Relay::is_over() const {
  if (is_held() && !is_broken_) return false;
  const bool client_gone = client_.is_deaf() || client_.input() == Wire::Input::broken;
  if (client_ended_ && client_gone) return !is_sending();
  if (is_talking_to_nobody_) return true;
  return client_.is_flushed() && (is_broken_ || (client_ended_ && server_ended_ && !is_sending()));
}

void Relay::watch(Poller& poller) {
  line_->watch(poller);
  if (held_until_) poller.wake_at(*held_until_);
  if (patient_until_ && !server_ended_) poller.wake_at(*patient_until_);
  if (is_held()) poller.wake_at(now(CLOCK_MONOTONIC) + gates::between_questions);
  if (door_) return poller.watch(door_->listener(), POLLIN, [this](short) { admit(); });
  const short events = client_.events(wants_input());
  if (events == 0) return;
  poller.watch(client_.socket(), events, [this](short) {
    client_.flush();
    if (wants_input()) read_client();
  });
}

void Relay::admit() {
  if (Fd socket = door_ ? door_->admit() : Fd()) {
    client_ = Wire(std::move(socket));
    door_.reset();
  }
}

void Relay::advance() {
  if (door_) return;
  if (held_until_ && now(CLOCK_MONOTONIC) >= *held_until_ && !read_client() && held_until_) settle({});
  if (is_held() || is_refused()) release();
  // A replay's line has its answers at once, so each of these two can make work for the other.
  for (bool moved = true; moved;) {
    moved = false;
    for (std::optional<Piece> piece; client_.backlog() < largest_backlog && (piece = line_->receive());) {
      deliver(*piece);
      if (is_over()) return;
    }
    if (is_refused() && !is_line_closed_ && !awaits_answer_) {
      release();
      moved = true;
    }
    if (phase_ != Phase::asking || server_ended_ || is_held() || is_refused()) continue;
    if (const std::optional<TlsTerms> terms = line_->open_tls(opening_)) {
      settle(*terms);
      moved = true;
    }
  }
}

void Relay::drain() {
  constexpr int most_reads = 64;  // A background job may never stop sending.
  admit();
  for (int reads = 0; reads < most_reads && !door_ && wants_input() && read_client(); ++reads) advance();
  advance();
}

bool Relay::read_client() {
  const std::string_view bytes = client_.read();
  taken_ += bytes.size();
  if (!bytes.empty() && is_broken_) is_talking_to_nobody_ = true;
  if (!bytes.empty()) phase_ == Phase::opening ? hear_opening(bytes) : hear_settled(bytes);
  if (client_.input() == Wire::Input::open) return !bytes.empty();
  if (phase_ == Phase::opening) settle({});
  end_input();
  return false;
}

void Relay::hear_opening(std::string_view bytes) {
  const size_t passed = opening_.clear;
  first_bytes_ += bytes;
  opening_ = find_tls_opening(first_bytes_);
  if (opening_.state == TlsOpening::State::never || opening_.clear < passed) {
    opening_.clear = passed;
    return settle({});
  }
  if (inspection_ && opening_.state == TlsOpening::State::complete) inspection_->expect_more();
  pass_on(std::string_view(first_bytes_).substr(passed, opening_.clear - passed));
  if (opening_.state == TlsOpening::State::complete) phase_ = Phase::asking;
  const bool holds_back = phase_ == Phase::opening && opening_.clear < first_bytes_.size();
  held_until_ = holds_back ? std::optional(now(CLOCK_MONOTONIC) + longest_hello) : std::nullopt;
}

void Relay::settle(const TlsTerms& terms) {
  phase_ = Phase::settled;
  held_until_.reset();
  if (terms.is_opened) {
    std::vector<std::string> names{host_};
    if (!opening_.server_name.empty()) names = {opening_.server_name};
    tls_ = office_.answer(names, terms.voucher, terms.protocol);
    const bool vouched = terms.voucher == TlsOffice::Voucher::authority;
    conversation_->mark(vouched ? PieceKind::tls : PieceKind::untrusted_tls, terms.protocol);
  }
  const std::string held = std::exchange(first_bytes_, {});
  hear_settled(std::string_view(held).substr(opening_.clear));
}

void Relay::hear_settled(std::string_view bytes) {
  if (!tls_) return pass_on(bytes);
  const bool was_shaking_hands = tls_->state() == TlsSession::State::handshake;
  pass_on(tls_->receive(bytes));
  client_.send(tls_->take_outgoing());
  if (tls_->state() == TlsSession::State::closed) end_input();
  if (tls_->state() != TlsSession::State::failed) return;
  if (was_shaking_hands && !is_broken_) {
    line_->note_refused_tls();
    conversation_->log(
        event::Gap{"tls-refused",
                   fmt::format("the client ended its handshake with the gateway ({}); --no-intercept leaves TLS alone",
                               tls_->failure()),
                   false});
  }
  is_broken_ = true;
}

void Relay::pass_on(std::string_view plain) {
  if (!inspection_) return forward(plain);
  inspection_->hear_client(plain);
  release();
}

void Relay::release() {
  const std::string cleared = inspection_->release(conversation_->author());
  released_ += cleared.size();
  forward(cleared);
  if (!is_refused()) return client_ended_ && !is_held() ? close_line() : void();
  const Nanoseconds time = now(CLOCK_MONOTONIC);
  if (!patient_until_) patient_until_ = time + longest_wait_for_answer;
  if (!is_line_closed_ && (!awaits_answer_ || time >= *patient_until_)) {
    close_line();
    patient_until_ = time + longest_wait_for_close;
  }
  if (!server_ended_ && time >= *patient_until_) deliver({PieceKind::server_closed});
}

void Relay::forward(std::string_view plain) {
  if (plain.empty()) return;
  awaits_answer_ = true;
  if (!line_->takes_kept_bytes()) line_->send(plain);  // First, so that the server works while we decode.
  conversation_->feed(Side::client, plain);
}

void Relay::end_input() {
  client_ended_ = true;
  if (!is_held()) close_line();
}

void Relay::close_line() {
  if (std::exchange(is_line_closed_, true)) return;
  conversation_->mark(PieceKind::client_closed);
  line_->close();
}

void Relay::tell_client(std::string_view plain) {
  if (tls_) tls_->send(plain);
  tls_ ? client_.send(tls_->take_outgoing()) : client_.send(plain);
}

// Nothing that the client does next can be logged before the decoder has had its turn.
void Relay::deliver(const Piece& piece) {
  if (server_ended_ && is_refused()) return;
  if (piece.kind == PieceKind::server) {
    tell_client(piece.bytes);
    awaits_answer_ = false;
    if (inspection_) inspection_->hear_server(piece.bytes);
    if (is_refused() && is_line_closed_) patient_until_ = now(CLOCK_MONOTONIC) + longest_wait_for_close;
    return conversation_->feed(Side::server, piece.bytes);
  }
  conversation_->mark(piece.kind, piece.bytes);
  server_ended_ = true;
  const bool is_reset = piece.kind == PieceKind::reset && !is_refused();
  if (is_reset || phase_ == Phase::asking) is_broken_ = true;
  if (is_reset) return client_.reset();
  if (is_refused()) tell_client(*inspection_->refusal());
  if (tls_ && (piece.bytes.empty() || is_refused())) {
    tls_->close();
    client_.send(tls_->take_outgoing());
  }
  client_.close();
}

}  // namespace backtrail::recorder
