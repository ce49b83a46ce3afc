#include "recorder/container/container.h"

#include <sched.h>
#include <unistd.h>

#include <csignal>

#include "base/error.h"
#include "base/files.h"
#include "recorder/container/init.h"
#include "recorder/container/namespaces.h"

namespace backtrail::recorder {

Container::Container(const ContainerPlan& plan) {
  auto [ours, theirs] = make_socket_pair();
  control_ = std::move(ours);
  const bool contained = plan.setting.contained;
  const Privilege privilege = contained ? gain_privilege() : Privilege::own_namespace;
  init_ = fork_with(contained ? CLONE_NEWNS | CLONE_NEWPID : 0);
  if (init_ == 0) {
    control_.close();
    run_init(plan, privilege, theirs.get());
  }
  theirs.close();

  Frame ready = await(init_message::ready);
  root_ = std::move(ready.descriptors.at(0));
  diagnostics_ = std::move(ready.descriptors.at(1));
  omissions_ = Fields(ready.payload).all("omitted");
}

// Init is left for the tracer or the kernel to reap: it cannot finish dying while a traced process is unreaped.
Container::~Container() { ::kill(init_, SIGKILL); }

Fd Container::spawn(ActionIndex action, const event::ActionStarted& call, const std::array<int, 3>& streams) {
  Fields request;
  request.add("action", action).add_all("argument", call.argv);
  request.add("stage", call.stage).add("is_confined", action != 0 && call.actor == event::Actor::agent ? 1 : 0);
  request.add("directory", call.directory).add_all("variable", call.environment_changes);
  send_frame(control_.get(), init_message::spawn, request.payload(), {streams.begin(), streams.end()});
  return std::move(await(init_message::spawned).descriptors.at(0));
}

void Container::set_next_pid(pid_t pid) {
  send_frame(control_.get(), init_message::next_pid, std::to_string(pid - 1));
  await(init_message::next_pid);
}

Fd Container::make_socket(int family, int type, int protocol) {
  send_frame(control_.get(), init_message::socket,
             Fields().add("family", family).add("type", type).add("protocol", protocol).payload());
  return std::move(await(init_message::socket).descriptors.at(0));
}

Fd Container::open_null() const {
  Fd null = open_beneath(root(), "/dev/null", O_RDONLY);
  if (!null) throw SystemError(errno, "open /dev/null");
  return null;
}

void Container::receive() { next_report(); }

Frame Container::await(char kind) {
  for (;;) {
    if (Frame frame = next_report(); frame.kind == kind) return frame;
  }
}

Frame Container::next_report() {
  std::optional<Frame> frame = receive_frame(control_.get());
  if (!frame) throw Error("the container's init process has died");
  const Fields fields(frame->payload);
  if (frame->kind == init_message::failed) throw Error(fields.text("cause"), fields.text("hint"));
  if (frame->kind == init_message::exited) {
    exits_.push_back({static_cast<ActionIndex>(fields.number("action")), static_cast<int>(fields.number("status"))});
  }
  return std::move(*frame);
}

}  // namespace backtrail::recorder
