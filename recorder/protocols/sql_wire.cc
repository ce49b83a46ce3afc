#include "recorder/protocols/sql_wire.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "base/text.h"

namespace backtrail::recorder {
namespace {

/// A buffer that has grown beyond this is given back, since a connection may idle for hours.
constexpr size_t idle_buffer = size_t{64} << 10;
constexpr size_t remembered_passwords = 16;
constexpr size_t longest_remembered_password = 1024;

void recycle(std::string& buffer) {
  buffer.clear();
  if (buffer.capacity() > idle_buffer) buffer.shrink_to_fit();
}

}  // namespace

std::string_view FieldReader::bytes(uint64_t count) {
  ran_out_ |= count > rest_.size();
  return take_front(rest_, count);
}

uint64_t FieldReader::big_endian(size_t width) {
  uint64_t number = 0;
  for (const char byte : bytes(width)) number = number << 8 | static_cast<uint8_t>(byte);
  return ran_out_ ? 0 : number;
}

uint64_t FieldReader::little_endian(size_t width) {
  const std::string_view field = bytes(width);
  uint64_t number = 0;
  for (size_t at = field.size(); at-- > 0;) number = number << 8 | static_cast<uint8_t>(field[at]);
  return ran_out_ ? 0 : number;
}

std::string_view FieldReader::terminated() {
  const std::string_view field = take_front(rest_, rest_.find('\0'));
  bytes(1);
  return field;
}

std::string little_endian(uint64_t number, size_t width) {
  std::string bytes;
  for (; bytes.size() < width; number >>= 8) bytes += static_cast<char>(number);
  return bytes;
}

std::string big_endian(uint64_t number, size_t width) {
  std::string bytes = little_endian(number, width);
  std::ranges::reverse(bytes);
  return bytes;
}

int64_t with_sign(uint64_t number, size_t width) {
  const size_t unused = 64 - 8 * width;
  return static_cast<int64_t>(number << unused) >> unused;
}

std::string float_text(uint64_t bits, size_t width) {
  if (width == sizeof(float)) return fmt::format("{}", std::bit_cast<float>(static_cast<uint32_t>(bits)));
  return fmt::format("{}", std::bit_cast<double>(bits));
}

std::optional<WireFrame> Framer::next(std::string_view& input) {
  if (is_spent_) recycle(held_);
  is_spent_ = false;
  if (input.empty() || is_lost_) return std::nullopt;
  if (to_come_ > 0) {
    const std::string_view stretch = take_front(input, to_come_);
    to_come_ -= stretch.size();
    return WireFrame{.body = stretch, .size = size_};
  }

  const size_t header_size = framing_.header_size;
  const std::optional<std::string_view> header = gather(input, header_size);
  if (!header) return std::nullopt;
  const std::optional<size_t> size = framing_.body_size(*header);
  is_lost_ = !size;
  if (is_lost_) return std::nullopt;
  size_ = *size;
  const std::optional<std::string_view> start = gather(input, header_size + std::min(size_, limit_));
  if (!start) return std::nullopt;
  if (held_.empty()) input.remove_prefix(start->size());
  is_spent_ = true;
  to_come_ = header_size + size_ - start->size();
  return WireFrame{.header = start->substr(0, header_size), .body = start->substr(header_size), .size = size_};
}

/// The message's first bytes. They stay in `input` if they are all there, which spares most messages a copy.
std::optional<std::string_view> Framer::gather(std::string_view& input, size_t wanted) {
  if (held_.empty() && input.size() >= wanted) return input.substr(0, wanted);
  if (held_.size() < wanted) held_ += take_front(input, wanted - held_.size());
  if (held_.size() < wanted) return std::nullopt;
  return std::string_view(held_).substr(0, wanted);
}

std::optional<WireFrame> Framer::unfinished() const {
  const size_t header_size = framing_.header_size;
  if (is_lost_ || held().size() < header_size) return std::nullopt;
  return WireFrame{.header = held().substr(0, header_size), .body = held().substr(header_size), .size = size_};
}

FramedDecoder::FramedDecoder(Report& report, std::string_view product, Framing framing)
    : report_(report),
      product_(product),
      client_(framing, Framer::client_limit),
      server_(framing, Framer::server_limit) {}

void FramedDecoder::feed(Side side, std::string_view bytes) {
  while (!has_given_up_) {
    if (expects_tls_ && !bytes.empty() && !report_.is_in_tls()) {
      give_up("encrypted", "uses TLS that was not opened");
    } else if (const std::optional<WireFrame> frame = framer(side).next(bytes)) {
      take(side, *frame);
    } else if (framer(side).is_lost()) {
      give_up("undecoded", "carries bytes that are no message");
    } else {
      break;
    }
  }
  if (has_given_up_) {
    leave_frames();
    keep(side, bytes);
  }
  flush();
}

void FramedDecoder::finish() {
  leave_frames();
  flush();
}

void FramedDecoder::leave_frames() {
  if (has_left_frames_) return;
  has_left_frames_ = has_given_up_ = true;
  for (const Side side : {Side::client, Side::server}) {
    if (const std::optional<WireFrame> frame = framer(side).unfinished()) take_unfinished(side, *frame);
  }
  conclude();
  // The start of a header came after any challenge that was held back.
  for (const Side side : {Side::client, Side::server}) {
    if (!framer(side).unfinished()) keep(side, framer(side).held());
  }
}

void FramedDecoder::keep(Side side, std::string_view header, std::string_view body) {
  if (side != keeping_) flush();
  keeping_ = side;
  kept_ += header;
  if (body.size() > idle_buffer) {
    flush();
    report_.keep(side, body);
  } else {
    kept_ += body;
  }
}

void FramedDecoder::flush() {
  if (!kept_.empty()) report_.keep(keeping_, kept_);
  recycle(kept_);
}

void FramedDecoder::log_gap(const std::string& kind, std::string_view what) {
  report_.log(event::Gap{.kind = kind, .detail = fmt::format("a {} connection {}", product_, what)});
}

void FramedDecoder::give_up(const std::string& kind, std::string_view what) {
  log_gap(kind, what);
  has_given_up_ = true;
}

std::optional<std::string> FramedDecoder::mask(std::string_view sql, Dialect dialect) {
  return mask_passwords(sql, dialect, [&](std::string_view password) {
    if (password.size() <= longest_remembered_password && std::ranges::count(recent_passwords_, password) == 0) {
      if (recent_passwords_.size() == remembered_passwords) recent_passwords_.erase(recent_passwords_.begin());
      recent_passwords_.emplace_back(password);
    }
    return report_.fingerprint(password);
  });
}

// Only between quotes, or as in a connection string: a short password must not be found inside ordinary words, nor
// inside its own fingerprint when a replay masks the complaint again.
std::optional<std::string> FramedDecoder::mask_echoes(std::string_view complaint) {
  std::optional<std::string> masked;
  for (const std::string& password : recent_passwords_) {
    for (const std::string_view marks : {"''", "\"\"", "= ", "='", ":@"}) {
      const std::string echo = marks[0] + password + marks[1];
      size_t at = (masked ? std::string_view(*masked) : complaint).find(echo);
      if (at == std::string::npos) continue;
      if (!masked) masked = complaint;
      const std::string fingerprint = report_.fingerprint(password);
      for (; at != std::string::npos; at = masked->find(echo, at + 1 + fingerprint.size())) {
        masked->replace(at + 1, password.size(), fingerprint);
      }
    }
  }
  return masked;
}

}  // namespace backtrail::recorder
