#include "recorder/enforce/enforcer.h"

#include <sys/syscall.h>

#include <algorithm>
#include <csignal>

#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "recorder/calls/addresses.h"
#include "recorder/calls/handlers.h"
#include "recorder/container/root.h"
#include "recorder/enforce/kernel_rules.h"
#include "recorder/enforce/stages.h"
#include "recorder/policy/matching.h"
#include "store/file_state.h"
#include "tools/helper_program.h"

namespace backtrail::recorder {
namespace {

namespace attempt = policy::attempt;

Reply reply_to(policy::Answer::Kind verdict, int error) {
  return verdict == policy::Answer::Kind::wait ? Reply::postpone() : Reply::answer(-error);
}

/// Has the tracer see the call through before it lets any other thread go on, or takes another call.
Reply exclusively(Reply reply) {
  if (reply.kind == Reply::Kind::proceed && !reply.completion) reply.completion = [](CallResult) {};
  reply.is_exclusive = true;
  return reply;
}

const Trap* find_any_trap(int number, const Arguments& arguments) {
  for (const Trap& trap : unrecorded_file_calls()) {
    if (trap.number == number && trap.condition.holds(arguments)) return &trap;
  }
  return find_trap(number, arguments);
}

bool uses_network(const Trap& trap) {
  constexpr std::array kinds{on_connect, on_sendto, on_sendmsg, on_listen, on_accept};
  return std::ranges::count(kinds, trap.handler) > 0;
}

/// The spelling that the earliest rule matches, with whether each of the rules does.
std::pair<std::vector<bool>, attempt::File> first_spoken_of(const policy::Policy& policy,
                                                            const std::vector<attempt::File>& spellings) {
  std::pair<std::vector<bool>, attempt::File> best;
  for (const attempt::File& spelling : spellings) {
    const policy::Attempt attempted = spelling;
    std::vector<bool> matching;
    matching.reserve(policy.rules.size());
    for (const policy::Rule& rule : policy.rules) matching.push_back(policy::matches(rule, attempted));
    if (best.first.empty() || matching > best.first) best = {std::move(matching), spelling};
  }
  return best;
}

bool writes_to_memory(const attempt::File& file) {
  const bool is_a_way_in =
      (is_within(file.path, "/proc") && base_name(file.path) == "mem") || file.path == "/dev/userfaultfd";
  return is_a_way_in && file.access == attempt::Access::write;
}

}  // namespace

Enforcer::Enforcer(Books& books, const Scope& scope, const ContainerPlan& plan, int root)
    : books_(books), gate_(*books.gate), scope_(scope), plan_(plan), limits_(gate_), spellings_(gate_.policy(), root) {
  if (scope.judges_programs) programs_.emplace(KnownPrograms(gate_.policy(), plan.setting, root), books.resolver);
  const Fd helper = open_in_root(root, plan.setting.contained ? tools::helper_path : installed_helper(), O_PATH);
  if (const std::optional<FileState> state = stat_file(helper.get(), "")) helper_.emplace(*state);
}

void Enforcer::on_start(Process& process, const Process* parent) {
  if (parent == nullptr) launching_.insert(process.author.process);
  limits_.on_start(process);
}

void Enforcer::on_exit(Process& process) {
  launching_.erase(process.author.process);
  limits_.on_exit(process);
  if (programs_) programs_->forget(process);
}

bool Enforcer::traps(int number, const Arguments& arguments) const {
  return scope_.judged_calls.contains(number) || find_loophole(scope_, number, arguments) != nullptr ||
         (scope_.guards_files && find_any_trap(number, arguments) != nullptr);
}

// All that is looked at here is in registers, which no other thread can change.
std::optional<Reply> Enforcer::screen(Thread& thread, const seccomp_data& data) {
  const Author& author = thread.process.author;
  if (!is_native(data)) {
    if (!scope_.keeps_hold && scope_.judged_calls.empty()) return std::nullopt;
    refuse_loophole(author, "syscall", "make a 32-bit system call", "those are not decoded");
    ::kill(thread.process.pid, SIGKILL);  // It might not even be able to exit.
    return Reply::answer(-ENOSYS);
  }
  if (launching_.contains(author.process)) return std::nullopt;
  if (scope_.judged_calls.contains(data.nr)) {
    const std::string name = name_of_call(data.nr);
    const Verdict verdict = ask(thread, attempt::SystemCall{name}, name);
    if (verdict != Verdict::allow) return reply_to(verdict, EPERM);
  }
  const Loophole* loophole = find_loophole(scope_, data.nr, arguments_of(data));
  if (loophole == nullptr) return std::nullopt;
  if (loophole->purpose == nullptr) return Reply::answer(-ENOSYS);
  const std::string subject = policy::describe(attempt::SystemCall{name_of_call(data.nr)});
  return reply_to(refuse_loophole(author, "syscall", subject, loophole->purpose), EPERM);
}

Admission Enforcer::admit(Thread& thread) {
  launching_.erase(thread.process.author.process);
  if (!programs_ || is_helper(thread.task)) return Admission::run;
  const std::vector<attempt::Program> programs = programs_->after_exec(thread);
  if (programs.empty() && thread.task.state() == 't') {  // Otherwise it has been killed.
    refuse_loophole(thread.process.author, "program", "run a program that cannot be read", "it could be any program");
  }
  for (const attempt::Program& program : programs) {
    const Verdict verdict = judge(thread, program);
    if (verdict != Verdict::allow) return verdict == Verdict::wait ? Admission::wait : Admission::refuse;
  }
  return programs.empty() ? Admission::refuse : Admission::run;
}

Reply Enforcer::guard(Thread& thread, const seccomp_data& data, const std::function<Reply()>& record) {
  const Trap* trap = is_native(data) ? find_any_trap(data.nr, arguments_of(data)) : nullptr;
  if (trap == nullptr && scope_.judged_calls.contains(data.nr)) return Reply::proceed(Blocking::maybe);
  if (trap == nullptr || !scope_.guards_files) return record();
  const Call call{thread, data.nr, arguments_of(data), trap->signature};
  const policy::Stage* stage = gate_.stage_of(call.author().action);
  if (stage != nullptr && !stage->network && uses_network(*trap)) return guard_network(call, record);
  const FileUse use = file_use_of(*trap, call);
  if (use == FileUse::none) return record();
  Reply reply = guard_files(*trap, call, use, record);
  if (use != FileUse::reads || reply.kind != Reply::Kind::proceed || !programs_ ||
      !programs_->is_loading(thread.process)) {
    return reply;
  }
  reply.completion = [this, &thread, recording = std::move(reply.completion)](CallResult result) {
    if (recording) recording(result);
    if (result && *result >= 0) judge_loaded(thread, static_cast<int>(*result));
  };
  return reply;
}

// The kernel reads a call's path again after we have. So whoever could change it, or the descriptor or directory that
// it starts from, is stopped, the call is judged once more, and it runs before they do. No link on the way can be
// swapped either, since that takes one of these calls, and they run one at a time.
Reply Enforcer::guard_files(const Trap& trap, const Call& call, FileUse use, const std::function<Reply()>& record) {
  const policy::Stage* stage = gate_.stage_of(call.author().action);
  const bool judges_reads = scope_.judges_reads || (stage != nullptr && (stage->read || !stage->hide.empty()));
  if (use != FileUse::changes && !judges_reads) return record();
  FileEffects effects;
  for (std::optional<Company> stopped;;) {
    effects = file_effects_of(books_, trap, call, plan_.setting.contained);
    if (const Verdict verdict = judge(call.thread, effects, judges_reads); verdict != Verdict::allow) {
      return reply_to(verdict, EACCES);
    }
    if (use == FileUse::runs) return record();  // An exec gives no descriptor, and its program is judged afterwards.
    if (effects.error != 0 || stopped >= effects.company) break;
    const Isolation isolation = tracer_->isolate(call.thread, effects.company);
    if (isolation == Isolation::failed) return Reply::answer(-EBUSY);
    if (isolation == Isolation::needless) break;
    stopped = effects.company;
  }
  Reply reply = record();  // Even where a path leads nowhere, it may have a stand-in.
  if (effects.error != 0 && reply.kind == Reply::Kind::proceed) return Reply::answer(-effects.error);
  return exclusively(std::move(reply));
}

// Loopback is refused too, since a server of another stage may be listening there.
Reply Enforcer::guard_network(const Call& call, const std::function<Reply()>& record) {
  if (tracer_->isolate(call.thread, Company::kin) == Isolation::failed) return Reply::answer(-EBUSY);
  const std::shared_ptr<Socket> socket = books_.sockets.at(call.thread.task, call.fd());
  if (!socket) return Reply::answer(Resolver::behind(call.thread.task, call.fd()).state ? -ENOTSOCK : -EBADF);
  std::optional<GivenAddress> given;
  if (call.number == SYS_connect) given = read_address(books_, call.thread.task, call.arguments[1], call.arguments[2]);
  if (call.number == SYS_sendto) given = read_address(books_, call.thread.task, call.arguments[4], call.arguments[5]);
  // The C library tries for a name service's socket that is seldom there, which is no attempt on the network.
  if (socket->family == AF_UNIX && given && given->peer.name.empty()) return Reply::answer(-ENOENT);
  if (socket->family == AF_UNIX || socket->protocol == Protocol::kernel) return exclusively(record());
  const policy::Attempt attempted =
      given ? policy::Attempt(attempt::Connection{given->destination_for(*socket).protocol, given->peer.address})
            : attempt::SystemCall{name_of_call(call.number)};
  return reply_to(refuse_in_stage(call.author(), attempted, "has no network"), EACCES);
}

void Enforcer::judge_loaded(Thread& thread, int fd) {
  const std::optional<attempt::Program> program = programs_ ? programs_->after_open(thread, fd) : std::nullopt;
  if (program && judge(thread, *program) != Verdict::allow)
    ::kill(thread.process.pid, SIGKILL);  // It cannot wait here.
}

Enforcer::Verdict Enforcer::judge(Thread& thread, const FileEffects& effects, bool judges_reads) {
  const Author& author = thread.process.author;
  const policy::Stage* stage = gate_.stage_of(author.action);
  std::vector<attempt::File> files = effects.error == 0 ? effects.attempts : std::vector<attempt::File>();
  // Under a mask nothing is found, and the agent is to be told why.
  const auto masks_it = [&](const std::string& mask) { return is_within(effects.missing, mask); };
  if (files.empty() && std::ranges::any_of(plan_.setting.hidden, masks_it)) files.push_back({effects.missing});
  std::erase_if(files, [&](const attempt::File& file) {
    const bool is_helpers =
        file.path == tools::helper_path || (is_within(file.path, helper_state_of(plan_)) && is_helper(thread.task));
    return is_helpers || (file.access == attempt::Access::read && !judges_reads);
  });
  for (const attempt::File& file : files) {
    if (writes_to_memory(file))
      return refuse_loophole(author, "file", policy::describe(file), "it reaches into a process");
    const std::string objection =
        stage == nullptr ? "" : stage_objection(*stage, spellings_.of(file), plan_.setting.workspace);
    if (!objection.empty()) return refuse_in_stage(author, file, objection);
  }
  if (!scope_.judges_files) return Verdict::allow;

  // One call is held or charged once by the same rules, though it both creates and writes, or moves a whole folder.
  std::set<std::vector<bool>> asked;
  for (const attempt::File& file : files) {
    auto [matching, spelling] = first_spoken_of(gate_.policy(), spellings_.of(file));
    if (!asked.insert(std::move(matching)).second) continue;
    const Verdict verdict = ask(thread, spelling, std::to_string(static_cast<int>(file.access)) + file.path);
    if (verdict != Verdict::allow) return verdict;
  }
  return Verdict::allow;
}

Enforcer::Verdict Enforcer::judge(Thread& thread, const attempt::Program& program) {
  std::string key = program.path;
  for (const auto* words : {&program.twins, &program.argv}) {
    for (const std::string& word : *words) key.append(1, '\0').append(word);
  }
  return ask(thread, program, std::move(key));
}

Enforcer::Verdict Enforcer::ask(Thread& thread, const policy::Attempt& attempt, std::string key) {
  if (thread.cleared.contains(key)) return Verdict::allow;
  const Verdict verdict = gate_.ask(thread.process.author, attempt).kind;
  if (verdict == Verdict::allow) thread.cleared.insert(std::move(key));
  return verdict;
}

Enforcer::Verdict Enforcer::refuse_loophole(const Author& author, const std::string& kind, std::string subject,
                                            std::string_view why) {
  gate_.note_refusal(author, {.ruling = event::Ruling::blocked,
                              .rule = "enforcement",
                              .kind = kind,
                              .subject = std::move(subject),
                              .reason = fmt::format("the policy could not be enforced after that: {}", why)});
  return Verdict::refuse;
}

Enforcer::Verdict Enforcer::refuse_in_stage(const Author& author, const policy::Attempt& attempt,
                                            std::string_view why) {
  const policy::Stage* stage = gate_.stage_of(author.action);
  std::string name;
  for (const auto& entry : gate_.policy().stages) name = &entry.second == stage ? entry.first : name;
  gate_.note_refusal(author, {.ruling = event::Ruling::blocked,
                              .rule = "stage." + name,
                              .kind = std::string(policy::kind_of(attempt)),
                              .subject = policy::describe(attempt),
                              .reason = fmt::format("the stage {} {}", name, why)});
  return Verdict::refuse;
}

bool Enforcer::is_helper(const Task& task) const {
  const std::optional<FileState> binary = Resolver::behind(task, "exe").state;
  return binary && helper_ == Identity(*binary);
}

}  // namespace backtrail::recorder
