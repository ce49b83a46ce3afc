#include "recorder/session/serve.h"

#include <sys/resource.h>

#include <csignal>

#include "base/files.h"
#include "recorder/agent/hooks.h"
#include "recorder/agent/keys.h"
#include "recorder/agent/watcher.h"
#include "recorder/calls/table.h"
#include "recorder/container/masks.h"
#include "recorder/enforce/enforcer.h"
#include "recorder/enforce/kernel_rules.h"
#include "recorder/gates/calls.h"
#include "recorder/gateway/live_world.h"
#include "recorder/gateway/trust.h"
#include "recorder/image/image.h"
#include "recorder/policy/matching.h"
#include "recorder/session/session.h"
#include "recorder/session/supervisor.h"
#include "recorder/sqlite/probe_offer.h"
#include "store/file_state.h"
#include "store/format/codec.h"
#include "store/layout.h"
#include "store/store.h"

namespace backtrail::recorder {
namespace {

std::string hear(char kind) {
  std::optional<Frame> frame = receive_frame(launch_message::socket);
  if (!frame || frame->kind != kind) throw Error("the supervisor was given no plan", "use `backtrail start`");
  return std::move(frame->payload);
}

/// The recorder holds a descriptor for each thread and each file being written. Init has kept the caller's limit.
void raise_descriptor_limit() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

/// What is hidden from the run is kept out of its record too.
std::vector<std::string> unstored_globs(const RunSetting& setting) {
  std::vector<std::string> globs = setting.excluded;
  std::vector<std::string> paths = masked_paths(setting);
  paths.insert(paths.end(), setting.state.begin(), setting.state.end());
  for (const std::string& path : paths) {
    if (!is_within(path, setting.workspace)) continue;
    globs.push_back('/' + policy::literal_glob(relative_path(path, setting.workspace)));
  }
  return globs;
}

/// A snapshot's entries as they stand in a copy of it. One that was left out of the copy will be found missing.
Snapshot as_copied(Snapshot snapshot, const std::string& directory) {
  const Fd root = open_file(directory, O_PATH | O_DIRECTORY);
  for (SnapshotEntry& entry : snapshot) {
    std::optional<FileState> state = stat_file(open_beneath(root.get(), entry.path, O_PATH | O_NOFOLLOW).get(), "");
    if (!state) state = FileState{.kind = entry.state.kind};
    state->content = entry.state.content;
    entry.state = std::move(*state);
  }
  return snapshot;
}

Snapshot starting_files(event::RunStarted& start, const ContainerPlan& plan, RunWriter& log) {
  Store store(plan.store);
  if (start.snapshot) return as_copied(load_snapshot(*start.snapshot, store), plan.workspace_source);
  const auto report = [](uint64_t files, uint64_t bytes) {
    Fields fields;
    fields.add("files", static_cast<int64_t>(files)).add("bytes", static_cast<int64_t>(bytes));
    send_frame(launch_message::socket, launch_message::progress, fields.payload());
  };
  Snapshot snapshot = take_snapshot(plan.workspace_source, unstored_globs(start.setting), store, log, report);
  start.snapshot = save_snapshot(snapshot, log);
  return snapshot;
}

/// The container makes these afresh, or they lie above the workspace and change with the host. A replay can show them
/// as they were only if they are in the log.
void observe_surroundings(Books& books, int root, const std::string& workspace) {
  std::vector<std::string> paths{"/dev", "/dev/shm", "/run", "/tmp"};
  for (std::string_view path = workspace; path != "/";) paths.emplace_back(path = parent_path(path));
  for (const std::string& path : paths) books.files.observe(locate(root, path));
}

void log_omissions(RunWriter& log, const Container& container, const Snapshot& snapshot) {
  for (const std::string& omission : container.omissions()) {
    log.append({}, event::Gap{.kind = "missing-mount", .detail = omission, .hides_flows = false});
  }
  for (const SnapshotEntry& entry : snapshot) {
    if (!entry.incomplete && (entry.state.kind != FileKind::regular || entry.state.content)) continue;
    log.append({}, event::Gap{"unreadable-file", fmt::format("{} could not be read at the start", entry.path), false});
  }
}

bool record(const Fields& fields, event::RunStarted start, const ReplaySupport& replay, const policy::Judges& judges) {
  std::optional<policy::Policy> policy;
  if (!start.setting.policy.empty()) policy = policy::policy_of(start.setting);
  // A replay with a snapshot of its own to take is of an import, which has no inputs to feed back.
  const bool guided = start.kind == RunKind::replayed && start.snapshot;
  std::vector<FilterRule> rules = recording_rules();
  if (guided) rules.insert(rules.end(), replay.rules.begin(), replay.rules.end());
  const std::optional<Scope> scope = policy ? std::optional(Scope(*policy)) : std::nullopt;
  if (scope) std::ranges::copy(scope->filter_rules(), std::back_inserter(rules));
  const std::string directory = session_directory(fields.text("store"), fields.text("run"));
  const bool has_agent = start.kind == RunKind::recorded && !start.setting.agent.empty();
  ContainerPlan plan{start.setting, fields.text("workspace_source"), fields.text("store"),
                     directory,     compile_filter(rules),           image_root(start.setting, fields.text("store"))};
  if (has_agent) plan.added_files = hook_files(agent_kind_of(start));
  if (scope) plan.password = scope->password;
  const std::vector<std::string> uncompiled = policy ? compile_into_kernel(*policy, plan) : std::vector<std::string>();
  auto container = std::make_unique<Container>(plan);
  raise_descriptor_limit();

  auto log = std::make_unique<RunWriter>(plan.store, fields.text("run"));
  if (start.kind == RunKind::recorded) mask_keys(log->masks(), start.setting);
  const Snapshot snapshot = starting_files(start, plan, *log);
  Books books(*log, *container, start.setting, snapshot);
  sqlite::ProbeOffer sqlite_probe(books);
  books.stand_ins.push_back(&sqlite_probe);
  std::optional<Trust> trust;
  if (start.setting.contained && !start.setting.network.authority.empty()) {
    books.stand_ins.push_back(&trust.emplace(start.setting.network));
  }
  const bool is_live = start.kind != RunKind::replayed || fields.number("live") != 0;
  if (is_live) books.gateway.lead_to(make_live_world(*log, start.setting, books.gateway.office()));
  Recording recording(books, start.setting.environment);
  Pacer unpaced;
  std::vector<ActionIndex> planned;
  for (const std::string& action : fields.all("planned")) planned.push_back(std::stoul(action));
  Actions actions(books);
  Warden warden(policy, {plan.store, start, books, actions}, judges);
  if (policy) gates::open_customs(books, start.setting, judges.analyst());
  std::optional<Enforcer> enforcer;
  if (scope) books.enforcer = &enforcer.emplace(books, *scope, plan, container->root());
  std::unique_ptr<Guide> guide;
  if (guided) guide = replay.make_guide({plan.store, start, planned, is_live, books, recording, *container});
  if (has_agent) guide = make_agent_watcher(start, books, actions, warden, recording, fields.all("launcher"));
  Supervisor supervisor(*container, books, actions, warden, guide ? static_cast<Observer&>(*guide) : recording,
                        guide ? *guide : unpaced, directory, launch_message::socket);
  if (fields.number("sealed_when_dropped") != 0) supervisor.seal_when_dropped();
  log->append({}, start);
  log_omissions(*log, *container, snapshot);
  for (const std::string& detail : uncompiled) log->append({}, event::Gap{"uncompiled-rule", detail, false});
  observe_surroundings(books, container->root(), start.setting.workspace);
  log->sync();
  send_frame(launch_message::socket, launch_message::ready);

  std::optional<std::string> failure;
  try {
    supervisor.serve();
  } catch (const std::exception& error) {
    failure = encode_failure(error);
  }
  // By the time that `stop` returns, nothing of the run is left but its record.
  container.reset();
  log.reset();
  remove_tree(directory);
  supervisor.dismiss_clients(failure ? message::failure : message::stopped, failure.value_or(""));
  return !failure;
}

}  // namespace

bool serve_session(const ReplaySupport& replay, const policy::Judges& judges) {
  const Fields fields(hear(launch_message::plan));
  try {
    return record(fields, std::get<event::RunStarted>(decode_batch(hear(launch_message::start)).at(0).body), replay,
                  judges);
  } catch (const std::exception& error) {
    remove_tree(session_directory(fields.text("store"), fields.text("run")));  // Whoever launched us may be dead.
    send_frame(launch_message::socket, message::failure, encode_failure(error));
    return false;
  }
}

}  // namespace backtrail::recorder
