// One stream between a client in the container and the world, with the conversation listening in between:
//
//     client's socket <-> our TLS, if opened <-> a policy's inspection <-> conversation <-> line
#pragma once

#include "recorder/gateway/conversation.h"
#include "recorder/gateway/door.h"
#include "recorder/gateway/wire.h"
#include "recorder/gateway/world.h"

namespace backtrail::recorder {

class Relay {
 public:
  /// `host` is the address that the client dialled, for a certificate if it names no server. `inspection` may be null.
  Relay(Door door, std::unique_ptr<Line> line, std::shared_ptr<Conversation> conversation,
        std::shared_ptr<gates::Inspection> inspection, TlsOffice& office, std::string host);

  Conversation& conversation() { return *conversation_; }
  bool has_client() const { return !door_; }
  /// Whether the client has sent something that the server has yet to get.
  bool is_sending() const;
  /// It grows while the client's bytes move towards the server.
  uint64_t passed_on() const { return taken_ + released_ - line_->backlog(); }
  bool is_over() const;

  void watch(Poller& poller);
  /// Moves what can be moved without asking the kernel for more.
  void advance();
  /// Takes what the client has sent so far, as far as the line has room.
  void drain();

 private:
  enum class Phase {
    opening,  ///< The client may yet turn to TLS.
    asking,   ///< It has, and the line is deciding.
    settled,
  };

  bool is_held() const;
  bool is_refused() const;
  bool wants_input() const { return phase_ != Phase::asking && line_->backlog() < largest_backlog && !is_held(); }
  void admit();
  bool read_client();
  void hear_opening(std::string_view bytes);
  void hear_settled(std::string_view bytes);
  void settle(const TlsTerms& terms);
  void pass_on(std::string_view plain);
  void release();
  void forward(std::string_view plain);
  void end_input();
  void close_line();
  void tell_client(std::string_view plain);
  void deliver(const Piece& piece);

  std::optional<Door> door_;
  Wire client_;
  std::unique_ptr<Line> line_;
  std::shared_ptr<Conversation> conversation_;
  std::shared_ptr<gates::Inspection> inspection_;
  TlsOffice& office_;
  std::string host_;

  Phase phase_ = Phase::opening;
  std::string first_bytes_;
  TlsOpening opening_;
  std::optional<Nanoseconds> held_until_;  ///< While some of `first_bytes_` may be the start of a ClientHello.
  uint64_t taken_ = 0;
  uint64_t released_ = 0;
  std::optional<Nanoseconds> patient_until_;  ///< After a refusal, with a server that has yet to finish.
  bool awaits_answer_ = false;
  bool is_line_closed_ = false;
  std::unique_ptr<TlsSession> tls_;
  bool client_ended_ = false;
  bool server_ended_ = false;
  bool is_broken_ = false;
  bool is_talking_to_nobody_ = false;  ///< Such a client may never read what waits for it.
};

}  // namespace backtrail::recorder
