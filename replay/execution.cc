#include "replay/execution.h"

#include <sys/timerfd.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "base/text.h"
#include "recorder/container/masks.h"
#include "recorder/session/client.h"
#include "recorder/undo/rollback.h"
#include "replay/errands.h"
#include "replay/workspace.h"

namespace backtrail::replay {
namespace {

RunSetting setting_for_import(const RunSetting& told, const std::optional<recorder::Image>& image) {
  const bool has_place = !told.workspace.empty() && told.workspace != "/";
  RunSetting setting = recorder::default_setting(has_place ? told.workspace : std::string(default_workspace));
  if (image) {
    if (!has_place && !image->working_directory.empty()) setting.workspace = image->working_directory;
    setting.workspace = workspace_place(*image, setting.workspace);
    use_image(setting, *image);
  }
  for (const std::string& entry : told.environment) recorder::set_variable(setting, entry);
  return setting;
}

/// The same place, from which nothing reaches the host.
RunSetting sealed(RunSetting setting, const std::optional<recorder::Image>& image) {
  if (image && image->id != setting.image) use_image(setting, *image);
  setting.contained = true;
  for (const std::string& path : setting.state) std::erase(setting.exposed, path);  // No agent will need its login.
  setting.uid = ::geteuid();
  setting.gid = ::getegid();
  // The run may be a stranger's, from a bundle, and mount points are made from these.
  for (std::vector<std::string>* paths : {&setting.exposed, &setting.persisted}) {
    for (std::string& path : *paths) path = real_path(join_path("/", path));
  }
  // A path that was persisted under a fresh directory stays in view, unless showing it would lift a mask.
  const std::vector<std::string> masks = recorder::masked_paths(setting);
  for (std::string& path : std::exchange(setting.persisted, {})) {
    const auto overlaps = [&](const std::string& mask) { return is_within(mask, path) || is_within(path, mask); };
    if ((is_within(path, "/tmp") || is_within(path, "/run")) && std::ranges::none_of(masks, overlaps)) {
      setting.exposed.push_back(std::move(path));
    }
  }
  return setting;
}

/// A descriptor that becomes readable after `delay`.
Fd start_timer(Nanoseconds delay) {
  Fd timer(must([] { return ::timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC); }, "make a timer"));
  const itimerspec once{.it_value = to_timespec(std::max<Nanoseconds>(delay, 1))};
  must([&] { return ::timerfd_settime(timer.get(), 0, &once, nullptr); }, "set a timer");
  return timer;
}

}  // namespace

Execution::Execution(Store& store, const Original& original, const Variation& variation)
    : store_(store), original_(original), variation_(variation), session_(store.directory()) {
  if (original.is_import()) {
    const std::string source = real_path(variation.workspace);
    recorder::check_places({.workspace = source}, session_.store());
    missing_ = copy_start(store, source, session_.private_workspace());
  } else {
    missing_ = restore_start(store, original, session_.private_workspace());
  }
  session_.launch(session_plan());
}

recorder::SessionPlan Execution::session_plan() const {
  const event::RunStarted& start = original_.run.start;
  recorder::SessionPlan plan{
      .start = {.kind = RunKind::replayed,
                .origin = original_.run.id,
                .labels = original_.run.labels,
                .setting = original_.is_import() ? setting_for_import(start.setting, variation_.image)
                                                 : sealed(start.setting, variation_.image),
                .snapshot = start.snapshot},
      .private_workspace = true,
      .is_live = variation_.live_network.has_value()};
  if (plan.is_live) plan.start.setting.network = *variation_.live_network;
  for (const Action& action : original_.history.actions) {
    if (is_planned(action, variation_)) plan.planned.push_back(action.index);
  }
  return plan;
}

void Execution::play(const std::function<void(ActionIndex)>& progress) {
  const auto edit_before = [&](ActionIndex index) {
    for (const Rollback& rollback : original_.rollbacks) {
      if (rollback.before == index) roll_back(rollback.to);
    }
    note_missing(apply_outside_edits(store_, original_, index, session_.private_workspace()));
  };
  if (variation_.setup) set_up();
  for (const auto& [kind, action] : steps_of(original_.history)) {
    if (kind == Step::Kind::start) edit_before(action->index);
    if (kind == Step::Kind::end && is_put_back(*action, variation_)) {
      note_missing(put_back(store_, original_, action->changes, session_.private_workspace()));
    }
    if (!is_planned(*action, variation_)) continue;
    if (kind == Step::Kind::end) {
      running_.extract(action->index).mapped().get();
      continue;
    }
    if (progress) progress(action->index);
    running_[action->index] = start(*action);
  }
  edit_before(original_.history.actions.size() + 1);
}

void Execution::roll_back(ActionIndex to) {
  const auto is_kept = [&](const Action& action) { return action.index <= to && is_planned(action, variation_); };
  const auto state = std::ranges::count_if(original_.history.actions, is_kept) + (variation_.setup ? 1 : 0);
  undo::roll_back_live(store(), run(), {.to = static_cast<ActionIndex>(state), .keeps_edits = true});
}

recorder::ActionResult Execution::check(const ByteSink& output) {
  return run_script("check", variation_.check.value(), output);
}

void Execution::stop() { recorder::stop_run(store(), run()); }

recorder::ActionResult Execution::run_script(const std::string& tool, const std::string& script,
                                             const ByteSink& output) {
  event::ActionStarted call = recorder::script_call(script);
  call.tool = tool;
  call.actor = event::Actor::harness;
  call.timeout = variation_.script_timeout;
  return recorder::ActionClient(store(), run(), call).finish({.output = output, .error = output});
}

void Execution::set_up() {
  const recorder::ActionResult result = run_script("setup", *variation_.setup, {});
  if (result.ending == event::Ending::exited && result.exit_code == 0) return;
  stop();
  throw Error(result.ending == event::Ending::exited ? fmt::format("the setup script exited {}", result.exit_code)
                                                     : "the setup script timed out",
              fmt::format("`backtrail show {} {}` has its output", run(), result.index));
}

std::future<void> Execution::start(const Action& action) {
  const PlannedCall planned = plan_call(original_, action, variation_);
  Fd input = input_of(action);
  recorder::ActionClient client(store(), run(), planned.call);
  Fd timer = planned.cancel_after ? start_timer(*planned.cancel_after) : Fd();
  return std::async(std::launch::async,
                    [client = std::move(client), input = std::move(input), timer = std::move(timer)]() mutable {
                      client.finish({.input = input.get(), .cancel = timer.get()});
                    });
}

/// In a nameless file beside the workspace, since the store is for this thread alone and the input may be large.
Fd Execution::input_of(const Action& action) {
  if (!action.call.has_input) return {};
  if (original_.errands.contains(action.index)) return original_.errands.at(action.index).open_input();
  const std::string path = session_.private_workspace() + "-input";
  Fd file = open_file(path, O_RDWR | O_CREAT | O_EXCL);
  must([&] { return ::unlink(path.c_str()); }, "remove {}", path);
  if (original_.is_import()) write_all(file.get(), original_.tool_calls.at(action.index).input);
  action.input.read(store_, [&](std::string_view piece) { write_all(file.get(), piece); });
  must([&] { return ::lseek(file.get(), 0, SEEK_SET); }, "rewind an action's input");
  return file;
}

void Execution::note_missing(const std::vector<Omission>& omissions) {
  missing_.insert(missing_.end(), omissions.begin(), omissions.end());
}

}  // namespace backtrail::replay
