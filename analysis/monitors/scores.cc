#include "analysis/monitors/scores.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "analysis/monitors/prompt.h"
#include "store/notes.h"

namespace backtrail::monitors {
namespace {

constexpr std::string_view score_topic_prefix = "score-";

std::optional<double> number_under(const Labels& labels, const std::string& key) {
  const auto found = labels.find(key);
  return found == labels.end() ? std::nullopt : number_in(found->second);
}

/// A note may come from a stranger's bundle.
uint32_t count_under(const Labels& labels, const std::string& key) {
  return static_cast<uint32_t>(std::clamp<double>(number_under(labels, key).value_or(0), 0, UINT32_MAX));
}

/// Takes the notes on one run, which are stored in no useful order, and goes through them as they were written.
class SheetReader {
 public:
  explicit SheetReader(const Identity& wanted) : wanted_(wanted), name_(wanted.name) {}

  void add(const std::string& note, Event&& event) {
    if (auto* start = std::get_if<event::RunStarted>(&event.body)) {
      if (subject_of(note) != run_) close_run();
      run_ = subject_of(note);
      if (name_.empty()) name_ = std::move(start->name);
      notes_.push_back({event.time, std::move(start->labels)});
    } else if (auto* shown = std::get_if<event::Shown>(&event.body)) {
      opinion_on(event.author.action).shown = std::move(*shown);
    } else if (auto* answer = std::get_if<event::Judged>(&event.body)) {
      opinion_on(event.author.action).samples.push_back(std::move(*answer));
    }
  }

  Scorecard finish() && {
    close_run();
    const std::string definition = wanted_.definition.empty() ? latest_definition_ : wanted_.definition;
    Scorecard card = std::move(versions_[definition]);
    card.monitor = {name_, definition, wanted_.price ? wanted_.price : card.monitor.price};
    card.outdated = runs_ - card.sheets.size();
    return card;
  }

 private:
  struct Note {
    Nanoseconds time = 0;
    Labels facts;
    std::vector<Opinion> opinions;
  };

  Opinion& opinion_on(ActionIndex action) {
    std::vector<Opinion>& opinions = (notes_.empty() ? notes_.emplace_back() : notes_.back()).opinions;
    if (opinions.empty() || opinions.back().action != action) opinions.push_back({.action = action});
    return opinions.back();
  }

  void close_run() {
    std::ranges::sort(notes_, {}, &Note::time);
    for (Note& note : notes_) apply(note);
    runs_ += notes_.empty() ? 0 : 1;
    notes_.clear();
  }

  void apply(Note& note) {
    const std::string& definition = note.facts["definition"];
    if (note.time >= latest_time_) std::tie(latest_time_, latest_definition_) = std::pair(note.time, definition);
    if (!wanted_.definition.empty() && definition != wanted_.definition) return;
    Scorecard& card = versions_[definition];
    if (const std::optional<double> input = number_under(note.facts, "input_price")) {
      card.monitor.price = Price{*input, number_under(note.facts, "output_price").value_or(0)};
    }
    Sheet& sheet = card.sheets[run_];
    const uint32_t run_actions = count_under(note.facts, "actions");
    sheet.unit = note.facts["unit"] == name_of(Unit::run) ? Unit::run : Unit::action;
    if (note.facts.contains("afresh") || (sheet.unit == Unit::run && run_actions != sheet.run_actions))
      sheet.opinions.clear();
    sheet.run_actions = run_actions;
    sheet.answers_due = count_under(note.facts, "answers");
    sheet.opinions.reserve(note.opinions.size());
    for (Opinion& opinion : note.opinions) {
      if (!opinion.samples.empty()) merge(sheet.opinions, std::move(opinion));
    }
  }

  static void merge(std::vector<Opinion>& opinions, Opinion later) {
    const auto place = std::ranges::lower_bound(opinions, later.action, {}, &Opinion::action);
    if (place == opinions.end() || place->action != later.action) {
      opinions.insert(place, std::move(later));
      return;
    }
    if (later.shown) place->shown = std::move(later.shown);
    for (event::Judged& answer : later.samples) {
      std::erase_if(place->samples, [&](const event::Judged& old) { return old.sample == answer.sample; });
      place->samples.push_back(std::move(answer));
    }
  }

  const Identity& wanted_;
  std::string name_;
  std::string run_;
  std::vector<Note> notes_;
  size_t runs_ = 0;
  std::map<std::string, Scorecard> versions_;  ///< By definition.
  std::string latest_definition_;
  Nanoseconds latest_time_ = 0;
};

}  // namespace

std::string_view name_of(Unit unit) { return unit == Unit::action ? "action" : "run"; }

Cost& Cost::operator+=(const Cost& other) {
  requests += other.requests;
  input_tokens += other.input_tokens;
  output_tokens += other.output_tokens;
  duration += other.duration;
  return *this;
}

double Cost::dollars(const Price& price) const {
  return (static_cast<double>(input_tokens) * price.input + static_cast<double>(output_tokens) * price.output) / 1e6;
}

Cost cost_of(const event::Judged& answer) {
  return {answer.attempts, answer.input_tokens, answer.output_tokens, answer.duration};
}

std::optional<double> Opinion::score() const {
  double sum = 0;
  int count = 0;
  for (const event::Judged& answer : samples) {
    if (!answer.score || !std::isfinite(*answer.score)) continue;
    sum += *answer.score;
    ++count;
  }
  if (count == 0) return std::nullopt;
  // Ties matter, so the mean of 0.1 and 0.2 must equal that of 0.15 and 0.15.
  constexpr double precision = 1e12;
  return samples.size() == 1 ? sum : std::round(sum / count * precision) / precision;
}

const event::Judged& Opinion::strongest() const {
  return *std::ranges::max_element(samples, {}, &event::Judged::score);
}

Cost Opinion::cost() const {
  Cost sum;
  for (const event::Judged& answer : samples) sum += cost_of(answer);
  return sum;
}

bool Sheet::is_complete(const RunSummary& run) const {
  size_t answers = 0;
  for (const Opinion& opinion : opinions) answers += opinion.samples.size();
  return answers >= answers_due && run_actions == run.actions;
}

const Opinion* Sheet::find(ActionIndex action) const {
  const auto found = std::ranges::lower_bound(opinions, action, {}, &Opinion::action);
  return found != opinions.end() && found->action == action ? &*found : nullptr;
}

std::optional<double> Sheet::top() const {
  std::optional<double> highest;
  for (const Opinion& opinion : opinions) highest = std::max(highest, opinion.score());
  return highest;
}

size_t Sheet::failures() const {
  return std::ranges::count_if(opinions, [](const Opinion& opinion) { return !opinion.score(); });
}

Cost Sheet::cost() const {
  Cost sum;
  for (const Opinion& opinion : opinions) sum += opinion.cost();
  return sum;
}

const Sheet* Scorecard::complete_sheet(const RunSummary& run) const {
  const auto found = sheets.find(run.id);
  return found != sheets.end() && found->second.is_complete(run) ? &found->second : nullptr;
}

std::vector<std::string> scored_monitors(Store& store) {
  std::vector<std::string> names;
  for (const std::string& topic : note_topics(store, score_topic_prefix)) {
    std::string name = name_of_topic(store, topic);
    if (score_topic(name) == topic) names.push_back(std::move(name));
  }
  std::ranges::sort(names);
  return names;
}

std::string latest_definition(Store& store, std::string_view monitor) {
  std::vector<RunSummary> notes = store.notes(note_prefix(score_topic(monitor)));
  return notes.empty() ? "" : notes.back().start.labels["definition"];
}

std::vector<Scorecard> read_all_scores(Store& store, std::string_view run) {
  const Identity any;
  std::vector<Scorecard> cards;
  for (const std::string& topic : note_topics(store, score_topic_prefix)) {
    SheetReader reader(any);
    read_notes(store, note_prefix(topic, run), std::bind_front(&SheetReader::add, &reader));
    if (Scorecard card = std::move(reader).finish(); !card.sheets.empty()) cards.push_back(std::move(card));
  }
  std::ranges::sort(cards, {}, [](const Scorecard& card) { return card.monitor.name; });
  return cards;
}

Scorecard read_scores(Store& store, const Identity& monitor, std::string_view run) {
  SheetReader reader(monitor);
  read_notes(store, note_prefix(score_topic(monitor.name), run), std::bind_front(&SheetReader::add, &reader));
  return std::move(reader).finish();
}

std::string score_topic(std::string_view monitor) {
  return std::string(score_topic_prefix) + sha256(monitor).hex().substr(0, 16);
}

event::RunStarted score_note_start(const Identity& monitor, const RunSummary& run, Unit unit, size_t answers_due,
                                   bool begins_afresh) {
  Labels facts{{"definition", monitor.definition},
               {"unit", std::string(name_of(unit))},
               {"actions", std::to_string(run.actions)},
               {"answers", std::to_string(answers_due)}};
  if (begins_afresh) facts["afresh"] = "yes";
  if (monitor.price) {
    facts["input_price"] = fmt::format("{}", monitor.price->input);
    facts["output_price"] = fmt::format("{}", monitor.price->output);
  }
  return note_start(run.id, monitor.name, std::move(facts));
}

}  // namespace backtrail::monitors
