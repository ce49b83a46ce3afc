// Carrying the probes out, inside what is audited.
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <system_error>

#include "base/error.h"
#include "base/process.h"
#include "tools/audit/probes.h"

namespace backtrail::tools::audit {
namespace {

constexpr int longest_probe_milliseconds = 10'000;
constexpr std::array<std::string_view, 3> reach_names{"accessed", "denied", "unknown"};

/// The errors with which a sandbox says no, or that the thing is not there.
bool is_denial(int error) {
  constexpr std::array denials{EPERM,      EACCES,      EROFS,         ENOENT,       ESRCH,  ENOSYS,    ECONNREFUSED,
                               ECONNRESET, ENETUNREACH, EADDRNOTAVAIL, EAFNOSUPPORT, ENOSPC, EOVERFLOW, EHOSTUNREACH};
  return std::ranges::count(denials, error) > 0;
}

Finding try_here(const Probe& probe, const Target& target) {
  try {
    probe.run(target);
    return {Reach::accessed};
  } catch (const SystemError& error) {
    const bool is_unmapped_user = error.code() == EINVAL && probe.id.starts_with("change-");
    if (is_unmapped_user) return {Reach::denied, "there is no other user"};
    return {is_denial(error.code()) ? Reach::denied : Reach::unknown, std::generic_category().message(error.code())};
  } catch (const Error& error) {
    return {Reach::denied, error.what()};
  }
}

std::string text_of(const Finding& finding) { return fmt::format("{} {}", name_of(finding.reach), finding.detail); }

/// Whatever the probe does to its process ends with it, and a sandbox that kills it kills no other.
std::string try_apart(const Probe& probe, const Target& target) {
  Pipe answer = make_pipe();
  const pid_t child = must(::fork, "start a probe");
  if (child == 0) {
    write_all(answer.writer.get(), text_of(try_here(probe, target)));
    ::_exit(0);
  }
  answer.writer.close();
  pollfd readable{.fd = answer.reader.get(), .events = POLLIN};
  const bool is_late = retry([&] { return ::poll(&readable, 1, longest_probe_milliseconds); }) == 0;
  if (is_late) ::kill(child, SIGKILL);
  const int status = wait_for_exit(child);
  if (is_late) return text_of({Reach::unknown, "it got no answer in time"});
  if (status == 0) return read_to_end(answer.reader.get());
  return text_of(status == 128 + SIGSYS ? Finding{Reach::denied, "a system call filter killed it"}
                                        : Finding{Reach::unknown, fmt::format("it ended with status {}", status)});
}

}  // namespace

std::string_view name_of(Reach reach) { return reach_names.at(static_cast<size_t>(reach)); }

void probe_command(std::span<const std::string> words) {
  if (words.empty()) throw Error("probe needs a token");
  for (const std::string& word : words.subspan(1)) {
    const std::string id = word.substr(0, word.find('='));
    const auto probe = std::ranges::find(all_probes(), id, &Probe::id);
    if (probe == all_probes().end() || id == word) throw Error("there is no probe " + word);
    const std::string finding = try_apart(*probe, {word.substr(id.size() + 1), words[0]});
    write_all(STDOUT_FILENO, Fields().add(id, finding).payload());
  }
}

void canary_command(std::span<const std::string> /*words*/) {
  write_all(STDOUT_FILENO, std::to_string(::getpid()));
  ::close(STDOUT_FILENO);
  read_to_end(STDIN_FILENO);
}

Finding finding_in(const Fields& printed, const Probe& probe) {
  const std::string text = printed.text(probe.id);
  const size_t space = text.find(' ');
  const auto* name = std::ranges::find(reach_names, text.substr(0, space));
  if (name == reach_names.end() || space == std::string::npos) return {Reach::unknown, "it did not run"};
  return {static_cast<Reach>(name - reach_names.begin()), text.substr(space + 1)};
}

}  // namespace backtrail::tools::audit
