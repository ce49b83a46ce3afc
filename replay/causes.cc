#include "replay/causes.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <ranges>

#include "base/path.h"
#include "replay/footprint.h"
#include "replay/x86_64_instructions.h"
#include "store/bundle/redaction.h"
#include "store/file_state.h"

namespace backtrail::replay {
namespace {

constexpr uint64_t largest_searched_program = uint64_t{128} << 20;

bool is_kernel_view(std::string_view path) { return is_within(path, "/proc") || is_within(path, "/sys"); }

/// Whether libraries read this kernel view as they start, without its showing in any output.
bool is_routine(std::string_view path) {
  constexpr std::array globs{"/proc/filesystems", "/proc/*/mounts",   "/proc/*/maps",
                             "/proc/*/cgroup",    "/proc/sys/**",     "/sys/devices/system/cpu/**",
                             "/sys/fs/cgroup/**", "/sys/kernel/mm/**"};
  return std::ranges::any_of(globs, [&](const char* glob) { return glob_matches(glob, path); });
}

/// The divergence of one action. Each suspect returns what speaks for it, or nothing.
struct Inquiry {
  Store& store;
  const Original& original;
  const Variation& variation;
  const Verdict& verdict;
  const std::vector<Omission>& missing;
  const ActionVerdict& action;
  const Footprint& recorded;
  const Footprint& replayed;

  const std::string& workspace() const { return verdict.replay.start.setting.workspace; }
  std::string_view shown(std::string_view path) const { return relative_path(path, workspace()); }

  bool is_host_file(const std::string& path, const Footprint::Input& input) const {
    return input.writer == 0 && input.state.kind == FileKind::regular && !is_within(path, workspace()) &&
           !is_kernel_view(path);
  }

  /// Whether the replay too read the file, and found something else in it.
  bool has_changed(const std::string& path, const Footprint::Input& input) const {
    const auto again = replayed.inputs.find(path);
    if (again == replayed.inputs.end()) return false;
    // Redaction replaces the hashes of the files whose bytes were not kept.
    if (is_redacted(original.run.start) && input.state.content && !input.state.content->stored) {
      return input.state.size != again->second.state.size;
    }
    return !same_content(input.state, again->second.state);
  }

  std::string transcript() const {
    if (!original.is_import()) return {};
    return "a transcript holds neither the machine that the agent ran on nor what its programs were told";
  }

  std::string missing_file() const {
    for (const Omission& omission : missing) {
      const std::string path = join_path(workspace(), omission.path);
      if (recorded.inputs.contains(path) || recorded.inputs.contains(std::string(parent_path(path))) ||
          std::ranges::count(action.comparison.differences, path, &Difference::path) > 0) {
        return fmt::format("the replay lacks {}: {}", omission.path, omission.reason);
      }
    }
    return {};
  }

  std::string host_file() const {
    const std::string& image = verdict.replay.start.setting.image;
    if (image != original.run.start.setting.image) return "the replay ran in another image";
    if (!image.empty()) return {};
    for (const auto& [path, input] : recorded.inputs) {
      if (!is_host_file(path, input)) continue;
      const auto again = replayed.inputs.find(path);
      if (again != replayed.inputs.end()) {
        if (again->second.writer == 0 && has_changed(path, input))
          return fmt::format("{} has changed on the host", path);
      } else if (!stat_file(AT_FDCWD, path)) {
        return fmt::format("{} is gone from the host", path);
      } else if (!original.run.start.setting.contained && (is_within(path, "/tmp") || is_within(path, "/run"))) {
        return fmt::format("the original read the host's {}, which a container does not show", path);
      }
    }
    for (const auto& [path, input] : replayed.inputs) {
      if (is_host_file(path, input) && !recorded.inputs.contains(path) && input.state.changed > original.run.started) {
        return fmt::format("{} is new on the host", path);
      }
    }
    return {};
  }

  /// A change to an action whose work this one read, or else the nearest change before it.
  std::string requested_change() const {
    for (const ActionVerdict& other : verdict.actions | std::views::reverse) {
      if (other.outcome != Outcome::skipped && other.outcome != Outcome::replaced) continue;
      const auto is_its_work = [&](const auto& input) { return input.second.writer == other.recorded->index; };
      const auto input = std::ranges::find_if(recorded.inputs, is_its_work);
      if (input == recorded.inputs.end() || input->second.state.kind == FileKind::directory) continue;
      return fmt::format("it read {} from action {}, which was {}", shown(input->first), other.recorded->index,
                         name_of(other.outcome));
    }
    for (const ActionVerdict& other : verdict.actions | std::views::reverse) {
      const bool is_changed = other.outcome == Outcome::skipped || other.outcome == Outcome::replaced;
      if (is_changed && (!action.recorded->end || other.recorded->start_sequence < action.recorded->end_sequence)) {
        return fmt::format("action {} was {}", other.recorded->index, name_of(other.outcome));
      }
    }
    return variation.setup ? "the setup script ran first" : "";
  }

  std::string changed_input() const {
    for (const auto& [path, input] : recorded.inputs) {
      if (input.writer == 0 || input.writer == action.recorded->index || !has_changed(path, input)) continue;
      if (verdict.actions.size() >= input.writer && verdict.actions[input.writer - 1].outcome == Outcome::diverged) {
        return fmt::format("it read {}, which action {} had left different", shown(path), input.writer);
      }
    }
    return {};
  }

  std::string network() const {
    if (variation.live_network && !replayed.outside_peers.empty()) {
      return fmt::format("{} answered anew, because of --live", replayed.outside_peers[0]);
    }
    if (original.run.start.setting.contained || recorded.outside_peers.empty()) return {};
    return fmt::format("the original had no container, so its exchange with {} may not be recorded in full",
                       recorded.outside_peers[0]);
  }

  /// Only programs that were stored, which the host's own are not.
  std::string instruction(bool cpuid) const {
    for (const auto& [path, input] : recorded.inputs) {
      const std::optional<Content>& content = input.state.content;
      if (!input.executed || !content || !content->stored || content->size > largest_searched_program) continue;
      const std::string_view name = find_unrecorded_instruction(store.read_content(*content));
      if (!name.empty() && (name == "cpuid") == cpuid) {
        return fmt::format("{} holds the instruction {}, whose answers cannot be recorded", shown(path), name);
      }
    }
    return {};
  }
  std::string random_instruction() const { return instruction(false); }
  std::string cpuid_instruction() const { return instruction(true); }

  std::string time_limit() const {
    const bool timed_out = action.recorded->end && action.recorded->end->ending == event::Ending::timed_out;
    return timed_out ? "it timed out, and how far it gets by then varies" : "";
  }

  std::string kernel_view() const {
    for (const auto& [path, input] : replayed.inputs) {
      const bool is_named = action.recorded->call.command.find(base_name(path)) != std::string::npos;
      if (is_kernel_view(path) && (is_named || !is_routine(path))) {
        return fmt::format("it read {}, which shows the kernel's present state", path);
      }
    }
    return {};
  }

  std::string race_for(std::string_view place) const {
    for (const Footprint* footprint : {&recorded, &replayed}) {
      const auto race = footprint->shared_outputs.find(place);
      if (race == footprint->shared_outputs.end()) continue;
      return fmt::format("a race: {} ran at once and wrote to {}", race->second, shown(place));
    }
    return {};
  }

  std::string race_for_output() const {
    for (const Difference& difference : action.comparison.differences) {
      std::string_view place = difference.subject == Subject::file ? difference.path : name_of(difference.subject);
      if (place.starts_with("late_")) place.remove_prefix(place.find('_') + 1);
      if (std::string race = race_for(place); !race.empty()) return race;
    }
    return {};
  }
  std::string race_on_the_way() const { return race_for(inner_channel); }

  std::string threads() const {
    return recorded.threaded_writer.empty() ? ""
                                            : fmt::format("a race: {} ran several threads", recorded.threaded_writer);
  }

  std::string gap() const {
    for (const Footprint* footprint : {&recorded, &replayed}) {
      if (footprint->gaps.empty()) continue;
      return fmt::format("the record has a gap ({}): {}", footprint->gaps[0].kind, footprint->gaps[0].detail);
    }
    return {};
  }

  std::string earlier_files() const {
    for (const ActionVerdict& other : verdict.actions) {
      if (&other == &action) break;
      const auto file = std::ranges::find(other.comparison.differences, Subject::file, &Difference::subject);
      if (file == other.comparison.differences.end()) continue;
      return fmt::format("action {} had left {} different", other.recorded->index, shown(file->path));
    }
    return {};
  }

  std::string stray() const {
    return replayed.strays.empty() ? "" : fmt::format("{} ({})", replayed.strays[0].detail, replayed.strays[0].kind);
  }
};

struct Suspect {
  std::string_view kind;
  std::string (Inquiry::*evidence)() const;
};

/// Known differences between the two runs come first, and things that merely can differ after them.
constexpr std::array suspects{
    Suspect{"transcript", &Inquiry::transcript},
    Suspect{"missing-file", &Inquiry::missing_file},
    Suspect{"host-file", &Inquiry::host_file},
    Suspect{"earlier-divergence", &Inquiry::changed_input},
    Suspect{"requested-change", &Inquiry::requested_change},
    Suspect{"network", &Inquiry::network},
    Suspect{"cpu-instruction", &Inquiry::random_instruction},
    Suspect{"timeout", &Inquiry::time_limit},
    Suspect{"race", &Inquiry::race_for_output},
    Suspect{"unrecorded-input", &Inquiry::stray},
    Suspect{"kernel-view", &Inquiry::kernel_view},
    Suspect{"race", &Inquiry::race_on_the_way},
    Suspect{"race", &Inquiry::threads},
    Suspect{"gap", &Inquiry::gap},
    Suspect{"earlier-divergence", &Inquiry::earlier_files},
    Suspect{"cpu-instruction", &Inquiry::cpuid_instruction},
};

std::vector<Cause> causes_of(const Inquiry& inquiry) {
  std::vector<Cause> causes;
  for (const auto& [kind, evidence] : suspects) {
    if (std::ranges::count(causes, kind, &Cause::kind) > 0) continue;
    if (std::string detail = (inquiry.*evidence)(); !detail.empty()) causes.push_back({std::string(kind), detail});
    if (inquiry.original.is_import()) break;  // There is only one log.
  }
  return causes;
}

}  // namespace

std::map<ActionIndex, std::vector<Cause>> find_causes(Store& store, const Original& original,
                                                      const Variation& variation, const Verdict& verdict,
                                                      const std::vector<Omission>& missing) {
  std::set<ActionIndex> in_original;
  std::set<ActionIndex> in_replay;
  for (const ActionVerdict& action : verdict.actions) {
    if (action.outcome != Outcome::diverged) continue;
    in_original.insert(action.recorded->index);
    in_replay.insert(action.replayed);
  }
  if (in_original.empty()) return {};
  const std::map<ActionIndex, Footprint> recorded = read_footprints(store, original.run, in_original);
  const std::map<ActionIndex, Footprint> replayed = read_footprints(store, verdict.replay, in_replay);
  std::map<ActionIndex, std::vector<Cause>> causes;
  for (const ActionVerdict& action : verdict.actions) {
    if (action.outcome != Outcome::diverged) continue;
    const ActionIndex index = action.recorded->index;
    causes[index] = causes_of(
        {store, original, variation, verdict, missing, action, recorded.at(index), replayed.at(action.replayed)});
  }
  return causes;
}

}  // namespace backtrail::replay
