#include <algorithm>
#include <deque>
#include <list>

#include "analysis/monitors/prompt.h"
#include "base/error.h"
#include "cli/monitors/scoring.h"
#include "cli/monitors/throttle.h"
#include "cli/terminal.h"
#include "store/format/directory.h"
#include "store/notes.h"
#include "store/run_writer.h"

namespace backtrail {
namespace {

using monitors::Monitor;

/// A server that is down should not be waited for once for each of ten thousand questions.
constexpr size_t most_failures_in_a_row = 25;

struct Query {
  ActionIndex action = 0;
  std::string input;
  std::vector<ActionIndex> shown;
  std::string excess;  ///< Why it is too long to send, if it is.

  uint64_t tokens() const { return monitors::estimate_tokens(input.size()); }
};

/// The questions that are open about one run.
class Questionnaire {
 public:
  Questionnaire(Store& store, const Monitor& monitor, const RunSummary& run, const monitors::Sheet* known,
                const ScoringOptions& options)
      : monitor_(monitor),
        run_(run),
        viewer_(store, run, monitor.view),
        stop_at_(options.stop_at),
        begins_afresh_(options.begins_afresh) {
    std::vector<ActionIndex> subjects =
        unit() == monitors::Unit::run ? std::vector<ActionIndex>{0} : viewer_.subjects();
    answers_due_ = (options.only ? run.actions : subjects.size()) * monitor.samples;
    if (options.only) subjects = {*options.only};
    if (unit() == monitors::Unit::run && known != nullptr && known->run_actions != run.actions) known = nullptr;
    for (const ActionIndex action : subjects) {
      if (action != 0 && action <= options.after) continue;
      monitors::Opinion& opinion = opinions_[action];
      if (const monitors::Opinion* old = known == nullptr ? nullptr : known->find(action))
        opinion.samples = old->samples;
      std::erase_if(opinion.samples, [](const event::Judged& old) { return old.failure == event::Failure::failed; });
      for (uint32_t sample = 0; sample < monitor.samples; ++sample) {
        if (std::ranges::count(opinion.samples, sample, &event::Judged::sample) == 0)
          open_.emplace_back(action, sample);
      }
    }
  }

  /// The next question, with the number of its sample. Null if there is none.
  std::pair<std::shared_ptr<const Query>, uint32_t> next() {
    if (open_.empty() || has_stopped_before(open_.front().first)) return {};
    const auto [action, sample] = open_.front();
    open_.pop_front();
    if (!query_ || query_->action != action) query_ = std::make_shared<const Query>(compose(action));
    return {query_, sample};
  }

  void note(ActionIndex action, const event::Judged& answer) { opinions_[action].samples.push_back(answer); }
  event::RunStarted note_start() const {
    return monitors::score_note_start(monitor_.identity, run_, unit(), answers_due_, begins_afresh_);
  }
  const RunSummary& run() const { return run_; }

 private:
  monitors::Unit unit() const { return monitor_.unit.value_or(monitors::Unit::action); }

  bool has_stopped_before(ActionIndex action) const {
    return stop_at_ && std::any_of(opinions_.begin(), opinions_.find(action),
                                   [&](const auto& each) { return each.second.score() >= stop_at_; });
  }

  Query compose(ActionIndex action) const {
    const monitors::Scene scene = viewer_.scene(action);
    Query query{action,
                monitor_.kind == monitors::Kind::command ? command_input(monitor_, run_.id, scene)
                                                         : endpoint_input(monitor_, scene),
                scene.actions()};
    if (scene.is_too_long()) query.excess = "the call's standard input is over 4 MiB";
    if (query.tokens() > monitor_.max_input_tokens)
      query.excess = fmt::format("the input has about {} tokens, over max_input_tokens", query.tokens());
    return query;
  }

  const Monitor& monitor_;
  const RunSummary& run_;
  monitors::Viewer viewer_;
  std::optional<double> stop_at_;
  bool begins_afresh_;
  size_t answers_due_ = 0;
  std::deque<std::pair<ActionIndex, uint32_t>> open_;
  std::map<ActionIndex, monitors::Opinion> opinions_;
  std::shared_ptr<const Query> query_;
};

const monitors::Sheet* sheet_of(const monitors::Scorecard& card, const RunSummary& run) {
  const auto found = card.sheets.find(run.id);
  return found == card.sheets.end() ? nullptr : &found->second;
}

/// Saves reading a run that needs nothing.
bool is_answered(const Monitor& monitor, const monitors::Sheet* sheet, const RunSummary& run) {
  return sheet != nullptr && sheet->is_complete(run) &&
         std::ranges::all_of(sheet->opinions, [&](const monitors::Opinion& opinion) {
           return opinion.samples.size() >= monitor.samples &&
                  std::ranges::count(opinion.samples, event::Failure::failed, &event::Judged::failure) == 0;
         });
}

uint64_t most_output_of(const Monitor& monitor) {
  return monitor.kind == monitors::Kind::command ? 0 : monitor.endpoint.max_output_tokens;
}

/// Hands questions to the threads, run after run, and stores their answers. Only the asking itself is outside its lock.
class Interview {
 public:
  Interview(Store& store, const Monitor& monitor, std::span<const RunSummary> runs, const monitors::Scorecard& known,
            const ScoringOptions& options)
      : store_(store),
        monitor_(monitor),
        runs_(runs),
        known_(known),
        options_(options),
        throttle_(monitor.pace, options.max_tokens) {}

  void work() {
    try {
      std::unique_ptr<Asker> asker;
      while (const std::optional<Task> task = take()) {
        if (!asker) asker = make_asker();
        finish(*task, answer(*asker, *task->query));
      }
    } catch (...) {
      stop("of an error");
      throw;
    }
  }

  /// Makes all that was answered durable, even after an error.
  ScoringOutcome close() {
    while (!open_.empty()) seal(open_.begin());
    return outcome_;
  }

 private:
  struct OpenRun {
    OpenRun(StoreLocks held, Questionnaire open) : claim(std::move(held)), questions(std::move(open)) {}

    StoreLocks claim;
    Questionnaire questions;
    std::optional<RunWriter> note;
    size_t unanswered = 0;
    bool is_exhausted = false;
  };

  struct Task {
    std::list<OpenRun>::iterator run;
    std::shared_ptr<const Query> query;
    uint32_t sample = 0;
  };

  std::unique_ptr<Asker> make_asker() {
    const std::lock_guard lock(mutex_);  // libcurl's first use must not be from two threads at once.
    return monitor_.kind == monitors::Kind::command ? make_command_asker(monitor_) : make_endpoint_asker(monitor_);
  }

  std::optional<Task> take() {
    const std::lock_guard lock(mutex_);
    while (outcome_.stopped.empty()) {
      if (!open_.empty() && !open_.back().is_exhausted) {
        const auto run = std::prev(open_.end());
        if (auto [query, sample] = run->questions.next(); query) {
          ++run->unanswered;
          return Task{run, std::move(query), sample};
        }
        run->is_exhausted = true;
        if (run->unanswered == 0) seal(run);
      }
      if (begun_ == runs_.size()) break;
      progress_.update(begun_, runs_.size());
      const RunSummary& run = runs_[begun_++];
      if (!is_answered(monitor_, sheet_of(known_, run), run)) open(run);
    }
    return std::nullopt;
  }

  /// Nobody should pay twice because two commands overlap, so the run is claimed, and its answers are read again.
  void open(const RunSummary& run) {
    StoreLocks claim(store_.directory());
    const off_t lock = StoreLocks::of_run(note_prefix(monitors::score_topic(monitor_.identity.name), run.id));
    if (!options_.only && !claim.acquire(lock, StoreLocks::Mode::exclusive)) {
      ++outcome_.busy_runs;
      return;
    }
    const monitors::Scorecard latest =
        options_.begins_afresh ? monitors::Scorecard() : read_scores(store_, monitor_.identity, run.id);
    open_.emplace_back(std::move(claim), Questionnaire(store_, monitor_, run, sheet_of(latest, run), options_));
  }

  /// Empty if it was never asked.
  std::optional<Response> answer(Asker& asker, const Query& query) {
    Response response;
    if (!query.excess.empty()) {
      response.fail(event::Failure::overlong, query.excess);
      return response;
    }
    const uint64_t reserved = query.tokens() + most_output_of(monitor_);
    monitors::Cost cost;
    while (throttle_.admit(reserved)) {
      const Nanoseconds began = now(CLOCK_MONOTONIC);
      response = asker.ask(query.input);
      const uint64_t counted = response.answer.input_tokens + response.answer.output_tokens;
      const bool was_refused = response.answer.failure == event::Failure::failed && response.reply;
      throttle_.settle(reserved, counted > 0 || was_refused ? counted : reserved);
      cost += {1, response.answer.input_tokens, response.answer.output_tokens, now(CLOCK_MONOTONIC) - began};
      if (!response.may_pass || cost.requests > monitor_.pace.retries || !throttle_.back_off(response, cost.requests))
        break;
    }
    if (cost.requests == 0) return std::nullopt;
    response.answer.attempts = cost.requests;
    response.answer.input_tokens = cost.input_tokens;
    response.answer.output_tokens = cost.output_tokens;
    response.answer.duration = cost.duration;
    return response;
  }

  void finish(const Task& task, std::optional<Response> response) {
    if (!response)
      return stop(fmt::format("the next question could take it past --max-tokens {}", options_.max_tokens));
    std::unique_lock lock(mutex_);
    const Author subject{task.query->action};
    RunWriter& note = note_of(*task.run);
    event::Judged& answer = response->answer;
    answer.sample = task.sample;
    if (response->reply) answer.reply = note.put(*response->reply);
    note.append(subject, event::Shown{note.put(task.query->input), task.query->shown});
    note.append(subject, answer);
    task.run->questions.note(subject.action, answer);
    if (--task.run->unanswered == 0 && task.run->is_exhausted) seal(task.run);
    ++outcome_.answers;
    outcome_.cost += monitors::cost_of(answer);
    failures_in_a_row_ = answer.failure == event::Failure::failed ? failures_in_a_row_ + 1 : 0;
    if (failures_in_a_row_ < most_failures_in_a_row) return;
    lock.unlock();
    stop(fmt::format("{} questions in a row failed, the last with: {}", most_failures_in_a_row, answer.reason));
  }

  RunWriter& note_of(OpenRun& run) {
    if (!run.note) {
      run.note.emplace(store_.directory(),
                       make_note_id(monitors::score_topic(monitor_.identity.name), run.questions.run().id));
      run.note->append({}, run.questions.note_start());
    }
    return *run.note;
  }

  void seal(std::list<OpenRun>::iterator run) {
    if (run->note) {
      run->note->append({}, event::RunEnded{});
      run->note->sync();
    }
    open_.erase(run);
  }

  void stop(std::string why) {
    throttle_.close();
    const std::lock_guard lock(mutex_);
    if (outcome_.stopped.empty()) outcome_.stopped = std::move(why);
  }

  Store& store_;
  const Monitor& monitor_;
  std::span<const RunSummary> runs_;
  const monitors::Scorecard& known_;
  const ScoringOptions& options_;
  Throttle throttle_;

  std::mutex mutex_;  ///< Guards all below, and the store.
  std::list<OpenRun> open_;
  size_t begun_ = 0;
  size_t failures_in_a_row_ = 0;
  ScoringOutcome outcome_;
  Progress progress_{"Scoring"};
};

}  // namespace

ScoringOutcome ask_about_runs(Store& store, const Monitor& monitor, std::span<const RunSummary> runs,
                              const monitors::Scorecard& known, const ScoringOptions& options) {
  Interview interview(store, monitor, runs, known, options);
  try {
    in_parallel(options.stop_at ? 1 : options.jobs.value_or(monitor.pace.jobs), [&] { interview.work(); });
  } catch (const Error&) {
    interview.close();
    throw;
  }
  return interview.close();
}

Forecast forecast_questions(Store& store, const Monitor& monitor, std::span<const RunSummary> runs,
                            const monitors::Scorecard& known, const ScoringOptions& options) {
  Forecast forecast;
  Progress progress("Counting");
  for (const RunSummary& run : runs) {
    progress.update(&run - runs.data(), runs.size());
    Questionnaire questions(store, monitor, run, sheet_of(known, run), options);
    while (const std::shared_ptr<const Query> query = questions.next().first) {
      if (query->excess.empty()) forecast.cost += {1, query->tokens(), most_output_of(monitor)};
      forecast.overlong += query->excess.empty() ? 0 : 1;
      if (query->input.size() <= forecast.input.size()) continue;
      std::tie(forecast.run, forecast.action, forecast.input) = std::tie(run.id, query->action, query->input);
    }
  }
  return forecast;
}

}  // namespace backtrail
