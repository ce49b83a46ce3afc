// What is kept of a PostgreSQL connection. Its statements are postgres_session.cc's business.
#include "recorder/protocols/postgres.h"

#include "recorder/protocols/postgres_session.h"

namespace backtrail::recorder {
namespace postgres {
namespace {

class ConnectionDecoder final : public FramedDecoder {
 public:
  explicit ConnectionDecoder(Report& report) : FramedDecoder(report, "PostgreSQL", opening_framing) {
    framer(Side::server).switch_to(server_framing);
  }

 private:
  void take(Side side, const WireFrame& frame) override {
    if (side == Side::server) return awaits_letter_ ? take_letter(frame.header) : take_answer(frame);
    if (!has_started_) return take_opening(frame);
    take_request(frame);
  }

  void take_unfinished(Side side, const WireFrame& frame) override {
    if (side == Side::server) {
      keep_answer(frame);
    } else if (has_started_) {
      keep_request(frame);
    } else {
      keep(side, frame.header, frame.body);
    }
  }

  void conclude() override {
    // A client that has no password hangs up at the challenge, and in a replay it must meet the same one.
    keep(Side::server, unanswered_challenge_);
    if (session_) session_->finish();
    session_.reset();
  }

  void take_opening(const WireFrame& frame) {
    keep(Side::client, frame.header, frame.body);
    Opening opening = parse_opening(frame.body);
    switch (opening.kind) {
      case Opening::Kind::startup:
        has_started_ = true;
        framer(Side::client).switch_to(client_framing);
        session_.emplace(report(), std::move(opening.database));
        return;
      case Opening::Kind::tls_request:
      case Opening::Kind::gss_request:
        if (awaits_letter_ || !framer(Side::server).is_between_messages()) break;
        awaits_letter_ = true;
        framer(Side::server).switch_to(letter_framing);
        return;
      case Opening::Kind::cancel_request:
        return;
      case Opening::Kind::old_startup:
      case Opening::Kind::unknown:
        break;
    }
    give_up("undecoded", "opens in an unknown way");
  }

  void take_letter(std::string_view letter) {
    keep(Side::server, letter);
    awaits_letter_ = false;
    framer(Side::server).switch_to(server_framing);
    if (letter == "S") expect_tls();
    if (letter == "G") give_up("encrypted", "is encrypted with GSSAPI");
  }

  void take_request(const WireFrame& frame) {
    const std::optional<std::string> masked = keep_request(frame);
    if (request_type_ == client::password) {
      unanswered_challenge_.clear();
      is_challenged_ = true;
    }
    if (!frame.is_first()) return;
    follow(session_, [&] {
      session_->request(request_type_, masked ? std::string_view(*masked) : frame.body, !frame.is_whole());
    });
  }

  void take_answer(const WireFrame& frame) {
    const std::optional<std::string> masked = keep_answer(frame);
    if (!frame.is_first()) return;
    follow(session_,
           [&] { session_->answer(answer_type_, masked ? std::string_view(*masked) : frame.body, !frame.is_whole()); });
  }

  /// Returns the body that it kept, if that is not the frame's.
  std::optional<std::string> keep_request(const WireFrame& frame) {
    if (frame.is_first()) request_type_ = frame.header[0];
    if (request_type_ == client::password) return std::nullopt;
    std::optional<std::string> masked;
    if (frame.is_first() && (request_type_ == client::query || request_type_ == client::parse)) {
      FieldReader fields(frame.body);
      if (request_type_ == client::parse) fields.terminated();
      const size_t start = frame.body.size() - fields.rest().size();
      const std::string_view sql = fields.terminated();
      masked = mask(sql, session_ ? session_->dialect() : Dialect());
      if (masked) masked->insert(0, frame.body.substr(0, start)).append(frame.body.substr(start + sql.size()));
    }
    keep_message(Side::client, frame, masked);
    return masked;
  }

  /// Likewise.
  std::optional<std::string> keep_answer(const WireFrame& frame) {
    if (frame.is_first()) answer_type_ = frame.header[0];
    if (answer_type_ == server::authentication && frame.body != std::string_view("\0\0\0\0", 4)) {
      // Only a first challenge is free of what was derived from the password.
      if (!is_challenged_ && frame.is_whole()) unanswered_challenge_ = message(answer_type_, frame.body);
      return std::nullopt;
    }
    unanswered_challenge_.clear();
    const bool is_complaint = answer_type_ == server::error || answer_type_ == server::notice;
    std::optional<std::string> masked = is_complaint && frame.is_first() ? mask_echoes(frame.body) : std::nullopt;
    keep_message(Side::server, frame, masked);
    return masked;
  }

  void keep_message(Side side, const WireFrame& frame, const std::optional<std::string>& masked) {
    if (!masked) return keep(side, frame.header, frame.body);
    keep(side, header(frame.header[0], frame.size - frame.body.size() + masked->size()), *masked);
  }

  std::optional<Session> session_;
  std::string unanswered_challenge_;
  char request_type_ = 0;
  char answer_type_ = 0;
  bool awaits_letter_ = false;
  bool has_started_ = false;
  bool is_challenged_ = false;
};

Likeness recognise(std::string_view from_client, std::string_view from_server) {
  constexpr size_t telling = 8;
  if (from_client.empty()) return from_server.empty() ? Likeness::too_early : Likeness::no;
  if (from_client.substr(0, 2).find_first_not_of('\0') != std::string_view::npos) return Likeness::no;
  if (from_client.size() < telling) return Likeness::too_early;
  const bool is_opening = opening_framing.body_size(from_client.substr(0, 4)) &&
                          parse_opening(from_client.substr(4, 4)).kind != Opening::Kind::unknown;
  return is_opening ? Likeness::yes : Likeness::no;
}

std::unique_ptr<Decoder> make(Report& report) { return std::make_unique<ConnectionDecoder>(report); }

}  // namespace
}  // namespace postgres

constinit const StreamProtocol postgres_protocol = {"postgres", postgres::recognise, postgres::make};

}  // namespace backtrail::recorder
