// Undoing the ways in which bytes are written as text. Each function decodes whatever in `text` could be in its
// encoding and leaves the rest out, with a line break between one piece and the next. Much of that is noise.
#pragma once

#include <string>
#include <string_view>

namespace backtrail {

/// Either alphabet, wrapped or not. A piece may have been cut anywhere, so it is decoded from each of four beginnings.
std::string from_base64(std::string_view text);
/// In either case. Each piece of 16 characters or more stands alone, as the labels of a DNS name do.
std::string from_base32(std::string_view text);
/// Lists of bytes as programs print them: 65, 66 or 0x41, 0x42 or &#65;&#66;.
std::string from_numbers(std::string_view text);
/// Pairs of digits, perhaps in groups.
std::string from_hex(std::string_view text);
/// Lines that begin with an offset, as xxd, hexdump and od write them. Groups are read in both byte orders.
std::string from_dump(std::string_view text);
/// The words that have %XX in them or a plus sign, which is read both as itself and as a blank.
std::string from_percent_escapes(std::string_view text);
/// The lines that have escapes as in JSON or C.
std::string from_backslash_escapes(std::string_view text);
/// Only the letters and digits, which joins what was split by putting something else between its parts.
std::string without_separators(std::string_view text);

}  // namespace backtrail
