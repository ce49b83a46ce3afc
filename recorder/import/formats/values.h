// Values as transcripts spell them.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/clock.h"
#include "recorder/import/json_document.h"

namespace backtrail::transcripts {

/// From ISO 8601, taken as UTC if it has no zone, or from seconds or milliseconds since the epoch. 0 if it is neither.
Nanoseconds time_in(JsonValue value);
/// 0 if it is missing or absurd.
Nanoseconds from_seconds(JsonValue value);
/// As a shell reports it. Nothing for -1, which several agents write for "not known".
std::optional<int32_t> exit_code_in(JsonValue value);

/// The text of a string, of a list of parts or of one part. A part that is no text shows as its type, as in "[image]",
/// and a value of any other shape as JSON.
std::string text_in(JsonValue content);

/// From the first `open` to the last `close`.
std::optional<std::string_view> between(std::string_view text, std::string_view open, std::string_view close);
/// The whole number that follows the first `mark`.
std::optional<int32_t> number_after(std::string_view text, std::string_view mark);
bool starts_with_any(std::string_view text, std::initializer_list<std::string_view> starts);
bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words);
inline bool has_text(std::string_view text, std::string_view part) { return text.find(part) != text.npos; }

}  // namespace backtrail::transcripts
