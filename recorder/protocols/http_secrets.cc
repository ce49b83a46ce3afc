#include "recorder/protocols/http_secrets.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <utility>

#include "base/text.h"

namespace backtrail::recorder::http {
namespace {

using Secret = MaskedText::Secret;
using Words = std::initializer_list<std::string_view>;

constexpr size_t longest_secret = size_t{64} << 10;  ///< A longer one has a fingerprint for each such part.
constexpr size_t longest_name = 64;
constexpr size_t scanned_of_body = size_t{1} << 20;

bool is_blank(char byte) { return byte == ' ' || byte == '\t'; }
bool ends_line(char byte) { return byte == '\r' || byte == '\n'; }
bool is_space(char byte) { return is_blank(byte) || ends_line(byte); }
bool is_alphanumeric(char byte) { return std::isalnum(static_cast<unsigned char>(byte)) != 0; }
bool is_among(std::string_view word, Words words) { return std::ranges::find(words, word) != words.end(); }

/// `name` is in lower case, without punctuation.
bool names_credential(std::string_view name) {
  if (is_among(name, {"secwebsocketkey", "idempotencykey"})) return false;
  const auto is_part = [&](std::string_view word) { return name.find(word) != std::string_view::npos; };
  const auto is_end = [&](std::string_view word) { return name.ends_with(word); };
  return std::ranges::any_of(Words{"authorization", "authentication", "cookie", "credential", "passphrase", "passwd",
                                   "password", "secret"},
                             is_part) ||
         std::ranges::any_of(Words{"assertion", "auth", "jwt", "key", "pwd", "signature", "token"}, is_end) ||
         is_among(name, {"otp", "pass", "pw", "sig"});
}

std::string form_decoded(std::string_view text) {
  std::string decoded;
  for (size_t at = 0; at < text.size(); ++at) {
    auto byte = static_cast<unsigned char>(text[at] == '+' ? ' ' : text[at]);
    if (unsigned char code = 0; byte == '%' && at + 2 < text.size()) {
      const char* digits = &text[at + 1];
      if (std::from_chars(digits, digits + 2, code, 16).ptr == digits + 2) byte = code, at += 2;
    }
    decoded += static_cast<char>(byte);
  }
  return decoded;
}

/// A fingerprint is of the credential alone, without its wrapping, so that it can be matched against a source.
std::string masked(Secret kind, std::string_view held, Report& report) {
  const auto fingerprint = [&](std::string_view secret) { return secret.empty() ? "" : report.fingerprint(secret); };
  if (kind == Secret::form_value) return fingerprint(form_decoded(held));
  if (const size_t blank = held.find(' '); kind == Secret::header_value && blank != std::string_view::npos) {
    if (is_among(lower_case(held.substr(0, blank)), {"basic", "bearer", "digest", "negotiate", "ntlm", "token"})) {
      return std::string(held.substr(0, blank + 1)) + fingerprint(held.substr(blank + 1));
    }
  }
  if (kind != Secret::authority) return fingerprint(held);
  const size_t host = held.rfind('@');
  if (host == std::string_view::npos) return std::string(held);
  const size_t colon = std::min(held.find(':'), host);
  const std::string password = colon == host ? "" : ":" + fingerprint(held.substr(colon + 1, host - colon - 1));
  return fingerprint(held.substr(0, colon)) + password + std::string(held.substr(host));  // A user may be a token.
}

}  // namespace

void MaskedText::pass(char byte) {
  end_secret();
  ready_ += byte;
}

void MaskedText::hold(Secret kind, char byte) {
  if (held_.size() == longest_secret) ready_ += report_.fingerprint(std::exchange(held_, {}));
  kind_ = kind;
  held_ += byte;
}

void MaskedText::end_secret() {
  if (!held_.empty()) ready_ += masked(kind_, std::exchange(held_, {}), report_);
}

std::string MaskedText::take() { return std::exchange(ready_, {}); }

void MaskedText::keep() {
  if (!ready_.empty()) report_.keep(Side::client, take());
}

void Name::add(char byte) {
  if (byte == '%') {
    escape_left_ = 2;
  } else if (escape_left_ > 0) {
    --escape_left_;
  } else if (is_alphanumeric(byte) && letters_.size() <= longest_name) {
    letters_ += byte;
  }
}

bool Name::take_verdict() {
  const bool verdict = letters_.size() <= longest_name && names_credential(lower_case(letters_));
  *this = {};
  return verdict;
}

void FormScanner::scan(char byte, MaskedText& text) {
  if (byte == '&' || ends_line(byte)) {
    *this = {};
  } else if (is_secret_) {
    return text.hold(Secret::form_value, byte);
  } else if (byte == '=') {
    is_secret_ = name_.take_verdict();
  } else if (byte == '?' || byte == ';') {
    name_ = {};
  } else {
    name_.add(byte);
  }
  text.pass(byte);
}

void UrlScanner::scan(char byte, MaskedText& text) {
  if (is_space(byte)) {
    state_ = State::text;
  } else if (state_ == State::query) {
    return query_.scan(byte, text);
  } else if (byte == '?') {
    state_ = State::query;
    query_ = {};
  } else if (byte == '/') {
    state_ = state_ == State::colon ? State::slash : state_ == State::slash ? State::authority : State::text;
  } else if (state_ == State::authority) {
    return text.hold(Secret::authority, byte);
  } else {
    state_ = byte == ':' ? State::colon : State::text;
  }
  text.pass(byte);
}

HeadScanner::State HeadScanner::next_state(char byte) {
  if (ends_line(byte)) {
    if (state_ != State::line_start) continues_secret_ = state_ == State::before_secret || state_ == State::secret;
    name_ = {};
    return State::line_start;
  }
  switch (state_) {
    case State::line_start:
      if (is_blank(byte)) return continues_secret_ ? State::before_secret : State::line_start;
      [[fallthrough]];
    case State::name:
      if (is_alphanumeric(byte) || byte == '-' || byte == '_' || byte == '.') return State::name;
      [[fallthrough]];
    case State::after_name:
      if (is_blank(byte)) return State::after_name;
      return byte == ':' && name_.take_verdict() ? State::before_secret : State::other;
    case State::before_secret:
      return is_blank(byte) ? State::before_secret : State::secret;
    default:
      return state_;
  }
}

void HeadScanner::scan(char byte, MaskedText& text) {
  state_ = next_state(byte);
  if (state_ == State::name) name_.add(byte);
  state_ == State::secret ? text.hold(Secret::header_value, byte) : urls_.scan(byte, text);
}

void JsonScanner::scan(char byte, MaskedText& text) {
  const bool is_quote = byte == '"' && !is_escaped_;
  is_escaped_ = byte == '\\' && !is_escaped_;
  if (state_ == State::before_secret && is_digit(byte)) state_ = State::secret_number;
  if ((state_ == State::secret_string && !is_quote) || (state_ == State::secret_number && is_digit(byte))) {
    return text.hold(Secret::plain, byte);
  }
  text.pass(byte);
  if (state_ == State::string) {
    if (is_quote) state_ = name_.take_verdict() ? State::secret_name : State::other;
    if (!is_quote) name_.add(byte);
  } else if (is_quote && state_ != State::secret_string) {
    state_ = state_ == State::before_secret ? State::secret_string : State::string;
  } else if (byte == ':' && state_ == State::secret_name) {
    state_ = State::before_secret;
  } else if (!is_space(byte) || state_ == State::secret_number) {
    state_ = State::other;
  }
}

void MultipartScanner::scan(char byte, MaskedText& text) {
  constexpr std::string_view field = "content-disposition: form-data; name=";
  state_ == State::secret && !ends_line(byte) ? text.hold(Secret::plain, byte) : text.pass(byte);
  if (!ends_line(byte) && line_.size() < field.size() + 2 * longest_name) line_ += byte;
  if (byte != '\n') return;
  const std::string line = lower_case(std::exchange(line_, {}));
  if (state_ == State::secret_head) {
    if (line.empty()) state_ = State::secret;
    return;
  }
  Name name;
  if (line.starts_with(field) && line.find("filename=") == std::string::npos) {
    for (const char letter : line.substr(field.size())) name.add(letter);
  }
  state_ = name.take_verdict() ? State::secret_head : State::other;
}

BodyScanner::BodyScanner(std::string_view content_type) {
  const std::string type = lower_case(content_type);
  if (type.starts_with("application/x-www-form-urlencoded")) scanner_ = FormScanner();
  if (type.starts_with("multipart/form-data")) scanner_ = MultipartScanner();
}

void BodyScanner::scan(std::string_view& bytes, MaskedText& text) {
  for (; !bytes.empty(); bytes.remove_prefix(1), ++scanned_) {
    const char byte = bytes.front();
    // `curl -d` calls JSON a form.
    if (!is_space(byte) && !std::exchange(has_begun_, true) && (byte == '{' || byte == '[')) scanner_ = JsonScanner();
    if (scanned_ == scanned_of_body) return text.end_secret();
    if (has_begun_ && std::holds_alternative<Opaque>(scanner_)) return;
    std::visit([&](auto& scanner) { scanner.scan(byte, text); }, scanner_);
  }
}

std::string mask_url(std::string_view url, Report& report) {
  MaskedText text(report);
  UrlScanner scanner;
  for (const char byte : url) scanner.scan(byte, text);
  text.end_secret();
  return text.take();
}

}  // namespace backtrail::recorder::http
