#include "recorder/protocols/protocols.h"

#include <algorithm>
#include <array>
#include <bitset>
#include <utility>
#include <vector>

#include "recorder/protocols/dns.h"
#include "recorder/protocols/http.h"
#include "recorder/protocols/mysql.h"
#include "recorder/protocols/postgres.h"
#include "recorder/protocols/redis.h"
#include "recorder/protocols/unrecognised.h"

namespace backtrail::recorder {
namespace {

using namespace std::string_view_literals;

/// A stream is unknown once one side has sent this much and no protocol has claimed it.
constexpr size_t longest_undecided = 4096;
constexpr size_t deepest_tunnel = 8;

class PlainBytes final : public Decoder {
 public:
  explicit PlainBytes(Report& report) : report_(report) {}

  void feed(Side side, std::string_view bytes) override { report_.keep(side, bytes); }
  void finish() override {}

 private:
  Report& report_;
};

std::unique_ptr<Decoder> make_plain_bytes(Report& report) { return std::make_unique<PlainBytes>(report); }

void log_encryption(Report& report, const std::string& protocol) {
  report.log(event::Gap{"encrypted", protocol + " was not opened, so only its encrypted bytes are kept", false});
}

std::unique_ptr<Decoder> make_closed_tls(Report& report) {
  log_encryption(report, "a TLS connection");
  return make_plain_bytes(report);
}

std::unique_ptr<Decoder> make_closed_ssh(Report& report) {
  log_encryption(report, "an SSH connection");
  return make_plain_bytes(report);
}

Likeness begins_with(std::string_view bytes, std::string_view start) {
  if (bytes.starts_with(start)) return Likeness::yes;
  return start.starts_with(bytes) ? Likeness::too_early : Likeness::no;
}

/// A handshake record that holds a ClientHello.
Likeness recognise_tls(std::string_view from_client, std::string_view /*from_server*/) {
  constexpr size_t record_header = 5;
  if (begins_with(from_client, "\x16\x03") == Likeness::no) return Likeness::no;
  return begins_with(from_client.substr(std::min(record_header, from_client.size())), "\x01");
}

Likeness recognise_http2(std::string_view from_client, std::string_view /*from_server*/) {
  return begins_with(from_client, http2_preface);
}

Likeness recognise_ssh(std::string_view from_client, std::string_view /*from_server*/) {
  return begins_with(from_client, "SSH-");
}

// The protocols are asked after every byte and the first to say yes has the stream, so the choice does not depend on
// how the bytes were split. Until then, bytes are kept at once and as they are, because a replay of an unknown protocol
// may be waiting for any one of them. So a protocol must say yes no later than at the first byte that its decoder would
// not keep as it is.
const std::array stream_protocols{
    postgres_protocol,
    mysql_protocol,
    StreamProtocol{"http", recognise_http, make_http_decoder},
    StreamProtocol{"http", recognise_http2, make_http2_decoder},
    StreamProtocol{"redis", recognise_redis, make_redis_decoder},
    StreamProtocol{"dns", recognise_dns, make_dns_decoder},
    StreamProtocol{"tls", recognise_tls, make_closed_tls},
    StreamProtocol{"unknown", recognise_ssh, make_closed_ssh},
};
constexpr StreamProtocol unknown_protocol{
    "unknown", nullptr, [](Report& report) -> std::unique_ptr<Decoder> { return make_unrecognised_decoder(report); }};

/// The report of a decoder that starts late: it leaves out what has been kept already.
class LateReport final : public Report {
 public:
  explicit LateReport(Report& report) : report_(report) {
    if (const auto* outer = dynamic_cast<const LateReport*>(&report)) depth_ = outer->depth_ + 1;
  }

  /// How many streams this one is tunnelled through.
  size_t depth() const { return depth_; }
  void keep_ahead(Side side, std::string_view bytes) {
    ahead(side) += bytes.size();
    report_.keep(side, bytes);
  }
  /// While it is set, the decoder is catching up on what came at that moment.
  void set_past(std::optional<Sequence> moment) { past_ = moment; }

  void keep(Side side, std::string_view bytes) override {
    const size_t known = std::min(ahead(side), bytes.size());
    ahead(side) -= known;
    if (known < bytes.size()) report_.keep(side, bytes.substr(known));
  }
  void mark_fresh() override {
    if (!past_) report_.mark_fresh();
  }
  std::string fingerprint(std::string_view secret) override { return report_.fingerprint(secret); }
  Sequence moment() const override { return past_ ? *past_ : report_.moment(); }
  bool is_in_tls() const override { return report_.is_in_tls(); }
  void log(event::Query query) override { report_.log(std::move(query)); }
  void log(event::Requested request) override { report_.log(std::move(request)); }
  void log(event::Resolved lookup) override { report_.log(std::move(lookup)); }
  void log(event::Gap gap) override { report_.log(std::move(gap)); }

 private:
  size_t& ahead(Side side) { return ahead_.at(static_cast<size_t>(side)); }

  Report& report_;
  size_t depth_ = 0;
  std::array<size_t, 2> ahead_{};
  std::optional<Sequence> past_;
};

class Chooser final : public StreamDecoder {
 public:
  explicit Chooser(Report& report) : report_(report) {
    if (report_.depth() <= deepest_tunnel) return;
    report_.log(event::Gap{"undecoded", "a connection has too many tunnels within tunnels"});
    hand_over(unknown_protocol);
  }

  void feed(Side side, std::string_view bytes) override {
    if (bytes.empty()) return;
    if (!decoder_) {
      const StreamProtocol* protocol = recognise(side, bytes);
      if (protocol == nullptr) {
        undecided_.push_back({side, report_.moment(), std::string(bytes)});
        return report_.keep_ahead(side, bytes);
      }
      hand_over(*protocol);
    }
    decoder_->feed(side, bytes);
  }

  void finish() override {
    if (!decoder_) hand_over(unknown_protocol);
    decoder_->finish();
  }

  std::string_view protocol() const override {
    if (chosen_ == &unknown_protocol) return static_cast<const StreamDecoder&>(*decoder_).protocol();
    return chosen_ == nullptr ? "" : chosen_->name;
  }

 private:
  struct Stretch {
    Side side;
    Sequence moment;
    std::string bytes;
  };

  const StreamProtocol* recognise(Side side, std::string_view bytes) {
    std::string& sent = side == Side::client ? from_client_ : from_server_;
    for (const char byte : bytes) {
      sent += byte;
      for (size_t index = 0; index < stream_protocols.size(); ++index) {
        if (ruled_out_[index]) continue;
        const StreamProtocol& protocol = stream_protocols.at(index);
        const Likeness likeness = protocol.recognise(from_client_, from_server_);
        if (likeness == Likeness::yes) return &protocol;
        ruled_out_[index] = likeness == Likeness::no;
      }
      if (ruled_out_.all() || sent.size() == longest_undecided) return &unknown_protocol;
    }
    return nullptr;
  }

  void hand_over(const StreamProtocol& protocol) {
    decoder_ = protocol.make(report_);
    chosen_ = &protocol;
    for (const Stretch& stretch : std::exchange(undecided_, {})) {
      report_.set_past(stretch.moment);
      decoder_->feed(stretch.side, stretch.bytes);
    }
    report_.set_past(std::nullopt);
  }

  LateReport report_;
  std::string from_client_;
  std::string from_server_;
  std::bitset<stream_protocols.size()> ruled_out_;
  std::vector<Stretch> undecided_;
  const StreamProtocol* chosen_ = nullptr;
  std::unique_ptr<Decoder> decoder_;
};

class Datagrams final : public Decoder {
 public:
  explicit Datagrams(Report& report) : report_(report), dns_(make_dns_datagram_decoder(report)) {}

  void feed(Side side, std::string_view bytes) override {
    if (side == Side::client && !std::exchange(has_begun_, true)) {
      if (is_quic_initial(bytes)) log_encryption(report_, "a QUIC connection");
      if (bytes.starts_with("\x16\xfe\xff\0\0"sv) || bytes.starts_with("\x16\xfe\xfd\0\0"sv)) {
        log_encryption(report_, "a DTLS connection");
      }
    }
    dns_->feed(side, bytes);
  }
  void finish() override { dns_->finish(); }

 private:
  /// A long header of version 1 or 2, padded as a client's first datagram must be.
  static bool is_quic_initial(std::string_view bytes) {
    constexpr size_t shortest = 1200;
    if (bytes.size() < shortest || (bytes[0] & 0xc0) != 0xc0) return false;
    return bytes.substr(1, 4) == "\0\0\0\x01"sv || bytes.substr(1, 4) == "\x6b\x33\x43\xcf";
  }

  Report& report_;
  std::unique_ptr<Decoder> dns_;
  bool has_begun_ = false;
};

}  // namespace

std::unique_ptr<StreamDecoder> make_stream_decoder(Report& report) { return std::make_unique<Chooser>(report); }

std::unique_ptr<Decoder> make_datagram_decoder(Report& report) { return std::make_unique<Datagrams>(report); }

}  // namespace backtrail::recorder
