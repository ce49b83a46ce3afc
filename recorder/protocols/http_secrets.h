// Replacing the credentials in an HTTP request by fingerprints.
//
// The scanners take a byte at a time and ask nothing of the syntax around a credential, so they work alike wherever the
// input is split and however malformed it is. They hold back only what may be a credential, until its end.
#pragma once

#include <string>
#include <string_view>
#include <variant>

#include "recorder/protocols/decoder.h"

namespace backtrail::recorder::http {

/// In ASCII.

/// What the scanners write to.
class MaskedText {
 public:
  enum class Secret { plain, header_value, form_value, authority };

  explicit MaskedText(Report& report) : report_(report) {}

  /// Ends the secret, if one is held.
  void pass(char byte);
  void hold(Secret kind, char byte);
  void end_secret();
  /// All that is ready.
  std::string take();
  /// Keeps that, as the client's.
  void keep();

 private:
  Report& report_;
  std::string ready_;
  std::string held_;
  Secret kind_ = Secret::plain;
};

/// The name of a header, parameter or JSON member.
class Name {
 public:
  void add(char byte);
  /// Whether it is a name for a credential. It then starts afresh.
  bool take_verdict();

 private:
  std::string letters_;
  int escape_left_ = 0;
};

/// NAME=VALUE&NAME=VALUE.
class FormScanner {
 public:
  void scan(char byte, MaskedText& text);

 private:
  Name name_;
  bool is_secret_ = false;
};

/// Text with URLs in it.
class UrlScanner {
 public:
  void scan(char byte, MaskedText& text);

 private:
  enum class State { text, colon, slash, authority, query };

  State state_ = State::text;
  FormScanner query_;
};

/// A request line, headers or trailers.
class HeadScanner {
 public:
  void scan(char byte, MaskedText& text);

 private:
  enum class State { line_start, name, after_name, before_secret, secret, other };

  State next_state(char byte);

  State state_ = State::line_start;
  bool continues_secret_ = false;  ///< If the next line is folded.
  Name name_;
  UrlScanner urls_;
};

class JsonScanner {
 public:
  void scan(char byte, MaskedText& text);

 private:
  enum class State { other, string, secret_name, before_secret, secret_string, secret_number };

  State state_ = State::other;
  bool is_escaped_ = false;
  Name name_;
};

/// The fields of multipart/form-data, but not its files.
class MultipartScanner {
 public:
  void scan(char byte, MaskedText& text);

 private:
  enum class State { other, secret_head, secret };

  State state_ = State::other;
  std::string line_;
};

/// Chooses one of the above for a body, by its first byte and its type.
class BodyScanner {
 public:
  explicit BodyScanner(std::string_view content_type = {});

  /// Takes from the front of `bytes` what may hold credentials. The rest of the body is to be kept as it is.
  void scan(std::string_view& bytes, MaskedText& text);

 private:
  struct Opaque {
    static void scan(char byte, MaskedText& text) { text.pass(byte); }
  };

  std::variant<Opaque, FormScanner, JsonScanner, MultipartScanner> scanner_;
  size_t scanned_ = 0;
  bool has_begun_ = false;
};

std::string mask_url(std::string_view url, Report& report);

}  // namespace backtrail::recorder::http
