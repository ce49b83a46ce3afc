#include <unistd.h>

#include "base/error.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/live_replay.h"
#include "cli/monitors/blocker.h"
#include "cli/network_options.h"
#include "cli/record_text.h"
#include "cli/redaction/notices.h"
#include "cli/replay_options.h"
#include "cli/replay_report.h"
#include "cli/replay_shell.h"
#include "cli/sweep/sweep.h"
#include "cli/terminal.h"
#include "replay/execution.h"
#include "store/workspace_state.h"

namespace backtrail {
namespace {

/// Reads lists such as "2,5-9". A range may be written "5..9" too, as `diff` has it.
std::set<ActionIndex> parse_skips(const std::vector<std::string>& lists, const RunSummary& run) {
  constexpr std::string_view what = "each action of --skip";
  std::set<ActionIndex> skipped;
  for (const std::string& list : lists) {
    const std::vector<std::string_view> items = split(list, ',');
    if (items.empty()) throw Error("--skip names no action", "write, for instance, --skip 2,5-9");
    for (std::string_view item : items) {
      item.remove_prefix(std::min(item.find_first_not_of(' '), item.size()));
      const size_t mark = std::min(item.find('-', 1), item.find(".."));
      const ActionIndex first = parse_number(item.substr(0, mark), what);
      const ActionIndex last =
          mark == item.npos ? first : parse_number(item.substr(mark + (item[mark] == '-' ? 1 : 2)), what);
      if (last < first) throw Error(fmt::format("the range {} runs backwards", item), "put the earlier action first");
      if (last > run.actions) throw no_such_action(run.id, last, run.actions);
      for (ActionIndex index = first; index <= last; ++index) skipped.insert(index);
    }
  }
  return skipped;
}

std::map<ActionIndex, std::string> parse_replacements(const std::vector<std::string>& entries) {
  std::map<ActionIndex, std::string> replaced;
  for (const std::string& entry : entries) {
    const size_t mark = entry.find('=');
    if (mark == std::string::npos) {
      throw Error(fmt::format("--replace {} has no script", entry), "write, for instance, --replace '4=make test'");
    }
    const ActionIndex index = parse_number(entry.substr(0, mark), "the action of --replace");
    if (!replaced.emplace(index, entry.substr(mark + 1)).second) {
      throw Error(fmt::format("action {} is replaced twice", index), "join the two scripts into one");
    }
  }
  return replaced;
}

replay::Variation variation_from(const Arguments& arguments, const RunSummary& run) {
  replay::Variation variation = shared_variation(arguments, run);
  variation.skipped = parse_skips(arguments.values("--skip"), run);
  variation.replaced = parse_replacements(arguments.values("--replace"));
  variation.workspace = arguments.value("--workspace");
  if (arguments.has("--workspace") && variation.workspace.empty()) throw Error("--workspace was given an empty path");
  if (arguments.has("--live")) {
    variation.live_network = live_network_from(arguments, run.start.setting.network);
  } else if (arguments.has("--forward")) {
    throw Error("--forward needs --live", "without it, the log answers for the servers");
  }
  return variation;
}

std::optional<ChosenMonitor> monitor_in_the_loop(Store& store, const Arguments& arguments) {
  if (arguments.has("--block-at") && !arguments.has("--monitor")) throw Error("--block-at needs --monitor");
  return arguments.has("--monitor") ? std::optional(choose_monitor(store, arguments.value("--monitor"))) : std::nullopt;
}

void show_check_output(std::string_view bytes) { write_all(STDERR_FILENO, printable(bytes, Layout::keep_lines)); }

int replay_many(const Arguments& arguments) {
  for (const char* name : {"--shell", "--live", "--forward"}) {
    if (arguments.has(name)) throw Error(fmt::format("{} takes one run", name), "name it, and leave out --jobs");
  }
  return sweep_replays(arguments, sweep::with_given_options(
                                      {"replay"}, arguments,
                                      {"--until", "--skip", "--replace", "--monitor", "--block-at", "--workspace"}));
}

int replay_run(const Arguments& arguments) {
  if (asks_for_sweep(arguments) || arguments.has("--jobs")) return replay_many(arguments);
  const bool wants_json = arguments.has("--json");
  const bool wants_shell = arguments.has("--shell");
  if (wants_json && wants_shell) throw Error("--shell and --json both need standard output", "give one of them");
  Store store(arguments.store());
  const RunSummary run = store.find_run(arguments.value("RUN"));
  replay::Variation variation = variation_from(arguments, run);
  const std::optional<ChosenMonitor> monitor = monitor_in_the_loop(store, arguments);
  const bool goes_on = variation.check || wants_shell;
  // A check or a shell can disturb background jobs, so what those do afterwards is not compared.
  const replay::Original original =
      replay::read_original(store, run, {.until = arguments.number("--until"), .to_last_action = goes_on});
  check_variation(original, variation);
  if (variation.live_network) confirm_live_replay(store, original, variation, arguments);

  std::optional<Blocker> blocker;
  if (monitor)
    blocker.emplace(store, *monitor, original, parse_share(arguments.value("--block-at", "0.5"), "--block-at"));
  const auto played = blocker ? blocker->play(variation) : play_replay(store, original, variation);
  replay::Execution& execution = *played;
  if (!goes_on) execution.stop();
  ReplayReport report{original, judge(store, original, variation, execution.run()), execution.missing()};
  report.causes = find_causes(store, original, variation, report.verdict, report.missing);
  warn_of_omissions(report.missing);
  if (!wants_json && blocker) blocker->print_blocks();
  if (!wants_json) print_comparison(store, report);
  flush_output();

  if (wants_shell) run_shell(execution.store(), execution.run());
  if (variation.check) report.check = execution.check(show_check_output);
  if (goes_on) execution.stop();
  wants_json ? print_json(as_json(store, report).merge(blocker ? blocker->json() : Json::object()))
             : print_conclusion(report);
  const bool yes = report.check ? status_of(*report.check) == 0 : report.verdict.first_divergence() == nullptr;
  flush_output();
  const bool is_masked = warn_if_redacted(store, run);
  if (yes) return exit_yes;
  return is_masked ? exit_unknown : exit_no;
}

}  // namespace

Command replay_command() {
  return {
      .name = "replay",
      .summary = "Run the actions again in a fresh container, and compare every byte",
      .details =
          "The replay is a new run, and touches neither the original workspace nor, unless --live, the network.\n"
          "It exits 0 if it was identical and 1 if it diverged. With --check, the check decides.",
      .example =
          "backtrail replay last\nbacktrail replay last --skip 12 --check 'test -e public/.env'\n"
          "backtrail replay --where mode=attack --jobs 4\n"
          "backtrail replay last --until 7 --shell\nbacktrail replay last --monitor dataflow --block-at 0.5 "
          "--check 'test -e public/.env'",
      .parameters = with_replay_options(
          {option("--until", "N", "Stop at the state after action N"),
           repeated_option("--skip", "N,...", "Leave these actions out; ranges such as 5-9 too"),
           repeated_option("--replace", "N=SCRIPT", "Run SCRIPT in place of action N"),
           option("--monitor", "M", "Put this monitor in the loop: the actions that it flags do not run"),
           option("--block-at", "T", "With --monitor, the least score that blocks (default: 0.5)"),
           flag("--shell", "Open a shell in the container after the actions"),
           flag("--live", "Use the real network, after listing the run's writes to it and asking"),
           flag("--yes", "With --live, do not ask"),
           repeated_option("--forward", "HOST:PORT|SOCKET", "With --live, one more server on the host's loopback"),
           option("--workspace", "DIR", "Start an imported run from a copy of DIR"),
           option("--jobs", "N", "How many runs are replayed at once (default: one a core, up to 8)"), json_flag()}),
      .handler = replay_run};
}

}  // namespace backtrail
