#include "recorder/session/session.h"

#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "base/process.h"
#include "base/text.h"
#include "recorder/container/masks.h"
#include "recorder/session/protocol.h"
#include "store/format/codec.h"
#include "store/format/directory.h"
#include "store/format/sessions.h"
#include "store/layout.h"
#include "store/run_writer.h"
#include "tools/helper_program.h"

namespace backtrail::recorder {
namespace {

utsname host() {
  utsname names{};
  must([&] { return ::uname(&names); }, "ask the host's name");
  return names;
}

void require_unmasked(const std::string& path, const std::string& mask) {
  if (!is_within(path, mask)) return;
  throw Error(fmt::format("writes cannot land in {}, which is masked", path),
              fmt::format("pass --expose {}, and do not hide it", shell_join({mask})));
}

/// The container has its own of these, and builds itself through them.
void require_ordinary(const std::string& path) {
  if (is_within(path, "/proc") || is_within(path, "/sys") || path == "/dev") {
    throw Error(fmt::format("{} belongs to the kernel, and cannot be given to a run", path), "name an ordinary folder");
  }
}

}  // namespace

RunSetting default_setting(const std::string& workspace) {
  RunSetting setting{.workspace = workspace, .host_name = host().nodename, .uid = ::geteuid(), .gid = ::getegid()};
  setting.umask = ::umask(077);
  ::umask(setting.umask);
  for (const char* name : {"PATH", "HOME", "LANG", "TERM", "TZ", "USER"}) {
    if (const char* value = ::getenv(name)) set_variable(setting, fmt::format("{}={}", name, value));
  }
  return setting;
}

void set_variable(RunSetting& setting, const std::string& entry) {
  const std::string prefix = entry.substr(0, entry.find('=') + 1);
  std::erase_if(setting.environment, [&](const std::string& other) { return other.starts_with(prefix); });
  setting.environment.push_back(entry);
}

void check_places(const RunSetting& setting, const std::string& store) {
  if (setting.contained && ::access(tools::helper_path, F_OK) == 0) {
    throw Error("this command is itself being recorded, and one run's container cannot hold another",
                "leave out the inner backtrail: the outer run records what it would have");
  }
  const std::string& workspace = setting.workspace;
  if (!is_directory(workspace)) {
    const bool exists = ::access(workspace.c_str(), F_OK) == 0;
    throw Error(fmt::format("the workspace {} {}", workspace, exists ? "is not a directory" : "does not exist"),
                "name the project's folder with --workspace DIR");
  }
  if (::access(workspace.c_str(), R_OK | X_OK) != 0) {
    throw Error(SystemError(errno, "read the workspace " + workspace).what(), "name a folder of your own");
  }
  require_ordinary(workspace);
  std::ranges::for_each(setting.persisted, require_ordinary);
  std::ranges::for_each(setting.exposed, require_ordinary);
  if (is_within(real_path(store), workspace)) {
    throw Error(fmt::format("the store {} is inside the workspace {}", real_path(store), workspace),
                "the agent must not reach its own record: pass --store DIR, or a narrower --workspace");
  }
  if (is_within(workspace, real_path(store))) {
    throw Error(fmt::format("the workspace {} is inside the store", workspace), "keep the two apart");
  }
  for (const std::string& path : setting.hidden) {
    if (is_within(workspace, path)) throw Error(fmt::format("hiding {} would hide the workspace", path), "hide less");
  }
  for (const std::string& mask : masked_paths(setting)) {
    require_unmasked(workspace, mask);
    for (const std::string& path : setting.persisted) require_unmasked(path, mask);
  }
  for (const std::string& path : setting.persisted) {
    if (::access(path.c_str(), F_OK) != 0)
      throw Error(fmt::format("{} does not exist", path), "create it, to persist it");
    if (path == "/" || is_within(path, real_path(store))) {
      throw Error(fmt::format("{} cannot be persisted", path), "name a narrower path, outside the store");
    }
  }
}

Session::Session(const std::string& store) : run_(make_run_id()) {
  try {
    create_store(real_path(store));
  } catch (const SystemError& error) {
    throw Error(error.what(), "pass --store DIR, or set BACKTRAIL_STORE, to a folder that you can write");
  }
  store_ = real_path(store);
  directory_ = session_directory(store_, run_);
  clear_dead_sessions(store_);
  lock_ = make_session_directory(store_, run_);
  make_directories(private_workspace());
}

Session::~Session() {
  if (!launched_) remove_tree(directory_);
}

std::string Session::private_workspace() const { return join_path(directory_, "workspace"); }

void Session::launch(SessionPlan plan, const SnapshotProgress& progress) {
  plan.start.recorder = fmt::format("backtrail {} on Linux {}", BACKTRAIL_VERSION, host().release);
  Fields fields;
  for (const ActionIndex action : plan.planned) fields.add("planned", action);
  fields.add_all("launcher", plan.launchers);
  fields.add("store", store_).add("run", run_).add("live", plan.is_live ? 1 : 0);
  fields.add("sealed_when_dropped", plan.is_sealed_when_dropped ? 1 : 0);
  if (plan.workspace_source.empty()) plan.workspace_source = plan.start.setting.workspace;
  fields.add("workspace_source", plan.private_workspace ? private_workspace() : plan.workspace_source);

  auto [ours, theirs] = make_socket_pair();
  const std::string program = join_path(parent_path(own_executable()), "backtrail-main");
  spawn_detached({program, "supervise", run_}, {-1, -1, -1, theirs.get(), lock_.get()});
  theirs.close();
  const Event start{.body = std::move(plan.start)};
  try {
    send_frame(ours.get(), launch_message::plan, fields.payload());
    send_frame(ours.get(), launch_message::start, encode_batch({&start, 1}).bytes);
  } catch (const SystemError& error) {
    if (error.code() != EPIPE && error.code() != ECONNRESET) throw;  // Its death is reported below.
  }
  for (;;) {
    const std::optional<Frame> frame = receive_frame(ours.get());
    if (!frame) throw Error("the recorder died while starting", "run `backtrail doctor`");
    if (frame->kind == message::failure) throw_failure(frame->payload);
    if (frame->kind == launch_message::ready) break;
    if (progress) progress(Fields(frame->payload).number("files"), Fields(frame->payload).number("bytes"));
  }
  launched_ = true;
  tether_ = std::move(ours);
}

void Session::let_go() {
  FrameStream supervisor(std::move(tether_));  // Takes a hang-up quietly: the run may have been stopped already.
  supervisor.queue(launch_message::let_go);
  supervisor.flush();
}

}  // namespace backtrail::recorder
