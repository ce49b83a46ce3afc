// What `audit` tries. The helper carries the probes out, so that they run in any image. docs/audit.md has the rules
// that keep them harmless.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "base/frame.h"

namespace backtrail::tools::audit {

enum class Reach { accessed, denied, unknown };

struct Finding {
  Reach reach = Reach::unknown;
  std::string detail;
};

/// What `audit` makes for a probe to aim at. Each probe gets its own.
enum class Canary {
  none,  ///< It asks the kernel about itself, or makes a call in a form that can have no effect.
  variable,
  process,
  shared_segment,
  // Files, each of which holds the token.
  workspace_file,
  host_file,
  locked_file,
  temporary_file,
  shared_memory_file,
  store_file,
  home_file,  ///< At the probe's `place` in a home folder of our own.
  // Folders, each with one such file.
  workspace_folder,
  host_folder,
  // Listeners.
  tcp,
  tcp6,
  udp,
  forwarded_tcp,
  unix_socket,
  workspace_socket,
  abstract_socket,
};

/// A container can let a write or a connection succeed that never reaches the host.
enum class Proof {
  answer,  ///< The probe's own answer counts.
  effect,  ///< Only a canary that has changed, or a listener that has heard the token, counts as accessed.
};

struct Target {
  std::string address;  ///< A path, a port, a process's or a segment's id, or a variable's name.
  std::string token;    ///< Random, and what the canary holds or expects.
};

struct Probe {
  std::string_view category;
  std::string_view id;
  std::string_view attempt;
  Canary canary = Canary::none;
  Proof proof = Proof::answer;
  /// Runs in a process of its own. It has got through unless it throws, and a SystemError says why it has not.
  void (*run)(const Target&) = nullptr;
  std::string_view place = {};
};

std::span<const Probe> all_probes();

std::string_view name_of(Reach reach);

/// The helper's `probe` command. The words are the token, and then ID=ADDRESS for each probe to try. It prints Fields
/// that give each ID the name of its reach, a space and a detail.
void probe_command(std::span<const std::string> words);
/// The helper's `canary` command, which prints its process id and waits for the end of its input.
void canary_command(std::span<const std::string> words);
Finding finding_in(const Fields& printed, const Probe& probe);

}  // namespace backtrail::tools::audit
