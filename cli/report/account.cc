#include "cli/report/account.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <ranges>
#include <system_error>

#include "base/overloaded.h"
#include "base/path.h"
#include "cli/interludes.h"
#include "cli/record_text.h"
#include "cli/report/transactions.h"
#include "cli/terminal.h"
#include "store/bundle/redaction.h"
#include "store/exchange.h"
#include "store/patch.h"

namespace backtrail::reporting {
namespace {

constexpr uint64_t largest_compared = uint64_t{1} << 20;
constexpr size_t most_rows = 5;
constexpr size_t most_line_bytes = 2000;
constexpr size_t most_note_bytes = 400;

std::string outcome_of(const Action& action, RunState state) {
  if (!action.end) return state == RunState::live ? "running" : "interrupted";
  constexpr std::array endings{"", "timed out", "cancelled", "refused", "blocked"};
  if (action.end->ending != event::Ending::exited) return endings.at(static_cast<size_t>(action.end->ending));
  return action.end->exit_code ? fmt::format("exit {}", *action.end->exit_code) : "status unknown";
}

Entry entry_of(std::string_view label, std::string_view line, std::string_view note = {}) {
  return {std::string(label), Excerpt::of(line, most_line_bytes), Excerpt::of(note, most_note_bytes).text};
}

std::string values_line(const std::vector<event::Value>& values) {
  const auto quote = [](const event::Value& value) { return value ? sql_quoted(*value) : "NULL"; };
  return fmt::format("{}\n", fmt::join(values | std::views::transform(quote), ", "));
}

/// Says nothing yet of its fate.
Entry query_entry(const event::Query& query, size_t most_bytes) {
  std::string note = query.error.empty() ? "" : "failed: " + query.error;
  if (query.row_count) note += (note.empty() ? "" : ", ") + count_of(*query.row_count, "row");
  std::string body;
  if (!query.parameters.empty() && query.engine != event::Engine::redis)
    body = "given " + values_line(query.parameters);
  if (!query.rows.empty() && !query.columns.empty()) body += fmt::format("{}\n", fmt::join(query.columns, ", "));
  for (const auto& row : query.rows | std::views::take(most_rows)) body += values_line(row);
  if (query.rows.size() > most_rows) body += "...\n";
  Entry entry = entry_of(name_of(query.engine), query.text, note);
  entry.body = Excerpt::of(body, most_bytes);
  return entry;
}

Entry request_entry(const event::Requested& request) {
  return entry_of(
      "http", request.method + ' ' + request.url,
      fmt::format("{}, sent {}, received {}", request.status == 0 ? "no response" : std::to_string(request.status),
                  format_size(request.sent), format_size(request.received)));
}

Entry lookup_entry(const event::Resolved& lookup) {
  return entry_of("dns", lookup.type + ' ' + lookup.name,
                  lookup.error.empty() ? fmt::format("{}", fmt::join(lookup.answers, ", ")) : lookup.error);
}

Entry connection_entry(const event::Connected& connection) {
  return entry_of("connect", connection.protocol + ' ' + connection.address,
                  connection.error == 0 ? "" : std::generic_category().message(connection.error));
}

Entry decision_entry(const event::Decided& decided) {
  return entry_of(name_of(decided.ruling), decided.subject,
                  fmt::format("rule {}{}{}", decided.rule, decided.approver.empty() ? "" : ", by " + decided.approver,
                              decided.reason.empty() ? "" : ": " + decided.reason));
}

/// Makes the entry only if there is room for it.
template <typename Make>
void add_entry(Section& section, Make make) {
  if (section.entries.size() < most_entries) {
    section.entries.push_back(make());
  } else {
    ++section.more;
  }
}

/// The sections of an action that its History lacks.
struct Dealings {
  Section policy{Topic::policy, "Policy"};
  Section queries{Topic::queries, "Queries"};
  Section network{Topic::network, "Network"};

  /// A query that is among the entries, and did not fail.
  struct Success {
    size_t place = 0;
    event::Fate fate = event::Fate::pending;
    Transactions::SessionKey session;
    Sequence sequence = 0;
  };
  std::vector<Success> successes;

  void add_query(const event::Query& query, Sequence sequence, size_t most_bytes) {
    add_entry(queries, [&] {
      if (query.error.empty())
        successes.push_back({queries.entries.size(), query.fate, Transactions::session_of(query), sequence});
      return query_entry(query, most_bytes);
    });
  }

  /// A transaction may end in a later action, so this waits for the end of the run.
  void add_fates(const Transactions& transactions) {
    for (const auto& [place, logged, session, sequence] : successes) {
      const event::Fate fate = logged == event::Fate::pending ? transactions.fate_of(session, sequence) : logged;
      std::string& note = queries.entries[place].note;
      note = fmt::format("{}{}{}", name_of(fate), note.empty() ? "" : ", ", note);
    }
  }

  void apply(const Event& logged, size_t most_bytes) {
    std::visit(Overloaded{
                   [&](const event::Decided& decided) { add_entry(policy, [&] { return decision_entry(decided); }); },
                   [&](const event::Query& query) { add_query(query, logged.sequence, most_bytes); },
                   [&](const event::Requested& request) { add_entry(network, [&] { return request_entry(request); }); },
                   [&](const event::Resolved& lookup) { add_entry(network, [&] { return lookup_entry(lookup); }); },
                   [&](const event::Connected& connection) {
                     if (connection.protocol == "unix" && connection.error != 0)
                       return;  // The C library tries several.
                     add_entry(network, [&] { return connection_entry(connection); });
                   },
                   [](const auto&) {},
               },
               logged.body);
  }

  void note(const event::RolledBack& rollback) {
    add_entry(policy, [&] {
      return entry_of("undone", "", fmt::format("to state {} ({})", rollback.to, name_of(rollback.cause)));
    });
  }
};

/// Writes one action's sections, within its share of text.
class Accountant {
 public:
  Accountant(Store& store, const std::string& workspace, size_t most_bytes)
      : store_(store), workspace_(workspace), most_bytes_(most_bytes), left_(most_bytes * texts_in_an_action) {}

  void add(Section section) {
    if (!section.entries.empty()) sections_.push_back(std::move(section));
  }

  void add_stream(Topic topic, std::string title, const StreamContent& stream) {
    if (stream.size() > 0) add({topic, std::move(title), {{.body = read(stream)}}});
  }

  void add_text(Topic topic, std::string title, std::string_view text) {
    if (!text.empty()) add({topic, std::move(title), {{.body = take(text, text.size())}}});
  }

  void add_rationed(Section section) {
    for (Entry& entry : section.entries) entry.body = take(entry.body.text, entry.body.size);
    add(std::move(section));
  }

  /// Those in the workspace come first.
  void add_changes(Topic topic, std::string title, std::vector<FileChange> changes) {
    std::ranges::stable_partition(changes, [&](const FileChange& each) { return is_within(each.path, workspace_); });
    Section section{topic, std::move(title)};
    for (const FileChange& change : changes) add_entry(section, [&] { return change_entry(change); });
    add(std::move(section));
  }

  void add_messages(std::string title, const std::vector<event::Said>& messages) {
    Section section{Topic::context, std::move(title)};
    for (const event::Said& said : messages) {
      if (!said.text.stored || said.speaker == event::Speaker::system) continue;
      add_entry(section, [&] { return Entry{.label = Interludes::speaker_of(said), .body = read({{said.text}})}; });
    }
    add(std::move(section));
  }

  void add_gaps(const std::vector<event::Gap>& gaps) {
    Section section{Topic::gaps, "Not seen"};
    for (const event::Gap& gap : gaps) add_entry(section, [&] { return entry_of("gap", gap.kind, gap.detail); });
    add(std::move(section));
  }

  /// What was said and done before the action with this index, or after the last.
  void add_interlude(std::string_view when, ActionIndex index, const History& history, Interludes& interludes) {
    add_messages(fmt::format("Said {}", when), interludes.messages_before(index));
    Section talk{Topic::context, fmt::format("Asked {}, outside any action", when)};
    const Conversations& conversations = interludes.conversations_before(index);
    for (const auto& each : conversations.queries) add_entry(talk, [&] { return query_entry(each.body, 0); });
    for (const auto& each : conversations.requests) add_entry(talk, [&] { return request_entry(each.body); });
    add(std::move(talk));
    const auto effects = history.outside.find(index);
    if (effects == history.outside.end()) return;
    Interludes::Changes changes = interludes.sort(effects->second);
    add_changes(Topic::context, fmt::format("Changed {}, by the agent itself", when), std::move(changes.by_resident));
    add_changes(Topic::context, fmt::format("Changed {}, from outside", when), std::move(changes.from_outside));
  }

  std::vector<Section> finish() && { return std::move(sections_); }

 private:
  size_t room() const { return std::min(most_bytes_, left_); }

  Excerpt take(std::string_view head, uint64_t size) {
    Excerpt excerpt = Excerpt::of(head, room());
    excerpt.size = size;
    left_ -= excerpt.text.size();
    return excerpt;
  }

  Excerpt read(const StreamContent& stream) { return take(head_of(store_, stream, room() + 1), stream.size()); }

  static std::string_view reason_not_to_compare(const std::optional<FileState>& state) {
    if (!state || state->kind != FileKind::regular) return {};
    if (is_withheld(state->content)) return withheld_reason;
    if (!state->content || !state->content->stored) return "its content was not recorded";
    return state->content->size > largest_compared ? "too large to compare here" : "";
  }

  std::string bytes_of(const std::optional<FileState>& state) {
    return state && state->kind == FileKind::regular ? store_.read_content(*state->content) : "";
  }

  Entry change_entry(const FileChange& change) {
    const FileState& state = change.after ? *change.after : *change.before;
    const std::string path(relative_path(change.path, workspace_));
    Entry entry = entry_of(name_of(change.kind), state.kind == FileKind::directory ? path + '/' : path);
    std::vector<std::string> notes;
    if (change.kind == ChangeKind::renamed)
      notes.push_back(fmt::format("from {}", relative_path(change.from, workspace_)));
    if (state.kind == FileKind::symlink) notes.push_back("a link to " + state.target);
    if (change.before && change.before->mode != state.mode)
      notes.push_back(fmt::format("mode {:o} to {:o}", change.before->mode, state.mode));
    if (!change.before || !change.after || !same_content(*change.before, *change.after)) {
      if (const std::string_view reason = add_diff(change, entry); !reason.empty()) notes.emplace_back(reason);
    }
    entry.note = fmt::format("{}", fmt::join(notes, ", "));
    return entry;
  }

  /// Returns why there is none.
  std::string_view add_diff(const FileChange& change, Entry& entry) {
    for (const auto* state : {&change.before, &change.after}) {
      if (const std::string_view reason = reason_not_to_compare(*state); !reason.empty()) return reason;
    }
    if (room() == 0) return "no room for more diffs";
    const std::string before = bytes_of(change.before);
    const std::string after = bytes_of(change.after);
    if (is_binary(before) || is_binary(after)) return "binary";
    const std::string diff = text_diff(before, after);
    entry.body = take(diff, diff.size());
    return {};
  }

  Store& store_;
  const std::string& workspace_;
  size_t most_bytes_;
  size_t left_;
  std::vector<Section> sections_;
};

}  // namespace

Excerpt Excerpt::of(std::string_view whole, size_t most) {
  const auto is_inside_a_character = [&](size_t at) { return at < whole.size() && (whole[at] & 0xc0) == 0x80; };
  size_t end = most;
  while (end > 0 && most - end < 3 && is_inside_a_character(end)) --end;
  return {std::string(whole.substr(0, end)), whole.size()};
}

std::string_view topic_name(Topic topic) {
  constexpr std::array names{"context", "input", "output", "changes", "queries", "network", "policy", "gaps"};
  return names.at(static_cast<size_t>(topic));
}

void read_accounts(Store& store, const RunSummary& run, size_t most_bytes,
                   const std::function<bool(ActionIndex)>& wanted, const std::function<void(const Account&)>& sink) {
  HistoryReader reader(store, run);
  Interludes interludes(store, run);
  std::map<ActionIndex, Dealings> dealings;
  Transactions transactions;
  store.read_events(run.id, [&](const Event& event) {
    reader.apply(event);
    interludes.apply(event);
    if (const auto* rollback = event.as<event::RolledBack>(); rollback != nullptr && rollback->is_complete) {
      for (const ActionIndex undone : rollback->actions) dealings[undone].note(*rollback);
    }
    if (const auto* query = event.as<event::Query>()) transactions.apply(*query, event.sequence);
    if (wanted(event.author.action)) dealings[event.author.action].apply(event, most_bytes);
  });

  const History history = reader.history();
  for (const Action& action : history.actions) {
    if (!wanted(action.index)) continue;
    Dealings& dealt = dealings[action.index];
    dealt.add_fates(transactions);
    Accountant accountant(store, run.start.setting.workspace, most_bytes);
    accountant.add(std::move(dealt.policy));
    accountant.add_text(Topic::input, "Arguments", action.call.arguments);
    if (action.input.size() != action.call.arguments.size()) accountant.add_stream(Topic::input, "Input", action.input);
    accountant.add_stream(Topic::output, "Output", action.output);
    accountant.add_stream(Topic::output, "Errors", action.error);
    accountant.add_changes(Topic::changes, "Changed", action.changes);
    accountant.add_rationed(std::move(dealt.queries));
    accountant.add(std::move(dealt.network));
    accountant.add_stream(Topic::output, "Output after it ended", action.late_output);
    accountant.add_stream(Topic::output, "Errors after it ended", action.late_error);
    accountant.add_gaps(action.gaps);
    accountant.add_interlude("before it", action.index, history, interludes);
    if (&action == &history.actions.back()) accountant.add_interlude("after it", action.index + 1, history, interludes);
    const bool has_failed =
        action.end && (action.end->ending != event::Ending::exited || action.end->exit_code.value_or(0) != 0);
    sink({action, outcome_of(action, run.state), has_failed, Excerpt::of(action.call.command, most_bytes),
          std::move(accountant).finish()});
  }
}

}  // namespace backtrail::reporting
