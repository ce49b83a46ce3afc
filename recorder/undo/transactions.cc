#include "recorder/undo/transactions.h"

#include <algorithm>

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "recorder/policy/matching.h"
#include "recorder/undo/past.h"
#include "recorder/undo/undoer.h"
#include "store/patch.h"

namespace backtrail::undo {
namespace {

using event::RollbackCause;
using recorder::LiveAction;
namespace message = recorder::message;

constexpr std::string_view validator_tool = "validator";
constexpr Nanoseconds longest_validation = 600 * one_second;
constexpr size_t longest_objection = 4096;

policy::Transaction terms_of(const recorder::Books& books) {
  return books.gate == nullptr ? policy::Transaction() : books.gate->policy().transaction;
}

bool has_succeeded(const LiveAction& action) {
  return action.outcome().ending == event::Ending::exited && action.outcome().exit_code.value_or(0) == 0;
}

std::string validator_id(ActionIndex action) { return fmt::format("validates-{}", action); }

/// `validator` is the action that ran the script, or 0 if none did.
event::Decided invalidation(const std::string& script, ActionIndex validator) {
  return {.checkpoint = event::Checkpoint::output,
          .ruling = event::Ruling::blocked,
          .rule = "transaction.validator",
          .kind = std::string(validator_tool),
          .subject = "the action's changes",
          .reason = validator == 0 ? fmt::format("the run was stopped before `{}` could pass them", script)
                                   : fmt::format("`{}` failed, as action {}", script, validator)};
}

std::string notice_of(const event::RolledBack& rollback, const std::string& objection) {
  constexpr size_t most_listed = 20;
  const size_t count = rollback.paths.size();
  std::string text;
  if (count > 0) {
    const char* why = rollback.cause == RollbackCause::dry_run   ? "this was a dry run"
                      : rollback.cause == RollbackCause::invalid ? "the policy's validator did not pass"
                      : rollback.cause == RollbackCause::blocked ? "the action was blocked"
                                                                 : "the action failed";
    text = fmt::format("backtrail: {}, so its changes to {} {} undone\n", why, count,
                       count == 1 ? "path are" : "paths are");
  }
  for (const std::string_view line : split(objection, '\n')) text += fmt::format("  validator: {}\n", printable(line));
  for (size_t place = 0; place < std::min(rollback.lasting.size(), most_listed); ++place) {
    text += fmt::format("backtrail: not undone: {}\n", printable(rollback.lasting[place]));
  }
  if (rollback.lasting.size() > most_listed) {
    text +=
        fmt::format("backtrail: not undone: {} more, which `log --all` lists\n", rollback.lasting.size() - most_listed);
  }
  return text;
}

}  // namespace

Transactions::Transactions(recorder::Container& container, recorder::Books& books, recorder::Actions& actions,
                           recorder::Tracer& tracer, std::string store, const RunSetting& setting)
    : container_(container),
      books_(books),
      actions_(actions),
      tracer_(tracer),
      store_directory_(std::move(store)),
      setting_(setting) {}

Store& Transactions::store() { return store_ ? *store_ : store_.emplace(store_directory_); }

void Transactions::prepare(event::ActionStarted& call) const {
  // A replayed call says what it was when it was recorded.
  const bool is_open_to_it = call.undo == event::Undo::never && call.actor == event::Actor::agent && call.origin == 0;
  if (is_open_to_it && terms_of(books_).atomic) call.undo = event::Undo::unless_it_succeeds;
}

void Transactions::begin(ActionIndex index, const event::ActionStarted& call, std::shared_ptr<FrameStream> client) {
  if (index == 0 || call.undo == event::Undo::never) return;
  for (auto& [other, open] : open_) {
    const bool is_its = call.call_id == validator_id(open.call.origin == 0 ? other : open.call.origin);
    if (is_its && call.tool == validator_tool && call.actor == event::Actor::harness) open.validator = index;
  }
  Open& open = open_[index] = {.call = call, .client = std::move(client), .began = books_.log.next_sequence()};
  books_.files.set_journal(index, &open.journal);
}

bool Transactions::may_end(LiveAction& action, bool is_stopping) {
  const ActionIndex index = action.index();
  const auto found = open_.find(index);
  if (found == open_.end()) return true;
  Open& open = found->second;
  if (open.call.undo == event::Undo::always) {
    open.cause = RollbackCause::dry_run;
  } else if (action.was_refused() || action.outcome().ending == event::Ending::blocked) {
    open.cause = RollbackCause::blocked;
  } else if (!has_succeeded(action)) {
    open.cause = RollbackCause::failed;
  } else if (open.validator == 0 && !open.cause && needs_validator(index, open)) {
    is_stopping ? void(open.cause = RollbackCause::invalid) : start_validator(index);
  }
  if (open.validator != 0 && !open.is_valid) return false;
  if (open.is_valid == false) open.cause = RollbackCause::invalid;
  if (open.cause) tracer_.kill(index);
  return !open.cause || !tracer_.has_processes(index);
}

// In a replay, the validator comes as the recorded action that it was.
bool Transactions::needs_validator(ActionIndex index, const Open& open) {
  if (open.call.origin != 0 || terms_of(books_).validator.empty()) return false;
  settle(index);
  const auto is_inside = [&](const FileChange& change) { return is_within(change.path, setting_.workspace); };
  return std::ranges::any_of(open.journal.changes(), is_inside);
}

void Transactions::start_validator(ActionIndex index) {
  event::ActionStarted call = recorder::script_call(terms_of(books_).validator);
  call.tool = validator_tool;
  call.timeout = longest_validation;
  call.actor = event::Actor::harness;
  call.call_id = validator_id(index);
  call.undo = event::Undo::always;
  LiveAction& validator = actions_.add(call);
  begin(validator.index(), call, nullptr);
  tracer_.follow(validator.index(), validator.launch(container_, call, std::nullopt, {}));
}

void Transactions::end(LiveAction& action) {
  const ActionIndex index = action.index();
  const auto ended = open_.extract(index);
  if (!ended) return;
  for (auto& [other, open] : open_) {
    if (open.validator == index) open.is_valid = has_succeeded(action);
  }
  const Open& open = ended.mapped();
  if (open.cause) {
    action.drain();
    settle(index);
  }
  books_.files.set_journal(index, nullptr);
  if (!open.cause) return;
  if (open.cause == RollbackCause::invalid)
    books_.log.append({.action = index}, invalidation(terms_of(books_).validator, open.validator));
  // An action whose work is gone must not look like a success.
  if (*open.cause != RollbackCause::dry_run && has_succeeded(action)) action.end_as_blocked();
  try {
    undo(index, open);
  } catch (const Error& error) {
    const std::string detail = fmt::format("its changes could not be undone: {}", error.what());
    books_.log.append({.action = index}, event::Gap{.kind = "not-undone", .detail = detail, .hides_flows = false});
    if (open.client) open.client->queue(message::error, fmt::format("backtrail: {}\n", printable(detail)));
  }
}

void Transactions::settle(ActionIndex index) {
  tracer_.settle();
  books_.gateway.settle();
  books_.sqlite.settle(index);
  books_.flows.settle();
}

void Transactions::undo(ActionIndex index, const Open& open) {
  Undoer undoer(books_, container_.root(), store(), setting_, open.journal);
  undoer.announce({.action = index}, {.cause = *open.cause, .to = index - 1, .actions = {index}});
  LastingEffects lasting;
  std::string objection;
  const EventSink sink = [&](const Event& event) {
    if (event.author.action == index) lasting.note(event);
    const auto* printed = event.as<event::StreamData>();
    if (printed == nullptr || open.validator == 0 || event.author.action != open.validator) return;
    objection += store().read_content(printed->content);
    objection.erase(0, objection.size() - std::min(objection.size(), longest_objection));
  };
  store().read_events(books_.log.run(), sink, open.began);
  const Outcome outcome = undoer.carry_out(lasting);
  if (open.client) tell(open, outcome, objection);
}

void Transactions::tell(const Open& open, const Outcome& outcome, const std::string& objection) {
  std::string notice = notice_of(outcome.rollback, objection);
  const bool wants_diff = open.cause == RollbackCause::dry_run && open.call.origin == 0;
  if (wants_diff && books_.gate != nullptr && policy::rules_on_output_of(books_.gate->policy(), open.call)) {
    notice += "backtrail: the diff is withheld, because a rule covers this call's output: `diff --undone` shows it\n";
  } else if (wants_diff) {
    const auto send = [&](std::string_view part) {
      while (!part.empty()) open.client->queue(message::diff, take_front(part, largest_frame / 2));
    };
    const PatchOmissions omitted = write_patch(store(), open.journal.changes(), setting_.workspace, send);
    for (const auto& [path, reason] : omitted.files) {
      notice += fmt::format("backtrail: the diff leaves out {}: {}\n", printable(path), reason);
    }
  }
  if (!notice.empty()) open.client->queue(message::error, notice);
  open.client->queue(message::undone, encode_outcome(outcome));
}

bool Transactions::roll_back(const std::string& request, FrameStream& client) {
  try {
    const std::optional<Outcome> outcome = try_rollback(decode_request(request));
    if (!outcome) return false;
    client.queue(message::undone, encode_outcome(*outcome));
  } catch (const Error& error) {
    client.queue(message::failure, recorder::encode_failure(error));
  }
  return true;
}

bool Transactions::has_jobs_after(ActionIndex state) const {
  for (ActionIndex index = actions_.last(); index > state; --index) {
    if (tracer_.has_processes(index)) return true;
  }
  return false;
}

// Jobs are killed only once it is known that the rollback will not be refused, and it is then planned afresh.
std::optional<Outcome> Transactions::try_rollback(const Request& request) {
  for (const auto& [index, action] : actions_) {
    if (index == 0 || action.has_returned()) continue;
    throw Error(fmt::format("action {} is still running", index), "wait for it to end, or stop the run");
  }
  if (killed_after_ == request.to && has_jobs_after(request.to)) return std::nullopt;
  killed_after_.reset();
  settle(actions_.last());
  books_.log.sync();
  const Past past = read_past(store(), store().find_run(books_.log.run()), request.to);
  Undoer undoer(books_, container_.root(), store(), setting_, past.journal);
  const event::RolledBack rollback{.to = request.to, .actions = past.actions};
  if (!undoer.survey().conflicts.empty() && !request.keeps_edits) return Outcome{rollback, undoer.survey().conflicts};
  if (has_jobs_after(request.to)) {
    for (const ActionIndex index : past.actions) tracer_.kill(index);
    killed_after_ = request.to;
    return std::nullopt;
  }
  undoer.announce({}, rollback);
  Outcome outcome = undoer.carry_out(past.lasting);
  books_.log.sync();
  return outcome;
}

}  // namespace backtrail::undo
