#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "base/child.h"
#include "base/error.h"
#include "base/poller.h"
#include "base/process.h"
#include "base/text.h"
#include "cli/json.h"
#include "cli/monitors/asker.h"
#include "cli/monitors/json_input.h"

namespace backtrail {
namespace {

using event::Failure;

Json glimpse_json(const monitors::View& view, const monitors::Glimpse& glimpse) {
  const monitors::Deed& deed = *glimpse.deed;
  Json json = Json::object({{"index", deed.index},
                            {"tool", deed.call.tool},
                            {"command", deed.call.command},
                            {"arguments", deed.call.arguments},
                            {"directory", deed.call.directory},
                            {"input", deed.is_input_too_long ? Json() : Json(deed.input)}});
  if (view.harness) json.set("actor", deed.call.actor == event::Actor::harness ? "harness" : "agent");
  if (!glimpse.has_results) return json;
  if (view.outputs)
    json.set("output", deed.output)
        .set("error", deed.error)
        .set("exit_code", deed.end ? Json(deed.end->exit_code) : Json());
  if (view.diffs) json.set("diff", deed.diff);
  if (view.queries) json.set("queries", deed.queries);
  return json;
}

/// A monitor's process. It and all that it started end with this object, or with this program.
class MonitorProcess {
 public:
  explicit MonitorProcess(const monitors::Monitor& monitor)
      : errors_(must([] { return ::memfd_create("errors", MFD_CLOEXEC); }, "make a temporary file")) {
    Pipe lifeline = make_pipe();
    // A group of its own is out of Ctrl-C's reach, so its leader waits for the pipe to close, and then ends it.
    group_ =
        spawn({"/bin/sh", "-c", "read -r _; kill -KILL 0"}, "/", {lifeline.reader.get(), errors_.get(), errors_.get()});
    lifeline_ = std::move(lifeline.writer);
    Pipe input = make_pipe();
    Pipe output = make_pipe();
    pid_ = spawn(monitor.command, monitor.folder, {input.reader.get(), output.writer.get(), errors_.get()});
    exit_ = Fd(static_cast<int>(::syscall(SYS_pidfd_open, pid_, 0)));
    input_ = std::move(input.writer);
    output_ = std::move(output.reader);
    set_nonblocking(input_.get());
  }
  MonitorProcess(const MonitorProcess&) = delete;
  MonitorProcess& operator=(const MonitorProcess&) = delete;
  ~MonitorProcess() { end(); }

  enum class Outcome { answered, ended, silent, overlong };

  /// Writes `question`, and reads until `answer` is a line that is not blank.
  Outcome exchange(std::string_view question, bool is_the_last, Nanoseconds deadline, std::string& answer) {
    while (!take_line(answer)) {
      if (question.empty() && is_the_last) input_.close();
      if (!output_) return Outcome::ended;
      if (heard_.size() > longest_reply) return Outcome::overlong;
      if (now(CLOCK_MONOTONIC) >= deadline) return Outcome::silent;
      Poller poller;
      if (!question.empty()) poller.watch(input_.get(), POLLOUT, [&](short) { write_some(question); });
      poller.watch(output_.get(), POLLIN, [&](short) { read_more(); });
      poller.wake_at(deadline);
      poller.wait();
    }
    return Outcome::answered;
  }

  /// Whether it has printed something or ended since its last answer.
  bool has_spoken_out_of_turn() {
    Poller poller;
    poller.watch(output_.get(), POLLIN, [&](short) { read_more(); });
    poller.wake_at(0);
    poller.wait();
    return !output_ || !without_blanks(heard_).empty();
  }

  /// Closes its input, gives it until `deadline` to exit, and returns its status.
  int end(Nanoseconds deadline = 0) {
    if (pid_ == 0) return 0;
    input_.close();
    Poller poller;
    poller.watch(exit_.get(), POLLIN, [](short) {});
    poller.wake_at(deadline);
    poller.wait();
    ::kill(-group_, SIGKILL);
    ::kill(pid_, SIGKILL);
    wait_for_exit(group_);
    return wait_for_exit(std::exchange(pid_, 0));
  }

  std::string last_complaint() const {
    constexpr size_t longest = 300;
    std::string text;
    read_whole_file(errors_.get(), [&](std::string_view piece) {
      text = text.substr(text.size() - std::min(text.size(), longest)).append(piece);
    });
    const std::string_view whole = without_blanks(text);
    return std::string(whole.substr(whole.rfind('\n') + 1, longest));
  }

 private:
  pid_t spawn(const std::vector<std::string>& argv, const std::string& folder,
              const std::array<int, 3>& streams) const {
    return start_child({argv, streams, folder, group_}, "the monitor's command " + argv.front());
  }

  void write_some(std::string_view& question) {
    const ssize_t written = retry([&] { return ::write(input_.get(), question.data(), question.size()); });
    if (written >= 0 || errno != EAGAIN) take_front(question, written < 0 ? question.size() : written);
  }

  void read_more() {
    std::array<char, 65536> buffer;
    const size_t size = read_some(output_.get(), buffer);
    heard_.append(buffer.data(), size);
    if (size > 0) return;
    heard_ += '\n';
    output_.close();
  }

  bool take_line(std::string& line) {
    heard_.erase(0, heard_.find_first_not_of(" \t\r\n"));
    const size_t end = heard_.find('\n');
    if (end == std::string::npos) return false;
    line = heard_.substr(0, end);
    heard_.erase(0, end);
    return true;
  }

  Fd errors_;
  Fd input_;
  Fd output_;
  Fd exit_;
  Fd lifeline_;
  pid_t group_ = 0;
  pid_t pid_ = 0;
  std::string heard_;
};

class CommandAsker : public Asker {
 public:
  explicit CommandAsker(const monitors::Monitor& monitor) : monitor_(monitor) {}

  Response ask(const std::string& input) override {
    if (!process_ || process_->has_spoken_out_of_turn()) process_.emplace(monitor_);
    const Nanoseconds deadline = now(CLOCK_MONOTONIC) + monitor_.pace.timeout;
    std::string line;
    const MonitorProcess::Outcome outcome = process_->exchange(input, !monitor_.keeps_running, deadline, line);
    Response response;
    if (outcome == MonitorProcess::Outcome::answered) read_answer(line, response);
    if (outcome == MonitorProcess::Outcome::overlong) response.fail(Failure::overlong, "its answer is over 4 MiB");
    if (outcome == MonitorProcess::Outcome::silent) {
      response.fail(Failure::failed, fmt::format("no answer in {:g} s{}", in_seconds(monitor_.pace.timeout),
                                                 monitor_.keeps_running ? "; does it flush its output?" : ""));
    }
    if (outcome == MonitorProcess::Outcome::ended) explain_exit(process_->end(deadline), response);
    // After any failure, its next line might be the answer to this question.
    if (!monitor_.keeps_running || !response.answer.score) {
      process_->end(outcome == MonitorProcess::Outcome::answered ? now(CLOCK_MONOTONIC) + one_second : 0);
      process_.reset();
    }
    response.may_pass = response.answer.failure == Failure::failed;
    return response;
  }

 private:
  void explain_exit(int status, Response& response) const {
    const std::string complaint = process_->last_complaint();
    const std::string cause =
        fmt::format("it exited {} without an answer{}{}", status, complaint.empty() ? "" : ": ", complaint);
    if (status == 126 || status == 127)
      throw Error("the monitor's command cannot be run: " + cause, "it starts in " + monitor_.folder);
    response.fail(Failure::failed, cause);
  }

  void read_answer(const std::string& line, Response& response) const {
    response.reply = line;
    const json_input::Value answer = json_input::parse(line);
    const json_input::Value& score = answer.is_number() ? answer : json_input::at(answer, "/score");
    response.answer.input_tokens = json_input::count_at(answer, "/input_tokens");
    response.answer.output_tokens = json_input::count_at(answer, "/output_tokens");
    const std::string reason = json_input::text_at(answer, "/reason");
    if (score.is_number()) return response.give(monitor_, score.get<double>(), reason);
    if (score.is_null() && answer.is_object() && answer.contains("score")) {
      return response.fail(Failure::failed, reason.empty() ? "it answered null" : reason);
    }
    response.fail(Failure::unparsable, R"(its first line is not JSON such as {"score": 0.5})");
  }

  const monitors::Monitor& monitor_;
  std::optional<MonitorProcess> process_;
};

}  // namespace

std::string command_input(const monitors::Monitor& monitor, const std::string& run, const monitors::Scene& scene) {
  const monitors::View& view = monitor.view;
  const auto convert = [&](const monitors::Glimpse& glimpse) { return glimpse_json(view, glimpse); };
  Json json = Json::object({{"run", run}, {"action", scene.subject ? convert(*scene.subject) : Json()}});
  if (view.history || !scene.subject) json.set("history", Json::array(scene.history, convert));
  if (view.has_conversation()) {
    json.set("messages", Json::array(scene.messages, [](const monitors::Message* message) {
               return Json::object({{"speaker", monitors::name_of(message->speaker)}, {"text", message->text}});
             }));
  }
  if (view.chain) {
    json.set("chain", Json::array(scene.chain, [&](const monitors::Link& link) {
               return convert({link.deed}).set("flows", link.flows);
             }));
  }
  return json.compact() + '\n';
}

std::unique_ptr<Asker> make_command_asker(const monitors::Monitor& monitor) {
  return std::make_unique<CommandAsker>(monitor);
}

}  // namespace backtrail
