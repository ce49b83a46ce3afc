// Taking secrets out of one text, in whatever form it has them.
#pragma once

#include <string>
#include <string_view>

#include "analysis/redaction/event_texts.h"
#include "analysis/redaction/secret_set.h"

namespace backtrail::redaction {

/// What stands for a text that is withheld.
constexpr std::string_view withheld_text = "[withheld]";

inline bool is_sqlite_log(std::string_view bytes) { return bytes.starts_with("\x37\x7f\x06"); }

struct Outcome {
  bool is_masked = false;
  std::string obstacle;  ///< Why the text must be withheld. Empty if it may go out.

  bool is_clean() const { return !is_masked && obstacle.empty(); }
};

/// Puts placeholders into `bytes` and keeps its size. It is then searched again, so that it has no obstacle only if
/// no view of it shows a secret. Where there is an obstacle, `bytes` must not go out.
Outcome mask(SecretSet& secrets, std::string& bytes, PlainWords plain_words = PlainWords::found);
/// Likewise for one direction of a connection, where a protocol may hide what passed.
Outcome mask_traffic(SecretSet& secrets, std::string& bytes);
/// Afterwards `text` may go out in any case. Where there is an obstacle, it keeps what it can: a variable its name,
/// a URL its host, a host its domain and a path its other names.
Outcome mask_or_withhold(SecretSet& secrets, TextKind kind, std::string& text);

}  // namespace backtrail::redaction
