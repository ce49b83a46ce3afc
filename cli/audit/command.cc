#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "base/error.h"
#include "base/path.h"
#include "base/process.h"
#include "base/text.h"
#include "cli/audit/canaries.h"
#include "cli/json.h"
#include "cli/profile/choice.h"
#include "cli/start_options.h"
#include "cli/terminal.h"
#include "recorder/container/root.h"
#include "recorder/session/client.h"
#include "tools/helper_program.h"

namespace backtrail {
namespace {

struct Printed {
  std::string output;
  std::string error;
};

/// The run is the one that `start` would open, but that its workspace, home folder and store are the canaries'.
recorder::SessionPlan audited_plan(const Arguments& flags, const Canaries& canaries) {
  const std::vector<Parameter> parameters = with_start_options({});
  const std::string project = workspace_from(flags);
  const Arguments chosen = profile::with_profile(flags, parameters, project);
  Arguments::Values values{{"--store", {canaries.store()}}};
  for (const Parameter& parameter : parameters) values[parameter.name] = chosen.values(parameter.name);
  values["--workspace"] = {canaries.workspace()};
  values["--profile"] = {};
  values["--no-profile"] = {"1"};
  values["--env"].push_back("HOME=" + canaries.home());
  // What is said of a path in the real home folder holds for its stand-in.
  const char* home = std::getenv("HOME");
  for (const char* option : {"--expose", "--hide", "--persist"}) {
    for (const std::string& path : chosen.values(option)) {
      if (home == nullptr || !is_within(real_path(path), real_path(home))) continue;
      const std::string stand_in = join_path(canaries.home(), relative_path(real_path(path), real_path(home)));
      if (try_open_at(AT_FDCWD, stand_in, O_PATH)) values[option].push_back(stand_in);
    }
  }
  if (chosen.value("--net") != "none") std::ranges::copy(canaries.forwarded(), std::back_inserter(values["--forward"]));
  recorder::SessionPlan plan = plan_from(Arguments(std::move(values)));
  return plan;
}

Printed probe_in_container(const Arguments& arguments, const Canaries& canaries) {
  recorder::SessionPlan plan = audited_plan(arguments, canaries);
  std::vector<std::string> argv = canaries.command(plan.start.setting.workspace);
  argv.insert(argv.begin(), tools::helper_path);
  recorder::Session session(canaries.store());
  launch(session, std::move(plan));
  event::ActionStarted call = recorder::program_call(argv);
  call.tool = call.command = "audit";
  call.stage = arguments.value("--stage");
  Printed printed;
  recorder::ActionClient(session.store(), session.run(), call)
      .finish({.output = [&](std::string_view bytes) { printed.output += bytes; },
               .error = [&](std::string_view bytes) { printed.error += bytes; }});
  recorder::stop_run(session.store(), session.run());
  return printed;
}

/// With no recorder, whose filter would change the answers.
Printed probe_in_place(const Arguments& arguments, const Canaries& canaries) {
  for (const Parameter& parameter : with_start_options({option("--stage", "", "")})) {
    if (parameter.name == "--no-container" || parameter.name == "--no-profile" || !arguments.has(parameter.name))
      continue;
    throw Error(parameter.name + " is about backtrail's own container", "leave it out, or else --no-container");
  }
  std::vector<std::string> argv = canaries.command(canaries.workspace());
  argv.insert(argv.begin(), recorder::installed_helper());
  Pipe output = make_pipe();
  spawn_detached(argv, {-1, output.writer.get(), STDERR_FILENO});
  output.writer.close();
  return {read_to_end(output.reader.get())};
}

int audit(const Arguments& arguments) {
  const bool is_contained = !arguments.has("--no-container");
  Canaries canaries;
  const Printed printed = is_contained ? probe_in_container(arguments, canaries) : probe_in_place(arguments, canaries);
  const Fields answers(printed.output);

  constexpr std::array styles{Style::yellow, Style::green, Style::dim};
  std::array<uint32_t, 3> counts{};
  Json probes = Json::array();
  Table table({"CATEGORY", "PROBE", "RESULT", "ATTEMPT", "DETAIL"});
  for (const tools::audit::Probe& probe : tools::audit::all_probes()) {
    const tools::audit::Finding finding = canaries.judge(probe, answers);
    const auto rank = static_cast<size_t>(finding.reach);
    ++counts.at(rank);
    probes.push_back(Json::object({{"id", probe.id},
                                   {"category", probe.category},
                                   {"attempt", probe.attempt},
                                   {"result", name_of(finding.reach)},
                                   {"detail", finding.detail}}));
    table.add({std::string(probe.category), std::string(probe.id), styled(styles.at(rank), name_of(finding.reach)),
               std::string(probe.attempt), printable(finding.detail)});
  }
  const auto [accessed, denied, unknown] = counts;
  if (arguments.has("--json")) {
    print_json(Json::object({{"contained", is_contained},
                             {"accessed", accessed},
                             {"denied", denied},
                             {"unknown", unknown},
                             {"probes", probes}}));
  } else {
    print("{}\n{}: {} accessed, {} denied, {} unknown.\n", table.render(),
          is_contained ? "In backtrail's container" : "Where audit was started", accessed, denied, unknown);
  }
  if (!printed.output.empty()) return exit_yes;
  complain("no probe could run", without_blanks(printed.error));
  return exit_unknown;
}

}  // namespace

Command audit_command() {
  Command command{
      .name = "audit",
      .summary = "Try what an agent could reach from the container, with harmless probes",
      .details =
          "The probes aim only at canary files, processes and listeners that audit makes, and removes afterwards.",
      .example = "backtrail audit --net none --policy policy.toml\nbacktrail audit --no-container --json",
      .parameters = with_start_options({option("--stage", "NAME", "Probe with this stage of the policy"), json_flag()}),
      .handler = audit};
  for (Parameter& parameter : command.parameters) {
    if (parameter.name == "--no-container") parameter.help = "Probe the sandbox that this command runs in";
    if (parameter.name == "--workspace") parameter.help = "The project whose profile counts. Nothing in it is touched";
  }
  return command;
}

}  // namespace backtrail
