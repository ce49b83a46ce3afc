#include "recorder/gateway/conversation.h"

#include <fmt/core.h>

#include "recorder/gates/customs.h"
#include "recorder/gateway/container_engine.h"
#include "store/fingerprint.h"
#include "store/key_masks.h"

namespace backtrail::recorder {
namespace {

/// With one more read on top, this is still one chunk of the store.
constexpr size_t stored_from = 120 << 10;

}  // namespace

Conversation::Conversation(RunWriter& log, const NetworkSetting& network, Author author, event::Connected connected)
    : log_(log), network_(network), author_(author), connected_(std::move(connected)) {
  if (connected_.protocol == "udp") {
    decoder_ = make_datagram_decoder(*this);
  } else {
    std::unique_ptr<StreamDecoder> decoder = make_stream_decoder(*this);
    stream_ = decoder.get();
    decoder_ = std::move(decoder);
  }
  if (is_container_engine(connected_)) note_container_engine();
}

// An engine that the run started itself is traced like any other program.
void Conversation::note_container_engine() {
  if (!connected_.outside || std::exchange(is_with_engine_, true)) return;
  log_.append(author_,
              event::Gap{"container-engine",
                         connected_.address + ": what Docker or its like did for this connection is not seen"});
}

bool Conversation::is_with_database() const {
  return protocol() == "postgres" || protocol() == "mysql" || protocol() == "redis";
}

void Conversation::feed(Side side, std::string_view bytes) {
  if (bytes.empty() && stream_ != nullptr) return;
  is_withholding_ = side == Side::server;
  is_decoding_ ? decoder_->feed(side, bytes) : keep(side, bytes);
}

void Conversation::mark(PieceKind kind, std::string_view bytes) {
  is_in_tls_ = is_in_tls_ || kind == PieceKind::tls || kind == PieceKind::untrusted_tls;
  // A login's challenge is kept only if the client leaves it unanswered, and a replay needs it before the client
  // leaves.
  const bool is_challenged = is_withholding_ && !has_queried_ && (protocol() == "postgres" || protocol() == "mysql");
  if (kind == PieceKind::client_closed && is_challenged) end_decoding();
  end_stretch();
  append_piece(pieces_, kind, bytes);
}

void Conversation::end_decoding() {
  if (std::exchange(is_decoding_, false)) decoder_->finish();
}

void Conversation::store() {
  end_stretch();
  if (!pieces_.empty()) log_.append(author_, event::Exchanged{connected_.sent, log_.put(pieces_)});
  pieces_.clear();
}

void Conversation::finish() {
  line_ = nullptr;
  end_decoding();
  store();
}

void Conversation::keep(Side side, std::string_view bytes) {
  if (side == Side::client && line_ != nullptr) line_->send(bytes);
  if (side == Side::server && !bytes.empty()) is_withholding_ = false;
  if (stream_ == nullptr) {
    append_piece(pieces_, side == Side::client ? PieceKind::client : PieceKind::server, bytes);
  } else {
    if (side != speaker_) end_stretch();
    speaker_ = side;
    stretch_ += bytes;
  }
  if (pieces_.size() + stretch_.size() < stored_from) return;
  // A key is masked only if one piece holds all of it.
  std::string rest = stretch_.substr(stretch_.size() - log_.masks().unfinished_end(stretch_));
  stretch_.resize(stretch_.size() - rest.size());
  store();
  stretch_ = std::move(rest);
}

void Conversation::end_stretch() {
  if (stretch_.empty()) return;
  append_piece(pieces_, speaker_ == Side::client ? PieceKind::client : PieceKind::server, stretch_);
  stretch_.clear();
}

// In a content of its own, so that a replay finds it by its digest without reading the exchange.
void Conversation::mark_fresh() {
  if (!connected_.outside) return;
  if (line_ != nullptr) line_->begin_afresh();
  store();
  mark(PieceKind::fresh);
  store();
}

std::string Conversation::fingerprint(std::string_view secret) {
  return credential_fingerprint(network_.fingerprint_key, secret);
}

void Conversation::log(event::Query query) {
  has_queried_ = true;
  query.session = connected_.sent;
  query.server = connected_.address;
  log_.append(author_, std::move(query));
}

void Conversation::log(event::Requested request) {
  if (asks_container_engine(connected_, request)) note_container_engine();
  request.connection = connected_.sent;
  log_.append(author_, std::move(request));
}

void Conversation::log(event::Resolved lookup) {
  if (customs_ != nullptr && connected_.outside) customs_->learn(lookup);
  lookup.connection = connected_.sent;
  log_.append(author_, std::move(lookup));
}

// Whatever else a connection carries, who could have sent to whom is known. Only a database's tables are not.
void Conversation::log(event::Gap gap) {
  gap.hides_flows = gap.hides_flows && is_with_database();
  gap.detail = fmt::format("{}: {}", connected_.address, gap.detail);
  log_.append(author_, std::move(gap));
}

}  // namespace backtrail::recorder
