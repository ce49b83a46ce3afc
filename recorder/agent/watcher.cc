#include "recorder/agent/watcher.h"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/error.h"
#include "recorder/agent/commands.h"
#include "recorder/agent/hook_answers.h"
#include "recorder/agent/keys.h"
#include "recorder/agent/tool_calls.h"
#include "recorder/calls/handlers.h"
#include "recorder/calls/table.h"

namespace backtrail::recorder {
namespace {

constexpr Nanoseconds longest_hook_input = 10 * one_second;

/// Puts one system call of the agent's down to an errand.
class OnErrand {
 public:
  OnErrand(Process& process, ActionIndex errand) : process_(process) { process.author.action = errand; }
  OnErrand(const OnErrand&) = delete;
  OnErrand& operator=(const OnErrand&) = delete;
  ~OnErrand() { process_.author.action = 0; }

 private:
  Process& process_;
};

ToolCalls::Use use_by(const Trap& trap, const Call& call) {
  if (trap.handler == on_create) return ToolCalls::Use::makes_folder;
  const bool only_reads = trap.handler == on_open && (call.flags() & (O_ACCMODE | O_CREAT | O_TRUNC)) == O_RDONLY;
  return only_reads ? ToolCalls::Use::reads : ToolCalls::Use::changes;
}

/// Whether a process may come of the call that no fork announces.
bool may_shed_child(const seccomp_data& call) {
  return !is_native(call) || call.nr == SYS_ptrace || (call.nr == SYS_clone && (call.args[0] & CLONE_UNTRACED) != 0);
}

class AgentWatcher : public Guide {
 public:
  AgentWatcher(const event::RunStarted& start, Books& books, Actions& actions, Warden& warden, Observer& recording,
               std::vector<std::string> launchers)
      : setting_(start.setting),
        kind_(agent_kind_of(start)),
        books_(books),
        actions_(actions),
        warden_(warden),
        recording_(recording),
        launchers_(std::move(launchers)) {}

  bool traps(int number, const Arguments& arguments) const override { return recording_.traps(number, arguments); }

  Reply on_call(Thread& thread, const seccomp_data& data) override {
    if (!unruled_.empty() && !is_allowed(thread.process)) return Reply::postpone();
    if (!thread.process.is_resident && may_shed_child(data)) shedder_ = thread.process.author.action;
    const Trap* trap = thread.process.is_resident && is_native(data) ? find_trap(data.nr, arguments_of(data)) : nullptr;
    if (trap == nullptr || !is_step(*trap) || is_stopping_) return recording_.on_call(thread, data);
    const Call call{thread, data.nr, arguments_of(data), trap->signature};
    if (trap->handler == on_execve) return on_spawn(call, data);
    const ActionIndex errand = errand_for(*trap, call);
    return errand == 0 ? recording_.on_call(thread, data) : run_errand(errand, thread, data);
  }

  void on_start(Thread& thread, Thread* creator) override {
    Process& process = thread.process;
    recording_.on_start(thread, creator);
    if (!process.is_resident || thread.task.id() != process.pid) return;
    // A command's untraced child can have the agent or init for its parent, and would pass for the agent's own.
    if (process.is_stray && creator->attached && shedder_ != 0) return release(process, shedder_);
    Member& member = members_[process.author.process];
    member.process = &process;
    if (creator == nullptr) {
      first_ = process.author.process;
      agents_input_ = Resolver::behind(thread.task, 0).state;
    } else if (const auto parent = members_.find(creator->process.author.process); parent != members_.end()) {
      member.parent = parent->first;
      member.program = parent->second.program;
      member.is_launcher = member.is_launched = parent->second.is_launcher;
    }
  }

  void on_exec(Thread& thread) override {
    recording_.on_exec(thread);
    const auto member = members_.find(thread.process.author.process);
    if (member == members_.end()) return;
    member->second.program = Resolver::behind(thread.task, "exe").path;
    member->second.has_executed = true;
  }

  void on_entry(const Call& call) override { recording_.on_entry(call); }
  CycleReading on_cycle_read(Thread& thread) override { return recording_.on_cycle_read(thread); }

  void on_result(const Call& call, int64_t result) override {
    recording_.on_result(call, result);
    const auto terminal = terminals_.find(call.author().action);
    LiveAction* action = terminal == terminals_.end() ? nullptr : actions_.find(terminal->first);
    if (action != nullptr) overhear(call, result, terminal->second, *action);
  }

  // The agent takes a command's exit to mean that all its output has been written.
  void on_death(Process& process, int signal) override {
    LiveAction* action = commands_.contains(process.author.process) ? actions_.find(process.author.action) : nullptr;
    if (action == nullptr) return;
    action->drain();
    const bool was_stopped = signal == SIGKILL || signal == SIGTERM || signal == SIGINT || signal == SIGHUP;
    if (was_stopped && !action->is_cut_short()) action->close({event::Ending::cancelled, 128 + signal});
  }

  void on_exit(Process& process, std::optional<int> exit_code) override {
    recording_.on_exit(process, exit_code);
    members_.erase(process.author.process);
    if (commands_.contains(process.author.process)) unruled_.erase(process.author.action);
    LiveAction* action = commands_.erase(process.author.process) > 0 ? actions_.find(process.author.action) : nullptr;
    if (action != nullptr) exit_code ? action->exited(*exit_code) : action->close({});
  }

  void watch(Poller& poller) override {
    for (const auto& [id, member] : members_) {
      if (!member.hook || member.hook->message) continue;
      poller.watch(member.hook->input.get(), POLLIN, [](short) {});  // Its postponed call then reads it.
      poller.wake_at(member.hook->deadline);
    }
  }

  void on_stop() override {
    is_stopping_ = true;
    calls_.end_unanswered();
  }

 private:
  struct Hook {
    Fd input;
    Nanoseconds deadline = 0;
    std::string text;
    std::optional<HookMessage> message;  ///< Once it is heard, and until it is answered.
    ActionIndex errand = 0;
  };

  /// A process of the agent's own.
  struct Member {
    Process* process = nullptr;
    ProcessId parent = 0;
    std::string program;
    bool has_executed = false;
    bool is_launcher = false;
    bool is_launched = false;  ///< Whether its parent is a launcher.
    bool is_waiting = false;   ///< In a postponed `execve`.
    std::optional<Hook> hook;
    std::set<ActionIndex> errands;
  };

  Reply on_spawn(const Call& call, const seccomp_data& data) {
    Member& member = members_.at(call.author().process);
    const std::optional<Spawn> spawn = read_spawn(books_, call);
    if (!spawn) return recording_.on_call(call.thread, data);
    // Beginning or ending an action moves the gateway on, which must not happen in the middle of a poll's handlers.
    if (!std::exchange(member.is_waiting, true)) return Reply::postpone();
    // An agent writes nothing until its child's first `execve` is over. A hook always has a later one: from its shell,
    // or to backtrail-main.
    const bool is_fed = member.has_executed || is_shell(member.program);
    if (is_hook_command(spawn->argv) && is_fed && !hear_hook(member)) return Reply::postpone();
    member.is_waiting = false;
    mask_variables(books_.log.masks(), setting_, spawn->environment);

    std::optional<event::ActionStarted> command = calls_.claim(*spawn);
    const bool is_agent = call.author().process == first_ || member.is_launched || is_hook_command(spawn->argv);
    if (!command && (!is_agent || kind_ != AgentKind::other)) command = call_by_looks(kind_, *spawn);
    if (command) return begin_command(call, data, *spawn, std::move(*command));
    member.is_launcher = is_launcher(*spawn, member.is_launched, launchers_);
    if (const ActionIndex search = calls_.search_by(*spawn)) release(call.process(), search);
    return recording_.on_call(call.thread, data);
  }

  Reply begin_command(const Call& call, const seccomp_data& data, const Spawn& spawn, event::ActionStarted command) {
    Process& process = call.process();
    conclude_exited();
    books_.flows.let_go(process);
    SpawnedStreams streams(process, agents_input_);
    command.argv = spawn.argv;
    command.has_input = streams.has_input();
    command.directory = Resolver::behind(call.thread.task, "cwd").path;
    if (command.directory == setting_.workspace) command.directory.clear();
    command.environment_changes = spawn.changes_from(setting_.environment);
    warden_.choose_stage(command);

    LiveAction& action = actions_.add(command);
    action.adopt(command);
    if (warden_.rules_on_calls()) unruled_[action.index()] = policy::attempt::Call{command};
    release(process, action.index());
    begin_pause();
    commands_.insert(process.author.process);
    auto replacements = streams.connect(books_, action);
    if (streams.terminal()) {
      terminals_[action.index()] = *streams.terminal();
      process.is_overheard = true;
    }
    Reply reply = recording_.on_call(call.thread, data);
    reply.replacements = std::move(replacements);
    return reply;
  }

  /// A command is ruled on at its program's first call, and killed if it is refused. An `execve` that failed would
  /// crash many an agent, and none would read the reason.
  bool is_allowed(const Process& process) {
    const ActionIndex index = process.author.action;
    const auto unruled = unruled_.find(index);
    if (unruled == unruled_.end()) return true;
    const policy::Answer::Kind answer = warden_.arbiter().ask({.action = index}, unruled->second).kind;
    if (answer == policy::Answer::Kind::allow) unruled_.erase(unruled);
    if (answer == policy::Answer::Kind::refuse) {
      actions_.find(index)->cut_short(event::Ending::blocked);
      ::kill(process.pid, SIGKILL);
    }
    return answer == policy::Answer::Kind::allow;
  }

  /// Makes it a process of the action's like any other, with nothing of the agent's in hand.
  void release(Process& process, ActionIndex action) {
    books_.flows.let_go(process);
    members_.erase(process.author.process);
    process.is_resident = false;
    process.steps = 0;
    assign(books_, process, action);
  }

  /// The agent has moved on, so it has not waited for their jobs to come to rest.
  void conclude_exited() {
    for (auto& [index, action] : actions_) {
      if (index != 0 && action.has_exited() && !action.has_returned()) actions_.conclude(action);
    }
  }

  /// Sets what the agent does from now on apart from what it has done.
  void begin_pause() {
    for (auto& [id, member] : members_) {
      const bool is_agent = kind_ == AgentKind::other || member.program == agents_program_;
      if (is_agent && !member.is_waiting && !member.is_launcher) assign(books_, *member.process, 0);
    }
  }

  /// Returns whether all of the hook's input has come, and it has been answered.
  bool hear_hook(Member& member) {
    if (member.hook && member.hook->message) return answer_hook(member);
    if (!member.hook)
      member.hook = {reach_stream(*member.process, 0, O_RDONLY), now(CLOCK_MONOTONIC) + longest_hook_input};
    std::optional<std::string> bytes;
    while ((bytes = read_waiting(member.hook->input.get())) && !bytes->empty()) member.hook->text += *bytes;
    if (!bytes && now(CLOCK_MONOTONIC) < member.hook->deadline) return false;

    const std::string text = std::exchange(member.hook, std::nullopt)->text;
    if (text.empty() && bytes) return true;  // It was heard at an earlier `execve`.
    const std::optional<HookMessage> message = parse_hook(kind_, text);
    if (!message) {
      books_.log.append({}, event::Gap{"unmatched-call", "a hook's input could not be read", false});
      return true;
    }
    const Member* caller = &member;
    while ((caller == &member || is_shell(caller->program)) && members_.contains(caller->parent))
      caller = &members_.at(caller->parent);
    agents_program_ = caller->program;
    conclude_exited();
    const ActionIndex before = actions_.last();
    const ActionIndex answered = calls_.errand_of(message->call);
    calls_.hear(*message, member.process->witness->task);
    if (actions_.last() != before) begin_pause();
    if (books_.gate == nullptr) return true;
    const bool is_new = message->kind == HookMessage::Kind::before_call;
    const bool is_result = message->kind == HookMessage::Kind::after_call;
    member.hook = Hook{.message = message,
                       .errand = is_new      ? calls_.errand_of(message->call)
                                 : is_result ? answered
                                             : 0};
    return answer_hook(member);
  }

  bool answer_hook(Member& member) {
    const Hook& hook = member.hook.value();
    const std::optional<Verdict> verdict = answers_.answer(hook.message.value(), hook.errand);
    if (!verdict) return false;
    if (verdict->is_refused && hook.errand != 0) calls_.block(hook.errand);
    member.hook.reset();
    if (verdict->text.empty()) return true;
    const Fd output = reach_stream(*member.process, 1, O_WRONLY);
    const std::string& text = verdict->text;
    if (retry([&] { return ::write(output.get(), text.data(), text.size()); }) != std::ssize(text))
      books_.log.append({}, event::Gap{"unmatched-call", "the policy's answer could not be given to a hook", false});
    return true;
  }

  ActionIndex errand_for(const Trap& trap, const Call& call) {
    if (trap.handler == on_connect || !calls_.names_files()) return 0;
    if (members_.at(call.author().process).program != agents_program_) return 0;
    const std::optional<Location> place = first_place(books_, call, FinalLink::keep);
    return place ? calls_.errand_for(place->path, use_by(trap, call)) : 0;
  }

  Reply run_errand(ActionIndex errand, Thread& thread, const seccomp_data& data) {
    Process& process = thread.process;
    const OnErrand guard(process, errand);
    if (members_.at(process.author.process).errands.insert(errand).second)
      books_.log.append(process.author, event::Assigned{});
    Reply reply = recording_.on_call(thread, data);
    if (!reply.completion) return reply;
    reply.completion = [&process, errand, completion = std::move(reply.completion)](CallResult result) {
      const OnErrand still(process, errand);
      completion(result);
    };
    return reply;
  }

  const RunSetting& setting_;
  AgentKind kind_;
  Books& books_;
  Actions& actions_;
  Warden& warden_;
  Observer& recording_;
  std::vector<std::string> launchers_;
  ToolCalls calls_{books_, actions_, setting_, kind_};
  HookAnswers answers_{warden_, actions_};

  std::map<ProcessId, Member> members_;
  ProcessId first_ = 0;
  ActionIndex shedder_ = 0;  ///< The latest action that may have let a process out of sight.
  std::optional<FileState> agents_input_;
  std::string agents_program_;    ///< The one that calls the hooks.
  std::set<ProcessId> commands_;  ///< The first processes of actions.
  std::map<ActionIndex, FileState> terminals_;
  std::map<ActionIndex, policy::Attempt> unruled_;  ///< Commands that the policy has yet to allow.
  bool is_stopping_ = false;
};

}  // namespace

std::unique_ptr<Guide> make_agent_watcher(const event::RunStarted& start, Books& books, Actions& actions,
                                          Warden& warden, Observer& recording, std::vector<std::string> launchers) {
  return std::make_unique<AgentWatcher>(start, books, actions, warden, recording, std::move(launchers));
}

}  // namespace backtrail::recorder
