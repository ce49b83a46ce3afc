// The record of one connection: its decoder's findings, and the bytes that are kept.
#pragma once

#include <memory>

#include "recorder/gateway/world.h"
#include "recorder/protocols/protocols.h"
#include "store/exchange.h"
#include "store/run_writer.h"

namespace backtrail::recorder {

class Conversation : public Report {
 public:
  /// `connected` has been logged. `log` and `network` must outlive this.
  Conversation(RunWriter& log, const NetworkSetting& network, Author author, event::Connected connected);
  Conversation(const Conversation&) = delete;
  Conversation& operator=(const Conversation&) = delete;

  Author author() const { return author_; }
  void set_author(Author author) { author_ = author; }
  /// Also gives `line` the client's side, as it is kept, until `finish`.
  void dictate_to(Line& line) { line_ = &line; }
  /// Also tells a policy which names lead where.
  void inform(gates::Customs* customs) { customs_ = customs; }
  /// See StreamDecoder::protocol.
  std::string_view protocol() const { return stream_ == nullptr ? "" : stream_->protocol(); }
  bool is_with_database() const;
  bool is_outside() const { return connected_.outside; }

  void feed(Side side, std::string_view bytes);
  /// Keeps a piece that is neither side's bytes.
  void mark(PieceKind kind, std::string_view bytes = {});
  bool has_unstored() const { return !stretch_.empty() || !pieces_.empty(); }
  void store();
  /// Nothing may be fed after this.
  void finish();

  void keep(Side side, std::string_view bytes) override;
  void mark_fresh() override;
  std::string fingerprint(std::string_view secret) override;
  Sequence moment() const override { return log_.next_sequence() - 1; }
  bool is_in_tls() const override { return is_in_tls_; }
  void log(event::Query query) override;
  void log(event::Requested request) override;
  void log(event::Resolved lookup) override;
  void log(event::Gap gap) override;

 private:
  void end_stretch();
  void end_decoding();
  void note_container_engine();

  RunWriter& log_;
  const NetworkSetting& network_;
  Author author_;
  event::Connected connected_;
  StreamDecoder* stream_ = nullptr;  ///< `decoder_`, unless it is for datagrams.
  std::unique_ptr<Decoder> decoder_;
  Line* line_ = nullptr;
  gates::Customs* customs_ = nullptr;
  bool is_in_tls_ = false;

  Side speaker_ = Side::client;
  std::string stretch_;  ///< What `speaker_` has said since the last piece.
  std::string pieces_;
  bool is_withholding_ = false;  ///< The server spoke last, and none of that has been kept.
  bool has_queried_ = false;
  bool is_decoding_ = true;
  bool is_with_engine_ = false;
};

}  // namespace backtrail::recorder
