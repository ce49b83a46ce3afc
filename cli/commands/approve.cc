// `approve` and `deny`.
#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "cli/json.h"
#include "cli/live_run.h"
#include "cli/terminal.h"
#include "recorder/policy/arbiter.h"
#include "recorder/session/client.h"
#include "store/layout.h"

namespace backtrail {
namespace {

struct RunsHold : policy::Hold {
  std::string run;
};

std::vector<RunsHold> all_holds(const std::string& store) {
  const Fd sessions = try_open_at(AT_FDCWD, sessions_directory(store), O_RDONLY | O_DIRECTORY);
  std::vector<RunsHold> holds;
  for (const std::string& run : sessions ? list_directory(sessions.get()) : std::vector<std::string>()) {
    try {
      const Fields fields(recorder::ask_run(store, run, recorder::message::holds));
      for (const std::string& entry : fields.all("ticket")) {
        const auto field = [&, place = std::ranges::count(holds, run, &RunsHold::run)](const char* name) {
          return fields.all(name).at(place);
        };
        holds.push_back({{entry, parse_number(field("action"), "an action"), field("rule"), field("subject"),
                          field("reason"), std::stoll(field("left_ns"))},
                         run});
      }
    } catch (const Error&) {
      continue;  // It has just ended, or has yet to begin.
    }
  }
  return holds;
}

/// Those with that ticket, or else those of that run and action.
std::vector<RunsHold> chosen_holds(const Arguments& arguments) {
  std::vector<RunsHold> holds = all_holds(arguments.store());
  const std::string word = arguments.value("RUN");
  if (!arguments.has("RUN")) return holds;
  if (const auto held = std::ranges::find(holds, word, &RunsHold::ticket); held != holds.end()) return {*held};
  std::string run;
  try {
    run = find_live_run(arguments);
  } catch (const Error& error) {
    throw Error(fmt::format("nothing is held under {}: {}", word, error.what()), "`backtrail approve` lists what is");
  }
  const std::optional<ActionIndex> action = arguments.number("N");
  std::erase_if(holds, [&](const RunsHold& hold) { return hold.run != run || (action && hold.action != *action); });
  return holds;
}

Json hold_json(const RunsHold& hold) {
  return Json::object({{"ticket", hold.ticket},
                       {"run", hold.run},
                       {"action", hold.action == 0 ? Json() : Json(hold.action)},
                       {"rule", hold.rule},
                       {"subject", hold.subject},
                       {"reason", hold.reason},
                       {"seconds_left", in_seconds(hold.left)}});
}

void print_hold(const RunsHold& hold) {
  print("{}  run {}, {}, rule {}, {} left\n", styled(Style::bold, hold.ticket), hold.run,
        hold.action == 0 ? "outside any action" : fmt::format("action {}", hold.action), printable(hold.rule),
        format_duration(hold.left));
  for (const std::string_view line : split(hold.subject, '\n')) print("  {} {}\n", styled(Style::dim, "|"), line);
  if (!hold.reason.empty()) print("  {}\n", hold.reason);
}

int settle_hold(const Arguments& arguments, bool is_approved) {
  const std::vector<RunsHold> holds = chosen_holds(arguments);
  const bool is_list = arguments.has("--list") || !arguments.has("RUN");
  if (holds.empty()) complain("nothing is held" + std::string(arguments.has("RUN") ? " there" : ""));
  if (is_list || holds.empty()) {
    arguments.has("--json") ? print_json(Json::object({{"held", Json::array(holds, hold_json)}}))
                            : void(std::ranges::for_each(holds, print_hold));
    return is_list ? exit_yes : exit_no;
  }
  if (holds.size() > 1) {
    throw Error(fmt::format("{} things are held there", holds.size()),
                "name one by its ticket, which `backtrail approve` lists");
  }
  const RunsHold& hold = holds.front();
  Fields fields;
  fields.add("ticket", hold.ticket).add("approved", is_approved ? 1 : 0);
  fields.add("name", arguments.value("--by")).add("reason", arguments.value("--reason"));
  recorder::ask_run(arguments.store(), hold.run, recorder::message::answer, fields.payload());
  const char* outcome = is_approved ? "approved" : "denied";
  arguments.has("--json") ? print_json(Json::object({{outcome, hold_json(hold)}}))
                          : print("{} {}\n", outcome, hold.subject);
  return exit_yes;
}

Command hold_command(std::string name, std::string summary, std::string example, int (*handler)(const Arguments&)) {
  return {.name = std::move(name),
          .summary = std::move(summary),
          .details =
              "With no ticket or run, it lists what is held. An answer covers that one attempt, and your user name is "
              "logged.",
          .example = std::move(example),
          .parameters = {optional_positional("RUN", "A ticket, or a run in which one thing is held"),
                         optional_positional("N", "The run's action"), flag("--list", "Only list what is held"),
                         option("--by", "NAME", "Who decided, if not the user"),
                         option("--reason", "TEXT", "Why, for the record. The agent is told the reason for a denial"),
                         json_flag()},
          .handler = handler};
}

}  // namespace

Command approve_command() {
  return hold_command("approve", "Let something that a policy holds go ahead, or list what is held",
                      "backtrail approve\nbacktrail approve 5f3a9c01",
                      [](const Arguments& arguments) { return settle_hold(arguments, true); });
}

Command deny_command() {
  return hold_command("deny", "Block something that a policy holds",
                      "backtrail deny last 7 --reason 'Open a pull request'",
                      [](const Arguments& arguments) { return settle_hold(arguments, false); });
}

}  // namespace backtrail
