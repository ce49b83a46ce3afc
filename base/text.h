// Recorded text is bytes from an adversary. These functions take it apart and make it safe to show.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace backtrail {

std::string to_hex(std::string_view bytes);

inline bool is_digit(char byte) { return byte >= '0' && byte <= '9'; }

/// Changes ASCII letters only.
std::string lower_case(std::string_view text);
/// Without spaces, tabs and line ends at either end.
std::string_view without_blanks(std::string_view text);

/// Removes up to `count` bytes from the front of `bytes`, and returns them.
inline std::string_view take_front(std::string_view& bytes, size_t count) {
  const std::string_view front = bytes.substr(0, count);
  bytes.remove_prefix(front.size());
  return front;
}

/// The non-empty pieces between separators, as views into `text`.
std::vector<std::string_view> split(std::string_view text, char separator);

/// The length of the well-formed UTF-8 character that starts `text`, or 0 if there is none.
size_t utf8_length(std::string_view text);

/// How many bytes must be inserted, removed or replaced to turn one text into the other.
size_t edit_distance(std::string_view from, std::string_view to);

enum class Layout { one_line, keep_lines };

/// Text that a terminal shows and does not obey: control characters, marks that reorder text and bytes that are not
/// UTF-8 become escapes such as \x1b. `keep_lines` lets newlines and tabs through.
std::string printable(std::string_view text, Layout layout = Layout::one_line);

/// The words as a POSIX shell would have to be given them.
std::string shell_join(const std::vector<std::string>& words);

}  // namespace backtrail
