#include "recorder/session/warden.h"

#include <pwd.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstdlib>

#include "base/error.h"
#include "base/text.h"
#include "recorder/agent/kind.h"
#include "store/layout.h"
#include "store/workspace_state.h"

namespace backtrail::recorder {
namespace {

/// A client of our own socket, so that the command is an action like any other, and begins when one can.
class InsertedAction final : public policy::Insertion {
 public:
  InsertedAction(const std::string& directory, const policy::Rule& rule)
      : script_(rule.run), supervisor_(connect_to_session(directory)) {
    event::ActionStarted call = script_call(rule.run);
    call.tool = "policy";
    call.actor = event::Actor::harness;
    call.timeout = rule.timeout;
    supervisor_.queue(message::execute, encode_call(call));
    supervisor_.flush();
  }

  void watch(Poller& poller) override {
    const auto events = static_cast<short>(POLLIN | (supervisor_.backlog() > 0 ? POLLOUT : 0));
    poller.watch(supervisor_.socket(), events, [](short) {});  // Whoever waits for it then asks for the result.
  }

  std::optional<Result> result() override {
    constexpr size_t longest_tail = 2000;
    if (result_) return result_;
    supervisor_.flush();
    const bool is_connected = supervisor_.fill();
    while (const std::optional<Frame> frame = supervisor_.next()) {
      if (frame->kind == message::output || frame->kind == message::error) tail_ += frame->payload;
      tail_.erase(0, tail_.size() - std::min(tail_.size(), longest_tail));
      if (frame->kind == message::result) return result_ = account_of(decode_result(frame->payload));
    }
    if (!is_connected) result_ = {false, fmt::format("`{}` could not be run first", script_)};
    return result_;
  }

 private:
  Result account_of(const ActionResult& end) const {
    const std::string fate =
        end.ending == event::Ending::timed_out ? "timed out" : fmt::format("exited {}", end.exit_code);
    const std::string tail = printable(without_blanks(tail_), Layout::keep_lines);
    return {end.ending == event::Ending::exited && end.exit_code == 0,
            fmt::format("`{}` was run first, and {}{}{}", script_, fate, tail.empty() ? "" : ":\n", tail)};
  }

  std::string script_;
  FrameStream supervisor_;
  std::string tail_;
  std::optional<Result> result_;
};

policy::Precedents precedents_of(const std::string& store, const std::string& run) {
  policy::Precedents precedents;
  Store(store).read_events(run, [&](const Event& event) {
    const auto* decided = event.as<event::Decided>();
    if (decided != nullptr) precedents[{event.author.action, decided->rule, decided->subject}] = *decided;
  });
  return precedents;
}

/// Whether the process is traced by this one, or descends from it. One that has gone may have been either.
bool may_be_of_the_run(pid_t process) {
  while (process > 1 && process != ::getpid()) {
    const Fd file = try_open_at(AT_FDCWD, fmt::format("/proc/{}/status", process), O_RDONLY);
    if (!file) return true;
    const std::string status = read_to_end(file.get());
    const auto number = [&](std::string_view key) {
      return static_cast<pid_t>(std::strtol(status.c_str() + status.rfind(key) + key.size(), nullptr, 10));
    };
    if (number("\nTracerPid:") == ::getpid()) return true;
    process = number("\nPPid:");
  }
  return process == ::getpid();
}

}  // namespace

Warden::Warden(const std::optional<policy::Policy>& policy, Run run, const policy::Judges& judges)
    : policy_(policy.value_or(policy::Policy{})),
      run_(std::move(run)),
      rules_on_calls_(policy_.has_rule_on(policy::On::call) || policy_.has_rule_on(policy::On::monitor)) {
  if (!policy) return;
  run_.books.gate = &arbiter_;
  if (run_.start.kind == RunKind::replayed) {
    arbiter_.follow(precedents_of(run_.store, run_.start.origin));
  } else if (policy_.has_rule_on(policy::On::monitor)) {
    if (!judges.monitors) throw Error("this program cannot run a policy's monitors", "remove the rules on monitor");
    monitors_ = judges.monitors({run_.store, run_.start, policy_, run_.books.log});
  }
}

void Warden::watch(Poller& poller) {
  arbiter_.watch(poller);
  if (monitors_) monitors_->watch(poller);
}

void Warden::choose_stage(event::ActionStarted& call) {
  if (!call.stage.empty() && !policy_.stages.contains(call.stage)) {
    throw Error(fmt::format("the run's policy has no stage '{}'", call.stage),
                fmt::format("start a run with --policy, and a file that has [stage.{}]", call.stage));
  }
  call.stage = arbiter_.stage_for(call);
}

// A recorded agent reads its commands' output itself, and a replay of its run must show what it read.
void Warden::screen_output(LiveAction& action, const event::ActionStarted& call) {
  const bool has_agent = !run_.start.setting.agent.empty();
  const bool is_answer = action.index() == 0;
  const event::ActionStarted subject = is_answer ? event::ActionStarted{.tool = policy::attempt::answer_tool} : call;
  if (has_agent != is_answer || !arbiter_.screens_output_of(subject)) return;
  if (call.argv.empty()) {
    screened_calls_[action.index()] = {.tool = call.tool, .command = call.command};
    return;
  }
  // What an agent with hooks prints need not be its answer, whose format they have seen to.
  const bool has_format = !is_answer || agent_kind_of(run_.start) == AgentKind::other;
  action.withhold_output([this, index = action.index(), subject, has_format](std::string text, bool is_result) {
    policy::attempt::Output output{std::move(text), subject.tool, subject.command, is_result && has_format};
    policy::Screened screened = arbiter_.screen({.action = index}, std::move(output)).value();
    LiveAction* told = index == 0 && screened.is_refused ? run_.actions.find(0) : nullptr;
    if (told != nullptr) told->tell(screened.text);
    return screened.is_refused ? std::nullopt : std::optional(std::move(screened.text));
  });
}

void Warden::record(const Author& author, const event::Decided& decided) {
  constexpr size_t most_told = 10;
  run_.books.log.append(author, decided);
  if (decided.ruling == event::Ruling::approved) run_.books.log.sync();
  LiveAction* action = run_.actions.find(author.action);
  if (decided.ruling == event::Ruling::held) {
    LiveAction* watched = run_.start.setting.agent.empty() ? action : run_.actions.find(0);
    if (watched == nullptr) return;
    return watched->notify(
        fmt::format("held by policy rule '{0}' ({1}): `backtrail approve {2}` or `backtrail deny {2}`", decided.rule,
                    printable(decided.subject), decided.ticket));
  }
  if (action == nullptr || author.action == 0 || action->has_returned()) return;
  const bool is_refusal = policy::is_refusal(decided.ruling);
  if (is_refusal) action->note_refusal();
  const size_t count = is_refusal ? ++told_[author.action] : 0;
  const std::string line =
      count <= most_told ? policy::explain(decided) : "the policy blocked more, which is not listed";
  if (line.empty() || count > most_told + 1) return;
  action->tell(line);
  if (action->is_opened() && !run_.start.setting.agent.empty()) notes_[author.action] += line + '\n';
}

std::string Warden::take_notes(ActionIndex action) {
  auto notes = notes_.extract(action);
  return notes ? std::move(notes.mapped()) : std::string();
}

// It is asked seldom, so it reads the log then, and nothing else pays for it.
bool Warden::is_fulfilled(const policy::Rule& rule) {
  RunWriter& log = run_.books.log;
  if (unread_ == log.next_sequence()) return prerequisites_.value().is_fulfilled(rule);
  log.sync();
  Store& store = store_ ? *store_ : store_.emplace(run_.store);
  if (!prerequisites_) prerequisites_.emplace(policy_, starting_tree(store, {.start = run_.start}));
  store.read_events(log.run(), [&](const Event& event) { prerequisites_->observe(event); }, unread_);
  unread_ = log.next_sequence();
  return prerequisites_->is_fulfilled(rule);
}

std::optional<policy::Opinion> Warden::opinion(const policy::Rule& rule, ActionIndex action,
                                               const event::ActionStarted& call) {
  return monitors_->opinion(rule, action, call);
}

std::unique_ptr<policy::Insertion> Warden::insert(const policy::Rule& rule) {
  return std::make_unique<InsertedAction>(session_directory(run_.store, run_.books.log.run()), rule);
}

bool Warden::takes(char kind) { return kind == message::screen || kind == message::holds || kind == message::answer; }

std::optional<std::string> Warden::reply(const Frame& question, int socket, ActionIndex action) {
  if (question.kind == message::screen) return screen_text(question.payload, action);
  if (question.kind == message::answer) answer_hold(Fields(question.payload), socket);
  Fields fields;
  for (const policy::Hold& hold : arbiter_.holds()) {
    fields.add("ticket", hold.ticket).add("action", hold.action).add("rule", hold.rule).add("left_ns", hold.left);
    fields.add("subject", printable(hold.subject, Layout::keep_lines)).add("reason", printable(hold.reason));
  }
  return fields.payload();
}

std::optional<std::string> Warden::screen_text(const std::string& payload, ActionIndex action) {
  const auto kind = static_cast<TextKind>(payload.empty() ? '\0' : payload[0]);
  const bool is_output = kind == TextKind::result || kind == TextKind::detail;
  if (action == 0 ? kind != TextKind::prompt && kind != TextKind::answer : !is_output)
    throw Error("the recorder was sent a text of a kind that it did not expect", "use a client of the same version");
  std::string text = payload.substr(1);
  const auto call = screened_calls_.find(action);
  const bool is_idle = kind == TextKind::detail && text.empty();
  if (is_output && (is_idle || call == screened_calls_.end())) return encode_verdict({.text = text});
  policy::Attempt attempt = policy::attempt::Output{text, policy::attempt::answer_tool};
  if (kind == TextKind::prompt) attempt = policy::attempt::Prompt{text};
  if (is_output)
    attempt = policy::attempt::Output{text, call->second.tool, call->second.command, kind == TextKind::result};
  const std::optional<policy::Screened> screened = arbiter_.screen({.action = action}, std::move(attempt));
  if (!screened) return std::nullopt;
  text = screened->text;
  if (!screened->guidance.empty())
    text += fmt::format("{}\n{}\n", text.ends_with('\n') ? "" : "\n", screened->guidance);
  if (!is_output) {
    RunWriter& log = run_.books.log;
    const event::Speaker speaker = kind == TextKind::prompt ? event::Speaker::user : event::Speaker::assistant;
    if (!screened->is_refused) log.append({}, event::Said{speaker, log.put(text)});
    log.sync();
  }
  return encode_verdict({screened->is_refused, text});
}

void Warden::answer_hold(const Fields& fields, int socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  must([&] { return ::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size); }, "learn who is answering");
  if (may_be_of_the_run(peer.pid))
    throw Error("a process of the run cannot answer what the run is waiting for", "answer from outside it");
  const passwd* account = ::getpwuid(peer.uid);
  const std::string user = account != nullptr ? account->pw_name : fmt::format("uid {}", peer.uid);
  const std::string name = fields.text("name");
  if (!arbiter_.answer(fields.text("ticket"), fields.number("approved") != 0,
                       name.empty() ? user : fmt::format("{} (as {})", name, user), fields.text("reason"))) {
    throw Error(fmt::format("nothing is held under {} any more", fields.text("ticket")),
                "`backtrail approve` lists what is");
  }
}

}  // namespace backtrail::recorder
