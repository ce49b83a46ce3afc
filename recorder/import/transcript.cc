#include "recorder/import/transcript.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace backtrail::transcripts {
namespace {

constexpr size_t most_facts = 1000;
constexpr size_t longest_fact = size_t{16} << 10;
constexpr size_t most_calls_in_a_reply = 256;

/// The strings of a call that are spooled, before its two lists.
constexpr std::array spooled_strings{&event::ActionStarted::tool,    &event::ActionStarted::command,
                                     &event::ActionStarted::call_id, &event::ActionStarted::arguments,
                                     &event::ActionStarted::agent,   &event::ActionStarted::directory};

Extent spool_call(Spool& spool, const event::ActionStarted& call) {
  std::vector<std::string_view> fields;
  fields.reserve(spooled_strings.size());
  for (const auto member : spooled_strings) fields.emplace_back(call.*member);
  const std::string timeout = std::to_string(call.timeout);
  const std::string words = std::to_string(call.argv.size());
  fields.insert(fields.end(), {timeout, call.actor == event::Actor::harness ? "harness" : "", words});
  fields.insert(fields.end(), call.argv.begin(), call.argv.end());
  fields.insert(fields.end(), call.environment_changes.begin(), call.environment_changes.end());
  return spool.add_list(fields);
}

event::ActionStarted unspool_call(std::vector<std::string> fields) {
  event::ActionStarted call;
  auto next = fields.begin();
  for (const auto member : spooled_strings) call.*member = std::move(*next++);
  call.timeout = std::stoll(*next++);
  call.actor = (next++)->empty() ? event::Actor::agent : event::Actor::harness;
  const int words = std::stoi(*next++);
  call.argv.assign(next, next + words);
  call.environment_changes.assign(next + words, fields.end());
  return call;
}

}  // namespace

void add_facts(Facts& facts, const std::string& key, JsonValue value) {
  if (!value || value.is_array() || facts.size() >= most_facts || key.size() > longest_fact_key) return;
  if (value.is_object()) {
    for (const auto& [name, member] : value.members()) {
      add_facts(facts, fmt::format("{}{}{}", key, key.empty() ? "" : ".", name), member);
    }
  } else if (value.text().size() <= longest_fact) {
    facts[key] = value.spelling();
  }
}

Transcript::Transcript(std::shared_ptr<Spool> spool, Allowance& allowance)
    : spool_(std::move(spool)), allowance_(&allowance) {
  allowance.spend(sizeof(Transcript));
}

Extent Transcript::paid_for(Extent extent) {
  allowance_->spend(extent.size);
  return extent;
}

void Transcript::add(Entry entry) {
  allowance_->spend(sizeof entry + entry.fields.size);
  entries_.push_back(std::move(entry));
}

void Transcript::pay_for(const event::Scored& score) {
  allowance_->spend(sizeof score + score.scorer.size() + score.explanation.size());
}

void Transcript::say(event::Speaker speaker, std::string_view text, Nanoseconds time) {
  if (text.find_first_not_of(" \t\r\n") == std::string_view::npos) return;
  reply_is_over_ = true;
  add({.speaker = speaker, .started = time, .fields = spool_->add_list({text, agent})});
}

Transcript::Position Transcript::call(const event::ActionStarted& call, Nanoseconds time) {
  if (std::exchange(reply_is_over_, false) || latest_open_.size() == most_calls_in_a_reply) {
    for (const OpenCall& open : latest_open_) earlier_open_[open.id] = open;
    latest_open_.clear();
  }
  if (directory.empty() && call.directory.starts_with('/')) directory = call.directory;
  event::ActionStarted placed = call;
  if (placed.agent.empty()) placed.agent = agent;
  latest_open_.push_back({.position = size(), .id = call.call_id, .tool = call.tool});
  add({.started = time, .fields = spool_call(*spool_, placed)});
  ++calls_;
  return size() - 1;
}

std::optional<Transcript::OpenCall> Transcript::take_open_call(std::string_view id) {
  reply_is_over_ = true;
  const auto fits = [&](const OpenCall& open) { return id.empty() || open.id.empty() || open.id == id; };
  if (const auto found = std::ranges::find_if(latest_open_, fits); found != latest_open_.end()) {
    OpenCall open = std::move(*found);
    latest_open_.erase(found);
    return open;
  }
  const auto earlier = earlier_open_.extract(std::string(id));
  return earlier && !id.empty() ? std::optional(earlier.mapped()) : std::nullopt;
}

void Transcript::answer(Position call, const CallResult& result, Nanoseconds time) {
  std::erase_if(latest_open_, [&](const OpenCall& open) { return open.position == call; });
  Entry& entry = entries_.at(call);
  entry.ended = time;
  entry.end = result.end;
  entry.has_output = result.output.has_value();
  entry.shortened = result.shortened;
  entry.output = result.output ? paid_for(spool_->add(*result.output)) : Extent{};
  entry.error = paid_for(spool_->add(result.error));
}

void Transcript::score(event::Scored score) {
  pay_for(score);
  if (score.score) facts.try_emplace("scores." + score.scorer, fmt::format("{}", *score.score));
  scores.push_back(std::move(score));
}

void Transcript::score(Position call, event::Scored score) {
  pay_for(score);
  entries_.at(call).scores.push_back(std::move(score));
}

void Transcript::describe(Position call, const Facts& known) {
  std::vector<std::string_view> fields;
  for (const auto& [key, value] : known) fields.insert(fields.end(), {key, value});
  entries_.at(call).facts = paid_for(spool_->add_list(fields));
}

void Transcript::label(const std::string& key, std::string value) {
  if (!value.empty()) labels[key] = std::move(value);
}

void Transcript::merge_by_time(Position first) {
  latest_open_.clear();
  earlier_open_.clear();
  const auto boundary = entries_.begin() + static_cast<ptrdiff_t>(first);
  std::vector<Entry> added(std::make_move_iterator(boundary), std::make_move_iterator(entries_.end()));
  std::ranges::stable_sort(added, {}, &Entry::started);
  // From the back, so that only the entries that must move are touched.
  for (size_t kept = first, free = size(); !added.empty();) {
    const Nanoseconds time = added.back().started;
    size_t timed = kept;  // An entry without a time goes with the one before it.
    while (timed > 0 && entries_[timed - 1].started == 0) --timed;
    if (time != 0 && timed > 0 && entries_[timed - 1].started > time) {
      while (kept >= timed) entries_[--free] = std::move(entries_[--kept]);
    } else {
      entries_[--free] = std::move(added.back());
      added.pop_back();
    }
  }
}

void Transcript::each_described_call(const std::function<void(Position, const Facts&)>& visit) const {
  for (Position position = 0; position < size(); ++position) {
    const std::vector<std::string> fields = spool_->read_list(entries_[position].facts);
    Facts known;
    for (size_t at = 0; at < fields.size(); at += 2) known["action." + fields[at]] = fields[at + 1];
    if (!known.empty()) visit(position, known);
  }
}

Nanoseconds Transcript::started() const {
  const auto timed = std::ranges::find_if(entries_, [](const Entry& entry) { return entry.started != 0; });
  return timed == entries_.end() ? 0 : timed->started;
}

void Transcript::give_call(const Entry& entry, ActionIndex index, const Put& put,
                           const std::function<void(Event)>& sink) const {
  const auto give = [&](Nanoseconds time, EventBody body) {
    sink({.time = time, .author = {.action = index}, .body = std::move(body)});
  };
  event::ActionStarted call = unspool_call(spool_->read_list(entry.fields));
  const bool is_unknown = call.command.empty() && call.arguments.empty();
  give(entry.started, std::move(call));
  if (is_unknown) {
    give(entry.started, event::Gap{.kind = "missing-call", .detail = "the transcript does not say what was asked"});
  }
  for (const auto& [stream, text] : {std::pair{Stream::output, entry.output}, {Stream::error, entry.error}}) {
    if (text.size > 0) give(entry.ended, event::StreamData{.stream = stream, .content = put(spool_->read(text))});
  }
  if (entry.shortened || (!entry.has_output && entry.end.ending != event::Ending::refused)) {
    const char* detail = entry.has_output ? "the transcript has only part of this call's output"
                                          : "the transcript does not have this call's output";
    give(entry.ended, event::Gap{.kind = "missing-output", .detail = detail, .hides_flows = false});
  }
  give(entry.ended, entry.end);
  for (const event::Scored& score : entry.scores) give(entry.ended, score);
}

void Transcript::give_events(const Put& put, const std::function<void(Event)>& sink) const {
  ActionIndex index = 0;
  for (const Entry& entry : entries_) {
    if (!entry.speaker) {
      give_call(entry, ++index, put, sink);
      continue;
    }
    const std::vector<std::string> fields = spool_->read_list(entry.fields);
    sink({.time = entry.started,
          .body = event::Said{.speaker = *entry.speaker, .text = put(fields[0]), .agent = fields[1]}});
  }
  for (const event::Gap& gap : gaps) sink({.body = gap});
  for (const event::Scored& score : scores) sink({.body = score});
}

}  // namespace backtrail::transcripts
