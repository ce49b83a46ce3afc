// What is kept of a MySQL or MariaDB connection. Its statements are mysql_session.cc's business.
#include "recorder/protocols/mysql.h"

#include "recorder/protocols/mysql_session.h"

namespace backtrail::recorder {
namespace mysql {
namespace {

/// What a caching_sha2_password server says when it knows the password already.
constexpr std::string_view fast_verdict = "\x01\x03";
constexpr size_t longest_proof = size_t{64} << 10;

class ConnectionDecoder final : public FramedDecoder {
 public:
  explicit ConnectionDecoder(Report& report) : FramedDecoder(report, "MySQL", framing) {}

 private:
  enum class Phase { greeting, login, challenges, commands };

  void take(Side side, const WireFrame& frame) override {
    const bool starts_payload = (side == Side::client ? requests_ : answers_).follow(frame);
    if (side == Side::client) {
      take_request(frame, starts_payload);
    } else if (phase_ == Phase::challenges) {
      if (starts_payload) take_login_answer(frame);
    } else {
      take_answer(frame, starts_payload);
    }
  }

  void take_unfinished(Side side, const WireFrame& frame) override {
    if (side == Side::server) {
      if (phase_ != Phase::challenges) keep_masked(side, frame, masked_answer(frame));
    } else if (phase_ == Phase::commands && !is_change_of_user(frame)) {
      keep_masked(side, frame, masked_request(frame));
    } else {
      log_gap("undecoded", "ends in the middle of a login");
    }
  }

  void conclude() override {
    // A client that lacks the plugin hangs up at the challenge, and in a replay it must meet the same one.
    if (phase_ == Phase::challenges) keep(Side::server, unanswered_challenge_);
    if (session_) session_->finish();
    session_.reset();
  }

  // The login.

  void take_login(const WireFrame& frame) {
    if (phase_ == Phase::greeting) return give_up("undecoded", "logs in before it has been greeted");
    std::optional<Login> login = parse_login(frame.body, offered_);
    if (!login) return give_up("undecoded", "logs in by a protocol older than 4.1");
    if (login->is_tls_request && !before_tls_) {
      before_tls_ = login->capabilities;
      keep(Side::client, frame.header, frame.body);
      return expect_tls();
    }
    login->capabilities = before_tls_.value_or(login->capabilities);
    session_.emplace(report(), login->capabilities);
    begin_login(frame, std::move(*login));
    // A server goes by the flag alone, however much else the packet holds.
    if (!before_tls_ && (login_.capabilities & capability::tls)) give_up("encrypted", "uses TLS that was not opened");
  }

  void change_user(const WireFrame& frame) {
    const bool is_ahead = phase_ == Phase::challenges || (session_ && !session_->is_idle());
    begin_login(frame, parse_change_user(frame.body, login_.capabilities));
    if (!is_ahead) return;
    phase_ = Phase::commands;
    give_up("undecoded", "changes its user before it has had all its answers");
  }

  void begin_login(const WireFrame& frame, Login login) {
    login_ = std::move(login);
    keep(Side::client, packet(sequence_of(frame), login_.without_secrets));
    outcome_sequence_ = sequence_of(frame) + 1;
    is_challenged_ = false;
    phase_ = Phase::challenges;
  }

  void take_login_answer(const WireFrame& frame) {
    const uint8_t kind = first_byte(frame.body);
    if (kind != marker::ok && kind != marker::error) {
      if (!std::exchange(is_challenged_, true)) unanswered_challenge_ = packet(outcome_sequence_, frame.body);
      return;
    }
    unanswered_challenge_.clear();
    phase_ = Phase::commands;
    if (kind == marker::ok && login_.awaits_fast_verdict) keep(Side::server, packet(outcome_sequence_++, fast_verdict));
    keep(Side::server, packet(outcome_sequence_, frame.body));

    // Even a change of user that fails ends the transaction.
    if (session_) session_->reset();
    if (kind == marker::error) return;
    Outcome welcome = parse_outcome(frame.body, login_.capabilities);
    if (!welcome.database) welcome.database = login_.database;
    if (session_) session_->note(welcome);
    if (login_.capabilities & (capability::compress | capability::compress_zstd)) give_up("undecoded", "is compressed");
  }

  // Commands.

  void take_request(const WireFrame& frame, bool starts_payload) {
    if (phase_ == Phase::greeting || phase_ == Phase::login) {
      if (starts_payload) take_login(frame);
      return;
    }
    // An answer to a challenge is never numbered 0. What is, is a command that has not waited for the login's outcome.
    if (starts_payload) is_proof_ = phase_ == Phase::challenges && sequence_of(frame) != 0;
    if (is_proof_ && frame.size > longest_proof) return give_up("undecoded", "answers a challenge at too great length");
    if (is_proof_) return unanswered_challenge_.clear();
    if (starts_payload && is_change_of_user(frame)) return change_user(frame);
    const std::optional<std::string> masked = starts_payload ? masked_request(frame) : std::nullopt;
    keep_masked(Side::client, frame, masked);
    if (is_uploading()) {
      session_->upload(frame.body);
      if (starts_payload && frame.size == 0) session_->end_upload();
    } else if (starts_payload) {
      follow(session_,
             [&] { session_->request(masked ? std::string_view(*masked) : frame.body, frame.size == full_packet); });
    }
  }

  void take_answer(const WireFrame& frame, bool starts_payload) {
    const std::optional<std::string> masked = starts_payload ? masked_answer(frame) : std::nullopt;
    keep_masked(Side::server, frame, masked);
    if (phase_ == Phase::greeting) {
      offered_ = parse_greeting(frame.body);
      phase_ = Phase::login;
    } else if (starts_payload) {
      follow(session_, [&] { session_->answer(masked ? WireFrame{frame.header, *masked, masked->size()} : frame); });
    }
  }

  bool is_uploading() const { return session_ && session_->is_uploading(); }

  bool is_command(const WireFrame& frame, uint8_t kind) const {
    return !is_uploading() && sequence_of(frame) == 0 && first_byte(frame.body) == kind;
  }

  bool is_change_of_user(const WireFrame& frame) const { return is_command(frame, command::change_user); }

  std::optional<std::string> masked_request(const WireFrame& frame) {
    if (!is_command(frame, command::query) && !is_command(frame, command::prepare)) return std::nullopt;
    const std::string_view sql = sql_in(frame.body, login_.capabilities);
    std::optional<std::string> masked = mask(sql, session_ ? session_->dialect() : usual_dialect);
    if (masked) masked->insert(0, frame.body.substr(0, frame.body.size() - sql.size()));
    return masked;
  }

  std::optional<std::string> masked_answer(const WireFrame& frame) {
    return first_byte(frame.body) == marker::error ? mask_echoes(frame.body) : std::nullopt;
  }

  void keep_masked(Side side, const WireFrame& frame, const std::optional<std::string>& masked) {
    if (!masked) return keep(side, frame.header, frame.body);
    const size_t size = std::min(frame.size - frame.body.size() + masked->size(), full_packet);
    keep(side, header(size, sequence_of(frame)), *masked);
  }

  Phase phase_ = Phase::greeting;
  PayloadStarts requests_;
  PayloadStarts answers_;
  Capabilities offered_ = 0;
  std::optional<Capabilities> before_tls_;  ///< The server keeps to these, whatever the login inside TLS says.
  Login login_;
  uint8_t outcome_sequence_ = 0;  ///< The number of the server's next packet, had there been no challenge.
  std::string unanswered_challenge_;
  bool is_challenged_ = false;
  bool is_proof_ = false;
  std::optional<Session> session_;
};

Likeness recognise(std::string_view from_client, std::string_view from_server) {
  return from_client.empty() ? recognise_greeting(from_server) : Likeness::no;
}

std::unique_ptr<Decoder> make(Report& report) { return std::make_unique<ConnectionDecoder>(report); }

}  // namespace
}  // namespace mysql

constinit const StreamProtocol mysql_protocol = {"mysql", mysql::recognise, mysql::make};

}  // namespace backtrail::recorder
