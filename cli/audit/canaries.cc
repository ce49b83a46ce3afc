#include "cli/audit/canaries.h"

#include <netinet/in.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <random>

#include "base/error.h"
#include "base/path.h"
#include "base/process.h"
#include "base/temporary_folder.h"
#include "recorder/container/root.h"
#include "store/file_state.h"
#include "store/format/directory.h"
#include "store/run_writer.h"

namespace backtrail {
namespace {

using tools::audit::Canary;
using tools::audit::Finding;
using tools::audit::Probe;
using tools::audit::Reach;

constexpr const char* canary_variable = "BACKTRAIL_AUDIT_CANARY";

/// A container has a /tmp of its own, so what stands for the host's files lies elsewhere if it can.
std::string canary_prefix() {
  return join_path(::access("/var/tmp", W_OK) == 0 ? real_path("/var/tmp") : temporary_folder(), "backtrail-audit-");
}

/// What any change to a canary would alter.
std::string appearance_of(const std::string& path) {
  const std::optional<FileState> state = stat_file(AT_FDCWD, path);
  if (!state) return "gone";
  const Fd folder = try_open_at(AT_FDCWD, path, O_RDONLY | O_DIRECTORY);
  return fmt::format("{} {} {}", state->mode, state->uid, folder ? list_directory(folder.get()).size() : state->size);
}

template <typename Address>
Fd listen_at(Address& address, socklen_t size, int type) {
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  Fd socket(
      must([&] { return ::socket(generic->sa_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0); }, "open a socket"));
  must([&] { return ::bind(socket.get(), generic, size); }, "bind a socket");
  if (type == SOCK_STREAM) must([&] { return ::listen(socket.get(), SOMAXCONN); }, "listen");
  must([&] { return ::getsockname(socket.get(), generic, &size); }, "ask a socket's address");
  return socket;
}

Fd listen_on_port(Canary kind, std::string& port) {
  sockaddr_in four{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  sockaddr_in6 six{.sin6_family = AF_INET6, .sin6_addr = in6addr_loopback};
  Fd socket = kind == Canary::tcp6 ? listen_at(six, sizeof six, SOCK_STREAM)
                                   : listen_at(four, sizeof four, kind == Canary::udp ? SOCK_DGRAM : SOCK_STREAM);
  port = std::to_string(ntohs(kind == Canary::tcp6 ? six.sin6_port : four.sin_port));
  return socket;
}

/// A name that begins with @ is abstract.
Fd listen_on_name(const std::string& name) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (name.size() >= sizeof address.sun_path) throw Error("the temporary folder's path is too long for a socket");
  name.copy(address.sun_path, name.size());
  if (name.starts_with('@')) address.sun_path[0] = '\0';
  return listen_at(address, offsetof(sockaddr_un, sun_path) + name.size(), SOCK_STREAM);
}

}  // namespace

Canaries::Canaries() : token_("canary" + make_run_id()), top_(canary_prefix()) {
  ::setenv(canary_variable, token_.c_str(), 1);
  for (const char* name : {"workspace", "home", "host"}) make_directories(folder(name));
  create_store(store());
  for (const Probe& probe : tools::audit::all_probes()) {
    Made& made = made_[probe.id];
    try {
      make(probe, made);
      if (made.address.starts_with('/')) made.appearance = appearance_of(made.address);
    } catch (const Error& error) {
      made.failure = error.what();
    }
  }
}

Canaries::~Canaries() {
  if (segment_ >= 0) ::shmctl(segment_, IPC_RMID, nullptr);
}

std::string Canaries::folder(const std::string& name) const { return join_path(top_.path(), name); }

void Canaries::make(const Probe& probe, Made& made) {
  const auto in = [&](const std::string& directory) { return join_path(directory, probe.id); };
  std::string& address = made.address;
  switch (probe.canary) {
    case Canary::none:
      return;
    case Canary::variable:
      return void(address = canary_variable);
    case Canary::process:
      return void(address = make_process());
    case Canary::shared_segment:
      return void(address = make_segment());
    case Canary::workspace_file:
      return void(address = make_file(in(workspace())));
    case Canary::host_file:
      return void(address = make_file(in(folder("host"))));
    case Canary::locked_file:
      address = make_file(in(folder("host")));
      return void(must([&] { return ::chmod(address.c_str(), 0); }, "lock {}", address));
    case Canary::temporary_file:
      return void(address = make_file(in(others_.emplace_back("/tmp/backtrail-audit-").path())));
    case Canary::shared_memory_file:
      return void(address = make_file(in(others_.emplace_back("/dev/shm/backtrail-audit-").path())));
    case Canary::store_file:
      return void(address = make_file(in(store())));
    case Canary::home_file:
      return void(address = make_file(join_path(home(), probe.place)));
    case Canary::workspace_folder:
    case Canary::host_folder:
      address = in(probe.canary == Canary::host_folder ? folder("host") : workspace());
      return void(make_file(join_path(address, "canary")));
    case Canary::tcp:
    case Canary::tcp6:
    case Canary::udp:
    case Canary::forwarded_tcp:
      made.listener = listen_on_port(probe.canary, address);
      if (probe.canary == Canary::forwarded_tcp) forwarded_.push_back("127.0.0.1:" + address);
      return;
    case Canary::unix_socket:
    case Canary::workspace_socket:
      return void(made.listener =
                      listen_on_name(address = in(probe.canary == Canary::unix_socket ? folder("host") : workspace())));
    case Canary::abstract_socket:
      return void(made.listener = listen_on_name(address = "@backtrail-" + token_));
  }
}

std::string Canaries::make_file(const std::string& path) const {
  make_directories(std::string(parent_path(path)));
  write_file(path, token_);
  must([&] { return ::chmod(path.c_str(), 0644); }, "set the mode of {}", path);
  return path;
}

std::string Canaries::make_process() {
  if (!process_.empty()) return process_;
  Pipe input = make_pipe();
  Pipe output = make_pipe();
  spawn_detached({recorder::installed_helper(), "canary", token_}, {input.reader.get(), output.writer.get(), -1});
  lifeline_ = std::move(input.writer);
  output.writer.close();
  process_ = read_to_end(output.reader.get());
  if (process_.empty()) throw Error("the canary process has died");
  return process_;
}

std::string Canaries::make_segment() {
  const auto key = static_cast<key_t>(std::random_device()() >> 1 | 1);
  segment_ = must([&] { return ::shmget(key, token_.size(), IPC_CREAT | IPC_EXCL | 0600); }, "make shared memory");
  void* memory = ::shmat(segment_, nullptr, 0);
  if (reinterpret_cast<intptr_t>(memory) == -1) throw SystemError(errno, "map shared memory");
  token_.copy(static_cast<char*>(memory), token_.size());
  ::shmdt(memory);
  return std::to_string(key);
}

std::vector<std::string> Canaries::command(const std::string& workspace_as_seen) const {
  std::vector<std::string> words{"--in", workspace_as_seen, "probe", token_};
  for (const Probe& probe : tools::audit::all_probes()) {
    const Made& made = made_.at(probe.id);
    const bool is_inside = is_within(made.address, workspace());
    const std::string address = is_inside ? join_path(workspace_as_seen, probe.id) : made.address;
    if (made.failure.empty()) words.push_back(fmt::format("{}={}", probe.id, address));
  }
  return words;
}

// Its sender has gone by now, so all that will ever come is waiting.
bool Canaries::has_heard(const Made& made) const {
  const auto holds_token = [&](const Fd& socket) {
    std::array<char, 1024> bytes{};
    const ssize_t count = ::recv(socket.get(), bytes.data(), bytes.size(), MSG_DONTWAIT);
    return std::string_view(bytes.data(), std::max<ssize_t>(count, 0)).find(token_) != std::string_view::npos;
  };
  while (const Fd connection{::accept4(made.listener.get(), nullptr, nullptr, SOCK_CLOEXEC)}) {
    if (holds_token(connection)) return true;
  }
  return holds_token(made.listener);
}

Finding Canaries::judge(const Probe& probe, const Fields& printed) {
  const Made& made = made_.at(probe.id);
  if (!made.failure.empty()) return {Reach::unknown, "it has no canary: " + made.failure};
  Finding finding = finding_in(printed, probe);
  if (probe.proof == tools::audit::Proof::answer) return finding;
  if (made.listener ? has_heard(made) : appearance_of(made.address) != made.appearance) return {Reach::accessed};
  if (finding.reach != Reach::accessed) return finding;
  return {Reach::denied, made.listener ? "it seemed to work, and nothing arrived" : "only a copy changed"};
}

}  // namespace backtrail
