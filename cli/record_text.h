// Recorded things as a person reads them. Everything here is safe to put on a terminal.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "store/activity.h"
#include "store/history.h"

namespace backtrail {

/// "exit 0, 12 ms", "timed out, 5.0 s", or what stands for an end that is missing from a run in that state.
std::string describe_outcome(const Action& action, RunState state);

/// One line for each change, those in the workspace first. What came, went or moved with its folder is counted on the
/// folder's line.
std::vector<std::string> describe_changes(const std::vector<FileChange>& changes, std::string_view workspace);
std::vector<std::string> describe_gaps(const std::vector<event::Gap>& gaps);

// In these, recorded text is cut to `width` characters, unless that is 0.

/// One line for each query.
std::vector<std::string> outline_queries(const Conversations& conversations, size_t width);
/// A query with its parameters, its outcome and at most `most_rows` rows.
std::vector<std::string> describe_query(const Conversations::Entry<event::Query>& entry, size_t width,
                                        size_t most_rows);
std::vector<std::string> describe_requests(const Conversations& conversations, size_t width);
std::vector<std::string> describe_lookups(const Conversations& conversations, size_t width);
std::string describe_connection(const event::Connected& connection);

/// As a SQL string. It has yet to be made printable.
std::string sql_quoted(std::string_view bytes);
/// The line's first word, padded so that the words after it line up.
std::string line_label(std::string_view word);
/// Keeps the first of equal lines, with their number.
std::vector<std::string> fold_repeats(const std::vector<std::string>& lines);

/// Prints at most `limit` lines after `margin`, and says how many more there are, which `option` would show.
void print_lines(const std::vector<std::string>& lines, std::string_view margin, size_t limit = SIZE_MAX,
                 std::string_view option = "--all");

/// Names the first few on stderr.
void warn_of_omissions(const std::vector<Omission>& omissions);

/// At most the first `limit` bytes. They have yet to be made printable.
std::string head_of(Store& store, const StreamContent& stream, size_t limit);
/// Prints a stream byte for byte, except to a terminal, where it is made printable.
void print_stream(Store& store, const StreamContent& stream);

}  // namespace backtrail
