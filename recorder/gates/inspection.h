// One connection's bytes, kept until the policy has let them pass.
#pragma once

#include "recorder/gates/customs.h"

namespace backtrail::recorder::gates {

/// How often a waiting connection asks again.
constexpr Nanoseconds between_questions = 50 * one_millisecond;

class Inspection {
 public:
  /// `customs` must outlive it.
  Inspection(Customs& customs, Crossing crossing);
  Inspection(const Inspection&) = delete;
  Inspection& operator=(const Inspection&) = delete;
  ~Inspection() { customs_.end_session(crossing_.session); }

  void hear_client(std::string_view bytes);
  void hear_server(std::string_view bytes) { screen_->hear_server(bytes); }
  /// The client is sending bytes that cannot be seen.
  void lose_sight() { is_blind_ = true; }
  /// The gateway is about to say something for the client, such as the name that it wants in TLS.
  void expect_more() { has_news_ = true; }

  /// Returns the bytes that may now go on.
  std::string release(Author author);

  /// Whether no more should be heard until `release` has been called again.
  bool is_waiting() const { return step_ && !refusal_; }
  /// Whether it waits only for a budget.
  bool is_delayed() const { return is_waiting() && step_->clearance.empty(); }
  /// Once it has one, nothing more passes. It is what to tell the client, and may be empty.
  const std::optional<std::string>& refusal() const { return refusal_; }
  /// Whether what the client sends still matters.
  bool is_needed() const { return crossing_.outside || !screen_->worst_case().empty(); }

  /// In place of all the above, for datagrams. After an answer to wait, it must be asked about the same one.
  policy::Answer::Kind ask_about_datagram(std::string_view bytes);

 private:
  struct Step {
    Clearance clearance;
    size_t end = 0;  ///< In `bytes_`.
    std::shared_ptr<screens::Screen> successor;
  };

  std::optional<Step> next_step(Author author);
  policy::Answer take(Step& step, std::string& released);

  Customs& customs_;
  Crossing crossing_;
  std::shared_ptr<screens::Screen> screen_;
  std::string bytes_;
  size_t screened_ = 0;  ///< How much of `bytes_` the screen has done with.
  size_t released_ = 0;  ///< It runs ahead of that while the protocol is not known.
  std::optional<Step> step_;
  std::optional<std::string> refusal_;
  bool has_news_ = false;
  bool is_blind_ = false;
  bool is_admitted_ = false;
};

}  // namespace backtrail::recorder::gates
