#include "cli/monitors/gate.h"

#include <array>
#include <map>

#include "analysis/monitors/definition.h"
#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "base/process.h"
#include "base/text.h"
#include "cli/monitors/choice.h"
#include "cli/monitors/json_input.h"
#include "store/run_writer.h"

namespace backtrail {
namespace {

monitors::Monitor gate_monitor(const std::string& word) {
  if (!monitors::built_in_monitor(word) && !word.starts_with('/')) {
    throw Error(fmt::format("a policy cannot use the monitor '{}'", word),
                "name `patterns`, or the absolute path of a monitor's file");
  }
  std::optional<monitors::Monitor> monitor = monitor_named(word);
  if (!monitor) throw Error("there is no monitor's file " + word);
  monitors::require_foresight(*monitor);
  return std::move(*monitor);
}

/// A monitor's command runs on the host, so whoever can edit its file is out of the container.
void check_out_of_reach(const std::string& word, const RunSetting& setting) {
  const monitors::Monitor monitor = gate_monitor(word);
  std::vector<std::string> writable = setting.persisted;
  writable.push_back(setting.workspace);
  for (const std::string& folder : writable) {
    if (monitor.folder.empty() || !(is_within(monitor.folder, folder) || is_within(normal_path(word), folder)))
      continue;
    throw Error(fmt::format("the run could rewrite its own monitor {}", word),
                "keep it, and its scripts, outside " + folder);
  }
}

/// Each opinion comes from a `backtrail score` of its own, since the supervisor may neither block nor have children.
class ScoringJudge : public policy::MonitorJudge {
 public:
  explicit ScoringJudge(const policy::JudgedRun& run) : store_(run.store), log_(run.log) {}

  void watch(Poller& poller) override {
    for (auto& [key, pending] : pending_) {
      if (pending.output) poller.watch(pending.output.get(), POLLIN, [&each = pending](short) { read_more(each); });
    }
  }

  std::optional<policy::Opinion> opinion(const policy::Rule& rule, ActionIndex action,
                                         const event::ActionStarted& /*call*/) override {
    const auto [found, is_new] = pending_.try_emplace({action, rule.monitor});
    if (is_new) found->second.output = start_scoring(rule.monitor, action);
    if (found->second.output) return std::nullopt;
    policy::Opinion given = opinion_in(found->second.text, action);
    pending_.erase(found);
    return given;
  }

 private:
  struct Pending {
    Fd output;
    std::string text;
  };

  Fd start_scoring(const std::string& monitor, ActionIndex action) {
    log_.sync();
    Pipe pipe = make_pipe();
    spawn_detached({own_executable(), "score", "--store", store_, "--monitor", monitor, "--before",
                    std::to_string(action), "--json", log_.run()},
                   {-1, pipe.writer.get(), pipe.writer.get()});
    return std::move(pipe.reader);
  }

  static void read_more(Pending& pending) {
    std::array<char, 16384> buffer;
    const size_t size = read_some(pending.output.get(), buffer);
    pending.text.append(buffer.data(), size);
    if (size == 0) pending.output.close();
  }

  /// The document, if there is one, comes before any complaint.
  static policy::Opinion opinion_in(const std::string& text, ActionIndex action) {
    const json_input::Value result = json_input::parse(std::string_view(text).substr(0, text.find("\n}") + 2));
    if (!result.is_object()) return {.reason = text.substr(0, text.find('\n'))};
    const json_input::Value& score = json_input::at(result, fmt::format("/runs/0/scores/{}", action - 1));
    return {score.is_number() ? std::optional(score.get<double>()) : std::nullopt,
            json_input::text_at(result, fmt::format("/runs/0/reasons/{}", action - 1))};
  }

  std::string store_;
  RunWriter& log_;
  std::map<std::pair<ActionIndex, std::string>, Pending> pending_;
};

}  // namespace

void check_gate_monitor(const std::string& word) { gate_monitor(word); }

std::unique_ptr<policy::MonitorJudge> make_monitor_judge(const policy::JudgedRun& run) {
  for (const policy::Rule& rule : run.policy.rules) {
    if (rule.on == policy::On::monitor) check_out_of_reach(rule.monitor, run.start.setting);
  }
  return std::make_unique<ScoringJudge>(run);
}

}  // namespace backtrail
