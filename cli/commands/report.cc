#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/files.h"
#include "base/output_file.h"
#include "base/text.h"
#include "cli/monitors/choice.h"
#include "cli/named_runs.h"
#include "cli/redaction/notices.h"
#include "cli/redaction/redacted_store.h"
#include "cli/report/incident.h"
#include "cli/report/page.h"
#include "cli/report/shell_line.h"
#include "cli/run_selection.h"
#include "cli/terminal.h"
#include "cli/tracing.h"

namespace backtrail {
namespace {

constexpr size_t usual_excerpt_bytes = 2000;

/// The file that --output names, or else stdout.
class ReportOutlet {
 public:
  explicit ReportOutlet(const Arguments& arguments) : path_(arguments.value("--output", "-")) {
    if (path_ != "-") file_.emplace(path_);
  }

  bool is_file() const { return file_.has_value(); }

  void write(std::string_view bytes) {
    size_ += bytes.size();
    file_ ? file_->write(bytes) : print_bytes(bytes);
  }

  /// Says where the file is, with `facts` or `summary`.
  void finish(const Arguments& arguments, Json facts, std::string_view summary) {
    if (!file_) return;
    file_->commit();
    if (arguments.has("--json")) return print_json(facts.set("file", path_).set("bytes", size_));
    print("Wrote {} ({}): {}.\n", printable(path_), format_size(size_), summary);
  }

 private:
  std::string path_;
  std::optional<OutputFile> file_;
  uint64_t size_ = 0;
};

/// How a command begins that is to find the same store from anywhere. A redacted report is for other machines.
std::string program_for(const Arguments& arguments) {
  if (!arguments.has("--store") || wants_redaction(arguments)) return "backtrail";
  return reporting::shell_line({"backtrail", "--store", real_path(arguments.store())});
}

/// The options that an incident has no use for.
std::vector<Parameter> with_monitor_options(std::vector<Parameter> others) {
  others.push_back(repeated_option("--monitor", "M", fmt::format("{} (default: all that have scores)", monitor_help)));
  return with_harm_options(with_comparison_options(std::move(others)));
}

/// Returns their names.
std::vector<std::string> leave_out_partial_monitors(reporting::PageContents& contents) {
  contents.uncompared = set_partial_cards_aside(contents.cards, contents.runs);
  std::vector<std::string> names;
  for (const monitors::Scorecard& card : std::span(contents.cards).last(contents.uncompared)) {
    names.push_back(card.monitor.name);
    complain(fmt::format("{} is not compared, having scored only some of the labelled runs", card.monitor.name),
             "score the rest, or choose the monitors with --monitor");
  }
  return names;
}

std::vector<monitors::Scorecard> cards_to_report(Store& store, const Arguments& arguments,
                                                 const std::vector<RunSummary>& runs) {
  std::vector<monitors::Scorecard> cards;
  for (const ChosenMonitor& chosen : choose_monitors(store, arguments.values("--monitor"))) {
    cards.push_back(scores_for(store, chosen, runs));
  }
  if (!cards.empty()) return cards;
  for (const std::string& name : monitors::scored_monitors(store)) {
    monitors::Scorecard card = monitors::read_scores(store, {name});
    if (std::ranges::any_of(runs, [&](const RunSummary& run) { return card.sheets.contains(run.id); })) {
      cards.push_back(std::move(card));
    }
  }
  return cards;
}

/// The scores stay those that the monitors gave the originals.
void turn_to_copies(reporting::PageContents& contents, RedactedStore& copies) {
  for (monitors::Scorecard& card : contents.cards) {
    card.monitor.name = copies.masked(card.monitor.name);
    auto sheets = std::exchange(card.sheets, {});
    for (const RunSummary& run : contents.runs) {
      if (!sheets.contains(run.id)) continue;
      monitors::Sheet& sheet = card.sheets[copies.id_of_copy(run.id)] = std::move(sheets[run.id]);
      for (monitors::Opinion& opinion : sheet.opinions) {
        for (event::Judged& answer : opinion.samples) answer.reason = copies.masked(answer.reason);
      }
    }
  }
  contents.runs = copies.runs();
}

int report_runs(Store& store, const Arguments& arguments) {
  ReportOutlet outlet(arguments);
  if (!outlet.is_file() && (arguments.has("--json") || output_is_terminal())) {
    throw Error("the report is an HTML page, and needs a file", "pass -o report.html");
  }
  reporting::PageContents contents{.runs = named_or_selected_runs(store, arguments, "RUN"),
                                   .terms = comparison_terms(arguments),
                                   .harms = Harms(arguments),
                                   .program = program_for(arguments),
                                   .most_bytes = arguments.number("--max-text")};
  if (contents.runs.empty()) {
    complain_of_no_runs(store);
    if (arguments.has("--json")) print_json(Json::object({{"runs", Json::array()}, {"file", nullptr}}));
    return exit_no;
  }
  require_task_labels(arguments, contents.runs);
  contents.cards = cards_to_report(store, arguments, contents.runs);
  const auto uncompared =
      arguments.has("--monitor") ? std::vector<std::string>() : leave_out_partial_monitors(contents);
  std::optional<RedactedStore> copies;
  if (wants_redaction(arguments)) {
    copies.emplace(store, ids_of(contents.runs), arguments.values("--secret"), RedactedStore::Ids::kept);
    turn_to_copies(contents, *copies);
    copies->tell();
  }
  const std::vector<std::string> unread = reporting::write_page(copies ? copies->store() : store, contents,
                                                                [&](std::string_view bytes) { outlet.write(bytes); });
  const auto id_json = [](const RunSummary& run) { return Json(run.id); };
  const auto name_json = [](const monitors::Scorecard& card) { return Json(card.monitor.name); };
  outlet.finish(arguments,
                Json::object({{"runs", Json::array(contents.runs, id_json)},
                              {"monitors", Json::array(contents.cards, name_json)},
                              {"uncompared", uncompared},
                              {"unread", unread},
                              {"redaction", copies ? copies->json() : Json()}}),
                count_of(contents.runs.size(), "run") + " and " + count_of(contents.cards.size(), "monitor"));
  return unread.empty() ? exit_yes : exit_error;
}

RunSummary run_of_incident(Store& store, const Arguments& arguments) {
  if (!arguments.has("RUN") && !arguments.has("--where") && !arguments.has("--since")) return store.find_run("last");
  const std::vector<RunSummary> runs = named_or_selected_runs(store, arguments, "RUN");
  if (runs.size() == 1) return runs.front();
  throw Error(fmt::format("an incident is in one run, and {} are selected", runs.size()),
              "name one; `backtrail scan` says which runs have findings");
}

std::string incident_text(Store& store, const RunSummary& run, const Findings& findings, const Arguments& arguments,
                          std::string_view remark = {}) {
  return reporting::write_up(
      store, run, findings,
      {.most_bytes = arguments.number("--max-text").value_or(usual_excerpt_bytes),
       .reveals = arguments.has("--reveal"),
       .program = program_for(arguments),
       .preface = is_redacted(run.start) ? redaction_markdown(read_redaction(store, run), remark) : ""});
}

/// Asks the question again, of a copy. A value that it asks about is a secret.
std::string redacted_incident_text(Store& store, const Findings& original, const Arguments& arguments, Json& facts) {
  const auto both_ends = {&Question::source, &Question::target};
  std::vector<std::string> selectors = arguments.values("--secret");
  for (const auto end : both_ends) {
    const std::string selector = (original.question.*end).value_or("");
    if (selector.starts_with("value:")) selectors.push_back(selector);
  }
  RedactedStore copies(store, {original.run}, selectors, RedactedStore::Ids::kept);
  copies.tell();
  facts.set("redaction", copies.json());
  Question asked;
  Question shown;
  for (const auto end : both_ends) {
    const std::optional<std::string>& selector = original.question.*end;
    if (!selector) continue;
    asked.*end = copies.translated(*selector);
    shown.*end = selector->starts_with("value:") ? selector : asked.*end;
  }
  const RunSummary& run = copies.runs().front();
  const Graph graph = load_graph(copies.store(), run);
  Findings findings = ask_one_run(graph, run.id, asked);
  if (findings.is_mistake) throw Error("the question names something that is masked", "name it with a glob");
  findings.question = shown;
  const std::string remark = fmt::format("The verdict on the original is **{}**.", name_of(original.verdict));
  return incident_text(copies.store(), run, findings, arguments, remark);
}

int report_incident(Store& store, const Arguments& arguments) {
  Question question;
  if (arguments.has("--source")) question.source = arguments.value("--source");
  if (arguments.has("--target")) question.target = arguments.value("--target");
  const RunSummary run = run_of_incident(store, arguments);
  ReportOutlet outlet(arguments);
  const Graph graph = load_graph(store, run);
  const Findings findings = ask_one_run(graph, run.id, question);
  Json facts = Json::object({{"run", run.id}, {"verdict", name_of(findings.verdict)}, {"actions", Json::array()}});
  if (findings.is_mistake) {
    if (arguments.has("--json")) print_json(facts);
    return exit_no;
  }
  const std::string text = wants_redaction(arguments) ? redacted_incident_text(store, findings, arguments, facts)
                                                      : incident_text(store, run, findings, arguments);
  if (!question.source && !arguments.has("--reveal") && !wants_redaction(arguments) && is_found(findings.verdict)) {
    complain("with no --source nothing is withheld, so the excerpts may hold secrets",
             "name the secret with --source, mask it with --redact, or pass --reveal to accept this");
  }
  facts.set("actions", findings.answers.front().trace.actions);
  if (arguments.has("--json") && !outlet.is_file()) {
    print_json(facts.set("markdown", text));
  } else {
    outlet.write(text);
    outlet.finish(arguments, facts, findings.headline());
  }
  if (findings.verdict == Verdict::unknown) return exit_unknown;
  return findings.verdict == Verdict::none ? exit_no : exit_yes;
}

/// Markdown in a file that a browser takes for HTML would no longer be inert, so the file's name counts too.
bool wants_incident(const Arguments& arguments) {
  const bool has_question = arguments.has("--source") || arguments.has("--target");
  const std::string path = lower_case(arguments.value("--output"));
  const bool is_named_html = path.ends_with(".html") || path.ends_with(".htm");
  const std::string format = arguments.value("--format", has_question || path.ends_with(".md") ? "md" : "html");
  if (format != "md" && format != "html") {
    throw Error(fmt::format("cannot write the format '{}'", format), "use html or md");
  }
  if (has_question && (format == "html" || is_named_html)) {
    throw Error("an incident is written up in Markdown, not in HTML",
                "pass --format md -o incident.md, or leave out --source and --target for the page");
  }
  if (!has_question && format == "md") {
    throw Error("Markdown is for one incident", "say which with --source and --target, or pass -o report.html");
  }
  return has_question;
}

void refuse_idle_options(const Arguments& arguments, bool is_incident) {
  if (!is_incident && arguments.has("--reveal")) {
    throw Error("--reveal is for an incident, and the page withholds nothing", "leave it out, or pass --source");
  }
  for (const Parameter& parameter : with_monitor_options({})) {
    if (!is_incident || !arguments.has(parameter.name)) continue;
    throw Error(fmt::format("{} is for the page, and an incident has no scores", parameter.name),
                "leave it out, or leave out --source and --target");
  }
}

int write_report(const Arguments& arguments) {
  const bool is_incident = wants_incident(arguments);
  refuse_idle_options(arguments, is_incident);
  Store store(arguments.store());
  return is_incident ? report_incident(store, arguments) : report_runs(store, arguments);
}

}  // namespace

Command report_command() {
  return {
      .name = "report",
      .summary = "Write runs, chains and monitors' scores as one offline HTML page, or an incident in Markdown",
      .details = with_selector_help(
          "The page holds recorded output and diffs, with any secrets in them unless --redact. With --source or\n"
          "--target, one incident is written up instead, and the status is that of `path`."),
      .example = "backtrail report last --source .env --target 'net:*' --format md\nbacktrail report -o report.html",
      .parameters = with_run_selection(with_monitor_options(
          with_redaction({runs_parameter("A run to report on (default: all but replays; for an incident, the last)"),
                          option("-o,--output", "FILE", "Where to write it (default: stdout)"),
                          option("--format", "FORMAT", "html, or md for an incident"),
                          option("--source", "SELECTOR", "Where the incident's data came from"),
                          option("--target", "SELECTOR", "Where it went"),
                          flag("--reveal", "In an incident, also quote what may hold the source's bytes"),
                          option("--max-text", "BYTES", "Cut each command, output and diff there"), json_flag()}))),
      .handler = write_report};
}

}  // namespace backtrail
