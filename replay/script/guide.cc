#include "replay/script/guide.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>

#include "base/error.h"
#include "recorder/calls/table.h"
#include "replay/network/recorded_world.h"
#include "replay/script/file_calls.h"
#include "replay/script/props.h"

namespace backtrail::replay {
namespace {

using namespace recorder;
using namespace recorder::condition;

enum class Topic { stat, statx, getdents, clone, deadline };

struct ReplayTrap {
  int number = 0;
  Topic topic = Topic::stat;
  Signature signature;
  Condition condition;
  int deadline = 0;            ///< The argument that points to it...
  size_t deadline_offset = 0;  ///< ...and where it lies there.
};

constexpr Condition futex_operation(uint32_t operation) {
  return bits(1, static_cast<uint32_t>(FUTEX_CMD_MASK), operation);
}
constexpr size_t expiry = offsetof(itimerspec, it_value);

/// The calls that a replay steers. A recording need not stop at most, because what they gave follows from its events.
constexpr auto replay_traps = std::to_array<ReplayTrap>({
    {SYS_newfstatat, Topic::stat, {.fd = 0, .path = 1, .flags = 3}},
    {SYS_statx, Topic::statx},
    {SYS_fstat, Topic::stat, {.fd = 0}},
    {SYS_stat, Topic::stat, {.path = 0}},
    {SYS_lstat, Topic::stat, {.path = 0, .implied_flags = AT_SYMLINK_NOFOLLOW}},
    {SYS_getdents64, Topic::getdents, {.fd = 0}},
    {SYS_clone, Topic::clone, {.flags = 0}},
    {SYS_fork, Topic::clone},
    {SYS_vfork, Topic::clone},
    {SYS_futex, Topic::deadline, {}, futex_operation(FUTEX_WAIT_BITSET), 3},
    {SYS_futex, Topic::deadline, {}, futex_operation(FUTEX_WAIT_REQUEUE_PI), 3},
    {SYS_futex, Topic::deadline, {}, futex_operation(FUTEX_LOCK_PI), 3},
    {SYS_futex, Topic::deadline, {}, futex_operation(FUTEX_LOCK_PI2), 3},
    {SYS_futex_waitv, Topic::deadline, {}, nonzero(3), 3},
    {SYS_clock_nanosleep, Topic::deadline, {}, flag(1, TIMER_ABSTIME), 2},
    {SYS_timerfd_settime, Topic::deadline, {}, flag(1, TFD_TIMER_ABSTIME), 2, expiry},
    {SYS_timer_settime, Topic::deadline, {}, flag(1, TIMER_ABSTIME), 2, expiry},
    {SYS_mq_timedsend, Topic::deadline, {}, nonzero(4), 4},
    {SYS_mq_timedreceive, Topic::deadline, {}, nonzero(4), 4},
});

const ReplayTrap* find_replay_trap(int number, const Arguments& arguments) {
  const auto* found = std::ranges::find_if(
      replay_traps, [&](const ReplayTrap& trap) { return trap.number == number && trap.condition.holds(arguments); });
  return found == replay_traps.end() ? nullptr : found;
}

class ScriptGuide : public Guide {
 public:
  explicit ScriptGuide(const GuidedRun& run)
      : books_(run.books),
        recording_(run.recording),
        container_(run.container),
        store_(run.store),
        script_(load_script(store_, store_.find_run(run.start.origin))),
        cast_(script_, books_.log),
        pace_(script_, cast_, run.planned),
        disguise_(script_, store_, cast_, pace_, books_.files, load_snapshot(*run.start.snapshot, store_)),
        file_calls_(books_, cast_, pace_, disguise_),
        props_(store_, store_.find_run(run.start.origin), container_.root()) {
    books_.inputs.set_source(&cast_);
    books_.files.set_disguise(&disguise_);
    if (!run.is_live)
      books_.gateway.lead_to(make_recorded_world(store_, run.start.origin, run.planned, origins_, books_.log));
  }

  bool traps(int number, const Arguments& arguments) const override {
    return find_replay_trap(number, arguments) != nullptr || recording_.traps(number, arguments);
  }

  Reply on_call(Thread& thread, const seccomp_data& data) override {
    if (cloning_ == thread.task.id()) cloning_ = 0;  // Its clone failed.
    if (!is_native(data)) return recording_.on_call(thread, data);
    const Arguments arguments = arguments_of(data);
    const ReplayTrap* trap = find_replay_trap(data.nr, arguments);
    if (trap == nullptr) {
      const Trap* recorded = find_trap(data.nr, arguments);
      const bool held = recorded != nullptr && is_step(*recorded) && !pace_.may_step(thread.process);
      return held ? Reply::postpone() : recording_.on_call(thread, data);
    }
    const Call call{thread, data.nr, arguments, trap->signature};
    switch (trap->topic) {
      case Topic::stat:
        return file_calls_.on_stat(call);
      case Topic::statx:
        return file_calls_.on_statx(call);
      case Topic::getdents:
        return file_calls_.on_getdents(call);
      case Topic::clone:
        return admit_clone(call) ? recording_.on_call(thread, data) : Reply::postpone();
      case Topic::deadline:
        break;
    }
    return translate_deadline(call, *trap);
  }

  void on_start(Thread& thread, Thread* creator) override {
    if (creator == nullptr || creator->task.id() == cloning_) cloning_ = 0;
    last_id_ = thread.inner_id;
    if (thread.task.id() == thread.process.pid)
      cast_.add(thread.process, creator == nullptr ? nullptr : &creator->process);
    recording_.on_start(thread, creator);
  }

  void on_exec(Thread& thread) override { recording_.on_exec(thread); }
  void on_entry(const Call& call) override { recording_.on_entry(call); }
  void on_result(const Call& call, int64_t result) override { recording_.on_result(call, result); }
  CycleReading on_cycle_read(Thread& thread) override { return recording_.on_cycle_read(thread); }

  void on_exit(Process& process, std::optional<int> exit_code) override {
    if (const RecordedProcess* recorded = cast_.role_of(process).recorded) {
      for (const auto& [path, time] : recorded->accesses) {
        const ObjectId file = disguise_.set_accessed(path, time);
        if (file != 0) books_.log.append(process.author, event::Stamped{file, true, {.accessed = time}});
      }
    }
    recording_.on_exit(process, exit_code);
    file_calls_.forget(process);
    cast_.remove(process);
  }

  void watch(Poller& poller) override {
    pace_.watch(poller);
    if (is_cloning()) poller.wake_at(clone_expires_);
  }

  bool may_begin(ActionIndex index, const event::ActionStarted& call) override {
    if (is_cloning() || !pace_.may_begin(call)) return false;
    origins_[index] = call.origin;
    try {
      props_.set_out_for(call.origin);
    } catch (const Error& error) {
      books_.log.append(
          {}, event::Gap{"unreadable-file", fmt::format("a file of the agent's is missing: {}", error.what()), false});
    }
    reserve_id(cast_.id_for(cast_.begin_action(index, call)), -1);
    return true;
  }

  Plumbing plumbing_for(const event::ActionStarted& call) override {
    const auto recorded = script_.actions.find(call.origin);
    if (recorded == script_.actions.end() || recorded->second.argv.empty()) return {};
    return recorded->second.root == nullptr ? Plumbing() : recorded->second.plumbing;  // It was blocked, and had none.
  }

  bool may_end(ActionIndex index) override { return pace_.may_end(origins_.at(index)); }
  bool may_stop() override { return pace_.may_stop(); }

 private:
  // The namespace has one next id, so clones are admitted one at a time.
  bool admit_clone(const Call& call) {
    const bool is_thread = (call.flags() & CLONE_THREAD) != 0;
    if (is_cloning() || (!is_thread && !pace_.may_step(call.process()))) return false;
    reserve_id(cast_.id_for(call.process(), is_thread), call.thread.task.id());
    return true;
  }

  void reserve_id(pid_t id, pid_t creator) {
    if (id != last_id_ + 1) container_.set_next_pid(id);
    last_id_ = 0;  // Unknown until the clone is seen to have worked.
    cloning_ = creator;
    clone_expires_ = now(CLOCK_MONOTONIC) + one_second;  // A failed clone is followed by no event.
  }

  bool is_cloning() const { return cloning_ != 0 && now(CLOCK_MONOTONIC) < clone_expires_; }

  // The program worked its deadline out from recorded clocks, and the kernel will wait by real ones.
  Reply translate_deadline(const Call& call, const ReplayTrap& trap) {
    constexpr time_t never = INT64_MAX / one_second / 2;
    const Address pointer = call.arguments.at(trap.deadline);
    const Address address = pointer + trap.deadline_offset;
    const Blocking blocking = trap.deadline_offset == 0 ? Blocking::maybe : Blocking::never;
    Thread& thread = call.thread;
    const std::optional<timespec> deadline = pointer == 0 ? std::nullopt : thread.task.read<timespec>(address);
    const bool usable = deadline && deadline->tv_sec > 0 && deadline->tv_sec < never && deadline->tv_nsec >= 0 &&
                        deadline->tv_nsec < one_second;
    if (!usable || !thread.attached) return Reply::proceed(blocking);
    Reply reply = Reply::watch(
        [&thread, address, deadline](CallResult) { thread.task.write_value(address, *deadline); }, blocking);
    reply.preparation = [this, &thread, address, deadline] {
      thread.task.write_value(address, to_timespec(cast_.real_deadline(thread, to_nanoseconds(*deadline))));
    };
    return reply;
  }

  Books& books_;
  Observer& recording_;
  Container& container_;
  Store store_;
  Script script_;
  Cast cast_;
  Pace pace_;
  Disguise disguise_;
  FileCalls file_calls_;
  Props props_;
  std::map<ActionIndex, ActionIndex> origins_;  ///< Replaced actions too, which keep their place in the order.
  pid_t cloning_ = 0;                           ///< The thread that was admitted, or -1 for init.
  Nanoseconds clone_expires_ = 0;
  pid_t last_id_ = 0;
};

}  // namespace

ReplaySupport replay_support() {
  ReplaySupport support{.make_guide = [](const GuidedRun& run) { return std::make_unique<ScriptGuide>(run); }};
  for (const ReplayTrap& trap : replay_traps) support.rules.push_back({trap.number, trap.condition});
  return support;
}

}  // namespace backtrail::replay
