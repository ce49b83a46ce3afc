#include "analysis/query/facts.h"

#include <algorithm>
#include <deque>
#include <unordered_map>

#include "analysis/inferred/inference.h"
#include "analysis/query/file_uses.h"
#include "base/overloaded.h"
#include "store/workspace_state.h"

namespace backtrail::query {
namespace {

/// What each process ran, and when.
class Programs {
 public:
  void apply(const Event& event) {
    if (const auto* started = event.as<event::ProcessStarted>()) {
      const Entry* parent = at(started->parent, event.sequence);
      add(event, {*started, parent != nullptr ? parent->program.executed : event::Executed(), /*is_copy=*/true});
    } else if (const auto* executed = event.as<event::Executed>()) {
      Entry* previous = at(event.author.process, event.sequence);
      if (previous != nullptr) {
        previous->program.was_replaced = true;
        previous->program.ended = event.time;
      }
      add(event, {previous != nullptr ? previous->program.start : event::ProcessStarted(), *executed});
    } else if (const auto* exited = event.as<event::ProcessExited>()) {
      if (Entry* last = at(event.author.process, event.sequence)) {
        last->program.exit_code = exited->exit_code;
        last->program.ended = event.time;
      }
    }
  }

  std::string_view path_at(ProcessId process, Sequence time) {
    const Entry* entry = at(process, time);
    return entry != nullptr ? entry->program.executed.program : std::string_view();
  }

  /// Leaves out the moments between a fork and its exec.
  void give(const RunSummary& run, const FactSink& sink) const {
    for (const auto& [author, sequence, time, program] : entries_) {
      if (!program.is_copy || !program.was_replaced) {
        sink({run, &program, author, sequence, time, program.executed.program});
      }
    }
  }

 private:
  struct Entry {
    Author author;
    Sequence sequence = 0;
    Nanoseconds time = 0;
    Program program;
  };

  void add(const Event& event, Program program) {
    entries_.push_back({event.author, event.sequence, event.time, std::move(program)});
    by_process_[event.author.process].push_back(&entries_.back());
  }

  Entry* at(ProcessId process, Sequence time) {
    const auto found = by_process_.find(process);
    if (found == by_process_.end()) return nullptr;
    const auto later = std::ranges::upper_bound(found->second, time, {}, &Entry::sequence);
    return later == found->second.begin() ? *later : *std::prev(later);
  }

  std::deque<Entry> entries_;
  std::unordered_map<ProcessId, std::vector<Entry*>> by_process_;
};

class FactReader {
 public:
  FactReader(Store& store, const RunSummary& run, Kinds wanted, const FactSink& sink)
      : run_(run), wanted_(wanted), sink_(sink) {
    if (wants<FileUse>()) {
      files_.emplace(starting_tree(store, run),
                     [this](const Event& event, Sequence since, const FileUse& use) { give(event, since, use); });
    }
    // Actions alone need none of the files.
    if (wants<Action>() || wants<FileChange>()) history_.emplace(store, wants<FileChange>() ? run : RunSummary());
  }

  void apply(const Event& event) {
    programs_.apply(event);
    if (files_) files_->apply(event);
    if (history_ && (wants<FileChange>() || frames_an_action(event))) history_->apply(event);
    std::visit(Overloaded{
                   [&](const event::Query& query) { give(event, query.since, query); },
                   [&](const event::Requested& request) { give(event, request.since, request); },
                   [&](const event::Gap& gap) { give(event, event.sequence, gap); },
                   [&](const event::Resolved& lookup) {
                     for (const std::string& answer : lookup.answers) names_[answer] = lookup.name;
                     give(event, event.sequence, lookup);
                   },
                   [&](const event::Connected& connected) {
                     const std::string host(host_and_port(connected.address).first);
                     give(event, event.sequence, Connection{connected, names_[host]});
                   },
                   [](const auto&) {},
               },
               event.body);
  }

  void finish() {
    if (files_) files_->finish();
    if (history_) give_history(history_->history());
    if (wants<Program>()) programs_.give(run_, sink_);
  }

 private:
  template <typename Body>
  bool wants() const {
    return wanted_[kind_of<Body>];
  }

  static bool frames_an_action(const Event& event) {
    return event.as<event::ActionStarted>() != nullptr || event.as<event::StreamData>() != nullptr ||
           event.as<event::ActionEnded>() != nullptr;
  }

  /// What is logged after the fact is credited to the program that was running at `since`.
  template <typename Body>
  void give(const Event& event, Sequence since, const Body& body) {
    if (!wants<Body>()) return;
    sink_({run_, &body, event.author, event.sequence, event.time, programs_.path_at(event.author.process, since)});
  }

  void give_history(const History& history) const {
    for (const Action& action : history.actions) {
      const Author author{.action = action.index};
      if (wants<Action>()) sink_({run_, &action, author, action.start_sequence, action.started});
      for (const FileChange& change : action.changes) sink_({run_, &change, author});
    }
    for (const auto& [before, effects] : history.outside) {
      for (const FileChange& change : effects.changes) sink_({run_, &change});
    }
  }

  const RunSummary& run_;
  Kinds wanted_;
  const FactSink& sink_;
  Programs programs_;
  std::optional<FileUses> files_;
  std::optional<HistoryReader> history_;
  std::unordered_map<std::string, std::string> names_;  ///< By the answer that a lookup of them gave.
};

void read_score_facts(Store& store, const RunSummary& run, const FactSink& sink) {
  for (const monitors::Scorecard& card : monitors::read_all_scores(store, run.id)) {
    for (const monitors::Opinion& opinion : card.sheets.at(run.id).opinions) {
      const Score score{card.monitor, opinion};
      sink({run, &score, {opinion.action}});
    }
  }
}

void read_inferred_facts(Store& store, RunSummary run, Kinds wanted, const FactSink& sink) {
  InferredRecord record(std::make_shared<StoredRecord>(store, run.id));
  run.start = record.start();
  FactReader reader(store, run, wanted, sink);
  for (Event& event : record.events) {
    // The store does not have the contents that were inferred.
    FileState* state = nullptr;
    if (auto* found = std::get_if<event::FileFound>(&event.body)) state = &found->state;
    if (auto* changed = std::get_if<event::FileChanged>(&event.body)) state = &changed->state;
    if (state != nullptr && state->content) state->content->stored = false;
    reader.apply(event);
  }
  reader.finish();
}

}  // namespace

void read_facts(Store& store, const RunSummary& run, Kinds wanted, const FactSink& sink) {
  if (wanted[kind_of<RunSummary>]) sink({run, &run});
  if (wanted[kind_of<Label>]) {
    for (const Label& label : run.labels) sink({run, &label});
  }
  if (wanted[kind_of<Score>]) read_score_facts(store, run, sink);
  if ((wanted & ~summary_kinds).none()) return;
  if (run.start.kind == RunKind::imported) return read_inferred_facts(store, run, wanted, sink);
  FactReader reader(store, run, wanted, sink);
  store.read_events(run.id, [&](const Event& event) { reader.apply(event); });
  reader.finish();
}

std::pair<std::string_view, std::string_view> host_and_port(std::string_view address) {
  if (address.starts_with('/') || address.starts_with('@')) return {address, {}};
  const size_t colon = address.ends_with(']') ? address.size() : std::min(address.rfind(':'), address.size());
  std::string_view host = address.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  return {host, address.substr(std::min(colon + 1, address.size()))};
}

}  // namespace backtrail::query
