#include "cli/record_text.h"

#include <algorithm>
#include <map>
#include <system_error>

#include "base/path.h"
#include "base/text.h"
#include "cli/terminal.h"
#include "store/exchange.h"

namespace backtrail {
namespace {

std::string describe_end(const event::ActionEnded& end) {
  if (end.ending == event::Ending::timed_out) return styled(Style::red, "timed out");
  if (end.ending == event::Ending::cancelled) return styled(Style::red, "cancelled");
  if (end.ending == event::Ending::refused) return styled(Style::red, "refused");
  if (end.ending == event::Ending::blocked) return styled(Style::red, "blocked");
  if (!end.exit_code) return styled(Style::dim, "status unknown");
  return styled(*end.exit_code == 0 ? Style::dim : Style::red, fmt::format("exit {}", *end.exit_code));
}

Style style_of(ChangeKind kind) {
  if (kind == ChangeKind::created) return Style::green;
  if (kind == ChangeKind::deleted) return Style::red;
  return kind == ChangeKind::touched ? Style::dim : Style::yellow;
}

const FileState& latest_state(const FileChange& change) { return change.after ? *change.after : *change.before; }

/// Whether `change` says nothing beyond `folder`, a change to a directory above it.
bool follows_from(const FileChange& change, const FileChange& folder) {
  if (change.kind != folder.kind) return false;
  if (change.kind != ChangeKind::renamed)
    return change.kind == ChangeKind::created || change.kind == ChangeKind::deleted;
  return change.from == folder.from + change.path.substr(folder.path.size()) &&
         same_content(*change.before, *change.after);
}

/// For each change, the topmost one that it follows from, which may be itself.
std::vector<size_t> find_leaders(const std::vector<FileChange>& changes) {
  std::vector<size_t> leaders;
  std::map<std::string_view, size_t> folders;
  for (const FileChange& change : changes) {
    const size_t position = leaders.size();
    const auto parent = folders.find(parent_path(change.path));
    const bool follows = parent != folders.end() && follows_from(change, changes[parent->second]);
    leaders.push_back(follows ? leaders[parent->second] : position);
    if (latest_state(change).kind == FileKind::directory) folders.emplace(change.path, position);
  }
  return leaders;
}

std::string describe_change(const FileChange& change, std::string_view workspace) {
  const FileState& state = latest_state(change);
  const auto shown = [&](std::string_view path) {
    return printable(relative_path(path, workspace)) + (state.kind == FileKind::directory ? "/" : "");
  };
  std::string line = styled(style_of(change.kind), fmt::format("{:<11}", name_of(change.kind)));
  if (change.kind == ChangeKind::renamed) line += shown(change.from) + " -> ";
  line += shown(change.path);
  if (change.after && state.kind == FileKind::symlink) line += fmt::format(" (link to {})", printable(state.target));
  if (!change.before || !change.after || change.before->kind != state.kind) return line;
  const FileState& before = *change.before;
  if (change.kind == ChangeKind::renamed && !same_content(before, state)) line += " (modified)";
  if (before.mode != state.mode) line += fmt::format(" (mode {:o} -> {:o})", before.mode, state.mode);
  if (before.uid != state.uid || before.gid != state.gid) line += fmt::format(" (owner {}:{})", state.uid, state.gid);
  return line;
}

/// The length of `bytes` without a last character that may still be incomplete.
size_t whole_characters(std::string_view bytes) {
  for (size_t back = 1; back <= std::min<size_t>(3, bytes.size()); ++back) {
    if (static_cast<unsigned char>(bytes[bytes.size() - back]) >= 0xc0) return bytes.size() - back;
  }
  return bytes.size();
}

std::string fitted(std::string_view text, size_t width) {
  return width == 0 ? printable(text) : abbreviated(text, width);
}

std::string repeats(uint64_t times) { return times == 1 ? "" : styled(Style::dim, fmt::format("  ({} times)", times)); }

/// A statement's line breaks and indentation are only in the way on one line.
std::string squeezed(std::string_view text) {
  std::string line;
  bool after_blank = false;
  for (const char byte : text) {
    const bool is_blank = byte == ' ' || byte == '\t' || byte == '\n';
    if (!is_blank && after_blank && !line.empty()) line += ' ';
    if (!is_blank) line += byte;
    after_blank = is_blank;
  }
  return line;
}

/// As SQL writes them, so that no value can pass for NULL or for two values.
std::string listed(const std::vector<event::Value>& values) {
  std::string text;
  for (const event::Value& value : values) {
    if (!text.empty()) text += ", ";
    text += value ? sql_quoted(*value) : "NULL";
  }
  return text;
}

std::string joined(const std::vector<std::string>& words) {
  std::string text;
  for (const std::string& word : words) (text += text.empty() ? "" : ", ") += word;
  return text;
}

std::string describe_circumstances(const Conversations::Entry<event::Query>& entry) {
  const event::Query& query = entry.body;
  std::vector<std::string> parts{query.server.empty() ? "in memory" : query.server};
  if (!query.database.empty() && query.engine != event::Engine::sqlite) parts.push_back("database " + query.database);
  if (query.row_count) parts.push_back(count_of(*query.row_count, "row"));
  parts.push_back(fmt::format("session {}, transaction {} {}", query.session, query.transaction, name_of(query.fate)));
  parts.push_back(fmt::format("process {}", entry.process));
  if (query.is_cut || query.has_more) parts.emplace_back("too long to keep whole");
  return printable(joined(parts));
}

}  // namespace

std::string describe_outcome(const Action& action, RunState state) {
  if (!action.end) return styled(Style::yellow, state == RunState::live ? "running" : "interrupted");
  if (action.started == 0 || action.ended < action.started) return describe_end(*action.end);
  return describe_end(*action.end) + styled(Style::dim, ", " + format_duration(action.ended - action.started));
}

std::vector<std::string> describe_changes(const std::vector<FileChange>& changes, std::string_view workspace) {
  constexpr size_t most_listed = 3;  // A folder with so few entries is shown in full.
  const std::vector<size_t> leaders = find_leaders(changes);
  std::vector<size_t> followers(changes.size());
  for (size_t i = 0; i < changes.size(); ++i) followers[leaders[i]] += leaders[i] == i ? 0 : 1;

  std::vector<std::string> lines;
  for (const bool inside : {true, false}) {
    for (size_t i = 0; i < changes.size(); ++i) {
      const bool folded = followers[leaders[i]] > most_listed;
      if (is_within(changes[i].path, workspace) != inside || (folded && leaders[i] != i)) continue;
      lines.push_back(describe_change(changes[i], workspace));
      if (folded) lines.back() += styled(Style::dim, fmt::format(" and {} entries below it", followers[i]));
    }
  }
  return lines;
}

std::vector<std::string> describe_gaps(const std::vector<event::Gap>& gaps) {
  std::vector<std::string> lines;
  lines.reserve(gaps.size());
  for (const event::Gap& gap : gaps) {
    lines.push_back(fmt::format("{}{}: {}", line_label("gap"), printable(gap.kind), printable(gap.detail)));
  }
  return fold_repeats(lines);
}

std::vector<std::string> outline_queries(const Conversations& conversations, size_t width) {
  std::vector<std::string> lines;
  for (const auto& [process, query, times] : conversations.queries) {
    lines.push_back(line_label(name_of(query.engine)) + fitted(width == 0 ? query.text : squeezed(query.text), width));
    if (!query.error.empty()) lines.back() += styled(Style::red, "  failed: " + fitted(query.error, width));
    lines.back() += repeats(times);
  }
  return lines;
}

std::vector<std::string> describe_query(const Conversations::Entry<event::Query>& entry, size_t width,
                                        size_t most_rows) {
  const event::Query& query = entry.body;
  std::vector<std::string> lines{line_label(name_of(query.engine)) +
                                 fitted(width == 0 ? query.text : squeezed(query.text), width)};
  const auto add = [&](std::string_view label, std::string_view text, Style style = Style::plain) {
    lines.push_back(styled(Style::dim, fmt::format("  {:<9}", label)) + styled(style, fitted(text, width)));
  };
  lines.push_back(styled(Style::dim, fmt::format("  {:<9}{}", "at", describe_circumstances(entry))));
  if (!query.parameters.empty() && query.engine != event::Engine::redis) add("given", listed(query.parameters));
  if (!query.error.empty()) add("error", query.error, Style::red);
  if (!query.columns.empty()) add("columns", joined(query.columns));
  const size_t shown = std::min(most_rows, query.rows.size());
  for (size_t i = 0; i < shown; ++i) add("row", listed(query.rows[i]));
  if (shown < query.rows.size()) {
    add("", fmt::format("... and {} more (--all shows them)", query.rows.size() - shown), Style::dim);
  }
  return lines;
}

std::vector<std::string> describe_requests(const Conversations& conversations, size_t width) {
  std::vector<std::string> lines;
  for (const auto& [process, request, times] : conversations.requests) {
    std::string outcome = request.status == 0 ? "no response" : std::to_string(request.status);
    if (request.sent != 0) outcome += ", sent " + format_size(request.sent);
    if (request.received != 0) outcome += ", received " + format_size(request.received);
    lines.push_back(fmt::format("{}{}  [{}]", line_label("http"), fitted(request.method + ' ' + request.url, width),
                                styled(request.status == 0 ? Style::red : Style::dim, outcome)));
  }
  return fold_repeats(lines);
}

std::vector<std::string> describe_lookups(const Conversations& conversations, size_t width) {
  std::vector<std::string> lines;
  for (const auto& [process, lookup, times] : conversations.lookups) {
    const std::string answer = lookup.answers.empty() ? "no records" : joined(lookup.answers);
    lines.push_back(fmt::format("{}{}  [{}]", line_label("dns"), fitted(lookup.type + ' ' + lookup.name, width),
                                lookup.error.empty() ? styled(Style::dim, fitted(answer, width))
                                                     : styled(Style::red, printable(lookup.error))));
  }
  return fold_repeats(lines);
}

std::string describe_connection(const event::Connected& connection) {
  std::string line = printable(fmt::format("{} {}", connection.protocol, connection.address));
  if (connection.error != 0) line += styled(Style::red, "  " + std::generic_category().message(connection.error));
  return line;
}

std::string sql_quoted(std::string_view bytes) {
  std::string text = "'";
  for (const char byte : bytes) text.append(byte == '\'' ? 2 : 1, byte);
  return text + '\'';
}

std::string line_label(std::string_view word) { return styled(Style::cyan, fmt::format("{:<11}", word)); }

std::vector<std::string> fold_repeats(const std::vector<std::string>& lines) {
  std::map<std::string_view, uint64_t> counts;
  for (const std::string& line : lines) ++counts[line];
  std::vector<std::string> folded;
  for (const std::string& line : lines) {
    if (const auto count = counts.extract(line)) folded.push_back(line + repeats(count.mapped()));
  }
  return folded;
}

void print_lines(const std::vector<std::string>& lines, std::string_view margin, size_t limit,
                 std::string_view option) {
  const size_t shown = lines.size() - 1 > limit ? std::min(limit, lines.size()) : lines.size();  // Never "1 more".
  for (size_t i = 0; i < shown; ++i) print("{}{}\n", margin, lines[i]);
  if (shown < lines.size()) {
    print("{}{}\n", margin,
          styled(Style::dim, fmt::format("... and {} more ({} shows them)", lines.size() - shown, option)));
  }
}

void warn_of_omissions(const std::vector<Omission>& omissions) {
  constexpr size_t most_named = 10;
  for (size_t i = 0; i < std::min(omissions.size(), most_named); ++i) {
    complain(fmt::format("left out {}: {}", omissions[i].path, omissions[i].reason));
  }
  if (omissions.size() > most_named) {
    complain(fmt::format("left out {} more", omissions.size() - most_named), "--json lists them all");
  }
}

std::string head_of(Store& store, const StreamContent& stream, size_t limit) {
  std::string bytes;
  for (const Content& piece : stream.pieces) {
    if (bytes.size() == limit) break;
    store.read_content(piece, [&](std::string_view part) { bytes += part.substr(0, limit - bytes.size()); });
  }
  return bytes;
}

void print_stream(Store& store, const StreamContent& stream) {
  if (!output_is_terminal()) return stream.read(store, print_bytes);
  std::string pending;
  stream.read(store, [&](std::string_view piece) {
    pending += piece;
    const size_t ready = whole_characters(pending);
    print_bytes(printable(std::string_view(pending).substr(0, ready), Layout::keep_lines));
    pending.erase(0, ready);
  });
  print_bytes(printable(pending, Layout::keep_lines));
}

}  // namespace backtrail
