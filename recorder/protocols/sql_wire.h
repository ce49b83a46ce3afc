// What the PostgreSQL and MySQL protocols have in common: messages that state their length, and fields within them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "recorder/protocols/decoder.h"
#include "recorder/protocols/sql_text.h"

namespace backtrail::recorder {

/// Takes fields off the front of a message. Past its end it gives what there is, or zero, and remembers that it did.
class FieldReader {
 public:
  explicit FieldReader(std::string_view bytes) : rest_(bytes) {}

  std::string_view bytes(uint64_t count);
  uint64_t big_endian(size_t width);
  uint64_t little_endian(size_t width);
  /// Up to the next zero byte, which it skips.
  std::string_view terminated();

  std::string_view rest() const { return rest_; }
  bool ran_out() const { return ran_out_; }

 private:
  std::string_view rest_;
  bool ran_out_ = false;
};

std::string big_endian(uint64_t number, size_t width);
std::string little_endian(uint64_t number, size_t width);
/// The two's-complement number in the low `width` bytes.
int64_t with_sign(uint64_t number, size_t width);
/// The IEEE 754 number of 4 or 8 bytes, in the fewest digits that name it.
std::string float_text(uint64_t bits, size_t width);

/// A message, or one stretch of a long one.
struct WireFrame {
  std::string_view header;  ///< Empty in all but the first stretch.
  std::string_view body;
  size_t size = 0;  ///< Of the message's whole body.

  bool is_first() const { return !header.empty(); }
  bool is_whole() const { return is_first() && body.size() == size; }
};

struct Framing {
  size_t header_size = 0;
  std::optional<size_t> (*body_size)(std::string_view header) = nullptr;  ///< Nothing, if that is no header.
};

/// Cuts a stream into frames. A message comes whole, or else its first `limit` bytes do, however the stream was split.
class Framer {
 public:
  static constexpr size_t client_limit = size_t{16} << 20;
  static constexpr size_t server_limit = size_t{1} << 20;

  Framer(Framing framing, size_t limit) : framing_(framing), limit_(limit) {}

  /// Takes from `input`. The frame is valid until the next call. Without one, either `input` is used up or `is_lost`.
  std::optional<WireFrame> next(std::string_view& input);
  /// Only between messages.
  void switch_to(Framing framing) { framing_ = framing; }

  bool is_lost() const { return is_lost_; }
  /// What was taken and not yet returned.
  std::string_view held() const { return is_spent_ ? std::string_view() : held_; }
  /// The same, if it starts with a sound header.
  std::optional<WireFrame> unfinished() const;
  bool is_between_messages() const { return held().empty() && to_come_ == 0; }

 private:
  std::optional<std::string_view> gather(std::string_view& input, size_t wanted);

  Framing framing_;
  size_t limit_;
  std::string held_;
  size_t size_ = 0;
  size_t to_come_ = 0;  ///< Of a long message whose first stretch has been returned.
  bool is_spent_ = false;
  bool is_lost_ = false;
};

/// A decoder of framed messages, which falls back on keeping bytes where the frames end.
class FramedDecoder : public Decoder {
 public:
  void feed(Side side, std::string_view bytes) final;
  void finish() final;

 protected:
  FramedDecoder(Report& report, std::string_view product, Framing framing);

  /// Keeps the frame, and follows the conversation.
  virtual void take(Side side, const WireFrame& frame) = 0;
  /// Keeps the start of a message that never ended.
  virtual void take_unfinished(Side side, const WireFrame& frame) = 0;
  /// No more frames will come.
  virtual void conclude() = 0;

  Report& report() const { return report_; }
  Framer& framer(Side side) { return side == Side::client ? client_ : server_; }
  void keep(Side side, std::string_view header, std::string_view body = {});
  /// What follows is TLS, unless the gateway has opened it by then.
  void expect_tls() { expects_tls_ = true; }
  /// Logs a gap whose detail is "a PRODUCT connection WHAT".
  void log_gap(const std::string& kind, std::string_view what);
  /// Logs a gap, and after the current frame keeps bytes as they are.
  void give_up(const std::string& kind, std::string_view what);

  /// Takes a step in a session. One that throws is finished and dropped, with a gap, but its passwords are still
  /// masked.
  template <typename Session, typename Step>
  void follow(std::optional<Session>& session, Step step) {
    if (!session) return;
    try {
      step();
    } catch (const Error& error) {
      log_gap("undecoded", error.what());
      session->finish();
      session.reset();
    }
  }

  /// `sql` with fingerprints for its passwords. Nothing, if it has none.
  std::optional<std::string> mask(std::string_view sql, Dialect dialect);
  /// Likewise for a server's complaint, which may quote a recent statement.
  std::optional<std::string> mask_echoes(std::string_view complaint);

 private:
  void leave_frames();
  void flush();

  Report& report_;
  std::string_view product_;
  Framer client_;
  Framer server_;
  Side keeping_ = Side::client;
  std::string kept_;  ///< Gathered, so that a turn of many small messages is one call to the report.
  std::vector<std::string> recent_passwords_;
  bool expects_tls_ = false;
  bool has_given_up_ = false;
  bool has_left_frames_ = false;
};

}  // namespace backtrail::recorder
