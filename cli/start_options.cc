#include "cli/start_options.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "cli/network_options.h"
#include "cli/profile/choice.h"
#include "cli/terminal.h"
#include "recorder/container/masks.h"
#include "recorder/policy/policy.h"
#include "store/agent_state.h"
#include "store/workspace_state.h"

namespace backtrail {
namespace {

std::vector<std::string> real_paths(const Arguments& arguments, const std::string& option) {
  std::vector<std::string> paths;
  for (const std::string& path : arguments.values(option)) {
    if (path.empty()) throw Error(option + " was given an empty path", "name a file or a folder");
    if (::access(path.c_str(), F_OK) != 0 && errno == ENOENT) {
      throw Error(fmt::format("{} {} does not exist", option, path), "check its spelling, or create it first");
    }
    paths.push_back(real_path(path));
  }
  return paths;
}

void add_variables(RunSetting& setting, const std::vector<std::string>& entries) {
  for (const std::string& entry : entries) {
    if (entry.empty() || entry[0] == '=')
      throw Error("--env was given no name", "write --env NAME=VALUE, or --env NAME");
    if (entry.find('=') != std::string::npos) {
      recorder::set_variable(setting, entry);
    } else if (const char* value = std::getenv(entry.c_str())) {
      recorder::set_variable(setting, entry + '=' + value);
    } else {
      throw Error(fmt::format("--env {0} passes on a variable, but {0} is not set", entry),
                  "export it, or give a value");
    }
  }
}

void check_isolation(const Arguments& arguments) {
  if (!arguments.has("--no-container")) return;
  for (const char* option : {"--hide", "--image", "--no-intercept", "--trust"}) {
    if (arguments.has(option)) throw Error(fmt::format("{} needs a container", option), "leave out --no-container");
  }
}

/// Whether a write there looked like one to the host's own file, and was not.
bool seems_to_reach_host(const RunSetting& setting, const std::string& path) {
  const auto covers = [&](const std::string& directory) { return is_within(path, directory); };
  if (covers(setting.workspace) || std::ranges::any_of(setting.persisted, covers)) return false;
  if (is_agent_state(setting.state, path)) return false;
  for (const std::string fresh : {"/tmp", "/run", "/dev"}) {
    const auto is_shown = [&](const std::string& place) {
      return place != fresh && is_within(place, fresh) && covers(place);
    };
    if (covers(fresh))
      return is_shown(recorder::variable(setting, "HOME")) || std::ranges::any_of(setting.exposed, is_shown);
  }
  return true;
}

/// Has the actions see the workspace at `place`, where what is masked or exposed in it must be so too.
void move_workspace(recorder::SessionPlan& plan, const std::string& place) {
  RunSetting& setting = plan.start.setting;
  const auto add_moved = [&](const std::vector<std::string>& paths, std::vector<std::string>& list) {
    for (const std::string& path : paths) {
      if (!is_within(path, setting.workspace)) continue;
      std::erase(list, path);
      list.push_back(normal_path(join_path(place, relative_path(path, setting.workspace))));
    }
  };
  add_moved(recorder::masked_paths(setting), setting.hidden);
  add_moved(std::vector(setting.exposed), setting.exposed);
  plan.workspace_source = std::exchange(setting.workspace, place);
}

/// The run keeps the text, so a later change to the file has no effect on it.
void adopt_policy(RunSetting& setting, const std::string& file) {
  if (file.empty()) throw Error("--policy was given an empty path", "name a TOML file");
  setting.policy = read_file(file);
  policy::parse_policy(setting.policy, {file, setting.workspace, recorder::variable(setting, "HOME")});
}

}  // namespace

std::vector<Parameter> with_start_options(std::vector<Parameter> others) {
  others.insert(
      others.begin(),
      {option("--workspace", "DIR", "The project's folder, where edits land (default: this one)"),
       option("--name", "NAME", "A name to call the run by"), repeated_option("--label", "K=V", "A label for the run"),
       repeated_option("--env", "K[=V]", "A variable to give the run, or to pass on to it"),
       repeated_option("--exclude", "GLOB", "Workspace files to keep only hashes of"),
       repeated_option("--expose", "PATH", "Show a credential that would be masked"),
       repeated_option("--hide", "PATH", "Mask one more file or folder"),
       repeated_option("--persist", "PATH", "Let writes there reach the host"),
       option("--image", "IMAGE", "Run in a root folder, an OCI layout or a `docker save` archive"),
       option("--net", "record|none", "Carry and record what leaves the container (the default), or refuse it"),
       repeated_option("--forward", "HOST:PORT|SOCKET",
                       "Make a server on the host's loopback reachable at the same address"),
       repeated_option("--trust", "FILE", "Certificates that may vouch for servers, beside the host's own"),
       repeated_option("--no-intercept", "HOST[:PORT]", "Leave TLS to this server unopened. Globs are allowed"),
       flag("--no-container", "Record in place, where namespaces are refused. Nothing is isolated"),
       option("--policy", "FILE", "Enforce this policy, as `backtrail policy example` shows one"),
       option("--profile", "FILE", "Use this profile, in place of the one that `init` wrote for the project"),
       flag("--no-profile", "Use no profile")});
  return others;
}

std::optional<recorder::Image> image_from(const Arguments& arguments) {
  if (!arguments.has("--image")) return std::nullopt;
  Progress progress("Unpacking the image");
  recorder::Image image = recorder::obtain_image(arguments.value("--image"), arguments.store(),
                                                 [&](std::string_view status) { progress.update(status); });
  progress.clear();
  if (!image.left_out.empty()) {
    complain(fmt::format("the image lacks {} that you cannot read, such as {}", count_of(image.left_out.size(), "path"),
                         image.left_out.front()));
  }
  return image;
}

std::string workspace_from(const Arguments& arguments) {
  const std::string given = arguments.value("--workspace", ".");
  if (given.empty()) throw Error("--workspace was given an empty path", "name the project's folder");
  return real_path(given);
}

recorder::SessionPlan plan_from(const Arguments& flags) {
  const std::string workspace = workspace_from(flags);
  const Arguments arguments = profile::with_profile(flags, with_start_options({}), workspace);
  check_isolation(arguments);
  const std::string name = arguments.value("--name");
  if (name == "last") throw Error("a run cannot be named \"last\", which means the newest run", "choose another name");
  RunSetting setting = recorder::default_setting(workspace);
  add_variables(setting, arguments.values("--env"));
  setting.excluded = arguments.values("--exclude");
  if (std::ranges::count(setting.excluded, "") > 0) {
    throw Error("--exclude was given an empty pattern", "write, for instance, --exclude node_modules");
  }
  setting.exposed = real_paths(arguments, "--expose");
  setting.hidden = real_paths(arguments, "--hide");
  setting.persisted = real_paths(arguments, "--persist");
  setting.contained = !arguments.has("--no-container");
  setting.network = network_from(arguments);
  recorder::check_places(setting, arguments.store());
  recorder::SessionPlan plan{
      .start = {.name = name, .labels = arguments.pairs("--label"), .setting = std::move(setting)}};
  if (const std::optional<recorder::Image> image = image_from(arguments)) {
    const std::string& wanted = image->working_directory;
    move_workspace(plan, workspace_place(*image, wanted.empty() ? plan.start.setting.workspace : wanted));
    use_image(plan.start.setting, *image);
    add_variables(plan.start.setting, arguments.values("--env"));  // Again, because they outrank the image's.
  }
  if (arguments.has("--policy")) adopt_policy(plan.start.setting, arguments.values("--policy").back());
  return plan;
}

void launch(recorder::Session& session, recorder::SessionPlan plan) {
  Progress progress("Storing the workspace");
  session.launch(std::move(plan), [&](uint64_t files, uint64_t bytes) {
    progress.update(fmt::format("{}, {}", count_of(files, "file"), format_size(bytes)));
  });
}

std::vector<std::string> report_discarded(const std::string& store_directory, const std::string& id, bool quietly) {
  Store store(store_directory);
  const RunSummary run = store.find_run(id);
  const RunSetting& setting = run.start.setting;
  if (!setting.contained) return {};
  std::vector<std::string> lost;
  for (const FileChange& change : changes_between(store, run, 0, std::nullopt)) {
    const bool is_named = !lost.empty() && is_within(change.path, lost.back());
    if (!is_named && seems_to_reach_host(setting, change.path)) lost.push_back(change.path);
  }
  if (lost.empty() || quietly) return lost;
  constexpr size_t most_named = 10;
  for (size_t index = 0; index < std::min(lost.size(), most_named); ++index)
    complain("discarded the change to " + lost[index]);
  complain(fmt::format("{} outside the workspace did not reach the host", count_of(lost.size(), "change")),
           "they are in the run's record; `--persist PATH` lets such writes through");
  return lost;
}

}  // namespace backtrail
