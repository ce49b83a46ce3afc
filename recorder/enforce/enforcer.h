// Holds what really executes to the run's policy. docs/enforcement.md gives the argument for each part.
#pragma once

#include "recorder/container/container.h"
#include "recorder/enforce/file_effects.h"
#include "recorder/enforce/limits.h"
#include "recorder/enforce/new_programs.h"
#include "recorder/enforce/scope.h"
#include "recorder/enforce/spellings.h"

namespace backtrail::recorder {

class Enforcer : public Sentry {
 public:
  /// `books` must have its gate, and the references must outlive it.
  Enforcer(Books& books, const Scope& scope, const ContainerPlan& plan, int root);

  void attach(Tracer& tracer) override { tracer_ = &tracer; }
  bool traps(int number, const Arguments& arguments) const override;
  std::optional<Reply> screen(Thread& thread, const seccomp_data& data) override;
  Admission admit(Thread& thread) override;

  /// Judges a call that has passed the screen, and has `record` handle it if it may run.
  Reply guard(Thread& thread, const seccomp_data& data, const std::function<Reply()>& record);

  void on_start(Process& process, const Process* parent);
  void on_exit(Process& process);

  Limits& limits() { return limits_; }

 private:
  using Verdict = policy::Answer::Kind;

  Reply guard_files(const Trap& trap, const Call& call, FileUse use, const std::function<Reply()>& record);
  Reply guard_network(const Call& call, const std::function<Reply()>& record);
  void judge_loaded(Thread& thread, int fd);

  Verdict judge(Thread& thread, const FileEffects& effects, bool judges_reads);
  Verdict judge(Thread& thread, const policy::attempt::Program& program);
  /// `key` tells the attempt from any other of the same call.
  Verdict ask(Thread& thread, const policy::Attempt& attempt, std::string key);

  Verdict refuse_loophole(const Author& author, const std::string& kind, std::string subject, std::string_view why);
  Verdict refuse_in_stage(const Author& author, const policy::Attempt& attempt, std::string_view why);
  bool is_helper(const Task& task) const;

  Books& books_;
  policy::Gate& gate_;
  const Scope& scope_;
  const ContainerPlan& plan_;
  Tracer* tracer_ = nullptr;
  Limits limits_;
  Spellings spellings_;
  std::optional<NewPrograms> programs_;
  std::optional<Identity> helper_;
  std::set<ProcessId> launching_;  ///< The first processes of actions, while they still run our own code.
};

}  // namespace backtrail::recorder
