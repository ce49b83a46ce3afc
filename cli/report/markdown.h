// Recorded text in Markdown. It is only ever code, which no renderer takes for markup, and it is printable.
#pragma once

#include <string>
#include <string_view>

namespace backtrail::reporting {

/// Within a line. Not for a table's cell, which a bar would end.
std::string code_span(std::string_view text);
/// Whole lines, for the left margin. `language` is a word of ours.
std::string code_block(std::string_view text, std::string_view language = "text");

}  // namespace backtrail::reporting
