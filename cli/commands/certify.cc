#include "base/output_file.h"
#include "base/text.h"
#include "cli/certificate/certificate.h"
#include "cli/command.h"
#include "cli/json.h"
#include "cli/terminal.h"

namespace backtrail {
namespace {

void warn_of_disclosure(const certificates::Issued& issued) {
  if (issued.other_events == 0) return;
  complain(fmt::format("the batches also disclose {} not of this action{}", count_of(issued.other_events, "event"),
                       issued.has_run_setting ? ", among them the run's start, with its environment and keys" : ""),
           "without --with-batches, a certificate holds only their hashes");
}

int certify(const Arguments& arguments) {
  certificates::Order order{.action = *arguments.number("N"), .with_batches = arguments.has("--with-batches")};
  Store store(arguments.store());
  const RunSummary run = store.find_run(arguments.value("RUN"));
  if (arguments.has("--replay")) order.replay = store.find_run(arguments.value("--replay"));
  const certificates::Issued issued = certificates::issue(store, run, order);
  if (order.with_batches) warn_of_disclosure(issued);
  if (!arguments.has("--output")) {
    print_bytes(issued.text);
    return exit_yes;
  }
  const std::string path = arguments.value("--output");
  OutputFile file(path);
  file.write(issued.text);
  file.commit();
  if (arguments.has("--json")) {
    print_json(Json::object({{"file", path}, {"run", run.id}, {"action", order.action}, {"issuer", issued.issuer}}));
  } else {
    print("Certified action {} of run {}. Anyone can check it, with no store:\n{}\n", order.action, run.id,
          printable(shell_join({"backtrail", "verify", path, "--key", issued.issuer})));
  }
  return exit_yes;
}

}  // namespace

Command certify_command() {
  return {.name = "certify",
          .summary = "Print a signed certificate of one action: what it was, who allowed it and what it did",
          .details = "It is JSON, signed with the store's key, whose public half is key.pub in the store.",
          .example = "backtrail certify last 4 -o action-4.json\nbacktrail verify action-4.json --key key.pub",
          .parameters = {run_parameter(), positional("N", "The action, counting from 1"),
                         option("-o,--output", "FILE", "Write it there"),
                         option("--replay", "RUN", "Attach what this replay of the run found"),
                         flag("--with-batches", "Enclose the log's own batches, which hold other actions' events too"),
                         json_flag()},
          .handler = certify};
}

}  // namespace backtrail
