#include "cli/profile/choice.h"

#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/profile/profile.h"
#include "cli/terminal.h"

namespace backtrail::profile {
namespace {

bool is_present(const std::string& path) { return ::access(path.c_str(), F_OK) == 0; }

/// A profile's exclusions and relative paths are for its own folder, so one from above is only pointed out.
void mention_enclosing_profile(const std::string& store, std::string folder) {
  while (folder != "/") {
    folder = std::string(parent_path(folder));
    if (!is_present(path_for(store, folder))) continue;
    return complain(fmt::format("the profile of {} is not used, because the workspace is another folder", folder),
                    fmt::format("pass --workspace {}, or --no-profile to go without", shell_join({folder})));
  }
}

std::optional<Profile> chosen_profile(const Arguments& arguments, const std::string& workspace) {
  if (arguments.has("--no-profile")) {
    if (arguments.has("--profile")) throw Error("--profile and --no-profile contradict each other", "give one");
    return std::nullopt;
  }
  if (arguments.has("--profile")) {
    const std::string given = arguments.value("--profile");
    if (given.empty()) throw Error("--profile was given an empty path", "name a TOML file");
    const std::string path = real_path(given);
    return parse(read_file(given), {path, std::string(parent_path(path)), workspace});
  }
  const std::string path = path_for(arguments.store(), workspace);
  if (is_present(path)) return parse(read_file(path), {path, workspace, workspace});
  mention_enclosing_profile(arguments.store(), workspace);
  return std::nullopt;
}

class Merger {
 public:
  Merger(const Arguments& flags, const Profile& profile) : flags_(flags), profile_(profile) {}

  void add_to(Arguments::Values& values) const {
    Arguments::Values merged;
    for (const Entry& entry : profile_.entries) {
      if (is_overruled(entry)) continue;
      check_fits(entry);
      merged[entry.option].push_back(entry.value);
    }
    // Where values of one option disagree, the last one holds.
    for (const auto& [option, first] : merged)
      values[option].insert(values[option].begin(), first.begin(), first.end());
  }

 private:
  bool has_no_network() const {
    const auto net = std::ranges::find(profile_.entries, "--net", &Entry::option);
    return flags_.value("--net", net == profile_.entries.end() ? "" : net->value) == "none";
  }

  bool is_overruled(const Entry& entry) const {
    const auto flag_names_it = [&](const char* option) {
      return std::ranges::count(flags_.values(option), entry.value, real_path) > 0;
    };
    if (entry.option == "--net" || entry.option == "--image" || entry.option == "--policy")
      return flags_.has(entry.option);
    if (entry.option == "--hide") return flag_names_it("--expose");
    if (entry.option == "--expose" || entry.option == "--persist") return flag_names_it("--hide");
    if (entry.option == "--trust" || entry.option == "--no-intercept") {
      return has_no_network() || flags_.has("--no-container");
    }
    return entry.option == "--forward" && has_no_network();
  }

  /// What confines a run is never dropped in silence.
  void check_fits(const Entry& entry) const {
    const std::string place = fmt::format("{}:{}", profile_.path, entry.line);
    const bool closes_network = entry.option == "--net" && entry.value == "none";
    if (flags_.has("--no-container") && (closes_network || entry.option == "--hide" || entry.option == "--image")) {
      throw Error(fmt::format("{}: '{}' needs a container", place, entry.option.substr(2)),
                  "leave out --no-container, or pass --no-profile");
    }
    for (const char* option : {"--forward", "--trust", "--no-intercept"}) {
      if (!closes_network || !flags_.has(option)) continue;
      throw Error(fmt::format("{}: the profile closes the network, which {} needs", place, option),
                  "pass --net record");
    }
  }

  const Arguments& flags_;
  const Profile& profile_;
};

/// A profile outside the store has to be kept from the agent by other means.
void guard_given_profile(const std::string& given, const std::string& workspace, Arguments::Values& values) {
  std::vector<std::string> writable{workspace};
  std::ranges::transform(values["--persist"], std::back_inserter(writable), real_path);
  for (const std::string& folder : writable) {
    if (!passes_through(join_path(real_path("."), given), folder) && real_path(given) != folder) continue;
    throw Error(fmt::format("the profile {} is in {}, where the agent could edit it", given, folder),
                "move it elsewhere, or have `backtrail init` keep one in the store");
  }
  if (values["--no-container"].empty() && is_present(real_path(given))) values["--hide"].push_back(real_path(given));
}

}  // namespace

Arguments with_profile(const Arguments& arguments, const std::vector<Parameter>& parameters,
                       const std::string& workspace) {
  Arguments::Values values{{"--store", arguments.values("--store")}};
  for (const Parameter& parameter : parameters) values[parameter.name] = arguments.values(parameter.name);
  const std::optional<Profile> profile = chosen_profile(arguments, workspace);
  if (!profile) return Arguments(std::move(values));

  Merger(arguments, *profile).add_to(values);
  if (arguments.has("--profile")) {
    guard_given_profile(arguments.value("--profile"), workspace, values);
  }
  values["--label"].insert(values["--label"].begin(), "profile=" + profile->path);
  complain("using the profile " + profile->path);
  for (const std::string& warning : profile->warnings) complain(warning);
  return Arguments(std::move(values));
}

}  // namespace backtrail::profile
